"""An adapter takes one request as a dict, or columns of several."""

import datetime
import decimal
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl

from support.records import parse_schema

TABLE = pa.table(
    {
        "fare": pa.array([1.0], pa.float32()),
        "miles": [1],
        "name": ["a"],
        "tags": [["a"]],
        "grid": [[[1]]],
        "paid": [True],
        "day": [datetime.date(2020, 1, 1)],
        "at": pa.array([0], pa.timestamp("s")),
        "price": pa.array([decimal.Decimal(1)], pa.decimal128(30, 2)),
        "user": [{"age": 1, "likes": ["a"]}],
        "items": [[{"cost": 1}]],
        "counts": pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int64())),
    }
)
DEFAULTS = {
    "fare": tl.dense("fare", default=-1.0),
    "miles": tl.dense("miles", default=-1),
    "name": tl.dense("name", default="?"),
    "user.age": tl.dense("user.age", default=-1),
}


def to_lists(tensors):
    return {n: t.to_list() if hasattr(t, "to_list") else t.tolist() for n, t in tensors.items()}


def convert(request, *names):
    adapter = tl.open(TABLE).WithTensors(DEFAULTS).Project(names).TensorAdapter()
    return list(to_lists(adapter.ToNumpy(request)).values())


@pytest.mark.parametrize(
    ("request_", "fare", "tags"),
    [
        ({"fare": [1.5], "tags": ["a", b"b"]}, [[1.5]], [[b"a", b"b"]]),
        ({"fare": 1.5, "tags": "ab"}, [[1.5]], [[b"ab"]]),
        ({"fare": None, "tags": ("a", "b")}, [[-1]], [[b"a", b"b"]]),
        ({"fare": [None], "tags": ["a", "b"]}, [[-1]], [[b"a", b"b"]]),
        ({"fare": [], "tags": []}, [[-1]], [[]]),
        ({}, [[-1]], [[]]),
        ({"fare": 2, "other": [object()] * 3, "miles": "far"}, [[2]], [[]]),
        ({"fare": np.float32(1.5), "tags": np.array(["a", "b"])}, [[1.5]], [[b"a", b"b"]]),
        ({"fare": np.array(1.5), "tags": [np.str_("é")]}, [[1.5]], [["é".encode()]]),
        ({"fare": [1.5], "tags": [["a", "b"]]}, [[1.5]], [[b"a", b"b"]]),
        ({"tags": [None, [], ["a"]]}, [[-1]] * 3, [[], [], [b"a"]]),
        ({"fare": [1.5, None], "tags": ["a", "b"]}, [[1.5], [-1]], [[b"a"], [b"b"]]),
        ({"fare": np.array([[1], [2]]), "tags": None}, [[1], [2]], [[], []]),
    ],
)
def test_a_dict_is_one_row_unless_it_is_sure_to_be_columns(request_, fare, tags):
    assert convert(request_, "fare", "tags") == [fare, tags]


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("miles", 2.0, [[2]]),
        ("miles", np.uint8(3), [[3]]),
        ("miles", -(2**63), [[-(2**63)]]),
        ("fare", float("inf"), [[float("inf")]]),
        ("fare", 3.4028235e38, [[3.4028234663852886e38]]),
        ("paid", [True, np.False_, 1], [[1], [0], [1]]),
        ("day", datetime.date(1970, 1, 3), [[2]]),
        ("day", np.array(["1970-01-04"], "datetime64[ns]"), [[3]]),
        ("day", 5, [[5]]),
        ("at", datetime.datetime(1970, 1, 1, 0, 1), [[60]]),
        ("price", decimal.Decimal("1.25"), [[1.25]]),
        ("grid", [[1, 2], [3]], [[[1, 2], [3]]]),
        ("grid", np.ones((2, 1, 1), int), [[[1]], [[1]]]),
    ],
)
def test_values_take_their_column_s_type(name, value, expected):
    assert convert({name: value}, name) == [expected]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("miles", 1.5),
        ("miles", np.array([1.5])),
        ("miles", float("nan")),
        ("miles", "1"),
        ("miles", 2**63),
        ("miles", datetime.date(2020, 1, 1)),
        ("miles", np.timedelta64(1, "s")),
        ("miles", {"a": 1}),
        ("fare", "1.5"),
        ("fare", 1e39),
        ("fare", 10**400),
        ("fare", 1j),
        ("name", 1),
        ("name", "\ud800"),
        ("tags", ["a", 1]),
        ("tags", {"a"}),
        ("tags", [[["a"]]]),
        ("grid", [1, 2]),
        ("paid", 2),
        ("day", datetime.datetime(2020, 1, 1, 12)),
        ("day", "2020-01-01"),
        ("at", datetime.datetime(2020, 1, 1, microsecond=1)),
        ("at", datetime.timedelta(1)),
        ("price", decimal.Decimal("1.255")),
        ("user.age", 1.5),
        ("items.cost", [1, 2]),
    ],
    ids=lambda value: f"{value!a:.20}",
)
def test_no_value_changes_unnoticed(name, value):
    with pytest.raises(tl.DataError, match=f'feature "{name}"') as caught:
        convert({name: value}, name)
    assert caught.value.feature == name


