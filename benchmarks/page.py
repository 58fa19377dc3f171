"""Saves results, a file for each, and writes the manual's page from all that are saved."""

import json
import os
import platform
import re
from collections import defaultdict
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import Any

import jinja2

from . import BUILD
from .harness import Table, format_number

_TEMPLATE = Path(__file__).with_name("page_template.md")
_PACKAGES = (
    "pyarrow",
    "tensorflow",
    "tfx-bsl",
    "tensorflow-transform",
    "apache-beam",
    "polars",
    "datasets",
    "grain",
    "torch",
    "tensorflow-datasets",
    "ray",
    "tfx",
)
_CHARTS = {
    "Against tuned tf.data": ("training/dataset", "training/features", "training/crops"),
    "Against tfx-bsl": ("formats/records",),
}
_LEFT_ALIGNED = {"Data", "Files", "Ours", "Against"}


def save_result(name: str, position: int, table: Table, scale: float) -> None:
    """`position` is the measurement's place in its suite, and so on the page."""
    where = {"cores": len(os.sched_getaffinity(0)), "machine": _describe_machine()}
    path = _find_folder(scale) / f"{name}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"name": name, "position": position, "table": table} | where))


def format_table(table: Table) -> str:
    """Returns Markdown. A row need not have every column."""
    titles = list(dict.fromkeys(title for row in table for title in row))
    lines = [titles, ["---" if title in _LEFT_ALIGNED else "--:" for title in titles]]
    lines += [[_format_cell(row.get(title, "")) for title in titles] for row in table]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def write_page(folder: Path, scale: float) -> None:
    results = [json.loads(path.read_text()) for path in _find_folder(scale).rglob("*.json")]
    results.sort(key=lambda result: (result["position"], result["name"]))

    def select(group: str) -> Table:
        """Returns the rows of a suite, or of a part of one. Targets are only for developers."""
        return [
            {title: cell for title, cell in row.items() if title != "Target"}
            for result in results
            if Path(result["name"]).is_relative_to(group)
            for row in result["table"]
        ]

    folder.mkdir(parents=True, exist_ok=True)
    charts = {
        title: table
        for title, groups in _CHARTS.items()
        if (table := [row for group in groups for row in select(group)])
    }
    if charts:
        _draw_chart(charts, folder / "performance.png")
    template = jinja2.Template(_TEMPLATE.read_text(), trim_blocks=True, keep_trailing_newline=True)
    page = template.render(
        select=select,
        format_table=format_table,
        has_chart=bool(charts),
        machines=_tabulate_machines(results),
        most_threads=max(
            (r["cores"] for r in results if r["name"].startswith("threads/")), default=0
        ),
        scale=scale,
    )
    (folder / "performance.md").write_text(page)


def _find_folder(scale: float) -> Path:
    """Each scale has its own, so that a trial run replaces no figure."""
    return BUILD / "bench-results" / f"scale-{scale:g}"


def _describe_machine() -> str:
    """Returns the hardware, the system and the versions of the packages that are measured."""
    installed = {each.name.lower().replace("_", "-") for each in metadata.distributions()}
    versions = [f"{name} {metadata.version(name)}" for name in _PACKAGES if name in installed]
    system = f"{platform.system()} on {platform.machine()}, Python {platform.python_version()}"
    return ", ".join([*_describe_hardware(), system, *versions])


def _describe_hardware() -> list[str]:
    models = re.findall(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return [*models[:1], f"{memory / 2**30:.0f} GiB"]


def _format_cell(cell: str | int | float) -> str:
    if isinstance(cell, float):
        return format_number(cell)
    return f"{cell:,}" if isinstance(cell, int) else cell


def _tabulate_machines(results: Iterable[dict[str, Any]]) -> list[tuple[str, int, str]]:
    suites = defaultdict(set)
    for result in results:
        suites[result["cores"], result["machine"]].add(result["name"].partition("/")[0])
    return sorted((", ".join(sorted(names)), *where) for where, names in suites.items())


def _draw_chart(charts: dict[str, Table], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4.4), layout="constrained")
    (panels,) = figure.subplots(1, len(charts), squeeze=False)
    for axes, (title, table) in zip(panels, charts.items(), strict=True):
        speeds = defaultdict(list)
        for row in table:
            label = f"{row['Ours']}, {row['Data']}".replace("`", "")
            speeds[label].append(float(str(row["Speed"]).removesuffix("x")))
        axes.barh(list(speeds), [min(each) for each in speeds.values()])  # against the best peer
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set(title=title, xlabel="times as fast, over a whole pass", axisbelow=True)
        axes.grid(axis="x", alpha=0.4)
        axes.invert_yaxis()
    figure.savefig(path, dpi=90)
