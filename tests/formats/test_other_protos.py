"""TFRecord files of another message, which protobuf would decode as empty tf.Examples."""

import pyarrow.compute as pc
import pytest
from google.protobuf import struct_pb2, timestamp_pb2, type_pb2, wrappers_pb2

import tfxio_lite as tl
from tfxio_lite.cli.main import app

from support.records import example, field, schema_of, sequence_example, write_tfrecord

SCHEMA = schema_of({"x": "INT"})
OTHERS = {
    "numbers": timestamp_pb2.Timestamp(seconds=5, nanos=7).SerializeToString(),
    "text": wrappers_pb2.StringValue(value="some text").SerializeToString(),
    "a later field": struct_pb2.Value(string_value="text").SerializeToString(),
    "a second field": type_pb2.Type(fields=[{"number": 1}]).SerializeToString(),
    "nested": field(1, field(1, b"\x08\x01")),
    "a list of Examples": field(1, example(x=1)) + field(1, example(x=2)),
}
READS = {
    "no schema": lambda folder: tl.open(folder).ToTable(),
    "a schema": lambda folder: tl.TFExampleRecord(folder, schema=SCHEMA).ToTable(),
    "sequences": lambda folder: tl.TFSequenceExampleRecord(folder).ToTable(),
    "a filter": lambda folder: tl.open(folder, SCHEMA).Filter(pc.field("x") > 0).NumRows(),
    "the last shard": lambda folder: list(
        tl.open(folder, SCHEMA).Loader(batch_size=4, num_shards=4, shard_index=3)
    ),
}


@pytest.mark.parametrize("read", READS)
@pytest.mark.parametrize("other", OTHERS)
def test_a_later_file_of_another_message_names_its_reader(tmp_path, other, read):
    for number in range(12):
        write_tfrecord(tmp_path / f"{number:02}", [example(x=1)] * 3)
    write_tfrecord(tmp_path / "05", [b"", *[OTHERS[other]] * 200])
    reader = 'format="elwc"' if other == "a list of Examples" else "ProtoTFXIO"
    with pytest.raises(tl.DataError, match=reader) as caught:
        READS[read](tmp_path)
    assert caught.value.file == str(tmp_path / "05")


def test_check_fails_on_another_message(tmp_path, capsys):
    write_tfrecord(tmp_path / "a", [OTHERS["numbers"]])
    assert app(["check", str(tmp_path), "--json"], standalone_mode=False) == 1
    assert "ProtoTFXIO" in capsys.readouterr().out


def test_ranking_lists_are_another_message(data_dir):
    with pytest.raises(tl.DataError, match='format="elwc"'):
        tl.open(data_dir / "proto_records/train_elwc.tfrecord").ToTable()


@pytest.mark.parametrize(
    "records",
    [
        [b"", field(1, b"")],
        [OTHERS["numbers"], example(x=1)],
        [example(**{"two\nlines": 1})],
        [sequence_example({}, {"steps": [1]})],
    ],
)
def test_odd_examples_are_read(tmp_path, records):
    assert len(tl.open(write_tfrecord(tmp_path / "a", records), SCHEMA).ToTable()) == len(records)


def test_a_raw_column_keeps_any_message(tmp_path):
    io = tl.open(write_tfrecord(tmp_path / "a", [OTHERS["numbers"]]), raw_record_column_name="raw")
    assert io.ToTable()["raw"].to_pylist() == [[OTHERS["numbers"]]]
