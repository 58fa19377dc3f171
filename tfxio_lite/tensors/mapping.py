"""`Map`: a user's functions on each row of tensors, and the stacking of what they return."""

import itertools
import pickle
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import cloudpickle
import numpy as np

from tfxio_lite._native import _core
from tfxio_lite.encoding.columns import make_splits
from tfxio_lite.errors import DataError, describe_unknown, mark_row, quote, translate_rows
from tfxio_lite.pool import share_work
from tfxio_lite.tensors.builders import DTYPES
from tfxio_lite.tensors.packets import append_joined
from tfxio_lite.tensors.plan import Decode, Job, TensorPlan
from tfxio_lite.tensors.values import (
    Assembler,
    RaggedValue,
    SparseValue,
    Spec,
    Tensors,
    take_only_row,
)

RowFunction: TypeAlias = Callable[[Tensors, np.random.Generator], Mapping[str, Any]]

_LIKE_FIRST = "as for the source's first row"


@dataclass(frozen=True)
class RowMap:
    """The functions of `Map`, in their order. It pickles, even with lambdas.

    Attributes:
        kept: The names of the only results to give; None is all of them.
    """

    functions: tuple[RowFunction, ...]
    kept: tuple[str, ...] | None = None

    def __reduce__(self) -> tuple[object, ...]:
        return _load, (cloudpickle.dumps(self.functions), self.kept)

    def then(self, function: RowFunction) -> "RowMap":
        if self.kept is None:
            return RowMap((*self.functions, function))
        kept = self.kept
        return RowMap((*self.functions, lambda row, rng: function(_keep(row, kept), rng)))

    def call(self, row: Tensors, rng: np.random.Generator) -> Tensors:
        """Returns the results for one row, as arrays, RaggedValues and SparseValues."""
        for function in self.functions:
            try:
                result = function(row, rng)
            except StopIteration as error:  # an iterator above would take it for the end
                raise RuntimeError("the function of Map raised StopIteration") from error
            if not isinstance(result, Mapping) or not all(isinstance(name, str) for name in result):
                raise TypeError(
                    f"the function of Map must return a dict by name, not {result!r:.100}. To "
                    "leave a row out, use Filter"
                )
            row = {name: _to_tensor(name, value) for name, value in result.items()}
        return row if self.kept is None else _keep(row, self.kept)


def _load(functions: bytes, kept: tuple[str, ...] | None) -> RowMap:
    return RowMap(pickle.loads(functions), kept)


def _keep(row: Tensors, names: Sequence[str]) -> Tensors:
    if lacking := [name for name in names if name not in row]:
        raise DataError(f"Map gave no such tensor: {describe_unknown('tensor', lacking[0], row)}")
    return {name: row[name] for name in names}


def _to_tensor(name: str, value: Any) -> Any:
    """Returns a function's value as an array of numbers or of bytes, or as a tuple of those."""
    if isinstance(value, SparseValue):
        return SparseValue(*(_to_tensor(name, part) for part in value))
    if isinstance(value, RaggedValue):
        return _to_ragged(name, value)
    try:
        # NumPy's own strings would lose their last zero bytes.
        array = np.asarray(value)
        if array.dtype.kind in "SUO":
            texts = np.array(value, object)
            encoded = [text.encode() if isinstance(text, str) else text for text in texts.flat]
            if all(isinstance(text, bytes) for text in encoded):
                return np.array(encoded, object).reshape(texts.shape)
        elif array.dtype.name in DTYPES:
            return array
    except ValueError:
        pass  # lists of unequal lengths
    raise TypeError(
        f"the function of Map gave {quote(name)} as {value!r:.100}, but a tensor is a number, a "
        "string or an array of those"
    )


