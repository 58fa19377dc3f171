"""Decides which dense tensors TensorFlow's parser can lay out itself, which is the fastest way."""

from typing import Any, NamedTuple

import numpy as np

from tfxio_lite.errors import SchemaError
from tfxio_lite.frameworks.tensorflow.kernel import tf
from tfxio_lite.tensors.compiling import CompiledTensor, count_row_values

# Random values that stand for a missing feature, where no value of the column gives the default.
_MARKERS = {
    tf.string: bytes.fromhex("f5c0a1e96d3b8f27c4ff105a9be2d7"),
    tf.int64: -0x5D1C_93A7_E60B_48F3,
}


class FixedFeature(NamedTuple):
    """A FixedLenFeature of one dimension, as a value that can be compared.

    Attributes:
        is_marked: Whether the defaults are a marker, to be replaced once the values are converted.
    """

    kind: tf.DType
    size: int
    defaults: tuple[Any, ...] | None = None
    is_marked: bool = False

    def to_spec(self) -> tf.io.FixedLenFeature:
        defaults = None if self.defaults is None else list(self.defaults)
        return tf.io.FixedLenFeature([self.size], self.kind, defaults)


def find_fixed_feature(tensor: CompiledTensor, kind: tf.DType) -> FixedFeature | None:
    """Returns how to parse a tensor's feature, or None if its rows need a look of their own."""
    described = tensor.description
    if described.kind != "dense" or described.decode or tensor.native.is_vector:
        return None
    if not (size := count_row_values(tensor.spec)):
        return None
    if described.default is None:
        return FixedFeature(kind, size)
    stated = described.default
    defaults = stated if isinstance(stated, tuple) else (stated,) * size
    if (parsed := _to_parsed_values(tensor, defaults, kind)) is not None:
        return FixedFeature(kind, size, parsed)
    if kind in _MARKERS and not tensor.get_conversion().may_refuse:
        return FixedFeature(kind, size, (_MARKERS[kind],) * size, is_marked=True)
    return None


def _to_parsed_values(
    tensor: CompiledTensor, defaults: tuple[Any, ...], kind: tf.DType
) -> tuple[Any, ...] | None:
    """Returns values of the feature that are converted to the defaults, if there are any."""
    conversion = tensor.get_conversion()
    if kind == tf.string:
        return defaults if all(isinstance(value, bytes) for value in defaults) else None
    if conversion.source == np.uint64 or any(isinstance(value, bytes) for value in defaults):
        return None
    with np.errstate(all="ignore"):
        parsed = np.array(defaults).astype(kind.as_numpy_dtype).tolist()
    try:
        converted = conversion.convert_defaults(parsed)
    except SchemaError:
        return None
    is_same = converted.tobytes() == np.broadcast_to(tensor.get_fill(), len(parsed)).tobytes()
    return tuple(parsed) if is_same else None
