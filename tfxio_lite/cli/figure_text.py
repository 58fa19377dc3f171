"""Statistics and comparisons as tables that fit 80 columns, a line for each feature."""

import math
from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from tfxio_lite.analysis import short_text
from tfxio_lite.analysis.comparison import Comparison
from tfxio_lite.analysis.figures import FeatureStatistics, Histogram
from tfxio_lite.analysis.statistics import Statistics
from tfxio_lite.cli.terminal import print_table
from tfxio_lite.encoding.columns import SEQUENCE
from tfxio_lite.errors import escape_text

_WIDE_TERMINAL = 110
_SHOWN_VALUES = 5  # of those that only one data set has
_BLOCKS = " ▁▂▃▄▅▆▇█"
_ASCII_BLOCKS = " .:-=+*#@"


def print_statistics(console: Console, statistics: Statistics) -> None:
    """Prints a table each of numbers, bytes and presence."""
    features = statistics.features.values()
    rows = short_text.format_count(statistics.num_rows, "row")
    console.print(Text(f"{rows}, {short_text.format_count(len(features), 'feature')}", "bold"))
    blocks = _ASCII_BLOCKS if console.options.ascii_only else _BLOCKS
    wide = console.width >= _WIDE_TERMINAL
    numbers = [
        [_format_name(f), *_format_numbers(f, wide=wide), _draw_histogram(f.histogram, blocks)]
        for f in features
        if f.numbers
    ]
    middle = ["median", "distinct"] if wide else []
    _print_section(console, ["numbers", "min", "mean", "std", "max", *middle, "histogram"], numbers)
    text = [
        [_format_name(f), short_text.format_distinct(f.distinct), _format_top(f, 3 if wide else 1)]
        for f in features
        if f.sizes
    ]
    _print_section(console, ["bytes", "distinct", "most frequent"], text)
    presence = [[_format_name(f), f.kind, *_format_presence(f)] for f in features]
    _print_section(
        console, ["presence", "type", "missing", "empty", "NaN, inf", "lengths"], presence
    )
    console.print(
        Text("\n~ marks an estimate; histograms may be estimates too. --json has more.", "dim")
    )


def _print_section(console: Console, headers: Sequence[str], rows: list[list[str]]) -> None:
    """Prints one table. Only the first and last columns fold, so that no figure is ever cut."""
    if not rows:
        return
    table = Table(box=None, pad_edge=False)
    table.add_column(headers[0], style="cyan", overflow="fold", max_width=console.width // 2)
    for header in headers[1:-1]:
        table.add_column(header, justify="right", no_wrap=True)
    table.add_column(headers[-1], overflow="fold", no_wrap=headers[-1] != "most frequent")
    for row in rows:
        table.add_row(*map(Text, row))
    console.line()
    print_table(console, table)


def _format_name(feature: FeatureStatistics) -> str:
    return escape_text(feature.name.replace(f"{SEQUENCE}.", "seq."))


def _format_numbers(feature: FeatureStatistics, *, wide: bool) -> list[str]:
    numbers = feature.numbers
    assert numbers is not None
    cells = list(
        map(short_text.format_number, (numbers.min, numbers.mean, numbers.std, numbers.max))
    )
    if wide:
        cells += [
            short_text.format_median(feature.quantiles),
            short_text.format_distinct(feature.distinct),
        ]
    return cells


def _draw_histogram(histogram: Histogram | None, blocks: str) -> str:
    counts = histogram.counts if histogram else ()
    # Rounded up, so that only an empty bin is blank.
    heights = [math.ceil(count * (len(blocks) - 1) / max(counts)) for count in counts]
    return "".join(blocks[height] for height in heights)


def _format_top(feature: FeatureStatistics, count: int) -> str:
    assert feature.top is not None
    mark = "~" * feature.top.approximate
    tops = feature.top.values[:count]
    shown = [f"{short_text.format_value(top)} {mark}{top.count:,}" for top in tops]
    return ", ".join(shown) or "-"


def _format_presence(feature: FeatureStatistics) -> list[str]:
    numbers = feature.numbers
    not_finite = f"{numbers.nans + numbers.infinities:,}" if numbers else "-"
    lengths = short_text.format_lengths(feature.lengths)
    return [f"{feature.missing:,}", f"{feature.empty:,}", not_finite, lengths]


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
