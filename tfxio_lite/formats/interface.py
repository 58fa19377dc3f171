"""What a source and the scan ask of a format."""

import abc
from collections.abc import Collection, Generator, Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Any, BinaryIO, NamedTuple, Protocol

import pyarrow as pa

from tfxio_lite._native import _core
from tfxio_lite.encoding.columns import Int64s, Path
from tfxio_lite.formats.bounds import Bounds
from tfxio_lite.formats.chunk import Chunk
from tfxio_lite.formats.threads import SpareThreads
from tfxio_lite.limits import Limits
from tfxio_lite.storage.files import File
from tfxio_lite.storage.listing import FileSet


@dataclass(frozen=True)
class Fragment:
    """A run of a file's rows that can be read by itself. `Fragment(file)` is the whole file.

    Attributes:
        file: The file.
        first_row: The number of its first row in the file.
        num_rows: How many rows it has, if that is known.
        start: Where it starts, in the format's own unit, such as bytes or row groups.
        stop: Where it stops, in that unit. None is the end of the file.
    """

    file: File
    first_row: int = 0
    num_rows: int | None = None
    start: int = 0
    stop: int | None = None


@dataclass(frozen=True)
class Block(Fragment):
    """A fragment between two byte offsets of a file, or of what the file inflates to.

    Attributes:
        num_bytes: Roughly the memory that its rows take once they are read.
        first_record: The number that errors give its first row. Skipped records count in it.
        notes: What the format must know of the file's start to read from here, as JSON. None if
            the file can be read only from its start. Those of the last block hold for all.
    """

    num_bytes: int = 0
    first_record: int = 0
    notes: str | None = "null"


class Size(NamedTuple):
    """Roughly the memory that a fragment takes: all its rows, and its reader while it is open."""

    num_bytes: int
    open_bytes: int


LEAST_ROW_BYTES = 32  # what ordering a row takes, however small it is


class Reader(Protocol):
    """Turns fragments into chunks, and chunks into batches. It pickles, and threads share it."""

    @property
    def schema(self) -> pa.Schema | None:
        """The schema of every batch, or None if each batch has its own."""

    @property
    def indexed(self) -> bool:
        """Whether `split` needs no more than a file's metadata."""

    @property
    def index_key(self) -> object | None:
        """All that decides a file's fragments and blocks, as plain data. None if code does too."""

    def describe_rows(self) -> object:
        """Returns, as plain data, the options that decide which rows a file has."""

    def select(self, paths: Sequence[Path]) -> "Reader":
        """Returns a reader of only these columns, which has the same rows and fragments."""

    def split(self, file: File, fragment_bytes: int, num_rows: int | None) -> list[Fragment]:
        """Returns fragments with known `num_rows` that hold the file's rows, in order.

        Args:
            file: The file.
            fragment_bytes: The size to aim at, if the format leaves a choice.
            num_rows: The file's stored count, which spares reading one that cannot be cut.
        """

    def open(self, file: File) -> BinaryIO:
        """Opens a file as `read` does. The stream can seek, unless it inflates."""

    def cut_blocks(self, file: File, block_bytes: int) -> Generator[Block, None, None] | None:
        """Reads a file through, and yields its blocks. None if its rows are no runs of bytes.

        Saved positions rest on where blocks end, and on the sizes that this and `measure` give.
        """

    def measure(self, fragments: Sequence[Fragment]) -> list[Size] | None:
        """Returns the sizes of one file's fragments, with all columns, if metadata shows them."""

    def sample(self, fragment: Fragment) -> Size:
        """Estimates the size of a fragment, with all columns, from its first rows."""

    def divide(self, file: File) -> list[Fragment]:
        """Returns the fragments of `split` if they are cheap to find, or else the whole file."""

    def read(self, fragment: Fragment, threads: SpareThreads) -> Generator[Sized, None, None]:
        """Yields a fragment's rows as the file has them, some at a time."""

    def find_bounds(self, fragment: Fragment, names: Collection[str]) -> Mapping[str, Bounds]:
        """Returns what is known of some columns' values in a fragment, without reading it."""

    def copy_rows(self, rows: Any, indices: Int64s) -> Sized:
        """Returns some of the rows that `read` gave, in the same form but in new memory."""

    def make_chunk(self, rows: Any, start: int, stop: int) -> Chunk:
        """Returns some of the rows that `read` gave. A DataError has the `row` from `start` on."""

    def decode(self, chunk: Any, batch_size: int) -> list[pa.RecordBatch]:
        """Returns compact batches of a chunk's rows. A DataError has the `row` in the chunk."""

    def decode_natively(self, chunk: Any, batch_size: int) -> Sequence[_core.Batch]:
        """Like `decode`, for the tensor plan: the batches stay in the core, and own all memory."""


class ReaderConfig(abc.ABC):
    """How a source's rows are read: a format and its options. Each is a frozen dataclass.

    Attributes:
        raw_column: The name of a last column that holds each row undecoded, if there is one.
    """

    raw_column: str | None = None

    @abc.abstractmethod
    def make_reader(
        self, files: FileSet | None, declared: pa.Schema | None, limits: Limits
    ) -> Reader:
        """Returns the reader of all columns.

        Args:
            files: What it will read; None for records that a Beam pipeline holds.
            declared: The Arrow form of the source's TFMD schema, if it has one.
            limits: What the reader refuses to go past.
        """

    @abc.abstractmethod
    def describe(self) -> object:
        """Returns, as plain data with a stable repr, every option that can change a row."""

    def make_raw_reader(
        self, files: FileSet | None, declared: pa.Schema | None, limits: Limits
    ) -> Reader:
        """Returns a reader whose only column holds each row undecoded."""
        raise TypeError("the rows of this format have no undecoded form")

    def list_files(self, files: FileSet) -> Sequence[File]:
        """Returns the files as the reader takes them."""
        return files.files

    @property
    def has_users_code(self) -> bool:
        """Whether the rows depend on code that no other run can recognise."""
        return False

    def as_released(self) -> "ReaderConfig":
        """Returns a config whose rows have the sizes on which earlier releases' positions rest."""
        return self

    def for_first_rows(self, count: int) -> "ReaderConfig":
        """Returns a config that is enough for a read that ends after `count` rows."""
        return self

    @property
    def trusts_stored_counts(self) -> bool:
        """Whether a file's stored row count holds, whatever the options are."""
        return False
