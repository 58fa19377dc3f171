"""TF-Ranking's ExampleListWithContext, against literals and protobuf's own parser."""

import functools
import gzip
import random
from pathlib import Path

import pyarrow as pa
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError
from typer.testing import CliRunner

import tfxio_lite as tl
from tfxio_lite.cli.main import app
from tfxio_lite.testing import check_tfxio

from support.records import (
    SEQUENCE,
    Wire,
    assert_same,
    entry,
    example,
    field,
    flipped,
    float_list,
    ids,
    int64_list,
    message_type,
    protobuf_batch,
    rows_of,
    schema_of,
    sequence_example,
    tag,
    unframe,
    varint,
    write_tfrecord,
)


def example_list(*documents: dict, **context) -> bytes:
    examples = b"".join(field(1, example(**document)) for document in documents)
    return examples + (field(2, example(**context)) if context else b"")


SCHEMA = schema_of({"id": "INT"}, {"label": "INT", "title": "BYTES"})
LISTS = [
    example_list({"label": 1, "title": ["a", "b"]}, {"title": "c"}, {"label": []}, id=0),
    example_list({"label": 2}, {}, id=1),
    example_list(id=2),
    b"",
]
ROWS = [
    {"id": [0], SEQUENCE: {"label": [[1], None, []], "title": [[b"a", b"b"], [b"c"], None]}},
    {"id": [1], SEQUENCE: {"label": [[2], None], "title": [None, None]}},
    {"id": [2], SEQUENCE: {"label": [], "title": []}},
    {"id": None, SEQUENCE: {"label": [], "title": []}},
]
UNKNOWN = tag(7, 0) + varint(5) + field(9, b"\xff") + tag(8, 3) + tag(8, 4) + tag(1, 5) + bytes(4)
CUT_FLOAT = Wire(field(2, field(1, b"abc")))


@pytest.fixture
def source(tmp_path):
    def open_records(records, schema=None, **options):
        path = write_tfrecord(tmp_path / "lists", records)
        return tl.open(path, schema, format="elwc", **options)

    return open_records


@functools.cache
def list_type():
    files = descriptor_pool.DescriptorPool()
    examples = message_type(False).DESCRIPTOR
    for file in *examples.file.dependencies, examples.file:
        files.AddSerializedFile(file.serialized_pb)
    file = descriptor_pb2.FileDescriptorProto(
        name="lists.proto", syntax="proto3", dependency=[examples.file.name]
    )
    fields = file.message_type.add(name="List").field
    fields.add(name="examples", number=1, label="LABEL_REPEATED", type_name=examples.full_name)
    fields.add(name="context", number=2, label="LABEL_OPTIONAL", type_name=examples.full_name)
    files.Add(file)
    return message_factory.GetMessageClass(files.FindMessageTypeByName("List"))


def parsed_by_protobuf(records, schema=None) -> pa.RecordBatch:
    """The batch of the SequenceExamples that have a step for each document."""
    lists = [list_type().FromString(record) for record in records]
    names = {name for each in lists for doc in each.examples for name in doc.features.feature}
    if schema is not None:
        names = {child.name for each in schema.feature for child in each.struct_domain.feature}
    payloads = []
    for each in lists:
        sequences = message_type(True)()
        sequences.context.ParseFromString(each.context.features.SerializeToString())
        for name in names:
            steps = sequences.feature_lists.feature_list[name].feature
            for document in each.examples:
                steps.add().ParseFromString(document.features.feature[name].SerializeToString())
        payloads.append(sequences.SerializeToString())
    return protobuf_batch(payloads, schema, sequences=True)


@pytest.mark.parametrize("schema", [None, SCHEMA, "infer"])
def test_every_document_is_a_step(source, schema):
    assert rows_of(source(LISTS, schema)) == ROWS


def test_with_a_schema_a_row_does_not_depend_on_its_batch(source):
    assert rows_of(source(LISTS, SCHEMA), batch_size=1) == ROWS


def test_without_a_schema_a_batch_has_its_own_features(source):
    assert rows_of(source(LISTS), batch_size=1)[1:] == [
        {"id": [1], SEQUENCE: {"label": [[2], None]}},
        {"id": [2]},
        {},
    ]


def test_a_projection_keeps_the_steps_and_decodes_nothing_else(source):
    io = source([example_list({"title": CUT_FLOAT}, {"label": 3}, id=CUT_FLOAT)], SCHEMA)
    assert rows_of(io.Project([f"{SEQUENCE}.label"])) == [{SEQUENCE: {"label": [None, [3]]}}]


def test_the_context_and_the_documents_may_share_a_name(source):
    assert rows_of(source([example_list({"x": "a"}, x=1)])) == [
        {"x": [1], SEQUENCE: {"x": [[b"a"]]}}
    ]


