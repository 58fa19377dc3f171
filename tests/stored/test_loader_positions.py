"""A state that a Loader saved must go on with the steps that were left, on any number of ranks.

loader-positions-v1/ was recorded from commit caeafca, on the sources of samples.py. It pins only
the rest of each saved iteration. Never change the folder, nor the cases below. To pin a later
version as well, copy this file, give it a new `STORED` folder, and record with
`PYTHONPATH=tests python <the copy>`.
"""

import itertools
import json
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest
from stored.samples import open_source, refuse_to_replace, take_ids, write_cases

STORED = Path(__file__).with_name("loader-positions-v1")
GLOBAL_BATCH_SIZE = 24
MOST_STEPS = 24  # taken from an iteration; more than any finite one has left, and two small epochs


class Case(NamedTuple):
    source: str
    options: dict
    step: int = 3  # how many were taken before saving
    epoch: int = 1


FEW_ROWS = {"shuffle_buffer_size": 60}
FEW_BYTES = {"shuffle_buffer_bytes": 16_000}
IN_ORDER = {"shuffle": False}
DROP = {"drop_final_batch": True}
LEAST_STREAM_BUDGET = {"shuffle_buffer_bytes": 2**26}
CASES = {
    "gzip-default-buffer": Case("gzip", {}),
    "parquet-default-buffer": Case("parquet", {}),
    # The default window grows for few pieces, here to half of the rows that fit.
    "long-default-buffer": Case("long", {"shuffle_buffer_bytes": 12_000_000}, step=3740),
    # These are saved in the last of several windows, so the size of a window is pinned too.
    "wide-32-streams": Case("wide", {}, step=1500),
    "wide-16-streams": Case("wide-projected", LEAST_STREAM_BUDGET, step=1500),
    "wide-8-streams": Case("wide", LEAST_STREAM_BUDGET, step=1500),
    "gzip-few-bytes": Case("gzip", FEW_BYTES),
    "csv-few-bytes": Case("csv", FEW_BYTES, step=1),
    "parquet-few-bytes": Case("parquet", FEW_BYTES),
    "nested-few-bytes": Case("nested", {"shuffle_buffer_bytes": 32_000}),
    "plain-few-bytes": Case("plain", {"shuffle_buffer_bytes": 2**22}),
    "gzip-projected": Case("gzip-projected", FEW_BYTES),
    "parquet-projected": Case("parquet-projected", FEW_BYTES),
    "nested-projected": Case("nested-projected", FEW_BYTES),
    "gzip-expression": Case("gzip-expression", FEW_BYTES, step=1),
    "parquet-expression": Case("parquet-expression", FEW_ROWS, step=1),
    "gzip-function": Case("gzip-function", FEW_ROWS, step=1),
    "parquet-function": Case("parquet-function", FEW_BYTES, step=1),
    "split-by-key": Case("split-by-key", FEW_ROWS, step=1),
    "split-by-place": Case("split-by-place", {}, step=1),
    "mix": Case("mix", FEW_BYTES),
    "mix-with-repeats": Case("mix-with-repeats", FEW_ROWS),
    "mix-with-repeats-endless": Case("mix-with-repeats", {**FEW_ROWS, "num_epochs": None}),
    "mix-in-order": Case("mix", IN_ORDER),
    "mix-with-repeats-in-order": Case("mix-with-repeats", IN_ORDER),
    "avro": Case("avro", FEW_ROWS),
    "arrow": Case("arrow", FEW_ROWS),
    "jsonl": Case("jsonl", FEW_BYTES),
    "in-order": Case("gzip", IN_ORDER),
    "two-epochs-in-the-first": Case("gzip", {**FEW_ROWS, "num_epochs": 2}),
    "two-epochs-in-the-second": Case("parquet", {**FEW_ROWS, "num_epochs": 2}, step=11),
    "endless": Case("gzip", {**FEW_ROWS, "num_epochs": None}, step=12, epoch=0),
    "endless-after-set-epoch": Case("parquet", {**FEW_ROWS, "num_epochs": None}),
    "drop": Case("gzip", {**FEW_ROWS, **DROP}),
    "drop-two-epochs": Case("parquet", {**FEW_ROWS, **DROP, "num_epochs": 2}),
    "before-the-first-step": Case("gzip", FEW_ROWS, step=0),
    "at-the-last-step": Case("gzip", FEW_ROWS, step=9),
}


@pytest.fixture(scope="module")
def stored():
    return json.loads((STORED / "states.json").read_text())


def make_loader(case, root, num_ranks=1, rank=0, **options):
    return open_source(case.source, root).Loader(
        batch_size=GLOBAL_BATCH_SIZE // num_ranks,
        num_shards=num_ranks,
        shard_index=rank,
        **case.options,
        **options,
    )


def test_every_stored_state_has_its_case(stored):
    assert stored.keys() == CASES.keys()


@pytest.mark.parametrize("num_ranks", [1, 3])
@pytest.mark.parametrize("name", [name for name in CASES if name != "split-by-place"])
def test_a_stored_state_goes_on_with_the_steps_that_were_left(
    name, num_ranks, stored, samples_root
):
    by_rank = []
    for rank in range(num_ranks):
        loader = make_loader(CASES[name], samples_root, num_ranks, rank)
        loader.load_state_dict(stored[name]["state"])
        by_rank.append(take_ids(loader, MOST_STEPS))
    steps = [list(itertools.chain(*shares)) for shares in zip(*by_rank, strict=True)]
    assert steps == stored[name]["rest"]


def test_a_stored_state_of_a_split_without_a_key_is_refused(stored, samples_root):
    loader = make_loader(CASES["split-by-place"], samples_root)
    with pytest.raises(ValueError, match="without a key it hashed a row's path"):
        loader.load_state_dict(stored["split-by-place"]["state"])


@pytest.mark.parametrize("name", ["gzip-few-bytes", "mix", "two-epochs-in-the-first", "endless"])
def test_a_resumed_iteration_can_be_saved_and_resumed_again(name, stored, samples_root):
    first, second = (make_loader(CASES[name], samples_root) for _ in range(2))
    first.load_state_dict(stored[name]["state"])
    steps = take_ids(first, 2)
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert steps + take_ids(second, MOST_STEPS - 2) == stored[name]["rest"]


def record_case(case, root):
    loader = make_loader(case, root, shuffle_seed=5)
    loader.set_epoch(case.epoch)
    batches = iter(loader)
    take_ids(batches, case.step)
    return {"state": loader.state_dict(), "rest": take_ids(batches, MOST_STEPS)}


def record():
    """Only for a new version: it refuses to replace what is stored."""
    refuse_to_replace(STORED)
    with tempfile.TemporaryDirectory() as root:
        cases = {name: record_case(case, Path(root)) for name, case in CASES.items()}
    STORED.mkdir()
    write_cases(STORED / "states.json", cases)


if __name__ == "__main__":
    record()
