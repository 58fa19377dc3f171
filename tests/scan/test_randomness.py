"""A row's pixels and random numbers depend on the seed, the epoch and its origin, and no more."""

import json
import os
import signal
import subprocess
import sys
import zlib

import numpy as np
import pyarrow as pa
import pytest

import tfxio_lite as tl

from support.images import encode, make_picture
from support.records import example, write_tfrecord

NUM_ROWS = 48


def open_images(folder):
    io = tl.open(folder, "infer").WithTensors(
        {"x": tl.image("x", (8, 8), crop="random", flip=True)}
    )
    return io.Map(lambda row, rng: {**row, "noise": rng.random()})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, data = tmp_path_factory.mktemp("images"), encode(make_picture(), "JPEG")
    for name, ids in ("a", range(30)), ("b", range(30, NUM_ROWS)), ("c", []):
        write_tfrecord(folder / f"{name}.tfrecord", [example(x=data, id=id) for id in ids])
    return folder


def list_rows(batches):
    return [
        (int(id[0]), zlib.crc32(pixels.tobytes()), float(noise))
        for batch in batches
        for id, pixels, noise in zip(
            *(np.asarray(batch[n]) for n in ("id", "x", "noise")), strict=True
        )
    ]


@pytest.fixture(scope="module")
def epochs(folder):
    loader = open_images(folder).Loader(batch_size=8, shuffle_seed=3)
    return [sorted(list_rows(loader)) for _ in range(3)]


def test_each_row_epoch_and_seed_has_its_own(folder, epochs):
    other = list_rows(open_images(folder).Loader(batch_size=8, shuffle_seed=4))
    rows = [row for epoch in (*epochs, other) for row in epoch]
    assert len({noise for _, _, noise in rows}) == len(rows)
    assert len({pixels for _, pixels, _ in rows}) > 0.98 * len(rows)


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(
    "options",
    [{"num_threads": 1}, {"num_threads": 5, "batch_size": 7}, {"shuffle_buffer_bytes": 2**14}],
    ids=str,
)
def test_the_order_threads_and_shards_change_nothing(folder, epochs, shuffle, options):
    options = {"batch_size": 5, "shuffle_seed": 3, "num_epochs": 3, "shuffle": shuffle} | options
    io, expected = open_images(folder), sorted(row for epoch in epochs for row in epoch)
    whole = list_rows(io.NumpyBatches(**options))
    assert sorted(whole) == expected
    for make in io.NumpyBatches, io.Loader:
        shards = [make(num_shards=3, shard_index=index, **options) for index in range(3)]
        assert sorted(row for shard in shards for row in list_rows(shard)) == expected
    later = io.NumpyBatches(**options | {"batch_size": 1, "start_batch": NUM_ROWS})
    assert sorted(list_rows(later)) == sorted(epochs[1] + epochs[2])


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("output", ["TFDataset", "TorchDataset", "Loader"])
def test_each_iteration_is_the_next_epoch(folder, epochs, output, shuffle):
    pytest.importorskip("torch" if output == "TorchDataset" else "tensorflow")
    batches = getattr(open_images(folder), output)(batch_size=8, shuffle=shuffle, shuffle_seed=3)
    assert [sorted(list_rows(batches)) for _ in epochs] == epochs


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_row_that_a_mix_repeats_is_new_each_time_on_any_ranks(shuffle):
    sources = [tl.open(pa.table({"id": range(count)})) for count in (2, 40)]
    io = tl.mix(sources, [1, 1]).Map(lambda row, rng: {"noise": rng.random()})

    def list_noise(ranks):
        options = {"shuffle": shuffle, "shuffle_seed": 1, "num_shards": ranks}
        loaders = [io.Loader(batch_size=8 // ranks, shard_index=n, **options) for n in range(ranks)]
        return sorted(noise for loader in loaders for batch in loader for noise in batch["noise"])

    assert len(set(list_noise(1))) == 80
    assert list_noise(4) == list_noise(1)


def test_a_killed_job_resumes_on_other_ranks_with_the_same_pixels(folder, epochs):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, __file__, folder], capture_output=True, env=environment)
    assert done.returncode == -signal.SIGKILL, done.stderr
    state, seen = json.loads(done.stdout)
    rows = list(map(tuple, seen))
    for rank in range(4):
        loader = open_images(folder).Loader(batch_size=2, num_shards=4, shard_index=rank)
        loader.load_state_dict(state)
        rows += list_rows(loader)
    assert sorted(rows) == epochs[1]


if __name__ == "__main__":  # two ranks, which are killed in their second epoch
    options = {"batch_size": 4, "shuffle_seed": 3, "num_shards": 2}
    ranks = [open_images(sys.argv[1]).Loader(shard_index=rank, **options) for rank in range(2)]
    for loader in ranks:
        loader.set_epoch(1)
    iterators = list(map(iter, ranks))
    seen = list_rows(next(each) for _ in range(2) for each in iterators)
    print(json.dumps([ranks[0].state_dict(), seen]), flush=True)
    signal.raise_signal(signal.SIGKILL)
