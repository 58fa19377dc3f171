"""The decoder of tf.Example and tf.SequenceExample, against literals and protobuf."""

import random
import struct

import pyarrow as pa
import pytest
from google.protobuf.message import DecodeError
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tfxio_lite as tl

from support.records import (
    BYTES_LIST,
    FLOAT_LIST,
    INT64_LIST,
    SEQUENCE,
    Wire,
    assert_same,
    bytes_list,
    entry,
    example,
    field,
    float_list,
    int64_list,
    message_type,
    parse_schema,
    protobuf_batch,
    rows_of,
    schema_of,
    sequence_example,
    tag,
    varint,
    write_tfrecord,
)

INTS = pa.large_list(pa.int64())
FLOATS = pa.large_list(pa.float32())
STRINGS = pa.large_list(pa.large_binary())


@pytest.fixture
def decode(tmp_path):
    def decode(payloads, schema=None, *, sequences=False, **options):
        reader = tl.TFSequenceExampleRecord if sequences else tl.TFExampleRecord
        io = reader(write_tfrecord(tmp_path / "data", payloads), schema=schema, **options)
        (batch,) = io.RecordBatches(batch_size=len(payloads))
        batch.validate(full=True)
        return batch

    return decode


def record_of(feature: bytes) -> bytes:
    return field(1, entry("x", feature))


def groups(depth: int) -> bytes:
    return tag(9, 3) * depth + tag(9, 4) * depth


def test_each_kind_is_a_nullable_large_list(decode):
    batch = decode([example(a=[1, 2], b=0.5, c=["x", ""])])
    assert batch.schema == pa.schema([("a", INTS), ("b", FLOATS), ("c", STRINGS)])
    assert batch.to_pylist() == [{"a": [1, 2], "b": [0.5], "c": [b"x", b""]}]


@pytest.mark.parametrize(
    "kind, type_", [(int64_list, "INT"), (float_list, "FLOAT"), (bytes_list, "BYTES")]
)
@pytest.mark.parametrize("declared", [False, True])
def test_null_differs_from_empty(decode, kind, type_, declared):
    payloads = [example(), example(x=None), example(x=Wire(kind())), b""]
    batch = decode(payloads, schema_of({"x": type_}) if declared else None)
    assert batch.to_pydict() == {"x": [None, None, [], None]}


def test_a_schema_fixes_the_columns_of_every_batch(tmp_path):
    schema = parse_schema("""
        feature { name: "z" type: INT }
        feature { name: "never" type: BYTES }
        feature { name: "old" type: FLOAT deprecated: true }""")
    path = write_tfrecord(tmp_path / "data", [example(old=1.5, z=1, other=2), example(other="x")])
    batches = list(tl.TFExampleRecord(path, schema=schema).RecordBatches(batch_size=1))
    assert [b.schema for b in batches] == [
        pa.schema([("z", INTS), ("never", STRINGS), ("old", FLOATS)])
    ] * 2
    assert [b.to_pylist() for b in batches] == [
        [{"z": [1], "never": None, "old": [1.5]}],
        [{"z": None, "never": None, "old": None}],
    ]


def test_features_that_are_not_selected_are_not_decoded(tmp_path):
    path = write_tfrecord(tmp_path / "data", [example(a=1, b=Wire(b"\xff")), example(a=2, b="x")])
    expected = [{"a": [1]}, {"a": [2]}]
    assert rows_of(tl.TFExampleRecord(path, schema=schema_of({"a": "INT"}))) == expected
    both = tl.TFExampleRecord(path, schema=schema_of({"a": "INT", "b": "INT"}))
    assert rows_of(both.Project(["a"])) == expected


def test_without_a_schema_each_batch_has_its_own_features_sorted_bytewise(tmp_path):
    first = example(**dict.fromkeys(["é", "b", "a2", "Z", "a10"], 1))
    path = write_tfrecord(tmp_path / "data", [first, example(c=1), example(b=1)])
    names = [b.schema.names for b in tl.TFExampleRecord(path).RecordBatches(batch_size=1)]
    assert names == [["Z", "a10", "a2", "b", "é"], ["c"], ["b"]]


