"""An earlier release sized its windows by CSV columns that now have other types, or are dropped.

Never change csv-positions-v1.json, nor the rows and cases below. It was recorded from commit
caeafca, with `PYTHONPATH=tests python <this file>`.
"""

import json
import tempfile
from pathlib import Path

import pytest
from stored.samples import refuse_to_replace, take_ids, write_cases

import tfxio_lite as tl

STORED = Path(__file__).with_name("csv-positions-v1.json")
CASES = {  # a header, and two rows that take turns
    "missing": ("id,a,b,c", "{0},NA,NA,NA", "{0},0.123456789,0.123456789,0.123456789"),
    "grouped": ("id,a,b", '{0},"1,234,567.5","1,234,567.5"', "{0},1234567.25,1234567.25"),
    "index": (",id,a", "{0},{0},x", "{0},{0},y"),
    "spaces": ("id, a, b, c", "{0},    x,    y,    z", "{0},    z,    y,    x"),
}


def make_loader(name, folder):
    header, *rows = CASES[name]
    lines = [header, *(rows[at % 2].format(at) for at in range(400))]
    (folder / "rows.csv").write_bytes("\n".join(lines).encode() + b"\n")
    options = {"shuffle_seed": 3, "shuffle_buffer_bytes": 16_000}
    lists = {column: tl.ragged(column) for column in "abc" if name == "missing"}
    return tl.open(folder).WithTensors(lists).Loader(batch_size=2, **options)


@pytest.mark.parametrize("name", CASES)
def test_a_position_goes_on_with_the_rows_that_were_left(tmp_path, name):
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
            take_ids(batches, 150)
            cases[name] = {"state": loader.state_dict(), "rest": take_ids(batches)}
    write_cases(STORED, cases)


if __name__ == "__main__":
    record()
