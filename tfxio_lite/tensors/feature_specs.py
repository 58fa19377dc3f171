"""Turns the dict that `tf.io.parse_example` takes into a schema that gives the same tensors.

It reads the features by their attributes, and imports no framework.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.errors import SchemaError, quote
from tfxio_lite.tensors.builders import dense, padded, ragged, sparse
from tfxio_lite.tensors.proto_form import Representation, get_column_paths

_TYPES = {"int64": schema_pb2.INT, "float32": schema_pb2.FLOAT, "string": schema_pb2.BYTES}


def to_schema(features: Mapping[str, Any]) -> schema_pb2.Schema:
    """Returns a schema of the features' columns, whose default group has their tensors.

    Raises:
        SchemaError: If a feature is not one that TensorFlow parses, or a column has two types.
    """
    if not features:
        raise SchemaError("the dict of features is empty")
    schema = schema_pb2.Schema()
    columns: dict[str, schema_pb2.Feature] = {}
    for name, feature in features.items():
        try:
            tensor = _make_tensor(name, feature)
            for column, type_ in _list_columns(tensor, feature):
                if column not in columns:
                    columns[column] = schema.feature.add(name=column, type=type_)
                if columns[column].type != type_:
                    raise SchemaError(f"another feature reads {quote(column)} as another dtype")
        except (SchemaError, TypeError) as error:
            raise SchemaError(f"feature {quote(name)}: {error}") from None
        schema.tensor_representation_group[""].tensor_representation[name].CopyFrom(tensor)
        if type(feature).__name__ == "FixedLenFeature":
            _state_counts(columns[name], feature)
    return schema


def _make_tensor(name: str, feature: Any) -> Representation:
    make = _MAKERS.get(type(feature).__name__)
    if make is None or not isinstance(name, str):
        valid = ", ".join(f"tf.io.{kind}" for kind in _MAKERS)
        raise SchemaError(f"a dict as the schema holds {valid} by name, not {feature!r:.200}")
    return make(name, feature)


def _list_columns(tensor: Representation, feature: Any) -> Iterator[tuple[str, Any]]:
    values, *others = get_column_paths(tensor)
    yield values[0], _get_type(feature)
    yield from ((path[0], schema_pb2.INT) for path in others)


def _get_type(feature: Any) -> Any:
    dtype = getattr(feature.dtype, "name", feature.dtype)
    if dtype not in _TYPES:
        raise SchemaError(f"its dtype must be tf.int64, tf.float32 or tf.string, not {dtype}")
    return _TYPES[dtype]


def _state_counts(column: schema_pb2.Feature, feature: Any) -> None:
    """Says what the shape does, for `Validate`, `Plain` and expressions."""
    size = int(np.prod(_get_shape(feature)))
    column.value_count.min = column.value_count.max = size
    if feature.default_value is None:
        column.presence.min_fraction = 1


def _get_shape(feature: Any) -> list[int]:
    shape = feature.shape
    return list(shape) if np.iterable(shape) else [shape]


def _get_default(feature: Any) -> Any:
    """Returns plain values of the feature's dtype. A default may be an eager tensor."""
    if feature.default_value is None:
        return None
    default = getattr(feature.default_value, "numpy", lambda: feature.default_value)()
    is_float = _get_type(feature) == schema_pb2.FLOAT
    try:
        return np.array(default, np.float32 if is_float else object).tolist()
    except ValueError as error:
        raise SchemaError(f"its default_value does not fit its dtype and shape: {error}") from None


def _make_dense(name: str, feature: Any) -> Representation:
    return dense(name, _get_shape(feature), _get_default(feature))


def _make_padded(name: str, feature: Any) -> Representation:
    if not feature.allow_missing:
        raise SchemaError("a FixedLenSequenceFeature of a tf.Example needs allow_missing=True")
    fill = _get_default(feature)
    return padded(name, [None, *_get_shape(feature)], fill=0 if fill is None else fill)


def _make_sparse(name: str, feature: Any) -> Representation:
    keys = [feature.index_key] if isinstance(feature.index_key, str) else feature.index_key
    sizes = list(feature.size) if np.iterable(feature.size) else [feature.size]
    indices = [[key] for key in keys]
    return sparse(feature.value_key, indices, sizes, already_sorted=feature.already_sorted)


def _make_ragged(name: str, feature: Any) -> Representation:
    partitions = []
    for partition in feature.partitions:
        kind = type(partition).__name__
        if kind not in ("RowLengths", "UniformRowLength"):
            raise SchemaError(
                f"its partitions must be RowLengths or UniformRowLength, not {kind}. Read the "
                "values and that column as two ragged tensors, and join them in the model"
            )
        partitions.append(partition[0])
    return ragged(feature.value_key or name, partitions, row_splits_dtype=feature.row_splits_dtype)


_MAKERS: dict[str, Callable[[str, Any], Representation]] = {
    "FixedLenFeature": _make_dense,
    "FixedLenSequenceFeature": _make_padded,
    "VarLenFeature": lambda name, _: sparse(name),
    "SparseFeature": _make_sparse,
    "RaggedFeature": _make_ragged,
}