def test_a_feature_that_never_has_a_kind_is_null_typed(decode):
    assert decode([example(x=None), b""]).equals(pa.record_batch({"x": pa.nulls(2)}))


def test_empty_records_keep_their_count(decode):
    batch = decode([b"", example(), b""])
    assert (batch.num_columns, batch.num_rows) == (0, 3)


@pytest.mark.parametrize("row", [1, 15, 16, 17, 64, 99])
def test_a_feature_may_first_appear_late_in_a_batch(decode, row):
    batch = decode([example(x="late") if i == row else b"" for i in range(100)])
    assert batch["x"].to_pylist() == [[b"late"] if i == row else None for i in range(100)]


def test_sequences_are_one_struct_after_the_context(decode):
    payloads = [
        sequence_example({"z": 1}, {"s": [[1, 2], None, []], "untyped": [None]}),
        sequence_example({}, {"s": [], "untyped": []}),
        b"",
    ]
    batch = decode(payloads, sequences=True)
    children = [("s", pa.large_list(INTS)), ("untyped", pa.large_list(pa.null()))]
    assert batch.schema == pa.schema([("z", INTS), (SEQUENCE, pa.struct(children))])
    assert batch[SEQUENCE].to_pylist() == [
        {"s": [[1, 2], None, []], "untyped": [None]},
        {"s": [], "untyped": []},
        {"s": None, "untyped": None},
    ]


@pytest.mark.parametrize("children", [None, {}])
def test_the_struct_needs_declared_children(decode, children):
    payload = sequence_example({"a": 1}, {"s": [1]})
    batch = decode([payload], schema_of({"a": "INT"}, children), sequences=True)
    assert batch.to_pydict() == {"a": [[1]]}


def test_context_and_sequence_features_may_share_a_name(decode):
    schema = schema_of({"x": "INT"}, {"x": "BYTES", "absent": "FLOAT"})
    batch = decode([sequence_example({"x": 1}, {"x": ["a"]})], schema, sequences=True)
    assert batch.to_pylist() == [{"x": [1], SEQUENCE: {"x": [[b"a"]], "absent": None}}]


def test_a_step_keeps_all_64_bits(decode):
    batch = decode([sequence_example({}, {"t": [1700000000000]})], sequences=True)
    assert batch[SEQUENCE].to_pylist() == [{"t": [[1700000000000]]}]


@pytest.mark.parametrize("sequences", [False, True])
@pytest.mark.parametrize("declared", [False, True])
def test_the_raw_record_is_the_last_column(decode, sequences, declared):
    payloads = [sequence_example({"z": 1}, {"s": [2]}) if sequences else example(z=1), b""]
    schema = schema_of({"z": "INT"}, {"s": "INT"} if sequences else None) if declared else None
    batch = decode(payloads, schema, sequences=sequences, raw_record_column_name="a_raw")
    assert batch.schema.field(-1) == pa.field("a_raw", STRINGS)
    assert batch["a_raw"].to_pylist() == [[payload] for payload in payloads]


def test_the_raw_record_gets_no_tensor(tmp_path):
    path = write_tfrecord(tmp_path / "data", [example(x=1)])
    io = tl.TFExampleRecord(path, schema=schema_of({"x": "INT"}), raw_record_column_name="raw")
    assert list(io.TensorRepresentations()) == ["x"]


@pytest.mark.parametrize("schema", [None, schema_of({"x": "INT"})], ids=["found", "declared"])
def test_the_raw_record_may_not_have_a_features_name(decode, schema):
    with pytest.raises(tl.SchemaError, match='"x"'):
        decode([example(x=1)], schema, raw_record_column_name="x")


