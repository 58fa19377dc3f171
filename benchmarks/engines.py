"""The suites `ray` and `tfx`, each of which has an environment of its own."""

import math
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

import tfxio_lite as tl

from .fingerprints import hash_rows
from .harness import Comparison, Contender
from .workloads import CLICKS, DATA_FOLDER, Data, open_ours

_RAY_WORKERS = 2
_TFX_FOLDER = DATA_FOLDER / "tfx"
_TFX_ROWS = {"StatisticsGen": 1_000_000, "Transform": 100_000, "Evaluator": 100_000}
_SPLITS = ["train", "eval"]


def list_ray(scale: float) -> Iterator[Comparison]:
    import ray

    @cache
    def start() -> None:
        ray.init(address="local", num_cpus=_RAY_WORKERS, include_dashboard=False)
        ray.data.DataContext.get_current().enable_progress_bars = False

    def read_ours(data: Data) -> Iterator[Any]:
        yield open_ours(data).RayDataset(plain=True).materialize()

    def read_theirs(data: Data) -> Iterator[Any]:
        yield ray.data.read_tfrecords(data.paths()).materialize()

    def hash_labels(datasets: Iterable[Any]) -> np.ndarray:
        (dataset,) = datasets
        return hash_rows(dataset.iter_batches(batch_format="pyarrow"), columns=["label"])

    data = Data(CLICKS, "plain", scale / 10)
    ours = Contender("`RayDataset`", read_ours, prepare=start)
    peer = Contender("`ray.data.read_tfrecords`", read_theirs, prepare=start)
    yield Comparison("ray/clicks", "clicks", data, [ours], [peer], hash_labels)


def list_tfx(scale: float) -> Iterator[Comparison]:
    from tfx import v1 as tfx

    import tfxio_lite.tfx

    for name, rows in _TFX_ROWS.items():
        ours = Contender(f"`{name}`", partial(_run_component, tfxio_lite.tfx, name))
        peer = Contender("TFX's own", partial(_run_component, tfx.components, name))
        trips = _Trips(round(rows * scale))
        yield Comparison(f"tfx/{name}", "taxi trips", trips, [ours], [peer], None, rounds=1)


class _Trips(NamedTuple):
    """The example pipeline's Examples, with their files copied until there are enough rows."""

    least_rows: int

    @property
    def rows(self) -> int:
        return _count_examples(Path(self.paths()[0]))

    def paths(self) -> list[str]:
        folder = _TFX_FOLDER / f"examples-{self.least_rows}"
        if not folder.exists():
            original, draft = (
                _find_artifact("CsvExampleGen/examples"),
                folder.with_suffix(".partial"),
            )
            copies = math.ceil(self.least_rows / _count_examples(original))
            for path in original.glob("Split-*/*"):
                split = draft / path.parent.name
                split.mkdir(parents=True, exist_ok=True)
                for copy in range(copies):
                    shutil.copyfile(path, split / f"{copy}-{path.name}")
            draft.rename(folder)
        return [str(folder)]


def _count_examples(folder: Path) -> int:
    return sum(tl.open(folder, split=split).NumRows() for split in _SPLITS)


def _find_artifact(name: str) -> Path:
    """Returns an output of examples/tfx_pipeline.py, which runs the first time."""
    import tfx_pipeline  # the make target puts examples/ on the path

    output, done = _TFX_FOLDER / "pipeline", _TFX_FOLDER / "pipeline.done"
    if not done.exists():
        if "BENCH_TAXI_CSV" not in os.environ:
            raise SystemExit("Set BENCH_TAXI_CSV to the folder of TFX's taxi trips, as CSV.")
        tfx_pipeline.main(output, Path(os.environ["BENCH_TAXI_CSV"]).resolve())
        done.touch()
    return tfx_pipeline.find_artifact(output, name)


def _run_component(components: ModuleType, name: str, trips: _Trips) -> Iterator[None]:
    """Runs a component in a pipeline of its own, after the importers of its inputs."""
    import tfx_pipeline
    from tfx import v1 as tfx

    kinds = tfx.types.standard_artifacts
    importers = []

    def take(folder: Path | str, kind: type, **properties: str) -> Any:
        importer = tfx.dsl.Importer(str(folder), kind, properties=properties)
        importers.append(importer.with_id(kind.__name__))
        return importer.outputs["result"]

    inputs = {"examples": take(trips.paths()[0], kinds.Examples, split_names='["train", "eval"]')}
    if name == "Transform":
        inputs["schema"] = take(_find_artifact("SchemaGen/schema"), kinds.Schema)
        inputs["preprocessing_fn"] = "tfx_model.preprocessing_fn"
    if name == "Evaluator":
        inputs["model"] = take(_find_artifact("Trainer/model"), kinds.Model)
        inputs["eval_config"] = tfx_pipeline.EVAL_CONFIG
        inputs["example_splits"] = _SPLITS
    steps = [*importers, getattr(components, name)(**inputs)]
    with tempfile.TemporaryDirectory() as output:
        yield tfx.orchestration.LocalDagRunner().run(
            tfx_pipeline.make_local_pipeline(steps, output)
        )
