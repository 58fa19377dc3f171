"""What the benchmarks read: seeded rows, and their files, which are written once."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from tensorflow_metadata.proto.v0 import schema_pb2

import tfxio_lite as tl

from . import BUILD

DATA_FOLDER = BUILD / "bench-data"
PARTS = 4  # the files that hold a workload's rows
SEQUENCE_COLUMN = "##SEQUENCE##"
SUFFIXES = {"plain": "tfrecord", "gzip": "gz"}  # any other form is its own suffix

_AVRO_TYPES = {"INT": "long", "FLOAT": "float", "BYTES": "bytes"}
_EXAMPLE_LISTS = {"INT": "int64_list", "FLOAT": "float_list", "BYTES": "bytes_list"}


@dataclass(frozen=True)
class Feature:
    name: str
    type: str  # "INT", "FLOAT" or "BYTES", as in a schema
    count: tuple[int, int] = (1, 1)  # fewest and most values in a row, or steps in a sequence
    missing: float = 0.0  # the share of rows without it
    size: tuple[int, int] = (8, 8)  # bytes in a string
    sequence: bool = False  # a feature list with one value a step

    @property
    def dense(self) -> bool:
        return self.count[0] == self.count[1] and not self.missing and not self.sequence

    def make_column(self, rows: int, rng: np.random.Generator) -> pa.ListArray:
        """Returns a list of random values for each row."""
        absent = rng.random(rows) < self.missing
        counts = np.where(absent, 0, rng.integers(*self.count, rows, endpoint=True))
        offsets = np.concatenate([[0], np.cumsum(counts)]).astype(np.int32)
        values = self._make_values(int(offsets[-1]), rng)
        return pa.ListArray.from_arrays(offsets, values, mask=pa.array(absent))

    def _make_values(self, count: int, rng: np.random.Generator) -> pa.Array:
        if self.type == "INT":
            return pa.array(rng.integers(0, 50_000, count))
        if self.type == "FLOAT":
            return pa.array(rng.standard_normal(count, np.float32))
        if self.size == (8, 8):
            # Hashed categories, a few common and many rare, as in click logs.
            hashes = (rng.zipf(1.2, count) % 100_000 * 2_654_435_761 + rng.integers(2**32)) % 2**32
            return pa.array([b"%08x" % value for value in hashes.tolist()], pa.binary())
        sizes = rng.integers(*self.size, count, endpoint=True)
        return pa.array([rng.bytes(size) for size in sizes.tolist()], pa.binary())


@dataclass(frozen=True)
class Workload:
    name: str
    rows: int
    features: tuple[Feature, ...]
    batch_size: int = 1024
    ragged: bool = False  # whether lists become ragged tensors rather than sparse ones

    @property
    def has_sequences(self) -> bool:
        return any(feature.sequence for feature in self.features)

    def make_schema(self) -> schema_pb2.Schema:
        schema = schema_pb2.Schema(represent_variable_length_as_ragged=self.ragged)
        for feature in self.features:
            if not feature.sequence:
                entry = schema.feature.add(name=feature.name, type=feature.type)
                if feature.dense:
                    entry.shape.dim.add(size=feature.count[0])
                    entry.presence.min_fraction = 1
        if self.has_sequences:
            parent = schema.feature.add(name=SEQUENCE_COLUMN, type="STRUCT")
            for feature in self.features:
                if feature.sequence:
                    parent.struct_domain.feature.add(name=feature.name, type=feature.type)
        return schema

    def make_table(self, rows: int, seed: int) -> pa.Table:
        rng = np.random.default_rng(seed)
        return pa.table({feature.name: feature.make_column(rows, rng) for feature in self.features})


CLICKS = Workload(
    "clicks",
    100_000,
    (
        Feature("label", "INT"),
        *(Feature(f"number_{i:02}", "FLOAT") for i in range(13)),
        *(Feature(f"category_{i:02}", "BYTES") for i in range(26)),
    ),
)
NUMERIC_CLICKS = Workload(
    "numeric-clicks",
    100_000,
    tuple(replace(f, type="INT") if f.type == "BYTES" else f for f in CLICKS.features),
)
SPARSE = Workload(
    "sparse",
    100_000,
    (
        *(Feature(f"ids_{i}", "INT", (0, 8), missing=0.2) for i in range(8)),
        *(Feature(f"tags_{i}", "BYTES", (0, 4), missing=0.25) for i in range(4)),
        *(Feature(f"number_{i}", "FLOAT", missing=0.3) for i in range(6)),
    ),
)
WIDE = Workload(
    "wide", 10_000, tuple(Feature(f"x_{i:03}", "FLOAT" if i % 5 else "INT") for i in range(500))
)
TOKENS = Workload(
    "tokens",
    40_000,
    (Feature("ids", "INT", (32, 512)), Feature("embedding", "FLOAT", (128, 128))),
    ragged=True,
)
IMAGES = Workload(
    "images",
    2_000,
    (Feature("image", "BYTES", size=(50_000, 150_000)), Feature("label", "INT")),
    batch_size=64,
)
SEQUENCES = Workload(
    "sequences",
    20_000,
    (
        Feature("user", "INT"),
        Feature("item", "INT", (1, 50), sequence=True),
        Feature("dwell", "FLOAT", (1, 50), sequence=True),
        Feature("action", "BYTES", (1, 50), sequence=True),
    ),
)
NUMBERS = [feature.name for feature in CLICKS.features if feature.type == "FLOAT"]
CATEGORIES = [feature.name for feature in CLICKS.features if feature.type == "BYTES"]


def write_as_peers_do(data: "Data", seed: int, path: Path) -> None:
    table = data.workload.make_table(data.file_rows, seed)
    if data.form in SUFFIXES:
        write_examples(data.workload, table, data.form, path)
    else:
        scalars = {name: table[name].combine_chunks().flatten() for name in table.column_names}
        write_table(data.workload, pa.table(scalars), data.form, path)


@dataclass(frozen=True)
class Data:
    """A workload in one form of file. Every form holds the same rows."""

    workload: Workload
    form: str  # "plain" or "gzip" for TFRecord; else one that `write_table` knows
    scale: float  # multiplies the workload's rows
    files: int = PARTS  # each has a quarter of those rows
    copies: int = 1  # of the rows within each file, as writing new ones is slow
    laps: int = 1  # how many names each file has
    write: Callable[["Data", int, Path], None] = write_as_peers_do

    @property
    def file_rows(self) -> int:
        return self.copies * max(1, round(self.workload.rows * self.scale / PARTS))

    @property
    def rows(self) -> int:
        return self.laps * self.files * self.file_rows

    def paths(self) -> list[str]:
        originals = [self._find_or_write(seed) for seed in range(self.files)]
        return [str(_link(path, lap)) for lap in range(self.laps) for path in originals]

    def sample(self) -> "Data":
        return replace(self, files=min(self.files, 2), copies=1, laps=1)

    def _find_or_write(self, seed: int) -> Path:
        version = name_version(self.workload)
        folder = DATA_FOLDER / f"{self.workload.name}-{self.file_rows * PARTS}-{version}"
        folder /= self.form if self.copies == 1 else f"{self.form}-{self.copies}"
        path = folder / f"part-{seed}.{SUFFIXES.get(self.form, self.form)}"
        if not path.exists():
            folder.mkdir(parents=True, exist_ok=True)
            draft = path.with_suffix(".partial")
            if self.copies == 1:
                self.write(self, seed, draft)
            else:
                self._write_copies(replace(self, copies=1)._find_or_write(seed), draft)
            draft.rename(path)
        return path

    def _write_copies(self, original: Path, path: Path) -> None:
        if self.form == "parquet":
            table = pq.read_table(original)
            pq.write_table(pa.concat_tables([table] * self.copies), path, len(table))
        else:
            path.write_bytes(original.read_bytes() * self.copies)


def name_version(definition: object) -> str:
    """Returns a part of a folder's name, so that a changed definition finds no stale files."""
    return hashlib.sha256(repr(definition).encode()).hexdigest()[:8]


