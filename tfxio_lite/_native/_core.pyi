"""A "spans" array is int64[n, 2]: rows of (address, size). The caller keeps that memory alive."""

import enum
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Bytes = bytes | memoryview | NDArray[np.uint8]

class Stop(enum.Enum):
    NEED_MORE = 0
    BAD_LENGTH_CRC = 1
    BAD_DATA_CRC = 2
    TOO_LARGE = 3

class Framed:
    count: int
    consumed: int
    stop: Stop
    length: int | None  # of the payload at `consumed`, if its header is whole and valid

def frame(data: _Bytes, max_length: int, /) -> tuple[Framed, NDArray[np.int64]]:
    """Checks both CRCs of the TFRecord frames that `data` starts with; gives payload spans."""

def walk_headers(data: _Bytes, max_length: int, /) -> Framed:
    """Like `frame`, but does not look at the payloads."""

def find_header(data: _Bytes, /) -> int:
    """Where the first valid header starts; without one, where one still could start."""

def crc32c(data: _Bytes, portable: bool = False) -> int: ...
def mask_crc(crc: int, /) -> int: ...
def allocate(size: int, /) -> NDArray[np.uint8]:
    """Uninitialised, 64-byte-aligned memory that is recycled when it is dropped."""

def read_ranges(ranges: list[tuple[bytes, int, int, int, int]], /) -> NDArray[np.uint8] | None:
    """The bytes of some ranges of local files, end to end; see base/file_ranges.h."""

def make_permutation(size: int, first: int, seed: int, /) -> NDArray[np.int64]:
    """See base/permutation.h."""

def count_used_bytes() -> int:
    """The memory of the core's buffers that are alive, which tracemalloc and pyarrow cannot see."""

def join(spans: NDArray[np.int64], /) -> NDArray[np.uint8]: ...
def fingerprint_strings(spans: NDArray[np.int64], /) -> NDArray[np.uint64]:
    """FarmHash's Fingerprint64 of each, as in `tf.strings.to_hash_bucket_fast`."""

def tally_strings(offsets: NDArray[np.int64], data: _Bytes, /) -> NDArray[np.int64]:
    """[distinct strings, 3]: a 64-bit hash, the count, and the index of the first occurrence."""

class Batch:
    """A compact batch in the common encoding. pyarrow or a plan can take it, once."""

    address: int  # of its ArrowArray

class TableChunk:
    """The capsules of a batch's `__arrow_c_array__`, in types that tables/chunk.h lists."""

    def __init__(self, schema: object, array: object, /) -> None: ...
    def make_spans(self) -> NDArray[np.int64]:
        """Spans that stand for the rows, for `gather`."""

    def gather_all(self, borrow: bool) -> Batch: ...

def find_row_ends(
    text: _Bytes, delimiter: int, has_quotes: bool, has_backslashes: bool, skips_spaces: bool, /
) -> tuple[NDArray[np.int64], int | None]:
    """Where the whole rows of CSV text end, and any stray quote; see tables/csv_rows.h."""

class ParquetPage:
    """This and the two functions after it are those of tables/parquet_pages.h."""

    start: int
    stop: int
    inflated_bytes: int
    level_bytes: int
    is_compressed: bool
    crc: int | None

def find_parquet_pages(column: _Bytes, /) -> list[ParquetPage] | None: ...
def decode_parquet_strings(
    pages: list[ParquetPage], bodies: Sequence[_Bytes], num_rows: int, is_nullable: bool, /
) -> Batch | None: ...
def gather(spans: NDArray[np.int64], batch_size: int, borrow: bool) -> list[Batch]:
    """Batches of the rows of TableChunks, which must all have the same columns."""

class AvroKind(enum.Enum):
    """This, AvroType, AvroFault and AvroError are those of avro/type.h and avro/decoder.h."""

    NULL = 0
    BOOLEAN = 1
    INT = 2
    LONG = 3
    FIXED = 4
    BYTES = 5
    STRING = 6
    DECIMAL = 7
    DECIMAL_TEXT = 8
    ENUM = 9
    ARRAY = 10
    RECORD = 11
    OPTIONAL = 12
    UNION = 13
    TOO_DEEP = 14

class AvroType:
    def __init__(self, node: object, /) -> None:
        """Copies a `Node` of formats/avro/avro_types.py, and all below it."""

class AvroFault(enum.Enum):
    DAMAGED = 0
    MISFIT = 1
    TOO_DEEP = 2
    EMPTY_ITEMS = 3
    LEFT_OVER = 4

class AvroError:
    fault: AvroFault
    detail: str
    record: int
    column: int

