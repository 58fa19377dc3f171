"""Version 1 of the Loader's state must go on as it did, and a key must keep its split.

Never change loader-v1/, whose "first" and "record_batches" are not used: a seed's order is not
pinned. splits-v1.json was recorded from commit caeafca, with `PYTHONPATH=tests python <this file>`.
"""

import json
from pathlib import Path

import pyarrow.compute as pc
import pytest
from stored.samples import refuse_to_replace, write_cases

import tfxio_lite as tl

from support.records import ids

FOLDER = Path(__file__).with_name("loader-v1")
STORED_SPLITS = Path(__file__).with_name("splits-v1.json")


def read(name):
    return tl.open(FOLDER / name, FOLDER / "schema.pbtxt")


def make_splits():
    return {"split by key": read("csv").Split({"a": 3, "b": 1}, ["pay", "fare"], seed=2)}


def make_sources():
    splits = make_splits()
    sources = {name: read(name) for name in ("plain", "gzip", "parquet", "csv")}
    sources["filtered"] = read("parquet").Filter(pc.field("pay") == "cash")
    sources["split by key"] = splits["split by key"]["a"]
    sources["mixed"] = tl.mix([read("gzip"), read("csv"), sources["filtered"]], [1, 2, 1])
    return sources


def list_rows(splits):
    return {name: sorted(ids(io)) for name, io in splits.items()}


def list_ids(loader):
    return [batch["id"].ravel().tolist() for batch in loader]


@pytest.mark.parametrize("name", make_sources())
def test_a_stored_state_goes_on_with_the_stored_steps(name):
    stored = json.loads((FOLDER / "states.json").read_text())[name]
    loader = make_sources()[name].Loader(batch_size=48, shuffle_buffer_size=200)
    loader.load_state_dict(stored["state"])
    assert list_ids(loader) == stored["rest"]


def test_a_stored_state_of_a_split_without_a_key_is_refused():
    stored = json.loads((FOLDER / "states.json").read_text())["split by place"]
    split = read("gzip").Split({"a": 3, "b": 1})["b"]
    with pytest.raises(ValueError, match="without a key it hashed a row's path"):
        split.Loader(batch_size=48, shuffle_buffer_size=200).load_state_dict(stored["state"])


@pytest.mark.parametrize("name", make_splits())
def test_each_split_keeps_its_rows(name):
    assert list_rows(make_splits()[name]) == json.loads(STORED_SPLITS.read_text())[name]


def record():
    """Only for a new version: it refuses to replace what is stored."""
    refuse_to_replace(STORED_SPLITS)
    write_cases(STORED_SPLITS, {name: list_rows(each) for name, each in make_splits().items()})


if __name__ == "__main__":
    record()
