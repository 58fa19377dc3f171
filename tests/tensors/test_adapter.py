import pickle

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf

from tfxio_lite import (
    DataError,
    RaggedValue,
    SchemaError,
    SparseValue,
    TensorAdapter,
    TensorAdapterConfig,
    dense,
    ragged,
    sparse,
)

INTS = pa.large_list(pa.int64())
OUTPUTS = {
    "numpy": lambda adapter, batch: adapter.ToNumpy(batch),
    "eager": lambda adapter, batch: adapter.ToBatchTensors(batch, True),
    "values": lambda adapter, batch: adapter.ToBatchTensors(batch, False),
}


def batch_of(columns, lists=pa.large_list):
    def retyped(type_):
        if pa.types.is_list(type_):
            return lists(retyped(type_.value_type))
        if pa.types.is_struct(type_):
            return pa.struct([(field.name, retyped(field.type)) for field in type_])
        return {pa.float64(): pa.float32(), pa.binary(): pa.large_binary()}.get(type_, type_)

    return pa.record_batch(
        {name: pa.array(rows, retyped(pa.infer_type(rows))) for name, rows in columns.items()}
    )


def plain(tensor):
    """Nested lists, or (indices, values, dense shape) for a sparse tensor."""
    if hasattr(tensor, "dense_shape"):
        return plain(tensor.indices), plain(tensor.values), plain(tensor.dense_shape)
    return tensor.to_list() if hasattr(tensor, "to_list") else np.asarray(tensor).tolist()


def convert(batch, tensor, output="numpy"):
    return OUTPUTS[output](TensorAdapter(batch.schema, {"t": tensor}), batch)["t"]


