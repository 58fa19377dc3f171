"""Every batch of a mix holds its shares, and it shuffles, shards and resumes like any source."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfxio_lite as tl
from tfxio_lite.scan.shares import Schedule
from tfxio_lite.testing import check_tfxio

from support.records import example, ids, schema_of, write_tfrecord
from support.shaped import SCHEMA, column, list_batches, make_rows, write_rows

WEIGHTS = [0.5, 0.3, 0.2]


@pytest.fixture
def sources(tmp_path):
    return [
        write_rows(tmp_path / "a", "gzip", [100, 200]),
        write_rows(tmp_path / "b", "parquet", [150], first=1000),
        write_rows(tmp_path / "c", "csv", [7], first=2000),
    ]


@pytest.mark.parametrize("size", [1, 10, 32, 77])
@pytest.mark.parametrize("options", [{}, {"shuffle": True, "num_epochs": 3}])
def test_every_batch_holds_the_shares_within_a_row(sources, size, options):
    for batch in list_batches(tl.mix(sources, WEIGHTS), batch_size=size, **options):
        counts = np.bincount(np.array(batch) // 1000, minlength=3)
        assert (abs(counts - np.array(WEIGHTS) * len(batch)) < 1).all()


def test_an_epoch_has_every_row_and_small_sources_repeat_evenly(sources):
    mixed = tl.mix(sources, WEIGHTS)
    seen = Counter(ids(mixed, shuffle=True))
    assert mixed.NumRows() == seen.total() == 600
    assert {seen[i] for i in range(300)} == {1}
    assert {seen[i] for i in range(1000, 1150)} == {1, 2}
    assert {seen[i] for i in range(2000, 2007)} == {17, 18}
    five_epochs = Counter(ids(mixed, num_epochs=5))
    assert {five_epochs[i] for i in range(1000, 1150)} == {6}


@pytest.mark.slow
def test_every_promise_holds(sources):
    check_tfxio(tl.mix(sources, WEIGHTS))
    check_tfxio(tl.mix(sources, [1, 1, 7]).WithOrigin().Split({"a": 9, "b": 1})["a"], frameworks=[])


def test_endless_epochs_resume_and_equal_shards(sources):
    mixed = tl.mix(sources, WEIGHTS)
    options = {"batch_size": 16, "shuffle": True, "shuffle_seed": 1, "num_epochs": None}
    batches = mixed.RecordBatches(**options)
    whole = [column(next(batches)) for _ in range(700)]
    assert column(next(mixed.RecordBatches(start_batch=699, **options))) == whole[699]
    options = {"batch_size": 5, "num_shards": 7, "drop_final_batch": True}
    assert {len(list_batches(mixed, shard_index=i, **options)) for i in range(7)} == {17}


def test_with_filters_it_balances_classes(tmp_path):
    io = write_rows(tmp_path, "tfrecord")
    rare = pc.field("fare") == 0
    balanced = tl.mix([io.Filter(rare), io.Filter(~rare)], [1, 1]).Project(["fare"])
    batches = balanced.NumpyBatches(batch_size=8, shuffle=True)
    assert {int((batch["fare"] == 0).sum()) for batch in batches} == {4}


def test_a_mix_of_mixes_is_one_mix(sources):
    nested = tl.mix([sources[0], tl.mix(sources[1:], [3, 2])], [1, 1])
    assert ids(nested) == ids(tl.mix(sources, WEIGHTS))
    assert "30.0% of " in repr(nested)


def test_projected_sources_stay_projected(tmp_path):
    a = write_rows(tmp_path / "a", "tfrecord", [4]).Project(["id"])
    b = write_rows(tmp_path / "b", "parquet", [2], 10, schema=None).Project(["id"])
    mixed = tl.mix([a, b], [1, 1]).WithColumns({"next": pc.field("id") + 1}).Project(["next"])
    mixed = mixed.WithTensors({"ids": tl.ragged("id")})
    (tensors,) = mixed.NumpyBatches()
    assert list(tensors) == ["next", "ids"]
    assert tensors["next"].ravel().tolist() == [1, 11, 2, 12, 3, 11, 4, 12]
    assert tl.write(mixed, tmp_path / "out", "parquet").num_rows == 8


def test_an_error_names_its_own_file_and_record(tmp_path):
    schema = schema_of({"id": "INT"})
    good = write_tfrecord(tmp_path / "good", [example(id=i) for i in range(9)])
    bad = write_tfrecord(tmp_path / "bad", [example(id=0), example(id=1), example(id="x")])
    with pytest.raises(tl.DataError, match="bad, record 2: "):
        ids(tl.mix([tl.open(good, schema), tl.open(bad, schema)], [1, 1]))


def test_bad_mixes(sources, tmp_path):
    for weights in [1, 0, 1], [1, -1, 1], [1, float("inf"), 1]:
        with pytest.raises(ValueError, match="positive number"):
            tl.mix(sources, weights)
    with pytest.raises(ValueError, match="2 weights for 3 sources"):
        tl.mix(sources, [1, 1])
    with pytest.raises(tl.SchemaError, match=r'"fare" is dense float32 .* but dense float64'):
        tl.mix([sources[0], tl.open(tmp_path / "b")], [1, 1])
    with pytest.raises(tl.SchemaError, match=r'"fare" is .* but missing in source 1'):
        tl.mix([sources[0], sources[1].Project(["id"])], [1, 1])
    with pytest.raises(tl.DataError, match="source 1 of the mix has no rows"):
        ids(tl.mix([sources[0], sources[1].Filter(pc.field("id") < 0)], [1, 1]))


@settings(deadline=None, max_examples=200)
@given(st.lists(st.integers(1, 90), min_size=1, max_size=5), st.integers(1, 40), st.integers(1, 3))
def test_a_schedule_deals_out_exactly_its_quotas(quotas, size, epochs):
    schedule = Schedule(quotas, size, epochs)
    counts = schedule.count(0, schedule.num_batches)
    assert counts.sum(axis=0).tolist() == [quota * epochs for quota in quotas]
    assert (counts.sum(axis=1)[:-1] == size).all()
    shares = counts.sum(axis=1, keepdims=True) * np.array(quotas) / sum(quotas)
    assert abs(counts - shares).max() <= 1 + 1e-9
    for batch in range(0, schedule.num_batches, 3):
        assert schedule.count_before(batch) == counts[:batch].sum(axis=0).tolist()


def test_a_table_in_memory_mixes_with_files(sources):
    table = tl.open(pa.Table.from_pylist(make_rows(range(5000, 5040))), SCHEMA)
    check_tfxio(tl.mix([sources[0], table.Filter(pc.field("fare") > 1)], [3, 1]), frameworks=[])
