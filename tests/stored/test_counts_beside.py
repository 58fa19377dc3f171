"""Row counts that were stored beside their folder must stay readable. Never write these again."""

import shutil
from pathlib import Path

import pytest

import tfxio_lite as tl

from support.records import ids


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["written", "partitioned"])
def test_the_counts_are_understood_in_a_copy(name, tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "counts-beside-v1", tmp_path / "copy") / name
    assert tl.open(folder)._source.catalog.counted
    assert ids(tl.open(folder)) == [1, 2, 3]
    max(folder.rglob("part-*")).unlink()
    with pytest.raises(tl.DataError, match=r"is gone, but .* counted 1 rows"):
        tl.open(folder / "**").NumRows()
