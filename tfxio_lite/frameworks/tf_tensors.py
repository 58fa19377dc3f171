"""Takes tensor parts into TensorFlow."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..columns import offsets_of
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
    """Packs a batch's parts into a few arrays, and unpacks them with TensorFlow's operations.

    A Python object per string would cost more than decoding does. So all strings cross as one
    blob with their positions, and the graph cuts it apart. Numbers cross as they are.
    """

    def __init__(self, specs: Mapping[str, Spec], batch_size: int | None = None) -> None:
        self._specs = specs
        self._parts = {name: _part_specs(spec, batch_size) for name, spec in specs.items()}
        flat = [part for parts in self._parts.values() for part in parts]
        self._string_shapes = [shape for dtype, shape in flat if dtype == tf.string]
        self._packed = [part for part in flat if part[0] != tf.string]
        if self._string_shapes:
            counts = (tf.int64, (len(self._string_shapes),))
            self._packed += [(tf.string, ()), (tf.int64, (None,)), (tf.int64, (None,)), counts]
        self.dtypes = [dtype for dtype, _ in self._packed]

    def pack(self, parts: Mapping[str, Sequence[Part]]) -> list[NDArray[Any]]:
        flat = [part for each in parts.values() for part in each]
        numbers = [part for part in flat if not isinstance(part, Strings)]
        strings = [part for part in flat if isinstance(part, Strings)]
        return numbers + _pack_strings(strings) if strings else numbers

    def unpack(self, packed: Sequence[Any]) -> dict[str, Any]:
        """In a graph."""
        for tensor, (_, shape) in zip(packed, self._packed, strict=True):
            tensor.set_shape(shape)
        strings = self._unpack_strings(*packed[-4:]) if self._string_shapes else []
        return self._assemble(packed, strings, _static_sparse)

    def eager(self, parts: Mapping[str, Sequence[Part]]) -> dict[str, Any]:
        packed = [tf.constant(array) for array in self.pack(parts)]
        strings = self._string_function(*packed[-4:]) if self._string_shapes else []
        return self._assemble(packed, strings, lambda _, *parts: tf.SparseTensor(*parts))

    @cached_property
    def _string_function(self) -> Any:
        signature = [tf.TensorSpec(shape, dtype) for dtype, shape in self._packed[-4:]]
        return tf.function(self._unpack_strings, autograph=False).get_concrete_function(*signature)

    def _unpack_strings(self, blob: Any, starts: Any, sizes: Any, counts: Any) -> list[Any]:
        words = tf.strings.substr(blob, starts, sizes)
        pieces = tf.split(words, counts, num=len(self._string_shapes))
        return [
            piece
            if shape == (None,)
            else tf.reshape(piece, [-1 if n is None else n for n in shape])
            for piece, shape in zip(pieces, self._string_shapes, strict=True)
        ]

    def _assemble(
        self, numbers: Sequence[Any], strings: Sequence[Any], sparse: Any
    ) -> dict[str, Any]:
        next_number, next_string = iter(numbers).__next__, iter(strings).__next__
        tensors = {}
        for name, spec in self._specs.items():
            values = next_string() if spec.dtype == object else next_number()
            if spec.kind != "dense":
                parts = [values, *(next_number() for _ in self._parts[name][1:])]
                values = assemble(spec, parts, partial(sparse, spec), _ragged)
            tensors[name] = values
        return tensors


def _ragged(values: Any, splits: Any) -> Any:
    return tf.RaggedTensor.from_row_splits(values, splits, validate=False)


def _static_sparse(spec: Spec, indices: Any, values: Any, dense_shape: Any) -> Any:
    tensor = tf.SparseTensor(indices, values, dense_shape)
    tensor.set_shape((None, *spec.shape))
    return tensor


def _pack_strings(parts: Sequence[Strings]) -> list[NDArray[Any]]:
    counts = np.array([len(part.array) for part in parts], np.int64)
    bounds = np.zeros(counts.sum() + 1, np.int64)
    pieces, at = [], 0
    for array, _ in parts:
        if offsets := len(array) and offsets_of(array).data:
            np.add(offsets[1:], bounds[at] - offsets[0], out=bounds[at + 1 : at + len(offsets)])
            pieces.append(memoryview(array.buffers()[2] or b"")[offsets[0] : offsets[-1]])
            at += len(array)
    blob = np.empty((), object)  # an array of dtype "S" would lose trailing NULs
    blob[()] = b"".join(pieces)
    return [blob, bounds[:-1], np.diff(bounds), counts]
