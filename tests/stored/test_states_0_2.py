"""A state that release 0.2.0 saved must go on with the rows that were left.

states-v2/ has those of a Loader and of a TorchDataset for the reads of cases_0_2.py, each with the
ids that followed it. Never change the folder, nor the cases below.
`PYTHONPATH=tests python <this file>` wrote it.
"""

import itertools
import json
import tempfile
from pathlib import Path

import pytest
from stored.cases_0_2 import CASES, FEW_BYTES, MOST_BATCHES, SEED, SHUFFLED, Case, open_source
from stored.samples import refuse_to_replace, take_ids, write_cases

STORED = Path(__file__).with_name("states-v2")
GLOBAL_BATCH_SIZE = 12
SAVING_RANKS = 2
EPOCH = 1

# Its 97 rows leave one for the last step, so the ranks that saved it had cut two steps anew.
LOADER_CASES = CASES | {"recut-last-step": Case("few-images", SHUFFLED, "whole", 8)}
SHARD = {"num_shards": 2, "shard_index": 1}
TORCH_CASES = CASES | {
    "many-files": CASES["many-files"]._replace(rule="uncounted files"),
    "many-files-drop": Case("many-files", {**CASES["many-files-drop"].options, **SHARD}, "files"),
    "many-files-shard": Case("many-files", {**FEW_BYTES, **SHARD}, "uncounted files"),
    "gzip-blocks-shard": Case("gzip", {**FEW_BYTES, **SHARD, "num_epochs": 2}, "blocks"),
    "gzip-whole-shard": Case("gzip", {**SHUFFLED, **SHARD}, "whole"),
    "mix-shard": Case("mix", {**FEW_BYTES, **SHARD}, "blocks"),
}


def load_stored(output, name):
    return json.loads((STORED / f"{output}.json").read_text())[name]


def make_loaders(case, root, num_ranks, **options):
    io = open_source(case.source, root)
    options |= {"batch_size": GLOBAL_BATCH_SIZE // num_ranks, "num_shards": num_ranks}
    return [io.Loader(shard_index=rank, **case.options, **options) for rank in range(num_ranks)]


def take_steps(ranks, count):
    """Returns the ids in each of the next steps, rank after rank."""
    by_rank = [take_ids(batches, count) for batches in ranks]
    return [list(itertools.chain(*shares)) for shares in zip(*by_rank, strict=True)]


def join_last_two(steps):
    """If an epoch's last step has fewer rows than ranks, they share those two in their own way."""
    return [*steps[:-2], sorted(itertools.chain(*steps[-2:]))]


def make_torch_dataset(case, root, **options):
    pytest.importorskip("torch", reason="PyTorch is optional: make test TORCH=1")
    return open_source(case.source, root).TorchDataset(batch_size=12, **case.options, **options)


@pytest.mark.parametrize("num_ranks", [1, 3])
@pytest.mark.parametrize("name", LOADER_CASES)
def test_a_loader_goes_on_with_the_steps_that_were_left_on_other_ranks(
    name, num_ranks, samples_root
):
    stored = load_stored("loader", name)
    loaders = make_loaders(LOADER_CASES[name], samples_root, num_ranks)
    for loader in loaders:
        loader.load_state_dict(stored["state"])
    assert join_last_two(take_steps(loaders, MOST_BATCHES)) == join_last_two(stored["rest"])


@pytest.mark.parametrize("name", TORCH_CASES)
def test_a_torch_dataset_goes_on_with_the_batches_that_were_left(name, samples_root):
    stored = load_stored("torch", name)
    dataset = make_torch_dataset(TORCH_CASES[name], samples_root)
    dataset.load_state_dict(stored["state"])
    assert take_ids(dataset, MOST_BATCHES) == stored["rest"]


def record_loader(case, root):
    loaders = make_loaders(case, root, SAVING_RANKS, shuffle_seed=SEED)
    for loader in loaders:
        loader.set_epoch(EPOCH)
    ranks = list(map(iter, loaders))
    take_steps(ranks, case.batches_before)
    return {"state": loaders[0].state_dict(), "rest": take_steps(ranks, MOST_BATCHES)}


def record_torch(case, root):
    dataset = make_torch_dataset(case, root, shuffle_seed=SEED)
    dataset.set_epoch(EPOCH)
    batches = iter(dataset)
    take_ids(batches, case.batches_before)
    return {"state": dataset.state_dict(), "rest": take_ids(batches, MOST_BATCHES)}


def record_output(output, cases, record_case, root):
    recorded = {name: record_case(case, root) for name, case in cases.items()}
    for name, case in cases.items():
        rule = recorded[name]["state"]["geometry"][0]["rule"]
        assert rule == case.rule and recorded[name]["rest"], (output, name, rule)
    write_cases(STORED / f"{output}.json", recorded)


def record():
    """Only for a new version: it refuses to replace what is stored."""
    refuse_to_replace(STORED)
    STORED.mkdir()
    with tempfile.TemporaryDirectory() as root:
        record_output("loader", LOADER_CASES, record_loader, Path(root))
        record_output("torch", TORCH_CASES, record_torch, Path(root))


if __name__ == "__main__":
    record()
