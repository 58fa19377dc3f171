"""Writes docs/performance.md and its chart from one run: python -m benchmarks.page"""

import gc
import os
import platform
import string
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path

from matplotlib.figure import Figure

from . import report
from .comparisons import comparisons
from .harness import Result, compare

_DOCS = Path(__file__).parents[1] / "docs"
_TEMPLATE = Path(__file__).with_name("page_template.md")
_ROUNDS = 3

# What the page calls each comparison. The first two groups are also charted.
_DATASET = {
    "trainer/in-graph/clicks": "clicks",
    "trainer/in-graph/clicks-shuffled": "clicks, shuffled",
    "trainer/in-graph/clicks-gzip": "clicks, gzip",
    "trainer/in-graph/clicks-32": "clicks, 32 rows a batch",
    "trainer/shaping/hashed-clicks": "clicks, hashed",
    "trainer/in-graph/sparse": "sparse",
    "trainer/in-graph/wide": "wide",
    "trainer/shaping/padded-tokens": "tokens, padded",
    "trainer/in-graph/images": "images",
}
_BATCHES = {
    "library/batches/clicks/plain": "clicks",
    "library/batches/clicks/gzip": "clicks, gzip",
    "library/batches/wide/plain": "wide",
    "library/batches/images/plain": "images",
}
_OTHERS = {
    "trainer/threads/plain": "`RecordBatches`, 2 threads",
    "trainer/shaping/filter-plain": "`Filter` that keeps half, by rows read",
    "trainer/loader/pass/clicks": "`Loader`, whole pass",
    "trainer/loader/pass/wide": "`Loader`, whole pass, wide",
    "trainer/loader/pass/tokens": "`Loader`, whole pass, tokens",
    "trainer/loader/pass/clicks-gzip": "`Loader`, whole pass, gzip",
    "trainer/loader/pass/clicks-parquet": "`Loader`, whole pass, Parquet",
    "trainer/loader/pass/tf-dataset": "`Loader.tf_dataset()`, whole pass",
    "trainer/loader/plain": "`Loader`, many epochs",
    "trainer/loader/one-gzip": "`Loader`, many epochs, one gzip file",
    "trainer/loader/against-datasets": "`Loader`, many epochs, Parquet",
    "trainer/loader/against-grain": "`Loader`, many epochs, Parquet",
    "library/encoder/clicks": "`RecordBatchToExamplesEncoder`",
    "library/beam/clicks": "`BeamSource`",
}
_LABELS = {
    **{name: f"`TFDataset`, {label}" for name, label in _DATASET.items()},
    **{name: f"`RecordBatches`, {label}" for name, label in _BATCHES.items()},
    **_OTHERS,
}


def main() -> None:
    known = {comparison.name: comparison for comparison in comparisons(scale=1)}
    if missing := _LABELS.keys() - known.keys():
        raise SystemExit(f"pip install datasets grain, for {' and '.join(sorted(missing))}")
    gc.freeze()  # or each collection would walk all of TensorFlow's and Beam's objects
    results = {}
    for name in _LABELS:
        results[name] = compare(known[name], _ROUNDS, seconds=1)
        print(report.format_row(results[name]), flush=True)
    _draw_chart(results, _DOCS / "performance.png")
    page = string.Template(_TEMPLATE.read_text()).substitute(
        table="\n".join(_format_row(result) for result in results.values()),
        cores=os.cpu_count(),
        machine=platform.machine(),
        python=platform.python_version(),
        tensorflow=version("tensorflow"),
        bsl=version("tfx-bsl"),
        pyarrow=version("pyarrow"),
    )
    (_DOCS / "performance.md").write_text(page)


def _format_row(result: Result) -> str:
    digits = 0 if result.ratio >= 10 else 1 if result.ratio >= 2 else 2
    figures = result.ratio, min(result.ratios), max(result.ratios)
    ratio, least, most = (f"{figure:.{digits}f}" for figure in figures)
    return f"| {_LABELS[result.name]} | {result.best_peer} | {ratio}x | {least} to {most} |"


def _draw_chart(results: Mapping[str, Result], path: Path) -> None:
    panels = {
        "TFDataset against tuned tf.data": _DATASET,
        "RecordBatches against tfx-bsl": _BATCHES,
    }
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    for axes, (title, labels) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        axes.barh(list(labels.values()), [results[name].ratio for name in labels])
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set(title=title, xlabel="times the peer's rows a second", axisbelow=True)
        axes.grid(axis="x", alpha=0.4)
        axes.invert_yaxis()
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    main()
