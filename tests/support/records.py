"""Writes test records byte by byte, and says what protobuf makes of them."""

import functools
import struct
from pathlib import Path

import google_crc32c
import numpy as np
import pyarrow as pa
from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2

SEQUENCE = "##SEQUENCE##"
BYTES_LIST, FLOAT_LIST, INT64_LIST = 1, 2, 3  # the field numbers of a Feature's kinds
_ARROW_TYPES = {
    "bytes_list": pa.large_binary(),
    "float_list": pa.float32(),
    "int64_list": pa.int64(),
}


def varint(value: int, width: int = 1) -> bytes:
    """Padded to at least `width` bytes."""
    value &= 2**64 - 1
    out = bytearray()
    while value > 0x7F or len(out) + 1 < width:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes(out) + bytes([value])


def tag(number: int, wire_type: int) -> bytes:
    return varint(number << 3 | wire_type)


def field(number: int, *parts: bytes) -> bytes:
    """A length-delimited field."""
    body = b"".join(parts)
    return tag(number, 2) + varint(len(body)) + body


def _encoded(text: str | bytes) -> bytes:
    return text.encode() if isinstance(text, str) else text


def int64_list(*values: int) -> bytes:
    return field(INT64_LIST, field(1, *(varint(int(v)) for v in values)) if values else b"")


def float_list(*values: float) -> bytes:
    return field(FLOAT_LIST, field(1, struct.pack(f"<{len(values)}f", *values)) if values else b"")


def bytes_list(*values: str | bytes) -> bytes:
    return field(BYTES_LIST, *(field(1, _encoded(value)) for value in values))


class Wire(bytes):
    """A Feature that is already serialized, such as `Wire(float_list())` for no floats."""


def feature(value) -> bytes:
    """A Feature from a scalar or a list. None has no kind, and `[]` is an empty int64_list."""
    if value is None:
        return b""
    if isinstance(value, Wire):
        return value
    values = list(value) if isinstance(value, list | tuple | range | np.ndarray) else [value]
    if any(isinstance(item, str | bytes) for item in values):
        return bytes_list(*values)
    if any(isinstance(item, float | np.floating) for item in values):
        return float_list(*values)
    return int64_list(*values)


def entry(name: str | bytes, value: bytes) -> bytes:
    """One entry of a Features or FeatureLists map."""
    return field(1, field(1, _encoded(name)), field(2, value))


def example(**features) -> bytes:
    return field(1, *(entry(name, feature(value)) for name, value in features.items()))


def sequence_example(context: dict, lists: dict) -> bytes:
    """`lists` maps each name to its steps, and each step is like a value of `example`."""
    entries = [
        entry(name, b"".join(field(1, feature(step)) for step in steps))
        for name, steps in lists.items()
    ]
    return example(**context) + field(2, *entries)


def masked_crc(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def header(length: int) -> bytes:
    packed = struct.pack("<Q", length)
    return packed + masked_crc(packed)


def frame(payload: bytes) -> bytes:
    return header(len(payload)) + payload + masked_crc(payload)


def unframe(data: bytes) -> list[bytes]:
    payloads, at = [], 0
    while at < len(data):
        (length,) = struct.unpack_from("<Q", data, at)
        payloads.append(data[at + 12 : at + 12 + length])
        at += length + 16
    return payloads


def flipped(content: bytes, at: int, mask: int) -> bytes:
    return content[:at] + bytes([content[at] ^ mask]) + content[at + 1 :]


def write_tfrecord(path, payloads) -> str:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(b"".join(map(frame, payloads)))
    return str(path)


def parse_schema(text: str) -> schema_pb2.Schema:
    return text_format.Parse(text, schema_pb2.Schema())


def schema_of(features: dict, sequences: dict | None = None) -> schema_pb2.Schema:
    """A schema from names and types, such as `{"fare": "FLOAT"}`."""
    schema = schema_pb2.Schema()
    for name, type_ in features.items():
        schema.feature.add(name=name, type=type_)
    if sequences is not None:
        parent = schema.feature.add(name=SEQUENCE, type="STRUCT")
        for name, type_ in sequences.items():
            parent.struct_domain.feature.add(name=name, type=type_)
    return schema


@functools.cache
def message_type(sequences: bool):
    from tensorflow.core.example import example_pb2  # slow, and most tests do without it

    return example_pb2.SequenceExample if sequences else example_pb2.Example


def protobuf_batch(payloads, schema=None, *, sequences: bool = False) -> pa.RecordBatch:
    """The batch that holds what protobuf parses from the payloads."""
    messages = [message_type(sequences).FromString(payload) for payload in payloads]
    contexts = [(m.context if sequences else m.features).feature for m in messages]
    lists = [m.feature_lists.feature_list if sequences else {} for m in messages]
    if schema is None:
        context_types = _found_types((n, [row[n]]) for row in contexts for n in row)
        list_types = _found_types((n, row[n].feature) for row in lists for n in row)
        with_struct = sequences and any(m.HasField("feature_lists") for m in messages)
    else:
        context_types = _declared_types(schema.feature)
        list_types = _declared_types(c for f in schema.feature for c in f.struct_domain.feature)
        with_struct = bool(list_types)

    def struct_of(columns, names):
        if columns:
            return pa.StructArray.from_arrays(columns, names)
        return pa.array([{}] * len(messages), pa.struct([]))

    names = list(context_types)
    columns = [
        pa.array([_values(row[name]) if name in row else None for row in contexts], type_)
        for name, type_ in context_types.items()
    ]
    if with_struct:
        children = [
            pa.array(
                [list(map(_values, row[name].feature)) if name in row else None for row in lists],
                pa.large_list(type_),
            )
            for name, type_ in list_types.items()
        ]
        names.append(SEQUENCE)
        columns.append(struct_of(children, list(list_types)))
    return pa.RecordBatch.from_struct_array(struct_of(columns, names))


def _values(message):
    kind = message.WhichOneof("kind")
    return None if kind is None else list(getattr(message, kind).value)


def _found_types(named_features) -> dict:
    types = {}
    for name, features in named_features:
        types.setdefault(name, pa.null())
        for kind in {message.WhichOneof("kind") for message in features} - {None}:
            types[name] = pa.large_list(_ARROW_TYPES[kind])
    return {name: types[name] for name in sorted(types, key=str.encode)}


def _declared_types(features) -> dict:
    types = {
        schema_pb2.BYTES: pa.large_binary(),
        schema_pb2.FLOAT: pa.float32(),
        schema_pb2.INT: pa.int64(),
    }
    return {f.name: pa.large_list(types[f.type]) for f in features if f.type in types}


def assert_same(actual: pa.RecordBatch, expected: pa.RecordBatch) -> None:
    """Unlike in Arrow's own comparison, NaN equals NaN."""
    actual.validate(full=True)
    assert actual.schema == expected.schema
    assert actual.num_rows == expected.num_rows
    if not actual.equals(expected):
        assert repr(actual.to_pydict()) == repr(expected.to_pydict())


def rows_of(io, batch_size: int = 1000, **options) -> list[dict]:
    batches = list(io.RecordBatches(batch_size=batch_size, **options))
    for batch in batches:
        batch.validate(full=True)
    return [row for batch in batches for row in batch.to_pylist()]


def ids(io, **options) -> list[int]:
    return [i for batch in io.RecordBatches(**options) for i in batch["id"].flatten().to_pylist()]