def test_contexts_merge_and_unknown_fields_are_skipped(source):
    document = example(label=1, title="a") + UNKNOWN + field(2, b"\xff") + example(label=2)
    parts = [field(2, example(id=1, a=1)), field(1, document), field(2, UNKNOWN, example(id=2))]
    record = UNKNOWN.join([*parts, field(1)])
    (batch,) = source([record]).RecordBatches()
    assert_same(batch, parsed_by_protobuf([record]))
    assert batch.to_pylist() == [
        {"a": [1], "id": [2], SEQUENCE: {"label": [[2], None], "title": [[b"a"], None]}}
    ]


def random_list(rng: random.Random) -> bytes:
    def features():
        values = {
            "i": [rng.randrange(-9, 2**40) for _ in range(rng.randrange(3))],
            "f": rng.choice([rng.random(), Wire(float_list()), None]),
            "a_name_of_more_than_16_bytes": "x" * rng.randrange(200),
        }
        chosen = {name: values[name] for name in rng.sample(list(values), rng.randrange(4))}
        return example(**chosen, **({f"rare{rng.randrange(9)}": 1} if rng.random() < 0.01 else {}))

    fields = [field(1, features()) for _ in range(rng.choice([0, 1, 5, 40]))]
    fields += [field(2, features()) for _ in range(rng.randrange(3))]
    return b"".join(rng.sample(fields, len(fields)))


@pytest.mark.parametrize("schema", [None, schema_of({"i": "INT"}, {"f": "FLOAT", "no": "INT"})])
@pytest.mark.parametrize("batch_size", [1, 37])
def test_random_lists_equal_what_protobuf_parses(source, schema, batch_size):
    rng = random.Random(batch_size)
    records = [random_list(rng) for _ in range(100)]
    batches = source(records, schema).RecordBatches(batch_size=batch_size)
    for at, batch in zip(range(0, 100, batch_size), batches, strict=True):
        assert_same(batch, parsed_by_protobuf(records[at : at + batch_size], schema))


def test_a_cut_record_is_refused_if_protobuf_refuses_it(source):
    for size in range(len(LISTS[0])):
        records = [LISTS[0], LISTS[0][:size]]
        try:
            expected = parsed_by_protobuf(records)
        except DecodeError:
            with pytest.raises(tl.DataError, match=r"record 1.*not a valid ExampleListWithContext"):
                source(records).ToTable()
        else:
            assert_same(next(source(records).RecordBatches()), expected)


@pytest.mark.parametrize("name", ["train_elwc", "train_numerical_elwc"])
@pytest.mark.parametrize("schema", [None, "infer"])
def test_real_files_equal_what_protobuf_parses(data_dir, name, schema):
    path = data_dir / "proto_records" / f"{name}.tfrecord"
    io = tl.open(path, schema, format="elwc")
    (batch,) = io.RecordBatches(batch_size=1000)
    assert_same(batch, parsed_by_protobuf(unframe(path.read_bytes()), io.schema))


@pytest.mark.parametrize(
    "bad, feature, reason",
    [
        (example_list({}, {"label": 0.5}), "label", "is a float_list, but"),
        (example_list(id="a"), "id", "is a bytes_list, but"),
        (example_list({}, {"label": Wire(int64_list(1)[:-1])}), "label", "not a valid"),
        (field(1, b"\x0a\x05"), None, "not a valid ExampleListWithContext"),
        (field(2, b"\x0a\x05"), None, "not a valid ExampleListWithContext"),
    ],
)
@pytest.mark.parametrize("schema", [None, SCHEMA])
def test_an_error_names_the_file_the_record_and_the_feature(
    source, tmp_path, bad, feature, reason, schema
):
    with pytest.raises(tl.DataError, match=reason) as caught:
        source([*LISTS * 9, bad, *LISTS], schema).ToTable()
    error = caught.value
    assert (error.file, error.record, error.feature) == (str(tmp_path / "lists"), 36, feature)


def test_a_name_that_is_not_text_is_an_error(source):
    with pytest.raises(tl.DataError, match=r"record 4.*not UTF-8"):
        source([*LISTS, field(1, field(1, entry(b"\xff", int64_list(1))))]).ToTable()


@pytest.mark.parametrize(
    "record, schema, limit",
    [
        (example_list({"a": 1}, {"b": 1}, {"c": 1}), None, {"max_features": 2}),
        (example_list(*[{"a": 1, "b": 1}] * 50), None, {"max_cells": 99}),
        (example_list(*[{"label": 1}] * 100), SCHEMA, {"max_cells": 99}),
        (field(1, example(a=1), tag(5, 3) * 3, tag(5, 4) * 3), None, {"max_depth": 2}),
    ],
    ids=["features", "cells", "null steps", "depth"],
)
def test_limits_apply(source, record, schema, limit):
    ((name, value),) = limit.items()
    with pytest.raises(tl.DataError, match=f"record 0.*{name}"):
        rows_of(source([record], schema, limits=tl.Limits(**limit)))
    assert rows_of(source([record], schema, limits=tl.Limits(**{name: value + 1})))


