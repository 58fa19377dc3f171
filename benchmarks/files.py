"""The files that a comparison reads. They are written once, and found again."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from . import BUILD
from .workloads import Workload

_PARTS = 4
_ROOT = BUILD / "bench-data"
_SUFFIXES = {"plain": "tfrecord", "reordered": "tfrecord", "gzip": "gz"}


def write_as_peers_do(data: "Data", seed: int, path: Path) -> None:
    """Writes one file with TensorFlow's or pyarrow's own writer."""
    table = data.workload.table(data.file_rows, seed)
    if data.form == "parquet":
        pq.write_table(unwrap_scalars(data.workload, table), path)
    elif data.form == "csv":
        options = pyarrow.csv.WriteOptions(quoting_style="none")
        pyarrow.csv.write_csv(unwrap_scalars(data.workload, table), path, options)
    else:
        from .examples import write_examples  # here, as the thread sweep runs without TensorFlow

        write_examples(data.workload, table, data.form, path)


@dataclass(frozen=True)
class Data:
    """A workload in one storage form. Every form holds the same rows."""

    workload: Workload
    form: str  # such as "plain", "gzip", "parquet", or "reordered": each record's keys shuffled
    scale: float  # multiplies the workload's rows
    files: int = _PARTS  # each has a quarter of those rows
    copies: int = 1  # of the rows within each file, as writing new ones is slow
    laps: int = 1  # how often the files are listed
    write: Callable[["Data", int, Path], None] = write_as_peers_do

    @property
    def file_rows(self) -> int:
        return self.copies * max(1, round(self.workload.rows * self.scale / _PARTS))

    @property
    def rows(self) -> int:
        return self.laps * self.files * self.file_rows

    def paths(self) -> list[str]:
        """Returns the files, written first if they are not there yet."""
        originals = [self._find_or_write(seed) for seed in range(self.files)]
        return [str(_link(path, lap)) for lap in range(self.laps) for path in originals]

    def _find_or_write(self, seed: int) -> Path:
        # A changed definition gets a new folder, so that stale files are not reused.
        version = hashlib.sha256(repr(self.workload).encode()).hexdigest()[:8]
        folder = _ROOT / f"{self.workload.name}-{self.file_rows * _PARTS}-{version}"
        folder /= self.form if self.copies == 1 else f"{self.form}-{self.copies}"
        path = folder / f"part-{seed}.{_SUFFIXES.get(self.form, self.form)}"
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
        if self.form != "parquet":
            path.write_bytes(original.read_bytes() * self.copies)
            return
        table = pq.read_table(original)
        with pq.ParquetWriter(path, table.schema) as writer:
            for _ in range(self.copies):
                writer.write_table(table)


def _link(path: Path, lap: int) -> Path:
    """Gives a file a new name for each lap, so that no reader can reuse what it learned of it."""
    if lap == 0:
        return path
    link = path.with_name(f"lap-{lap:05}-{path.name}")
    if not link.exists():
        os.link(path, link)
    return link


def unwrap_scalars(workload: Workload, table: pa.Table) -> pa.Table:
    """Stores single values as tables usually do, not as lists of one."""
    for index, feature in enumerate(workload.features):
        if feature.dense and feature.count == (1, 1):
            table = table.set_column(index, feature.name, table[index].combine_chunks().flatten())
    return table
