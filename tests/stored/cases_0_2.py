"""The reads whose positions release 0.2.0 saved, for every output that has a position.

Most read the sources of samples.py. The others' files are written here if their bytes rest on no
library, and else are stored in samples-v2/, which `PYTHONPATH=tests python <this file>` wrote.
Never change that folder, nor the rows and cases below.
"""

import tempfile
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from stored import samples

import tfxio_lite as tl

from support import tfds
from support.records import example, parse_schema, write_tfrecord

STORED = Path(__file__).with_name("samples-v2")
SEED = 5
MOST_BATCHES = 16  # that are pinned of each iteration; most have no more left


class Case(NamedTuple):
    source: str
    options: dict
    rule: str  # of the geometry, where all rows are counted; a mix's is that of its first source
    batches_before: int = 2  # how many were taken before saving


SHUFFLED = {"shuffle": True}
IN_ORDER = {"shuffle": False}
FEW_BYTES = {**SHUFFLED, "shuffle_buffer_bytes": 6000}
FEWER_BYTES = {**SHUFFLED, "shuffle_buffer_bytes": 1000}
CASES = {
    "gzip-in-order": Case("gzip", IN_ORDER, "in order"),
    "gzip-whole": Case("gzip", SHUFFLED, "whole"),
    "gzip-blocks": Case("gzip", FEW_BYTES, "blocks"),
    # A shuffle window holds several of these blocks. It is saved where the first ones end.
    "small-blocks": Case("short-rows", {**SHUFFLED, "shuffle_buffer_bytes": 2**20}, "blocks", 70),
    "many-files": Case("many-files", FEW_BYTES, "files"),
    "many-files-drop": Case("many-files", {**FEW_BYTES, "drop_final_batch": True}, "files"),
    "parquet-blocks": Case("parquet", FEW_BYTES, "blocks"),
    "csv-blocks": Case("csv", FEW_BYTES, "blocks"),
    "filter-expression": Case("parquet-expression", FEWER_BYTES, "blocks"),
    "filter-function": Case("gzip-function", FEWER_BYTES, "blocks"),
    "split-by-place": Case("split-by-place", SHUFFLED, "whole"),
    "mix": Case("mix", FEW_BYTES, "blocks"),
    "mix-with-repeats-in-order": Case("mix-with-repeats", IN_ORDER, "in order"),
    "slice": Case("slice", FEWER_BYTES, "blocks"),
    "windows": Case("windows", FEWER_BYTES, "blocks"),
    "array-record": Case("array-record", FEW_BYTES, "blocks"),
    "few-images": Case("few-images", SHUFFLED, "whole"),
    "many-images": Case("many-images", SHUFFLED, "blocks"),
    "cache": Case("cache", FEWER_BYTES, "whole"),
    "endless": Case("gzip", {**FEW_BYTES, "num_epochs": None}, "blocks", batches_before=12),
    "before-the-first-batch": Case("gzip", FEW_BYTES, "blocks", batches_before=0),
}


def open_stored(folder):
    if not folder.exists():
        samples.unpack(STORED / folder.name, folder)
    return tl.open(folder, parse_schema(samples.SCHEMA))


def open_array_record(folder):
    pytest.importorskip("array_record")
    return open_stored(folder)


def open_short_rows(folder):
    if not folder.exists():
        write_tfrecord(folder / "rows", [example(id=i, text="x" * 500) for i in range(2500)])
    return tl.open(folder, parse_schema(samples.SCHEMA))


def open_slice(folder):
    if not folder.exists():
        train = [[{"id": i} for i in range(first, first + 50)] for first in (0, 50, 100)]
        test = [[{"id": i} for i in range(1000, 1040)]]
        tfds.write_folder(folder, tfds.record(id=tfds.tensor("int64")), train=train, test=test)
    return tl.open(folder, split="train[15:80%]+test[:30]")


def open_windows(folder):
    """A window has three ids, which are the numbers of its steps."""
    if not folder.exists():
        features = tfds.record(steps=tfds.sequence(tfds.record(t=tfds.tensor("int64"))))
        episodes = [{"steps/t": range(100 * i, 100 * i + 1 + i * 7 % 23)} for i in range(24)]
        tfds.write_folder(folder, features, train=[episodes[:15], episodes[15:]])
    windows = tl.open(folder).Windows("steps", 3, stride=2, pad=True)
    return windows.WithTensors({"id": tl.dense("steps/t", [3])})


def open_images(folder, count):
    """Each file holds its id as text, since no image is decoded."""
    if not folder.exists():
        for i in range(count):
            path = folder / f"class-{i % 3}" / f"{i:04}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(str(i))
    ids = pc.field("image").cast(pa.string()).cast(pa.int64())
    return tl.open(folder).WithColumns({"id": ids}).WithTensors({"id": tl.dense("id", [])})


NEW_SOURCES = {
    "many-files": open_stored,
    "array-record": open_array_record,
    "short-rows": open_short_rows,
    "slice": open_slice,
    "windows": open_windows,
    "few-images": lambda folder: open_images(folder, 97),
    "many-images": lambda folder: open_images(folder, 1100),
    "cache": lambda folder: samples.open_source("gzip", folder.parent).Cache(folder),
}


def open_source(name, root):
    """Opens one of NEW_SOURCES or of samples.py. It keeps the files below `root`."""
    io = NEW_SOURCES[name](root / name) if name in NEW_SOURCES else samples.open_source(name, root)
    return io.Project(["id"])


def write_array_record(path, rows):
    from array_record.python.array_record_module import ArrayRecordWriter

    writer = ArrayRecordWriter(str(path), "group_size:4")
    for row in rows:
        writer.write(example(**row))
    writer.close()


def record():
    """Only for a new version: it refuses to replace what is stored."""
    samples.refuse_to_replace(STORED)
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        file_rows = [2 + i * 5 % 9 for i in range(33)]  # the fewest files that are dealt out whole
        samples.write_files(root / "many-files", samples.write_gzip, ".gz", file_rows)
        samples.write_files(root / "array-record", write_array_record, ".array_record", [130, 45])
        samples.pack(root, STORED)


if __name__ == "__main__":
    record()
