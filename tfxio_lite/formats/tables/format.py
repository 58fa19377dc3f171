"""The interface of formats whose files are tables."""

import abc
import pickle
from collections.abc import Collection, Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import pyarrow as pa

from tfxio_lite.encoding.columns import Path
from tfxio_lite.formats.bounds import Bounds
from tfxio_lite.formats.interface import Block, Fragment, Size
from tfxio_lite.formats.threads import NO_SPARE_THREADS, SpareThreads
from tfxio_lite.storage.files import File


class Format(abc.ABC):
    """The base class of a table format: it reads fragments of files as Arrow, in their own types.

    The library does the rest: the common encoding, casts to a schema, files whose columns differ,
    projection, shuffling, shards, resuming and every output. Instances must pickle, and threads
    share them. An exception from a method becomes a DataError that names the file.

    Attributes:
        name: What `open(..., format=name)` calls it, once it is registered.
        suffixes: The ends of file names by which `open` then recognises it.
        indexed: Whether `split` needs no more than a file's metadata.

    Example:
        class Feather(tfxio_lite.Format):
            name = "feather"
            suffixes = (".feather",)

            def schema(self, file):
                with file.open() as stream:
                    return pyarrow.ipc.open_file(stream).schema

            def read(self, fragment, columns):
                with fragment.file.open() as stream:
                    yield from pyarrow.ipc.open_file(stream).read_all().to_batches()

        tfxio_lite.register_format(Feather)
    """

    name: ClassVar[str] = ""
    suffixes: ClassVar[tuple[str, ...]] = ()
    indexed: bool = False

    @abc.abstractmethod
    def schema(self, file: File) -> pa.Schema:
        """Reads a file's columns.

        Args:
            file: A file that is not empty.

        Returns:
            The columns' names, and their types in the file.
        """

    @abc.abstractmethod
    def read(self, fragment: Fragment, columns: Sequence[Path]) -> Iterator[pa.RecordBatch]:
        """Reads a fragment's rows.

        Args:
            fragment: A whole file, or one of those that `split` gave.
            columns: The path of each leaf that is wanted, such as `("user", "age")`. Others may
                be left out, to save work; the file may lack some of these.

        Yields:
            The rows in order, in RecordBatches of any size.
        """

    def split(self, file: File) -> list[Fragment]:
        """Cuts a file into fragments, for shards, shuffling and resuming.

        Args:
            file: A file that is not empty.

        Returns:
            Fragments with known `num_rows` that hold the file's rows in order. By default there is
            one, and the file is read to count its rows.
        """
        rows = sum(batch.num_rows for batch in self.read(Fragment(file), []))
        return [Fragment(file, num_rows=rows)]

    def divide(self, file: File) -> list[Fragment]:
        """Cuts a file into fragments for Beam's workers. Their `num_rows` may be unknown.

        Args:
            file: A file that is not empty.

        Returns:
            By default, those of `split` if the format is `indexed`, or else the whole file.
        """
        return self.split(file) if self.indexed else [Fragment(file)]


class ExtendedFormat(Format):
    """What the library's own formats can offer beyond `Format`. `Reader` describes the methods.

    Attributes:
        is_mapped: Whether the rows that it reads only point into a mapped file.
    """

    is_mapped = False

    @property
    def index_key(self) -> object | None:
        return None

    def describe_rows(self) -> object:
        return None

    def read(self, fragment: Fragment, columns: Sequence[Path]) -> Iterator[pa.RecordBatch]:
        return self.read_with_threads(fragment, columns, NO_SPARE_THREADS)

    def read_with_threads(
        self, fragment: Fragment, columns: Sequence[Path], threads: SpareThreads
    ) -> Iterator[pa.RecordBatch]:
        """Yields what `read` does, whatever the threads. A subclass overrides one of the two."""
        return self.read(fragment, columns)

    def find_bounds(self, fragment: Fragment, names: Collection[str]) -> dict[str, Bounds]:
        return {}

    def cut_blocks(self, file: File, block_bytes: int) -> Generator[Block, None, None] | None:
        return None

    def measure(self, fragments: Sequence[Fragment]) -> list[Size] | None:
        return None


@dataclass(frozen=True)
class _UsersFormat(ExtendedFormat):
    """A Format that offers nothing more."""

    format: Format

    def describe_rows(self) -> object:
        return pickle.dumps(self.format, protocol=4)

    def schema(self, file: File) -> pa.Schema:
        return self.format.schema(file)

    def read(self, fragment: Fragment, columns: Sequence[Path]) -> Iterator[pa.RecordBatch]:
        return self.format.read(fragment, columns)


def extend(format: Format) -> ExtendedFormat:
    """Returns any format with the methods of ExtendedFormat."""
    return format if isinstance(format, ExtendedFormat) else _UsersFormat(format)