KEY, ONE, TWO = field(1, b"x"), int64_list(1), int64_list(2)
UNKNOWN = b"".join(
    [
        tag(7, 0) + varint(2**63),
        tag(8, 1) + bytes(8),
        field(2**29 - 1, b"\xff\xff"),
        tag(10, 3) + field(1, b"\xff") + groups(2) + tag(10, 4),
        tag(11, 5) + bytes(4),
    ]
)


def loose_int(value: int) -> bytes:
    return tag(1, 0) + varint(value)


def loose_float(value: float) -> bytes:
    return tag(1, 5) + struct.pack("<f", value)


def padded(number: int, body: bytes) -> bytes:
    return varint(number << 3 | 2, 3) + varint(len(body), 4) + body


ACCEPTED = {
    "unpacked ints": (record_of(field(INT64_LIST, loose_int(1), loose_int(-2))), {"x": [1, -2]}),
    "unpacked floats": (
        record_of(field(FLOAT_LIST, loose_float(1), loose_float(2))),
        {"x": [1.0, 2.0]},
    ),
    "mixed ints": (
        record_of(field(INT64_LIST, field(1, b"\1\2"), loose_int(3), field(1), field(1, b"\4"))),
        {"x": [1, 2, 3, 4]},
    ),
    "mixed floats": (
        record_of(field(FLOAT_LIST, loose_float(1), field(1, struct.pack("<2f", 2, 3)))),
        {"x": [1.0, 2.0, 3.0]},
    ),
    "value before key": (field(1, field(1, field(2, ONE), KEY)), {"x": [1]}),
    "no key": (field(1, field(1, field(2, ONE))), {"": [1]}),
    "no value": (field(1, field(1, KEY)), {"x": None}),
    "no key or value": (field(1, field(1)), {"": None}),
    "two keys in an entry": (field(1, field(1, field(1, b"y"), field(2, ONE), KEY)), {"x": [1]}),
    "two values in an entry": (
        field(1, field(1, KEY, field(2, ONE), field(2, TWO))),
        {"x": [1, 2]},
    ),
    "duplicate keys": (field(1, entry("x", ONE), entry("x", TWO)), {"x": [2]}),
    "duplicate keys of two kinds": (
        field(1, entry("x", bytes_list("a")), entry("x", TWO)),
        {"x": [2]},
    ),
    "duplicate key with no kind": (field(1, entry("x", ONE), entry("x", b"")), {"x": None}),
    "concatenated messages": (example(x=1, y=2) + example(x=3), {"x": [3], "y": [2]}),
    "one kind twice": (record_of(ONE + TWO), {"x": [1, 2]}),
    "two kinds": (record_of(float_list(1.0) + TWO), {"x": [2]}),
    "a kind that comes back": (record_of(ONE + bytes_list("a") + TWO), {"x": [2]}),
    "unknown in the record": (UNKNOWN + example(x=1) + UNKNOWN, {"x": [1]}),
    "unknown in the map": (field(1, UNKNOWN, entry("x", ONE), UNKNOWN), {"x": [1]}),
    "unknown in the feature": (record_of(UNKNOWN + ONE + UNKNOWN + TWO), {"x": [1, 2]}),
    "unknown in the list": (
        record_of(field(INT64_LIST, loose_int(1), UNKNOWN, loose_int(2))),
        {"x": [1, 2]},
    ),
    "known number, other wire type": (
        loose_int(5) + record_of(field(BYTES_LIST, loose_int(5), field(1, b"a"))),
        {"x": [b"a"]},
    ),
    "groups 100 deep": (groups(100) + example(x=1), {"x": [1]}),
    "padded values": (
        record_of(field(INT64_LIST, field(1, *(varint(n, n) for n in range(1, 11))))),
        {"x": list(range(1, 11))},
    ),
    "padded tags and lengths": (
        padded(1, padded(1, padded(1, b"x") + padded(2, padded(3, padded(1, b"\7"))))),
        {"x": [7]},
    ),
    "extreme numbers": (example(x=[-1, -(2**63), 2**63 - 1]), {"x": [-1, -(2**63), 2**63 - 1]}),
    "empty name": (example(**{"": 1}), {"": [1]}),
    "NUL in a name": (
        example(**{"a": 1, "a\0": 2, "a\0b": 3}),
        {"a": [1], "a\0": [2], "a\0b": [3]},
    ),
}