def test_damage_can_be_skipped(tmp_path):
    records = [LISTS[0], field(1, b"\x0a\x05"), *LISTS[1:], LISTS[0]]
    path = Path(write_tfrecord(tmp_path / "lists", records))
    path.write_bytes(flipped(path.read_bytes(), path.stat().st_size - 9, 1))
    io = tl.open(path, SCHEMA, format="elwc", on_corrupt="skip")
    with pytest.warns(UserWarning, match="skipping"):
        assert rows_of(io) == ROWS
    assert io.Skipped().num_records == 2


def test_compressed_files_keep_their_raw_records(tmp_path):
    path = Path(write_tfrecord(tmp_path / "lists", LISTS))
    path.write_bytes(gzip.compress(path.read_bytes()))
    io = tl.open(path, SCHEMA, format="elwc", raw_record_column_name="raw")
    assert rows_of(io) == [row | {"raw": [raw]} for row, raw in zip(ROWS, LISTS, strict=True)]


def test_all_outputs_agree(source):
    records = [example_list(*[{"label": n}, {"title": "a"}] * (n % 4), id=n) for n in range(40)]
    io = source(records, SCHEMA)
    shuffled = ids(io, batch_size=8, shuffle=True, shuffle_seed=1)
    assert shuffled != sorted(shuffled) == list(range(40))
    check_tfxio(io)


def test_statistics_and_validation_equal_those_of_sequence_examples(source, tmp_path):
    steps = [{"label": [1, None], "title": [None, "a"]}, {"label": [2], "title": [None]}]
    path = write_tfrecord(tmp_path / "steps", [sequence_example({"id": 1}, s) for s in steps])
    records = [example_list({"label": 1}, {"title": "a"}, id=1), example_list({"label": 2}, id=1)]
    lists, sequences = source(records), tl.open(path)
    assert lists.Statistics().to_proto() == sequences.Statistics().to_proto()
    wrong = schema_of({"id": "FLOAT"}, {"label": "FLOAT", "title": "BYTES"})
    found = lists.Validate(wrong).anomaly_info
    assert set(found) == set(sequences.Validate(wrong).anomaly_info) != set()


@pytest.mark.parametrize("format", ["parquet", "tfrecord"])
def test_other_formats_keep_the_steps(source, tmp_path, format):
    tl.write(source(LISTS, SCHEMA), tmp_path / "copy", format)
    assert rows_of(tl.open(tmp_path / "copy", SCHEMA)) == ROWS


def test_the_command_takes_the_format(tmp_path):
    path = write_tfrecord(tmp_path / "lists", LISTS)
    result = CliRunner().invoke(app, ["count", path, "--format", "elwc"])
    assert result.exit_code == 0
    assert result.stdout.strip() == "4"
    assert CliRunner().invoke(app, ["check", path, "--format", "elwc"]).exit_code == 0


@pytest.mark.parametrize("format", [None, "example", "sequence_example"])
@pytest.mark.parametrize("schema", [None, schema_of({"id": "INT"})])
@pytest.mark.parametrize("on_corrupt", ["error", "skip"])
@pytest.mark.parametrize("record", [LISTS[0], example_list({"f": -0.3}, f=-0.3), LISTS[2]])
def test_lists_read_as_examples_name_their_format(tmp_path, format, schema, on_corrupt, record):
    path = write_tfrecord(tmp_path / "lists", [b"", record])
    with pytest.raises(tl.DataError, match='pass format="elwc"') as caught:
        tl.open(path, schema, format=format, on_corrupt=on_corrupt).ToTable()
    assert caught.value.file == path


@pytest.mark.parametrize("name", ["label", "x1", ""], ids=["fails", "decodes", "empty"])
@pytest.mark.parametrize("schema", [None, SCHEMA])
@pytest.mark.parametrize("on_corrupt", ["error", "skip"])
def test_examples_read_as_lists_are_refused(source, name, schema, on_corrupt):
    for record in example(**{name: 1}), sequence_example({}, {name: [1]}):
        with pytest.raises(tl.DataError, match='do not pass format="elwc"'):
            source([b"", record], schema, on_corrupt=on_corrupt).ToTable()


def test_other_messages_read_as_lists_are_refused(source):
    with pytest.raises(tl.DataError, match="ProtoTFXIO"):
        source([tag(1, 0) + varint(5)]).ToTable()


def test_lists_without_values_are_read(source):
    records = [example_list({}, {}), example_list({"label": None})]
    assert [row[SEQUENCE]["label"] for row in rows_of(source(records, SCHEMA))] == [
        [None, None],
        [None],
    ]
