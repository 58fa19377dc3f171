"""Shuffling, shards and resuming, through the public outputs."""

import functools
import gzip
import itertools
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfxio_lite as tl

from support.records import example, frame, schema_of, write_tfrecord

FORMS = ["plain", "gzip", "parquet"]
SCHEMA = schema_of({"id": "INT", "pad": "BYTES"})
UNDECODABLE = b"\x0a\x7f" + bytes(8)

every_form = pytest.mark.parametrize("form", FORMS)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=20)
file_sizes = st.lists(st.sampled_from([0, 0, 1, 2, 3, 7, 16, 41]), min_size=1, max_size=11) | (
    st.lists(st.sampled_from([0, 1, 3, 7]), min_size=45, max_size=60)  # not counted to start
)
reads = st.fixed_dictionaries(
    {
        "batch_size": st.integers(1, 12),
        "num_epochs": st.integers(1, 3),
        "shuffle": st.sampled_from([True, True, False]),
        "shuffle_buffer_size": st.sampled_from([1, 2, 5, 16, 37, 10_000]),
        "shuffle_buffer_bytes": st.sampled_from([1, 150, 900, 2**28]),
        "shuffle_seed": st.integers(-(2**64), 2**64),
        "num_threads": st.integers(1, 3),
    }
)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """Opens, afresh, files of the given sizes whose rows are numbered from 0."""

    @functools.cache
    def write(form, sizes, pad):
        folder = tmp_path_factory.mktemp(form)
        for index, end in enumerate(itertools.accumulate(sizes)):
            path, ids = folder / f"part-{index:02}", range(end - sizes[index], end)
            pads = [b"x" * (pad + i * i % 29) for i in ids]
            if form == "parquet":
                columns = {"id": pa.array(ids, pa.int64()), "pad": pa.array(pads, pa.binary())}
                pq.write_table(pa.table(columns), path, row_group_size=15)
            else:
                data = b"".join(frame(example(id=i, pad=p)) for i, p in zip(ids, pads, strict=True))
                path.write_bytes(gzip.compress(data, mtime=0) if form == "gzip" else data)
        return str(folder)

    def open_files(form, sizes, pad=0):
        kind = "parquet" if form == "parquet" else "example"
        return tl.open(write(form, tuple(sizes), pad), SCHEMA, format=kind)

    return open_files


def batches_of(io, limit=None, **options):
    batches = itertools.islice(io.RecordBatches(**options), limit)
    return [batch["id"].flatten().to_pylist() for batch in batches]


def ids_of(io, **options):
    return [i for batch in batches_of(io, **options) for i in batch]


