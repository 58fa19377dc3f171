"""The format interface, and check_tfxio on the formats that it is for."""

import re
import runpy
from importlib import metadata
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tfxio_lite.formats import registry
from tfxio_lite.testing import check_tfxio

from support.records import example, schema_of, sequence_example, write_tfrecord

EXAMPLES = Path(__file__).parents[1] / "examples"
BUILT_IN_NAMES = [
    *("example", "sequence_example", "elwc"),
    *("parquet", "csv", "avro", "jsonl", "text", "arrow", "images", "tar"),
]
ROWS = [{"id": i, "tags": ["a", "b"][: i % 2 + 1]} for i in range(23)]


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_registered", dict(registry._registered))


def test_examples_sequences_and_raw_records(tmp_path):
    path = write_tfrecord(tmp_path / "a", [example(**row) for row in ROWS])
    check_tfxio(tl.open(path, schema_of({"id": "INT", "tags": "BYTES"})))
    check_tfxio(tl.RawTfRecordTFXIO(path, "raw"))
    records = [sequence_example(row, {"s": [[1], [2, 3]]}) for row in ROWS]
    check_tfxio(
        tl.open(write_tfrecord(tmp_path / "b", records), schema_of({"id": "INT"}, {"s": "INT"}))
    )


def test_nested_parquet(tmp_path):
    rows = [{**row, "user": {"age": 1.5, "visits": [{"at": row["id"]}]}} for row in ROWS]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a", row_group_size=5)
    check_tfxio(tl.open(tmp_path))


def test_the_example_of_a_format(tmp_path, monkeypatch):
    assert len((EXAMPLES / "numpy_archives.py").read_text().splitlines()) < 40
    images = np.arange(23 * 6).reshape(23, 2, 3)
    np.savez(tmp_path / "a.npz", id=np.arange(9), image=images[:9])
    np.savez_compressed(tmp_path / "b.npz", id=np.arange(9, 23), image=images[9:])
    monkeypatch.setattr("sys.argv", ["numpy_archives.py", str(tmp_path)])
    runpy.run_path(str(EXAMPLES / "numpy_archives.py"), run_name="__main__")
    assert next(tl.open(tmp_path).RecordBatches())["id"].to_pylist() == [[i] for i in range(23)]
    (tmp_path / "c.npz").write_text("broken")
    with pytest.raises(tl.DataError, match=r"c\.npz"):
        tl.open(tmp_path, format="npz").NumRows()


def test_the_manuals_entry_point_adds_a_format(tmp_path, monkeypatch, request):
    tomllib = pytest.importorskip("tomllib", reason="it came with Python 3.11")
    page = (EXAMPLES.parent / "docs/adding-a-format.md").read_text()
    (block,) = re.findall(r"^```toml\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    ((group, points),) = tomllib.loads(block)["project"]["entry-points"].items()

    # What installing a package with that block leaves behind. Its class does not register itself.
    info = tmp_path / "site/my_package-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: my-package\nVersion: 1\n")
    lines = [f"[{group}]", *(f"{name} = {target}" for name, target in points.items())]
    (info / "entry_points.txt").write_text("\n".join(lines))
    code = (EXAMPLES / "numpy_archives.py").read_text().replace("@tl.register_format\n", "")
    (info.parent / "my_package.py").write_text(code)
    monkeypatch.syspath_prepend(info.parent)
    registry._find_entry_points.cache_clear()
    request.addfinalizer(registry._find_entry_points.cache_clear)

    np.savez(tmp_path / "a.npz", id=np.arange(3))
    assert tl.open(tmp_path / "a.npz").ToTable().to_pydict() == {"id": [[0], [1], [2]]}


class Counting(tl.Format):
    """One row for each byte. With `drift`, its values grow from read to read."""

    name = "counting"
    indexed = True

    def __init__(self, drift=0):
        self.drift = drift
        self.num_reads = 0

    def schema(self, file):
        return pa.schema({"n": pa.int64()})

    def split(self, file):
        return [tl.Fragment(file, 0, 4, 0, 4), tl.Fragment(file, 4, 4, 4, 8)]

    def read(self, fragment, columns):
        self.num_reads += 1
        shift = self.drift * self.num_reads
        yield pa.record_batch({"n": [n + shift for n in range(fragment.start, fragment.stop)]})


def test_an_entry_point_adds_a_format_and_takes_its_options(tmp_path, monkeypatch):
    point = metadata.EntryPoint("counting", f"{__name__}:Counting", registry.ENTRY_POINT_GROUP)
    monkeypatch.setattr(registry, "_find_entry_points", lambda: {"counting": point})
    (tmp_path / "a").write_bytes(bytes(8))
    check_tfxio(tl.open(tmp_path, format="counting"), frameworks=[])
    with pytest.raises(AssertionError, match="the rows depend on"):
        check_tfxio(tl.open(tmp_path, format="counting", drift=1), frameworks=[])
    with pytest.raises(ValueError, match=r'unknown format "countin".*"counting"'):
        tl.open(tmp_path, format="countin")


@pytest.mark.parametrize("name", BUILT_IN_NAMES)
def test_the_name_of_a_built_in_format_is_refused(tmp_path, monkeypatch, name):
    with pytest.raises(ValueError, match=f"'{name}' is the name of a built-in format; give Own"):
        tl.register_format(type("Own", (Counting,), {"name": name}))

    point = metadata.EntryPoint(name, "my_package:Own", registry.ENTRY_POINT_GROUP)
    monkeypatch.setattr(registry, "_find_entry_points", lambda: {name: point})
    with pytest.raises(ValueError, match="give the entry point my_package:Own another"):
        tl.open(tmp_path, format=name)
