"""Random Avro schemas and values, which fastavro writes and reads as the reference."""

import io
import itertools
import tempfile
from collections.abc import Callable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import fastavro
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

import tfxio_lite as tl

CODECS = ["null", "deflate", "snappy", "bzip2", "xz", "zstandard"]


class Type(NamedTuple):
    """An Avro type. `encode` turns what fastavro read into the list that a batch should have."""

    schema: Any
    values: st.SearchStrategy[Any]
    encode: Callable[[Any], Any] = lambda value: [value]
    name: str = ""  # of a named type
    is_list: bool = False  # as an array's item, any other type loses its own list of one


PRIMITIVES = [
    Type("boolean", st.booleans()),
    Type("int", st.integers(-(2**31), 2**31 - 1)),
    Type("long", st.integers(-(2**63), 2**63 - 1)),
    Type("float", st.floats(width=32, allow_nan=False)),
    Type("double", st.floats(allow_nan=False)),
    Type("bytes", st.binary(max_size=40)),
    Type("string", st.text(max_size=20), lambda text: [text.encode()]),
]


def make_record(name: str, fields: dict[str, Type]) -> Type:
    return Type(
        {
            "type": "record",
            "name": name,
            "fields": [{"name": key, "type": field.schema} for key, field in fields.items()],
        },
        st.fixed_dictionaries({key: field.values for key, field in fields.items()}),
        lambda row: [{key: field.encode(row[key]) for key, field in fields.items()}],
        name,
    )


def make_array(item: Type) -> Type:

    def encode(values: list[Any]) -> list[Any]:
        lists = [item.encode(value) for value in values]
        return lists if item.is_list else [each and each[0] for each in lists]

    schema = {"type": "array", "items": item.schema}
    return Type(schema, st.lists(item.values, max_size=3), encode, is_list=True)


def make_map(value: Type) -> Type:
    return Type(
        {"type": "map", "values": value.schema},
        st.dictionaries(st.text(max_size=3), value.values, max_size=3),
        lambda found: [{"key": [k.encode()], "value": value.encode(v)} for k, v in found.items()],
        is_list=True,
    )


def make_optional(only: Type, *, is_null_first: bool) -> Type:
    schema = ["null", only.schema] if is_null_first else [only.schema, "null"]

    def encode(value: Any) -> Any:
        if isinstance(value, tuple):  # fastavro names the branch of a named type
            value = value[1]
        return None if value is None else only.encode(value)

    branch = only.schema if isinstance(only.schema, str) else only.name or only.schema["type"]
    values = st.none() | st.tuples(st.just(branch), only.values)
    return Type(schema, values, encode, is_list=only.is_list)


def make_union(primitive: Type, named: list[Type]) -> Type:
    branches = {primitive.schema: primitive} | {branch.name: branch for branch in named}

    def encode(found: Any) -> Any:
        if found is None:
            return None
        name, value = found if isinstance(found, tuple) else (primitive.schema, found)
        return [dict.fromkeys(branches) | {name: branches[name].encode(value)}]

    values = [st.tuples(st.just(name), branch.values) for name, branch in branches.items()]
    schema = [primitive.schema, "null", *(branch.schema for branch in named)]
    return Type(schema, st.one_of(st.none(), *values), encode)


def draw_named(draw: st.DrawFn, names: Iterator[str], depth: int) -> Type:
    name = next(names)
    kind = draw(st.sampled_from(["enum", "fixed", "record"] if depth else ["enum", "fixed"]))
    if kind == "enum":
        symbols = ["A", "BB", "A_SYMBOL_OF_OVER_16_BYTES"]
        schema = {"type": "enum", "name": name, "symbols": symbols}
        return Type(schema, st.sampled_from(symbols), lambda symbol: [symbol.encode()], name)
    if kind == "fixed":
        size = draw(st.sampled_from([1, 5, 16, 257]))
        values = st.binary(min_size=1, max_size=1).map(lambda byte: byte * size)
        return Type({"type": "fixed", "name": name, "size": size}, values, name=name)
    count = draw(st.integers(1, 3))
    return make_record(name, {f"f{i}": draw_type(draw, names, depth - 1) for i in range(count)})


