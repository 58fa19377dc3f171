"""How well sorted rows are shuffled. `python -m benchmarks shuffling` trains on 1.2 GB of them."""

import functools
import itertools
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import tfxio_lite as tl

from support.layouts import (
    LAYOUTS,
    TORCH_OUTPUTS,
    count_up,
    join,
    list_ids,
    open_files,
    write_files,
)

ROWS = 24_000  # of about 430 bytes, or 10 MB
SMALL_BUFFER = {"shuffle": True, "shuffle_seed": 3, "shuffle_buffer_bytes": 2**21}


@pytest.fixture(scope="module")
def sorted_rows(tmp_path_factory):
    """Opens ascending ids. With `is_striped`, every file holds some of each part of them."""

    @functools.cache
    def write(layout, num_files, is_striped):
        striped = [range(file, ROWS, num_files) for file in range(num_files)]
        ids = striped if is_striped else count_up([ROWS // num_files] * num_files)
        return write_files(tmp_path_factory.mktemp("sorted"), layout, ids, 400)

    return lambda layout, files=1, is_striped=False: open_files(write(layout, files, is_striped))


def count_classes(ids, num_classes):
    return len({i * num_classes // ROWS for i in ids})


@pytest.mark.slow
@pytest.mark.parametrize(
    "files",
    [
        *((layout,) for layout in LAYOUTS),
        ("tfrecord.gz", 4),
        ("tfrecord.gz", 16, True),
        ("tfrecord.gz", 200),
        ("tfrecord.gz", 200, True),
        ("csv.gz", 60, True),
        ("parquet", 16, True),
    ],
    ids=str,
)
@pytest.mark.parametrize("output", ["Loader", "NumpyBatches"])
def test_every_stretch_of_an_epoch_has_all_classes(sorted_rows, files, output):
    ids = join(list_ids(getattr(sorted_rows(*files), output)(batch_size=200, **SMALL_BUFFER)))
    assert sorted(ids) == list(range(ROWS))
    for stretch in np.reshape(ids, (-1, 1000)):
        assert count_classes(stretch, 8) == 8
        assert abs(stretch.mean() / ROWS - 0.5) < 0.11


@pytest.mark.parametrize("layout", ["tfrecord", "tfrecord.gz", "parquet"])
@pytest.mark.parametrize("buffer_bytes", [2**21, 2**28])
def test_all_outputs_and_projections_have_one_order(sorted_rows, layout, buffer_bytes):
    io = sorted_rows(layout)
    options = {**SMALL_BUFFER, "batch_size": 500, "shuffle_buffer_bytes": buffer_bytes}
    expected = list_ids(io.Loader(**options))
    outputs = ["RecordBatches", "NumpyBatches", "TFDataset", "Loader"]
    for output in outputs + TORCH_OUTPUTS:
        assert list_ids(getattr(io.Project(["id"]), output)(**options)) == expected


@pytest.mark.parametrize("output", ["Loader", "RecordBatches"])
def test_rows_that_fit_get_a_uniform_permutation(output):
    io = tl.open(pa.table({"id": range(4)})).WithTensors({"id": tl.dense("id", [])})
    options = {"batch_size": 4, "num_epochs": 2400, "shuffle_buffer_size": 1, "shuffle_seed": 0}
    counts = Counter(map(tuple, list_ids(getattr(io, output)(shuffle=True, **options))))
    assert counts.keys() == set(itertools.permutations(range(4)))
    assert 60 < min(counts.values()) <= max(counts.values()) < 140


@pytest.mark.parametrize("output", ["Loader", "NumpyBatches"])
@pytest.mark.parametrize(("buffer_bytes", "fewest"), [(2**28, 80), (2**23, 50)])
def test_one_rank_of_eight_meets_most_classes(sorted_rows, output, buffer_bytes, fewest):
    options = {**SMALL_BUFFER, "shuffle_buffer_bytes": buffer_bytes, "batch_size": 256}
    read = getattr(sorted_rows("tfrecord"), output)
    batches = list_ids(read(num_shards=8, shard_index=5, **options))
    assert min(count_classes(batch, 100) for batch in batches[:-1]) >= fewest
    assert count_classes(join(batches), 100) >= 95


@pytest.mark.parametrize("output", ["NumpyBatches", *TORCH_OUTPUTS])
def test_a_shard_of_many_compressed_files_meets_most_classes(sorted_rows, output):
    io, shards = sorted_rows("tfrecord.gz", 200), []
    io.NumRows()
    for shard in range(8):
        batches = getattr(io, output)(num_shards=8, shard_index=shard, **SMALL_BUFFER)
        shards.append(list_ids(batches))
        assert count_classes(join(shards[-1]), 10) == 10
        assert output == "NumpyBatches" or len(batches) == len(shards[-1])
    assert sorted(join(join(shards))) == list(range(ROWS))


def test_one_block_gives_a_rank_other_rows_in_each_epoch(sorted_rows):
    loader = sorted_rows("tfrecord.zst").Loader(num_shards=8, shard_index=1, **SMALL_BUFFER)
    assert count_classes(join(join(list_ids(loader) for _ in range(4))), 100) > 25


@pytest.mark.parametrize("output", ["Loader", "NumpyBatches"])
def test_kept_rows_that_fit_get_a_uniform_permutation_from_many_files(sorted_rows, output):
    io = sorted_rows("tfrecord.gz", 200).Filter(pc.bit_wise_and(pc.field("id"), 15) == 0)
    (first,) = list_ids(getattr(io, output)(batch_size=300, **SMALL_BUFFER), 1)
    assert count_classes(first, 200) > 140


def test_files_without_rows_do_not_change_how_well_the_others_are_shuffled(tmp_path):
    sizes = [0 if file in (0, 30, 60) else 400 for file in range(61)]
    io = open_files(write_files(tmp_path, "csv.gz", count_up(sizes), 400))
    ids = join(list_ids(io.NumpyBatches(**SMALL_BUFFER)))
    assert all(count_classes(stretch, 8) >= 7 for stretch in np.reshape(ids, (-1, 800)))


def test_the_default_of_tfx_bsl_shuffles_as_ours_does(sorted_rows):
    io = sorted_rows("tfrecord.gz")
    options = tl.RecordBatchesOptions(batch_size=500, num_epochs=1, shuffle_seed=3)
    assert list_ids(io.RecordBatches(options)) == list_ids(
        io.Loader(batch_size=500, shuffle_seed=3)
    )


def test_a_larger_shuffle_buffer_size_widens_the_windows(sorted_rows):
    def measure_window(rows):
        loader = sorted_rows("tfrecord").Loader(shuffle_buffer_size=rows, **SMALL_BUFFER)
        return loader.state_dict()["geometry"][0]["window_bytes"]

    assert [measure_window(1), measure_window(10**9)] == [2**20, 2**21]


@pytest.mark.parametrize("shuffle", [False, True])
def test_every_rank_gets_every_source_of_a_mix_at_one_row_a_step(tmp_path, shuffle):
    folders = [write_files(tmp_path / str(n), "csv", count_up([80], 100 * n)) for n in range(4)]
    io = tl.mix(list(map(open_files, folders)), [1] * 4)
    for rank in range(4):
        loader = io.Loader(batch_size=1, num_shards=4, shard_index=rank, shuffle=shuffle)
        counts = Counter(i // 100 for i in join(list_ids(loader)))
        assert len(counts) == 4 and min(counts.values()) >= 10


def test_the_part_of_a_source_that_repeats_is_spread_over_the_epoch(tmp_path):
    small = open_files(write_files(tmp_path / "a", "tfrecord", count_up([2000])))
    large = open_files(write_files(tmp_path / "b", "tfrecord", count_up([3000], 5000)))
    ids = join(list_ids(tl.mix([small, large], [1, 1]).Loader(shuffle_seed=0)))
    assert max(i for i in ids[-500:] if i < 5000) > 1900


@pytest.mark.slow
@settings(deadline=None, max_examples=60, derandomize=True, database=None)
@given(
    layout=st.sampled_from(LAYOUTS),
    sizes=st.lists(st.integers(0, 500), min_size=1, max_size=4)
    | st.lists(st.integers(0, 30), min_size=36, max_size=44),
    buffer_bytes=st.sampled_from([1, 3000, 40_000, 2**19, 2**28]),
    is_filtered=st.booleans(),
    is_skewed=st.booleans(),
    num_shards=st.sampled_from([1, 2, 3, 8]),
    output=st.sampled_from(["Loader", "NumpyBatches"]),
    place=st.floats(0, 1),
)
def test_each_row_comes_once_from_any_shard_and_position(
    tmp_path_factory, layout, sizes, buffer_bytes, is_filtered, is_skewed, num_shards, output, place
):
    size = (lambda i: 3000 if i % 400 > 300 else 4) if is_skewed else 700
    folder = write_files(tmp_path_factory.mktemp("rows"), layout, count_up([*sizes, 1]), size)
    expected = [i for i in range(sum(sizes) + 1) if i % 3 != 1 or not is_filtered]
    assume(output != "Loader" or len(expected) >= num_shards)  # it refuses fewer rows than ranks

    def read(shard, **more):
        io = open_files(folder)
        io = io.Filter(pc.field("id").isin(expected)) if is_filtered else io
        options = {"batch_size": 12, "shuffle": True, "shuffle_seed": 1, "num_epochs": 2, **more}
        options |= {"num_shards": num_shards, "shard_index": shard}
        return list_ids(getattr(io, output)(shuffle_buffer_bytes=buffer_bytes, **options))

    shards = list(map(read, range(num_shards)))
    assert sorted(join(join(shards))) == sorted(expected * 2)
    start = round(place * len(shards[-1]))
    assert read(num_shards - 1, start_batch=start, num_threads=1) == shards[-1][start:]