# name: (columns, representation, tensor, TypeSpec)
CASES = {
    "dense scalar": (
        {"x": [[1], [2], [3]]},
        dense("x", []),
        [1, 2, 3],
        tf.TensorSpec([None], "int64"),
    ),
    "dense matrix": (
        {"x": [[1.0, 2.0, 3.0, 4.0], [5.0, 6.0, 7.0, 8.5]]},
        dense("x", [2, 2]),
        [[[1, 2], [3, 4]], [[5, 6], [7, 8.5]]],
        tf.TensorSpec([None, 2, 2], "float32"),
    ),
    "dense from nested lists": (
        {"x": [[[1], [2]], None, [[3], [4]]]},
        dense("x", [2, 1], default=0),
        [[[1], [2]], [[0], [0]], [[3], [4]]],
        tf.TensorSpec([None, 2, 1], "int64"),
    ),
    "dense bytes": (
        {"x": [[b"a\0", b""], [b"\xff", b"bc"]]},
        dense("x", [2]),
        [[b"a\0", b""], [b"\xff", b"bc"]],
        tf.TensorSpec([None, 2], "string"),
    ),
    "dense filled with a number": (
        {"x": [None, [1.5, 2.5], None]},
        dense("x", [2], default=-1),
        [[-1, -1], [1.5, 2.5], [-1, -1]],
        tf.TensorSpec([None, 2], "float32"),
    ),
    "dense filled with text": (
        {"x": [[b"a"], None, [b"b"]]},
        dense("x", default="?"),
        [[b"a"], [b"?"], [b"b"]],
        tf.TensorSpec([None, 1], "string"),
    ),
    "dense from a plain column": (
        {"x": [4, None, 6]},
        dense("x", default=0),
        [[4], [0], [6]],
        tf.TensorSpec([None, 1], "int64"),
    ),
    "varlen": (
        {"x": [[b"a", b"b"], None, [], [b"c"]]},
        sparse("x"),
        ([[0, 0], [0, 1], [3, 0]], [b"a", b"b", b"c"], [4, 2]),
        tf.SparseTensorSpec([None, None], "string"),
    ),
    "sparse is sorted": (
        {
            "x": [[b"a", b"b", b"c"], None, [b"d"]],
            "i": [[2, 0, 2], [], [1]],
            "j": [[4, 3, 0], None, [1]],
        },
        sparse("x", ["i", "j"], [3, 5]),
        ([[0, 0, 3], [0, 2, 0], [0, 2, 4], [2, 1, 1]], [b"b", b"c", b"a", b"d"], [3, 3, 5]),
        tf.SparseTensorSpec([None, 3, 5], "string"),
    ),
    "sparse declared sorted is left alone": (
        {"x": [[0.5, 1.5], [2.5]], "i": [[2, 0], [1]]},
        sparse("x", "i", [3], already_sorted=True),
        ([[0, 2], [0, 0], [1, 1]], [0.5, 1.5, 2.5], [2, 3]),
        tf.SparseTensorSpec([None, 3], "float32"),
    ),
    "ragged": (
        {"x": [[1, 2], None, [], [3]]},
        ragged("x"),
        [[1, 2], [], [], [3]],
        tf.RaggedTensorSpec([None, None], "int64", 1),
    ),
    "ragged with int32 splits": (
        {"x": [[[b"a"], None], None, [[], [b"b", b"c"]]]},
        ragged("x", row_splits_dtype="int32"),
        [[[b"a"], []], [], [[], [b"b", b"c"]]],
        tf.RaggedTensorSpec([None, None, None], "string", 2, tf.int32),
    ),
    "ragged below a struct": (
        {"s": [{"x": [[1], [2, 3]]}, None, {"x": None}, {"x": [[4]]}]},
        ragged(["s", "x"]),
        [[[1], [2, 3]], [], [], [[4]]],
        tf.RaggedTensorSpec([None, None, None], "int64", 2),
    ),
    "ragged below lists of structs": (
        {"s": [[{"t": [{"x": [1, 2]}, {"x": None}]}, {"t": None}], None, [{"t": [{"x": [3]}]}]]},
        ragged(["s", "t", "x"]),
        [[[[1, 2], []], []], [], [[[3]]]],
        tf.RaggedTensorSpec([None] * 4, "int64", 3),
    ),
    "row lengths": (
        {"x": [[1, 2, 3], None, [4]], "n": [[2, 0, 1], None, [1]]},
        ragged("x", ["n"]),
        [[[1, 2], [], [3]], [], [[4]]],
        tf.RaggedTensorSpec([None] * 3, "int64", 2),
    ),
    "two row lengths": (
        {"x": [[1, 2, 3], [4]], "m": [[1, 2], [1]], "n": [[2, 0, 1], [1]]},
        ragged("x", ["m", "n"], row_splits_dtype=tf.int32),
        [[[[1, 2]], [[], [3]]], [[[4]]]],
        tf.RaggedTensorSpec([None] * 4, "int64", 3, tf.int32),
    ),
    "row lengths below a struct": (
        {"s": [{"x": [[1, 2], [3]], "n": [[1, 1], [1]]}, {"x": [[4]], "n": [[0, 1]]}]},
        ragged(["s", "x"], ["n"]),
        [[[[1], [2]], [[3]]], [[[], [4]]]],
        tf.RaggedTensorSpec([None] * 4, "int64", 3),
    ),
    "uniform inside row lengths": (
        {"x": [[b"a", b"b", b"c", b"d"], [b"e", b"f"]], "n": [[0, 2], [1]]},
        ragged("x", ["n", 2]),
        [[[], [[b"a", b"b"], [b"c", b"d"]]], [[[b"e", b"f"]]]],
        tf.RaggedTensorSpec([None, None, None, 2], "string", 2),
    ),
    "uniform outside row lengths": (
        {"x": [[1, 2, 3], [4]], "n": [[2, 1], [0, 1]]},
        ragged("x", [2, "n"]),
        [[[[1, 2], [3]]], [[[], [4]]]],
        tf.RaggedTensorSpec([None] * 4, "int64", 3),
    ),
}
each_case = pytest.mark.parametrize("columns, tensor, expected, spec", CASES.values(), ids=CASES)
each_output = pytest.mark.parametrize("output", OUTPUTS)


@each_case
@each_output
@pytest.mark.parametrize("lists", [pa.list_, pa.large_list])
def test_fresh_and_sliced_batches_give_the_tensor(columns, tensor, expected, spec, output, lists):
    batch = batch_of(columns, lists)
    padded = batch_of({name: rows[::-1] + rows + rows for name, rows in columns.items()}, lists)
    adapter = TensorAdapter(batch.schema, {"t": tensor})
    for each in batch, padded.slice(len(batch), len(batch)):
        assert plain(OUTPUTS[output](adapter, each)["t"]) == expected


@each_case
def test_tensors_fit_their_specs_even_without_rows(columns, tensor, expected, spec):
    batch = batch_of(columns)
    adapter = TensorAdapter(batch.schema, {"t": tensor})
    assert adapter.TypeSpecs() == adapter.OriginalTypeSpecs() == {"t": spec}
    assert spec.is_compatible_with(adapter.ToBatchTensors(batch)["t"])
    for empty in batch.slice(1, 0), pa.RecordBatch.from_pylist([], batch.schema):
        assert spec.is_compatible_with(adapter.ToBatchTensors(empty)["t"])
        for output in OUTPUTS.values():
            rows = plain(output(adapter, empty)["t"])
            assert rows[:2] == ([], []) and rows[2][0] == 0 if isinstance(rows, tuple) else not rows