@pytest.mark.parametrize("declared", [False, True])
@pytest.mark.parametrize("case", ACCEPTED)
def test_accepts_what_protobuf_accepts(decode, case, declared):
    payload, row = ACCEPTED[case]
    types = {int: "INT", float: "FLOAT", bytes: "BYTES"}
    schema = schema_of({name: types[type((values or [0])[0])] for name, values in row.items()})
    schema = schema if declared else None
    batch = decode([payload] * 2, schema)
    assert batch.to_pylist() == [row] * 2
    assert_same(batch, protobuf_batch([payload] * 2, schema))


def test_an_entry_with_an_unknown_field_is_kept(decode):
    payload = field(1, field(1, UNKNOWN, KEY, UNKNOWN, field(2, ONE), UNKNOWN))
    assert decode([payload]).to_pylist() == [{"x": [1]}]


def test_nan_bits_pass_through(decode):
    bits = struct.pack("<4I", 0x7FC00000, 0x7F800001, 0xFFC12345, 0x80000000)
    payloads = [
        record_of(field(FLOAT_LIST, field(1, bits))),
        record_of(field(FLOAT_LIST, field(1, bits[4:8]))),
        record_of(field(FLOAT_LIST, tag(1, 5), bits[4:8])),
    ]
    assert decode(payloads)["x"].flatten().to_numpy().tobytes() == bits + bits[4:8] * 2


MALFORMED = {
    "cut record": example(x=1)[:-1],
    "cut tag": b"\x80",
    "field number 0": b"\0\0",
    "wire type 7": tag(5, 7),
    "huge length": tag(1, 2) + varint(2**64 - 1),
    "group without an end": tag(9, 3),
    "end without a group": tag(9, 4),
    "end of another group": tag(9, 3) + tag(8, 4),
    "groups 101 deep": groups(101),
    "cut float": record_of(field(FLOAT_LIST, field(1, b"\0\0\0"))),
    "cut varint": record_of(field(INT64_LIST, field(1, b"\1\x80"))),
    "cut varint in a long list": record_of(field(INT64_LIST, field(1, b"\1" * 200, b"\x80"))),
    "varint of 11 bytes": record_of(field(INT64_LIST, field(1, varint(1, 11)))),
    "varint of 11 bytes in a long list": record_of(
        field(INT64_LIST, field(1, b"\1" * 60, varint(1, 11), b"\1" * 99))
    ),
    "bad value that is replaced": field(1, entry("x", b"\xff"), entry("x", ONE)),
    "name that is not UTF-8": field(1, entry(b"\xff", ONE)),
}


@pytest.mark.parametrize("case", MALFORMED)
def test_rejects_what_protobuf_rejects(decode, tmp_path, case):
    with pytest.raises(DecodeError):
        message_type(False).FromString(MALFORMED[case])
    with pytest.raises(tl.DataError) as caught:
        decode([b""] * 20 + [MALFORMED[case], b""])
    assert (caught.value.file, caught.value.record) == (str(tmp_path / "data"), 20)


@pytest.mark.parametrize("batch_size", [1, 7, 100])
@pytest.mark.parametrize("declared", [False, True])
@pytest.mark.parametrize("sequences", [False, True])
def test_two_kinds_are_an_error_that_says_where(tmp_path, sequences, declared, batch_size):
    def record(value):
        return sequence_example({}, {"fare": [None, value]}) if sequences else example(fare=value)

    write_tfrecord(tmp_path / "a", [record(1.5)] * 10)
    bad = write_tfrecord(tmp_path / "b", [record(1.5)] * 17 + [record(None), record("free")])
    schema = schema_of({}, {"fare": "FLOAT"}) if sequences else schema_of({"fare": "FLOAT"})
    reader = tl.TFSequenceExampleRecord if sequences else tl.TFExampleRecord
    with pytest.raises(tl.DataError) as caught:
        rows_of(reader(str(tmp_path), schema=schema if declared else None), batch_size)
    error = caught.value
    assert (error.file, error.record, error.feature) == (bad, 18, "fare")
    for part in (bad, "record 18", '"fare"', "bytes_list", "float_list"):
        assert part in str(error)


