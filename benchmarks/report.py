"""Results as a Markdown table and as JSON."""

import json
import os
import platform
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

from .harness import Result

HEADER = """\
Each figure is the median (least to most) of the runs. The ratio is to the fastest peer.

| Comparison | Contender | Thousand rows/s | CPU s | Peak added MiB | Ratio | Target |
|---|---|--:|--:|--:|--:|--:|"""
_PACKAGES = ("tfxio-lite", "tfx-bsl", "tensorflow", "pyarrow", "numpy", "isal")


def table_rows(result: Result) -> Iterator[str]:
    """One row for each contender. Ours comes first and carries the verdict."""
    name, ratio, target = result.name, f"{result.ratio:.2f}x", ""
    if result.target is not None:
        target = f"{result.target:g}x, {'met' if result.ratio >= result.target else 'missed'}"
    for contender, runs in result.runs.items():
        speed = _summary([run.rows_per_second / 1000 for run in runs], 1)
        cpu = _summary([run.cpu_seconds for run in runs], 2)
        peak = _summary([run.peak_bytes / 2**20 for run in runs if run.peak_bytes is not None], 0)
        yield f"| {name} | {contender} | {speed} | {cpu} | {peak} | {ratio} | {target} |"
        name = ratio = target = ""


def save(results: Sequence[Result], path: Path) -> None:
    document = {
        "machine": {"platform": platform.platform(), "cores": os.cpu_count()},
        "versions": {"python": platform.python_version()} | {n: version(n) for n in _PACKAGES},
        "results": [asdict(result) | {"ratio": result.ratio} for result in results],
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document, indent=2) + "\n")


def _summary(values: Sequence[float], digits: int) -> str:
    if not values:
        return "n/a"
    median, least, most = statistics.median(values), min(values), max(values)
    return f"{median:,.{digits}f} ({least:,.{digits}f} to {most:,.{digits}f})"