def _to_ragged(name: str, value: RaggedValue) -> RaggedValue:
    """Without splits, it stands for one list of any length."""
    values = _to_tensor(name, value.values)
    if value.row_splits is None:
        return RaggedValue(values, None)
    splits = np.asarray(value.row_splits, np.int64)
    count = len(values.row_splits) - 1 if isinstance(values, RaggedValue) else len(values)
    if splits[:1].tolist() != [0] or splits[-1] != count or (np.diff(splits) < 0).any():
        raise ValueError(f"the row_splits of {quote(name)} must rise from 0 to its {count} values")
    return RaggedValue(values, splits)


class MapTrial(NamedTuple):
    """What the functions of `Map` gave when they were tried on a source's first rows.

    Attributes:
        specs: Those of the first row's results, which every other row's must be like.
        before: Those of the tensors that they take, but for the ragged ones that they make dense.
    """

    specs: dict[str, Spec]
    before: dict[str, Spec]

    @staticmethod
    def of(plan: TensorPlan, first: Tensors, padded: Collection[str]) -> "MapTrial":
        """Returns the trial that gave the results `first`, and made the `padded` tensors dense."""
        before = {name: spec for name, spec in plan.specs.items() if name not in padded}
        specs = {name: _find_spec(tensor, before.get(name)) for name, tensor in first.items()}
        return MapTrial(specs, before)

    def project(self, names: Sequence[str]) -> "MapTrial":
        return self._replace(specs={name: self.specs[name] for name in names})


class MappedPlan(TensorPlan):
    """Makes packets of the results of `Map`. Its `specs` and `assembler` are of those."""

    def __init__(self, plan: TensorPlan, row_map: RowMap, trial: MapTrial) -> None:
        self._plan = plan
        self._row_map = row_map
        self._trial = trial
        self.tensors = plan.tensors
        self.is_random = True
        self.specs = trial.specs
        self.assembler = Assembler(self.specs)

    def __reduce__(self) -> tuple[object, ...]:
        return MappedPlan, (self._plan, self._row_map, self._trial)

    def after(self, decode: Decode) -> Callable[[Job, int], list[_core.Packet]]:
        def make_packets(job: Job, batch_size: int) -> list[_core.Packet]:
            rows = map_rows(self._plan, self._row_map, decode, job)
            packets = []
            for start in range(0, len(rows) or 1, batch_size):
                with translate_rows(start.__add__):
                    packets.append(self._stack(rows[start : start + batch_size]))
            return packets

        return make_packets

    def _stack(self, rows: Sequence[Tensors]) -> _core.Packet:
        for number, row in enumerate(rows):
            if row.keys() != self.specs.keys():
                reason = f"Map gave the tensors {list(row)}, not {list(self.specs)} {_LIKE_FIRST}"
                raise DataError(reason, row=number)
        packet = _core.Packet()
        for name, spec in self.specs.items():
            tensors = [row[name] for row in rows]
            for number, tensor in enumerate(tensors):
                if (found := _find_spec(tensor, self._trial.before.get(name))) != spec:
                    raise _refuse_unlike(name, found, spec, number)
            _APPENDERS[spec.kind](packet, tensors, spec)
        return packet


def map_rows(plan: TensorPlan, row_map: RowMap, decode: Decode, job: Job) -> list[Tensors]:
    """Returns the results for a job's rows. Each is made alone, so none depends on its batch."""
    if not len(job):
        return []
    packets = plan.run_natively(decode(job, 1), 1)
    seeds = np.resize(job.make_seeds(), len(packets)).tolist()
    results: list[Tensors] = [{}] * len(packets)

    def map_row(number: int) -> None:
        with translate_rows(number.__add__):
            plan.decode_images(packets[number], seeds[number : number + 1])
        arrays = [a if a.flags.writeable else a.copy() for a in packets[number].to_arrays()]
        packets[number] = _core.Packet()  # so that a large image is freed with its row
        row = take_only_row(plan.assembler.assemble(arrays), plan.specs)
        with mark_row(number):
            results[number] = row_map.call(row, np.random.Generator(np.random.PCG64(seeds[number])))

    share_work(map_row, range(len(packets)))
    return results


