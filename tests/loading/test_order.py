"""Each global step holds the same rows on any number of ranks, from any position."""

import gzip
import itertools
import json
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfxio_lite as tl
from tfxio_lite.formats.parquet.parquet_format import ParquetFormat

from support.records import example, frame
from support.shaped import FORMATS, write_rows


def list_ids(batches):
    return [batch["id"].ravel().tolist() for batch in batches]


def join(lists):
    return [item for items in lists for item in items]


def make_ranks(io, count, size, **options):
    return [
        io.Loader(batch_size=size // count, num_shards=count, shard_index=rank, **options)
        for rank in range(count)
    ]


def list_steps(ranks):
    return [join(batches) for batches in zip(*map(list_ids, ranks), strict=True)]


SIZES = st.lists(st.integers(0, 400), min_size=1, max_size=5) | st.lists(
    st.integers(0, 12), min_size=20, max_size=90
)
OPTIONS = st.fixed_dictionaries(
    {"shuffle": st.sampled_from([True, True, False]), "drop_final_batch": st.booleans()},
    optional={"shuffle_buffer_bytes": st.sampled_from([1, 900, 6000]), "num_threads": st.just(1)},
)


@pytest.mark.slow
@settings(deadline=None, max_examples=40)
@given(
    format=st.sampled_from(FORMATS),
    sizes=SIZES.filter(any),
    shape=st.sampled_from(["plain", "filtered", "mixed"]),
    counts=st.tuples(*[st.sampled_from([1, 2, 3, 4, 6, 8])] * 2),
    size=st.sampled_from([24, 48, 120]),
    options=OPTIONS,
    position=st.floats(0, 1),
)
def test_steps_do_not_depend_on_the_ranks_or_on_a_resume(
    tmp_path_factory, format, sizes, shape, counts, size, options, position
):
    folder = tmp_path_factory.mktemp("rows")
    io, expected = write_rows(folder / "a", format, sizes, group=9), range(sum(sizes))
    if shape == "filtered":
        io, expected = io.Filter(pc.field("pay") != "card"), [i for i in expected if i % 3 != 1]
    if shape == "mixed":
        io = tl.mix([io, write_rows(folder / "b", "parquet", [37], 10_000, group=4)], [2, 1])
        expected = [row for (row,) in io.ToTable()["id"].to_pylist()]
    options |= {"shuffle_seed": 7}
    # test_last_steps.py has the epochs whose last step has fewer rows than ranks.
    options["drop_final_batch"] |= 0 < len(expected) % size < max(counts)

    (alone,) = make_ranks(io, 1, size, **options)
    first, second = list_ids(alone), list_ids(alone)
    assert len(first) == len(alone)
    assert {len(step) for step in first[:-1]} <= {size}
    lost = Counter(expected)
    lost.subtract(join(first))
    assert min(lost.values(), default=0) >= 0
    assert lost.total() == (len(expected) % size if options["drop_final_batch"] else 0)

    before, after = (make_ranks(io, count, size, **options) for count in counts)
    done = round(position * len(first))
    iterators = list(map(iter, before))
    head = list_steps(itertools.islice(batches, done) for batches in iterators)
    (state,) = {json.dumps(rank.state_dict()) for rank in before}
    for rank in after:
        rank.load_state_dict(json.loads(state))
    assert (head, list_steps(after)) == (first[:done], first[done:])
    assert list_steps(after) == second


def write_sorted(folder, layout, rows=300):
    labels = np.repeat(np.arange(100), rows)
    if layout == "parquet":
        pq.write_table(pa.table({"id": labels}), folder / "f", row_group_size=rows)
    elif layout == "one row group":
        pq.write_table(pa.table({"id": labels}), folder / "f")
    else:
        classes = [frame(example(id=label)) * rows for label in range(100)]
        if layout == "gzip":
            for label, content in enumerate(classes):
                (folder / f"{label:03}").write_bytes(gzip.compress(content))
        else:
            pack = gzip.compress if layout == "one gzip" else bytes
            (folder / "f").write_bytes(pack(b"".join(classes)))
    return tl.open(folder, "infer")


@pytest.mark.parametrize("layout", ["plain", "parquet", "gzip", "one gzip", "one row group"])
def test_sorted_data_is_shuffled_well(tmp_path, layout):
    loader = write_sorted(tmp_path, layout, rows=2000).Loader(batch_size=256, shuffle_seed=0)
    assert min(len(np.unique(batch["id"])) for batch in list(loader)[:-1]) >= 50


def test_each_epoch_and_each_seed_has_its_own_order(tmp_path):
    io = write_rows(tmp_path, "tfrecord")
    loader = io.Loader(shuffle_seed=1)
    orders = [list_ids(loader)[0] for _ in range(3)] + list_ids(io.Loader(shuffle_seed=2))
    assert len({tuple(order) for order in orders}) == 4
    assert list_ids(io.Loader(shuffle=False)) == [[*range(600)]]


def test_a_rank_decodes_only_its_own_rows_and_none_that_it_passes_over(tmp_path):
    decoded = []

    def spy(batch):
        decoded.extend(batch["id"].flatten().to_pylist())
        return batch["id"]

    io = write_rows(tmp_path, "gzip").WithColumns({"copy": spy})
    decoded.clear()
    loader = io.Loader(batch_size=8, num_shards=3, shard_index=1, shuffle_seed=0, start_batch=9)
    handed_out = join(list_ids(loader))
    assert len(handed_out) == 128 and sorted(handed_out) == sorted(decoded)


def test_ranks_together_read_little_more_than_the_files(tmp_path, monkeypatch):
    io = write_rows(tmp_path, "parquet", [6400], group=5)
    read, original = [], ParquetFormat.read_with_threads

    def spy(self, fragment, *arguments):
        read.append(fragment.num_rows)
        return original(self, fragment, *arguments)

    monkeypatch.setattr(ParquetFormat, "read_with_threads", spy)
    list_steps(make_ranks(io, 8, 256, shuffle_buffer_bytes=2**16))
    assert 6400 <= sum(read) <= 6400 * 1.2


def test_every_step_of_a_mix_holds_the_shares(tmp_path):
    a, b = write_rows(tmp_path / "a", "gzip"), write_rows(tmp_path / "b", "csv", [11], 1000)
    steps = list_steps(make_ranks(tl.mix([a, b], [3, 1]), 2, 16))
    assert {sum(i >= 1000 for i in step) for step in steps} == {4}
