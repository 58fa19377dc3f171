"""Checkpoints that hold the identity of their read must restore, and be refused for another.

checkpoints-v2/ has cases of test_checkpoints.py, whose notes apply here too.
"""

import json

import pytest
import tensorflow as tf
from stored import test_checkpoints as v1

STORED = v1.STORED.with_name("checkpoints-v2")
NAMES = ["unknown-unseeded-label", "endless-seeded", "known-shard-resumed"]


def restore(name, dataset):
    iterator = iter(dataset)
    tf.train.Checkpoint(iterator=iterator).read(str(STORED / name)).assert_consumed()
    return iterator


@pytest.mark.parametrize("name", NAMES)
def test_a_restored_iterator_goes_on_as_the_saved_one_did(name, tmp_path):
    expected = json.loads((STORED / f"{name}.json").read_text())
    dataset = v1.make_dataset(tmp_path, v1.CASES[name])
    assert v1.take_batches(restore(name, dataset)) == expected["remaining batches"]
    v1.check_next_pass(dataset, v1.CASES[name])


def test_it_is_refused_for_another_shuffle(tmp_path):
    case = v1.CASES[NAMES[0]]
    case = case._replace(options={**case.options, "shuffle_buffer_size": 11})
    with pytest.raises(tf.errors.InvalidArgumentError, match="What differs: the shuffle"):
        list(restore(NAMES[0], v1.make_dataset(tmp_path, case)))


if __name__ == "__main__":
    v1.STORED = STORED
    v1.CASES = {name: v1.CASES[name] for name in NAMES}
    v1.record()
