"""Folders outside a filter play no part, whatever happens to them."""

import pickle
import shutil

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl

from support.records import example, schema_of, write_tfrecord

DATE, ID = pc.field("date"), pc.field("id")
SCHEMA = schema_of({"id": "INT", "date": "BYTES"})
FORMATS = ["parquet", "csv", "tfrecord"]
WANTED = (DATE >= "2024-01-02") & (DATE <= "2024-01-03") & (ID != 20)
ROWS = list(range(21, 40))


def write_day(root, day, format, name="part", **columns):
    path = root / f"date=2024-01-{day:02}" / f"{name}.{format}"
    path.parent.mkdir(parents=True, exist_ok=True)
    table = pa.table({"id": range(10 * day, 10 * day + 10), **columns})
    if format == "tfrecord":
        write_tfrecord(path, [example(**row) for row in table.to_pylist()])
    else:
        (pq.write_table if format == "parquet" else pyarrow.csv.write_csv)(table, path)
    return path


def open_days(root, format, predicate=WANTED):
    return tl.open(root, SCHEMA if format == "tfrecord" else None).Filter(predicate)


def ids(io):
    return sorted(flat(io.RecordBatches()))


def flat(batches):
    return [value for batch in batches for value in batch["id"].flatten().to_pylist()]


def cut(path):
    path.write_bytes(path.read_bytes()[:-9] + b'"')


def mark_unfinished(path):
    (path.parent / "_tfxio_unfinished").touch()


CHANGES = {
    "added": lambda root, day, format: write_day(root, day, format),
    "cut": lambda root, day, format: cut(write_day(root, day, format)),
    "empty": lambda root, day, format: write_day(root, day, format).write_bytes(b""),
    "zeros": lambda root, day, format: write_day(root, day, format).write_bytes(bytes(2**21)),
    "unfinished": lambda root, day, format: mark_unfinished(write_day(root, day, format)),
    "a gap": lambda root, day, format: write_day(root, day, format, "part-00001-of-00003"),
    "a draft": lambda root, day, format: (path := write_day(root, day, format)).rename(
        f"{path}.tmp"
    ),
    "another type": lambda root, day, format: write_day(root, day, format, id=["a"] * 10),
    "a new column": lambda root, day, format: write_day(root, day, format, new=range(10)),
    "deleted": lambda root, day, format: shutil.rmtree(root / "date=2024-01-01"),
}


@pytest.mark.slow
@pytest.mark.parametrize("day", [0, 9])
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("format", FORMATS)
def test_another_day_changes_no_row_column_or_position(tmp_path, format, change, day):
    root = tmp_path / "days"
    for each in 1, 2, 3, 4:
        write_day(root, each, format)
    tl.open(root).SaveRowCounts()
    before = open_days(root, format)
    loader = before.Project(["id"]).Loader(batch_size=4, shuffle_seed=1)
    batches = iter(loader)
    next(batches), next(batches)
    state = loader.state_dict()
    rest = [batch["id"] for batch in batches]

    CHANGES[change](root, day, format)
    after = pickle.loads(pickle.dumps(open_days(root, format)))
    assert (ids(after), after.ArrowSchema()) == (ROWS, before.ArrowSchema())
    resumed = after.Project(["id"]).Loader(batch_size=4)
    resumed.load_state_dict(state)
    assert repr([batch["id"] for batch in resumed]) == repr(rest)


@pytest.mark.parametrize("change", ["cut", "unfinished", "a gap", "a draft"])
@pytest.mark.parametrize("format", FORMATS)
def test_a_fault_in_a_day_that_is_read_is_an_error(tmp_path, format, change):
    write_day(tmp_path, 1, format), write_day(tmp_path, 2, format)
    CHANGES[change](tmp_path, 3, format)
    with pytest.raises(tl.DataError, match="date=2024-01-03"):
        ids(open_days(tmp_path, format))
    with pytest.raises(tl.DataError, match="date=2024-01-03"):
        ids(tl.open(tmp_path))


def test_a_counted_day_that_is_read_must_not_be_gone(tmp_path):
    root = tmp_path / "days"
    for day in 1, 2, 3:
        write_day(root, day, "csv")
    tl.open(root).SaveRowCounts()
    shutil.rmtree(root / "date=2024-01-03")
    with pytest.raises(tl.DataError, match="date=2024-01-03"):
        ids(open_days(root, "csv"))


@pytest.mark.parametrize("padding", [0, 2**18])
@pytest.mark.parametrize("format", FORMATS)
def test_a_rows_own_value_wins_over_its_folders(tmp_path, format, padding):
    noise = [letter * padding for letter in "abcdefghij"]
    write_day(tmp_path, 2, format)
    write_day(tmp_path, 5, format, date=["2024-01-05x"] * 9 + ["2024-01-02x"], noise=noise)
    assert ids(open_days(tmp_path, format)) == [*range(21, 30), 59]


@pytest.mark.parametrize("format", FORMATS)
def test_a_filter_that_matches_no_folder_gives_no_rows(tmp_path, format):
    write_day(tmp_path, 7, format)
    cut(write_day(tmp_path, 8, format))
    io = open_days(tmp_path, format)
    assert (io.NumRows(), io.ArrowSchema().names) == (0, ["id", "date"])


def test_a_column_of_other_days_stays_where_it_is_used(tmp_path):
    write_day(tmp_path, 1, "parquet", new=range(10))
    write_day(tmp_path, 2, "parquet")
    io, second = tl.open(tmp_path), DATE == "2024-01-02"
    assert ids(io.Filter(second & pc.field("new").is_null())) == list(range(20, 30))
    filled = io.WithTensors({"new": tl.dense("new", default=-1)}).Filter(second)
    assert next(filled.NumpyBatches())["new"].ravel().tolist() == [-1] * 10


def test_a_key_has_the_type_that_all_folders_give_it(tmp_path):
    for key in "7", "x":
        (tmp_path / f"key={key}").mkdir()
        pq.write_table(pa.table({"id": [1]}), tmp_path / f"key={key}" / "a.parquet")
    table = tl.open(tmp_path).Filter(pc.field("key") == "7").ToTable()
    assert table["key"].to_pylist() == [[b"7"]]


@pytest.mark.parametrize("day", [0, 9])
def test_splits_in_another_day_play_no_part(tmp_path, day):
    write_day(tmp_path, 2, "csv"), write_day(tmp_path, 3, "csv")
    write_day(tmp_path, day, "csv", "train"), write_day(tmp_path, day, "csv", "test")
    assert ids(open_days(tmp_path, "csv")) == ROWS
    with pytest.raises(ValueError, match="splits test, train"):
        ids(tl.open(tmp_path))


@pytest.mark.parametrize("name", ["{}.csv", "{0}/date={0}/a.csv"])
def test_splits_above_the_days_are_refused_at_once(tmp_path, name):
    write_day(tmp_path, 2, "csv")
    for path in (tmp_path / name.format(split) for split in ("train", "test")):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("id\n1\n")
    with pytest.raises(ValueError, match="splits test, train"):
        tl.open(tmp_path)
