"""A checkpoint that release 0.2.0 wrote must go on with the batches that were left.

checkpoints-v3/ has a checkpoint for TFDataset and one for `loader.tf_dataset()`. Each holds an
iterator for every read of cases_0_2.py, and has the ids that followed beside it. Never change the
folder, nor the cases below. `PYTHONPATH=tests python <this file>` wrote it.

A checkpoint has room only for a digest of its geometry. So these tests fail if scan/geometry.py
chooses another, and that release must then keep today's choice for such checkpoints.
"""

import json
import tempfile
import time
from pathlib import Path

import pytest
import tensorflow as tf
from stored.cases_0_2 import CASES, MOST_BATCHES, SEED, open_source
from stored.samples import refuse_to_replace, take_ids, write_cases

STORED = Path(__file__).with_name("checkpoints-v3")
OUTPUTS = {
    "dataset": lambda io, options: io.TFDataset(batch_size=12, **options),
    "loader": lambda io, options: io.Loader(batch_size=12, **options).tf_dataset(),
}
SHARD = {"num_shards": 2, "shard_index": 1}
# Only the second shard of two, or rank of two, reads these.
SHARDED = {"many-files-drop", "csv-blocks", "mix"}


def make_iterator(output, name, root, **options):
    case = CASES[name]
    options |= case.options | (SHARD if name in SHARDED else {})
    return iter(OUTPUTS[output](open_source(case.source, root), options))


def take_tensor_ids(iterator, count):
    return take_ids(({"id": batch["id"].numpy()} for batch in iterator), count)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("output", OUTPUTS)
def test_a_restored_iterator_goes_on_with_the_batches_that_were_left(output, name, samples_root):
    iterator = make_iterator(output, name, samples_root)
    status = tf.train.Checkpoint(**{name: iterator}).read(str(STORED / output))
    status.expect_partial().assert_existing_objects_matched()
    rest = json.loads((STORED / f"{output}.json").read_text())[name]
    assert take_tensor_ids(iterator, MOST_BATCHES) == rest


def record_output(output, root):
    iterators = {name: make_iterator(output, name, root, shuffle_seed=SEED) for name in CASES}
    for name, iterator in iterators.items():
        take_tensor_ids(iterator, CASES[name].batches_before)
    time.sleep(0.5)  # so that the checkpoint holds prefetched batches, as one from training does
    tf.train.Checkpoint(**iterators).write(str(STORED / output))
    rests = {name: take_tensor_ids(each, MOST_BATCHES) for name, each in iterators.items()}
    assert all(rests.values())
    write_cases(STORED / f"{output}.json", rests)


def record():
    """Only for a new version: it refuses to replace what is stored."""
    refuse_to_replace(STORED)
    STORED.mkdir()
    for output in OUTPUTS:
        with tempfile.TemporaryDirectory() as root:
            record_output(output, Path(root))


if __name__ == "__main__":
    record()
