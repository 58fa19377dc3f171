import gzip
import pickle

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from google.protobuf import wrappers_pb2

import tfxio_lite as tl
from tfxio_lite.testing import check_tfxio

from support.optional import beam, beam_testing
from support.records import example, flipped, frame, header, ids, schema_of, write_tfrecord

pytestmark = pytest.mark.filterwarnings("ignore:.*skipping it")

SCHEMA = schema_of({"id": "INT", "blob": "BYTES"})
# Each payload holds a valid frame, which a careless search would take for a record.
FRAMES = [frame(example(id=i, blob=frame(example(id=-1)))) for i in range(5)]
SIMPLE = [frame(example(id=i)) for i in range(5)]


def skipping(path, content):
    path.write_bytes(content)
    return tl.TFExampleRecord(path, schema=SCHEMA, on_corrupt="skip")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_any_changed_byte_costs_exactly_its_record(tmp_path, pack):
    whole, size = b"".join(FRAMES), len(FRAMES[0])
    for at in range(len(whole)):
        content = flipped(whole, at, 0xFF)
        io = skipping(tmp_path / str(at), pack(content))
        assert ids(io, num_threads=1) == [i for i in range(5) if i != at // size], at
        assert io.Skipped() == (1, size, {str(tmp_path / str(at)): 1})


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_any_cut_keeps_whole_records_only(tmp_path, pack):
    whole, size = pack(b"".join(FRAMES)), len(FRAMES[0])
    for at in range(1, len(whole)):
        io = skipping(tmp_path / str(at), whole[:at])
        found = ids(io, num_threads=1)
        assert found == list(range(at // size if pack is bytes else len(found))), at
        assert io.Skipped().num_records == (pack is not bytes or at % size != 0)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    "damage",
    [bytes(5_000_000), b"junk", SIMPLE[2][:20], SIMPLE[2][:5], header(2**40), frame(b"\xff")],
    ids=["zeros", "junk", "torn record", "torn header", "huge length", "no Example"],
)
def test_reading_goes_on_after_any_stretch_of_damage(tmp_path, pack, damage):
    io = skipping(tmp_path / "f", pack(b"".join([*SIMPLE[:2], damage, *SIMPLE[2:]])))
    assert ids(io) == list(range(5))
    assert io.Skipped()[:2] == (1, len(damage))


@pytest.fixture
def folder(tmp_path):
    for part in range(3):
        frames = [frame(example(id=100 * part + i)) for i in range(40)]
        frames[7] = frames[7][:-1] + b"?"
        frames[20:20] = [frame(b"\xff"), frame(example(blob="x")[:-1])]
        (tmp_path / str(part)).write_bytes(b"".join(frames))
    return tmp_path


def test_it_warns_once_for_each_file_and_counts_each_record_once(folder):
    io = tl.open(folder, on_corrupt="skip")
    with pytest.warns(UserWarning) as caught:
        assert len(ids(io, num_epochs=3)) == 3 * 3 * 39
    assert sorted(str(w.message).partition(", offset")[0] for w in caught) == [
        f"{folder / str(part)}, record 7" for part in range(3)
    ]
    assert io.Skipped().files == {str(folder / str(part)): 3 for part in range(3)}
    assert pickle.loads(pickle.dumps(io)).Skipped() == io.Skipped()


def test_counts_shards_resuming_and_projections_stay_exact(folder):
    io = tl.open(folder, SCHEMA, on_corrupt="skip")
    check_tfxio(io, batch_size=16)
    assert io.NumRows() == 3 * 39


def test_a_misfit_or_a_large_record_is_still_an_error(tmp_path):
    with pytest.raises(tl.DataError, match="the schema says INT"):
        ids(skipping(tmp_path / "a", frame(b"\xff") + frame(example(id="one"))))
    path, limits = write_tfrecord(tmp_path / "b", [example(id=1)]), tl.Limits(max_record_bytes=5)
    with pytest.raises(tl.DataError, match="max_record_bytes"):
        ids(tl.open(path, on_corrupt="skip", limits=limits))


def test_protos_and_raw_records_can_skip(tmp_path):
    path = tmp_path / "f"
    path.write_bytes(frame(b"\n\x01a") + frame(b"\n\x01\xff") + b"junk" + frame(b"\n\x01b"))
    io = tl.ProtoTFXIO(path, wrappers_pb2.StringValue, on_corrupt="skip")
    assert io.ToTable()["value"].to_pylist() == [[b"a"], [b"b"]]
    assert tl.RawTfRecordTFXIO(path, "raw", on_corrupt="skip").NumRows() == 3


def test_it_is_refused_where_it_cannot_work(folder, tmp_path_factory):
    with pytest.raises(ValueError, match='Did you mean "skip"'):
        tl.open(folder, on_corrupt="skipp")
    with pytest.raises(ValueError, match="would not hold"):
        tl.open(folder, on_corrupt="skip").SaveRowCounts()
    pq.write_table(pa.table({"x": [1]}), path := tmp_path_factory.mktemp("table") / "t")
    with pytest.raises(ValueError, match="no column of bytes"):
        tl.open(path, on_corrupt="skip")


def counters(result):
    return {c.key.metric.name: c.result for c in result.metrics().query()["counters"]}


def test_beam_counts_what_it_skips_in_a_file_that_it_splits(tmp_path):
    frames = [frame(example(id=i, blob=bytes(100_000))) for i in range(100)]
    for at in 3, 90:
        frames[at] = frames[at][:-1] + b"?"
    pipeline = beam.Pipeline("FnApiRunner")
    _ = pipeline | skipping(tmp_path / "f", b"".join(frames)).BeamSource()
    found = counters(pipeline.run())
    assert (found["num_rows"], found["num_skipped_records"]) == (98, 2)
    assert found["num_skipped_bytes"] == 2 * len(frames[3])


def test_beam_skips_among_records_that_it_already_holds():
    io, pipeline = tl.TFExampleBeamRecord("memory", on_corrupt="skip"), beam.Pipeline("FnApiRunner")
    batches = pipeline | beam.Create([b"\xff", b"\xff", b"\xff", example(id=1)]) | io.BeamSource(2)
    beam_testing.assert_that(
        batches | beam.FlatMap(lambda batch: batch.to_pylist()),
        beam_testing.equal_to([{"id": [1]}]),
    )
    assert counters(pipeline.run())["num_skipped_records"] == 3
