"""A user's function of a batch, as a formula.

Python cannot tell whether two functions are the same, so this module alone looks into their code.
`_outline` is thorough, and keeps two functions from being mixed up. `_describe` is coarser, and
stays the same from one version of Python to the next, as saved positions need.
"""

import datetime
import dis
import functools
import inspect
import pickle
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from types import CodeType, FunctionType

import cloudpickle
import numpy as np
import pyarrow as pa

from tfxio_lite.clauses.clause import Origins
from tfxio_lite.errors import mark_row
from tfxio_lite.hashing import digest

_PLAIN = str | bytes | int | float | None
_MOST_DEPTH = 2  # of functions that a function calls or wraps
_SAMPLED_VALUES = 2**12  # of an array, which may be a huge mapped file


@dataclass(frozen=True)
class Function:
    """A function from a batch in the common encoding to one value for each row.

    Attributes:
        function: The function that the user gave.
        is_mask: Whether its values must be true, false or null.
        identity: If the user gave a version, what stands for the function in any run.
    """

    function: Callable[[pa.RecordBatch], object]
    is_mask: bool = False
    identity: object = None
    inputs = None  # which columns it reads cannot be known

    def with_version(self, version: str | int | None) -> "Function":
        """Its outline is added, so that two functions that are both version 1 still differ."""
        if version is None:
            return self
        outline = _outline(self.function, most_values=None)
        return Function(self.function, self.is_mask, (version, digest(outline)))

    def find_outline(self) -> object:
        """Returns plain data that tells it from the program's other functions."""
        return self.identity or _outline(self.function, most_values=_SAMPLED_VALUES)

    def evaluate(self, batch: pa.RecordBatch, origins: Origins) -> pa.Array:
        return self.call(batch)

    def call(self, batch: pa.RecordBatch) -> pa.Array:
        """Returns the function's result as an array, after checking it."""
        name = getattr(self.function, "__name__", "the function")
        try:
            with mark_row(None):
                result = self.function(batch)
        except StopIteration as error:  # an iterator above would take it for the end of the rows
            raise RuntimeError(f"{name} raised StopIteration") from error
        if isinstance(result, str | bytes | dict) or not hasattr(result, "__len__"):
            raise TypeError(f"{name} must return an array, not a {type(result).__name__}")
        values = _to_array(result)
        if len(values) != len(batch):
            raise ValueError(
                f"{name} returned {len(values)} values for a batch of {len(batch)} rows; it must "
                "return one for each row. Flattening a column leaves out its missing rows"
            )
        if self.is_mask and values.type not in (pa.bool_(), pa.null()):
            raise TypeError(f"{name} must return a mask of booleans, not {values.type}")
        return values.cast(pa.bool_()) if self.is_mask else values

    def describe(self) -> object:
        return self.identity or _describe(self.function)

    def __reduce__(self) -> tuple[object, ...]:
        """Lets a lambda reach a DataLoader's or a cluster's workers."""
        return _load, (cloudpickle.dumps(self.function), self.is_mask, self.identity)


def _load(function: bytes, is_mask: bool, identity: object) -> Function:
    return Function(pickle.loads(function), is_mask, identity)


def _to_array(result: object) -> pa.Array:
    if isinstance(result, np.ndarray) and result.ndim > 1:
        array = pa.array(result.reshape(-1))
        for size in reversed(result.shape[1:]):
            array = pa.FixedSizeListArray.from_arrays(array, size)
        return array
    array = result if isinstance(result, pa.Array | pa.ChunkedArray) else pa.array(result)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _outline(value: object, most_values: int | None, depth: int = 0) -> object:
    """Returns a function's code, and which plain values and functions it has under which names.

    Of each array it looks at no more than `most_values`, or for None at all.
    """
    if isinstance(value, _PLAIN | complex | np.generic | datetime.date | range):
        return repr(value)
    if isinstance(value, slice):
        return "slice", _outline((value.start, value.stop, value.step), most_values, depth)
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        sample = value.flat[:: value.size // most_values + 1] if most_values else value
        return value.dtype.str, value.shape, zlib.crc32(sample.tobytes())
    if isinstance(value, tuple | frozenset):
        items = [_outline(item, most_values, depth) for item in value]
        return items if isinstance(value, tuple) else sorted(items, key=repr)
    if isinstance(value, CodeType):
        return value.co_code.hex(), value.co_names, _outline(value.co_consts, most_values, depth)
    if depth > _MOST_DEPTH or not callable(value) or isinstance(value, type):
        return type(value).__qualname__
    held: dict[str, object] = {}
    if isinstance(value, functools.partial):
        held = {**value.keywords, "": (value.func, value.args)}
    elif isinstance(value, FunctionType):
        names = [name for code in _list_codes(value.__code__) for name in code.co_names]
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        held = {name: value.__globals__.get(name) for name in names} | (value.__kwdefaults__ or {})
        held[""] = value.__code__, value.__defaults__, *cells
    else:  # an object's method, or an object that can be called
        owner = getattr(value, "__self__", value)
        held = {**getattr(owner, "__dict__", {})} if depth < _MOST_DEPTH else {}
        held[""] = getattr(value, "__func__", type(value).__call__)
    return [(name, _outline(held[name], most_values, depth + 1)) for name in sorted(held)]


def _describe(value: object) -> object:
    """Returns a function's names, constants and plain captured values, but not its bytecode.

    Saved positions rest on the result; "gzip-function" in tests/stored/samples.py holds it.
    """
    if isinstance(value, _PLAIN):
        return value
    if isinstance(value, tuple):
        return [_describe(item) for item in value]
    if isinstance(value, functools.partial):
        return _describe((value.func, value.args, tuple(sorted(value.keywords.items()))))
    if not isinstance(code := getattr(value, "__code__", None), CodeType):
        return type(value).__qualname__
    codes = list(_list_codes(code))
    names = sorted({name for each in codes for name in each.co_names})
    values = [constant for each in codes for constant in _list_constants(each)]
    values += [cell.cell_contents for cell in getattr(value, "__closure__", None) or ()]
    values += [getattr(value, "__globals__", {}).get(name) for name in names]
    values += getattr(value, "__defaults__", None) or ()
    values += (getattr(value, "__kwdefaults__", None) or {}).values()
    return code.co_name, names, sorted(set(map(repr, _list_plain(values))))


def _list_codes(code: CodeType) -> Iterator[CodeType]:
    """Yields a function's code, and that of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _list_codes(constant)


def _list_constants(code: CodeType) -> Iterator[object]:
    """Yields a function's constants and its docstring, as Python 3.13 lists them.

    Python 3.14 has small integers in the bytecode, and makes a constant of a slice. It also keeps
    a first constant that nothing loads, such as the 60 of `60 * 60`.
    """
    if sys.version_info < (3, 14):
        yield from code.co_consts
    else:
        if code.co_flags & inspect.CO_HAS_DOCSTRING:
            yield code.co_consts[0]
        for instruction in dis.get_instructions(code):
            if instruction.opname in ("LOAD_CONST", "LOAD_SMALL_INT"):
                value = instruction.argval
                yield (value.start, value.stop, value.step) if isinstance(value, slice) else value


def _list_plain(values: Iterable[object]) -> Iterator[object]:
    """Yields the numbers and strings, also from within tuples and frozen sets.

    Lists and dicts are left out, since a function may change them as it runs.
    """
    for value in values:
        if isinstance(value, tuple | frozenset):
            yield from _list_plain(value)
        elif isinstance(value, _PLAIN) and value is not None:
            yield value