def draw_type(
    draw: st.DrawFn, names: Iterator[str], depth: int, *, may_branch: bool = True
) -> Type:
    kinds = ["primitive", "named"]
    if depth:
        kinds += ["array", "map", "optional", "union"] if may_branch else ["array", "map"]
    kind = draw(st.sampled_from(kinds))
    if kind == "named":
        return draw_named(draw, names, depth)
    if kind == "array":
        return make_array(draw_type(draw, names, depth - 1))
    if kind == "map":
        return make_map(draw_type(draw, names, depth - 1))
    if kind == "optional":
        only = draw_type(draw, names, depth, may_branch=False)
        return make_optional(only, is_null_first=draw(st.booleans()))
    primitive = draw(st.sampled_from(PRIMITIVES))
    if kind == "primitive":
        return primitive
    count = draw(st.integers(1, 2))
    return make_union(primitive, [draw_named(draw, names, depth - 1) for _ in range(count)])


@st.composite
def row_types(draw: st.DrawFn) -> Type:
    names = (f"T{number}" for number in itertools.count())
    count = draw(st.integers(1, 4))
    return make_record("Row", {f"c{i}": draw_type(draw, names, 3) for i in range(count)})


def write(schema: Any, rows: list[Any], **options: Any) -> bytes:
    stream = io.BytesIO()
    fastavro.writer(stream, schema, rows, **options)
    return stream.getvalue()


def list_leaves(field: pa.Field) -> list[tuple[str, ...]]:
    item = field.type
    while pa.types.is_large_list(item):
        item = item.value_type
    if not pa.types.is_struct(item):
        return [(field.name,)]
    return [(field.name, *path) for child in item for path in list_leaves(child)]


def keep_leaf(value: Any, path: tuple[str, ...]) -> Any:
    if isinstance(value, list):
        return [keep_leaf(item, path) for item in value]
    return {path[0]: keep_leaf(value[path[0]], path[1:])} if isinstance(value, dict) else value


def read_rows(source: tl.TFXIO) -> list[dict[str, Any]]:
    batches = list(source.RecordBatches(batch_size=7))
    for batch in batches:
        batch.validate(full=True)
    return [row for batch in batches for row in batch.to_pylist()]


@settings(deadline=None)
@given(row_types(), st.sampled_from(CODECS), st.sampled_from([1, 100, 10**6]), st.data())
def test_rows_and_any_leaf_of_them_are_fastavros(row, codec, block_bytes, data):
    rows = data.draw(st.lists(row.values, min_size=1, max_size=12))
    content = write(row.schema, rows, codec=codec, sync_interval=block_bytes)
    theirs = fastavro.reader(io.BytesIO(content), return_named_type=True)
    expected = [row.encode(found)[0] for found in theirs]
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "a.avro").write_bytes(content)
        source = tl.open(folder)
        assert read_rows(source) == expected
        leaves = [path for field in source.ArrowSchema() for path in list_leaves(field)]
        path = data.draw(st.sampled_from(leaves))
        assert read_rows(source.Project([".".join(path)])) == keep_leaf(expected, path)


@settings(deadline=None)
@given(st.sampled_from([1, 15, 18, 38, 39, 76, 77, 200]), st.booleans(), st.data())
def test_decimals_are_fastavros(precision, is_fixed, data):
    scale = data.draw(st.integers(0, precision))
    most = 10**precision - 1
    numbers = st.integers(-most, most) | st.sampled_from([-most, 0, most])
    values = [Decimal(f"{n}E-{scale}") for n in data.draw(st.lists(numbers, min_size=1))]
    plain = {"type": "fixed", "name": "F", "size": 90} if is_fixed else {"type": "bytes"}
    schema = plain | {"logicalType": "decimal", "precision": precision, "scale": scale}
    content = write(schema, values)
    expected = list(fastavro.reader(io.BytesIO(content)))
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "a.avro").write_bytes(content)
        found = pa.table(tl.open(folder).Plain())["value"].to_pylist()
    assert found == (expected if precision <= 76 else list(map(str, expected)))