@pytest.mark.parametrize(
    "output, types",
    [
        ("numpy", (np.ndarray, SparseValue, RaggedValue)),
        ("eager", (tf.Tensor, tf.SparseTensor, tf.RaggedTensor)),
        (
            "values",
            (np.ndarray, tf.compat.v1.SparseTensorValue, tf.compat.v1.ragged.RaggedTensorValue),
        ),
    ],
)
def test_each_output_has_its_own_types(output, types):
    batch = batch_of({"x": [[1], [2]]})
    for tensor, type_ in zip([dense("x"), sparse("x"), ragged("x")], types, strict=True):
        assert isinstance(convert(batch, tensor, output), type_)


def test_eagerness_follows_tensorflow():
    batch = batch_of({"x": [[1]]})
    adapter = TensorAdapter(batch.schema, {"x": dense("x")})
    assert isinstance(adapter.ToBatchTensors(batch)["x"], tf.Tensor)
    with tf.Graph().as_default():
        assert isinstance(adapter.ToBatchTensors(batch)["x"], np.ndarray)
        with pytest.raises(RuntimeError, match="not executing eagerly"):
            adapter.ToBatchTensors(batch, True)


def test_a_ragged_value_shows_its_parts():
    value = convert(batch_of({"x": [[[1], [2, 3]], []]}), ragged("x", row_splits_dtype="int32"))
    assert value.flat_values.tolist() == [1, 2, 3]
    assert [splits.tolist() for splits in value.nested_row_splits] == [[0, 2, 2], [0, 1, 3]]
    assert all(splits.dtype == np.int32 for splits in value.nested_row_splits)


@each_output
@pytest.mark.parametrize(
    "tensor, expected",
    [
        (dense("x", [2], default=9), [[9, 9], [3, 4]]),
        (sparse("x"), ([[1, 0], [1, 1]], [3, 4], [2, 2])),
        (ragged("x"), [[], [3, 4]]),
    ],
)
def test_values_under_a_null_list_are_ignored(tensor, expected, output):
    values, mask = pa.array([7, 7, 1, 2, 3, 4]), pa.array([False, True, False])
    for column in (
        pa.FixedSizeListArray.from_arrays(values, 2, mask=mask),
        pa.ListArray.from_arrays([0, 2, 4, 6], values, mask=mask),
        pa.LargeListArray.from_arrays([0, 2, 4, 6], values, mask=mask),
    ):
        assert plain(convert(pa.record_batch({"x": column}).slice(1), tensor, output)) == expected


@pytest.mark.parametrize("name", ["int8", "uint16", "int32", "uint64", "float16", "float64"])
def test_number_types_are_kept(name):
    column = pa.FixedSizeListArray.from_arrays(pa.array(np.arange(6, dtype=name)), 2)
    tensor = convert(pa.record_batch({"x": column}).slice(1), dense("x", [2]), "eager")
    assert (tensor.dtype, plain(tensor)) == (name, [[2, 3], [4, 5]])


@each_output
@pytest.mark.parametrize("leaf", [pa.string(), pa.large_string(), pa.binary()])
def test_any_text_becomes_bytes(leaf, output):
    batch = pa.record_batch({"x": pa.array([["z"], ["é", ""]], pa.list_(leaf))}).slice(1)
    assert plain(convert(batch, ragged("x"), output)) == [[b"\xc3\xa9", b""]]


@pytest.mark.parametrize("lists", [pa.list_, pa.large_list, lambda leaf: pa.list_(leaf, 2)])
@pytest.mark.parametrize(
    "tensor", [dense("x", [2]), sparse("x"), sparse("x", "i", [2]), ragged("x")]
)
def test_numbers_reach_numpy_without_a_copy(lists, tensor):
    batch = batch_of({"x": [[1.0, 2.0], [3.0, 4.0]], "i": [[0, 1], [0, 1]]}, lists)
    value = convert(batch.slice(1), tensor)
    assert getattr(value, "values", value).ctypes.data == batch["x"].values.buffers()[1].address + 8


