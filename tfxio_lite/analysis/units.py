"""The units that dates, times and durations are counted in."""

from typing import Literal, NamedTuple

import pyarrow as pa

from tfxio_lite.encoding.types import get_source_type

_NANOSECONDS = {"days": 86400 * 10**9, "s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


class Unit(NamedTuple):
    """What a feature's integers measure, and in what."""

    measures: Literal["instants", "times of day", "durations"]
    symbol: str  # such as "ms"

    @property
    def nanoseconds(self) -> int:
        """The length of one unit."""
        return _NANOSECONDS[self.symbol]

    def __str__(self) -> str:
        return f"{self.measures} in {self.symbol}"


def find_unit(field: pa.Field, leaf: pa.DataType) -> Unit | None:
    """Returns the unit of a field whose values have the type `leaf`, if they are or were times."""
    type_ = (get_source_type(field) or leaf) if leaf == pa.int64() else leaf
    if pa.types.is_date(type_):
        return Unit("instants", "days" if type_ == pa.date32() else "ms")
    if pa.types.is_timestamp(type_):
        return Unit("instants", type_.unit)
    if pa.types.is_time(type_):
        return Unit("times of day", type_.unit)
    return Unit("durations", type_.unit) if pa.types.is_duration(type_) else None
