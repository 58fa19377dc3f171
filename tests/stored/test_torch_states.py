"""A state of a TorchDataset, or of a StatefulDataLoader over one, must go on with what was left.

torch-states-v1/ was recorded from commit caeafca with torchdata 0.11, on the sources of samples.py.
It pins only the rest of each saved iteration. Never change the folder, nor the cases below. To pin
a later version as well, copy this file, give it a new `STORED` folder, and record with
`PYTHONPATH=tests python <the copy>`.
"""

import json
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest
from stored.samples import open_source, refuse_to_replace, take_ids, write_cases

pytest.importorskip("torch", reason="PyTorch is optional: make test TORCH=1")
pytestmark = [
    pytest.mark.filterwarnings("ignore:This DataLoader will create"),
    pytest.mark.filterwarnings("ignore:'set_vital' is deprecated"),
]

STORED = Path(__file__).with_name("torch-states-v1")
MOST_BATCHES = 45  # taken from an iteration; more than any finite one has left, and two epochs


class Case(NamedTuple):
    source: str
    options: dict
    batches_before: int = 3  # how many were taken before saving
    epoch: int = 0
    workers: int = 0  # with workers, the state is that of a StatefulDataLoader


SHUFFLED = {"shuffle": True}
FEW_ROWS = {**SHUFFLED, "shuffle_buffer_size": 20}
FEW_BYTES = {**SHUFFLED, "shuffle_buffer_bytes": 2500}
FEWER_BYTES = {**SHUFFLED, "shuffle_buffer_bytes": 700}
SHARD = {"num_shards": 2, "shard_index": 1}
MIDDLE_SHARD = {"num_shards": 3, "shard_index": 1}
DROP = {"drop_final_batch": True}
CASES = {
    "default-buffer": Case("gzip", SHUFFLED),
    "gzip-few-rows": Case("gzip", FEW_ROWS),
    "parquet-few-rows": Case("parquet", FEW_ROWS),
    "gzip-few-bytes": Case("gzip", FEW_BYTES),
    "gzip-few-bytes-and-rows": Case("gzip", {**FEW_BYTES, "shuffle_buffer_size": 50}, 7),
    "csv-few-bytes": Case("csv", FEW_BYTES),
    "csv-projected-few-bytes": Case("csv-projected", FEWER_BYTES),
    "parquet-projected-few-bytes": Case("parquet-projected", FEWER_BYTES),
    "nested-few-bytes": Case("nested", FEW_BYTES),
    "nested-projected-few-bytes": Case("nested-projected", FEW_BYTES),
    "plain-few-bytes": Case("plain", {**SHUFFLED, "shuffle_buffer_bytes": 2**20}),
    "gzip-shard": Case("gzip", {**FEW_ROWS, **SHARD}),
    "parquet-shard": Case("parquet", {**FEW_ROWS, **SHARD}),
    "avro-shard": Case("avro", {**FEW_ROWS, **SHARD}),
    "arrow-shard": Case("arrow", {**FEW_ROWS, **SHARD}),
    "shard-drop-two-epochs": Case("gzip", {**FEW_ROWS, **MIDDLE_SHARD, **DROP, "num_epochs": 2}),
    "after-set-epoch": Case("gzip", FEW_ROWS, epoch=3),
    "two-epochs-in-the-first": Case("gzip", {**FEW_ROWS, "num_epochs": 2}, epoch=1),
    "two-epochs-in-the-second": Case("parquet", {**FEW_ROWS, "num_epochs": 2}, 23),
    "endless": Case("gzip", {**FEW_ROWS, "num_epochs": None}, epoch=1),
    "start-batch": Case("gzip", {**FEW_ROWS, "start_batch": 4, "shuffle_seed": 7}),
    "in-order": Case("gzip", {}),
    "gzip-in-order-shard": Case("gzip", MIDDLE_SHARD, 1),
    "csv-in-order-shard": Case("csv", MIDDLE_SHARD, 1),
    "parquet-in-order-shard": Case("parquet", MIDDLE_SHARD, 1),
    "plain-in-order-shard": Case("plain", MIDDLE_SHARD, 1),
    "in-order-shard-drop": Case("gzip", {**MIDDLE_SHARD, **DROP}, 1),
    "gzip-expression": Case("gzip-expression", FEW_BYTES),
    "parquet-expression": Case("parquet-expression", FEW_ROWS),
    "parquet-expression-shard": Case("parquet-expression", {**FEW_ROWS, **SHARD}, 1),
    "parquet-function": Case("parquet-function", FEW_BYTES),
    "gzip-function-shard": Case("gzip-function", {**FEW_ROWS, **SHARD}, 1),
    "mix": Case("mix", FEW_ROWS, 15),
    "mix-shard": Case("mix", {**FEW_BYTES, **SHARD}, epoch=2),
    "mix-in-order": Case("mix", {}, 15),
    "mix-in-order-shard": Case("mix", MIDDLE_SHARD, epoch=1),
    "mix-with-repeats-shard": Case("mix-with-repeats", {**FEW_ROWS, **SHARD, "num_epochs": 2}),
    "before-the-first-batch": Case("gzip", FEW_ROWS, 0, epoch=2),
    "workers-few-rows": Case("gzip", FEW_ROWS, epoch=3, workers=2),
    "workers-few-bytes": Case("nested-projected", FEW_BYTES, 4, workers=2),
    "workers-shard-two-epochs": Case("gzip", {**FEW_ROWS, **SHARD, "num_epochs": 2}, workers=2),
    "workers-in-order-shard": Case("csv", SHARD, 1, workers=2),
    "workers-expression": Case("parquet-expression", FEW_ROWS, workers=2),
    "workers-mix": Case("mix-with-repeats", FEW_ROWS, 5, workers=2),
    "workers-before-the-first-batch": Case("gzip", FEW_ROWS, 0, epoch=2, workers=2),
}


