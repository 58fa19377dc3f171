"""Checks a request's Python values against a column's type, so that none changes unnoticed.

pyarrow would cut 1.5 to 1 for an integer column, and a time to the column's unit.
"""

import datetime
import decimal
import math
import numbers
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

# Returns a value as pyarrow takes it for the column, or raises one of `MISFITS`.
Convert: TypeAlias = Callable[[Any], object]

MISFITS = (TypeError, ValueError, ArithmeticError, pa.ArrowException)

_NUMBERS = (numbers.Real, np.bool_, decimal.Decimal)
_TIMES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)


def choose_conversion(type_: pa.DataType, source: pa.DataType | None) -> Convert:
    """Returns the conversion to an encoded type, whose values had the type `source` in a table."""
    source = type_ if source is None else source
    if type_ == pa.large_binary():
        return partial(_to_decimal_text, source) if pa.types.is_decimal(source) else _to_bytes
    if pa.types.is_floating(type_):
        convert: Convert = _make_float_conversion(type_)
    elif pa.types.is_integer(type_):
        bounds = np.iinfo(str(type_))
        least, greatest = (0, 1) if source == pa.bool_() else (bounds.min, bounds.max)
        convert = partial(_to_integer, least, greatest)
    else:
        return _refuse
    return partial(_count_time, source, convert) if pa.types.is_temporal(source) else convert


def _refuse(value: object) -> object:
    raise TypeError


def _to_bytes(value: object) -> bytes:
    if isinstance(value, str):
        return value.encode()
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    raise TypeError


def _check_number(value: object) -> None:
    if not isinstance(value, _NUMBERS) or isinstance(value, np.timedelta64):
        raise TypeError


def _to_integer(least: int, greatest: int, value: Any) -> int:
    if type(value) is not int:
        _check_number(value)
    number = int(value)
    if number != value or not least <= number <= greatest:
        raise ValueError
    return number


def _make_float_conversion(type_: pa.DataType) -> Convert:
    """A narrow float rounds, as in a tf.Example, but it may not become infinite."""
    info = np.finfo(f"float{type_.bit_width}")
    greatest = float(info.max)
    overflow = greatest + (greatest - float(np.nextafter(info.max, info.dtype.type(0)))) / 2

    def to_float(value: Any) -> float:
        number = value if type(value) is float else _widen_to_float(value)
        if overflow <= abs(number) < math.inf:
            raise OverflowError
        return number

    return (lambda value: np.float16(to_float(value))) if type_ == pa.float16() else to_float


def _widen_to_float(value: Any) -> float:
    _check_number(value)
    number = float(value)
    if isinstance(value, numbers.Integral) and int(number) != int(value):
        raise ValueError
    if math.isinf(number) and number != value:
        raise OverflowError
    return number


def _to_decimal_text(type_: pa.DataType, value: Any) -> object:
    """Returns the text that batches hold for a long decimal."""
    _check_number(value)
    return pa.array([decimal.Decimal(str(value))], type_).cast(pa.string())[0].as_py()


def _count_time(type_: pa.DataType, convert: Convert, value: Any) -> object:
    """Returns a time as a count of the column's unit. A number is such a count already."""
    if not isinstance(value, _TIMES):
        return convert(value)
    value = getattr(value, "asm8", value)  # pandas' times, with their nanoseconds
    given = pa.array(np.array([value]) if isinstance(value, np.generic) else [value])
    if _get_time_kind(given.type) != _get_time_kind(type_):
        raise TypeError
    times = given.cast(type_)
    if not times.cast(given.type).equals(given):
        raise ValueError
    count = times.view(pa.int32() if type_.bit_width == 32 else pa.int64())[0].as_py()
    return None if count is None else convert(count)


def _get_time_kind(type_: pa.DataType) -> tuple[bool, bool]:
    return pa.types.is_time(type_), pa.types.is_duration(type_)