def test_a_failed_batch_leaves_nothing_behind(tmp_path):
    path = write_tfrecord(tmp_path / "data", [example(x=1), example(x="a"), example(x=3), b""])
    io = tl.TFExampleRecord(path, schema=schema_of({"x": "INT"}))
    with pytest.raises(tl.DataError):
        rows_of(io, 2)
    assert rows_of(io, 2, start_batch=1) == [{"x": [3]}, {"x": None}]


def test_the_example_reader_refuses_sequences_and_open_reads_them(tmp_path):
    path = write_tfrecord(tmp_path / "data", [sequence_example({"a": 1}, {"s": [2]})])
    with pytest.raises(tl.DataError, match="TFSequenceExampleRecord"):
        rows_of(tl.TFExampleRecord(path))
    assert rows_of(tl.TFExampleRecord(path, schema=schema_of({"a": "INT"}))) == [{"a": [1]}]
    assert rows_of(tl.open(path)) == [{"a": [1], SEQUENCE: {"s": [[2]]}}]


def test_two_different_schema_features_may_not_share_a_name(decode):
    schema = parse_schema('feature { name: "x" type: INT } feature { name: "x" type: FLOAT }')
    with pytest.raises(tl.SchemaError, match='"x"'):
        decode([example(x=1)], schema)


@pytest.mark.parametrize("width", [*range(1, 11), None])
def test_packed_varints_of_every_width_and_count(decode, width):
    rng = random.Random(width or 0)

    def number():
        bits = min(7 * (width or rng.randint(1, 10)), 64)
        return rng.getrandbits(bits) | 1 << (bits - 1)

    payloads = [example(x=[number() for _ in range(count)]) for count in [*range(150), 3000]]
    assert_same(decode(payloads), protobuf_batch(payloads))


@pytest.mark.parametrize("declared", [False, True])
def test_names_that_differ_in_one_byte_are_told_apart(decode, declared):
    sizes = [*range(1, 34), 127, 128, 300]
    names = ["n" * size for size in sizes]
    names += ["n" * at + "m" + "n" * (size - at - 1) for size in sizes for at in range(size)]
    payloads = [example(**{name: index for index, name in enumerate(names)})]
    schema = schema_of(dict.fromkeys(names[::2], "INT")) if declared else None
    assert_same(decode(payloads, schema), protobuf_batch(payloads, schema))