class AvroDecoder:
    """Takes decompressed blocks, and gives batches in the file's own types."""

    has_blocks: bool
    has_full_batch: bool

    def __init__(
        self, row: AvroType, *, batch_rows: int, batch_bytes: int, most_empty_items: int
    ) -> None: ...
    def queue(self, data: bytes, first_record: int, num_rows: int, /) -> None: ...
    def decode(self) -> Batch | AvroError: ...

class ColumnPlan:
    """This, Layout, TensorPlan, Misfit and TensorError are those of tensors/plan.h."""

    def __init__(self, path: list[int], kind: str, item_bytes: int, /) -> None: ...

class Layout(enum.Enum):
    DENSE = 0
    VAR_LEN_SPARSE = 1
    SPARSE = 2
    RAGGED = 3
    PADDED = 4
    MASK = 5
    VALUES = 6
    STACK = 7

class Dtype:
    def __init__(self, kind: str, item_bytes: int, /) -> None: ...

class Vocabulary:
    """The ids of distinct strings. String i is `data` from `offsets[i]` to `offsets[i + 1]`."""

    def __init__(self, data: NDArray[np.uint8], offsets: NDArray[np.int64], /) -> None: ...
    def find(self, data: NDArray[np.uint8], offsets: NDArray[np.int64], /) -> NDArray[np.int64]:
        """The id of each string, or -1."""

class Counter:
    """Counts strings that are given as for a Vocabulary. It serves one thread at a time."""

    def __len__(self) -> int: ...
    def add(
        self, data: NDArray[np.uint8], offsets: NDArray[np.int64], weights: NDArray[np.int64] | None
    ) -> None: ...
    def to_arrays(self) -> tuple[NDArray[np.uint8], NDArray[np.int64], NDArray[np.int64]]:
        """The data and the offsets of the distinct strings, and their counts."""

class Code(enum.Enum):
    """See tensors/instructions.h."""

    HASH = 0
    LOOK_UP = 1
    TO_FLOAT = 2
    ROUND = 3
    ROUND_IF_FITS = 4
    LOG1P = 5
    CLIP = 6
    NORMALIZE = 7
    BUCKETIZE = 8

class Instruction:
    def __init__(
        self, code: Code, input: str, parameters: bytes, buckets: int, vocabulary: Vocabulary | None
    ) -> None: ...

def execute_on_one(instructions: list[Instruction], value: bytes, /) -> bytes:
    """Runs instructions on one string, or on the bytes of one number. Gives those of the result."""

class TensorPlan:
    already_sorted: bool
    partitions: list[int]
    int32_splits: bool
    keep_last: bool
    pad_left: bool
    max_length: int
    decode: Dtype | None
    instructions: list[Instruction]
    cast: Dtype | None
    is_vector: bool
    members: list[TensorPlan]
    cross_buckets: int
    max_crossed: int

    def __init__(
        self,
        layout: Layout,
        columns: list[ColumnPlan],
        shape: list[int],
        fill: list[bytes] = ...,
        max_filled: int = 0,
    ) -> None: ...
    def set_zero(self, zero: bytes, /) -> None: ...

class Misfit(enum.Enum):
    NULL_ITEM = 0
    MISSING = 1
    LENGTH = 2
    INNER_LENGTH = 3
    TOO_MANY_DEFAULTS = 4
    INDEX_COUNT = 5
    INDEX = 6
    UNEVEN_ROWS = 7
    STEP_COUNT = 8
    ROW_LENGTH = 9
    ROW_LENGTH_SUM = 10
    TOO_MANY_VALUES = 11
    UNFIT_VALUE = 12
    BYTE_COUNT = 13
    TOO_LONG = 14
    TOO_MUCH_PADDING = 15
    VECTOR = 16
    ITEM_BYTES = 17
    TOO_MANY_CROSSES = 18

class TensorError:
    misfit: Misfit
    tensor: list[int]
    column: int
    row: int
    found: int
    expected: int

class Plan:
    def __init__(self, tensors: list[TensorPlan], /) -> None: ...
    def run(
        self, batches: list[Batch], borrowed: bool, /
    ) -> list[Packet] | tuple[int, TensorError]:
        """An error comes with its batch's index. The caller vouches for the batches' columns."""

class Packet:
    """The parts of a batch's tensors; see tensors/packet.h."""

    nbytes: int

    def __len__(self) -> int: ...
    def get_array(self, at: int, /) -> NDArray[Any]: ...
    def erase(self, at: int, count: int, /) -> None: ...
    def insert_numbers(self, at: int, dtype: Dtype, shape: list[int], /) -> None: ...
    def append_strings(
        self, data: NDArray[np.uint8], offsets: NDArray[np.int64], shape: list[int], /
    ) -> None: ...
    def to_arrays(self) -> list[NDArray[Any]]:
        """One array for each part. Numbers are views, and strings are bytes objects."""

    def copy_to_one_buffer(
        self,
    ) -> tuple[
        NDArray[np.uint8], list[tuple[int, str, list[int], list[int]]], list[tuple[int, object]]
    ]:
        """A buffer of all numbers, its groups, and the index and array of each part of strings.

        A group is parts that lie side by side: its offset, their dtype, shape and indices.
        """

