import pickle
import traceback

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl

from support.features import read_all, to_plain_batch
from support.images import encode, make_picture

ROWS = pa.table({"id": range(5), "text": [*"abcd", "e\0"], "tags": [[1, 2], [], None, [3], [4]]})


def test_results_are_stacked_in_their_own_dtypes():
    def function(row, rng):
        (id,) = row["id"]
        values = {"half": np.full(2, id, np.float16), "odd": bool(id % 2)}
        return {**values, "words": [row["text"][0], "é"], "sum": int(row["tags"].sum())}

    found = read_all(tl.open(ROWS).Map(function))
    assert {name: (tensor.dtype.name, tensor.shape) for name, tensor in found.items()} == {
        **{"half": ("float16", (5, 2)), "odd": ("bool", (5,))},
        **{"sum": ("int64", (5,)), "words": ("object", (5, 2))},
    }
    assert found["sum"].tolist() == [3, 0, 0, 3, 4]
    assert found["words"][4].tolist() == [b"e\0", "é".encode()]


def test_every_kind_of_tensor_passes_through():
    tensors = {
        "sparse": tl.sparse("tags"),
        "ragged": tl.ragged("tags"),
        "stack": tl.stack([tl.ragged("tags"), tl.ragged("id")]),
        "nested": tl.ragged("nested"),
    }
    nested = pa.array([[[["a"], []], []], [], [[["b", "c"]]], [[]], [[["d"]], [["e"]]]])
    io = tl.open(ROWS.append_column("nested", nested)).WithTensors(tensors)
    assert to_plain_batch(read_all(io.Map(lambda row, _: row))) == to_plain_batch(read_all(io))


def test_a_ragged_tensor_may_be_padded_grown_or_made():
    def change(row, rng):
        ids = row["ids"]
        return {
            "ids": np.resize(ids, 2),
            "grown": np.append(row["grown"], 0),
            "new": tl.RaggedValue(ids * 2, None),
        }

    io = tl.open(pa.table({"ids": [[1, 2], [3], [4, 5, 6]]}))
    io = io.WithTensors({name: tl.ragged("ids") for name in ("ids", "grown")})
    batch = read_all(io.Map(change))
    assert batch["ids"].tolist() == [[1, 2], [3, 3], [4, 5]]
    assert [part.tolist() for part in batch["grown"]] == [[1, 2, 0, 3, 0, 4, 5, 6, 0], [0, 3, 5, 9]]
    assert [part.tolist() for part in batch["new"]] == [[2, 4, 6, 8, 10, 12], [0, 2, 3, 6]]
    with pytest.raises(ValueError, match="must rise from 0 to its 3 values"):
        read_all(io.Map(lambda row, _: {"bad": tl.RaggedValue(np.arange(3), [0, 9])}))


def test_maps_and_projections_follow_each_other():
    io = tl.open(ROWS).Map(lambda row, _: {"a": row["id"] + 1, "b": 0})
    io = io.Project(["a"]).Map(lambda row, _: {"c": row["a"][0] * len(row), "d": 1})
    io = pickle.loads(pickle.dumps(io.Filter(pc.field("id") > 2)))
    features, label = next(iter(io.Loader(batch_size=9, shuffle=False, label_key="d")))
    assert (features["c"].tolist(), label.tolist()) == ([4, 5], [1, 1])
    with pytest.raises(tl.SchemaError, match='unknown tensor "a"'):
        io.Project(["a"])


def test_the_function_is_tried_once_for_all_outputs_and_projections():
    ids = []

    def function(row, rng):
        ids.append(int(row["id"][0]))
        return {"a": np.zeros(row["id"][0]), "b": 0, "c": 0}

    io = tl.open(ROWS).Map(function)
    io.Loader()
    io.NumpyBatches()
    projected = io.Project(["c", "b"]).Project(["c"])
    projected.Rows()
    assert ids == [0]
    assert list(read_all(projected)) == ["c"]
    assert read_all(io.Filter(pc.field("id") == 3))["a"].shape == (1, 3)  # other rows, a new trial


def test_it_gets_images_of_any_size_and_may_change_them():
    def function(row, rng):
        row["x"][0, 0] = 7
        return {"x": row["x"][:4, :4]}

    io = tl.open(pa.table({"x": [encode(make_picture(side, side)) for side in (5, 9)]}))
    found = read_all(io.WithTensors({"x": tl.image("x")}).Map(function))["x"]
    assert (found.shape, found[1, 0, 0, 0]) == ((2, 4, 4, 3), 7)


@pytest.mark.parametrize("framework", ["tensorflow", "torch", "jax"])
def test_every_framework_takes_the_results(framework):
    pytest.importorskip(framework)
    io = tl.open(ROWS).Map(lambda row, _: {"x": np.float32(row["id"][0]), "tags": row["tags"] * 2})
    batches = (
        io.TFDataset()
        if framework == "tensorflow"
        else io.Loader(framework=framework, shuffle=False)
    )
    (batch,) = batches
    assert np.asarray(batch["x"]).tolist() == [0, 1, 2, 3, 4]
    assert batch["tags"].to_list() == [[2, 4], [], [], [6], [8]]


@pytest.mark.parametrize("error", [ZeroDivisionError("no luck"), KeyError("k"), StopIteration()])
def test_an_exception_keeps_its_traceback_and_gains_the_origin(error, tmp_path):
    def unlucky_function(row, rng):
        if row["id"] == 3:
            raise error
        return row

    pq.write_table(ROWS, tmp_path / "a.parquet")
    kind = RuntimeError if isinstance(error, StopIteration) else type(error)
    with pytest.raises(kind) as caught:
        list(tl.open(tmp_path).Map(unlucky_function).Loader(batch_size=2))
    assert "unlucky_function" in "".join(traceback.format_exception(caught.value))
    assert "a.parquet, record 3" in str([caught.value, getattr(caught.value, "__notes__", "")])


@pytest.mark.parametrize(
    ("later", "message"),
    [
        ({"a": [1, 2]}, r'record 3: Map gave "a" as dense int64 \[2\], not dense int64 \[1\]'),
        ({"a": [0.5]}, "record 3: .* as dense float64"),
        ({"b": [1]}, r"record 3: Map gave the tensors \['b'\]"),
        ({"a": None}, "a number, a string or an array.*record 3"),
        (None, "must return a dict.*use Filter"),
    ],
)
def test_a_row_that_is_unlike_the_first_is_an_error(later, message):
    io = tl.open(ROWS).Map(lambda row, _: later if row["id"] == 3 else {"a": [1]})
    with pytest.raises((tl.DataError, TypeError), match=message):
        list(io.NumpyBatches(batch_size=2))


def test_what_would_skip_the_function_is_refused():
    io = tl.open(ROWS).Map(lambda row, _: row)
    for call in io.TensorAdapter, io.DecodeFunction, lambda: io.WithTensors({}):
        with pytest.raises(tl.SchemaError, match="cannot follow Map"):
            call()
    with pytest.raises(tl.SchemaError, match="call Map on the mix"):
        tl.mix([io, io], [1, 1])
    mixed = tl.mix([tl.open(ROWS)] * 2, [1, 1]).Map(lambda row, _: {"a": row["id"][0]})
    assert read_all(mixed.Filter(pc.field("id") == 4))["a"].tolist() == [4, 4]