def _link(path: Path, lap: int) -> Path:
    """Gives a file a new name for each lap, so that no reader can reuse what it learned of it."""
    if lap == 0:
        return path
    link = path.with_name(f"lap-{lap:05}-{path.name}")
    if not link.exists():
        os.link(path, link)
    return link


def write_table(workload: Workload, table: pa.Table, form: str, path: Path) -> None:
    """Writes columns of single values."""
    if form == "parquet":
        pq.write_table(table, path)
    elif form == "csv":
        pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_style="none"))
    elif form == "quoted.csv":
        pyarrow.csv.write_csv(table, path)
    elif form == "jsonl":
        with path.open("w") as sink:
            for batch in table.to_batches(workload.batch_size):
                for row in batch.to_pylist():
                    print(json.dumps(row, default=bytes.decode), file=sink)
    elif form == "avro":
        import fastavro

        fields = [{"name": f.name, "type": _AVRO_TYPES[f.type]} for f in workload.features]
        schema = {"type": "record", "name": "Click", "fields": fields}
        with path.open("wb") as sink:
            fastavro.writer(sink, schema, table.to_pylist())
    else:
        raise ValueError(f"no form is named {form!r}")


def write_examples(workload: Workload, table: pa.Table, form: str, path: Path) -> None:
    """Writes columns of lists as tf.Examples or SequenceExamples, with TensorFlow's writer."""
    import tensorflow as tf

    has_sequences = workload.has_sequences
    with tf.io.TFRecordWriter(str(path), "GZIP" if form == "gzip" else "") as writer:
        for row in zip(*(column.to_pylist() for column in table.columns), strict=True):
            message = tf.train.SequenceExample() if has_sequences else tf.train.Example()
            context = (message.context if has_sequences else message.features).feature
            for feature, values in zip(workload.features, row, strict=True):
                kind = _EXAMPLE_LISTS[feature.type]
                if feature.sequence:
                    steps = message.feature_lists.feature_list[feature.name].feature
                    for value in values:
                        getattr(steps.add(), kind).value.append(value)
                elif values is not None:
                    getattr(context[feature.name], kind).value.extend(values)
            writer.write(message.SerializeToString(deterministic=True))


def write_own_examples(table: pa.Table, path: Path, compression: str = "none") -> None:
    """Writes without TensorFlow. It keeps only the records, as stored counts would spare a pass."""
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        written = tl.write(table, folder, "tfrecord", compression=compression, file_bytes=2**40)
        shutil.move(written.files[0], path)


def open_ours(data: Data) -> tl.TFXIO:
    return tl.open(data.paths(), data.workload.make_schema())


def read_batches(data: Data, **options: Any) -> Iterator[pa.RecordBatch]:
    return open_ours(data).RecordBatches(batch_size=data.workload.batch_size, **options)


def read_arrays(data: Data, **options: Any) -> Iterator[dict[str, Any]]:
    return open_ours(data).NumpyBatches(batch_size=data.workload.batch_size, **options)
