import errno
import os
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import tfxio_lite as tl
from tfxio_lite.storage.files import LocalStore

from support.optional import beam, our_beam
from support.records import (
    Wire,
    assert_same,
    example,
    float_list,
    protobuf_batch,
    rows_of,
    sequence_example,
    write_tfrecord,
)

ROWS = 3000
SMALL = {"file_bytes": 20_000}


@pytest.fixture
def source(tmp_path):
    records = [example(id=i, text=str(i) * 5, none=Wire(float_list())) for i in range(ROWS - 1)]
    return tl.open(write_tfrecord(tmp_path / "source", [*records, example(id=ROWS, late=1.5)]))


def whole(io):
    return tl.concat(io.RecordBatches())


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_tensorflow_reads_our_tfrecords(source, tmp_path, compression):
    written = tl.write(source, tmp_path / "out", "tfrecord", compression=compression, **SMALL)
    dataset = tf.data.TFRecordDataset(list(written.files), "GZIP" * (compression == "gzip"))
    assert_same(protobuf_batch(list(dataset.as_numpy_iterator())), whole(source))
    assert written.num_rows == ROWS
    assert sorted(os.listdir(tmp_path / "out")) == list(map(os.path.basename, written.files))


def test_pyarrow_reads_every_column_of_our_parquet(source, tmp_path):
    written = tl.write(source, tmp_path / "out", "parquet", **SMALL)
    assert len(written.files) > 2
    assert pq.read_table(tmp_path / "out").to_pylist() == whole(source).to_pylist()


def test_files_end_near_the_asked_size_and_their_counts_are_stored(source, tmp_path):
    written = tl.write(source, tmp_path / "out", "tfrecord", **SMALL)
    assert all(20_000 <= os.path.getsize(path) < 25_000 for path in written.files[:-1])
    assert tl.open(tmp_path / "out")._source.catalog.counted


def round_trip(io, folder, **options):
    tl.write(io, folder / "parquet", "parquet", **options)
    tl.write(tl.open(folder / "parquet"), folder / "back", "tfrecord", **options)
    return folder / "parquet", folder / "back"


def test_null_and_empty_steps_survive_parquet(tmp_path):
    records = [
        sequence_example({"a": [], "n": None}, {"s": [[1700000000000], [], None], "u": [None]}),
        sequence_example({}, {"s": []}),
        sequence_example({"a": 1}, {}),
    ]
    io = tl.open(write_tfrecord(tmp_path / "source", records))
    for folder in round_trip(io, tmp_path):
        assert_same(whole(tl.open(folder)), whole(io))


@pytest.mark.parametrize(
    ("data", "schema"),
    [
        ("tfx_taxi/csv_example_gen", "tfx_taxi/schema_gen"),
        ("sequence_example/tfx/tfrecord_sequence", "sequence_example/tfx/schema_gen_sequence"),
    ],
)
def test_real_records_give_equal_batches_from_parquet_and_back(data_dir, tmp_path, data, schema):
    source, schema = data_dir / data / "Split-train", data_dir / schema
    expected = list(tl.open(source, schema).RecordBatches())
    for folder in round_trip(tl.open(source), tmp_path, file_bytes=100_000):
        assert list(tl.open(folder, schema).RecordBatches()) == expected
        assert_same(whole(tl.open(folder)), whole(tl.open(source)))


def test_real_tables_keep_their_values_and_types_in_parquet(data_dir, tmp_path):
    checked = 0
    for at, path in enumerate(
        sorted([*data_dir.glob("**/*.parquet"), *data_dir.glob("**/*.avro")])
    ):
        if path.name.startswith("large_string_map"):  # 2 GB once it is read
            continue
        try:
            expected = tl.open(path).ToTable()
        except tl.DataError:
            continue
        tl.write(tl.open(path), tmp_path / str(at), "parquet")
        found = tl.open(tmp_path / str(at)).ToTable()
        assert found.equals(expected) or repr(found.to_pydict()) == repr(expected.to_pydict()), path
        checked += 1
    assert checked > 60


