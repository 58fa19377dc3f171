"""The containers of records other than TFRecord, and which one a source's files are.

These are indexed: a file's footer counts its records, and says where they are.
"""

import contextlib
from collections.abc import Generator, Iterator, Sequence
from functools import cached_property
from typing import Protocol

import pyarrow as pa

from tfxio_lite.errors import DataError, errors_name_file
from tfxio_lite.formats.interface import Block, Fragment, Size
from tfxio_lite.formats.parquet.parquet_format import ParquetFormat, join_groups
from tfxio_lite.formats.records.array_record import MAGIC, ArrayRecords
from tfxio_lite.formats.records.record_chunk import Records
from tfxio_lite.formats.threads import SpareThreads
from tfxio_lite.limits import Limits, describe_limit
from tfxio_lite.storage import tfds_layout
from tfxio_lite.storage.files import File
from tfxio_lite.storage.listing import FileSet
from tfxio_lite.storage.overlap import is_any_remote

PARQUET_COLUMN = "data"


class IndexedContainer(Protocol):
    """Finds and reads the records of a file that is not empty. `Reader` describes the methods."""

    name: str

    def split(self, file: File, fragment_bytes: int) -> list[Fragment]: ...

    def cut(self, file: File, block_bytes: int) -> Generator[Block, None, None] | None: ...

    def measure(self, fragments: Sequence[Fragment]) -> list[Size]: ...

    def read(self, fragment: Fragment, threads: SpareThreads) -> Iterator[Records]: ...


class ParquetRecords:
    """TensorFlow Datasets' Parquet files, whose one column holds the serialized records."""

    name = "parquet"

    def split(self, file: File, fragment_bytes: int) -> list[Fragment]:
        """Joins row groups, as these have only 100 rows each."""
        with errors_name_file(file.path):
            groups = ParquetFormat().split(file)
        return join_groups(groups, max(fragment_bytes * len(groups) // file.size, 1))

    def cut(self, file: File, block_bytes: int) -> None:
        return None

    def measure(self, fragments: Sequence[Fragment]) -> list[Size]:
        file = fragments[0].file
        with errors_name_file(file.path):
            groups = ParquetFormat().measure(ParquetFormat().split(file))
        joined = [groups[each.start : each.stop] for each in fragments]
        return [Size(sum(size.num_bytes for size in own), own[0].open_bytes) for own in joined]

    def read(self, fragment: Fragment, threads: SpareThreads) -> Iterator[Records]:
        held: list[pa.Array] = []
        with errors_name_file(fragment.file.path, fragment.first_row):
            for batch in ParquetFormat().read(fragment, [(PARQUET_COLUMN,)]):
                held.append(batch[PARQUET_COLUMN])
                if sum(each.nbytes for each in held) >= threads.chunk_bytes:
                    yield _join(held)
                    held = []
            if held:
                yield _join(held)


def _join(arrays: Sequence[pa.Array]) -> Records:
    return Records.of(pa.concat_arrays([each.cast(pa.large_binary()) for each in arrays]))


def read_indexed(
    container: IndexedContainer, fragment: Fragment, limits: Limits, threads: SpareThreads
) -> Generator[Records, None, None]:
    """Yields a fragment's records, up to the first that is too large."""
    refuse_empty(fragment.file)
    number = fragment.first_row
    for records in container.read(fragment, threads):
        is_large = records.row_sizes() > limits.max_record_bytes
        if is_large.any():
            row, limit = int(is_large.argmax()), describe_limit(limits, "max_record_bytes")
            reason = f"the record has {records.row_sizes()[row]} bytes, more than {limit}"
            raise DataError(reason, file=fragment.file.path, record=number + row)
        number += len(records)
        yield records


def refuse_empty(file: File) -> None:
    if not file.size:
        reason = "the file has no bytes, not even a footer, so it was cut or is not written yet"
        raise DataError(reason, file=file.path)


def find_container(files: Sequence[File]) -> IndexedContainer | None:
    """Returns the container of the first file that is not empty, or None for TFRecord."""
    file = next((each for each in files if each.size), None)
    if file is None:
        return None
    if tfds_layout.get_container(file) == ParquetRecords.name:
        return ParquetRecords()
    if is_any_remote([file]):  # for which a look would cost a request, only to refuse it
        return ArrayRecords() if "arrayrecord" in file.name.replace("_", "") else None
    with contextlib.suppress(OSError, DataError), file.open() as stream:  # reading reports those
        if stream.read(len(MAGIC)) == MAGIC:
            return ArrayRecords()
    return None


class LazyContainer:
    """Finds the container on first use, as the files need not exist when a source is made."""

    def __init__(self, files: FileSet | None = None) -> None:
        self._files = files

    @cached_property
    def indexed(self) -> IndexedContainer | None:
        return find_container(self._files.files) if self._files else None

    def __getstate__(self) -> dict[str, object]:
        """Once the files are listed, a worker gets only the answer."""
        if self._files is None or "files" in vars(self._files):
            return {"_files": None, "indexed": self.indexed}
        return vars(self)
