"""Takes tensor parts into TensorFlow."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._native import _core
from ..errors import require
from ..tensors.values import Part, Spec, Strings, as_numpy, assemble

tf = require("tensorflow", "tensorflow")

Shape = tuple[int | None, ...]


def _dtype(spec: Spec) -> Any:
    return tf.string if spec.dtype == object else tf.as_dtype(spec.dtype)


def type_spec(spec: Spec, batch_size: int | None = None) -> Any:
    shape = (batch_size, *spec.shape)
    if spec.kind == "dense":
        return tf.TensorSpec(shape, _dtype(spec))
    if spec.kind == "sparse":
        return tf.SparseTensorSpec(shape, _dtype(spec))
    return tf.RaggedTensorSpec(
        shape, _dtype(spec), spec.ragged_rank, tf.as_dtype(spec.splits_dtype)
    )


def type_specs(specs: Mapping[str, Any]) -> dict[str, Any]:
    return {name: type_spec(s) if isinstance(s, Spec) else s for name, s in specs.items()}


def wants_eager(choice: bool | None) -> bool:
    if choice and not tf.executing_eagerly():
        raise RuntimeError("eager tensors were asked for, but TensorFlow is not executing eagerly")
    return bool(tf.executing_eagerly() if choice is None else choice)


def graph_value(spec: Spec, parts: Sequence[Part]) -> Any:
    v1 = tf.compat.v1
    return assemble(spec, as_numpy(parts), v1.SparseTensorValue, v1.ragged.RaggedTensorValue)


def _part_specs(spec: Spec, rows: int | None) -> list[tuple[Any, Shape]]:
    if spec.kind == "dense":
        return [(_dtype(spec), (rows, *spec.shape))]
    if spec.kind == "sparse":
        rank = len(spec.shape) + 1
        return [(_dtype(spec), (None,)), (tf.int64, (None, rank)), (tf.int64, (rank,))]
    splits = tf.as_dtype(spec.splits_dtype)
    return [
        (_dtype(spec), (None, *spec.shape[spec.ragged_rank :])),
        (splits, (None if rows is None else rows + 1,)),
        *[(splits, (None,))] * (spec.ragged_rank - 1),
    ]


class Crossing:
    """Packs a batch's parts into a few arrays, and cuts them apart with TensorFlow's operations.

    Each array that crosses has a cost, and a Python object per string would cost more than decoding
    does. So numbers cross as one array for each dtype and inner shape, and strings as one blob.
    """

    def __init__(self, specs: Mapping[str, Spec], batch_size: int | None = None) -> None:
        self._specs = specs
        parts = [_part_specs(spec, batch_size) for spec in specs.values()]
        self._part_counts = [len(each) for each in parts]
        self._shapes = [shape for each in parts for _, shape in each]
        self._groups: dict[tuple[Any, Shape], list[int]] = {}  # the numbers of their parts
        self._strings: list[int] = []
        for number, (dtype, shape) in enumerate(part for each in parts for part in each):
            if dtype == tf.string:
                self._strings.append(number)
            else:
                self._groups.setdefault((dtype, shape[1:]), []).append(number)
        # Each group crosses as its values and the length of each part.
        self._packed: list[Any] = []
        for (dtype, inner), members in self._groups.items():
            self._packed.append(tf.TensorSpec((None, *inner), dtype))
            self._packed.append(tf.TensorSpec([len(members)], tf.int64))
        if self._strings:
            sizes = None, None, len(self._strings)
            self._packed.append(tf.TensorSpec((), tf.string))
            self._packed += [tf.TensorSpec([size], tf.int64) for size in sizes]
        self.dtypes = [spec.dtype for spec in self._packed]

    def pack(self, parts: Mapping[str, Sequence[Part]]) -> list[NDArray[Any]]:
        flat: list[Any] = [part for each in parts.values() for part in each]
        packed = []
        for (_, inner), members in self._groups.items():
            arrays = [flat[number] for number in members]
            lengths = [len(array) for array in arrays]
            values = arrays[0]
            if len(arrays) > 1:
                values = np.ndarray((sum(lengths), *inner), values.dtype, _core.concat(arrays))
            packed += [values, np.array(lengths, np.int64)]
        if self._strings:
            strings = [flat[number] for number in self._strings]
            blob = np.empty((), object)  # an array of dtype "S" would lose trailing NULs
            blob[()], starts, sizes = _core.pack_strings(strings)
            counts = np.array([math.prod(part.shape) for part in strings], np.int64)
            packed += [blob, starts, sizes, counts]
        return packed

    def filler(self) -> list[NDArray[Any]]:
        """Arrays of the packed types that stand for no batch."""
        return [np.empty(0, dtype.as_numpy_dtype) for dtype in self.dtypes]

    def unpack(self, packed: Sequence[Any]) -> dict[str, Any]:
        """In a graph."""
        for tensor, spec in zip(packed, self._packed, strict=True):
            tensor.set_shape(spec.shape)
        flat = self._cut(packed, self._cut_strings)
        for tensor, shape in zip(flat, self._shapes, strict=True):
            tensor.set_shape(shape)
        return self._assemble(flat, _static_sparse)

    def eager(self, parts: Mapping[str, Sequence[Part]]) -> dict[str, Any]:
        packed = [tf.constant(array) for array in self.pack(parts)]
        flat = self._cut(packed, self._string_function if self._strings else None)
        return self._assemble(flat, lambda _, *arrays: tf.SparseTensor(*arrays))

    @cached_property
    def _string_function(self) -> Any:
        function = tf.function(self._cut_strings, autograph=False)
        return function.get_concrete_function(*self._packed[-4:])

    def _cut(self, packed: Sequence[Any], cut_strings: Any) -> list[Any]:
        flat: dict[int, Any] = {}
        for index, members in enumerate(self._groups.values()):
            flat.update(zip(members, _split(*packed[2 * index : 2 * index + 2]), strict=True))
        if self._strings:
            flat.update(zip(self._strings, cut_strings(*packed[-4:]), strict=True))
        return [flat[number] for number in range(len(flat))]

    def _cut_strings(self, blob: Any, starts: Any, sizes: Any, counts: Any) -> list[Any]:
        pieces = zip(self._strings, _split(starts, counts), _split(sizes, counts), strict=True)
        tensors = []
        for number, start, size in pieces:
            words, inner = tf.strings.substr(blob, start, size), self._shapes[number][1:]
            tensors.append(tf.reshape(words, [-1, *inner]) if inner else words)
        return tensors

    def _assemble(self, flat: list[Any], sparse: Any) -> dict[str, Any]:
        if len(flat) == len(self._specs):  # all are dense
            return dict(zip(self._specs, flat, strict=True))
        tensors, at = {}, 0
        for (name, spec), count in zip(self._specs.items(), self._part_counts, strict=True):
            tensors[name] = assemble(spec, flat[at : at + count], partial(sparse, spec), _ragged)
            at += count
        return tensors


def _split(values: Any, lengths: Any) -> Sequence[Any]:
    if (count := lengths.shape[0]) == 1:
        return [values]
    return list(tf.raw_ops.SplitV(value=values, size_splits=lengths, axis=0, num_split=count))


def _ragged(values: Any, splits: Any) -> Any:
    return tf.RaggedTensor.from_row_splits(values, splits, validate=False)


def _static_sparse(spec: Spec, indices: Any, values: Any, dense_shape: Any) -> Any:
    tensor = tf.SparseTensor(indices, values, dense_shape)
    tensor.set_shape((None, *spec.shape))
    return tensor
