"""TFDataset where it could go wrong in silence: checkpoints, snapshots, bad data and seeds."""

import itertools
import json
import os
import shutil

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl

from support.records import example, schema_of, write_tfrecord

tf = pytest.importorskip("tensorflow")
pytestmark = pytest.mark.filterwarnings("ignore:.*skipping it")

ROWS = list(range(60))


def source(files):
    return tl.open(files, schema_of({"id": "INT"})).WithTensors({"id": tl.dense("id", [])})


def write(path, rows):
    return write_tfrecord(path, [example(id=i) for i in rows])


@pytest.fixture
def io(tmp_path):
    return source(write(tmp_path / "data" / "a", ROWS))


def ids(batches, count=None):
    return [i for batch in itertools.islice(batches, count) for i in batch["id"].numpy().tolist()]


def save(iterator, folder):
    return tf.train.Checkpoint(iterator=iterator).write(str(folder / "checkpoint"))


def restore(dataset, path):
    iterator = iter(dataset)
    tf.train.Checkpoint(iterator=iterator).read(path).assert_consumed()
    return iterator


@pytest.mark.parametrize("done", [0, 1])
def test_a_checkpoint_of_another_read_is_refused(io, tmp_path, done):
    iterator = iter(io.TFDataset(batch_size=10))
    ids(iterator, done)
    path = save(iterator, tmp_path)
    others = {
        "batch_size": io.TFDataset(batch_size=20),
        "the shuffle": io.TFDataset(batch_size=10, shuffle=True),
        "the shard": io.TFDataset(batch_size=10, num_shards=2),
        "the files": source(write(tmp_path / "b", ROWS[::-1])).TFDataset(batch_size=10),
        "the filters": io.Filter(pc.field("id") > 3).TFDataset(batch_size=10),
    }
    for name, dataset in others.items():
        with pytest.raises(tf.errors.InvalidArgumentError, match=f"What differs: {name}[^;]*$"):
            ids(restore(dataset, path))


def test_a_checkpoint_restores_on_moved_files_with_more_epochs_and_other_threads(io, tmp_path):
    iterator = iter(io.TFDataset(batch_size=10, shuffle=True))
    head = ids(iterator, 2)
    path = save(iterator, tmp_path)
    moved = source(shutil.copytree(tmp_path / "data", tmp_path / "moved"))
    dataset = moved.TFDataset(batch_size=10, shuffle=True, num_epochs=2, num_threads=1)
    assert sorted(head + ids(restore(dataset, path))) == sorted(ROWS * 2)


@pytest.mark.parametrize(("passes", "mapped"), [(0, False), (2, False), (0, True)])
def test_a_checkpoint_from_before_the_first_batch_keeps_its_order(io, tmp_path, passes, mapped):
    def make_dataset():
        dataset = io.TFDataset(batch_size=10, shuffle=True)
        return dataset.map(dict.copy) if mapped else dataset

    dataset = make_dataset()
    for _ in range(passes):
        ids(dataset)
    iterator = iter(dataset)
    path = save(iterator, tmp_path)
    expected = ids(iterator)
    assert ids(restore(make_dataset(), path)) == expected
    assert mapped or ids(restore(dataset, path)) == expected


def test_counting_between_saving_and_restoring_fails_loudly(io, tmp_path):
    uncounted = io.TFDataset(batch_size=10)
    iterator = iter(uncounted)
    next(iterator)
    path = save(iterator, tmp_path)
    io.NumRows()
    with pytest.raises(tf.errors.NotFoundError):
        restore(io.TFDataset(batch_size=10), path)
    assert ids(restore(uncounted, path)) == ROWS[10:]


def test_a_snapshot_is_of_one_data_set_and_its_options(io, tmp_path):
    def read(io, **options):
        return ids(io.TFDataset(batch_size=10, **options).snapshot(str(tmp_path / "snapshot")))

    assert read(io) == ROWS
    assert read(source(write(tmp_path / "b", ROWS[::-1]))) == ROWS[::-1]
    assert read(io, start_batch=2) == ROWS[20:]


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("counted", [False, True])
def test_ignore_errors_drops_the_batch_of_a_bad_record(tmp_path, threads, counted):
    io = source(write(tmp_path / "a", [*ROWS[:25], 0.5, *ROWS[26:]]))
    if counted:
        io.NumRows()
    dataset = io.TFDataset(batch_size=10, num_threads=threads)
    with pytest.raises(tf.errors.InvalidArgumentError, match="a, record 25"):
        ids(dataset)
    assert ids(dataset.ignore_errors()) == ROWS[:20] + ROWS[30:]


@pytest.mark.parametrize("epochs", [1, None])
def test_ignore_errors_goes_on_after_a_cut_file(tmp_path, epochs):
    path = write(tmp_path / "a", ROWS[:26])
    os.truncate(path, os.path.getsize(path) - 2)
    write(tmp_path / "b", ROWS[30:])
    dataset = source(tmp_path).TFDataset(batch_size=5, num_epochs=epochs)
    assert ids(dataset.ignore_errors(), 10) == ROWS[:25] + ROWS[35:]


def test_ignore_errors_ends_at_a_damaged_row_group(tmp_path):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"id": ROWS}), path, row_group_size=20, use_dictionary=False)
    with path.open("r+b") as file:
        file.seek(pq.read_metadata(path).row_group(1).column(0).data_page_offset)
        file.write(b"\xff" * 16)
    assert ids(source(path).TFDataset(batch_size=10).ignore_errors()) == ROWS[:20]
    with pytest.raises(tf.errors.CancelledError, match=r"cannot go on past.*a.parquet"):
        ids(source(path).TFDataset(batch_size=10, num_epochs=None).ignore_errors())


@pytest.mark.parametrize("workers", [0, 1, 2])
def test_unseeded_shuffles_differ_and_follow_set_seed(io, monkeypatch, workers):
    cluster = {"worker": [f"127.0.0.1:{port}" for port in range(1, workers + 1)]}
    monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": cluster}))

    def read_all(seed):
        tf.random.set_seed(seed)
        orders = [ids(io.TFDataset(shuffle=True)) for _ in range(2)]
        return [*orders, next(io.NumpyBatches(shuffle=True))["id"].tolist()]

    try:
        seeded = read_all(1)
        assert read_all(1) == seeded
        assert len(set(map(tuple, seeded + read_all(2) + read_all(None)))) == 9
    finally:
        tf.random.set_seed(None)


@pytest.mark.parametrize("epochs", [None, -1])
def test_endless_epochs_have_a_static_batch_dimension(io, epochs):
    dataset = io.TFDataset(batch_size=40, num_epochs=epochs)
    assert dataset.element_spec["id"].shape == [40]
    assert ids(dataset, 3) == ROWS * 2
