"""TFDataset within one process: order, options, labels, checkpoints and lifetime."""

import contextlib
import itertools
import os
import threading
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tfxio_lite.formats.records.record_reader import RecordReader
from tfxio_lite.tensors.plan import TensorPlan

from support.records import example, schema_of, write_tfrecord

tf = pytest.importorskip("tensorflow")

ROWS = list(range(50))


def source(files, **types):
    io = tl.open(files, schema=schema_of(types))
    return io.WithTensors({name: tl.dense(name) for name in types}).Project(list(types))


@pytest.fixture
def io(tmp_path):
    for number, rows in enumerate([ROWS[:7], ROWS[7:30], ROWS[30:]]):
        records = [example(id=i, y=2.0 * i, w=float(i < 10)) for i in rows]
        write_tfrecord(tmp_path / "data" / f"part-{number}", records)
    return source(tmp_path / "data", id="INT", y="FLOAT", w="FLOAT")


def ids(batches, count=None):
    return [batch["id"].numpy()[:, 0].tolist() for batch in itertools.islice(batches, count)]


def flat(batches):
    return [row for batch in batches for row in batch]


def our_threads():
    return {thread for thread in threading.enumerate() if thread.name.startswith("tfxio-")}


def open_files(folder):
    paths = []
    for link in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError):
            paths.append(os.readlink(link))
    return [path for path in paths if path.startswith(str(folder))]


def soon(condition):
    deadline = time.monotonic() + 5
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


@pytest.mark.parametrize(
    "options",
    [
        {"shuffle_seed": 3},
        {"shuffle_seed": -3, "num_epochs": 3, "start_batch": 15},
        {"shuffle_seed": 2**70, "shuffle_buffer_size": 9, "shuffle_buffer_bytes": 200},
        {"shuffle_seed": 0, "num_shards": 3, "shard_index": 1, "drop_final_batch": True},
    ],
)
def test_a_seed_gives_the_order_of_record_batches(io, options):
    options = {"batch_size": 4, "shuffle": True, **options}
    expected = [flat(batch["id"].to_pylist()) for batch in io.RecordBatches(**options)]
    assert ids(io.TFDataset(**options)) == expected


@pytest.mark.parametrize("seed", [None, 1])
def test_iterating_again_gives_a_new_order(io, seed):
    dataset = io.TFDataset(batch_size=8, shuffle=True, shuffle_seed=seed)
    passes = [flat(ids(dataset)) for _ in range(2)]
    repeated = flat(ids(dataset.repeat(2)))
    passes += [repeated[:50], repeated[50:]]
    assert [sorted(rows) for rows in passes] == [ROWS] * 4
    assert len(set(map(tuple, passes))) == 4


@pytest.mark.parametrize("shuffle", [False, True])
def test_two_iterators_are_independent(io, shuffle):
    dataset = io.TFDataset(batch_size=5, shuffle=shuffle)
    first, second = iter(dataset), iter(dataset)
    one, two = ids(first, 3), ids(second, 2)
    one, two = one + ids(first), two + ids(second)
    assert sorted(flat(one)) == sorted(flat(two)) == ROWS
    assert (one != two) == shuffle


def test_cardinality_of_records_is_known_once_they_are_counted(io):
    assert io.TFDataset(batch_size=8).cardinality() == tf.data.UNKNOWN_CARDINALITY
    assert io.TFDataset(num_epochs=None).cardinality() == tf.data.INFINITE_CARDINALITY
    io.NumRows()
    assert io.TFDataset(batch_size=8).cardinality() == 7


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ({}, 7),
        ({"drop_final_batch": True}, 6),
        ({"num_epochs": 3}, 19),
        ({"start_batch": 2}, 5),
        ({"start_batch": 99}, 0),
        ({"num_shards": 2, "shard_index": 1}, 4),
    ],
)
def test_cardinality_of_parquet_comes_from_the_footer(tmp_path, options, count):
    pq.write_table(pa.table({"id": ROWS}), tmp_path / "rows.parquet", row_group_size=20)
    dataset = source(tmp_path / "rows.parquet", id="INT").TFDataset(batch_size=8, **options)
    assert dataset.cardinality() == len(ids(dataset)) == count


def test_drop_final_batch_makes_the_batch_dimension_static(io):
    io = io.WithTensors({"id": tl.dense("id"), "y": tl.ragged("y"), "w": tl.sparse("w")})
    for drop, size, last in (False, None, 2), (True, 8, 8):
        dataset = io.TFDataset(batch_size=8, drop_final_batch=drop)
        assert [spec.shape[0] for spec in dataset.element_spec.values()] == [size] * 3
        assert [tensor.shape[0] for tensor in list(dataset)[-1].values()] == [last] * 3


