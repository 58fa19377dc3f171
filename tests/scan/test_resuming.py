"""Every output goes on from a position, and refuses one exactly if its rows differ."""

import gzip
import json
import os
import shutil

import pyarrow.compute as pc
import pytest
import tensorflow as tf

import tfxio_lite as tl

from support.layouts import (
    TORCH_OUTPUTS,
    count_up,
    join,
    list_ids,
    open_files,
    serialize,
    write_files,
)

OPTIONS = {"batch_size": 25, "shuffle": True, "shuffle_seed": 4}
REFUSED = (ValueError, tf.errors.InvalidArgumentError)


def stop_and_resume(output, first, second, steps, folder, options, changed=None):
    """Returns the batches of one source up to a step, and those that another goes on with."""
    before = getattr(first, output.removesuffix(".tf_dataset"))(**options)
    read = getattr(second, output.removesuffix(".tf_dataset"))
    options = options | (changed or {})
    if output in ("RecordBatches", "NumpyBatches"):
        return list_ids(before, steps), list_ids(read(**options, start_batch=steps))
    after = read(**options)
    if output.endswith(".tf_dataset"):
        before, after = before.tf_dataset(), after.tf_dataset()
    batches = iter(before)
    head = list_ids(batches, steps)
    if output in ("Loader", "TorchDataset"):
        after.load_state_dict(json.loads(json.dumps(before.state_dict())))
        return head, list_ids(after)
    path = tf.train.Checkpoint(batches=batches).write(str(folder / "checkpoint"))
    restored = iter(after)
    tf.train.Checkpoint(batches=restored).read(path)
    return head, list_ids(restored)


WITH_STATE = ["Loader", "Loader.tf_dataset", "TFDataset", *TORCH_OUTPUTS]
with_state = pytest.mark.parametrize("output", WITH_STATE)


@pytest.mark.parametrize("output", ["RecordBatches", "NumpyBatches", *WITH_STATE])
@pytest.mark.parametrize(
    ("layout", "sizes", "more"),
    [
        ("tfrecord", [300, 0, 400], {"shuffle": False}),
        ("tfrecord", [300, 0, 400], {}),
        ("tfrecord", [700], {"shuffle_buffer_bytes": 20_000, "num_epochs": 2}),
        ("tfrecord.gz", [14] * 50, {"shuffle_buffer_bytes": 20_000}),
        ("csv.gz", [700], {"shuffle_buffer_bytes": 20_000, "num_shards": 2, "shard_index": 1}),
        ("mix", [350], {"shuffle_buffer_bytes": 20_000}),
    ],
)
def test_every_output_goes_on_where_it_stopped(tmp_path, output, layout, sizes, more):
    def open_rows():
        layouts = ["parquet", "jsonl"] if layout == "mix" else [layout]
        parts = [open_files(tmp_path / name) for name in layouts]
        return tl.mix(parts, [2, 1]) if layout == "mix" else parts[0]

    for name in ["parquet", "jsonl"] if layout == "mix" else [layout]:
        write_files(tmp_path / name, name, count_up(sizes, 1000 * (name == "jsonl")))
    options = OPTIONS | more
    whole = list_ids(getattr(open_rows(), output.removesuffix(".tf_dataset"))(**options))
    head, rest = stop_and_resume(output, open_rows(), open_rows(), 9, tmp_path, options)
    assert (head, rest) == (whole[:9], whole[9:]) and rest


@pytest.fixture
def folder(tmp_path):
    return write_files(tmp_path / "rows", "tfrecord", count_up([60] * 16, 1000))


def is_even(batch):
    return batch["id"].flatten().to_numpy() % 2 == 0


def is_odd(batch):
    return batch["id"].flatten().to_numpy() % 2 != 0


@with_state
@pytest.mark.parametrize("shuffle", [False, True])
def test_a_position_is_refused_if_other_rows_are_kept(folder, tmp_path, output, shuffle):
    io, options = open_files(folder), OPTIONS | {"shuffle": shuffle}
    with pytest.raises(REFUSED, match="filters"):
        stop_and_resume(output, io.Filter(is_even), io.Filter(is_odd), 2, tmp_path, options)


