"""Statistics and comparisons as HTML that needs no script and no other file.

Jinja escapes every name and value. The templates are in templates/.
"""

import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2

from tfxio_lite.analysis import charts, short_text
from tfxio_lite.analysis.drift import Overlay, Side, overlay_features, rank_overlays
from tfxio_lite.analysis.figures import FeatureStatistics
from tfxio_lite.errors import escape_text

# They stand out on white and on black, and the first few also for colour-blind readers.
_COLORS = ("#3d85d8", "#ee8a2b", "#1fa588", "#c867b0", "#a39a2a", "#8570dd", "#d9534f", "#7d8b99")
_GOLDEN_ANGLE = 137  # degrees between the hues of any further colours
_OVERLAID_SLICES = 4


def render_statistics(
    side: Side,
    slices: Mapping[str, Side],
    *,
    whole_page: bool,
    path: str | os.PathLike[str] | None = None,
) -> str:
    """Returns the HTML of statistics, with the largest slices overlaid. See `render_comparison`."""
    by_size = sorted(slices, key=lambda name: -slices[name].num_rows)
    largest = {name: slices[name] for name in by_size[:_OVERLAID_SLICES]}
    sliced: dict[str, object] = {"num_rows": {name: slices[name].num_rows for name in by_size}}
    if len(largest) > 1:
        num_rows = {name: each.num_rows for name, each in largest.items()}
        sliced["largest"] = _describe_report(num_rows, rank_overlays(overlay_features(largest)))
    report = _describe_report({"": side.num_rows}, overlay_features({"": side}))
    return _render({**report, "slices": sliced}, whole_page=whole_page, path=path)


def render_comparison(
    num_rows: Mapping[str, int],
    overlays: Sequence[Overlay],
    *,
    whole_page: bool,
    path: str | os.PathLike[str] | None = None,
) -> str:
    """Returns the HTML of a comparison.

    Args:
        num_rows: The rows of each data set.
        whole_page: Whether it is a document, rather than a part of a notebook.
        path: A file to write it to as well.
    """
    return _render(_describe_report(num_rows, overlays), whole_page=whole_page, path=path)


def _describe_report(num_rows: Mapping[str, int], overlays: Sequence[Overlay]) -> dict[str, object]:
    """Returns the variables of report.html."""
    colors = {
        side: _COLORS[at] if at < len(_COLORS) else f"hsl({at * _GOLDEN_ANGLE % 360} 55% 55%)"
        for at, side in enumerate(num_rows)
    }
    return {
        "num_rows": num_rows,
        "overlays": overlays,
        "comparing": len(num_rows) > 1,
        "colors": colors,
        "short": short_text.shorten_names(num_rows),
        "slices": None,
    }


def _render(
    variables: dict[str, object], *, whole_page: bool, path: str | os.PathLike[str] | None
) -> str:
    template = _load_templates().get_template("page.html" if whole_page else "cell.html")
    html = template.render(variables, whole_page=whole_page)
    if path is not None:
        Path(path).write_text(html, encoding="utf-8")
    return html


@functools.cache
def _load_templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("tfxio_lite.analysis"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_show_control_characters,
        extensions=["jinja2.ext.do"],
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(labels=short_text, lay_out=_lay_out, list_facts=_list_facts)
    return templates


def _show_control_characters(value: object) -> object:
    """Runs on all that a template prints, before it is escaped. A macro's result is no `str`."""
    return escape_text(value) if type(value) is str else value


def _lay_out(overlay: Overlay) -> charts.ColumnChart | charts.RowChart | None:
    if overlay.distribution is None:
        return None
    totals = {side: feature.num_values for side, feature in overlay.figures.items()}
    return charts.lay_out(overlay.distribution, totals)


def _list_facts(overlay: Overlay) -> dict[str, dict[str, str]]:
    """Returns the figures below a chart, by their heading and then by data set."""
    missing = {
        side: short_text.format_share(share) for side, share in overlay.drift.missing.items()
    }
    facts = {"missing": missing}
    for side, feature in overlay.figures.items():
        for heading, text in _describe_feature(feature).items():
            facts.setdefault(heading, {})[side] = text
    return facts


def _format_extreme(value: float | None) -> str:
    """Keeps all digits of a code or a time in seconds."""
    is_short = isinstance(value, int) and abs(value) < 10**12
    return str(value) if is_short else short_text.format_number(value)


def _describe_feature(feature: FeatureStatistics) -> dict[str, str]:
    facts = {}
    if feature.numbers and feature.quantiles:
        numbers = feature.numbers
        facts["min"] = _format_extreme(numbers.min)
        facts["median"] = short_text.format_median(feature.quantiles)
        facts["max"] = _format_extreme(numbers.max)
        facts["mean"] = short_text.format_number(numbers.mean)
        facts["std"] = short_text.format_number(numbers.std)
    if feature.distinct:
        facts["distinct"] = short_text.format_distinct(feature.distinct)
    facts["values"] = f"{feature.num_values:,}"
    if feature.sizes:
        facts["mean bytes"] = short_text.format_number(feature.sizes.mean, 3)
    if any((level.min, level.max) != (1, 1) for level in feature.lengths if level.count):
        facts["lengths"] = short_text.format_lengths(feature.lengths)
    if feature.empty:
        facts["empty"] = short_text.format_share(
            feature.empty / (feature.present + feature.missing)
        )
    return facts