def _find_spec(tensor: Any, before: Spec | None) -> Spec:
    """An array is dense, unless it has the name of a tensor that was ragged."""
    if isinstance(tensor, SparseValue):
        rank = len(tensor.dense_shape)
        keeps_shape = before is not None and before.kind == "sparse" and len(before.shape) == rank
        shape = before.shape if before and keeps_shape else (None,) * rank
        return Spec("sparse", tensor.values.dtype, shape)
    if isinstance(tensor, RaggedValue) and tensor.row_splits is None:
        return Spec("ragged", tensor.values.dtype, (None, *tensor.values.shape[1:]), 1)
    if isinstance(tensor, RaggedValue):
        values, rank = tensor.flat_values, len(tensor.nested_row_splits)
        if before is not None and before.rows_per_row > 1:
            shape = (*[None] * rank, *values.shape[1:])
            return Spec("ragged", values.dtype, shape, rank, np.int64, len(tensor.row_splits) - 1)
        return Spec("ragged", values.dtype, (*[None] * (rank + 1), *values.shape[1:]), rank + 1)
    if before is not None and before.kind == "ragged" and tensor.ndim == len(before.shape):
        return Spec("ragged", tensor.dtype, (None, *tensor.shape[1:]), 1)
    return Spec("dense", tensor.dtype, tensor.shape)


def _refuse_unlike(name: str, found: Spec, expected: Spec, row: int) -> DataError:
    def show(spec: Spec) -> str:
        return f"{spec.kind} {'strings' if spec.dtype.hasobject else spec.dtype} {list(spec.shape)}"

    return DataError(
        f"Map gave {quote(name)} as {show(found)}, not {show(expected)} {_LIKE_FIRST}. Return one "
        "dtype and shape for every row, as by padding or resizing, or RaggedValue(values, None) "
        "for any length",
        row=row,
        feature=name,
    )


def _append_dense(packet: _core.Packet, tensors: list[Any], spec: Spec) -> None:
    append_joined(packet, tensors, spec.dtype, [len(tensors), *(size or 0 for size in spec.shape)])


def _append_ragged(packet: _core.Packet, tensors: list[Any], spec: Spec) -> None:
    if spec.rows_per_row > 1:  # a stack, whose members follow each other
        members = (itertools.pairwise(each.row_splits.tolist()) for each in tensors)
        tensors = [
            tensor.values[start:stop]
            for bounds in zip(*members, strict=True)
            for tensor, (start, stop) in zip(tensors, bounds, strict=True)
        ]
    if spec.ragged_rank == 1:
        tensors = [each.values if isinstance(each, RaggedValue) else each for each in tensors]
    levels: list[Any] = []
    for _ in range(spec.ragged_rank - 1):
        sizes = [np.diff(each.row_splits) for each in tensors]
        levels = levels or [np.array(list(map(len, sizes)), np.int64)]
        levels.append(np.concatenate([np.zeros(0, np.int64), *sizes]))
        tensors = [each.values for each in tensors]
    lengths = np.array(list(map(len, tensors)), np.int64)
    inner = [size or 0 for size in spec.shape[spec.ragged_rank :]]
    append_joined(packet, tensors, spec.dtype, [int(lengths.sum()), *inner])
    for sizes_of_level in levels or [lengths]:
        splits = make_splits(sizes_of_level)
        append_joined(packet, [splits], splits.dtype, splits.shape)


def _append_sparse(packet: _core.Packet, tensors: list[Any], spec: Spec) -> None:
    count, rank = sum(len(each.values) for each in tensors), len(spec.shape) + 1
    indices = [np.insert(each.indices, 0, row, axis=1) for row, each in enumerate(tensors)]
    sizes = np.max([each.dense_shape for each in tensors] or [[0] * (rank - 1)], axis=0)
    append_joined(packet, [each.values for each in tensors], spec.dtype, [count])
    append_joined(packet, indices, np.dtype(np.int64), [count, rank])
    append_joined(packet, [np.array([len(tensors)]), sizes], np.dtype(np.int64), [rank])


_APPENDERS = {"dense": _append_dense, "ragged": _append_ragged, "sparse": _append_sparse}
