"""Finds the bounds of Parquet columns in a footer's statistics, where those can be trusted."""

import re
from collections.abc import Collection, Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tfxio_lite.encoding.types import is_text, plain
from tfxio_lite.formats.bounds import Bounds

# INT96 has no order, and writers have disagreed on that of the decimals in fixed-length bytes.
_PHYSICAL_TYPES = {
    "BOOLEAN": pa.bool_(),
    "INT32": pa.int32(),
    "INT64": pa.int64(),
    "FLOAT": pa.float32(),
    "DOUBLE": pa.float64(),
    "BYTE_ARRAY": pa.large_binary(),
}
# The deprecated statistics compare all as signed, and pyarrow does not say which kind it gives.
# These writers order text and unsigned numbers rightly, or Arrow knows the versions that do not.
_UNSIGNED_WRITERS = ("parquet-cpp", "parquet-mr version", "parquet-rs", "DuckDB", "Polars")

_VALUE_BYTES = {"BOOLEAN": 1, "INT32": 4, "INT64": 8, "FLOAT": 4, "DOUBLE": 8}

# The fields of a ColumnMetaData from its path to its statistics, in Thrift's compact protocol. A
# field starts with a byte whose high half is the increase over the previous field's number, and
# whose low half is the type. A zero byte ends a struct.
_SOUND_COLUMN = rb"""
    \x19\x18 %(name)s                               # a path of one name
    \x15 %(varint)s                                 # the codec
    (?: \x16 %(varint)s ){3}                        # the number of values, and two sizes
    (?: [\x16\x26] %(varint)s )+                    # the pages' offsets
    (?: [\x1c\x2c\x3c]                              # the statistics:
        (?: [\x18\x28\x38\x48\x58\x68] %(value)s    #   a minimum or a maximum
          | [\x16\x26\x36\x46\x56\x66] %(varint)s   #   a count
          | [\x11\x12\x21\x22]                      #   whether those are exact
        )* \x00
      | [\x00\x29\x39\x49]                          # or none: the end, or the list of encodings
    )
"""


def find_bounded_leaves(
    footer: pq.FileMetaData, schema: pa.Schema, names: Collection[str]
) -> dict[int, pa.Field]:
    """Returns, by leaf number, those of the named columns whose statistics have a known order."""
    orders_unsigned = (footer.created_by or "").startswith(_UNSIGNED_WRITERS)
    fields = {}
    for number in range(footer.num_columns):
        leaf = pq.ParquetSchema(footer).column(number)
        is_wanted = leaf.name in names and leaf.path == leaf.name and not leaf.max_repetition_level
        if not is_wanted or len(schema.get_all_field_indices(leaf.name)) != 1:
            continue
        type_ = plain(schema.field(leaf.name).type)
        if leaf.physical_type not in _PHYSICAL_TYPES or leaf.logical_type.type == "DECIMAL":
            continue
        if orders_unsigned or not (is_text(type_) or pa.types.is_unsigned_integer(type_)):
            fields[number] = pa.field(leaf.name, type_)
    return fields


def read_bounds(
    footer: pq.FileMetaData, groups: Sequence[int], number: int, type_: pa.DataType
) -> Bounds | None:
    """Returns a leaf's bounds over some row groups, or None if their statistics leave a doubt.

    The caller must have checked that the leaf `has_sound_statistics`.
    """
    physical = pq.ParquetSchema(footer).column(number).physical_type
    ends = []
    may_be_null = False
    for group in map(footer.row_group, groups):
        column = group.column(number)
        if column.physical_type != physical:  # it is damaged, and its statistics would abort
            return None
        statistics = column.statistics
        if statistics is None:
            return None
        nulls = statistics.null_count if statistics.has_null_count else None
        may_be_null |= nulls != 0
        if statistics.has_min_max:
            ends += [statistics.min_raw, statistics.max_raw]
        elif nulls != group.num_rows:
            return None
    if not ends:
        return Bounds.of_constant(pa.scalar(None, type_))
    try:
        values = _to_logical(pa.array(ends, _PHYSICAL_TYPES[physical]), type_)
        # NaN fails this too. Text that was cut short is still a bound, if it is still UTF-8.
        is_ordered = pc.less_equal(values[::2], values[1::2]).false_count == 0
        least, greatest = pc.min_max(values).values()
    except pa.ArrowException:
        return None
    return Bounds(least, greatest, may_be_null, pa.types.is_floating(type_)) if is_ordered else None


def _to_logical(values: pa.Array, type_: pa.DataType) -> pa.Array:
    """Gives stored values their column's type. Unsigned numbers are stored as signed."""
    if pa.types.is_integer(values.type) and values.type.bit_width == type_.bit_width:
        return values.view(type_)
    return values.cast(type_)


def has_sound_statistics(footer: pq.FileMetaData, number: int) -> bool:
    """Tells whether every minimum and maximum of a top-level leaf has the size of its type.

    pyarrow aborts the process when it is asked for a statistic that is shorter, and has no call
    that gives the size. The footer is serialized again, so that every file's is written as Arrow
    writes it, and a pattern finds one column in that without parsing all the others. A footer
    with a field that the pattern does not know gives False too.
    """
    leaf = pq.ParquetSchema(footer).column(number)
    if leaf.physical_type == "BYTE_ARRAY":  # which may have any size
        return True
    size = _VALUE_BYTES[leaf.physical_type]
    name = leaf.name.encode()
    pattern = _SOUND_COLUMN % {
        b"name": re.escape(_encode_varint(len(name)) + name),
        b"varint": rb"[\x80-\xff]*[\x00-\x7f]",
        b"value": re.escape(_encode_varint(size)) + b".{%d}" % size,
    }
    serialized = pa.BufferOutputStream()
    footer.write_metadata_file(serialized)
    found = re.findall(pattern, serialized.getvalue().to_pybytes(), re.VERBOSE | re.DOTALL)
    return bool(len(found) == footer.num_row_groups)


def _encode_varint(number: int) -> bytes:
    if number < 0x80:
        return bytes([number])
    return bytes([number & 0x7F | 0x80]) + _encode_varint(number >> 7)
