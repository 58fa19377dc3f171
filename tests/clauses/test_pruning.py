"""Bounds come from footers and folders, and never rule out a row that a filter keeps."""

import math
import operator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfxio_lite as tl
from tfxio_lite.clauses.large_sets import SplitExpression
from tfxio_lite.clauses.pruning import may_match
from tfxio_lite.formats.bounds import Bounds
from tfxio_lite.formats.interface import Fragment
from tfxio_lite.formats.parquet.footer_bounds import has_sound_statistics
from tfxio_lite.formats.parquet.parquet_format import ParquetFormat
from tfxio_lite.formats.tables.arrow import ArrowFormat
from tfxio_lite.formats.tables.folder_columns import with_partitions
from tfxio_lite.formats.tables.format import extend
from tfxio_lite.storage.listing import FileSet

x = pc.field("x")


def write_and_bound(folder, table, **options):
    pq.write_table(table, folder / "a.parquet", **options)
    (file,) = FileSet(folder / "a.parquet", None).files
    return extend(ParquetFormat()).find_bounds(Fragment(file), [*table.column_names, "absent"])


@pytest.mark.parametrize(
    ("type_", "values"),
    [
        (pa.bool_(), [False, True]),
        (pa.int8(), [-128, 3]),
        (pa.uint8(), [1, 255]),
        (pa.uint32(), [1, 2**32 - 1]),
        (pa.uint64(), [1, 2**64 - 1]),
        (pa.float32(), [-1.5, math.inf]),
        (pa.string(), ["z", "é"]),
        (pa.binary(), [b"a", b"\xff"]),
        (pa.date32(), [-1, 20_000]),
        (pa.time32("s"), [1, 80_000]),
        (pa.timestamp("s"), [-1, 10**9]),
        (pa.timestamp("ns", "Asia/Tokyo"), [1, 10**18 + 1]),
    ],
)
def test_bounds_span_the_row_groups(tmp_path, type_, values):
    table = pa.table({"x": pa.array([values[1], None, values[0]], type_)})
    bounds = write_and_bound(tmp_path, table, row_group_size=1)["x"]
    greatest, _, least = pq.read_table(tmp_path / "a.parquet")["x"]
    assert bounds == Bounds(least, greatest, True, pa.types.is_floating(type_))


def test_doubtful_columns_have_no_bounds(tmp_path):
    table = pa.table(
        {
            "list": [[1]],
            "struct": [{"plain": 1}],
            "int96": pa.array([1], pa.timestamp("ns")),
            "decimal": pa.array([1], pa.decimal128(5, 2)),
            "nan": [math.nan],
            "long": ["a" * 10_000],
            "plain": [7],
        }
    )
    bounds = write_and_bound(tmp_path, table, use_deprecated_int96_timestamps=True)
    assert bounds == {"plain": Bounds(pa.scalar(7), pa.scalar(7))}
    assert write_and_bound(tmp_path, table, write_statistics=False) == {}


@pytest.mark.parametrize("kept_bytes", [0, 3])
@pytest.mark.parametrize("type_", [pa.int32(), pa.int64(), pa.float32(), pa.float64()])
def test_a_statistic_that_is_too_short_gives_no_bounds(tmp_path, type_, kept_bytes):
    path = tmp_path / "a.parquet"
    values = pa.array([1, 2, 3, 12345], type_)
    sound = "a # (long) name " * 10
    pq.write_table(pa.table({"x": values, sound: [5, 6, 7, 8]}), path, row_group_size=2)
    data = path.read_bytes()
    start = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    greatest = values.to_numpy()[-1].tobytes()
    whole, short = (bytes([len(value)]) + value for value in (greatest, greatest[:kept_bytes]))
    footer = data[start:-8].replace(whole, short)
    path.write_bytes(data[:start] + footer + len(footer).to_bytes(4, "little") + b"PAR1")

    (file,) = FileSet(path, None).files
    bounds = extend(ParquetFormat()).find_bounds(Fragment(file), [sound])
    assert bounds == {sound: Bounds(pa.scalar(5), pa.scalar(8))}
    try:
        assert tl.open(path).Filter(x > 3).NumRows() == 1
        assert extend(ParquetFormat()).find_bounds(Fragment(file), ["x"]) == {}
    except tl.DataError as error:  # some releases of pyarrow refuse the column, or its metadata
        assert error.file == str(path)


def test_a_row_group_without_statistics_leaves_the_others_their_bounds(tmp_path):
    path = tmp_path / "a.parquet"
    footers = []
    for has_statistics in True, False:
        table = pa.table({"x": [1, 2]})
        pq.write_table(table, path, write_statistics=has_statistics, metadata_collector=footers)
    footers[0].append_row_groups(footers[1])
    assert has_sound_statistics(footers[0], 0)