BAD_ROWS = {
    "null without a default": ({"x": [[1], None]}, dense("x"), r"missing.*default=\.\.\."),
    "dense lengths agree in total": ({"x": [[1], [1, 2], []]}, dense("x"), "has 2 values"),
    "empty is not null": ({"x": [[1], []]}, dense("x", default=0), "has 0 values"),
    "uneven inner lists": (
        {"x": [[[1], [2]], [[3, 4], []]]},
        dense("x", [2, 1]),
        "inner list of 2",
    ),
    "index counts agree in total": (
        {"x": [[1], [1, 2], [3]], "i": [[0], [0], [1, 2]]},
        sparse("x", "i", [3]),
        "1 indices for 2 values",
    ),
    "row lengths agree in total": (
        {"x": [[1], [1, 2], [3]], "n": [[1], [1], [2]]},
        ragged("x", ["n"]),
        "sum to 1 for 2 items",
    ),
    "step counts agree in total": (
        {"x": [[[1]], [[1], [2]], [[3]]], "n": [[[1]], [[1]], [[1], [1]]]},
        ragged("x", ["n"]),
        "number of steps",
    ),
    "negative row length": (
        {"x": [[1], [2]], "n": [[1], [2, -1]]},
        ragged("x", ["n"]),
        "length -1",
    ),
    "uniform lengths agree in total": ({"x": [[], [1], [2]]}, ragged("x", [2]), "rows of 2"),
    "index too large": ({"x": [[1], [2]], "i": [[2], [3]]}, sparse("x", "i", [3]), "index 3"),
    "negative index": ({"x": [[1], [2]], "i": [[0], [-1]]}, sparse("x", "i", [3]), "index -1"),
    "null index": ({"x": [[1], [2]], "i": [[0], [None]]}, sparse("x", "i", [3]), "null item"),
    "null in dense": ({"x": [[1], [None]]}, dense("x", default=0), "null item"),
    "null in varlen": ({"x": [[b"a", b"b"], [None]]}, sparse("x"), "null item"),
    "null in ragged": ({"x": [[[1], [2]], [[], [None]]]}, ragged("x"), "null item"),
    "null struct in a list": ({"s": [[{"x": [1]}], [None]]}, ragged(["s", "x"]), "null item"),
}


@each_output
@pytest.mark.parametrize("columns, tensor, message", BAD_ROWS.values(), ids=BAD_ROWS)
def test_a_bad_row_is_named_with_its_tensor(columns, tensor, message, output):
    with pytest.raises(DataError, match=f'^row 1: tensor "t": .*{message}'):
        convert(batch_of(columns), tensor, output)


@pytest.mark.parametrize(
    "tensor, message",
    [
        (dense("fares"), 'Did you mean "fare"'),
        (ragged(["fare", "x"]), 'unknown column "x"'),
        (dense("fare", [-1]), "cannot be dense"),
        (dense("fare", default="a"), "does not fit"),
        (dense("n", default=0.5), "does not fit"),
        (dense("n", default=2**63), "does not fit"),
        (sparse("deep"), "nested lists"),
        (sparse("n", "fare", [3]), "must hold integers"),
        (ragged("n", [0]), "1 or more"),
        (ragged("deep", ["n"]), "nested like the values"),
        (ragged("s"), "integers, floats or bytes"),
    ],
)
def test_a_tensor_that_cannot_fit_fails_before_any_batch(tensor, message):
    schema = batch_of({"fare": [[1.0]], "n": [[1]], "deep": [[[1]]], "s": [{"x": [1]}]}).schema
    with pytest.raises(SchemaError, match=message):
        TensorAdapter(schema, {"t": tensor})


def test_columns_are_found_by_name_and_checked():
    adapter = TensorAdapter(pa.schema({"x": INTS}), {"x": dense("x", default=5)})
    assert plain(adapter.ToNumpy(batch_of({"other": [[1]], "x": [[2]]}))["x"]) == [[2]]
    assert plain(adapter.ToNumpy(batch_of({"x": [None, None]}))["x"]) == [[5], [5]]
    with pytest.raises(SchemaError, match='no column "x"'):
        adapter.ToNumpy(batch_of({"y": [[1]]}))
    with pytest.raises(SchemaError, match="holds float in this batch"):
        adapter.ToNumpy(batch_of({"x": [[1.0]]}))
    with pytest.raises(TypeError, match="RecordBatch"):
        adapter.ToNumpy(pa.table({"x": [[1]]}))


@pytest.mark.parametrize("eager", [True, False])
def test_projections_make_only_the_named_tensors(eager):
    batch = batch_of({"a": [[b"a"], []], "b": [[b"b"], [b"c"]]})
    adapter = TensorAdapter(batch.schema, {"bad": dense("a"), "a": ragged("a"), "b": dense("b")})
    expected = {"a": [[b"a"], []], "b": [[b"b"], [b"c"]]}
    for names in ["b", "a"], ["a", "b", "a"], ["b"], []:
        tensors = adapter.ToBatchTensors(batch, eager, projections=names)
        assert {n: plain(t) for n, t in tensors.items()} == {n: expected[n] for n in names}
    with pytest.raises(SchemaError, match='unknown tensor "c"'):
        adapter.ToBatchTensors(batch, eager, projections=["c"])


def test_a_used_adapter_pickles_with_its_original_specs():
    batch, original = batch_of({"x": [[b"a"]]}), {"y": tf.TensorSpec([None], tf.int64)}
    adapter = TensorAdapter(TensorAdapterConfig(batch.schema, {"x": dense("x")}, original))
    adapter.ToBatchTensors(batch)
    restored = pickle.loads(pickle.dumps(adapter))
    assert restored.OriginalTypeSpecs() == original
    assert plain(restored.ToBatchTensors(batch)["x"]) == [[b"a"]]