@every_form
@seeded
@given(sizes=file_sizes, options=reads)
def test_each_epoch_holds_every_row_once_in_whole_batches(source, form, sizes, options):
    io, rows, size = source(form, sizes), sum(sizes), options["batch_size"]
    batches = batches_of(io, **options)
    ids = [i for batch in batches for i in batch]
    assert len(ids) == rows * options["num_epochs"]
    for epoch in range(options["num_epochs"]):
        part = ids[epoch * rows : (epoch + 1) * rows]
        assert (sorted(part) if options["shuffle"] else part) == list(range(rows))
    assert batches == [ids[at : at + size] for at in range(0, len(ids), size)]
    assert batches_of(io, **options, drop_final_batch=True) == batches[: len(ids) // size]


@pytest.mark.slow
@every_form
@seeded
@given(sizes=file_sizes, options=reads)
def test_order_ignores_threads_and_known_counts(source, form, sizes, options):
    counted = source(form, sizes)
    assert counted.NumRows() == sum(sizes)
    other = options | {"num_threads": options["num_threads"] % 3 + 1}
    assert ids_of(counted, **other) == ids_of(source(form, sizes), **options)


@pytest.mark.slow
@every_form
@seeded
@given(sizes=file_sizes, options=reads, count=st.integers(2, 6))
def test_shards_hold_every_row_even_without_a_shared_seed(source, form, sizes, options, count):
    options |= {"num_shards": count}
    shards = [
        ids_of(source(form, sizes), **options | {"shard_index": index, "shuffle_seed": index})
        for index in range(count)
    ]
    assert Counter(itertools.chain(*shards)) == dict.fromkeys(
        range(sum(sizes)), options["num_epochs"]
    )
    assert sum(len(set(shard)) for shard in shards) == sum(sizes)


@pytest.mark.slow
@every_form
@seeded
@given(sizes=file_sizes, options=reads, count=st.integers(2, 6))
def test_shards_that_drop_the_final_batch_are_equally_long(source, form, sizes, options, count):
    io, size = source(form, sizes), options["batch_size"]
    options |= {"num_shards": count, "drop_final_batch": True}
    shards = [batches_of(io, **options, shard_index=index) for index in range(count)]
    expected = [size] * (sum(sizes) // count * options["num_epochs"] // size)
    assert [list(map(len, shard)) for shard in shards] == [expected] * count
    owned = [set(itertools.chain(*shard)) for shard in shards]
    assert sum(map(len, owned)) == len(set().union(*owned))


@pytest.mark.slow
@every_form
@settings(seeded, max_examples=40)
@given(sizes=file_sizes, options=reads, count=st.integers(1, 3), data=st.data())
def test_start_batch_gives_exactly_what_follows(source, form, sizes, options, count, data):
    options |= {
        "num_shards": count,
        "shard_index": data.draw(st.integers(0, count - 1)),
        "drop_final_batch": data.draw(st.booleans()),
    }
    whole = batches_of(source(form, sizes), **options)
    start = data.draw(st.integers(0, len(whole) + 2))
    assert batches_of(source(form, sizes), **options, start_batch=start) == whole[start:]


@every_form
@pytest.mark.parametrize("buffer_bytes", [400, 2**28])
def test_an_endless_read_resumes_at_every_batch(source, form, buffer_bytes):
    io = source(form, [16, 0, 3, 7, 1, 2, 21])
    options = {"batch_size": 5, "num_epochs": None, "shuffle": True, "shuffle_seed": 1}
    options |= {"shuffle_buffer_size": 13, "shuffle_buffer_bytes": buffer_bytes}
    whole = batches_of(io, 25, **options)
    for start in range(22):
        assert batches_of(io, 3, **options, start_batch=start) == whole[start : start + 3]
    assert len(batches_of(io, 1, **options, start_batch=10**12)) == 1


@pytest.mark.parametrize("form", ["plain", "gzip"])
def test_resuming_is_exact_in_files_of_many_read_blocks(source, form):
    options = {"batch_size": 10, "shuffle": True, "shuffle_seed": 3, "num_shards": 2}
    options |= {"shard_index": 1, "shuffle_buffer_size": 64, "shuffle_buffer_bytes": 2**21}
    whole = batches_of(source(form, [350, 100], 50_000), **options)
    for start in (1, 9, 17):
        io = source(form, [350, 100], 50_000)
        assert batches_of(io, **options, start_batch=start) == whole[start:]


@every_form
def test_epochs_seeds_and_unseeded_reads_all_differ(source, form):
    io = source(form, [41])
    orders = [
        tuple(epoch)
        for seed in (0, 1, 2, None, None)
        for epoch in batches_of(io, batch_size=41, num_epochs=3, shuffle=True, shuffle_seed=seed)
    ]
    assert len(set(orders)) == 15


@pytest.mark.parametrize("form", ["plain", "parquet"])
def test_every_batch_mixes_files_that_are_larger_than_the_buffer(tmp_path, form):
    for label in range(8):
        path = tmp_path / f"part-{label}"
        if form == "parquet":
            pq.write_table(pa.table({"id": [label] * 12_000}), path)
        else:
            path.write_bytes(frame(example(id=label)) * 12_000)
    batches = batches_of(tl.open(str(tmp_path)), batch_size=64, shuffle=True, shuffle_seed=0)
    assert len(batches) == 1500
    assert min(len(set(batch)) for batch in batches) >= 6


@pytest.mark.parametrize("form", ["plain", "gzip"])
@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(
    "part",
    [
        {"start_batch": 7},
        {"num_shards": 3, "shard_index": 1},
        {"num_shards": 2, "start_batch": 2, "drop_final_batch": True},
    ],
)
def test_rows_that_are_not_returned_are_not_decoded(tmp_path, form, shuffle, part):
    def write(keep):
        records = [example(id=i) if i in keep else UNDECODABLE for i in range(60)]
        data = b"".join(map(frame, records))
        (tmp_path / "data").write_bytes(gzip.compress(data) if form == "gzip" else data)
        return tl.open(str(tmp_path), SCHEMA, format="example")

    options = {"batch_size": 4, "shuffle": shuffle, "shuffle_seed": 0, "shuffle_buffer_size": 25}
    expected = ids_of(write(range(60)), **options, **part)
    damaged = write(expected)
    assert ids_of(damaged, **options, **part) == expected
    assert damaged.NumRows() == 60
    with pytest.raises(tl.DataError):
        ids_of(damaged, **options)


def test_an_error_in_a_shuffled_read_names_the_file_and_record(tmp_path):
    write_tfrecord(tmp_path / "a", [example(id=0)] * 30)
    write_tfrecord(tmp_path / "b", [example(id=0)] * 17 + [UNDECODABLE, example(id=0)])
    with pytest.raises(tl.DataError) as caught:
        ids_of(tl.open(str(tmp_path), SCHEMA, format="example"), batch_size=4, shuffle=True)
    assert (caught.value.file, caught.value.record) == (str(tmp_path / "b"), 17)


@every_form
@pytest.mark.parametrize("options", [{}, {"shuffle": True}, {"start_batch": 3, "num_threads": 1}])
def test_endless_epochs_over_no_rows_are_an_error(source, form, options):
    assert batches_of(source(form, [0, 0]), num_epochs=10**12, **options) == []
    with pytest.raises(tl.DataError, match="no rows, so endless"):
        batches_of(source(form, [0, 0]), num_epochs=None, **options)
    with pytest.raises(tl.DataError, match="no rows in shard 0"):
        batches_of(source(form, [1]), num_epochs=None, num_shards=2, **options)
