"""Chooses how each key of JSON Lines is read, from the kinds of its values and any schema."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.encoding.tfmd import LEAF_TYPES
from tfxio_lite.encoding.types import EXACT_INTEGERS
from tfxio_lite.formats.json_lines.json_parsing import (
    NAN,
    Column,
    Json,
    index_keys,
    may_be_rounded,
)

# The kinds of numbers. "inexact" integers pass float64, "unsigned" ones int64, and "huge" numbers
# every type.
_NUMBERS = {"integer", "negative", "inexact", "unsigned", "fraction", "huge"}
_MOST_DIGITS = len(str(2**64))


@dataclass(frozen=True)
class Declared:
    """What a TFMD schema says of a key.

    Attributes:
        type: Its FeatureType.
        depth: The levels of lists that the schema states. 0 if it may have a single value.
        fields: The same of its own features. None if it has no type, and so may have any.
    """

    type: int
    depth: int
    fields: Mapping[str, "Declared"] | None

    @staticmethod
    def of(features: Iterable[schema_pb2.Feature]) -> dict[str, "Declared"]:
        declared = {}
        for feature in features:
            fields = Declared.of(feature.struct_domain.feature) if feature.type else None
            declared[feature.name] = Declared(feature.type, _count_stated_lists(feature), fields)
        return declared


def _count_stated_lists(feature: schema_pb2.Feature) -> int:
    counts = feature.value_counts.value_count
    if len(counts) > 1:
        return len(counts)
    if counts or feature.HasField("value_count"):
        return int((counts[0] if counts else feature.value_count).max != 1)
    return int(math.prod(dim.size for dim in feature.shape.dim) != 1)


@dataclass
class Survey:
    """What has been seen of the values at one place in the rows. Their order plays no part.

    Attributes:
        kinds: Any of "object", "array", "string", "boolean", "nan" and the kinds of numbers.
        fields: For objects, the survey of each key, in the order that they were met in.
        items: For arrays, the survey of their items.
    """

    kinds: set[str] = field(default_factory=set)
    fields: dict[str, "Survey"] = field(default_factory=dict)
    items: "Survey | None" = None

    def to_plain(self) -> list[Any]:
        """Returns the survey in a form that JSON can hold."""
        fields = {key: child.to_plain() for key, child in self.fields.items()}
        return [sorted(self.kinds), fields, self.items and self.items.to_plain()]

    def add_plain(self, plain: list[Any]) -> None:
        """Takes into account another survey, as `to_plain` gave it."""
        kinds, fields, items = plain
        self.kinds.update(kinds)
        for key, child in fields.items():
            self._get_field(key).add_plain(child)
        if items:
            self._get_items().add_plain(items)

    def add_value(self, value: Json, keys: Mapping[str, Declared] | None) -> None:
        """Takes a value into account. Of an object, only these keys count, or for None all."""
        if isinstance(value, str):
            self.kinds.add("string")
        elif isinstance(value, bytes):
            self._add_number(value)
        elif isinstance(value, tuple):
            self.kinds.add("object")
            for key, child in index_keys(value, lambda key: keys is None or key in keys).items():
                if keys is None or key in keys:
                    self._get_field(key).add_value(child, keys and keys[key].fields)
        elif isinstance(value, list):
            items = self._get_items()
            for item in value:
                items.add_value(item, keys)
        elif value is not None:
            self.kinds.add("boolean")

    def add_array(self, array: pa.Array, keys: Mapping[str, Declared] | None) -> bool:
        """Like `add_value`, for what Arrow has parsed. Returns False if that may be rounded."""
        if pa.types.is_struct(array.type):
            self.kinds.add("object")
            return all(
                self._get_field(child.name).add_array(values, keys and keys[child.name].fields)
                for child, values in zip(array.type, array.flatten(), strict=True)
                if keys is None or child.name in keys
            )
        if pa.types.is_list(array.type):
            return self._get_items().add_array(array.flatten(), keys)
        if pa.types.is_floating(array.type):
            self.kinds.add("nan" if pc.all(pc.is_nan(array)).as_py() else "fraction")
            return not may_be_rounded(array)
        if pa.types.is_integer(array.type):
            for extreme in pc.min_max(array).as_py().values():
                self._add_integer(extreme)
        elif array.type != pa.null():  # Arrow takes some strings for times
            self.kinds.add("boolean" if pa.types.is_boolean(array.type) else "string")
        return True

    def count_keys(self) -> int:
        """Returns the number of keys, at any depth, that have no keys below them."""
        own = sum(child.count_keys() or 1 for child in self.fields.values())
        return own + (self.items.count_keys() if self.items else 0)

    def _add_number(self, text: bytes) -> None:
        digits = text.removeprefix(b"-")
        if text == NAN:
            self.kinds.add("nan")
        elif not digits.isdigit():
            overflows = digits != b"Infinity" and math.isinf(float(text))
            self.kinds.add("huge" if overflows else "fraction")
        elif len(digits) > _MOST_DIGITS:
            self.kinds.add("huge")
        else:
            self._add_integer(int(text))

    def _add_integer(self, number: int) -> None:
        self.kinds.add("negative" if number < 0 else "integer")
        if abs(number) > EXACT_INTEGERS:
            self.kinds.add("inexact")
            if not -(2**63) <= number < 2**63:
                self.kinds.add("unsigned" if 0 < number < 2**64 else "huge")

    def _get_field(self, key: str) -> "Survey":
        if key not in self.fields:
            key.encode()  # fails for half of a surrogate pair, which Arrow cannot hold
            self.fields[key] = Survey()
        return self.fields[key]

    def _get_items(self) -> "Survey":
        if self.items is None:
            self.kinds.add("array")
            self.items = Survey()
        return self.items


def choose_columns(
    objects: Survey, declared: Mapping[str, Declared] | None, text: pa.DataType
) -> tuple[Column, ...]:
    """Returns how to read the declared keys of some objects, or for None all. `text` is a type."""
    columns = []
    for key in objects.fields if declared is None else declared:
        feature = None if declared is None else declared[key]
        if feature and feature.type:
            columns.append(_fit_column(key, objects.fields.get(key, Survey()), feature, text))
        elif key in objects.fields:
            columns.append(_infer_column(key, objects.fields[key], text))
    return tuple(columns)


def is_settled(objects: Survey, declared: Mapping[str, Declared]) -> bool:
    """Tells whether more rows can no longer change what the declared keys' values are read as."""
    for key, feature in declared.items():
        depth, values = _look_into_arrays(objects.fields.get(key, Survey()), feature)
        if not (feature.type and values.kinds - {"nan"}):
            return False
        if feature.type == schema_pb2.BYTES and depth > feature.depth:
            return False  # a later value may be no array, which makes these arrays text
        if feature.depth > max(depth, 1):
            return False
        if feature.fields and not is_settled(values, feature.fields):
            return False
    return True


