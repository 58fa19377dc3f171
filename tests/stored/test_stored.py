"""What an earlier release wrote must open whole. Add samples here, and never write one again."""

import shutil
from pathlib import Path

import pytest

import tfxio_lite as tl

from support.records import rows_of

pytestmark = pytest.mark.filterwarnings("error")

SAMPLES = sorted(Path(__file__).parent.glob("v*/*"))
ROWS = [
    {"id": [1], "tags": [b"a", b"\xff"], "##SEQUENCE##": {"steps": [[0.5], [], None]}},
    {"id": [2**40], "tags": [], "##SEQUENCE##": {"steps": []}},
    {"id": [-3], "tags": None, "##SEQUENCE##": {"steps": None}},
]
samples = pytest.mark.parametrize(
    "folder", SAMPLES, ids=[f"{s.parent.name}/{s.name}" for s in SAMPLES]
)


@samples
def test_the_rows_are_whole(folder):
    assert rows_of(tl.open(folder)) == ROWS


@samples
def test_the_sidecar_is_understood(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    assert tl.open(copy)._source.catalog.counted
    max(copy.glob("part-*")).unlink()
    with pytest.raises(tl.DataError, match=r"is gone, but .* counted 1 rows"):
        tl.open(copy / "*").NumRows()
