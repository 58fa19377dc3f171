"""Tests a feature's values against the domain that its schema gives it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.analysis.utf8 import find_invalid_utf8

UNEXPECTED_STRINGS = "ENUM_TYPE_UNEXPECTED_STRING_VALUES"

_DOMAIN_TYPES = {
    "domain": (schema_pb2.BYTES,),
    "string_domain": (schema_pb2.BYTES,),
    "int_domain": (schema_pb2.INT, schema_pb2.BYTES),
    "float_domain": (schema_pb2.FLOAT, schema_pb2.BYTES),
}
_INTEGER = r"^\s*[-+]?\d+\s*$"
_FLOAT = r"(?i)^\s*[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)\s*$"


class Violations(NamedTuple):
    """The values that break one rule: its `AnomalyInfo.Type`, a mask, and what the schema says."""

    type: str
    wrong: NDArray[np.bool_]
    rule: str


class Domain:
    """The rules for one feature's values.

    Attributes:
        flaw: If the domain cannot be applied, the anomaly type and the reason. Otherwise None.
    """

    def __init__(self, feature: schema_pb2.Feature, schema: schema_pb2.Schema) -> None:
        self._feature = feature
        self._kind = feature.WhichOneof("domain_info")
        self.flaw: tuple[str, str] | None = None
        strings = feature.string_domain
        if self._kind == "domain":
            named = [each for each in schema.string_domain if each.name == feature.domain]
            if named:
                strings = named[0]
            else:
                self.flaw = "INVALID_DOMAIN_SPECIFICATION", "names a domain that the schema lacks"
        if self._kind in _DOMAIN_TYPES and feature.type not in _DOMAIN_TYPES[self._kind]:
            type_ = schema_pb2.FeatureType.Name(feature.type)
            self.flaw = "DOMAIN_INVALID_FOR_TYPE", f"is {type_}, which takes no {self._kind}"
        self._allowed = pa.array(list(strings.value), pa.large_binary())

    def test(self, values: pa.Array) -> Iterator[Violations]:
        """Tests values of the feature's declared type, none of them null."""
        if self.flaw:
            return
        if self._kind in ("domain", "string_domain"):
            invalid = find_invalid_utf8(values)
            yield Violations("ENUM_TYPE_INVALID_UTF8", invalid, "UTF-8 text")
            unknown = ~np.asarray(pc.is_in(values, self._allowed))
            yield Violations(UNEXPECTED_STRINGS, unknown & ~invalid, "a value of its domain")
        elif self._kind == "int_domain":
            yield from _test_integers(values, self._feature.int_domain)
        elif self._kind == "float_domain":
            yield from _test_floats(values, self._feature.float_domain)
        elif self._kind == "bool_domain":
            yield from _test_booleans(values, self._feature.bool_domain)


def _test_integers(values: pa.Array, domain: schema_pb2.IntDomain) -> Iterator[Violations]:
    if values.type == pa.large_binary():
        values = _parse_numbers(values, _INTEGER)
        yield Violations("INT_TYPE_NOT_INT_STRING", np.asarray(values.is_null()), "an integer")
    numbers = values.to_numpy(zero_copy_only=False)
    if domain.HasField("min"):
        yield Violations("INT_TYPE_SMALL_INT", numbers < domain.min, f"at least {domain.min}")
    if domain.HasField("max"):
        yield Violations("INT_TYPE_BIG_INT", numbers > domain.max, f"at most {domain.max}")


def _test_floats(values: pa.Array, domain: schema_pb2.FloatDomain) -> Iterator[Violations]:
    if values.type == pa.large_binary():
        values = _parse_numbers(values, _FLOAT).cast(pa.float32())
        yield Violations("FLOAT_TYPE_STRING_NOT_FLOAT", np.asarray(values.is_null()), "a number")
    numbers = values.to_numpy(zero_copy_only=False)
    if domain.HasField("min"):
        yield Violations(
            "FLOAT_TYPE_SMALL_FLOAT", numbers < domain.min, f"at least {domain.min:.7g}"
        )
    if domain.HasField("max"):
        yield Violations("FLOAT_TYPE_BIG_FLOAT", numbers > domain.max, f"at most {domain.max:.7g}")
    if domain.disallow_nan:
        wrong = np.isnan(numbers) & np.asarray(values.is_valid())
        yield Violations("FLOAT_TYPE_HAS_NAN", wrong, "disallow_nan")
    if domain.disallow_inf:
        yield Violations("FLOAT_TYPE_HAS_INF", np.isinf(numbers), "disallow_inf")


def _test_booleans(values: pa.Array, domain: schema_pb2.BoolDomain) -> Iterator[Violations]:
    if values.type == pa.large_binary():
        stated = [name for name in ("true_value", "false_value") if domain.HasField(name)]
        allowed = pa.array([getattr(domain, name) for name in stated], values.type)
        wrong = ~np.asarray(pc.is_in(values, allowed))
        yield Violations("BOOL_TYPE_UNEXPECTED_STRING", wrong, "its true or its false value")
    elif values.type == pa.int64():
        yield Violations("BOOL_TYPE_SMALL_INT", values.to_numpy() < 0, "0 or 1")
        yield Violations("BOOL_TYPE_BIG_INT", values.to_numpy() > 1, "0 or 1")
    else:
        yield Violations(
            "BOOL_TYPE_UNEXPECTED_FLOAT", ~np.isin(values.to_numpy(), (0, 1)), "0 or 1"
        )


def _parse_numbers(values: pa.Array, pattern: str) -> pa.Array:
    """Returns the numbers that bytes values spell, with nulls for those that spell none."""
    text = pc.if_else(pc.match_substring_regex(values, pattern), values, None)
    return pc.ascii_trim_whitespace(text.cast(pa.large_string())).cast(pa.float64())
