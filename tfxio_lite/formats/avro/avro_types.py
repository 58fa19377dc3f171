"""Turns an Avro schema into a tree of types, which says how to decode each and what it becomes."""

import json
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, TypeAlias

import pyarrow as pa

from tfxio_lite._native import AvroKind
from tfxio_lite.encoding.columns import Path
from tfxio_lite.errors import DataError, quote
from tfxio_lite.limits import Limits, describe_limit

Json: TypeAlias = Any  # a part of a file's schema, which may hold anything until it is checked

RECURSION_DEPTH = 5  # how many levels of a type that holds itself are read
_MOST_FIXED_BYTES = 2**8  # Arrow gives each null of a fixed-size type that many bytes
_DECIMAL128_DIGITS, _DECIMAL256_DIGITS = 38, 76


@dataclass(frozen=True)
class Node:
    """One Avro type. The core copies all but `arrow` and `is_record`; see its avro/type.h.

    Attributes:
        kind: How a value is decoded.
        arrow: The Arrow type that it becomes.
        children: The item of an array, the fields of a record, or a union's branches but null.
        size: The bytes of each value, if the schema fixes them.
        branches: For each branch of a union, the index of its child, or None for null.
        symbols: Those of an enum, or the name of a record that is nested too deep.
        precision: A decimal's digits.
        scale: How many of those come after the point.
        is_record: Whether the schema calls it a record, so that its fields can be columns.
        is_wanted: Whether values are kept. If not, the parent's `arrow` lacks the field.
    """

    kind: AvroKind
    arrow: pa.DataType
    children: tuple["Node", ...] = ()
    size: int | None = None
    branches: tuple[int | None, ...] = ()
    symbols: tuple[str, ...] = ()
    precision: int = 0
    scale: int = 0
    is_record: bool = False
    is_wanted: bool = True


_PRIMITIVES = {
    "null": Node(AvroKind.NULL, pa.null()),
    "boolean": Node(AvroKind.BOOLEAN, pa.bool_()),
    "int": Node(AvroKind.INT, pa.int32()),
    "long": Node(AvroKind.LONG, pa.int64()),
    "float": Node(AvroKind.FIXED, pa.float32(), size=4),
    "double": Node(AvroKind.FIXED, pa.float64(), size=8),
    "bytes": Node(AvroKind.BYTES, pa.large_binary()),
    "string": Node(AvroKind.STRING, pa.large_string()),
}
_REQUIRED_KEYS = {
    "array": "items",
    "map": "values",
    "record": "fields",
    "error": "fields",
    "enum": "symbols",
    "fixed": "size",
}
_UNITS = {"millis": "ms", "micros": "us", "nanos": "ns"}
_TIMES = {
    ("int", "date"): pa.date32(),
    ("int", "time-millis"): pa.time32("ms"),
    ("long", "time-micros"): pa.time64("us"),
    **{("long", f"timestamp-{name}"): pa.timestamp(unit, "UTC") for name, unit in _UNITS.items()},
    **{("long", f"local-timestamp-{name}"): pa.timestamp(unit) for name, unit in _UNITS.items()},
}
_DURATION_FIELDS = dict.fromkeys(
    ("months", "days", "milliseconds"), Node(AvroKind.FIXED, pa.uint32(), size=4)
)


@lru_cache(maxsize=32)
def parse_schema(schema: bytes, limits: Limits) -> Node:
    """Returns the type of a row. A file of anything but Avro records has one column, "value"."""
    try:
        node = _Translator(limits).translate(json.loads(schema), "")
    except DataError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise DataError(f"the Avro schema is not valid: {error!r:.200}") from error
    return node if node.is_record else _make_struct({"value": node})


def select_fields(node: Node, paths: Collection[Path]) -> Node:
    """Returns the type with only those fields wanted that the paths lead to or through."""
    if () in paths or not node.children:
        return node
    if node.kind in (AvroKind.ARRAY, AvroKind.OPTIONAL):
        child = select_fields(node.children[0], paths)
        arrow = pa.large_list(child.arrow) if node.kind == AvroKind.ARRAY else child.arrow
        return replace(node, arrow=arrow, children=(child,))
    below: dict[str, list[Path]] = {}
    for path in paths:
        below.setdefault(path[0], []).append(path[1:])
    fields = {}
    for arrow_field, child in zip(node.arrow, node.children, strict=True):
        if (name := arrow_field.name) in below:
            fields[name] = select_fields(child, below[name])
        else:
            fields[name] = replace(child, is_wanted=not _has_leaves(child))
    selected = _make_struct(fields)
    return replace(node, arrow=selected.arrow, children=selected.children)


def _has_leaves(node: Node) -> bool:
    """A record without fields has none. No path leads to it, so it is always read."""
    if node.children or node.kind == AvroKind.RECORD:
        return any(map(_has_leaves, node.children))
    return True


