"""Turns an Avro schema into Arrow types, and into a plainer schema for fastavro to decode by.

The plainer schema describes the same bytes, but its values go straight into `pa.array`: times stay
integers, strings stay bytes, maps are arrays of entries, and a union's value names its branch.
"""

import itertools
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, TypeAlias

import pyarrow as pa

from tfxio_lite.errors import DataError, quote
from tfxio_lite.limits import Limits, describe_limit

Json: TypeAlias = Any  # a part of a file's schema, which may hold anything until it is checked
Converter: TypeAlias = Callable[[Any], object]  # takes whatever fastavro decoded

RECURSION_DEPTH = 5  # how many levels of a type that holds itself are read
_MOST_FIXED_BYTES = 2**8  # Arrow gives each null of a fixed-size type that many bytes

_PRIMITIVES = {
    "null": pa.null(),
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "bytes": pa.large_binary(),
    "string": pa.large_string(),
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
_DURATION = pa.struct([(name, pa.uint32()) for name in ("months", "days", "milliseconds")])


@dataclass(frozen=True)
class Node:
    """How one Avro type is decoded, and what it becomes in Arrow.

    Attributes:
        wire: The plainer schema, for fastavro.
        arrow: The Arrow type.
        convert: Turns fastavro's value into one that `pa.array` takes, if it is not one already.
        fields: The fields, if the type is an Avro record.
    """

    wire: object
    arrow: pa.DataType
    convert: Converter | None = None
    fields: dict[str, "Node"] | None = None


@dataclass
class Translator:
    """Translates one schema. Named types are written out at each use."""

    limits: Limits
    recursive: str | None = None  # the name of a record that was cut off at RECURSION_DEPTH
    has_empty_items: bool = False  # whether the items of some array take no bytes
    _named: dict[str, tuple[Json, str]] = field(default_factory=dict)  # with their namespaces
    _enclosing: list[str] = field(default_factory=list)  # the records being translated
    _numbers: Iterator[int] = field(default_factory=itertools.count)  # for unique names
    _num_types: int = 0

    def translate_row(self, schema: Json) -> Node:
        """Returns a row's type. A file of anything but Avro records has one column, "value"."""
        node = self._translate(schema, "")
        return node if node.fields is not None else self._make_struct({"value": node})

    def _translate(self, schema: Json, namespace: str) -> Node:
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
            return self._translate(kind, namespace)
        if kind in _PRIMITIVES:
            arrow = _TIMES.get((kind, logical), _PRIMITIVES[kind])
            node = Node("bytes" if kind == "string" else kind, arrow)
            return _make_decimal(node, schema) if (kind, logical) == ("bytes", "decimal") else node
        # A named type may be called "array" or "record". A mention of it lacks the kind's parts.
        is_definition = _REQUIRED_KEYS.get(kind) in schema
        if is_definition and kind == "array":
            item = self._translate(schema["items"], namespace)
            return _make_array(self._mark_if_empty(item))
        if is_definition and kind == "map":
            key = self._translate("string", namespace)
            value = self._translate(schema["values"], namespace)
            return _make_array(self._make_struct({"key": key, "value": value}))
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
            return _make_enum(schema["symbols"])
        if schema["type"] == "fixed":
            size, logical = schema["size"], schema.get("logicalType")
            arrow = pa.binary(size) if size <= _MOST_FIXED_BYTES else pa.large_binary()
            node = Node(self._make_named_wire("fixed", size=size), arrow)
            if (logical, size) == ("duration", 12):
                return Node(node.wire, _DURATION, struct.Struct("<3I").unpack)
            return _make_decimal(node, schema) if logical == "decimal" else node
        if self._enclosing.count(name) == RECURSION_DEPTH:
            self.recursive = name
            # Any value of an enum without symbols is an IndexError.
            return Node(self._make_named_wire("enum", symbols=[]), pa.null())
        self._enclosing.append(name)
        fields = {}
        for child in schema["fields"]:
            if child["name"] in fields:
                raise DataError(f"two fields of {quote(name)} are named {quote(child['name'])}")
            fields[child["name"]] = self._translate(child["type"], name.rpartition(".")[0])
        self._enclosing.pop()
        return self._make_struct(fields)

    def _mark_if_empty(self, item: Node) -> Node:
        """Adds an empty `fixed` to an item that takes no bytes, so that CountingStream sees it."""
        if not _takes_no_bytes(item.wire):
            return item
        self.has_empty_items = True
        mark = Node(self._make_named_wire("fixed", size=0), pa.null())
        wire = self._make_struct({"mark": mark, "item": item}).wire
        convert = item.convert or (lambda value: value)
        return Node(wire, item.arrow, lambda marked: convert(marked["item"]))

    def _make_named_wire(self, kind: str, **attributes: object) -> dict[str, object]:
        return {"type": kind, "name": f"t{next(self._numbers)}", **attributes}

    def _make_struct(self, fields: dict[str, Node]) -> Node:
        wires = [{"name": name, "type": node.wire} for name, node in fields.items()]
        wire = self._make_named_wire("record", fields=wires)
        return Node(wire, make_struct_type(fields), make_struct_converter(fields), fields)

    def _translate_union(self, schemas: list[Json], namespace: str) -> Node:
        """Returns the only branch other than null, or else a struct with a field for each."""
        nodes = [self._translate(schema, namespace) for schema in schemas]
        present = {index: node for index, node in enumerate(nodes) if node.wire != "null"}
        wires = [node.wire for node in nodes]
        if len(present) <= 1:
            only = next(iter(present.values()), Node("null", pa.null()))
            return Node(wires, only.arrow, _pass_nulls(only.convert))
        fields: dict[str, Node] = {}
        for index, node in present.items():
            name = _name_branch(schemas[index])
            name = f"{name}_{index}" if name in fields else name
            fields[name] = node
            wires[index] = self._make_struct({name: node}).wire
        return Node(wires, make_struct_type(fields), _pass_nulls(make_struct_converter(fields)))


def _takes_no_bytes(wire: Json) -> bool:
    if not isinstance(wire, dict):
        return bool(wire == "null")
    if wire["type"] == "record":
        return all(_takes_no_bytes(child["type"]) for child in wire["fields"])
    return bool(wire.get("size") == 0)


def _name_branch(schema: Json) -> str:
    if isinstance(schema, dict):
        return _name_branch(schema.get("name", schema["type"]))
    return str(schema).rpartition(".")[2]


def make_struct_type(fields: dict[str, Node]) -> pa.DataType:
    """Returns the Arrow struct of these fields."""
    return pa.struct([(name, node.arrow) for name, node in fields.items()])


def make_struct_converter(fields: dict[str, Node]) -> Converter | None:
    """Returns what converts a dict of these fields, or None if no field needs converting."""
    converts = {name: node.convert for name, node in fields.items() if node.convert}
    if not converts:
        return None
    # A union's value has the field of one branch only.
    return lambda values: (
        values
        | {name: convert(values[name]) for name, convert in converts.items() if name in values}
    )


def _pass_nulls(convert: Converter | None) -> Converter | None:
    if convert is None:
        return None
    return lambda value: None if value is None else convert(value)


def _make_array(item: Node) -> Node:
    convert = item.convert
    return Node(
        wire={"type": "array", "items": item.wire},
        arrow=pa.large_list(item.arrow),
        convert=None if convert is None else lambda values: list(map(convert, values)),
    )


def _make_enum(symbols: list[str]) -> Node:
    def find_symbol(index: int) -> str:
        if not 0 <= index < len(symbols):
            raise ValueError(f"its enum has no symbol number {index}")
        return symbols[index]

    return Node("int", pa.large_string(), find_symbol)


def _make_decimal(plain: Node, schema: Json) -> Node:
    precision, scale = schema.get("precision"), schema.get("scale", 0)
    valid = isinstance(precision, int) and isinstance(scale, int) and 0 <= scale <= precision
    if not valid or not precision:
        return plain  # the specification says to ignore an invalid logical type

    def unpack(data: bytes) -> Decimal:
        return Decimal(f"{int.from_bytes(data, 'big', signed=True)}E-{scale}")

    if precision > 76:
        return Node(plain.wire, pa.large_string(), lambda data: str(unpack(data)))
    arrow = pa.decimal128 if precision <= 38 else pa.decimal256
    return Node(plain.wire, arrow(precision, scale), unpack)
