"""Reads Parquet's dictionaries of strings as they are stored.

Arrow either copies each row's string, or puts every entry into a hash table to build a dictionary
of its own. That can take longer than all the rest of a read. The core keeps the file's entries and
indices. A column that is in any way unusual is left to Arrow, which also reports all damage.
"""

import zlib

import pyarrow as pa
import pyarrow.parquet as pq

from tfxio_lite._native import _core
from tfxio_lite.encoding.native import import_batch

# pyarrow does not say how many bytes it inflated. For these, the count is sure all the same.
_CODECS = ("UNCOMPRESSED", "SNAPPY", "ZSTD")


def read_strings(
    source: pa.NativeFile, footer: pq.FileMetaData, schema: pa.Schema, index: int, number: int
) -> pa.RecordBatch | None:
    """Returns one leaf of a row group, as a dictionary, or None if Arrow must read it.

    Args:
        schema: The file's columns.
        index: The row group, whose decoded size the caller has bounded.
        number: The leaf, whose metadata the caller has checked.
    """
    leaf = pq.ParquetSchema(footer).column(number)
    if (field := _find_field(schema, leaf)) is None:
        return None
    group = footer.row_group(index)
    column = group.column(number)
    if column.num_values != group.num_rows or column.compression not in _CODECS:
        return None
    if column.physical_type != leaf.physical_type:
        return None
    stored = _read_column(source, column)
    pages = _core.find_parquet_pages(stored)
    if not pages or sum(page.inflated_bytes for page in pages) > column.total_uncompressed_size:
        return None
    bodies = []
    for page in pages:
        if (body := _inflate(stored[page.start : page.stop], page, column.compression)) is None:
            return None
        bodies.append(body)
    is_nullable = leaf.max_definition_level > 0
    batch = _core.decode_parquet_strings(pages, bodies, group.num_rows, is_nullable)
    return None if batch is None else import_batch(batch, pa.schema([field]))


def _find_field(schema: pa.Schema, leaf: pq.ColumnSchema) -> pa.Field | None:
    """Returns a leaf's field as a dictionary, if it is a top-level column of single strings."""
    position = schema.get_field_index(leaf.name)
    is_flat = position >= 0 and leaf.path == leaf.name and not leaf.max_repetition_level
    if not is_flat or leaf.physical_type != "BYTE_ARRAY":
        return None
    field = schema.field(position)
    type_ = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    if type_ in (pa.string(), pa.large_string(), pa.string_view()):
        return field.with_type(pa.dictionary(pa.int32(), pa.string()))
    if type_ in (pa.binary(), pa.large_binary(), pa.binary_view()):
        return field.with_type(pa.dictionary(pa.int32(), pa.binary()))
    return None


def _read_column(source: pa.NativeFile, column: pq.ColumnChunkMetaData) -> memoryview:
    """Returns a column's pages, or no bytes if the footer puts them outside the file."""
    start, size = column.data_page_offset, column.total_compressed_size
    if column.has_dictionary_page and 0 < column.dictionary_page_offset < start:
        start = column.dictionary_page_offset
    is_inside = 0 <= start < start + size <= source.size()
    return memoryview(source.read_at(size, start) if is_inside else b"")


def _inflate(stored: memoryview, page: _core.ParquetPage, codec: str) -> memoryview | None:
    """Returns a page's body, or None if it is damaged."""
    if page.crc is not None and zlib.crc32(stored) != page.crc:
        return None
    if codec == "UNCOMPRESSED" or not page.is_compressed:
        return stored
    # A page of version 2 has uncompressed levels before its values.
    levels, compressed = stored[: page.level_bytes], stored[page.level_bytes :]
    size = page.inflated_bytes - page.level_bytes
    if codec == "SNAPPY" and _read_snappy_size(compressed) != size:
        return None
    try:
        values = memoryview(pa.decompress(compressed, size, codec)).cast("B")
    except (OSError, pa.ArrowException):
        return None
    return memoryview(b"".join([levels, values])) if levels else values


def _read_snappy_size(stored: memoryview) -> int:
    """Returns the varint that starts a Snappy block."""
    size = 0
    for place, byte in enumerate(stored[:5]):
        size |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            break
    return size
