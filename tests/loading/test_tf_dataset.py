"""`loader.tf_dataset()`: the Loader's order and position in tf.data."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from support.shaped import write_rows


@pytest.fixture
def io(tmp_path):
    return write_rows(tmp_path / "rows", "gzip")


def list_ids(batches, count=None):
    return [np.ravel(batch["id"]).tolist() for batch in itertools.islice(batches, count)]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_threads": 1},
        {"num_shards": 4, "shard_index": 3},
        {"batch_size": 299, "num_shards": 2},
    ],
)
def test_each_iteration_is_the_next_epoch(io, options):
    options = {"batch_size": 70, "shuffle_seed": 1, **options}
    plain, loader = io.Loader(**options), io.Loader(**options)
    dataset = loader.tf_dataset()
    assert tf.data.experimental.cardinality(dataset) == len(plain)
    policy = dataset.options().experimental_distribute.auto_shard_policy
    assert policy == tf.data.experimental.AutoShardPolicy.OFF
    iter(dataset)  # an iterator that is never used takes no epoch
    assert list_ids(dataset) == list_ids(plain)
    assert list_ids(dataset.repeat(2)) == list_ids(plain) + list_ids(plain)
    assert loader.state_dict() == plain.state_dict()
    loader.set_epoch(7)
    plain.set_epoch(7)
    assert list_ids(dataset) == list_ids(plain)


def test_at_one_row_a_batch_the_last_rows_join_the_step_before(io):
    dataset = io.Loader(batch_size=1, num_shards=599, shard_index=598).tf_dataset()
    assert ([len(ids) for ids in list_ids(dataset)], len(dataset)) == ([2], 1)


def get_place(loader):
    state = loader.state_dict()
    return state["epoch"], state["step"]


LATER_STEPS = {
    "none": lambda dataset: dataset,
    "map": lambda dataset: dataset.map(lambda batch: batch, tf.data.AUTOTUNE).prefetch(4),
    "options": lambda dataset: dataset.with_options(tf.data.Options()).take(5),
    "repeat": lambda dataset: dataset.repeat(),
}
WAYS_TO_TAKE = {
    "next": next,
    "optional": lambda batches: batches.get_next_as_optional().get_value(),
    "function": tf.function(lambda batches: next(batches)),
    "closure": lambda batches: tf.function(lambda: batches.get_next())(),
}


@pytest.mark.parametrize("steps", LATER_STEPS)
@pytest.mark.parametrize("way", WAYS_TO_TAKE)
def test_a_state_is_the_position_that_the_trainer_reached(io, steps, way):
    loader, resumed = io.Loader(batch_size=100), io.Loader(batch_size=100)
    batches = iter(LATER_STEPS[steps](loader.tf_dataset()))
    head = [WAYS_TO_TAKE[way](batches) for _ in range(3)]
    resumed.load_state_dict(loader.state_dict())
    assert sorted(np.ravel(list_ids(head) + list_ids(resumed))) == list(range(600))


def test_a_function_may_declare_its_iterator(io):
    loader = io.Loader(batch_size=100)
    batches = iter(loader.tf_dataset())
    take = tf.function(lambda each: next(each), [tf.data.IteratorSpec(batches.element_spec)])
    assert len(list_ids(take(batches) for _ in range(3))) == 3
    with pytest.raises(ValueError, match="cannot tell how far"):
        loader.state_dict()


def test_a_repeated_dataset_is_followed_into_later_epochs(io):
    loader = io.Loader(batch_size=300)
    list_ids(loader.tf_dataset().repeat(), 5)
    assert get_place(loader) == (2, 1)


def test_a_state_is_refused_within_an_epoch_whose_batches_cannot_be_counted(io):
    loader = io.Loader(batch_size=1)
    dataset = loader.tf_dataset().filter(lambda batch: batch["id"][0, 0] < 300)
    strategy = tf.distribute.OneDeviceStrategy("CPU")
    for epoch, each in enumerate([dataset, strategy.experimental_distribute_dataset(dataset)], 1):
        batches = iter(each)
        list_ids(batches, 2)
        with pytest.raises(ValueError, match="cannot tell how far"):
            loader.state_dict()
        assert len(list(batches)) == 298
        assert get_place(loader) == (epoch, 0)


@pytest.mark.parametrize(
    "look",
    [
        lambda d: next(iter(d)),
        lambda d: d.take(1).get_single_element(),
        lambda d: next(iter(d.repeat())),
    ],
)
def test_a_look_moves_nothing(io, look):
    plain, loader = io.Loader(batch_size=100), io.Loader(batch_size=100)
    batches = iter(plain)
    list_ids(batches, 4)
    loader.load_state_dict(plain.state_dict())
    dataset = loader.tf_dataset()
    look(dataset)
    assert get_place(loader) == (0, 4)
    assert list_ids(dataset) == list_ids(batches)


def test_a_loaded_state_applies_once(io):
    plain, loader = io.Loader(batch_size=100), io.Loader(batch_size=100)
    batches = iter(plain)
    list_ids(batches, 2)
    early = loader.tf_dataset()
    loader.load_state_dict(plain.state_dict())
    with pytest.raises(ValueError, match="after load_state_dict"):
        iter(early)
    dataset = loader.tf_dataset()
    assert len(dataset) == 6
    assert list_ids(dataset) == list_ids(batches)
    assert list_ids(dataset) == list_ids(plain)


@pytest.mark.parametrize("taken", [0, 2])
def test_an_iterators_checkpoint_brings_its_seed_epoch_and_step(io, tmp_path, taken):
    dataset = io.Loader(batch_size=100).tf_dataset()
    list_ids(dataset)
    batches = iter(dataset)
    list_ids(batches, taken)
    path = tf.train.Checkpoint(batches=batches).save(tmp_path / "saved")
    other = io.Loader(batch_size=100).tf_dataset()
    restored = iter(other)
    tf.train.Checkpoint(batches=restored).restore(path)
    assert list_ids(restored) == list_ids(batches)
    assert list_ids(other) == list_ids(dataset)


def test_a_checkpoint_of_another_batch_size_is_refused(io, tmp_path):
    batches = iter(io.Loader(batch_size=100).tf_dataset())
    next(batches)
    path = tf.train.Checkpoint(batches=batches).save(tmp_path / "saved")
    restored = iter(io.Loader(batch_size=101).tf_dataset())
    tf.train.Checkpoint(batches=restored).restore(path)
    with pytest.raises(tf.errors.InvalidArgumentError, match="batch_size"):
        list(restored)
