"""A comparison as text: the ranked features, and the values that only one data set has."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from tfxio_lite.analysis import short_text
from tfxio_lite.analysis.comparison import Comparison
from tfxio_lite.cli.terminal import print_table
from tfxio_lite.errors import escape_text

_SHOWN_VALUES = 5


def print_comparison(console: Console, comparison: Comparison) -> None:
    """Prints the ranked features, and then what only some data sets have."""
    for side, rows in comparison.num_rows.items():
        print(f"{escape_text(side)}: {short_text.format_count(rows, 'row')}")
    short = short_text.shorten_names(comparison.num_rows)
    table = Table(box=None, pad_edge=False)
    table.add_column("feature", style="cyan", overflow="fold", max_width=console.width // 2)
    table.add_column("drift", justify="right", no_wrap=True)
    table.add_column("measure", no_wrap=True)
    table.add_column(Text(escape_text(f"missing ({' / '.join(short.values())})")), overflow="fold")
    notes = []
    for name, feature in comparison.features.items():
        missing = " / ".join(map(short_text.format_share, feature.missing.values()))
        measure = short_text.METRICS[feature.metric] or ("mismatch" if feature.mismatch else "-")
        table.add_row(
            *map(Text, (escape_text(name), short_text.format_drift(feature), measure, missing))
        )
        if feature.mismatch:
            notes.append(f"{name}: {feature.mismatch}")
        for side, number in feature.num_only_in.items():
            values = feature.only_in.get(side, ())[:_SHOWN_VALUES]
            listed = ", ".join(map(short_text.format_value, values))
            rest = short_text.format_unlisted(number, len(values))
            notes.append(f"{name}: only in {short[side]}: {f'{listed} {rest}'.strip()}")
    print()
    print_table(console, table)
    if notes:
        print("", *map(escape_text, notes), sep="\n")
    console.print(
        Text("\n~ marks an estimate. --json has more, and --html FILE has charts.", "dim")
    )
