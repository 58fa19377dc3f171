"""No rank gets an empty batch, and no row is lost or repeated for that."""

import json

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfxio_lite as tl

from support.layouts import join, list_ids


def make_ranks(num_rows, batch_size, num_ranks, **options):
    io = tl.open(pa.table({"id": range(num_rows)})).WithTensors({"id": tl.dense("id", [])})
    options |= {"batch_size": batch_size, "num_shards": num_ranks, "num_threads": 1}
    return [io.Loader(shard_index=rank, **options) for rank in range(num_ranks)]


def list_sizes(loaders):
    return [list(map(len, list_ids(loader))) for loader in loaders]


def test_the_last_two_steps_share_their_rows():
    assert list_sizes(make_ranks(33, 8, 4)) == [[4, 4], [4, 4], [4, 4], [5, 4]]


def test_at_one_row_a_batch_they_become_one():
    loaders = make_ranks(9, 1, 4)
    assert list_sizes(loaders) == [[1, 1], [1, 1], [1, 1], [1, 2]]
    assert list(map(len, loaders)) == [2] * 4


def test_fewer_rows_than_ranks_are_an_error():
    with pytest.raises(ValueError, match=r"only 3 rows left for 4 ranks.*at most 3"):
        list(make_ranks(3, 8, 4)[3])


def test_a_state_with_fewer_rows_left_than_ranks_is_an_error_that_set_epoch_passes():
    (first,), resumed = make_ranks(33, 32, 1), make_ranks(33, 8, 4)[0]
    batches = iter(first)
    next(batches)
    resumed.load_state_dict(first.state_dict())
    with pytest.raises(ValueError, match="at most 1"):
        list(resumed)
    resumed.set_epoch(1)
    assert list_sizes([resumed]) == [[4, 4]]


@settings(deadline=None, max_examples=150, derandomize=True, database=None)
@given(
    num_rows=st.integers(12, 41),
    ranks=st.tuples(*[st.sampled_from([1, 2, 3, 4, 6, 12])] * 2),
    options=st.fixed_dictionaries({"shuffle": st.booleans(), "num_epochs": st.integers(1, 2)}),
    place=st.floats(0, 1),
)
def test_any_ranks_go_on_from_any_step(num_rows, ranks, options, place):
    options["shuffle_seed"] = 1
    before, after = (make_ranks(num_rows, 12 // count, count, **options) for count in ranks)
    step = round(place * len(before[0]))
    iterators = list(map(iter, before))
    heads = [list_ids(each, step) for each in iterators]
    (state,) = {json.dumps(loader.state_dict()) for loader in before}
    unbroken = list(map(list_ids, iterators))
    for loader in after:
        loader.load_state_dict(json.loads(state))
        assert loader.state_dict() == json.loads(state)
    last_rows = sum(len(batches[0]) for batches in unbroken if batches)
    per_epoch = len(before[0]) // options["num_epochs"]
    if per_epoch > 1 and step % per_epoch == per_epoch - 1 and last_rows < ranks[1]:
        with pytest.raises(ValueError, match=f"only {last_rows} rows left"):
            list(after[0])
        return
    rests = list(map(list_ids, after))
    assert all(join(heads + rests)) and len(set(map(len, rests))) == 1
    assert sorted(join(join(heads + rests))) == sorted(options["num_epochs"] * [*range(num_rows)])
    assert ranks[0] != ranks[1] or rests == unbroken
