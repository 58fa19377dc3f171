"""A check of the promises that every source of files makes, for authors of formats."""

import importlib.util
import pickle
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tfxio_lite.api.file_tfxio import FileTFXIO
from tfxio_lite.api.mixed_tfxio import MixedTFXIO
from tfxio_lite.errors import describe_unknown

__all__ = ["check_tfxio"]

_MODULES = {"tensorflow": "tensorflow", "torch": "torch", "beam": "apache_beam"}


def check_tfxio(
    io: FileTFXIO, *, batch_size: int | None = None, frameworks: Sequence[str] | None = None
) -> None:
    """Checks that all ways to read a source give the same rows.

    It checks counts, shuffling, shards, every start batch, projection, pickling and each output.
    The data is read many times and held in memory, so use a small sample.

    Args:
        io: A source with known columns whose rows all fit its tensors.
        batch_size: By default, one that gives about five batches.
        frameworks: Any of "tensorflow", "torch" and "beam". By default, those that are installed.

    Raises:
        AssertionError: If two ways differ, or there are no rows. The message says which.
        ValueError: If a framework is unknown.

    Example:
        tfxio_lite.testing.check_tfxio(tfxio_lite.open("sample.parquet"), frameworks=[])
    """
    if frameworks is None:
        frameworks = [name for name, module in _MODULES.items() if importlib.util.find_spec(module)]
    for name in frameworks:
        if name not in _MODULES:
            raise ValueError(describe_unknown("framework", name, _MODULES))
    rows = _list_rows(io.RecordBatches(num_threads=1))
    _expect(bool(rows), "there are no rows to check with")
    _expect(io.NumRows() == len(rows), f"NumRows() is {io.NumRows()}, but {len(rows)} were read")
    size = batch_size or len(rows) // 5 + 1
    _check_batches(io, rows, size)
    _check_order(io, rows, size)
    _check_tensors(io, size, frameworks)
    if "beam" in frameworks:
        _check_beam(io, rows, size)


def _expect(holds: bool, fault: str) -> None:
    if not holds:
        raise AssertionError(fault)


def _list_rows(batches: Iterable[pa.RecordBatch]) -> list[str]:
    """Returns the rows as text, in which NaN equals itself."""
    return [repr(row) for batch in batches for row in batch.to_pylist()]


def _check_batches(io: FileTFXIO, rows: list[str], size: int) -> None:
    batches = list(io.RecordBatches(batch_size=size, num_threads=2))
    arrange = sorted if isinstance(io, MixedTFXIO) else list  # a mix deals rows out by the batch
    same = arrange(_list_rows(batches)) == arrange(rows)
    _expect(same, "the rows depend on the batch size or the threads")
    _expect(all(len(batch) == size for batch in batches[:-1]), "a batch before the last is short")
    for batch in batches:
        batch.validate(full=True)
        _expect(batch.schema == io.ArrowSchema(), "a batch's schema is not ArrowSchema()")
    copy = pickle.loads(pickle.dumps(io))
    _expect(_list_rows(copy.RecordBatches()) == rows, "a pickled copy gives other rows")


def _check_order(io: FileTFXIO, rows: list[str], size: int) -> None:
    for shuffle in False, True:
        options: dict[str, Any] = {"batch_size": size, "shuffle": shuffle, "shuffle_seed": 1}
        for count in 1, 2, 5:
            shards = (
                io.RecordBatches(num_shards=count, shard_index=i, **options) for i in range(count)
            )
            found = Counter(row for shard in shards for row in _list_rows(shard))
            _expect(found == Counter(rows), f"{count} shards lose or repeat rows ({shuffle=})")
        whole = _list_rows(io.RecordBatches(num_epochs=2, **options))
        for start in range(len(whole) // size + 2):
            rest = _list_rows(io.RecordBatches(num_epochs=2, start_batch=start, **options))
            _expect(rest == whole[start * size :], f"start_batch={start} is wrong ({shuffle=})")


def _to_lists(value: Any) -> Any:
    """Returns any framework's tensor, or a dict of them, in a form that `==` compares."""
    if isinstance(value, dict):
        return {name: _to_lists(value[name]) for name in sorted(value)}
    if hasattr(value, "row_splits"):
        return _to_lists(value.values), _to_lists(value.row_splits)
    if hasattr(value, "dense_shape"):
        return _to_lists(value.indices), _to_lists(value.values), _to_lists(value.dense_shape)
    array = np.asarray(value)
    return str(array.dtype), array.shape, repr(array.tolist())


def _check_tensors(io: FileTFXIO, size: int, frameworks: Sequence[str]) -> None:
    options: dict[str, Any] = {"batch_size": size, "shuffle": True, "shuffle_seed": 1}
    adapter = io.TensorAdapter()
    expected = [_to_lists(adapter.ToNumpy(batch)) for batch in io.RecordBatches(**options)]
    outputs = {
        "NumpyBatches": True,
        "TFDataset": "tensorflow" in frameworks,
        "TorchDataset": "torch" in frameworks,
    }
    for name in filter(outputs.get, outputs):
        found = list(map(_to_lists, getattr(io, name)(**options)))
        _expect(found == expected, f"{name} differs from the adapter's tensors")
    for name in expected[0]:
        found = list(map(_to_lists, io.Project([name]).NumpyBatches(**options)))
        _expect(
            found == [{name: batch[name]} for batch in expected], f"Project([{name!r}]) differs"
        )


def _check_beam(io: FileTFXIO, rows: list[str], size: int) -> None:
    from tfxio_lite.frameworks.beam.store import beam

    expected = sorted(rows)

    def compare(found: list[str]) -> None:
        _expect(sorted(found) == expected, "BeamSource loses, repeats or changes rows")

    with beam.Pipeline("FnApiRunner") as pipeline:
        found = pipeline | io.BeamSource(size) | beam.FlatMap(lambda batch: _list_rows([batch]))
        _ = found | beam.combiners.ToList() | beam.Map(compare)
