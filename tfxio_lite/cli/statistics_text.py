"""Statistics as tables that fit 80 columns, a line for each feature."""

import math
from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from tfxio_lite.analysis import short_text
from tfxio_lite.analysis.figures import FeatureStatistics, Histogram
from tfxio_lite.analysis.statistics import Statistics
from tfxio_lite.cli.terminal import print_table
from tfxio_lite.encoding.columns import SEQUENCE
from tfxio_lite.errors import escape_text

_WIDE_TERMINAL = 110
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
        [_format_name(f), *_format_numbers(f, wide), _draw_histogram(f.histogram, blocks)]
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


def _format_numbers(feature: FeatureStatistics, wide: bool) -> list[str]:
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
