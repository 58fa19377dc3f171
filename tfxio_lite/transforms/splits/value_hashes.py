"""Hashes values by what they mean, whatever type stores them.

Which rows users have held out rests on the results. tests/stored/splits-v1.json holds them.
"""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tfxio_lite._native import _core
from tfxio_lite.encoding.columns import null_mask
from tfxio_lite.formats.records.record_chunk import Records
from tfxio_lite.hashing import GOLDEN, Hashes, digest_integers

_NUMBER = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"
_INTEGER = r"^[+-]?[0-9]+(\.0*)?$"
_ZERO = r"^[+-]?[0.]+([eE].*)?$"
_NANOSECONDS = {"day": 86_400 * 10**9, "s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def find_time_unit(type_: pa.DataType | None) -> str | None:
    """Returns what a date, a time or a duration counts, or None for another type."""
    if type_ is None or not pa.types.is_temporal(type_):
        return None
    if pa.types.is_date(type_):
        return "day" if type_ == pa.date32() else "ms"
    return str(type_.unit)


def hash_values(values: pa.Array, unit: str | None = None) -> Hashes:
    """Hashes encoded values, so that 7, 7.0 and "7" are equal. An integer is its own hash.

    Args:
        values: The leaves of a column.
        unit: What the values count, if they are times.
    """
    if values.type == pa.large_binary():
        return _hash_text(values)
    if pa.types.is_floating(values.type):
        hashes = _hash_numbers(values.fill_null(0).to_numpy().astype(np.float64))
    elif unit and values.type == pa.int64():
        hashes = _hash_times(values.fill_null(0).to_numpy(), unit)
    else:
        return hash_as_stored(values)
    return np.where(null_mask(values), GOLDEN, hashes)


def hash_as_stored(values: pa.Array) -> Hashes:
    """Hashes text by its bytes, and numbers by their exact values."""
    if values.type == pa.null():
        return np.zeros(len(values), np.uint64)
    if values.type == pa.large_binary():
        strings = Records.of(values.fill_null(b""))
        return _core.fingerprint_strings(strings.spans)
    numbers = values.fill_null(0).to_numpy()
    is_float = numbers.dtype.kind == "f"
    hashes = _hash_floats(numbers.astype(np.float64)) if is_float else numbers.view(np.uint64)
    return np.where(null_mask(values), GOLDEN, hashes)


def _hash_floats(floats: NDArray[np.float64]) -> Hashes:
    """1.0 hashes as 1 does, since pandas turns ids with nulls into floats."""
    floats = np.where(np.isnan(floats), np.nan, floats)
    is_whole = (np.trunc(floats) == floats) & (np.abs(floats) < 2.0**63)
    whole = np.where(is_whole, floats, 0).astype(np.int64)
    return np.where(is_whole, whole, floats.view(np.int64)).view(np.uint64)


def _hash_numbers(floats: NDArray[np.float64]) -> Hashes:
    """Rounds as a schema's FLOAT and a tf.Example do, in the range where that joins no integers."""
    is_small = np.abs(floats) < 2.0**24
    rounded = np.where(is_small, floats, 0).astype(np.float32)
    hashes = _hash_floats(np.where(is_small, rounded, floats))
    is_uint64 = (floats >= 2.0**63) & (floats < 2.0**64)
    hashes[is_uint64] = floats[is_uint64].astype(np.uint64)
    return hashes


def _hash_times(counts: NDArray[np.int64], unit: str) -> Hashes:
    """Counts in microseconds, but for times that only nanoseconds can hold."""
    if unit == "ns":
        return np.where(counts % 1000, counts, counts // 1000).view(np.uint64)
    return counts.view(np.uint64) * np.uint64(_NANOSECONDS[unit] // 1000)


def _hash_text(values: pa.Array) -> Hashes:
    """Hashes text that spells a number as that number, and any other by its bytes."""
    hashes = hash_as_stored(values).copy()
    rows = np.flatnonzero(_match(values, _NUMBER))
    if not len(rows):
        return hashes
    text = values.take(rows).cast(pa.large_string())
    floats = text.cast(pa.float64()).to_numpy()
    numbers = _hash_numbers(floats)
    # Beyond a float's range, such as the hexadecimal id "12e4567", texts would all be equal.
    is_number = np.isfinite(floats) & ((floats != 0) | _match(text, _ZERO))
    is_long = is_number & (np.abs(floats) >= 2.0**53) & _match(text, _INTEGER)
    integers = (int(Decimal(digits)) for digits in text.filter(is_long).to_pylist())
    numbers[is_long] = np.fromiter(map(_hash_integer, integers), np.uint64)
    hashes[rows[is_number]] = numbers[is_number]
    return hashes


def _hash_integer(number: int) -> int:
    """Hashes an integer of any size as the int64, uint64 or float that holds it, if one does."""
    if -(2**63) <= number < 2**64:
        return number % 2**64
    nearest = float(number)
    if number in (int(nearest), int(Decimal(repr(nearest)))):
        return int(np.float64(nearest).view(np.uint64))
    return int(digest_integers(number))


def _match(text: pa.Array, pattern: str) -> NDArray[np.bool_]:
    matches = pc.match_substring_regex(text, pattern).fill_null(False)
    return np.asarray(matches.to_numpy(zero_copy_only=False))