def test_a_refusal_names_the_record_and_leaves_nothing(tmp_path):
    pq.write_table(pa.table({"x": [[1], [None]]}), tmp_path / "t")
    with pytest.raises(tl.DataError, match=r"/t, record 1: .*allow_loss"):
        tl.write(tl.open(tmp_path / "t"), tmp_path / "out", "tfrecord")
    assert not os.listdir(tmp_path / "out")


@pytest.mark.parametrize("format", ["parquet", "tfrecord"])
def test_tables_batches_and_nothing_can_be_written(tmp_path, format):
    table = pa.table({"x": [1, 2]})
    for at, rows in enumerate([table, table.to_batches(), table.to_batches()[0], table[:0]]):
        written = tl.write(rows, tmp_path / str(at), format)
        assert rows_of(tl.open(tmp_path / str(at))) == [{"x": [1]}, {"x": [2]}][: written.num_rows]
    assert written.num_rows == 0


def test_nothing_is_overwritten_unasked_and_foreign_files_never(source, tmp_path):
    out = tmp_path / "out"
    tl.write(source, out, "tfrecord", **SMALL)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        tl.write(source, out, "parquet")
    with pytest.raises(ValueError, match="holds the files that are read"):
        tl.write(tl.open(out), out, "parquet", overwrite=True)
    tl.write(source, out, "parquet", overwrite=True)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert tl.open(out).NumRows() == ROWS
    (out / "notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match=r"notes\.txt"):
        tl.write(source, out, "parquet", overwrite=True)


KILLED = """
import os, signal, sys
import tfxio_lite as tl
from tfxio_lite.storage.files import LocalStore

source, out, format, left = *sys.argv[1:4], [int(sys.argv[4])]
move = LocalStore.move
def move_or_die(self, path, target):
    left[0] -= 1
    if left[0] < 0:
        os.kill(os.getpid(), signal.SIGKILL)
    move(self, path, target)
LocalStore.move = move_or_die
tl.write(tl.open(source), out, format, file_bytes=60_000)
"""


@pytest.mark.slow
@pytest.mark.parametrize("format", ["parquet", "tfrecord"])
def test_a_job_killed_at_any_step_is_never_taken_for_whole_and_goes_on(source, tmp_path, format):
    for step in range(1, 100):
        out = tmp_path / str(step)
        command = [sys.executable, "-c", KILLED, tmp_path / "source", out, format, str(step)]
        if not (status := subprocess.run(command, check=False, timeout=60).returncode):
            break
        assert status == -signal.SIGKILL
        for pattern in out, out / "part-*":
            with pytest.raises(tl.DataError, match="has not finished"):
                tl.open(pattern)
        staged = {path.stat().st_ino for path in out.glob("*/*.staged")}
        written = tl.write(tl.open(tmp_path / "source"), out, format, file_bytes=60_000)
        assert_same(whole(tl.open(out)), whole(source))
        if format == "tfrecord" and step == 2:
            assert os.stat(written.files[0]).st_ino in staged
    assert 4 < step < 99


def test_other_rows_do_not_go_on_from_an_unfinished_job(tmp_path):
    def batches(first, fail):
        yield from pa.table({"x": range(first, first + 9000)}).to_batches(1000)
        if fail:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tl.write(batches(0, True), tmp_path, "tfrecord", **SMALL)
    with pytest.raises(FileExistsError, match="other rows"):
        tl.write(batches(1, False), tmp_path, "tfrecord", **SMALL)
    tl.write(batches(0, False), tmp_path, "tfrecord", **SMALL)
    assert tl.open(tmp_path).ToTable()["x"].to_pylist() == [[i] for i in range(9000)]


@pytest.mark.parametrize("format", ["parquet", "tfrecord"])
@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_is_a_clear_error_and_the_job_goes_on(source, tmp_path, monkeypatch, format):
    create, staged = LocalStore.create, []

    def filling_up(store, path):
        staged.extend([path] * path.endswith(".staged"))
        return open("/dev/full", "wb") if staged[2:] else create(store, path)

    with monkeypatch.context() as patch:
        patch.setattr(LocalStore, "create", filling_up)
        with pytest.raises(OSError, match="the disk is full") as caught:
            tl.write(source, tmp_path / "out", format, **SMALL)
    assert caught.value.errno == errno.ENOSPC
    tl.write(source, tmp_path / "out", format, **SMALL)
    assert_same(whole(tl.open(tmp_path / "out")), whole(source))


def test_any_filesystem_can_hold_the_output(source, tmp_path):
    filesystem, folder = fsspec.filesystem("memory"), f"/{tmp_path.name}"
    tl.write(source, folder, "parquet", filesystem=filesystem, **SMALL)
    assert_same(whole(tl.open(folder, filesystem=filesystem)), whole(source))


@pytest.mark.parametrize("name", ["New%2520York", "New%20York", "100%", "100%25"])
@pytest.mark.parametrize("place", ["url", "filesystem", "local", "file-url"])
def test_the_files_that_were_written_can_be_opened_as_they_are_named(tmp_path, name, place):
    starts = {"url": "memory://b", "filesystem": "memory://b", "local": "", "file-url": "file://"}
    options = {"filesystem": fsspec.filesystem("memory")} if place == "filesystem" else {}
    folder = f"{starts[place]}{tmp_path}/{name}"
    written = tl.write(pa.table({"x": [1, 2, 3]}), folder, "parquet", **options)
    assert tl.open(written.files, **options).Plain().to_table()["x"].to_pylist() == [1, 2, 3]


@pytest.mark.parametrize("format", ["parquet", "tfrecord"])
def test_the_beam_sink_writes_every_row(source, tmp_path, format):
    with beam.Pipeline("FnApiRunner") as pipeline:
        _ = pipeline | source.BeamSource(500) | our_beam.Write(tmp_path / "out", format, **SMALL)
    assert_same(whole(tl.open(tmp_path / "out")).take(_by_id(tmp_path / "out")), whole(source))
    assert not list(Path(tmp_path / "out").glob("_*"))
    with pytest.raises(FileExistsError):
        _ = (
            beam.Pipeline("FnApiRunner")
            | source.BeamSource()
            | our_beam.Write(tmp_path / "out", format)
        )


def _by_id(folder):
    return whole(tl.open(folder))["id"].flatten().to_numpy().argsort()


def test_the_beam_sink_fails_if_the_runner_loses_its_files(source, tmp_path, monkeypatch):
    pipeline = beam.Pipeline("FnApiRunner")
    _ = pipeline | source.BeamSource(500) | our_beam.Write(tmp_path / "out", "parquet")
    monkeypatch.setattr(
        "tfxio_lite.frameworks.beam.write_transform._Stage.finish_bundle",
        lambda stage: stage._writer.close(),
    )
    with pytest.raises(RuntimeError, match="nothing was published"):
        pipeline.run().wait_until_finish()
    assert not list(Path(tmp_path / "out").glob("*.parquet"))


@pytest.mark.parametrize("file_bytes", [1, 2**20])
@pytest.mark.parametrize(
    "rows",
    [
        [{"s": {"a": [1], "t": "q"}}, {"s": {"a": [2], "t": "r", "b": 1}}],
        [{"s": {"a": []}}, {"s": {"a": [1]}}],
        [{"s": [{"a": [1]}]}, {"s": [{"a": [2], "b": {"c": 3}}]}],
        [{"s": None}, {"s": {"a": 1}}],
        [{"x": 1}, {"x": 2, "s": {"a": 1}}],
    ],
)
def test_plain_batches_whose_structs_differ_keep_their_values(tmp_path, rows, file_bytes):
    batches = [pa.RecordBatch.from_pylist([row]) for row in rows]
    tl.write(batches, tmp_path / "out", "parquet", file_bytes=file_bytes)
    assert pq.read_table(tmp_path / "out").to_pylist() == pa.array(rows).to_pylist()


def test_strings_of_two_arrow_types_stay_strings(tmp_path):
    columns = [pa.array(["a"]).dictionary_encode(), pa.array(["b"])]
    tl.write([pa.record_batch({"x": column}) for column in columns], tmp_path / "out", "parquet")
    assert pq.read_table(tmp_path / "out")["x"].to_pylist() == ["a", "b"]


PAIR = pa.list_(pa.int64(), 2)
TENSOR = pa.fixed_shape_tensor(pa.int64(), [2])


@pytest.mark.parametrize("as_source", [False, True])
@pytest.mark.parametrize(
    "column",
    [
        pa.array([[1, 2], None], PAIR),
        pa.ExtensionArray.from_storage(TENSOR, pa.array([[1, 2], None], PAIR)),
        pa.array([[[1, 2]], [None]], pa.list_(PAIR)),
        pa.array([{"a": [1, 2]}, None], pa.struct({"a": PAIR})),
    ],
)
def test_null_fixed_size_lists_can_be_read_back(tmp_path, column, as_source):
    table = pa.table({"x": column, "full": pa.array([[1, 2], [3, 4]], PAIR)})
    tl.write(tl.open(table) if as_source else table, tmp_path / "out", "parquet", file_bytes=1)
    found = pq.read_table(tmp_path / "out")
    assert found.to_pylist() == table.to_pylist()
    assert found["full"].type == PAIR


@pytest.mark.parametrize("file_bytes", [1, 2**20])
@pytest.mark.parametrize("step", [1, -1])
def test_fixed_size_lists_that_a_batch_lacks_can_be_read_back(tmp_path, step, file_bytes):
    batches = [
        pa.record_batch({"y": [1], "x": pa.array([[1, 2]], PAIR)}),
        pa.record_batch({"y": [2]}),
    ]
    tl.write(batches[::step], tmp_path / "out", "parquet", file_bytes=file_bytes)
    assert pq.read_table(tmp_path / "out")["x"].to_pylist() == [[1, 2], None][::step]


@pytest.mark.parametrize(
    "start",
    [
        lambda table: iter(table.to_batches()),
        lambda table: (batch for batch in table.to_batches()),
        lambda table: table.to_reader(),
    ],
    ids=["iterator", "generator", "reader"],
)
def test_a_used_up_iterator_replaces_nothing(tmp_path, start):
    table, out = pa.table({"x": [1, 2, 3]}), tmp_path / "out"
    batches = start(table)
    tl.write(batches, out, "parquet")
    with pytest.raises(ValueError, match="used up"):
        tl.write(batches, out, "parquet", overwrite=True)
    assert os.listdir(out) == ["part-00000-of-00001.parquet"]
    assert pq.read_table(out)["x"].to_pylist() == [1, 2, 3]
    tl.write(start(table.slice(1)), out, "parquet", overwrite=True)
    assert pq.read_table(out)["x"].to_pylist() == [2, 3]


def test_a_source_of_a_used_up_stream_replaces_nothing(tmp_path):
    reader, out = pa.table({"x": [1, 2, 3]}).to_reader(), tmp_path / "out"
    tl.write(tl.open(reader), out, "parquet")
    with pytest.raises(ValueError, match="used up"):
        tl.write(tl.open(reader), out, "parquet", overwrite=True)
    assert pq.read_table(out)["x"].to_pylist() == [1, 2, 3]


def test_an_empty_table_replaces_an_output(tmp_path):
    table, out = pa.table({"x": [1, 2, 3]}), tmp_path / "out"
    tl.write(table, out, "parquet")
    assert tl.write(table.schema.empty_table(), out, "parquet", overwrite=True).num_rows == 0


def test_a_used_up_generator_makes_no_empty_output(tmp_path):
    batches = (batch for batch in pa.table({"x": [1]}).to_batches())
    tl.write(batches, tmp_path / "first", "parquet")
    with pytest.raises(ValueError, match="used up"):
        tl.write(batches, tmp_path / "second", "parquet")
