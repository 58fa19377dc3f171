"""Rows that are sorted by class, and the layouts of files that hold them."""

import base64
import hashlib
import json
import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from isal import igzip
from tensorflow_metadata.proto.v0 import schema_pb2

import tfxio_lite as tl

from . import BUILD

CLASSES = 10
FEATURES = tuple(f"x{number}" for number in range(CLASSES))
PADDING_BYTES = {"large": 2_780, "small": 0}  # a large row is a record of 3 kB
_SEPARATION = 1.89  # in standard deviations; the best accuracy is then 0.64
_ROW_GROUP_BYTES = 6_000_000


@dataclass(frozen=True)
class Layout:
    suffix: str
    files: int = 1
    # Whether each file holds every class, in order. Otherwise the files are sorted as a whole.
    sharded: bool = False


LAYOUTS = {
    "tfrecord": Layout("tfrecord"),
    "gzip": Layout("gz"),
    "csv": Layout("csv"),
    "jsonl": Layout("jsonl"),
    "gzip-4": Layout("gz", 4),
    "gzip-16-shards": Layout("gz", 16, sharded=True),
    "gzip-200": Layout("gz", 200),
    "gzip-200-shards": Layout("gz", 200, sharded=True),
    "parquet": Layout("parquet"),
    "parquet-16-shards": Layout("parquet", 16, sharded=True),
}


def make_rows(rows: int, seed: int = 0) -> pa.Table:
    """Returns sorted labels, and Gaussian features of which the class's own has a higher mean."""
    class100 = np.arange(rows) * 100 // rows
    class10 = class100 // 10
    features = np.random.default_rng(seed).standard_normal((CLASSES, rows), np.float32)
    features[class10, np.arange(rows)] += _SEPARATION
    labels = {"class10": class10, "class100": class100}
    return pa.table(labels | dict(zip(FEATURES, features, strict=True)))


@dataclass(frozen=True)
class SortedData:
    """The rows of `make_rows` in one layout."""

    rows: int
    size: str  # a key of PADDING_BYTES
    layout: str  # a key of LAYOUTS

    def schema(self) -> schema_pb2.Schema:
        types = {"class10": "INT", "class100": "INT"} | dict.fromkeys(FEATURES, "FLOAT")
        if PADDING_BYTES[self.size]:
            types["padding"] = "BYTES"
        schema = schema_pb2.Schema()
        for name, kind in types.items():
            feature = schema.feature.add(name=name, type=kind)
            feature.shape.dim.add(size=1)
            feature.presence.min_fraction = 1
        return schema

    def paths(self) -> list[Path]:
        """Returns the files, written first if they are not there yet."""
        layout = LAYOUTS[self.layout]
        # A changed definition gets a new folder, so that stale files are not reused.
        definition = FEATURES, PADDING_BYTES[self.size], _SEPARATION, _ROW_GROUP_BYTES
        version = hashlib.sha256(repr(definition).encode()).hexdigest()[:8]
        folder = BUILD / "bench-data" / f"sorted-{self.size}-{self.rows}-{version}" / self.layout
        names = [f"part-{number:03}.{layout.suffix}" for number in range(layout.files)]
        if not folder.exists():
            draft = folder.with_suffix(".partial")
            draft.mkdir(parents=True, exist_ok=True)
            self._write([draft / name for name in names])
            draft.rename(folder)
        return [folder / name for name in names]

    def _write(self, paths: list[Path]) -> None:
        layout = LAYOUTS[self.layout]
        table = make_rows(self.rows)
        if layout.sharded:
            parts = [np.arange(first, self.rows, layout.files) for first in range(layout.files)]
        else:
            parts = np.array_split(np.arange(self.rows), layout.files)
        rng = np.random.default_rng(0)
        for path, part in zip(paths, parts, strict=True):
            _WRITERS[layout.suffix](_pad(table.take(part), PADDING_BYTES[self.size], rng), path)


def _pad(table: pa.Table, padding_bytes: int, rng: np.random.Generator) -> pa.RecordBatchReader:
    """Adds a column of random text, which gzip shrinks by a quarter. A batch is a row group."""
    row_bytes = table.nbytes // table.num_rows + padding_bytes
    if not padding_bytes:
        return table.to_reader(_ROW_GROUP_BYTES // row_bytes)
    field = pa.field("padding", pa.string())

    def pad_batches() -> Iterator[pa.RecordBatch]:
        for batch in table.to_batches(_ROW_GROUP_BYTES // row_bytes):
            text = base64.b64encode(rng.bytes(batch.num_rows * padding_bytes * 3 // 4))
            cells = pa.array(np.frombuffer(text, f"S{padding_bytes}"), field.type)
            yield batch.append_column(field, cells)

    return pa.RecordBatchReader.from_batches(table.schema.append(field), pad_batches())


def _write_records(batches: pa.RecordBatchReader, path: Path) -> None:
    """Keeps only the records of what `write` makes, as its stored counts would spare a pass."""
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        written = tl.write(iter(batches), folder, "tfrecord", file_bytes=2**40)
        shutil.move(written.files[0], path)


def _write_gzip_records(batches: pa.RecordBatchReader, path: Path) -> None:
    plain = path.with_suffix(".tfrecord")
    _write_records(batches, plain)
    with plain.open("rb") as source, igzip.open(path, "wb", compresslevel=1) as sink:
        shutil.copyfileobj(source, sink, 2**20)
    plain.unlink()


def _write_csv(batches: pa.RecordBatchReader, path: Path) -> None:
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    with pyarrow.csv.CSVWriter(path, batches.schema, write_options=options) as writer:
        for batch in batches:
            writer.write_batch(batch)


def _write_json_lines(batches: pa.RecordBatchReader, path: Path) -> None:
    with path.open("w") as sink:
        for batch in batches:
            sink.writelines(json.dumps(row) + "\n" for row in batch.to_pylist())


def _write_parquet(batches: pa.RecordBatchReader, path: Path) -> None:
    with pq.ParquetWriter(path, batches.schema) as writer:
        for batch in batches:
            writer.write_batch(batch)


_WRITERS: dict[str, Callable[[pa.RecordBatchReader, Path], None]] = {
    "tfrecord": _write_records,
    "gz": _write_gzip_records,
    "csv": _write_csv,
    "jsonl": _write_json_lines,
    "parquet": _write_parquet,
}
