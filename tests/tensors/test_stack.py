import numpy as np
import pyarrow as pa
import pytest

import tfxio_lite as tl
from tfxio_lite import ops

from support.features import make, open_columns, read_all


@pytest.mark.parametrize("dtype", ["bool", "int16", "float32", "int64"])
@pytest.mark.parametrize("rows", [1, 32, 77])
def test_dense_tensors_are_flattened_side_by_side(dtype, rows):
    values = np.arange(rows * 6).reshape(rows, 6) % 7
    members = ["a", tl.dense("b", [2, 2]), tl.padded("c", 2, fill=1)]
    columns = {"a": values[:, 0], "b": list(values[:, 1:5]), "c": list(values[:, 5:])}
    expected = np.column_stack([values, np.ones(rows)]).astype(dtype)
    np.testing.assert_array_equal(
        make(tl.stack(members, dtype=dtype), **columns), expected, strict=True
    )


def test_strings_are_stacked_too():
    tensor = tl.stack([tl.dense("a", default="-"), tl.stack([tl.dense("b", [2])])])
    found = make(tensor, a=["x", None], b=[["p", ""], ["q", "rs"]])
    assert found.tolist() == [[b"x", b"p", b""], [b"-", b"q", b"rs"]]


@pytest.mark.parametrize("splits", ["int32", "int64"])
def test_ragged_tensors_follow_each_other(splits):
    tensor = tl.stack([tl.ragged(name, row_splits_dtype=splits) for name in "ab"])
    found = make(tensor, a=[[1, 2], None, [3]], b=[4, 5, None])
    assert found.to_list() == [[1, 2], [], [3], [4], [5], []]
    assert found.row_splits.dtype == splits


def test_a_ragged_stack_of_full_batches_has_a_static_shape():
    pytest.importorskip("tensorflow")
    io = open_columns({"t": tl.stack([tl.ragged("a"), tl.ragged("b")])}, a=[1, 2], b=[3, 4])
    (batch,) = io.TFDataset(batch_size=2, drop_final_batch=True)
    assert batch["t"].shape[0] == 4
    assert batch["t"].to_list() == [[1], [2], [3], [4]]


def test_its_columns_give_no_tensors_of_their_own():
    io = tl.open(pa.table({"a": [1], "s": [{"b": 2, "c": 3}], "label": [4]}))
    io = io.WithTensors({"t": tl.stack(["a", "s.b"])})
    assert list(io.TensorRepresentations()) == ["s.c", "label", "t"]
    assert read_all(io.Project(["t"]))["t"].tolist() == [[1, 2]]


def test_an_error_names_the_members_feature_and_record():
    io = open_columns({"t": tl.stack(["a", "b"])}, a=[1, 2], b=[1, None])
    with pytest.raises(tl.DataError, match='record 1: tensor "t": feature "b" is missing'):
        read_all(io)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ([], "list is empty"),
        (["a", tl.ragged("b")], "either dense .* or ragged"),
        ([tl.sparse("a")], "'a' is sparse"),
        ([tl.padded("a")], "fixed length"),
        ([tl.padded("a", 2, mask="m")], "no mask"),
        ([tl.dense("a", dtype="int8"), tl.dense("a", dtype="bool")], "int8 and bool"),
        (["a", tl.dense("a", ops=[ops.log1p()])], '"a" gives int64 and "a" gives float32. Pass'),
        ([tl.ragged("nested")], "one list for each row"),
    ],
)
def test_what_cannot_be_stacked_fails_at_the_call(members, message):
    with pytest.raises(tl.SchemaError, match=message):
        open_columns({"t": tl.stack(members)}, a=[1], b=[1], nested=[[[1]]])
