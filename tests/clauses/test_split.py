"""Splits are disjoint and complete, and a row stays on its side."""

import datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tfxio_lite.testing import check_tfxio

from support.records import ids, schema_of
from support.shaped import FORMATS, write_rows

SHARES = {"train": 0.8, "eval": 0.2}
USERS = range(300)


def open_table(folder, schema=None, **columns):
    """Opens a Parquet file of these columns, and of an id that counts its rows."""
    folder.mkdir(parents=True)
    table = pa.table(columns)
    pq.write_table(table.append_column("id", pa.array(range(len(table)))), folder / "part.parquet")
    return tl.open(folder, schema)


def hold_out(io, key=None, **options):
    return ids(io.Split(SHARES, key, **options)["eval"])


@pytest.mark.parametrize("key", [None, "id"])
@pytest.mark.parametrize("format", FORMATS)
def test_splits_are_disjoint_complete_and_near_their_shares(tmp_path, format, key):
    splits = write_rows(tmp_path, format).Split(SHARES, key)
    train, held_out = map(ids, splits.values())
    assert sorted(train + held_out) == [*range(600)]
    assert 90 <= len(held_out) <= 150  # three standard deviations
    check_tfxio(splits["eval"], frameworks=None if (format, key) == ("csv", None) else [])


def test_a_key_stays_on_its_side_whatever_the_files(tmp_path):
    sources = [write_rows(tmp_path / format, format, schema=None) for format in FORMATS]
    sources.append(write_rows(tmp_path / "one", "parquet", [600]))
    for key in "id", "fare", ["pay", "fare"]:
        assert len({tuple(ids(io.Split(SHARES, key)["eval"])) for io in sources}) == 1
    sides = sources[0].Split({"a": 1, "b": 1}, "fare").values()
    assert set.isdisjoint(*({i % 17 for i in ids(side)} for side in sides))


def test_whole_floats_split_as_integers_and_nulls_stay_together(tmp_path):
    users = [*range(50), None, None]
    table = {"id": range(52), "a": users, "b": pa.array(users, pa.float64())}
    pq.write_table(pa.table(table), tmp_path / "f")
    a, b = (ids(tl.open(tmp_path).Split(SHARES, key)["eval"]) for key in "ab")
    assert a == b and (50 in a) == (51 in a)


def test_a_row_stays_on_its_side_whatever_its_path_file_or_format(tmp_path):
    expected = hold_out(write_rows(tmp_path / "d" / "day1", "parquet"))
    assert hold_out(tl.open(tmp_path / "d")) == expected
    for format in FORMATS:
        more = write_rows(tmp_path / format, format, [300, 400], schema=None)
        assert [i for i in hold_out(more) if i < 600] == expected


@pytest.mark.parametrize("schema", [None, {"id": "INT"}, {"id": "INT", "day": "INT"}])
@pytest.mark.parametrize("city", ["Oslo", "a%20b", "007", "__HIVE_DEFAULT_PARTITION__"])
def test_a_row_stays_on_its_side_wherever_the_path_ends(tmp_path, monkeypatch, city, schema):
    schema = schema and schema_of(schema)
    top = tmp_path / "lr=0.1" / "d"
    folder = top / "day=1" / f"city={city}"
    open_table(folder, user=USERS)
    expected = hold_out(tl.open(top, schema))
    monkeypatch.chdir(folder)
    for path in folder.parent, folder, folder / "part.parquet", top / "*/*/*", "part.parquet", ".":
        assert hold_out(tl.open(path, schema)) == expected
    for format in "parquet", "tfrecord":
        tl.write(tl.open(top, schema), tmp_path / format, format)
        assert hold_out(tl.open(tmp_path / format)) == expected


@pytest.mark.parametrize("schema", [None, "infer"])
def test_csv_stays_on_its_side_wherever_the_path_ends(tmp_path, schema):
    (tmp_path / "day=1").mkdir()
    (tmp_path / "day=1/a.csv").write_text("id\n" + "".join(f"{user}\n" for user in USERS))
    assert hold_out(tl.open(tmp_path / "day=1", schema)) == hold_out(tl.open(tmp_path))


