"""Gives the true times of INT96 timestamps, which are a Julian day and nanoseconds into it.

Arrow reads them as nanoseconds, which wrap around outside 1677 to 2262. Milliseconds never wrap,
so the two readings together give each value. But Arrow takes both numbers as unsigned:

- A negative day is read 2**32 days late.
- A negative time of day, which older versions of Arrow write before 1970, is read 2**64
  nanoseconds late. If the writer had whole microseconds, it then ends in the digits of 2**64.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tfxio_lite.encoding.casts import to_plain_array
from tfxio_lite.encoding.columns import (
    Int64s,
    is_list,
    make_lists,
    make_structs,
    null_mask,
    split_lists,
    split_lists_or_maps,
)
from tfxio_lite.errors import DataError, quote
from tfxio_lite.formats.parquet.leaves import Selection

_BATCH_ROWS = 2**16
_WRAP_MICROSECONDS, _WRAP_DIGITS = divmod(2**64, 1000)
_DAY_WRAP_MILLISECONDS = 2**32 * 86_400_000
_MOST_MILLISECONDS = 2**63 // 1000 - 1  # that microseconds hold
_SOUND_ARROW_VERSION = 25  # known to write no negative time of day


@dataclass
class FarTimes:
    """A row group's values of one leaf, some of which nanoseconds cannot hold.

    Attributes:
        microseconds: Those that `mend_times` has not used yet. Nulls are 0.
        fault: Why microseconds cannot hold them either, if so.
    """

    microseconds: Int64s
    fault: str | None


def read_far_times(
    source: pa.NativeFile,
    footer: pq.FileMetaData,
    group: int,
    selection: Selection,
    units: Mapping[int, str | None],
) -> dict[int, FarTimes]:
    """Returns, by leaf number, the leaves of a row group that nanoseconds get wrong.

    `units` has the writer's unit of each selected INT96 leaf, or None where that is unknown.
    """
    doubtful = {number for number, unit in units.items() if unit != "ns"}
    if not doubtful:
        return {}
    # Whole columns, as pyarrow cannot read a map's keys without its values, or the reverse.
    numbers = [n for column in selection.by_column if doubtful.intersection(column) for n in column]
    coarse = _read_leaves(source, footer, group, numbers, doubtful, "ms")
    fine = _read_leaves(source, footer, group, numbers, doubtful, "ns")
    version = re.match(r"parquet-cpp\S* version (\d+)", footer.created_by or "")
    is_from_old_arrow = version is not None and int(version[1]) < _SOUND_ARROW_VERSION
    found = {
        number: _join_readings(coarse[number], fine[number], units[number], is_from_old_arrow)
        for number in doubtful
    }
    return {number: times for number, times in found.items() if times}


def _read_leaves(
    source: pa.NativeFile,
    footer: pq.FileMetaData,
    group: int,
    numbers: list[int],
    kept: Collection[int],
    unit: str,
) -> dict[int, Int64s]:
    """Reads the leaves `numbers`, and returns the values of the `kept` ones. Nulls are 0."""
    reader = pq.ParquetFile(source, metadata=footer, coerce_int96_timestamp_unit=unit).reader
    values = {number: [np.empty(0, np.int64)] for number in kept}
    for batch in reader.iter_batches(_BATCH_ROWS, [group], numbers, use_threads=False):
        for number, leaf in zip(numbers, _list_leaves(batch.to_struct_array()), strict=True):
            if number in kept:
                values[number].append(leaf.view(pa.int64()).fill_null(0).to_numpy())
    return {number: np.concatenate(arrays) for number, arrays in values.items()}


def _list_leaves(array: pa.Array) -> Iterator[pa.Array]:
    array = to_plain_array(array)
    if is_list(array.type):
        yield from _list_leaves(split_lists(array)[1])
    elif pa.types.is_struct(array.type):
        for child in array.flatten():
            yield from _list_leaves(child)
    else:
        yield array


def _join_readings(
    milliseconds: Int64s, nanoseconds: Int64s, unit: str | None, is_from_old_arrow: bool
) -> FarTimes | None:
    """Returns a leaf's true times, or None if the nanoseconds are right. Products wrap around."""
    extra_microseconds, digits = np.divmod(nanoseconds - milliseconds * 10**6, 1000)
    has_negative_day = milliseconds > _DAY_WRAP_MILLISECONDS // 2
    milliseconds = milliseconds - has_negative_day * _DAY_WRAP_MILLISECONDS
    microseconds = milliseconds * 1000 + extra_microseconds
    if (unit or is_from_old_arrow) and np.isin(digits, (0, _WRAP_DIGITS)).all():
        microseconds -= (digits == _WRAP_DIGITS) * _WRAP_MICROSECONDS
        digits = np.zeros_like(digits)
    elif is_from_old_arrow:  # so it was given nanoseconds
        return None
    # A writer of microseconds, such as Spark, wraps around just as we do.
    is_too_far = unit != "us" and (np.abs(milliseconds) > _MOST_MILLISECONDS).any()
    if is_too_far:
        return FarTimes(microseconds, "a time that microseconds cannot hold")
    if (microseconds == nanoseconds // 1000).all():
        return None
    fault = "both nanoseconds and dates outside 1677 to 2262, and no unit of 64 bits holds both"
    return FarTimes(microseconds, fault if digits.any() else None)


def mend_times(
    chunk: pa.RecordBatch, selection: Selection, far: Mapping[int, FarTimes]
) -> pa.RecordBatch:
    """Returns a row group's next chunk, with microseconds in the `far` leaves."""
    for index, numbers in enumerate(selection.by_column if far else ()):
        if not far.keys().isdisjoint(numbers):
            name = chunk.schema.field(index).name
            column = _mend_column(chunk.column(index), map(far.get, numbers), name)
            chunk = chunk.set_column(index, name, column)
    return chunk


def _mend_column(array: pa.Array, leaves: Iterator[FarTimes | None], name: str) -> pa.Array:
    array = to_plain_array(array)
    if is_list(array.type):
        splits, items = split_lists_or_maps(array)
        return make_lists(splits, _mend_column(items, leaves, name), array)
    if pa.types.is_struct(array.type):
        children = [_mend_column(child, leaves, name) for child in array.flatten()]
        fields = [f.with_type(child.type) for f, child in zip(array.type, children, strict=True)]
        return make_structs(pa.struct(fields), len(array), children, array)
    times = next(leaves)
    if times is None:
        return array
    if times.fault:
        raise DataError(
            f"the INT96 column {quote(name)} holds {times.fault}; leave the column out, or have "
            "its writer store it as text",
            feature=name,
        )
    values, times.microseconds = np.split(times.microseconds, [len(array)])
    return pa.array(values, pa.timestamp("us", array.type.tz), mask=null_mask(array))