def place_pixels(
    pixels: bytes,
    shape: tuple[int, int, int],
    flip: bool,
    channels_first: bool,
    table: NDArray[np.uint8] | None,
    out: NDArray[np.uint8],
) -> None:
    """See images/placing.h. The last two are the bytes of the tensor's items."""

def unfilter_png(rows: bytes, out: NDArray[np.uint8]) -> bool:
    """See images/png_filters.h. `out` is `[images, height, width, channels]`."""

class Read:
    """One scan and its queue; see tensors/iterator.h and tensors/queue.h."""

    id: int
    dataset: int
    is_closed: bool
    start: tuple[int, int, int, int, int]  # the IteratorState that it goes on from

    def begin(self, identity: int, seed: int, iteration: int, has_thread: bool, /) -> None: ...
    def push(self, packets: list[Packet], /) -> bool: ...
    def finish(self, code: int, message: str, /) -> None: ...
    def close(self) -> None: ...

def set_producer(feed: Callable[[Read], None], reap: Callable[[], None], /) -> None:
    """`reap` is called on the main thread soon after a read without a thread is closed."""

def make_failed_packet(code: int, message: str, /) -> Packet:
    """A packet that raises this error when TensorFlow unpacks it."""

def stop_producer() -> None: ...
def make_kernels(tensorflow_functions: list[int], /) -> tuple[int, int]:
    """The addresses of the step kernel and the unpack kernel."""

def lend(packet: Packet, /) -> NDArray[np.int64]:
    """A state by which the unpack kernel finds the packet, for as long as the array lives."""

def step(dataset: int, state: NDArray[np.int64], /) -> tuple[NDArray[np.int64], bool]:
    """With `take_packet`, what the kernels do, for a TensorFlow that does not export its C API."""

def take_packet(ticket: int, /) -> Packet: ...

class Kind(enum.Enum):
    NONE = 0
    BYTES = 1
    FLOAT = 2
    INT = 3

class Fault(enum.Enum):
    MALFORMED = 0
    KIND_CLASH = 1
    TOO_MANY_FEATURES = 2
    TOO_MANY_CELLS = 3
    TOO_MANY_NULL_STEPS = 4

class Failure:
    fault: Fault
    row: int
    feature: bytes | None
    reason: str
    found: Kind
    expected: Kind

class Decoded(Batch):
    features: list[tuple[bytes, Kind]]
    sequences: list[tuple[bytes, Kind]]
    with_sequences: bool
    stray_sequences: bool

class Decoder:
    """For one thread at a time."""

    def __init__(
        self,
        sequence_examples: bool,
        example_lists: bool,
        features: list[tuple[bytes, Kind]] | None,
        sequences: list[tuple[bytes, Kind]] | None,
        max_depth: int,
        max_features: int,
        max_cells: int,
    ) -> None: ...
    def decode(self, spans: NDArray[np.int64], batch_size: int, /) -> list[Decoded] | Failure:
        """Gives at least one batch, even of no records."""

class Refusal(enum.Enum):
    NULL_ITEM = 0
    TOO_LARGE = 1
    BAD_OFFSETS = 2

class EncodeError:
    refusal: Refusal
    row: int
    column: int  # counts the features and then the sequences

def encode(
    batch: object,
    features: list[tuple[bytes, Kind]],
    sequences: list[tuple[bytes, Kind]] | None,
    drop_null_items: bool,
    max_record_bytes: int,
    framed: bool,
) -> list[bytes] | NDArray[np.uint8] | EncodeError:
    """The rows of a batch's `arrow_array` capsule as records, or as one run of TFRecord frames.

    The caller vouches that the columns are as encoder.h's EncodeOptions says.
    """

class FieldError:
    owner: int
    number: int  # 0 if the fault is in a tag
    reason: str

def split_fields(
    pieces: NDArray[np.int64],
    owners: NDArray[np.int64],
    wanted: list[tuple[int, int, bool, int]],
    max_depth: int,
    /,
) -> dict[int, tuple[NDArray[np.int64], NDArray[np.int64]]] | FieldError:
    """By field number, the owner of each value, and the values: [n, 2] spans or [n, 1] bits.

    `wanted` is sorted, and holds the first four members of fields.h's FieldColumn.
    """
