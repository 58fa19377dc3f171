"""The Arrow form of a TFMD schema."""

from collections.abc import Iterable

import pyarrow as pa
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.encoding.columns import SEQUENCE, wrap_in_lists
from tfxio_lite.errors import SchemaError, quote

LEAF_TYPES = {
    schema_pb2.INT: pa.int64(),
    schema_pb2.FLOAT: pa.float32(),
    schema_pb2.BYTES: pa.large_binary(),
}


def to_arrow_schema(schema: schema_pb2.Schema, allow_untyped: bool = False) -> pa.Schema:
    """Returns the encoded schema: the features in their order, and then any sequences.

    With `allow_untyped`, a feature without a type has null leaves, for a table's reader to type.
    """
    features = (feature for feature in schema.feature if not _is_sequences(feature))
    columns = _to_arrow_fields(features, 1, allow_untyped)
    for feature in filter(_is_sequences, schema.feature):
        if children := _to_arrow_fields(feature.struct_domain.feature, 2, allow_untyped):
            columns.append(pa.field(SEQUENCE, pa.struct(children)))
    return pa.schema(columns)


def _is_sequences(feature: schema_pb2.Feature) -> bool:
    return bool(feature.name == SEQUENCE and feature.type == schema_pb2.STRUCT)


def _to_arrow_fields(
    features: Iterable[schema_pb2.Feature], least_depth: int, allow_untyped: bool
) -> list[pa.Field]:
    fields = []
    for feature in features:
        if feature.type == schema_pb2.STRUCT:
            item = pa.struct(_to_arrow_fields(feature.struct_domain.feature, 1, allow_untyped))
        elif feature.type in LEAF_TYPES:
            item = LEAF_TYPES[feature.type]
        elif allow_untyped:
            item = pa.null()
        else:
            raise SchemaError(
                f"feature {quote(feature.name)} has no type; give it INT, FLOAT, BYTES or STRUCT. "
                "If it was inferred, INT and FLOAT would change its numbers: read without a schema"
            )
        depth = max(least_depth, len(feature.value_counts.value_count))
        fields.append(pa.field(feature.name, wrap_in_lists(item, depth)))
    return fields
