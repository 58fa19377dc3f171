"""Epochs, saved positions and their refusal, and the time that the trainer waits."""

import itertools
import json
import shutil
import threading

import pyarrow.compute as pc
import pytest

import tfxio_lite as tl

from support.processes import run_python
from support.records import example, write_tfrecord
from support.shaped import SCHEMA, write_rows


@pytest.fixture
def io(tmp_path):
    return write_rows(tmp_path / "rows", "gzip")


def list_ids(batches, count=None):
    return [batch["id"].ravel().tolist() for batch in itertools.islice(batches, count)]


def test_set_epoch_chooses_the_order_and_a_break_ends_an_epoch(io):
    loader = io.Loader(batch_size=100)
    epochs = [list_ids(loader) for _ in range(3)]
    loader.set_epoch(1)
    iter(loader)  # an iterator that is never used takes no epoch
    assert list_ids(loader, 2) == epochs[1][:2]
    assert list_ids(loader) == epochs[2]


@pytest.mark.parametrize("batch_size", [100, 1000])
def test_a_look_at_a_batch_moves_nothing(io, batch_size):
    loader, twin = (io.Loader(batch_size=batch_size, shuffle_seed=0) for _ in range(2))
    before, expected = loader.state_dict(), list_ids(twin)
    assert list_ids(loader, 1) == list_ids(loader, 1) == expected[:1]
    assert loader.state_dict() == before
    kept = iter(loader)
    next(kept)
    assert list_ids(loader) == expected
    del kept
    assert loader.state_dict() == twin.state_dict()


def test_a_look_keeps_a_loaded_position_and_that_of_a_running_loop(io):
    loader, resumed = io.Loader(batch_size=100), io.Loader(batch_size=100)
    batches = iter(loader)
    list_ids(batches, 2)
    state = loader.state_dict()
    resumed.load_state_dict(state)
    next(iter(loader)), next(iter(resumed))
    assert loader.state_dict() == resumed.state_dict() == state
    assert list_ids(resumed) == list_ids(batches)
    assert list_ids(resumed) == list_ids(loader)


def test_an_unseeded_loader_takes_the_states_seed_and_set_epoch_keeps_its_position(io):
    loader = io.Loader(batch_size=100)
    list_ids(loader)
    batches = iter(loader)
    list_ids(batches, 2)
    resumed = io.Loader(batch_size=100)
    resumed.load_state_dict(loader.state_dict())
    assert resumed.state_dict() == loader.state_dict()
    resumed.set_epoch(1)
    assert list_ids(resumed) == list_ids(batches)
    assert (resumed.state_dict()["epoch"], resumed.state_dict()["step"]) == (2, 0)
    assert list_ids(resumed) == list_ids(loader)
    assert len(json.dumps(loader.state_dict())) < 500


def test_start_batch_applies_once(io):
    loader = io.Loader(batch_size=100, shuffle_seed=0, start_batch=4)
    assert [len(list_ids(loader)) for _ in range(2)] == [2, 6]


def test_an_iteration_of_several_or_endless_epochs(io):
    two = io.Loader(batch_size=256, num_epochs=2)
    assert (len(two), [len(ids) for ids in list_ids(two)]) == (6, [256, 256, 88] * 2)
    endless = io.Loader(batch_size=256, num_epochs=None)
    batches = iter(endless)
    list_ids(batches, 7)
    resumed = io.Loader(batch_size=256, num_epochs=None)
    resumed.load_state_dict(endless.state_dict())
    assert list_ids(resumed, 5) == list_ids(batches, 5)
    with pytest.raises(TypeError, match="no length"):
        len(endless)
    with pytest.raises(tl.DataError, match="too few rows"):
        list_ids(io.Loader(num_epochs=None, drop_final_batch=True))


