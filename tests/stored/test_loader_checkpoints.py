"""A checkpoint of an iterator of `loader.tf_dataset()` must go on with the batches that were left.

loader-checkpoints-v1/ was recorded from commit caeafca, on the sources of samples.py. It pins only
the rest of each saved iteration. Never change the folder, nor the cases below. To pin a later
version as well, copy this file, give it a new `STORED` folder, and record with
`PYTHONPATH=tests python <the copy>`.
"""

import json
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import pytest
import tensorflow as tf
from stored.samples import open_source, refuse_to_replace, take_ids, write_cases

STORED = Path(__file__).with_name("loader-checkpoints-v1")
EPOCHS_BEFORE_SAVING = 2
BATCHES_BEFORE_SAVING = 3
MOST_BATCHES = 45  # taken from an iterator; more than any finite one has left, and an epoch


class Case(NamedTuple):
    source: str
    options: dict
    loaded_step: int = 0  # the Loader had loaded a state of this step before `tf_dataset()`


CASES = {
    "one-rank": Case("gzip-projected", {}),
    "second-of-two-ranks": Case("parquet-projected", {"num_shards": 2, "shard_index": 1}),
    "mix-no-prefetch": Case("mix-with-repeats", {"prefetch_buffer_size": 0}),
    "endless": Case("gzip-projected", {"num_epochs": None}),
    "after-a-loaded-state": Case("gzip-projected", {}, loaded_step=4),
}


def make_loader(case, root, **options):
    io = open_source(case.source, root)
    return io.Loader(batch_size=8, shuffle_buffer_size=60, **case.options, **options)


def take_tensor_ids(iterator, count):
    return take_ids(({"id": batch["id"].numpy()} for batch in iterator), count)


@pytest.mark.parametrize("name", CASES)
def test_a_restored_iterator_goes_on_with_the_batches_that_were_left(name, samples_root):
    stored = json.loads((STORED / "batches.json").read_text())[name]
    loader = make_loader(CASES[name], samples_root)
    if stored["loaded state"]:
        loader.load_state_dict(stored["loaded state"])
    iterator = iter(loader.tf_dataset())
    tf.train.Checkpoint(iterator=iterator).read(str(STORED / name)).assert_consumed()
    assert take_tensor_ids(iterator, MOST_BATCHES) == stored["rest"]


def record_case(name, case, root):
    loader = make_loader(case, root, shuffle_seed=5)
    loader.set_epoch(EPOCHS_BEFORE_SAVING)
    state = None
    if case.loaded_step:
        take_ids(loader, case.loaded_step)
        state = loader.state_dict()
        loader.load_state_dict(state)
    iterator = iter(loader.tf_dataset())
    take_tensor_ids(iterator, BATCHES_BEFORE_SAVING)
    time.sleep(0.5)  # so that the checkpoint holds prefetched batches, as one from training does
    tf.train.Checkpoint(iterator=iterator).write(str(STORED / name))
    return {"loaded state": state, "rest": take_tensor_ids(iterator, MOST_BATCHES)}


def record():
    """Only for a new version: it refuses to replace what is stored."""
    refuse_to_replace(STORED)
    STORED.mkdir()
    with tempfile.TemporaryDirectory() as root:
        cases = {name: record_case(name, case, Path(root)) for name, case in CASES.items()}
    write_cases(STORED / "batches.json", cases)


if __name__ == "__main__":
    record()