def test_partitions_split_as_the_table_that_pyarrow_made_them_of(tmp_path):
    table = pa.table({"id": USERS, "day": [i // 100 for i in USERS]})
    pq.write_to_dataset(table, tmp_path / "d", ["day"])
    days = sorted((tmp_path / "d").iterdir())
    expected = hold_out(tl.open(table))
    assert hold_out(tl.open(days)) == expected
    assert [i for day in days for i in hold_out(tl.open(day))] == expected
    tl.write(tl.open(days[0]), tmp_path / "out" / "day=0", "parquet")
    assert hold_out(tl.open(tmp_path / "out" / "day=0")) == [i for i in expected if i < 100]


@pytest.mark.parametrize("format", ["parquet", "tfrecord"])
def test_a_row_stays_on_its_side_after_a_write(tmp_path, format):
    io = open_table(
        tmp_path / "in",
        ratio=[i / 7 if i % 5 else None for i in USERS],
        seconds=[1.7e9 + i + 0.25 for i in USERS],
        at=pa.array([1_700_000_000 + i for i in USERS], pa.timestamp("s")),
        tags=[["a", "b"][: i % 3] for i in USERS],
        user=[{"age": i % 9, "name": "x"} for i in USERS],
        flag=[i % 2 == 0 for i in USERS],
    )
    tl.write(io, tmp_path / "out", format, allow_loss=True)
    assert hold_out(tl.open(tmp_path / "out")) == hold_out(io)


def test_the_order_of_columns_and_the_spelling_of_no_value_move_no_row(tmp_path):
    one = open_table(tmp_path / "a", x=[None, 1] * 150, y=[None, "a"] * 150)
    other = open_table(tmp_path / "b", y=["", "a"] * 150, x=[float("nan"), 1] * 150, z=[None] * 300)
    assert hold_out(one) == hold_out(other)


def test_derived_columns_origins_and_projections_move_no_row(tmp_path):
    io = write_rows(tmp_path, "tfrecord")
    changed = io.WithOrigin().WithColumns({"fare": pc.field("fare") + 1}).Project(["id"])
    with_raw = tl.open(tmp_path, raw_record_column_name="raw")
    assert hold_out(changed) == hold_out(with_raw) == hold_out(io)


def test_equal_rows_stay_together_and_swapped_values_do_not(tmp_path):
    pairs = [(a, b) for a in range(20) for b in range(20)] * 2
    pq.write_table(pa.table(list(zip(*pairs, strict=True)), ["a", "b"]), tmp_path / "f")
    table = tl.unwrap(tl.open(tmp_path).Split(SHARES)["eval"].ToTable())
    found = [(row["a"], row["b"]) for row in table.to_pylist()]
    assert found[: len(found) // 2] == found[len(found) // 2 :]
    assert {(b, a) for a, b in found} != set(found)


def make_decimals(numbers, precision, scale):
    return pa.array(map(Decimal, numbers), pa.decimal128(precision, scale))


def make_times(make_type, units):
    seconds = pa.array([i * 7 for i in USERS], make_type("s"))
    return [seconds.cast(make_type(unit)) for unit in units]


SMALL = [i - 100 for i in USERS]
TENTHS = [f"{i}.1" for i in USERS]
LONG = [2**60 + i for i in USERS]
UNSIGNED = [2**63 + 2048 * i for i in USERS]
HUGE = [10**30 + i for i in USERS]
DAYS = pa.array([datetime.date(2024, 1, 1) + datetime.timedelta(i) for i in USERS])
EQUAL_KEYS = {
    "small": [
        SMALL,
        pa.array(SMALL, pa.int16()),
        [float(i) for i in SMALL],
        make_decimals(SMALL, 9, 2),
        make_decimals(SMALL, 38, 9),
        *([form.format(i) for i in SMALL] for form in ("{}", "{:+05}", "{}.", "{}.0", "{:e}")),
        pa.array([str(i) for i in SMALL]).dictionary_encode(),
    ],
    "fractions": [
        TENTHS,
        [float(text) for text in TENTHS],
        pa.array(map(float, TENTHS), pa.float32()),
        make_decimals(TENTHS, 9, 2),
        make_decimals(TENTHS, 38, 9),
    ],
    "long": [LONG, [str(i) for i in LONG], make_decimals(LONG, 38, 9)],
    "unsigned": [
        pa.array(UNSIGNED, pa.uint64()),
        [str(i) for i in UNSIGNED],
        [float(i) for i in UNSIGNED],
    ],
    "huge": [[str(i) for i in HUGE], make_decimals(HUGE, 38, 2)],
    "hexadecimal": [[f"1e{400 + i}" for i in USERS], [b"1e%d" % (400 + i) for i in USERS]],
    "instants": [
        *make_times(pa.timestamp, ["s", "ms", "us", "ns"]),
        *make_times(lambda unit: pa.timestamp(unit, "Asia/Tokyo"), ["us"]),
    ],
    "durations": make_times(pa.duration, ["s", "ms", "us", "ns"]),
    "days": [DAYS, DAYS.cast(pa.date64()), DAYS.cast(pa.timestamp("ns"))],
}


@pytest.mark.parametrize("kind", EQUAL_KEYS)
def test_equal_keys_of_any_type_fall_on_one_side(tmp_path, kind):
    columns = {f"key{index}": column for index, column in enumerate(EQUAL_KEYS[kind])}
    io = open_table(tmp_path / "rows", **columns)
    first, *others = (hold_out(io, key) for key in columns)
    assert 39 <= len(first) <= 81  # three standard deviations
    assert others == [first] * len(others)


def test_an_instant_stays_on_its_side_when_a_schema_makes_it_an_integer(tmp_path):
    millis, nanos = make_times(pa.timestamp, ["ms", "ns"])
    declared = open_table(tmp_path / "a", schema_of({"id": "INT", "at": "INT"}), at=millis)
    assert hold_out(declared, "at") == hold_out(open_table(tmp_path / "b", at=nanos), "at")


@pytest.mark.parametrize("sample_key", [None, "id", "user"])
def test_a_key_has_one_side_in_all_sources_of_a_mix(tmp_path, sample_key):
    whole, other = (open_table(tmp_path / name, user=[*USERS] * 2) for name in "ab")
    sample = other.Split({"in": 1, "out": 1}, sample_key)["in"]
    splits = tl.mix([whole, sample], [1, 1]).Split(SHARES, "user")
    train, held_out = ({i % 300 for i in ids(side)} for side in splits.values())
    assert train.isdisjoint(held_out) and train | held_out == set(USERS)
    assert splits["train"].Split(SHARES, "user")["eval"].NumRows()


@pytest.mark.parametrize("key", ["user", None])
def test_splits_that_give_a_key_two_sides_cannot_be_mixed(tmp_path, key):
    whole = open_table(tmp_path / "rows", user=USERS)
    sample = whole.Split({"in": 1, "out": 1})["in"]
    one, other = (io.Split(SHARES, key)["train"] for io in (whole, sample))
    with pytest.raises(ValueError, match="mix the sources first"):
        tl.mix([one, other], [1, 1])
    assert tl.mix([one, one.Split(SHARES, key)["train"]], [1, 1]).NumRows()


@pytest.mark.parametrize("key", [None, "id"])
@pytest.mark.parametrize("side", SHARES)
def test_splitting_a_written_split_again_needs_another_seed(tmp_path, key, side):
    tl.write(
        write_rows(tmp_path / "in", "gzip").Split(SHARES, key)[side], tmp_path / "out", "parquet"
    )
    written = tl.open(tmp_path / "out")
    for shares in SHARES, {"train": 1, "eval": 1}:
        with pytest.raises(ValueError, match="another seed, such as seed=1"):
            written.Split(shares, key)
    assert hold_out(written, key, seed=1)


def test_all_written_sides_together_split_as_before(tmp_path):
    splits = open_table(tmp_path / "in", user=range(50_000)).Split(SHARES, "user")
    for name, folder in ("train", "a"), ("eval", "b"):
        tl.write(splits[name], tmp_path / folder, "parquet")
    assert hold_out(tl.open([tmp_path / "a", tmp_path / "b"]), "user") == ids(splits["eval"])


def test_a_few_rows_may_leave_a_split_empty(tmp_path):
    splits = open_table(tmp_path / "rows", user=[7, 7]).Split(SHARES, "user")
    assert sorted(side.NumRows() for side in splits.values()) == [0, 2]


def test_the_seed_matters_and_the_order_of_names_does_not(tmp_path):
    io = write_rows(tmp_path, "parquet")
    first = ids(io.Split(SHARES)["eval"])
    assert first == ids(io.Split({"eval": 1, "train": 4})["eval"])
    assert first != ids(io.Split(SHARES, seed=1)["eval"])
    dear = io.Filter(pc.field("id") > 99).Split(SHARES)["eval"]
    assert ids(dear) == [i for i in first if i > 99]


def test_a_split_of_a_split_has_its_own_shares(tmp_path):
    train = write_rows(tmp_path, "parquet").Split(SHARES, "id")["train"]
    assert 70 <= train.Split(SHARES, "id")["eval"].NumRows() <= 122


def test_bad_splits_fail_at_the_call(tmp_path):
    io = write_rows(tmp_path, "tfrecord")
    with pytest.raises(tl.SchemaError, match='unknown column "user"'):
        io.Split(SHARES, key="user")
    for share in 0, -1, float("nan"), "1":
        with pytest.raises(ValueError, match="positive number"):
            io.Split({"a": 1, "b": share})
    with pytest.raises(TypeError, match="dict of shares"):
        io.Split([0.8, 0.2])
