"""Serializes a batch's rows as tf.Examples, or as tf.SequenceExamples if it has sequences."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfxio_lite._native import Kind, Refusal, _core
from tfxio_lite.encoding.casts import cast_column
from tfxio_lite.encoding.columns import (
    SEQUENCE,
    flatten_lists,
    get_children,
    make_batch,
    make_lists,
    make_structs,
    split_lists,
    strip_list_types,
    wrap_in_lists,
)
from tfxio_lite.encoding.types import encode_fields
from tfxio_lite.errors import DataError, SchemaError, quote
from tfxio_lite.formats.records.example import KINDS
from tfxio_lite.formats.records.messages import Specs
from tfxio_lite.limits import Limits

_MAX_RECORD_BYTES = 2**31 - 1  # protobuf parses no more
_Named = tuple[str, pa.Array]


def encode_records(batch: pa.RecordBatch, allow_loss: bool) -> list[bytes]:
    """Returns a serialized record for each row."""
    return list(_encode(batch, allow_loss, framed=False))


def encode_frames(batch: pa.RecordBatch, allow_loss: bool) -> NDArray[np.uint8]:
    """Returns the rows' records in TFRecord's framing."""
    return np.asarray(_encode(batch, allow_loss, framed=True))


def _encode(batch: pa.RecordBatch, allow_loss: bool, *, framed: bool) -> Any:
    """Returns the core's result: one buffer if `framed`, or else a list of records."""
    specs = _find_ready_specs(batch.schema)
    sequences = None
    if specs is None:
        batch, specs, sequences = _convert_batch(batch, allow_loss)
    result = _core.encode(
        batch.__arrow_c_array__()[1], specs, sequences, allow_loss, _MAX_RECORD_BYTES, framed
    )
    if not isinstance(result, _core.EncodeError):
        return result
    name = [*specs, *(sequences or ())][result.column][0].decode()
    reason = {
        Refusal.NULL_ITEM: "has a null inside a list, which tf.Example cannot hold; to leave "
        "such nulls out, pass allow_loss=True",
        Refusal.TOO_LARGE: "takes the record past protobuf's limit of 2 GiB",
        Refusal.BAD_OFFSETS: "is not a valid Arrow array: its offsets are out of order",
    }[result.refusal]
    raise DataError(f"feature {quote(name)} {reason}", row=result.row, feature=name)


@lru_cache(maxsize=16)
def _find_ready_specs(schema: pa.Schema) -> Specs | None:
    """Returns the names and kinds of a batch's features if it needs no conversion, or None."""
    ready = (pa.null(), *map(pa.large_list, KINDS))
    if len(set(schema.names)) == len(schema) and all(type_ in ready for type_ in schema.types):
        return _make_specs(schema)
    return None


def _make_specs(fields: Iterable[pa.Field]) -> Specs:
    return [(f.name.encode(), KINDS.get(strip_list_types(f.type)[0], Kind.NONE)) for f in fields]


def _convert_batch(
    batch: pa.RecordBatch, allow_loss: bool
) -> tuple[pa.RecordBatch, Specs, Specs | None]:
    """Returns the batch in tf.Example's types, with the specs of its features and sequences."""
    features: list[_Named] = []
    sequences: list[_Named] | None = None
    for field, source in zip(encode_fields(batch.schema, Limits()), batch.columns, strict=True):
        column = cast_column(source, field, field.type)
        if pa.types.is_struct(column.type):
            sequences = []
            for name, child in get_children(column).items():
                sequences += _convert_column(name, child, depth=2, allow_loss=allow_loss)
        else:
            features += _convert_column(field.name, column, depth=1, allow_loss=allow_loss)
    specs = _make_specs(_make_fields(features))
    columns = features
    if sequences is not None:
        struct = make_structs(
            pa.struct(_make_fields(sequences)), len(batch), [a for _, a in sequences]
        )
        columns = [*features, (SEQUENCE, struct)]
    arrays = [array for _, array in columns]
    batch = make_batch(arrays, pa.schema(_make_fields(columns)), len(batch))
    return batch, specs, None if sequences is None else _make_specs(_make_fields(sequences))


def _make_fields(columns: list[_Named]) -> list[pa.Field]:
    for name, count in Counter(name for name, _ in columns).most_common(1):
        if count > 1:
            raise SchemaError(f"two columns would both become the feature {quote(name)}")
    return [pa.field(name, array.type) for name, array in columns]


def _convert_column(name: str, column: pa.Array, depth: int, allow_loss: bool) -> Iterator[_Named]:
    """Yields an encoded column as features, each `depth` levels of lists of one kind."""

    def check_loss(what: str, remedy: str) -> None:
        if not allow_loss:
            raise SchemaError(
                f"column {quote(name)} holds {what}, which tf.Example cannot hold; "
                f"to {remedy}, pass allow_loss=True"
            )

    item, found = strip_list_types(column.type)
    if item == pa.null() and found < depth:
        type_ = wrap_in_lists(item, depth - 1)
        yield name, cast_column(column, pa.field(name, type_), type_)
    elif pa.types.is_struct(item):
        check_loss("structs", f'flatten them into features named "{name}.field"')
        splits, structs = flatten_lists(column)
        for field, child in get_children(structs).items():
            lists = make_lists(splits, child, column)
            yield from _convert_column(f"{name}.{field}", lists, depth, allow_loss=True)
    else:
        if found > depth:
            check_loss("lists of lists", "join the inner lists")
            column = _join_inner_lists(column, depth)
        if item == pa.float64():
            check_loss("float64", "round it to float32")
        elif item == pa.uint64() and allow_loss:
            column = column.cast(wrap_in_lists(pa.int64(), min(found, depth)), safe=False)
        leaf = {pa.float64(): pa.float32(), pa.uint64(): pa.int64(), pa.null(): pa.large_binary()}
        type_ = wrap_in_lists(leaf.get(item, item), depth)
        yield name, cast_column(column, pa.field(name, type_), type_)


def _join_inner_lists(column: pa.Array, depth: int) -> pa.Array:
    if depth == 1:
        return make_lists(*flatten_lists(column), column)
    splits, items = split_lists(column)
    return make_lists(splits, _join_inner_lists(items, depth - 1), column)