def _look_into_arrays(survey: Survey, feature: Declared | None) -> tuple[int, Survey]:
    """Returns how many levels of arrays are lists, and the survey of what the last ones hold.

    An array among other values is text, unless the schema asks for a list or for no text.
    """
    depth = 0
    while survey.items:
        may_be_text = not feature or (feature.type == schema_pb2.BYTES and depth >= feature.depth)
        if survey.kinds - {"array", "nan"} and may_be_text:
            break
        depth, survey = depth + 1, survey.items
    return depth, survey


def _infer_column(key: str, survey: Survey, text: pa.DataType) -> Column:
    depth, values = _look_into_arrays(survey, None)
    if values.kinds - {"nan"} == {"object"}:
        return _make_struct(key, depth, choose_columns(values, None, text))
    type_ = _choose_type(values.kinds) or text
    return Column(key, depth, type_, type_)


def _fit_column(key: str, survey: Survey, feature: Declared, text: pa.DataType) -> Column:
    depth, values = _look_into_arrays(survey, feature)
    if feature.type == schema_pb2.STRUCT:
        return _make_struct(key, depth, choose_columns(values, feature.fields, text))
    seen = _choose_type(values.kinds)
    if feature.type != schema_pb2.BYTES:
        usual = pa.int64() if feature.type == schema_pb2.INT else pa.float64()
        written = usual if seen in (pa.null(), pa.int64()) else seen or text
        return Column(key, depth, written, LEAF_TYPES[feature.type], may_be_list=True)
    written = seen if seen in (pa.int64(), pa.bool_()) else text  # a cast gives back their text
    return Column(key, depth, written, text, may_be_list=feature.depth > 0)


def _make_struct(key: str, depth: int, fields: tuple[Column, ...]) -> Column:
    type_ = pa.struct(column.field for column in fields)
    return Column(key, depth, type_, type_, fields, may_be_list=True)


def _choose_type(kinds: set[str]) -> pa.DataType | None:
    """Returns the type that holds values of all these kinds, or None if only text does."""
    if not kinds:
        return pa.null()
    if kinds - {"nan"} == {"boolean"}:
        return pa.bool_()
    if kinds - _NUMBERS - {"nan"} or "huge" in kinds:
        return None
    if kinds & {"fraction", "nan"}:
        return None if "inexact" in kinds else pa.float64()
    if "unsigned" in kinds:
        return None if "negative" in kinds else pa.uint64()
    return pa.int64()