def test_several_labels_come_as_a_dict(io):
    features, labels = next(iter(io.TFDataset(batch_size=2, label_key=["y", "w"])))
    assert list(features) == ["id"]
    assert {k: v.numpy().tolist() for k, v in labels.items()} == {"y": [[0], [2]], "w": [[1], [1]]}


@pytest.mark.filterwarnings("ignore:Your input ran out of data")
def test_keras_takes_labels_and_weights(io):
    keras = pytest.importorskip("keras")
    row = keras.Input((1,), name="id")
    model = keras.Model({"id": row}, keras.layers.Dense(1, kernel_initializer="zeros")(row))
    model.compile(keras.optimizers.SGD(0.0), loss="mae", jit_compile=False)
    plain = io.Project(["id", "y"]).TFDataset(batch_size=10, label_key="y")
    assert model.evaluate(plain, verbose=0) == pytest.approx(2 * sum(ROWS) / 50)
    weighted = io.TFDataset(batch_size=10, shuffle=True, label_key="y", weight_key="w")
    losses = model.fit(weighted, epochs=2, shuffle=False, verbose=0).history["loss"]
    assert losses == pytest.approx([2 * sum(ROWS[:10]) / 50] * 2)


def test_an_options_object_is_shuffled_and_endless_by_default(io):
    rows = flat(ids(io.TFDataset(tl.TensorFlowDatasetOptions(10)), 15))
    assert rows[:50] != ROWS
    assert [sorted(rows[at : at + 50]) for at in (0, 50, 100)] == [ROWS] * 3


@pytest.mark.parametrize(
    ("fields", "rows"),
    [
        ({"drop_final_batch": True}, ROWS[:48]),
        ({"num_epochs": 2}, ROWS * 2),
        ({"start_batch": 2}, ROWS[16:]),
        ({"num_shards": 2, "shard_index": 1, "drop_final_batch": True}, ROWS[25:49]),
        ({"prefetch_buffer_size": 0}, ROWS),
        ({"prefetch_buffer_size": 3}, ROWS),
        ({"sloppy_ordering": True}, ROWS),
    ],
)
def test_fields_of_an_options_object_choose_the_rows(io, fields, rows):
    options = tl.TensorFlowDatasetOptions(8, num_epochs=1, shuffle=False)._replace(**fields)
    assert ids(io.TFDataset(options)) == [rows[at : at + 8] for at in range(0, len(rows), 8)]


@pytest.mark.parametrize("bound", ["shuffle_buffer_size", "shuffle_buffer_bytes"])
def test_the_smallest_shuffle_buffer_still_shuffles(tmp_path, bound):
    io = source(write_tfrecord(tmp_path / "rows", [example(id=i) for i in ROWS]), id="INT")
    found = flat(ids(io.TFDataset(tl.TensorFlowDatasetOptions(8, num_epochs=1, **{bound: 1}))))
    assert found != ROWS and sorted(found) == ROWS


@pytest.mark.parametrize(
    ("fields", "workers", "readers"),
    [
        ({"num_threads": 1}, 0, 0),
        ({"num_threads": 3}, 3, 3),
        ({"parser_num_threads": 4}, 4, 4),
        ({"parser_num_threads": 2, "reader_num_threads": 3}, 2, 3),
    ],
)
def test_thread_counts_are_obeyed(io, fields, workers, readers, monkeypatch):
    def slowly(function):  # so that every thread that may start is needed
        return lambda *given, **named: time.sleep(0.03) or function(*given, **named)

    monkeypatch.setattr(RecordReader, "make_chunk", slowly(RecordReader.make_chunk))
    monkeypatch.setattr(TensorPlan, "run", slowly(slowly(slowly(TensorPlan.run))))
    many = source([io._source.files.patterns[0]] * 20, id="INT")
    monkeypatch.setattr("tfxio_lite.scan.driver._JOB_ROWS", 1)
    before = our_threads()
    iterator = iter(many.TFDataset(tl.TensorFlowDatasetOptions(1, shuffle=False, **fields)))
    assert flat(ids(iterator, 5)) == ROWS[:5]
    names = [thread.name for thread in our_threads() - before]
    assert (names.count("tfxio-worker"), names.count("tfxio-reader")) == (workers, readers)


def test_tfx_bsl_options_are_accepted(io):
    theirs = pytest.importorskip("tfx_bsl.tfxio.dataset_options").TensorFlowDatasetOptions
    fields = {"batch_size": 8, "drop_final_batch": True, "num_epochs": 2, "shuffle_seed": 5}
    batches = list(io.TensorFlowDataset(theirs(**fields, label_key="y")))
    expected = ids(io.TFDataset(**fields, shuffle=True))
    assert ids(features for features, _ in batches) == expected
    np.testing.assert_array_equal([y[:, 0] for _, y in batches], 2 * np.array(expected))


