"""Sizes the chunks of a Parquet row group by their decoded bytes.

Encoded bytes say little: a dictionary or a run can stand for any amount of data. The footer counts
each column's values, which gives the size of all but the strings in a dictionary. Unless the footer
shows those to be short, they stay in their dictionary until measured, or are read gradually.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tfxio_lite.encoding.columns import is_list
from tfxio_lite.formats.interface import Size
from tfxio_lite.formats.parquet.leaves import Selection

_CHUNK_BYTES = 2**22
_MOST_BYTES = 2**24  # of a chunk, unless it is one row
_MOST_WHOLE_BYTES = 2**27  # of a row group that is decoded at once
_MOST_ROWS = 2**16
_PAGE_BYTES = 2**20  # what writers aim at
_SHORT_BYTES = 64  # of a string
_LENGTH_BYTES = 4  # before each string in a page
_MOST_INDEX_BITS = 24  # a plain string takes more, as its length alone has 32
_GROWTH = 16  # a chunk has at most so many times the rows of the one before


@dataclass(frozen=True)
class GroupPlan:
    """How to read one row group.

    Attributes:
        first_rows: How many rows to decode first.
        most_rows: The most to decode at once: as many average rows as fit in `chunk_bytes`.
        chunk_bytes: The decoded size to aim at.
        dictionaries: The numbers of the leaves to read as dictionaries.
        size: The memory that the row group takes. Saved positions rest on it.
        short_dictionaries: The numbers of the leaves whose dictionaries Arrow may as well expand.
        is_whole: Whether to decode all its rows at once, and then cut them into chunks.
    """

    first_rows: int
    most_rows: int
    chunk_bytes: int
    dictionaries: list[int]
    size: Size
    short_dictionaries: list[int]
    is_whole: bool = False

    def choose_next_rows(self, rows: int, size: int) -> int:
        """Returns how many rows to decode next, given the last chunk's rows and varying bytes."""
        fitting = self.chunk_bytes * rows // max(size, 1)
        return max(1, min(fitting, _GROWTH * rows, self.most_rows))


