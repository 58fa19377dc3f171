"""An earlier release gave the folders outside a filter a place in the order. Its positions go on.

Never change folder-positions-v1.json, nor the rows and cases below. It was recorded from commit
caeafca, with `PYTHONPATH=tests python <this file>`.
"""

import json
import tempfile
from pathlib import Path

import pyarrow.compute as pc
import pytest
from stored.samples import refuse_to_replace, take_ids, write_cases

import tfxio_lite as tl

STORED = Path(__file__).with_name("folder-positions-v1.json")
SHUFFLED = {"shuffle": True, "shuffle_seed": 3, "shuffle_buffer_size": 24}
CASES = {
    "loader": lambda io: io.Loader(batch_size=8, **SHUFFLED),
    "in order": lambda io: io.Loader(batch_size=8, shuffle=False),
    "mix": lambda io: tl.mix([io, io.Filter(pc.field("day") == 4)], [2, 1]).Loader(
        batch_size=8, **SHUFFLED
    ),
}


def make_loader(name, folder):
    for day in range(7):
        (folder / f"day={day}").mkdir()
        for part in range(2):
            first = 100 * day + 20 * part
            lines = "".join(f"{row},x\n" for row in range(first, first + 12 + day))
            (folder / f"day={day}" / f"{part}.csv").write_bytes(b"id,name\n" + lines.encode())
    return CASES[name](tl.open(folder).Filter(pc.field("day").isin([1, 4, 5])).Project(["id"]))


@pytest.mark.parametrize("name", CASES)
def test_a_position_over_some_folders_goes_on(tmp_path, name):
    stored = json.loads(STORED.read_text())[name]
    loader = make_loader(name, tmp_path)
    loader.load_state_dict(stored["state"])
    assert take_ids(loader) == stored["rest"]


def record():
    """Only for a new version: it refuses to replace what is stored."""
    refuse_to_replace(STORED)
    cases = {}
    for name in CASES:
        with tempfile.TemporaryDirectory() as folder:
            loader = make_loader(name, Path(folder))
            batches = iter(loader)
            take_ids(batches, 2)
            cases[name] = {"state": loader.state_dict(), "rest": take_ids(batches)}
    write_cases(STORED, cases)


if __name__ == "__main__":
    record()
