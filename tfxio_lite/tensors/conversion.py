"""Compiles what happens to a tensor's values before they are laid out: hashing, ops and a cast."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache, partial
from itertools import takewhile
from typing import Any

import numpy as np

from tfxio_lite._native import _core
from tfxio_lite.tensors.column import TensorColumn
from tfxio_lite.tensors.description import Default, Description
from tfxio_lite.tensors.ops.ids import Hash, Vocabulary
from tfxio_lite.tensors.ops.op import Instruction, Op, ValueType, WrongType


class Conversion:
    """The way from a column's values to a tensor's.

    Attributes:
        source: The dtype of the values once they are decoded.
        instructions: What the hash and the ops do to those.
        result: What the instructions give.
        dtype: The tensor's, to which that is cast.

    Raises:
        SchemaError: If a setting does not suit the column's type.
    """

    def __init__(
        self, tensor: Description, column: TensorColumn, decoded: np.dtype[Any] | None = None
    ) -> None:
        """`decoded` is the dtype of an image's pixels."""
        self._column = column
        self.source: np.dtype[Any] = column.dtype if decoded is None else decoded
        if tensor.decode is not None:
            column.require_text("decode")
            # Any byte but 0 is true.
            self.source = np.dtype("uint8" if tensor.decode == "bool" else tensor.decode)
        is_hashed = tensor.hash_buckets is not None and not tensor.members
        self._ops = (Hash(tensor.hash_buckets or 0), *tensor.ops) if is_hashed else tensor.ops
        floats = np.dtype("float64" if tensor.computes_float64 else "float32")
        self._start = ValueType(self.source, floats, None if is_hashed else tensor.hash_buckets)
        try:
            self.instructions, self.result = _compile_ops(self._ops, self._start)
        except WrongType as error:
            raise column.refuse(str(error)) from None
        self.dtype = self._choose_dtype(tensor)
        self._native = [each.to_native() for each in self.instructions]  # which keep their tables

    def _choose_dtype(self, tensor: Description) -> np.dtype[Any]:
        if tensor.kind == "mask":
            return np.dtype(bool)
        if tensor.kind == "values":
            return self.result.wide
        if tensor.dtype is None:
            is_bool = tensor.decode == "bool" and not self._ops
            return np.dtype(bool) if is_bool else self.result.dtype
        if self.result.dtype.hasobject:
            raise self._column.refuse(
                f"holds strings, which cannot be cast to {tensor.dtype}. ops.vocabulary and "
                "hash_buckets= make ids of them, and decode= reads the numbers in raw bytes"
            )
        num_ids = self.result.num_ids
        if num_ids is not None and not holds_ids(tensor.dtype, num_ids):
            raise self._column.refuse(f"gives {num_ids:,} ids, which do not fit {tensor.dtype}")
        return np.dtype(tensor.dtype)

    @property
    def starts_with_ids(self) -> bool:
        """Whether the first op makes ids of text, so that a number as a default is such an id."""
        return bool(self._ops) and self.source.hasobject

    @property
    def cast_from(self) -> np.dtype[Any]:
        """The dtype in which the core holds the values that it casts."""
        return self.result.wide if self.instructions else self.source

    @property
    def may_refuse(self) -> bool:
        """Whether some value may not fit the tensor's dtype."""
        if self.dtype in (self.result.dtype, np.dtype(bool)):
            return False
        if self.result.num_ids is not None:
            has_negatives = any(isinstance(op, Vocabulary) for op in self._ops)
            return self.dtype.kind == "u" and has_negatives
        is_rounded = self.result.dtype.kind != "f" and self.dtype == np.float32
        return not (is_rounded or np.can_cast(self.result.dtype, self.dtype))

    def configure(self, plan: _core.TensorPlan) -> None:
        """Has the core's plan convert its values."""
        if self.instructions or self.dtype != self.source:
            plan.instructions = self._native
            plan.cast = _core.Dtype(self.dtype.kind, self.dtype.itemsize)

    def convert_defaults(self, defaults: Iterable[Default]) -> np.ndarray[Any, Any]:
        """Returns the tensor's values for a default, which goes through the ops."""
        convert = lru_cache(typed=True)(partial(self._run, ops=self._ops))
        return self._finish("default", [(each, convert(each)) for each in defaults])

    def convert_fill(self, fill: Default) -> np.ndarray[Any, Any]:
        """Returns the padding, as a vector of one. No op changes it, but a string gets its id."""
        if isinstance(fill, bytes):
            to_ids = takewhile(lambda op: isinstance(op, Hash | Vocabulary), self._ops)
            return self._finish("fill", [(fill, self._run(fill, list(to_ids)))])
        return self._finish("fill", [(fill, b"" if self.dtype.hasobject and fill == 0 else fill)])

    def _run(self, value: Default, ops: Sequence[Op]) -> Default | None:
        """Returns what some of the ops make of one value, or None if they do not take it."""
        if not ops:
            return value
        if isinstance(value, bytes):
            dtype = np.dtype(object)
        elif self.starts_with_ids:
            dtype, ops = np.dtype(np.int64), ops[1:]
        else:
            dtype = self.source if _fits(value, self.source) else np.dtype(np.float64)
        try:
            instructions, result = _compile_ops(ops, self._start._replace(dtype=dtype))
        except WrongType:
            return None
        if not instructions:
            return value
        if isinstance(value, bytes):
            data = value if self.source.hasobject or isinstance(ops[0], Hash) else None
        else:
            held = np.array(value).astype(dtype) if _fits(value, dtype) else None
            data = None if held is None else held.astype(instructions[0].input).tobytes()
        if data is None:
            return None
        found = _core.execute_on_one([each.to_native() for each in instructions], data)
        number: float = np.frombuffer(found, result.wide).item()
        return number

    def _finish(
        self, argument: str, values: Sequence[tuple[Default, Default | None]]
    ) -> np.ndarray[Any, Any]:
        """Casts values, each of which comes after the one that the user gave."""
        for given, value in values:
            if isinstance(value, bytes) and self.dtype.hasobject:
                continue
            if value is None or isinstance(value, bytes) or not _fits(value, self.dtype):
                column = self._column
                is_changed = self.dtype != column.dtype and value is not None
                held = f"gives {self.dtype}" if is_changed else f"holds {column.type}"
                raise column.refuse(f"{held}, which the {argument} {given!r} does not fit")
        return np.array([value for _, value in values], object).astype(self.dtype)


def holds_ids(dtype: Any, num_ids: int) -> bool:
    """Returns whether a type of numbers holds every integer from 0 to below `num_ids`."""
    if dtype == "bool":
        return True
    highest = np.iinfo(dtype).max if "int" in dtype else 2 ** (np.finfo(dtype).nmant + 1)
    return bool(num_ids - 1 <= highest)


def _compile_ops(ops: Sequence[Op], values: ValueType) -> tuple[list[Instruction], ValueType]:
    instructions: list[Instruction] = []
    for op in ops:
        try:
            added, values = op.compile(values)
        except WrongType as error:
            held = "strings" if values.dtype.hasobject else values.dtype
            raise WrongType(f"{'gives' if instructions else 'holds'} {held}, but {error}") from None
        instructions += added
    return instructions, values


def _fits(value: float, dtype: np.dtype[Any]) -> bool:
    if dtype.kind in "bO":
        return dtype.kind == "b"
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return bool(np.isfinite(np.array(value).astype(dtype))) == math.isfinite(value)
    bounds = np.iinfo(dtype.name)
    return bounds.min <= value <= bounds.max and value == int(value)