def plan_group(
    group: pq.RowGroupMetaData, selection: Selection, small_bytes: int | None = None
) -> GroupPlan:
    """Plans from the footer alone, and looks only at the columns of strings and lists.

    With `small_bytes`, chunks aim at that size, since many row groups are open at once.
    """
    rows = max(group.num_rows, 1)
    size = rows * selection.fixed_row_bytes
    indexed = {}  # the columns that can be left in their dictionaries
    short = []
    may_expand = False  # whether any other column can outgrow its pages
    for leaf in selection.varying:
        column = group.column(leaf.number)
        size += column.num_values * leaf.value_bytes
        if leaf.is_string:
            size += column.total_uncompressed_size
            encodings = "".join(column.encodings)
            # Arrow cannot add delta-encoded pages to a dictionary.
            if "DICTIONARY" in encodings and "DELTA" not in encodings and _holds_indices(column):
                if (length := _estimate_short_length(column)) is None:
                    indexed[leaf.number] = column
                else:  # Arrow expands these faster than it builds a dictionary of them
                    size += column.num_values * length
                    short.append(leaf.number)
            elif column.num_values * column.total_uncompressed_size > _PAGE_BYTES:
                may_expand |= "DICTIONARY" in encodings or "DELTA_BYTE_ARRAY" in encodings

    # Between chunks, Arrow holds each column's dictionary and a page, compressed and not. That can
    # be more than all the decoded rows, which are also quicker to get in one pass.
    read_fraction = len(selection.numbers) / max(group.num_columns, 1)
    held = 2 * min(int(read_fraction * group.total_byte_size), len(selection.numbers) * _PAGE_BYTES)
    memory = Size(size, min(size, held + _CHUNK_BYTES))
    if size <= min(max(held, small_bytes or _MOST_BYTES), _MOST_WHOLE_BYTES) and not may_expand:
        return GroupPlan(rows, rows, _MOST_BYTES, list(indexed), memory, short, is_whole=True)

    # Where Arrow holds much, larger chunks save cache misses, and add little to the memory in use.
    chunk_bytes = min(max(held // 4, small_bytes or _CHUNK_BYTES), 2 * _CHUNK_BYTES)
    most_rows = max(1, min(chunk_bytes * rows // max(size, 1), _MOST_ROWS))
    first_rows = min(_GROWTH, most_rows) if selection.varying else most_rows
    # Read in chunks, a dictionary needs a hash table, and is copied for each chunk.
    dictionaries = [number for number, column in indexed.items() if _may_be_long(column)]
    return GroupPlan(first_rows, most_rows, chunk_bytes, dictionaries, memory, short)


def _count_value_bits(column: pq.ColumnChunkMetaData) -> float:
    """Returns the bits that a value takes in the file, without the dictionary."""
    size = column.total_compressed_size
    if column.has_dictionary_page and column.dictionary_page_offset:
        size -= column.data_page_offset - column.dictionary_page_offset
    return float(8 * max(size, 0) / max(column.num_values, 1))


def _holds_indices(column: pq.ColumnChunkMetaData) -> bool:
    """Tells whether most values are indices. Once a dictionary is full, the rest are plain."""
    # Arrow adds plain values to the dictionary, so a large column must be nearly all runs.
    is_small = column.total_uncompressed_size <= _MOST_BYTES
    return _count_value_bits(column) <= (_MOST_INDEX_BITS if is_small else 1)


def _estimate_short_length(column: pq.ColumnChunkMetaData) -> int | None:
    """Returns the length of a dictionary's entries, if the footer shows them to be short.

    It does if the least and the greatest are short, and the dictionary is no larger than it would
    be with as many entries of that length as its indices can number.
    """
    if column.physical_type != "BYTE_ARRAY":  # if damaged, its statistics would abort the process
        return None
    statistics = column.statistics
    if statistics is None or not statistics.has_min_max:
        return None
    length = max(len(statistics.min_raw), len(statistics.max_raw))
    bits = _count_value_bits(column)
    dictionary_bytes = column.total_uncompressed_size - bits * column.num_values / 8
    most_bytes = (_LENGTH_BYTES + length) * 2 ** math.ceil(bits)
    is_short = length <= _SHORT_BYTES and dictionary_bytes <= min(most_bytes, _PAGE_BYTES)
    return length if is_short else None


def _may_be_long(column: pq.ColumnChunkMetaData) -> bool:
    """Tells whether a dictionary's mean entry may be long. Wide indices imply many entries."""
    fewest_entries = 2 ** (_count_value_bits(column) - 1)
    return bool(column.total_uncompressed_size > 4 * _SHORT_BYTES * fewest_entries)


def measure_varying(batch: pa.RecordBatch, selection: Selection) -> int:
    """Returns the bytes of a batch's strings and lists, with dictionaries expanded."""
    find_indices = batch.schema.get_all_field_indices
    indices = (index for name in selection.varying_names for index in find_indices(name))
    return sum(_measure(batch.column(index)) for index in indices)


def cut_to_size(
    batch: pa.RecordBatch, selection: Selection, varying_bytes: int
) -> Iterator[pa.RecordBatch]:
    """Yields a batch, given what `measure_varying` says of it, in slices if it is too large."""
    size = varying_bytes + len(batch) * selection.fixed_row_bytes
    if len(batch) <= 1 or (size <= _MOST_BYTES and len(batch) <= _MOST_ROWS):
        yield batch
        return
    count = max(math.ceil(size / (2 * _CHUNK_BYTES)), math.ceil(len(batch) / _MOST_ROWS))
    length = math.ceil(len(batch) / count)
    for start in range(0, len(batch), length):
        chunk = batch.slice(start, length)
        yield from cut_to_size(chunk, selection, measure_varying(chunk, selection))


def _measure(array: pa.Array) -> int:
    if isinstance(array, pa.DictionaryArray):
        return _measure_dictionary(array)
    if isinstance(array, pa.ExtensionArray):
        return _measure(array.storage)
    if isinstance(array, pa.StructArray):
        return sum(_measure(array.field(index)) for index in range(array.type.num_fields))
    if isinstance(array, pa.ListArray | pa.LargeListArray):
        offsets = array.offsets
        start = offsets[0].as_py()
        return _measure(array.values.slice(start, offsets[-1].as_py() - start))
    if is_list(array.type):
        return _measure(array.flatten())
    return int(array.nbytes)


def _measure_dictionary(array: pa.DictionaryArray) -> int:
    entries = array.dictionary
    if not len(entries):
        return 0
    if isinstance(entries, pa.StringArray | pa.BinaryArray):
        offsets = np.frombuffer(entries.buffers()[1], np.int32, len(entries) + 1)
    elif isinstance(entries, pa.LargeStringArray | pa.LargeBinaryArray):
        offsets = np.frombuffer(entries.buffers()[1], np.int64, len(entries) + 1)
    else:
        return len(array) * int(entries.nbytes) // len(entries)
    lengths = offsets[1:] - offsets[:-1]
    longest = int(lengths.max())
    if longest <= _SHORT_BYTES:
        return longest * len(array)
    return int(lengths[array.indices.drop_null().to_numpy()].sum(dtype=np.int64))
