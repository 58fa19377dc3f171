"""An expression means what it does to pyarrow on a Parquet file, in every format."""

import pickle

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl

from support.records import example, frame, ids

TABLE = pa.table(
    {
        "a": [i % 3 for i in range(12)],
        "b\nc": [i % 4 for i in range(12)],
        "id": range(12),
        "x": ["p", "q"] * 6,
        "y": ["r", "s", "t"] * 4,
    }
)
X, Y = pc.field("x"), pc.field("y")
FILTERS = {
    "number": pc.field(2) > 6,
    "name, then number": (pc.field("id") > 3) & (pc.field(0) == 1),
    "numbers": (pc.field(4) == "s") | (pc.field(1) == 0) | (pc.field("y") == "t"),
    "number in a long set": pc.field(2).isin(range(5, 99)),
    "line break": pc.field("b\nc") == 1,
    "join": pc.binary_join_element_wise(X, Y, "-") == "p-s",
    "join, then name": (pc.binary_join_element_wise(X, "z", "") == "pz") & (pc.field("a") > 0),
    "join a list": pc.binary_join(pc.split_pattern(Y, "s"), "+") == "+",
    "no number": (X != "FieldPath(9)") & (Y == "r"),
}


@pytest.fixture(params=["parquet", "csv", "tfrecord"])
def io(request, tmp_path):
    path = tmp_path / f"rows.{request.param}"
    if request.param == "parquet":
        pq.write_table(TABLE, path, row_group_size=3)
    elif request.param == "csv":
        pyarrow.csv.write_csv(TABLE, path)
    else:
        path.write_bytes(b"".join(frame(example(**row)) for row in TABLE.to_pylist()))
    return tl.open(path)


@pytest.mark.parametrize("name", FILTERS)
def test_a_filter_keeps_the_rows_that_pyarrow_does(io, name):
    expected = TABLE.filter(FILTERS[name])["id"].to_pylist()
    filtered = io.Filter(FILTERS[name])
    assert ids(pickle.loads(pickle.dumps(filtered))) == ids(filtered) == expected
    assert filtered.NumRows() == len(expected)


def test_joined_strings_make_a_column(io):
    joined = io.WithColumns({"xy": pc.binary_join_element_wise(X, pc.field(4), "-")})
    assert joined.ToTable(2)["xy"].to_pylist() == [[b"p-r"], [b"q-s"]]


def test_a_number_past_the_columns_is_an_error(io):
    with pytest.raises(tl.SchemaError, match="no column number 5"):
        io.Filter((pc.field("id") > 0) & (pc.field(5) > 0))


def test_numbers_reach_into_a_struct(tmp_path):
    users = pa.StructArray.from_arrays([[0] * 4, range(4)], ["n", "age"])
    pq.write_table(pa.table({"id": range(4), "user": users}), tmp_path / "f")
    for path in (1, 1), ("user", 1), (1, "age"):
        filtered = tl.open(tmp_path).Filter(pc.field(*path) > 1)
        assert ids(filtered) == [2, 3] and filtered.NumRows() == 2