@with_state
def test_a_position_is_refused_if_one_row_of_one_file_changed(folder, tmp_path, output):
    other = shutil.copytree(folder, tmp_path / "other")
    path = other / "part-005.tfrecord"
    ids, size = [*range(1300, 1330), 1331, 1330, *range(1332, 1360)], path.stat().st_size
    path.write_bytes(serialize("tfrecord", ids, 100))
    assert path.stat().st_size == size
    with pytest.raises(REFUSED, match="the files"):
        stop_and_resume(output, open_files(folder), open_files(other), 2, tmp_path, OPTIONS)


@with_state
def test_a_position_holds_for_the_same_rows_however_they_are_named(folder, tmp_path, output):
    first = open_files(folder).Filter(is_even)
    moved = shutil.copytree(folder, tmp_path / "moved", copy_function=shutil.copy)
    os.rename(moved / "part-015.tfrecord", moved / "the-last")
    second = open_files(moved).Filter(pc.bit_wise_and(pc.field("id"), 1) == 0)
    second = second.WithColumns({"twice": pc.field("id") * 2})
    if output in ("TFDataset", "Loader.tf_dataset"):  # whose checkpoints hold prefetched batches
        second = second.Project(["id", "pad"])
    head, rest = stop_and_resume(output, first, second, 2, tmp_path, OPTIONS)
    assert sorted(join(head + rest)) == list(range(1000, 1960, 2))


@pytest.mark.parametrize("output", ["Loader", *TORCH_OUTPUTS])
def test_a_state_brings_its_geometry_for_the_rest_of_its_epoch(folder, tmp_path, output):
    io, options = open_files(folder), OPTIONS | {"shuffle_buffer_bytes": 9000}
    changed = {"shuffle_buffer_bytes": 2**28}
    head, rest = stop_and_resume(output, io, io, 7, tmp_path, options, changed)
    assert head + rest == list_ids(getattr(io, output)(**options))


def test_the_epoch_after_a_loaded_one_has_the_loaders_own_geometry(folder):
    io = open_files(folder)
    resumed, unbroken = io.Loader(**OPTIONS), io.Loader(**OPTIONS)
    resumed.load_state_dict(io.Loader(**OPTIONS, shuffle_buffer_bytes=9000).state_dict())
    assert list_ids(resumed) != list_ids(unbroken)
    assert list_ids(resumed) == list_ids(unbroken)


@pytest.mark.skipif(not TORCH_OUTPUTS, reason="needs PyTorch")
def test_a_sampled_filter_is_compared_beside_a_function(tmp_path):
    io = open_files(write_files(tmp_path / "rows", "tfrecord.gz", count_up([10] * 40)))
    first, second = (io.Filter(is_even).Filter(pc.field("id") != i) for i in (10, 12))
    with pytest.raises(ValueError, match="filters"):
        stop_and_resume("TorchDataset", first, second, 2, tmp_path, OPTIONS | {"shuffle": False})


def test_a_change_inside_a_compressed_file_is_seen(tmp_path):
    ids = list(range(1000, 1400))
    for name, order in ("a", ids), ("b", [*ids[:200], 1201, 1200, *ids[202:]]):
        (tmp_path / name).mkdir()
        members = (gzip.compress(serialize("tfrecord", [i], 100), 0, mtime=0) for i in order)
        (tmp_path / name / "rows.gz").write_bytes(b"".join(members))
    sources = open_files(tmp_path / "a"), open_files(tmp_path / "b")
    with pytest.raises(ValueError, match="the files"):
        stop_and_resume("Loader", *sources, 2, tmp_path, OPTIONS)


@pytest.mark.parametrize(
    "change",
    [{"rule": "newer"}, {"num_streams": 3}, {"window_bytes": -1}, {"check": 0}, {"block_bytes": 0}],
)
def test_a_state_with_a_damaged_geometry_is_refused(folder, change):
    loader = open_files(folder).Loader(**OPTIONS, shuffle_buffer_bytes=9000)
    state = loader.state_dict()
    with pytest.raises(ValueError, match=r"damaged|other sizes"):
        loader.load_state_dict(state | {"geometry": [state["geometry"][0] | change]})