@dataclass
class _Translator:
    """Translates one schema. Named types are written out at each use."""

    limits: Limits
    _named: dict[str, tuple[Json, str]] = field(default_factory=dict)  # with their namespaces
    _enclosing: list[str] = field(default_factory=list)  # the records being translated
    _num_types: int = 0

    def translate(self, schema: Json, namespace: str) -> Node:
        """Returns the type of a schema, or of a part of one that lies in `namespace`."""
        self._num_types += 1
        if self._num_types > self.limits.max_features:
            raise DataError(
                f"the schema has more types than {describe_limit(self.limits, 'max_features')}"
            )
        if isinstance(schema, list):
            return self._translate_union(schema, namespace)
        if isinstance(schema, str):
            schema = {"type": schema}
        kind, logical = schema["type"], str(schema.get("logicalType"))
        if not isinstance(kind, str):
            return self.translate(kind, namespace)
        if kind in _PRIMITIVES:
            node = _PRIMITIVES[kind]
            if (kind, logical) in _TIMES:
                return replace(node, arrow=_TIMES[kind, logical])
            return _make_decimal(node, schema) if (kind, logical) == ("bytes", "decimal") else node
        # A named type may be called "array" or "record". A mention of it lacks the kind's parts.
        is_definition = _REQUIRED_KEYS.get(kind) in schema
        if is_definition and kind == "array":
            return _make_array(self.translate(schema["items"], namespace))
        if is_definition and kind == "map":
            key = self.translate("string", namespace)
            value = self.translate(schema["values"], namespace)
            return _make_array(_make_struct({"key": key, "value": value}))
        if is_definition:
            return self._translate_named(schema, namespace)
        for name in f"{namespace}.{kind}", kind:
            if name in self._named:
                return self._translate_named(*self._named[name])
        if kind in _REQUIRED_KEYS:
            raise ValueError(f"a type {kind!r} has no {_REQUIRED_KEYS[kind]!r}")
        raise DataError(f"the Avro schema uses the type {quote(kind)}, but does not define it")

    def _translate_named(self, schema: Json, outer_namespace: str) -> Node:
        name = schema["name"]
        namespace = schema.get("namespace", outer_namespace)
        if namespace and "." not in name:
            name = f"{namespace}.{name}"
        self._named[name] = schema, outer_namespace
        if schema["type"] == "enum":
            return Node(AvroKind.ENUM, pa.large_string(), symbols=_check_texts(schema["symbols"]))
        if schema["type"] == "fixed":
            return _make_fixed(schema)
        if self._enclosing.count(name) == RECURSION_DEPTH:
            return Node(AvroKind.TOO_DEEP, pa.null(), symbols=_check_texts([name]))
        self._enclosing.append(name)
        fields = {}
        for child in schema["fields"]:
            if child["name"] in fields:
                raise DataError(f"two fields of {quote(name)} are named {quote(child['name'])}")
            fields[child["name"]] = self.translate(child["type"], name.rpartition(".")[0])
        self._enclosing.pop()
        return replace(_make_struct(fields), is_record=True)

    def _translate_union(self, schemas: list[Json], namespace: str) -> Node:
        """Returns the only branch other than null, or else a struct with a field for each."""
        fields: dict[str, Node] = {}
        branches: list[int | None] = []
        for index, schema in enumerate(schemas):
            node = self.translate(schema, namespace)
            if node.kind == AvroKind.NULL:
                branches.append(None)
                continue
            name = _name_branch(schema)
            while name in fields:
                name = f"{name}_{index}"
            branches.append(len(fields))
            fields[name] = node
        if len(fields) > 1:
            return replace(_make_struct(fields), kind=AvroKind.UNION, branches=tuple(branches))
        only = next(iter(fields.values()), _PRIMITIVES["null"])
        return Node(AvroKind.OPTIONAL, only.arrow, (only,), branches=tuple(branches))


def _name_branch(schema: Json) -> str:
    if isinstance(schema, dict):
        return _name_branch(schema.get("name", schema["type"]))
    return str(schema).rpartition(".")[2]


def _make_struct(fields: dict[str, Node]) -> Node:
    arrow = pa.struct([(name, node.arrow) for name, node in fields.items() if node.is_wanted])
    return Node(AvroKind.RECORD, arrow, tuple(fields.values()))


def _make_array(item: Node) -> Node:
    return Node(AvroKind.ARRAY, pa.large_list(item.arrow), (item,))


def _check_texts(texts: Json) -> tuple[str, ...]:
    """Raises unless these are strings that UTF-8 can hold, as those of JSON need not be."""
    if not isinstance(texts, list):
        raise TypeError(f"{texts!r} is not a list")
    "".join(texts).encode()
    return tuple(texts)


def _make_fixed(schema: Json) -> Node:
    size, logical = schema["size"], schema.get("logicalType")
    if type(size) is not int or not 0 <= size < 2**63:
        raise ValueError(f"a fixed cannot have the size {size!r}")
    if (logical, size) == ("duration", 12):
        return _make_struct(_DURATION_FIELDS)
    if size <= _MOST_FIXED_BYTES:
        node = Node(AvroKind.FIXED, pa.binary(size), size=size)
    else:
        node = Node(AvroKind.BYTES, pa.large_binary(), size=size)
    return _make_decimal(node, schema) if logical == "decimal" else node


def _make_decimal(plain: Node, schema: Json) -> Node:
    precision, scale = schema.get("precision"), schema.get("scale", 0)
    valid = isinstance(precision, int) and isinstance(scale, int) and 0 <= scale <= precision
    if not valid or not precision:
        return plain  # the specification says to ignore an invalid logical type
    if scale >= 2**31:
        raise ValueError(f"a decimal cannot have the scale {scale}")
    if precision > _DECIMAL256_DIGITS:
        return Node(AvroKind.DECIMAL_TEXT, pa.large_string(), size=plain.size, scale=int(scale))
    arrow = (pa.decimal128 if precision <= _DECIMAL128_DIGITS else pa.decimal256)(precision, scale)
    return Node(
        AvroKind.DECIMAL, arrow, size=plain.size, precision=arrow.precision, scale=arrow.scale
    )
