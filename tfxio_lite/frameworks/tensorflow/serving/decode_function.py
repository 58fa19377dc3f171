"""Makes the function from serialized Examples to the plan's tensors, of stock operations."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from tfxio_lite.encoding.columns import Path
from tfxio_lite.formats.interface import ReaderConfig
from tfxio_lite.formats.records.record_config import (
    EXAMPLE_LISTS,
    EXAMPLES,
    SEQUENCE_EXAMPLES,
    UNDECODED,
    RecordConfig,
    RecordType,
)
from tfxio_lite.frameworks.tensorflow.kernel import tf
from tfxio_lite.frameworks.tensorflow.serving.composing import make_tensor
from tfxio_lite.frameworks.tensorflow.serving.parsing import (
    ParsedRequests,
    is_sequence,
    name_feature,
)
from tfxio_lite.tensors.column import TensorColumn
from tfxio_lite.tensors.compiling import CompiledTensor
from tfxio_lite.tensors.ops.op import Code
from tfxio_lite.tensors.values import Tensors

RECORDS = [tf.TensorSpec([None], tf.string, name="records")]

_REQUEST_TYPES = (EXAMPLES, SEQUENCE_EXAMPLES, EXAMPLE_LISTS, UNDECODED)
_LEAVE_OUT = "leave the tensor out with Project"
_FLOAT32_INTEGERS = 2**24  # below this, float32 holds every integer
_MOST_MAGNIFIED = 1000  # times that an op may enlarge float32's rounding of a request


def make_decode_function(
    tensors: Sequence[CompiledTensor], config: ReaderConfig
) -> Callable[[tf.Tensor], Tensors]:
    """Returns a tf.function of a vector of records.

    Raises:
        SchemaError: If an Example cannot hold what a tensor is made from.
    """
    leaves = [leaf for tensor in tensors for leaf in tensor.list_leaves()]
    for leaf in leaves:
        for column in leaf.columns:
            _check_column(column, leaf, config)
    _check_names([column for leaf in leaves for column in leaf.columns])
    are_lists = _has_records(config, [EXAMPLE_LISTS])

    def decode(records: tf.Tensor) -> Tensors:
        requests = ParsedRequests(records, leaves, config.raw_column, are_lists=are_lists)
        return {tensor.name: make_tensor(tensor, requests) for tensor in tensors}

    function: Callable[[tf.Tensor], Tensors] = tf.function(decode, RECORDS, autograph=False)
    return function


def _check_column(column: TensorColumn, tensor: CompiledTensor, config: ReaderConfig) -> None:
    if column.path == (config.raw_column,) and not _has_records(config, _REQUEST_TYPES):
        raise column.refuse(
            "holds rows in their file's format, but DecodeFunction takes tf.Examples; " + _LEAVE_OUT
        )
    if column.type == pa.float64() and not _takes_rounded_values(tensor):
        remedy = '; train and serve with dtype="float32" or'
        if tensor.description.ops:
            remedy = ", and these ops would show it. Serve with a TensorAdapter, train with"
        raise column.refuse(
            f"holds float64, which a tf.Example would round{remedy} a schema that says FLOAT, or "
            + _LEAVE_OUT
        )
    if tensor.image and (tensor.description.pixel_type or tensor.description.channels == 2):
        raise column.refuse(
            "holds depths, labels or images of two channels, which only a TensorAdapter "
            f"serves; {_LEAVE_OUT}"
        )
    most_levels = 2 if is_sequence(column.path) else 1
    if _count_kept_levels(column, tensor) > most_levels:
        raise column.refuse(
            "holds nested lists or structs, whose levels a tf.Example cannot keep. Use dense, or "
            "for a struct's field padded or sparse; store values and row lengths as two columns, "
            f"for ragged(values, [lengths]); or {_LEAVE_OUT}"
        )


def _takes_rounded_values(tensor: CompiledTensor) -> bool:
    """Returns whether a tensor of float64 values stays as it is, if a request rounds them."""
    if tensor.description.kind == "mask":
        return True
    conversion = tensor.get_conversion()
    codes = [instruction.code for instruction in conversion.instructions]
    for instruction in conversion.instructions:
        if instruction.code == Code.ROUND_IF_FITS:
            return True
        if instruction.code == Code.NORMALIZE:
            mean, divisor = instruction.parameters
            is_mild = abs(mean) <= _MOST_MAGNIFIED * divisor
            return is_mild and Code.BUCKETIZE not in codes and conversion.dtype != np.float64
        if instruction.code == Code.BUCKETIZE:
            return _are_far_apart(instruction.parameters)
        if instruction.code == Code.LOG1P:
            return False
    return bool(conversion.dtype == np.float32)


def _are_far_apart(boundaries: Sequence[float]) -> bool:
    """Returns whether float32 tells units apart at some boundaries, and a bucket's values too."""
    finite = np.unique([boundary for boundary in boundaries if np.isfinite(boundary)])
    if np.abs(finite).max(initial=0) >= _FLOAT32_INTEGERS:
        return False
    spacings = np.spacing(np.abs(finite).astype(np.float32))
    return bool((np.diff(finite) >= _MOST_MAGNIFIED * spacings[1:]).all())


def _count_kept_levels(column: TensorColumn, tensor: CompiledTensor) -> int:
    """Returns how many of a column's levels of lists the tensor tells apart."""
    if tensor.description.kind in ("padded", "mask"):
        return min(len(tensor.spec.shape), column.depth)
    keeps_all = tensor.description.kind == "ragged" or tensor.spec.ragged_rank > 1
    return column.depth if keeps_all else 1


def _check_names(columns: Sequence[TensorColumn]) -> None:
    paths: dict[tuple[bool, str], Path] = {}
    for column in columns:
        name = name_feature(column.path)
        if paths.setdefault((is_sequence(column.path), name), column.path) != column.path:
            raise column.refuse(
                f"would be the same feature as another column; rename one, or {_LEAVE_OUT}"
            )


def _has_records(config: ReaderConfig, types: Sequence[RecordType]) -> bool:
    names = [type_.description for type_ in types]
    return isinstance(config, RecordConfig) and config.record_type.description in names