@pytest.fixture(scope="module")
def stored():
    return json.loads((STORED / "states.json").read_text())


def make_dataset(case, root, **options):
    return open_source(case.source, root).TorchDataset(batch_size=10, **case.options | options)


def add_workers(dataset, workers):
    if not workers:
        return dataset
    stateful = pytest.importorskip("torchdata.stateful_dataloader")
    return stateful.StatefulDataLoader(dataset, batch_size=None, num_workers=workers)


def test_every_stored_state_has_its_case(stored):
    assert stored.keys() == CASES.keys()


@pytest.mark.parametrize("name", CASES)
def test_a_stored_state_goes_on_with_the_batches_that_were_left(name, stored, samples_root):
    case = CASES[name]
    batches = add_workers(make_dataset(case, samples_root), case.workers)
    batches.load_state_dict(stored[name]["state"])
    assert take_ids(batches, MOST_BATCHES) == stored[name]["rest"]


@pytest.mark.parametrize("name", ["gzip-few-bytes", "mix-shard", "endless", "workers-few-rows"])
def test_a_resumed_iteration_can_be_saved_and_resumed_again(name, stored, samples_root):
    case = CASES[name]
    first, second = (add_workers(make_dataset(case, samples_root), case.workers) for _ in range(2))
    first.load_state_dict(stored[name]["state"])
    batches = take_ids(first, 3)
    second.load_state_dict(first.state_dict())
    assert batches + take_ids(second, MOST_BATCHES - 3) == stored[name]["rest"]


def record_case(case, root):
    dataset = make_dataset(case, root, shuffle_seed=7)
    dataset.set_epoch(case.epoch)
    saved = add_workers(dataset, case.workers)
    batches = iter(saved)
    take_ids(batches, case.batches_before)
    state = json.loads(json.dumps(saved.state_dict()))
    assert state == saved.state_dict(), "JSON cannot hold this state"
    return {"state": state, "rest": take_ids(batches, MOST_BATCHES)}


def record():
    """Only for a new version: it refuses to replace what is stored."""
    refuse_to_replace(STORED)
    with tempfile.TemporaryDirectory() as root:
        cases = {name: record_case(case, Path(root)) for name, case in CASES.items()}
    STORED.mkdir()
    write_cases(STORED / "states.json", cases)


if __name__ == "__main__":
    record()