def test_errors_name_the_row_and_the_feature():
    with pytest.raises(tl.DataError, match=r'row 1: feature "miles" has the float 1\.5, which'):
        convert({"miles": [1, 1.5]}, "miles")
    with pytest.raises(tl.DataError, match='feature "miles" has 2 values'):
        convert({"miles": [1, 2], "tags": ["a"]}, "miles", "tags")
    with pytest.raises(tl.DataError, match='"name" has one value, but "miles" has 2'):
        convert({"miles": [1, 2], "name": "a"}, "miles", "name")
    with pytest.raises(tl.DataError, match='feature "paid" is missing'):
        convert({"paid": []}, "paid")
    with pytest.raises(tl.DataError, match=r'"user\.age" is given twice'):
        convert({"user": {"age": 1}, "user.age": 2}, "user.age")


@pytest.mark.parametrize(
    "request_",
    [
        {"user": {"age": 7, "likes": ["a", "b"], "other": 1}},
        {"user.age": [7], "user": {"likes": ["a", "b"]}},
        {"user": [{"age": 7, "likes": ["a", "b"]}]},
    ],
)
def test_a_struct_s_fields_are_nested_or_dotted(request_):
    assert convert(request_, "user.age", "user.likes") == [[[7]], [[[b"a", b"b"]]]]


def test_lists_of_structs_and_maps():
    assert convert({"user": [{"age": 1}, None]}, "user.age") == [[[1], [-1]]]
    assert convert({"items": [{"cost": 1}, {"cost": 2}]}, "items.cost") == [[[[1], [2]]]]
    assert convert({"counts": {"a": 1, "b": 2}}, "counts.value") == [[[[1], [2]]]]
    both = {"counts": {"a": 1, "b": 2}, "tags": ["a", "b"]}
    assert convert(both, "counts.value", "tags") == [[[[1], [2]]], [[b"a", b"b"]]]


def test_one_list_of_nested_values_beside_single_ones_is_a_row():
    assert convert({"miles": [1], "grid": [[1, 2]]}, "miles", "grid") == [[[1]], [[[1, 2]]]]


def test_a_column_with_a_longer_tensor_does_not_make_rows():
    schema = pa.schema([("x", pa.list_(pa.int8()))])
    adapter = tl.TensorAdapter(schema, {"pair": tl.dense("x", [2])})
    pair = pickle.loads(pickle.dumps(adapter)).ToNumpy({"x": [1, 2]})["pair"]
    assert (pair.tolist(), pair.dtype, pair.flags.writeable) == ([[1, 2]], np.int8, True)
    with pytest.raises(tl.DataError, match="128, which does not fit int8"):
        adapter.ToNumpy({"x": [1, 128]})


def test_dates_count_in_the_files_unit_under_a_schema(tmp_path):
    pq.write_table(TABLE, tmp_path / "f")
    io = tl.open(tmp_path, parse_schema('feature { name: "day" type: INT }'))
    tensors = io.TensorAdapter().ToNumpy({"day": datetime.date(1970, 1, 3)})
    assert tensors["day"].values.tolist() == [2]


def test_sequence_features():
    steps = pa.struct([("x", pa.large_list(pa.large_list(pa.int64())))])
    adapter = tl.TensorAdapter(
        pa.schema([("##SEQUENCE##", steps)]), {"x": tl.ragged(["##SEQUENCE##", "x"])}
    )
    assert adapter.ToNumpy({"##SEQUENCE##.x": [[1], [2, 3]]})["x"].to_list() == [[[1], [2, 3]]]
    assert adapter.ToNumpy({})["x"].to_list() == [[]]
