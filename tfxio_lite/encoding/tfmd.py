"""Loads TFMD schemas and gives their Arrow form."""

import os
import re
from collections.abc import Iterable, MutableSequence
from typing import TypeAlias

import pyarrow as pa
from google.protobuf import json_format, message, text_format
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.encoding.columns import SEQUENCE, wrap_in_lists
from tfxio_lite.errors import SchemaError, quote
from tfxio_lite.limits import Limits, describe_limit
from tfxio_lite.storage.listing import FileSet

SchemaLike: TypeAlias = schema_pb2.Schema | str | os.PathLike[str] | None

LEAF_TYPES = {
    schema_pb2.INT: pa.int64(),
    schema_pb2.FLOAT: pa.float32(),
    schema_pb2.BYTES: pa.large_binary(),
}
_MOST_STRUCTS = 48  # protobuf parses 100 nested messages, and each struct is two
# TFX wrote this field for years, though the public schema.proto never had it.
_LEGACY_FIELD = re.compile(r"^\s*generate_legacy_feature_spec\s*:\s*false\s*$", re.MULTILINE)


def asks_to_infer(source: SchemaLike) -> bool:
    """Returns whether a `schema` argument is "infer"."""
    return isinstance(source, str) and source == "infer"


def load_schema(source: SchemaLike, limits: Limits | None = None) -> schema_pb2.Schema | None:
    """Returns a private copy of a Schema, or of the one in a text, binary or JSON file."""
    if source is None:
        return None
    if asks_to_infer(source):
        raise SchemaError('schema="infer" needs files to read; pass the InferSchema() of some')
    if isinstance(source, str | os.PathLike):
        schema = _read(os.fspath(source))
    elif isinstance(source, schema_pb2.Schema):
        schema = source
    else:
        raise TypeError(
            'schema must be a TFMD Schema, the path of one, "infer" or None, '
            f"not a {type(source).__module__}.{type(source).__qualname__}"
        )
    _check_depth(schema, limits or Limits())
    schema = schema_pb2.Schema.FromString(schema.SerializeToString())
    _drop_repeats(schema.feature)
    return schema


def _check_depth(schema: schema_pb2.Schema, limits: Limits) -> None:
    """Refuses nesting that would overflow the stack of Arrow, of protobuf or of Python."""
    pending = [(feature.name, feature, 0, 0) for feature in schema.feature]
    while pending:
        column, feature, structs, lists = pending.pop()
        lists += max(len(feature.value_counts.value_count), 1)
        if structs > _MOST_STRUCTS:
            raise SchemaError(f"feature {quote(column)} nests over {_MOST_STRUCTS} structs")
        if lists > limits.max_depth:
            limit = describe_limit(limits, "max_depth")
            raise SchemaError(f"feature {quote(column)} nests lists deeper than {limit}")
        pending += [(column, child, structs + 1, lists) for child in feature.struct_domain.feature]


def _read(path: str) -> schema_pb2.Schema:
    listed = FileSet(path)
    files, (path,) = listed.files, listed.patterns
    if len(files) > 1:  # a TFX artifact's folder may hold more than the schema
        files = tuple(file for file in files if file.name == "schema.pbtxt")
    if len(files) != 1:
        raise SchemaError(f"{path} holds several files and no single schema.pbtxt; name one file")
    with files[0].open() as stream:
        data = stream.read()
    try:
        schema = _parse(data)
    except RecursionError:
        raise SchemaError(f"{files[0].path} nests over {_MOST_STRUCTS} structs") from None
    except (text_format.Error, json_format.Error, message.Error, UnicodeError) as error:
        raise SchemaError(
            f"{files[0].path} is not a TFMD schema in text, binary or JSON form: {error}"
        ) from error
    if not schema.feature:
        raise SchemaError(f"the schema in {files[0].path} has no features; is the file empty?")
    return schema


def _parse(data: bytes) -> schema_pb2.Schema:
    if data[:2] in (b"\xff\xfe", b"\xfe\xff"):
        data = data.decode("utf-16").encode()
    # Every feature of a binary schema has a tag or a length that is a control character.
    if re.search(rb"[\x00-\x08\x0e-\x1f]", data):
        schema = schema_pb2.Schema.FromString(data)
        if not schema.ListFields():
            raise message.DecodeError("it has none of a schema's fields")
        return schema
    text = data.decode("utf-8-sig")
    if text.lstrip().startswith("{"):
        return json_format.Parse(text, schema_pb2.Schema())
    return text_format.Parse(_LEGACY_FIELD.sub("", text), schema_pb2.Schema())


def _drop_repeats(features: MutableSequence[schema_pb2.Feature]) -> None:
    """Removes exact repeats of a feature at every level, and refuses other reuse of a name."""
    first_index: dict[str, int] = {}
    for index, feature in enumerate(features):
        first = first_index.setdefault(feature.name, index)
        if first != index and feature != features[first]:
            raise SchemaError(f"the schema has two different features named {quote(feature.name)}")
    for index, feature in reversed(list(enumerate(features))):
        if index != first_index[feature.name]:
            del features[index]
        elif feature.HasField("struct_domain"):
            _drop_repeats(feature.struct_domain.feature)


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