def test_folders_give_bounds_unless_the_file_has_the_column(tmp_path):
    folder = tmp_path / "day=3" / "own=1" / "city=__HIVE_DEFAULT_PARTITION__"
    folder.mkdir(parents=True)
    table = pa.table({"own": [5]})
    with pa.ipc.new_file(str(folder / "a.arrow"), table.schema) as writer:
        writer.write_table(table)
    (file,) = FileSet(tmp_path, None).files
    format = with_partitions(ArrowFormat(), [file])
    bounds = extend(format).find_bounds(Fragment(file), ["day", "own", "city"])
    assert bounds.keys() == {"day", "city"}
    assert bounds["day"] == Bounds(pa.scalar(3), pa.scalar(3))
    assert bounds["city"].is_all_null


@pytest.mark.parametrize(
    ("values", "seen_as", "expression", "expected"),
    [
        ([1, 5], pa.int64(), x > 5, False),
        ([1, 5], pa.int64(), x >= 5, True),
        ([1, 5, None], pa.int64(), (x < 1) | (x == 9), False),
        ([1, 5], pa.int64(), x.is_null(), False),
        ([1, 5], pa.int64(), x.isin([0, 6]), False),
        ([1, 5, None], pa.int64(), x.isin([0, None]), True),
        ([1, 5], pa.float32(), x > 5.5, False),
        ([6.0, 7.0], pa.float32(), x < 6, False),
        ([6.0, math.nan], pa.float64(), ~(x > 5), True),
        ([6.0, 7.0], pa.float64(), ~(x < math.nan), True),
        (["b", "c"], pa.large_string(), x == "a", False),
        ([2, 10], pa.large_string(), x == "2", True),
        ([2], pa.large_string(), x == "3", False),
        (["10", "9"], pa.int64(), x == 9, True),
        (pa.nulls(2, pa.string()), pa.int64(), x != 9, False),
        ([0], pa.int64(), pc.scalar(1) / x > 0, True),
    ],
)
def test_what_is_ruled_out(tmp_path, values, seen_as, expression, expected):
    bounds = write_and_bound(tmp_path, pa.table({"x": values}))
    assert may_match(SplitExpression(expression), pa.schema({"x": seen_as}), bounds) is expected


def test_one_of_many_columns_rules_rows_out(tmp_path):
    table = pa.table({name: [1.0, 2.0, None] for name in "wxyz"})
    bounds = write_and_bound(tmp_path, table)
    others = (pc.field("w") > 0) & (pc.field("y") > 0) & (pc.field("z") > 0)
    assert not may_match(SplitExpression(others & (x > 2)), table.schema, bounds)
    assert may_match(SplitExpression(others & (x > 1)), table.schema, bounds)


_FLOATS = [None, math.nan, -math.inf, -1.0, -0.0, 0.0, 0.1, 1.0, 2.5, 2.0**24, math.inf]
_VALUES = {
    "i": [None, -1, 0, 1, 2, 2**24 + 1, 2**53 + 1],
    "f": _FLOATS,
    "s": [None, "", "a", "ab", "b", "é"],
}
_STORED = pa.schema({"i": pa.int64(), "f": pa.float64(), "s": pa.string()})
_COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]


@st.composite
def conditions(draw):
    name = draw(st.sampled_from("ifs"))
    column = pc.field(name)
    kind = name if name == "s" else draw(st.sampled_from("if"))
    values = draw(st.lists(st.sampled_from(_VALUES[kind]), min_size=1, max_size=3))
    constants = pa.array(values, _STORED.field(kind).type)
    compare = draw(st.sampled_from(_COMPARISONS))
    choices = [column.isin(constants), column.is_null(draw(st.booleans())), column.is_valid()]
    if name != "s":
        narrow = column.cast(pa.float32(), safe=False)
        choices += [column.is_nan(), compare(narrow, constants[0]), compare(column, pc.field("f"))]
    plain = [compare(column, constants[0]), compare(pc.scalar(constants[0]), column)]
    return draw(st.sampled_from(plain) | st.sampled_from(choices))


def combine(parts):
    joins = st.sampled_from([operator.and_, operator.or_, operator.eq])
    joined = st.builds(lambda join, a, b: join(a, b), joins, parts, parts)
    return joined | parts.map(operator.invert) | parts.map(lambda part: part.is_null())


_ROWS = st.fixed_dictionaries({name: st.sampled_from(values) for name, values in _VALUES.items()})


@settings(max_examples=100, deadline=None)
@given(
    st.lists(_ROWS, min_size=1, max_size=3),
    st.lists(st.recursive(conditions(), combine, max_leaves=3), min_size=4, max_size=4),
    st.sampled_from([pa.float32(), pa.float64()]),
)
def test_a_kept_row_is_never_ruled_out(tmp_path_factory, rows, expressions, float_type):
    table = pa.Table.from_pylist(rows, _STORED)
    bounds = write_and_bound(tmp_path_factory.getbasetemp(), table)
    seen = table.cast(pa.schema({"i": pa.int64(), "f": float_type, "s": pa.large_string()}))
    for expression in expressions:
        if not may_match(SplitExpression(expression), seen.schema, bounds):
            try:
                kept = seen.filter(expression)
            except pa.ArrowInvalid:  # an integer that the comparison's type cannot hold
                continue
            assert kept.num_rows == 0, expression