def test_a_state_holds_after_the_files_are_moved(io, tmp_path):
    loader = io.Loader(batch_size=100)
    batches = iter(loader)
    next(batches)
    shutil.copytree(tmp_path / "rows", tmp_path / "copy", copy_function=shutil.copy)
    moved = tl.open(tmp_path / "copy", SCHEMA)
    moved.SaveRowCounts()
    resumed = tl.open(tmp_path / "copy", SCHEMA).Loader(batch_size=100, num_threads=1)
    resumed.load_state_dict(loader.state_dict())
    assert list_ids(resumed) == list_ids(batches)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"batch_size": 20}, r"global_batch_size was 16, not 20 \(on 1 rank, pass batch_size=16"),
        ({"batch_size": 5, "num_shards": 3}, "3 ranks cannot share 16 rows evenly"),
        ({"shuffle_seed": 2}, "shuffle_seed was 1, not 2"),
        ({"shuffle": False}, "shuffle was True, not False"),
        ({"drop_final_batch": True}, "drop_final_batch was False, not True"),
    ],
)
def test_a_state_from_other_options_is_refused(io, options, words):
    state = io.Loader(batch_size=16, shuffle_seed=1).state_dict()
    with pytest.raises(ValueError, match=words):
        io.Loader(**{"batch_size": 16, "shuffle_seed": 1} | options).load_state_dict(state)


def test_a_state_from_other_data_is_refused(io, tmp_path):
    state = io.Loader().state_dict()
    for other, words in [
        (
            write_rows(tmp_path / "more", "gzip", [601]),
            "the files changed; it had 600 rows, not 601",
        ),
        (write_rows(tmp_path / "other", "gzip", first=1), "the files changed"),
        (io.Filter(pc.field("id") >= 1), "the filters"),
    ]:
        with pytest.raises(ValueError, match=words):
            other.Loader().load_state_dict(state)
    for broken, words in [
        ({}, "not what"),
        ({"version": 3}, "upgrade"),
        (state | {"step": -1}, "-1"),
    ]:
        with pytest.raises(ValueError, match=words):
            io.Loader().load_state_dict(broken)


def test_labels_errors_and_no_thread_left(io, tmp_path):
    before = threading.active_count()
    features, label = next(iter(io.Loader(batch_size=4, label_key="fare")))
    assert (list(features), label.shape) == (["id", "pay"], (4, 1))
    assert threading.active_count() == before
    path = write_tfrecord(tmp_path / "bad", [example(id=0, fare=1.0, pay=""), example(id="x")])
    with pytest.raises(tl.DataError, match='bad, record 1: feature "id"'):
        list(tl.open(path, SCHEMA).Loader())
    with pytest.raises(ValueError, match='unknown framework "tf"'):
        io.Loader(framework="tf")


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("stage", ["reading", "decoding"])
def test_stats_say_what_the_trainer_waited_on(io, monkeypatch, stage, threads):
    clock = [0.0]

    def take_a_minute(batch):
        threading.Event().wait(0.05)  # until the consumer waits
        clock[0] += 60
        return [True] * len(batch)

    io = io.Filter(take_a_minute) if stage == "reading" else io.WithColumns({"x": take_a_minute})
    monkeypatch.setattr("time.perf_counter", lambda: clock[0])
    loader = io.Loader(num_threads=threads)
    list(iter(loader))
    stats = loader.stats()
    assert stats["batches"] == 1 and stats[f"{stage}_seconds"] == stats["wait_seconds"] >= 60


MEASURE = """
import resource, sys
import tfxio_lite as tl

io = tl.open(sys.argv[1], sys.argv[2])
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
rows = sum(len(batch["id"]) for batch in io.Loader(batch_size=64, shuffle_buffer_bytes=2**25))
print(rows, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) // 1024)
print("tensorflow" in sys.modules or "torch" in sys.modules)
"""


def test_memory_does_not_grow_with_the_data(tmp_path):
    record = example(id=0, fare=0.0, pay=bytes(20_000))
    write_tfrecord(tmp_path / "rows" / "0", [record] * 1000)
    for copy in range(1, 40):
        (tmp_path / "rows" / str(copy)).hardlink_to(tmp_path / "rows" / "0")
    (tmp_path / "schema").write_text(str(SCHEMA))
    rows, megabytes, heavy = run_python(MEASURE, tmp_path / "rows", tmp_path / "schema").split()
    assert (rows, heavy) == ("40000", "False") and int(megabytes) < 32 + 64 * 1.5 + 32 + 64