class Writer:
    """Writes random records. `oddness` is how often it picks a form that protobuf never writes."""

    def __init__(self, seed: int, oddness: float, kinds: dict[str, int]) -> None:
        self.rng, self.oddness, self.kinds = random.Random(seed), oddness, kinds

    def odd(self) -> bool:
        return self.rng.random() < self.oddness

    def varint(self, value: int, most: int = 4) -> bytes:
        return varint(value, self.rng.randint(1, most) if self.odd() else 1)

    def field(self, number: int, body: bytes) -> bytes:
        return self.varint(number << 3 | 2) + self.varint(len(body)) + body

    def message(self, parts: list[bytes]) -> bytes:
        if self.odd():
            parts.insert(self.rng.randint(0, len(parts)), UNKNOWN)
        return b"".join(parts)

    def value(self, kind: int) -> bytes:
        if kind == INT64_LIST:
            return self.varint(self.rng.getrandbits(self.rng.randint(1, 64)), 10)
        return self.rng.randbytes(4 if kind == FLOAT_LIST else self.rng.choice([0, 1, 8, 17, 130]))

    def list(self, kind: int) -> bytes:
        values = [self.value(kind) for _ in range(self.rng.choice([0, 1, 1, 1, 1, 2, 5, 30]))]
        parts = []
        while values:
            count = 1 if kind == BYTES_LIST or self.odd() else len(values)
            run, values = b"".join(values[:count]), values[count:]
            if count == 1 and kind != BYTES_LIST and self.odd():
                parts.append(tag(1, 0 if kind == INT64_LIST else 5) + run)
            else:
                parts.append(self.field(1, run))
        return self.field(kind, self.message(parts))

    def feature(self, kind: int) -> bytes:
        if self.rng.random() < 0.1:
            return self.message([])
        earlier = [self.rng.randint(1, 3) for _ in range(2) if self.odd()]
        return self.message([self.list(each) for each in [*earlier, kind]])

    def steps(self, kind: int) -> bytes:
        count = self.rng.randint(0, 3)
        return self.message([self.field(1, self.feature(kind)) for _ in range(count)])

    def map(self, value) -> bytes:
        entries = []
        for name, kind in self.kinds.items():
            for _ in range((self.rng.random() < 0.85) + self.odd()):
                count = self.rng.randint(0, 2) if self.odd() else 1
                parts = [self.field(2, value(kind)) for _ in range(count)]
                if name or not self.odd():
                    parts.insert(count if self.odd() else 0, self.field(1, name.encode()))
                entries.append(self.field(1, b"".join(parts)))
        self.rng.shuffle(entries)
        return self.message(entries)

    def record(self, sequences: bool) -> bytes:
        maps = [(1, self.feature), (2, self.steps)][: 1 + sequences] * (1 + self.odd())
        parts = [self.field(n, self.map(value)) for n, value in maps if self.rng.random() < 0.95]
        if self.odd():
            parts.reverse()
        return self.message(parts)


SEEDED = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
NAMES = st.text(max_size=20) | st.integers(0, 140).map(lambda size: "n" * size)


@pytest.mark.parametrize("declared", [False, True])
@pytest.mark.parametrize("sequences", [False, True])
@SEEDED
@given(
    kinds=st.dictionaries(NAMES, st.integers(1, 3), min_size=1, max_size=5),
    seed=st.integers(0, 2**32),
    oddness=st.sampled_from([0, 0.05, 0.4]),
    count=st.sampled_from([1, 5, 16, 17, 40, 70]),
    batch_size=st.sampled_from([3, 16, 33, 100]),
)
def test_generated_records_equal_what_protobuf_parses(
    tmp_path, sequences, declared, kinds, seed, oddness, count, batch_size
):
    writer = Writer(seed, oddness, kinds)
    payloads = [writer.record(sequences) for _ in range(count)]
    schema = None
    if declared:
        types = {BYTES_LIST: "BYTES", FLOAT_LIST: "FLOAT", INT64_LIST: "INT"}
        chosen = {name: types[kind] for name, kind in list(kinds.items())[:3]}
        schema = schema_of({"never written": "INT", **chosen}, chosen if sequences else None)
    reader = tl.TFSequenceExampleRecord if sequences else tl.TFExampleRecord
    io = reader(write_tfrecord(tmp_path / "data", payloads), schema=schema)
    starts = range(0, count, batch_size)
    for at, batch in zip(starts, io.RecordBatches(batch_size=batch_size), strict=True):
        assert_same(
            batch, protobuf_batch(payloads[at : at + batch_size], schema, sequences=sequences)
        )


VALUES = (
    st.none()
    | st.lists(st.integers(-(2**63), 2**63 - 1))
    | st.lists(st.floats(width=32))
    | st.lists(st.binary())
)


@SEEDED
@given(features=st.dictionaries(NAMES, VALUES, max_size=6))
def test_records_that_protobuf_wrote_are_read_back(decode, features):
    message = message_type(False).FromString(example(**features))
    payloads = [message.SerializeToString(deterministic=True)] * 18
    assert_same(decode(payloads), protobuf_batch(payloads))
