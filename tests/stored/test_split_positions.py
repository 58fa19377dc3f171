"""An earlier release's position over a split goes on if the rows stay, and is refused if not.

Never change split-positions-v1.json, nor the rows and cases below. It was recorded from commit
caeafca, with `PYTHONPATH=tests python <this file>`.
"""

import json
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from stored.samples import refuse_to_replace, take_ids, write_cases

import tfxio_lite as tl

STORED = Path(__file__).with_name("split-positions-v1.json")


def cut(io, key):
    return io.Split({"a": 3, "b": 1}, key)["a"]


def cut_times(io, unit):
    return cut(io.WithColumns({"at": pc.field("id").cast(pa.timestamp(unit))}), "at")


KEPT = {
    "integers": lambda io: cut(io, "id"),
    "names": lambda io: cut(io, "name"),
    "split twice": lambda io: cut(cut(io, "name"), "id"),
    "mix": lambda io: cut(tl.mix([io, io], [1, 2]), "id"),
    "microseconds": lambda io: cut_times(io, "us"),
}
CHANGED = {
    "no key": (lambda io: cut(io, None), "a row's path"),
    "late numbers": (lambda io: cut(io, "code"), "a key by its type"),
    "milliseconds": (lambda io: cut_times(io, "ms"), "a key by its type"),
    "mix with a sample": (lambda io: cut(tl.mix([io, cut(io, "name")], [1, 1]), "id"), "a mix"),
}


def make_loader(change, folder):
    lines = [f"{i},user{i},{'x' * (i < 60)}{i}\n" for i in range(100)]
    (folder / "rows.csv").write_bytes(("id,name,code\n" + "".join(lines)).encode())
    return change(tl.open(folder)).Project(["id"]).Loader(batch_size=16, shuffle=False)


@pytest.mark.parametrize("name", KEPT)
def test_a_position_goes_on_where_the_rows_stay(tmp_path, name):
    stored = json.loads(STORED.read_text())[name]
    loader = make_loader(KEPT[name], tmp_path)
    loader.load_state_dict(stored["state"])
    assert take_ids(loader) == stored["rest"]


@pytest.mark.parametrize("name", CHANGED)
def test_a_position_is_refused_with_the_cause_where_the_rows_change(tmp_path, name):
    change, cause = CHANGED[name]
    with pytest.raises(ValueError, match=f"earlier release, in which Split kept .*{cause}"):
        make_loader(change, tmp_path).load_state_dict(json.loads(STORED.read_text())[name]["state"])


def record():
    """Only for a new version: it refuses to replace what is stored."""
    refuse_to_replace(STORED)
    cases = {}
    for name, change in (KEPT | {name: case[0] for name, case in CHANGED.items()}).items():
        with tempfile.TemporaryDirectory() as folder:
            loader = make_loader(change, Path(folder))
            batches = iter(loader)
            take_ids(batches, 2)
            cases[name] = {"state": loader.state_dict(), "rest": take_ids(batches)}
    write_cases(STORED, cases)


if __name__ == "__main__":
    record()