def test_input_context_chooses_the_shard(io):
    contexts = [tf.distribute.InputContext(3, index, 3) for index in range(3)]
    shares = [flat(ids(io.TFDataset(shuffle=True, input_context=each))) for each in contexts]
    assert all(shares)
    assert sorted(flat(shares)) == ROWS
    with pytest.raises(ValueError, match="input_context or num_shards, not both"):
        io.TFDataset(num_shards=2, input_context=contexts[0])


@pytest.mark.parametrize("prefetch", [0, 2])
@pytest.mark.parametrize("done", [1, 6, 7])
def test_a_checkpoint_rewinds_a_live_iterator(io, tmp_path, prefetch, done):
    io.NumRows()
    iterator = iter(io.TFDataset(batch_size=8, shuffle=True, prefetch_buffer_size=prefetch))
    checkpoint = tf.train.Checkpoint(iterator=iterator)
    head = ids(iterator, done)
    path = checkpoint.write(str(tmp_path / "checkpoint"))
    tail = ids(iterator)
    checkpoint.read(path).assert_consumed()
    assert ids(iterator) == tail
    assert sorted(flat(head + tail)) == ROWS


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="lists open files through /proc")
@pytest.mark.parametrize(
    ("threads", "prefetch"),
    [
        (1, 0),
        (2, 0),
        (2, 2),
    ],
)
def test_a_dropped_iterator_stops_its_threads_and_closes_its_files(tmp_path, threads, prefetch):
    # Far more than is read ahead, so that the file is still open.
    path = write_tfrecord(tmp_path / "large", [example(id=0, padding=bytes(2**18))] * 256)
    io = source(path, id="INT")
    dataset = io.TFDataset(batch_size=1, num_threads=threads, prefetch_buffer_size=prefetch)
    before = our_threads()
    iterator = iter(dataset)
    next(iterator)
    assert open_files(tmp_path)
    assert bool(our_threads() - before) == (threads > 1)
    del iterator
    assert soon(lambda: not open_files(tmp_path) and not our_threads() - before)
    os.remove(path)


@pytest.mark.parametrize(("threads", "most_calls"), [(2, 1), (1, 12)])
def test_tensorflow_does_not_call_python_for_each_batch(io, threads, most_calls):
    from tfxio_lite._native import _core
    from tfxio_lite.frameworks.tensorflow import feeding

    calls = []
    _core.set_producer(lambda read: calls.append(1) or feeding._feed(read), lambda: None)
    try:
        dataset = io.TFDataset(batch_size=1, num_epochs=20, num_threads=threads)
        assert flat(ids(dataset)) == ROWS * 20
    finally:
        _core.set_producer(feeding._feed, feeding._close_dropped_scans)
    assert 1 <= len(calls) <= most_calls


def test_large_tensors_outlive_their_iterator_and_are_not_written_to(tmp_path):
    rows = np.arange(40 * 20_000, dtype=np.float32).reshape(40, -1)
    path = write_tfrecord(tmp_path / "a", [example(x=row) for row in rows])
    io = source(path, x="FLOAT").WithTensors({name: tl.dense("x", [20_000]) for name in "xy"})
    batches = list(io.TFDataset(batch_size=4).map(lambda b: (b["x"] + 1, b["y"])))
    list(io.TFDataset(batch_size=4, shuffle=True))  # which would reuse their memory
    np.testing.assert_array_equal(np.concatenate([x for x, _ in batches]), rows + 1)
    np.testing.assert_array_equal(np.concatenate([y for _, y in batches]), rows)


def test_long_strings_outlive_their_batch_and_are_freed_with_the_last(tmp_path):
    from tfxio_lite._native import _core

    images = [bytes([i]) * (100_000 + i) for i in range(200)]
    io = source(write_tfrecord(tmp_path / "a", [example(x=image) for image in images]), x="BYTES")
    before = _core.count_used_bytes()
    kept = list(io.TFDataset(batch_size=8).unbatch().batch(5).map(lambda batch: batch["x"][:, 0]))
    list(io.TFDataset(batch_size=8, shuffle=True))  # which would reuse their memory
    assert np.concatenate(kept).tolist() == images
    assert tf.strings.length(tf.strings.join([kept[0], kept[0]]))[0] == 200_000
    del kept
    assert soon(lambda: _core.count_used_bytes() - before < 2**20)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_cast_keeps_subnormal_floats(threads):
    io = tl.open(pa.table({"x": [2.0**-140]})).WithTensors({"x": tl.dense("x", dtype="float32")})
    (tensors,) = io.TFDataset(num_threads=threads)
    assert tensors["x"].numpy().view("uint32").tolist() == [[2**9]]
