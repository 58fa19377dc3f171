"""The large set of an `isin`, hashed once. Arrow hashes it again for every call."""

import bisect
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tfxio_lite._native import _core
from tfxio_lite.encoding.columns import null_mask
from tfxio_lite.encoding.native import to_strings
from tfxio_lite.encoding.types import is_text

_SAMPLED_VALUES = 2**12


class ValueSet:
    """Tests values as `pc.is_in` does, for a set that `can_hash`. Threads may share it."""

    def __init__(self, values: pa.Array, skip_nulls: bool) -> None:
        self.values = values
        self.matches_null = bool(values.null_count) and not skip_nulls
        self._skip_nulls = skip_nulls
        self._by_type: dict[pa.DataType, _Members] = {}

    @cached_property
    def may_have_nan(self) -> bool:
        """Whether NaN may be in the set, as a float or as text that is cast to one."""
        if pa.types.is_floating(self.values.type):
            return bool(pc.is_nan(self.values).true_count)
        return not pa.types.is_integer(self.values.type)

    def test(self, values: pa.Array) -> pa.Array:
        """Returns whether each value is in the set."""
        if not len(values):  # Arrow checks the types. Only for text do they depend on all values
            needs_all = is_text(self.values.type) and not is_text(values.type)
            return pc.is_in(values, self.values if needs_all else self.values[:1])
        if not can_hash(values.type):
            return pc.is_in(values, self.values, skip_nulls=self._skip_nulls)
        found = self._get_members(values.type).test(values)
        if values.null_count:
            found[null_mask(values)] = self.matches_null
        return pa.array(found)

    def may_have_between(self, least: pa.Scalar, greatest: pa.Scalar) -> bool:
        """Returns False only if no value from `least` to `greatest` is in the set."""
        if not can_hash(least.type):
            return True
        members = self._get_members(least.type)
        keeps_order = members.type == least.type or any(
            is_kind(members.type) and is_kind(least.type)
            for is_kind in (pa.types.is_integer, is_text)
        )
        return not keeps_order or members.has_between(least, greatest)

    def _get_members(self, type_: pa.DataType) -> "_Members":
        """As in Arrow, the set is cast to the values' type if it fits, and else they to its."""
        if type_ not in self._by_type:
            try:
                values = self.values.cast(type_)
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
                values = self.values
            self._by_type.setdefault(type_, _Members(values.drop_null()))
        return self._by_type[type_]


def can_hash(type_: pa.DataType) -> bool:
    """Tells whether values are text, or numbers or times of at most 64 bits."""
    is_wrapper = isinstance(type_, pa.DictionaryType | pa.BaseExtensionType)
    if is_wrapper or type_.num_fields or pa.types.is_interval(type_):
        return False
    is_number = pa.types.is_integer(type_) or type_ in (pa.float32(), pa.float64())
    return bool(is_number or pa.types.is_temporal(type_) or is_text(type_))


class _Members:
    """A set's values in one type, without nulls. Floats are equal if their bits are."""

    def __init__(self, values: pa.Array) -> None:
        self.type = values.type
        self._values = _to_comparable(values)

    def test(self, values: pa.Array) -> NDArray[np.bool_]:
        """Returns whether each value is a member. The answer for a null means nothing."""
        return self._table.find(*to_strings(_to_comparable(values.cast(self.type)))) >= 0

    def has_between(self, least: pa.Scalar, greatest: pa.Scalar) -> bool:
        """Tells whether a member lies in a range. A sample mostly shows that without a sort."""
        low, high = _to_comparable(pa.array([least, greatest]).cast(self.type))
        sample = self._values[:: len(self._values) // _SAMPLED_VALUES + 1]
        if pc.and_(pc.greater_equal(sample, low), pc.less_equal(sample, high)).true_count:
            return True
        ordered = self._ordered
        index = bisect.bisect_left(ordered, low.as_py(), key=lambda value: value.as_py())
        return index < len(ordered) and bool(ordered[index].as_py() <= high.as_py())

    @cached_property
    def _table(self) -> _core.Vocabulary:
        return _core.Vocabulary(*to_strings(self._values))

    @cached_property
    def _ordered(self) -> pa.Array:
        """The members from least to greatest, without NaN."""
        return self._values.filter(pc.equal(self._values, self._values)).sort()


def _to_comparable(values: pa.Array) -> pa.Array:
    """Returns text as bytes, and times as their counts."""
    if is_text(values.type):
        return values.cast(pa.large_binary())
    if pa.types.is_temporal(values.type):
        return values.view(pa.int32() if values.type.bit_width == 32 else pa.int64())
    return values
