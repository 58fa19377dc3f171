"""The slices and sums of a split, as in "train[:10%]+validation", and the formula of a slice."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfxio_lite.errors import quote
from tfxio_lite.steps.step import Origins
from tfxio_lite.storage.files import get_slice

_BOUND = r"-?\d[\d_]*(?:shard)?|-?(?:\d+\.?\d*|\.\d+)%"
_TERM = re.compile(
    rf"(?P<name>[^\[\]+]+?)"
    rf"(?:\[(?:(?P<start>{_BOUND})?:(?P<stop>{_BOUND})?|(?P<shard>-?\d+)shard)\])?"
)


class Term(NamedTuple):
    """A split's name, and the bounds of its slice as they were written, without their unit."""

    name: str
    start: str | None = None
    stop: str | None = None
    unit: str = ""

    def find_rows(self, counts: Sequence[int]) -> range:
        """Returns the slice's rows, given those of each of the split's files."""
        total = sum(counts)
        start = 0 if self.start is None else self._find_row(self.start, counts)
        stop = total if self.stop is None else self._find_row(self.stop, counts)
        if max(abs(start), abs(stop)) > total:
            raise ValueError(f"the slice reaches past the {total} rows of {quote(self.name)}")
        return range(total)[start:stop]

    def _find_row(self, bound: str, counts: Sequence[int]) -> int:
        if self.unit == "%":
            if abs(float(bound)) > 100:
                raise ValueError(f"a slice's percentages are from -100 to 100, not {bound}")
            return round(float(bound) * sum(counts) / 100)
        return sum(counts[: int(bound)]) if self.unit == "shard" else int(bound)


def is_plain_name(split: str) -> bool:
    return not re.search(r"[\[\]+]", split)


def parse_split(split: str) -> list[Term]:
    """Returns the terms of a sum, or raises a ValueError. A unit holds for both of its bounds."""
    terms = []
    for text in split.split("+"):
        found = _TERM.fullmatch(text.strip())
        units = set(re.findall("%|shard", text.partition("[")[2]))
        if found is None or len(units) > 1 or (units != {"%"} and "." in text.partition("[")[2]):
            raise ValueError(
                f"split={quote(split)} is not a name, a slice or a sum, such as "
                '"train[:10%]", "train[100:200]", "train[2shard]" or "train+validation"'
            )
        unit = "".join(units)
        start, stop = (found[key] and found[key].removesuffix(unit) for key in ("start", "stop"))
        if found["shard"]:
            start, stop = found["shard"], str(int(found["shard"]) + 1)
            stop = None if stop == "0" else stop
        terms.append(Term(found["name"], start, stop, unit))
    return terms


@dataclass(frozen=True)
class InSlice:
    """The formula of whether a row is among those that its file was listed for.

    Attributes:
        bounds: Those of all files, which only describe it.
    """

    bounds: tuple[tuple[int, int] | None, ...]
    inputs = ()

    def evaluate(self, batch: pa.RecordBatch, origins: Origins) -> pa.Array:
        is_kept = np.ones(len(origins.records), np.bool_)
        for index in np.unique(origins.file_indices).tolist():
            if rows := get_slice(origins.files[index]):
                is_inside = (rows[0] <= origins.records) & (origins.records < rows[1])
                is_kept &= is_inside | (origins.file_indices != index)
        return pa.array(is_kept)

    def describe(self) -> object:
        return "slice", self.bounds
