"""What every op has, and the instructions that ops compile to."""

import abc
import numbers
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from tfxio_lite._native import _core
from tfxio_lite.errors import SchemaError
from tfxio_lite.limits import Limits
from tfxio_lite.options import check_integer
from tfxio_lite.tensors.ops.value_list import ValueList

Code = _core.Code

_MOST_INT64 = 2**63 - 1


class ValueType(NamedTuple):
    """The values that an op takes or gives.

    Attributes:
        dtype: That of a tensor which ends here; object for strings.
        floats: The dtype of the floats that ops compute for this tensor.
        num_ids: If the values are ids, the number that they are all below.
    """

    dtype: np.dtype[Any]
    floats: np.dtype[Any]
    num_ids: int | None = None

    @property
    def wide(self) -> np.dtype[Any]:
        """The dtype in which instructions hold the values."""
        if self.dtype.hasobject or self.dtype == np.uint64:
            return self.dtype
        return np.dtype(np.float64 if self.dtype.kind == "f" else np.int64)

    def to_ids(self, num_ids: int) -> "ValueType":
        return ValueType(np.dtype(np.int64), self.floats, num_ids)

    def to_floats(self) -> "ValueType":
        return ValueType(self.floats, self.floats)


class Instruction(NamedTuple):
    """One change to each value. _native/tensors/instructions.h says what each code does."""

    code: Code
    input: np.dtype[Any]
    parameters: Sequence[float] = ()
    buckets: int = 0
    vocabulary: ValueList | None = None

    def to_native(self) -> _core.Instruction:
        parameters = np.array(self.parameters, self.input).tobytes() if self.parameters else b""
        table = None if self.vocabulary is None else self.vocabulary.make_table()
        return _core.Instruction(self.code, self.input.kind, parameters, self.buckets, table)


class WrongType(Exception):
    """An op cannot take some values. The message says what it needs."""


class Tally(Protocol):
    """What an open op learns of its values. The order in which it gets them changes nothing.

    It pickles, and serves one thread at a time.
    """

    def add(self, values: pa.Array) -> None:
        """Counts values, none of them null."""

    def merge(self, other: Any) -> None:
        """Counts what another tally of the same op has counted."""

    def finish(self) -> "Op":
        """Returns the op with its figures filled in."""


@dataclass(frozen=True)
class Op(abc.ABC):
    """A change to each of a tensor's values. Its fields are its stored form."""

    name: ClassVar[str]

    @abc.abstractmethod
    def compile(self, values: ValueType) -> tuple[list[Instruction], ValueType]:
        """Returns the op's instructions, and the type of their results, or raises WrongType."""


class FittedOp(Op):
    """An op that may take its figures from the data. Until then it compiles with stand-ins."""

    @property
    @abc.abstractmethod
    def is_open(self) -> bool:
        """Whether `Fit` has yet to fill it in."""

    @abc.abstractmethod
    def make_tally(self, limits: Limits) -> Tally:
        """Returns a tally of no values."""


def require_numbers(op: Op, values: ValueType) -> None:
    if values.dtype.hasobject:
        raise WrongType(
            f"{op.name} needs numbers. Strings take vocabulary or hash_buckets=, and decode= "
            "reads the numbers in raw bytes"
        )


def check_number(argument: str, value: Any) -> int | float:
    """Returns a Python number that is not NaN. Integers stay exact."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{argument} must be a number, not {value!r}")
    if isinstance(value, numbers.Integral) and abs(int(value)) <= 2**64:
        return int(value)
    if np.isnan(float(value)):
        raise SchemaError(f"{argument} must be a number, not NaN")
    return float(value)


def check_count(argument: str, count: object, *, least: int = 1, most: int = _MOST_INT64) -> int:
    """Like `check_integer`, for a tensor's setting, which is refused with a SchemaError."""
    with suppress(TypeError, ValueError):
        if (number := check_integer(argument, count, least)) <= most:
            return number
    shown = "2**63 - 1" if most == _MOST_INT64 else f"{most:,}"
    raise SchemaError(f"{argument} must be an integer from {least} to {shown}, not {count!r}")
