"""Which rows of each file a source's filters keep."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa

from tfxio_lite.clauses.clause import Clause, Derive
from tfxio_lite.clauses.expressions import Expression
from tfxio_lite.clauses.functions import Function
from tfxio_lite.clauses.shaping import Test
from tfxio_lite.encoding.columns import Int64s, make_splits
from tfxio_lite.formats.records.example import ExampleColumns
from tfxio_lite.formats.records.record_reader import RecordReader

_STRIDE = 2**12  # the kept rows are counted ahead at every multiple of this


class RowMask:
    """Which rows of a file are kept, in one bit each. Rows past its end are not."""

    def __init__(self, bits: bytes, num_rows: int) -> None:
        self.bits = bits
        self.num_rows = num_rows
        counts = [len(self.list_kept(at, at + _STRIDE)) for at in range(0, num_rows, _STRIDE)]
        self._before = make_splits(np.array(counts, np.int64))  # kept rows before each stride
        self.count = int(self._before[-1])

    @staticmethod
    def of_run(bounds: tuple[int, int] | None, num_rows: int) -> "RowMask":
        """Returns the mask of the rows from a start to a stop, or for None of all."""
        is_kept = np.zeros(num_rows, np.bool_)
        start, stop = bounds or (0, num_rows)
        is_kept[start:stop] = True
        return RowMask(np.packbits(is_kept).tobytes(), num_rows)

    def list_kept(self, start: int, stop: int) -> Int64s:
        """Returns the kept rows from `start` to `stop`, counted from `start`."""
        bits = np.unpackbits(np.frombuffer(self.bits[start // 8 : (stop + 7) // 8], np.uint8))
        return np.flatnonzero(bits[start % 8 : start % 8 + stop - start])

    def count_before(self, row: int) -> int:
        strides = min(row // _STRIDE, len(self._before) - 1)
        return int(self._before[strides]) + len(self.list_kept(strides * _STRIDE, row))

    def find_row(self, index: int) -> int:
        """Returns the kept row that has `index` kept ones before it, or else the file's end."""
        if index >= self.count:
            return self.num_rows
        strides = int(np.searchsorted(self._before, index, side="right")) - 1
        start = strides * _STRIDE
        return start + int(self.list_kept(start, start + _STRIDE)[index - self._before[strides]])


@dataclass
class Masks:
    """The masks of one source, by file. Its projections share them.

    Attributes:
        is_counted: As `Index.is_counted`, for the kept rows.
    """

    by_file: dict[int, RowMask] = field(default_factory=dict)
    is_counted: bool = False

    @cached_property
    def of_cache(self) -> "Masks":
        """Those of the filters that follow `Cache`, which number only the cached rows."""
        return Masks()


def describe_test(test: Test) -> object | None:
    """Returns plain data that decides which rows a test keeps, or None if there is none."""
    reader = test.reader
    if isinstance(reader, RecordReader) and not isinstance(reader.decoder, ExampleColumns):
        return None
    if any(getattr(clause.formula, "has_effects", False) for clause in test.clauses):
        return None  # such as a warning, which every run must give
    if (clauses := describe_clauses(test.clauses)) is None:
        return None
    is_declared = isinstance(reader, RecordReader) and reader.is_declared
    schema = reader.schema and reader.schema.serialize().to_pybytes()
    return [pa.__version__, is_declared, schema, *clauses]


def describe_clauses(clauses: Sequence[Clause]) -> list[object] | None:
    """Returns plain data that decides what clauses give, or None if there is none."""
    found: list[object] = []
    for clause in clauses:
        if isinstance(formula := clause.formula, Function) and formula.identity is None:
            return None
        if isinstance(formula, Expression):  # whose text leaves out the types of its values
            if formula.checksum is None:
                return None
            name = clause.field.name if isinstance(clause, Derive) else None
            found += [name, formula.checksum, sorted(formula.scalars)]
            continue
        found.append(clause.describe())
        if describe_fully := getattr(formula, "describe_fully", None):
            found.append(describe_fully())
    return found
