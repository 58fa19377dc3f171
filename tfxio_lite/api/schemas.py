"""Loads the TFMD schema that a `schema` argument stands for, and gives it to a Source."""

import codecs
import os
import re
from collections.abc import Mapping, MutableSequence
from typing import Any, TypeAlias

from google.protobuf import json_format, message, text_format
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.analysis.inference import infer_schema
from tfxio_lite.encoding.joining import limit_features
from tfxio_lite.errors import SchemaError, quote
from tfxio_lite.formats.interface import ReaderConfig
from tfxio_lite.limits import Limits, describe_limit
from tfxio_lite.sources.source import Source
from tfxio_lite.storage.listing import FileSet
from tfxio_lite.tensors.feature_specs import to_schema

SchemaLike: TypeAlias = schema_pb2.Schema | str | os.PathLike[str] | Mapping[str, Any] | None

_MOST_STRUCTS = 48  # protobuf parses 100 nested messages, and each struct is two
# TFX wrote this field for years, though the public schema.proto never had it.
_LEGACY_FIELD = re.compile(r"^\s*generate_legacy_feature_spec\s*:\s*false\s*$", re.MULTILINE)


def asks_to_infer(schema: SchemaLike) -> bool:
    """Returns whether a `schema` argument is "infer"."""
    return isinstance(schema, str) and schema == "infer"


def make_source(
    files: FileSet | None, config: ReaderConfig, schema: SchemaLike, limits: Limits | None
) -> Source:
    """Returns the Source of a constructor's arguments."""
    return add_schema(Source(files, config, limits=limits or Limits()), schema)


def add_schema(source: Source, schema: SchemaLike) -> Source:
    """Returns a source with a TFMD schema, the one at a path, or one inferred from all rows."""
    if asks_to_infer(schema) and source.files is not None:
        batches = limit_features(source.read_once(), source.limits, joining=False)
        inferred = infer_schema(batches, source.config.raw_column)
        return source.with_schema(load_schema(inferred, source.limits), is_inferred=True)
    return source.with_schema(load_schema(schema, source.limits))


def load_schema(given: SchemaLike, limits: Limits | None = None) -> schema_pb2.Schema | None:
    """Returns a private copy of a Schema, that of a file, or that of a dict of features."""
    if given is None:
        return None
    if asks_to_infer(given):
        raise SchemaError('schema="infer" needs files to read; pass the InferSchema() of some')
    if isinstance(given, str | os.PathLike):
        schema = _read(os.fspath(given))
    elif isinstance(given, schema_pb2.Schema):
        schema = given
    elif isinstance(given, Mapping):
        schema = to_schema(given)
    else:
        raise TypeError(
            'schema must be a TFMD Schema, the path of one, a dict of tf.io\'s features, "infer" '
            f"or None, not a {type(given).__module__}.{type(given).__qualname__}"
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
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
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
