"""Bounds that turn damaged or runaway input into a quick error."""

from dataclasses import dataclass, fields

_MOST = 2**62
_MOST_DEPTH = 1000  # nested groups are skipped by recursion, which must fit a thread's stack


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Size limits on the input. Past one, reading raises a DataError that names it.

    Attributes:
        max_record_bytes: The size of one record, line, CSV row, Avro block, tar member or image
            file, decompressed.
        max_features: The features in one batch that is read without a schema, or in a CSV header.
        max_cells: Rows times features in one batch that is read without a schema.
        max_depth: The nesting of unknown protobuf groups, of a table's types and of a schema.
        max_fill_bytes: The defaults or padding in one tensor of one batch, or the ids of a cross.
        max_distinct_values: The distinct values that `Fit` counts for one vocabulary.
        max_pixels: The height times the width of one image.

    Raises:
        ValueError: If a limit is not a positive integer, or is too large.

    Example:
        io = tfxio_lite.open("videos", limits=Limits(max_record_bytes=2**31))
    """

    max_record_bytes: int = 2**30
    max_features: int = 100_000
    max_cells: int = 2**26
    max_depth: int = 100
    max_fill_bytes: int = 2**30
    max_distinct_values: int = 2**24
    max_pixels: int = 2**26

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            most = _MOST_DEPTH if field.name == "max_depth" else _MOST
            if not isinstance(value, int) or not 1 <= value <= most:
                raise ValueError(f"{field.name} must be an integer from 1 to {most}, not {value!r}")


def describe_limit(limits: Limits, name: str) -> str:
    """Returns the end of a message about going past the limit `name`."""
    return (
        f"the limit of {getattr(limits, name)}; "
        f"to allow it, pass limits=tfxio_lite.Limits({name}=...)"
    )
