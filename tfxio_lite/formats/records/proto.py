"""Any protobuf message: native code splits one level into fields, and NumPy shapes them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tfxio_lite._native import _core
from tfxio_lite.encoding.casts import cast_column, find_first_failure, make_null_column
from tfxio_lite.encoding.columns import (
    Int64s,
    Path,
    make_batch,
    make_splits,
    make_structs,
    prune_fields,
)
from tfxio_lite.errors import DamagedDataError, DataError, quote, translate_rows
from tfxio_lite.formats.records.proto_plan import Field, Leaf, Message
from tfxio_lite.formats.records.record_chunk import Records
from tfxio_lite.formats.records.record_reader import decode_each_batch
from tfxio_lite.limits import Limits

_LAST_ASCII = 0x7F
_INTS = pa.large_list(pa.int64())
_Found = dict[int, tuple[Int64s, Int64s]]  # by field number: each value's owner, and the values


@dataclass(frozen=True)
class ProtoColumns:
    """A RecordDecoder for any message type. It decodes one level of messages at a time.

    A value's owner is the index, within its level, of the message that holds it. An error's `row`
    is such an index too, and is translated at each level on its way up.
    """

    message: Message
    schema: pa.Schema
    limits: Limits

    def select(self, paths: Sequence[Path]) -> "ProtoColumns":
        """Returns a decoder of only these columns."""
        return replace(self, schema=pa.schema(prune_fields(self.schema, paths)))

    def decode(self, records: Records, batch_size: int) -> list[pa.RecordBatch]:
        """Decodes the records into batches of `batch_size` rows; the last may be shorter."""
        return decode_each_batch(records, batch_size, self._decode_batch)

    def _decode_batch(self, records: Records) -> pa.RecordBatch:
        spans, count = records.spans, len(records)
        found = self._split_fields(self.message, self.schema.names, spans, np.arange(count), "")
        columns = [self._decode_column(self.message, c, found, count, "") for c in self.schema]
        return make_batch(columns, self.schema, count)

    def _split_fields(
        self, message: Message, names: Iterable[str], spans: Int64s, owners: Int64s, parent: str
    ) -> _Found:
        selected = set(names)
        fields = {
            field.number: field
            for field in message.fields.values()
            if field.name in selected or field.oneof >= 0 or field.too_deep
        }
        # Each occurrence of a singular message is kept, since they merge.
        wanted = sorted(
            (f.number, f.wire_type, f.repeated or not isinstance(f.content, Leaf), f.oneof)
            for f in fields.values()
        )
        found = _core.split_fields(spans, owners, wanted, self.limits.max_depth)
        if isinstance(found, _core.FieldError):
            name = parent + fields[found.number].name if found.number in fields else parent[:-1]
            where = f" in field {quote(name)}" if name else ""
            reason = f"the record is not a valid {self.message.name}: {found.reason}{where}"
            raise DamagedDataError(reason, row=found.owner, feature=name or None)
        for field in fields.values():
            if field.too_deep and len(rows := found[field.number][0]):
                name = parent + field.name
                reason = (
                    f"field {quote(name)} nests its message type deeper than max_recursion "
                    "allows; pass a larger one, or a schema that selects the fields to read"
                )
                raise DataError(reason, row=int(rows[0]), feature=name)
        return found

    def _decode_column(
        self, message: Message, column: pa.Field, found: _Found, count: int, parent: str
    ) -> pa.Array:
        field = message.fields.get(column.name)
        if field is None:
            return make_null_column(count, column.type)
        if isinstance(field.content, Message):
            return self._decode_structs(field, field.content, column.type, found, count, parent)
        array = _decode_leaves(field, found, count, parent, as_int64=column.type == _INTS)
        if array.type == column.type:
            return array
        return cast_column(array, column, column.type, parent)

    def _decode_structs(
        self,
        field: Field,
        message: Message,
        type_: pa.DataType,
        found: _Found,
        count: int,
        parent: str,
    ) -> pa.Array:
        owners, spans = found[field.number]
        if field.repeated:
            items = np.arange(len(owners))
        elif field.has_presence:
            is_first = np.diff(owners, prepend=-1) != 0
            items = np.cumsum(is_first, dtype=np.int64) - 1
            owners = owners[is_first]
        else:  # a map's value
            items, owners = owners, np.arange(count)
        struct, parent = type_.value_type, f"{parent}{field.name}."
        # The lambda sees `owners` as it is when the error rises, without any replaced entries.
        with translate_rows(lambda item: owners[item]):
            if message.is_map_entry:
                keys = self._split_fields(message, ["key"], spans, items, parent)
                key_lists = _decode_leaves(message.fields["key"], keys, len(owners), parent)
                kept = _find_last_entries(owners, key_lists.values)
                if kept is not None:
                    owners, spans, items = owners[kept], spans[kept], np.arange(len(kept))
            below = self._split_fields(
                message, (child.name for child in struct), spans, items, parent
            )
            children = [self._decode_column(message, c, below, len(owners), parent) for c in struct]
        return _group_by_owner(field, owners, make_structs(struct, len(owners), children), count)


def _group_by_owner(field: Field, owners: Int64s, items: pa.Array, count: int) -> pa.Array:
    """Returns a list of items for each of `count` messages; null if a singular field is unset."""
    validity = None
    if not field.repeated and len(owners) == count:
        splits = np.arange(count + 1)
    else:
        lengths = np.bincount(owners, minlength=count)
        splits = make_splits(lengths)
        if not field.repeated:
            validity = pa.py_buffer(np.packbits(lengths != 0, bitorder="little"))
    buffers = [validity, pa.py_buffer(splits)]
    return pa.Array.from_buffers(pa.large_list(items.type), count, buffers, children=[items])


def _decode_leaves(
    field: Field, found: _Found, count: int, parent: str, as_int64: bool = False
) -> pa.Array:
    """Decodes a field that is no message. `as_int64` widens small integers, to spare a cast."""
    leaf = field.content
    assert isinstance(leaf, Leaf)
    owners, values = found[field.number]
    if not field.repeated and not field.has_presence and len(owners) < count:
        filled = np.full((count, values.shape[1]), leaf.default, np.int64)
        filled[owners] = values
        owners, values = np.arange(count), filled
    if values.shape[1] == 1:
        return _group_by_owner(field, owners, _decode_numbers(leaf, values[:, 0], as_int64), count)
    strings = Records(values, ()).to_arrow()
    if leaf.utf8 and np.frombuffer(strings.buffers()[2], np.uint8).max(initial=0) > _LAST_ASCII:
        try:
            _check_utf8(strings)
        except pa.ArrowInvalid:
            row = int(owners[find_first_failure(strings, _check_utf8)])
            name = parent + field.name
            reason = f"the string in field {quote(name)} is not UTF-8"
            raise DamagedDataError(reason, row=row, feature=name) from None
    return _group_by_owner(field, owners, strings, count)


def _check_utf8(strings: pa.Array) -> None:
    strings.cast(pa.large_string())


def _view_as(type_: pa.DataType, words: NDArray[np.integer]) -> pa.Array:
    return pa.Array.from_buffers(type_, len(words), [None, pa.py_buffer(words)])


def _decode_numbers(leaf: Leaf, bits: Int64s, as_int64: bool) -> pa.Array:
    type_ = leaf.type
    if pa.types.is_boolean(type_):
        is_true = bits != 0
        return _view_as(pa.int64(), is_true.astype(np.int64)) if as_int64 else pa.array(is_true)
    is_narrow = type_.bit_width == 32
    words: NDArray[np.integer] = bits.astype(np.uint32) if is_narrow else bits.view(np.uint64)
    if leaf.zigzag:
        words = (words >> 1) ^ -(words & 1)
    if as_int64 and is_narrow and pa.types.is_integer(type_):
        narrow = words.view(np.int32 if type_ == pa.int32() else np.uint32)
        return _view_as(pa.int64(), narrow.astype(np.int64))
    numbers = _view_as(type_, words)
    if leaf.names is None:
        return numbers
    names = leaf.names[1].take(pc.index_in(numbers, value_set=leaf.names[0]))
    if not names.null_count:
        return names
    return pc.coalesce(names, numbers.cast(pa.large_string()).cast(pa.large_binary()))


def _find_last_entries(owners: Int64s, keys: pa.Array) -> Int64s | None:
    """Returns the indices of map entries that no later one replaces, or None if that is all."""
    encoded = keys.dictionary_encode()
    pairs = owners * len(encoded.dictionary) + encoded.indices.to_numpy()
    if np.diff(np.sort(pairs)).all():
        return None
    from_end = np.unique(pairs[::-1], return_index=True)[1]
    return np.sort(len(pairs) - 1 - from_end)
