"""Padding, casts, raw bytes, hashing and paths into structs, through every output."""

import copy
import itertools
import pickle
import warnings

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tensorflow_metadata.proto.v0 import schema_pb2

import tfxio_lite as tl
from tfxio_lite.tensors.builders import DTYPES

VECTOR = pa.struct(
    [
        ("type", pa.int8()),
        ("size", pa.int32()),
        ("indices", pa.list_(pa.int32())),
        ("values", pa.list_(pa.float64())),
    ]
)


@pytest.fixture
def tf():
    return pytest.importorskip("tensorflow")


@pytest.fixture
def open_table(tmp_path):
    def write_and_open(limits=None, **columns):
        pq.write_table(pa.table(columns), tmp_path / "rows.parquet")
        return tl.open(tmp_path / "rows.parquet", **({"limits": limits} if limits else {}))

    return write_and_open


@pytest.fixture(params=["adapter", "file"])
def make(request, open_table):
    """Makes tensors of one column "x", from a user's own batch or from a Parquet file."""

    def make_tensors(column, representation):
        if request.param == "adapter":
            return convert(column, representation)
        return read(open_table(x=column).WithTensors({"t": representation}))

    return make_tensors


def convert(column, representation):
    batch = pa.record_batch({"x": column})
    return tl.TensorAdapter(batch.schema, {"t": representation}).ToNumpy(batch)


def read(io):
    (tensors,) = io.NumpyBatches(batch_size=1000)
    return tensors


def dense_vector(*values):
    return {"type": 1, "values": values}


def sparse_vector(size, indices, values):
    return {"type": 0, "size": size, "indices": indices, "values": values}


# Padding.


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({}, [[1, 2, 3], [0, 0, 0], [0, 0, 0], [4, 0, 0]]),
        ({"length": 2, "fill": -1}, [[1, 2], [-1, -1], [-1, -1], [4, -1]]),
        ({"length": 2, "keep": "last"}, [[2, 3], [0, 0], [0, 0], [4, 0]]),
    ],
)
def test_rows_are_cut_and_filled(make, arguments, expected):
    tensors = make([[1, 2, 3], None, [], [4]], tl.padded("x", mask="m", **arguments))
    assert list(tensors) == ["t", "m"]
    assert tensors["t"].tolist() == expected
    assert tensors["m"].dtype == bool
    assert tensors["m"].tolist() == (np.array(expected) > 0).tolist()


def test_strings_are_padded_with_empty_bytes_or_the_fill(make):
    column = [["a", "bb", "ccc"], None, ["d"]]
    assert make(column, tl.padded("x", 2))["t"].tolist() == [[b"a", b"bb"], [b"", b""], [b"d", b""]]
    tensor = make(column, tl.padded("x", 2, fill="<pad>", keep="last"))["t"]
    assert tensor.tolist() == [[b"bb", b"ccc"], [b"<pad>", b"<pad>"], [b"d", b"<pad>"]]


def test_a_batch_of_only_empty_rows_has_no_width(make):
    tensors = make(pa.array([None, []], pa.list_(pa.int64())), tl.padded("x", mask="m"))
    assert tensors["t"].shape == tensors["m"].shape == (2, 0)


@settings(max_examples=100, deadline=None)
@given(
    rows=st.lists(st.none() | st.lists(st.none() | st.lists(st.integers(1, 9)), max_size=4)),
    lengths=st.tuples(*[st.none() | st.integers(1, 4)] * 2),
    keep=st.sampled_from(["first", "last"]),
    as_text=st.booleans(),
)
def test_nested_lists_are_padded_at_every_level(rows, lengths, keep, as_text):
    def cut(items, length):
        return (items or [])[:length] if keep == "first" else (items or [])[-(length or 0) :]

    kept = [[cut(step, lengths[1]) for step in cut(row, lengths[0])] for row in rows]
    steps = lengths[0] or max(map(len, kept), default=0)
    width = lengths[1] or max((len(step) for row in kept for step in row), default=0)
    expected = np.zeros((len(rows), steps, width), np.int64)
    for i, row in enumerate(kept):
        for j, step in enumerate(row):
            expected[i, j, : len(step)] = step
    column = pa.array(rows, pa.list_(pa.list_(pa.int64())))
    if as_text:
        column = column.cast(pa.list_(pa.list_(pa.string())))
    tensors = convert(
        column, tl.padded("x", lengths, fill="0" if as_text else 0, keep=keep, mask="m")
    )
    np.testing.assert_array_equal(tensors["t"].astype(np.int64), expected, strict=True)
    np.testing.assert_array_equal(tensors["m"], expected > 0, strict=True)


def test_padding_is_limited(open_table):
    io = open_table(tl.Limits(max_fill_bytes=799), x=[[1], list(range(101))])
    with pytest.raises(tl.DataError, match=r"record 1.*800 bytes of padding.*max_fill_bytes"):
        read(io.WithTensors({"x": tl.padded("x")}))
    assert read(io.WithTensors({"x": tl.padded("x", dtype="int32")}))["x"].shape == (2, 101)
    with pytest.raises(tl.DataError, match="max_fill_bytes"):
        convert([[1]], tl.padded("x", 2**40))


def test_a_mask_is_a_tensor_like_any_other(open_table):
    io = open_table(x=[[1, 2], [3]], y=[5, 6])
    chosen = {"x": tl.padded("x", 2, mask="m")}
    io = io.WithTensors(chosen).WithTensors(chosen)
    assert list(io.TensorRepresentations()) == ["y", "x", "m"]
    assert list(read(io.Project(["x"]))) == ["x"]
    assert read(io.Project(["m"]))["m"].tolist() == [[True, True], [True, False]]
    assert io.Project(["m"]).ArrowSchema().names == ["x"]
    assert list(read(io.Project(["y"]).WithTensors(chosen))) == ["y", "x", "m"]
    ((features, labels),) = io.NumpyBatches(batch_size=2, label_key="m")
    assert (list(features), labels.dtype) == (["y", "x"], bool)


@pytest.mark.parametrize(
    "steps",
    [
        [{"x": tl.padded("x", mask="x")}],
        [{"x": tl.padded("x", mask="y")}],
        [{"x": tl.padded("x", mask="m"), "m": tl.dense("y")}],
        [{"m": tl.dense("y")}, {"x": tl.padded("x", mask="m")}],
        [{"a": tl.padded("x", mask="m"), "b": tl.padded("x", 3, mask="m")}],
    ],
)
def test_a_mask_cannot_take_another_tensors_name(open_table, steps):
    io = open_table(x=[[1]], y=[5])
    for tensors in steps[:-1]:
        io = io.WithTensors(tensors)
    with pytest.raises(tl.SchemaError, match="has the name of another tensor"):
        io.WithTensors(steps[-1])


# Casts.


@pytest.mark.parametrize("source", DTYPES[1:])
def test_a_cast_is_numpys_unless_it_would_overflow_or_change_an_integer(source):
    edges = [
        sign * 2**bits + step
        for bits in (0, 7, 8, 15, 16, 31, 32, 63, 64)
        for sign in (1, -1)
        for step in (-1, 0)
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of overflows
        if "int" in source:
            bounds = np.iinfo(source)
            values = np.array([n for n in edges if bounds.min <= n <= bounds.max], source)
        else:
            values = np.array([*map(float, edges), 0.5, -0.0, np.nan, np.inf, -np.inf]).astype(
                source
            )
        expected = {target: values.astype(target) for target in DTYPES}
    for target in DTYPES:
        fits = np.ones(len(values), bool)
        if "int" in target:
            bounds = np.iinfo(target)
            fits[:] = [bounds.min <= n <= bounds.max and n == int(n) for n in values.tolist()]
        elif "float" in target:
            fits = np.isfinite(expected[target]) == np.isfinite(values)
        tensor = tl.dense("x", [], dtype=target)
        found = convert(values[fits], tensor)["t"]
        np.testing.assert_array_equal(found, expected[target][fits], strict=True)
        for value in values[~fits]:
            with pytest.raises(tl.DataError, match=f"does not fit {target}") as caught:
                convert(np.array([0, value, 0], source), tensor)
            assert caught.value.row == 1
            assert f"has the value {value}," in str(caught.value)


def test_float16_rounds_as_numpy_does():
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float64)
    ties = (halves + np.append(halves[1:], 65536)) / 2
    values = np.concatenate([halves, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    values = np.concatenate([values, -values])
    with np.errstate(over="ignore"):
        expected = values.astype(np.float16)
    fits = np.isfinite(expected)
    found = convert(values[fits], tl.dense("x", [], dtype="float16"))["t"]
    np.testing.assert_array_equal(found.view(np.uint16), expected[fits].view(np.uint16))


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(100000, "float16"), (-65520.0, "float16"), (2.0**128 - 2.0**103, "float32")],
)
def test_a_finite_number_never_becomes_infinite(value, dtype):
    with pytest.raises(tl.DataError, match=f"does not fit {dtype}"):
        convert([value], tl.dense("x", dtype=dtype))
    with pytest.raises(tl.SchemaError, match="does not fit"):
        convert([1.0], tl.dense("x", default=value, dtype=dtype))


@pytest.mark.parametrize("builder", [tl.dense, tl.padded, tl.sparse, tl.ragged])
def test_every_builder_casts_and_names_the_record_that_does_not_fit(open_table, builder):
    io = open_table(x=[[1], [300]])
    tensor = read(io.WithTensors({"x": builder("x", dtype=np.int16)}))["x"]
    values = getattr(tensor, "values", tensor)
    assert (values.dtype, values.ravel().tolist()) == (np.int16, [1, 300])
    with pytest.raises(tl.DataError, match=r'rows.parquet, record 1.*"x" has the value 300'):
        read(io.WithTensors({"x": builder("x", dtype="uint8")}))


def test_hashed_ids_must_be_exact_in_a_float_type():
    tl.dense("x", hash_buckets=2049, dtype="float16")
    with pytest.raises(tl.SchemaError, match="do not fit float16"):
        tl.dense("x", hash_buckets=2050, dtype="float16")


def test_a_value_that_is_cut_off_need_not_fit():
    assert convert([[1, 300]], tl.padded("x", 1, dtype="uint8"))["t"].tolist() == [[1]]


def test_a_default_is_a_value_of_the_tensor(make):
    tensor = make([1, None], tl.dense("x", default=0.5, dtype="float32"))["t"]
    assert tensor.tolist() == [[1.0], [0.5]]


@pytest.mark.parametrize("decode", ["uint8", "int16", "float16", "float64", "bool"])
def test_bytes_are_read_as_raw_arrays(make, decode):
    rows = np.arange(18).reshape(3, 2, 3).astype(decode)
    column = [row.tobytes() for row in rows]
    found = make(column, tl.dense("x", [2, 3], decode=decode))["t"]
    np.testing.assert_array_equal(found, rows, strict=True)
    column[1] = None
    rows[1] = 1
    found = make(column, tl.dense("x", [2, 3], 1, decode=decode, dtype="float32"))["t"]
    np.testing.assert_array_equal(found, rows.astype(np.float32), strict=True)


def test_raw_bytes_must_fill_the_shape(make):
    with pytest.raises(tl.DataError, match=r"1.*has 3 bytes, but decoding the shape \[2\] needs 4"):
        make([b"abcd", b"abc"], tl.dense("x", [2], decode="int16"))


# Hashing.


@pytest.mark.parametrize("buckets", [1, 2, 3, 1000, 2**32 + 1, 2**62 + 1, 2**63 - 1])
def test_every_builder_hashes_as_tensorflow_does(make, tf, buckets):
    words = ["", "a", "naïve", "x" * 100, *map(str, range(200))]
    expected = tf.strings.to_hash_bucket_fast(words, buckets).numpy()
    for builder in tl.dense, tl.padded, tl.sparse, tl.ragged:
        tensor = make(words, builder("x", hash_buckets=buckets))["t"]
        found = getattr(tensor, "values", tensor).ravel()
        np.testing.assert_array_equal(found, expected, strict=True)


def test_under_hashing_a_string_default_is_hashed_and_a_number_is_an_id(make, tf):
    a, empty = tf.strings.to_hash_bucket_fast(["a", ""], 100).numpy().tolist()
    for tensor, expected in [
        (tl.dense("x", default="", hash_buckets=100), empty),
        (tl.dense("x", default=-1, hash_buckets=100, dtype="int8"), -1),
        (tl.padded("x", hash_buckets=100), 0),
        (tl.padded("x", fill="", hash_buckets=100), empty),
    ]:
        assert make(["a", None], tensor)["t"].tolist() == [[a], [expected]]


# Paths.


@pytest.mark.parametrize("path", ["x.bytes", ["x", "bytes"]])
def test_every_builder_takes_a_path(make, path):
    images = [{"bytes": b"ab", "path": "p"}, None, {"bytes": None, "path": "q"}]
    tensor = make(images, tl.dense(path, [2], 9, decode="uint8"))["t"]
    assert tensor.tolist() == [[97, 98], [9, 9], [9, 9]]
    assert make(images, tl.dense(path, default="?"))["t"].tolist() == [[b"ab"], [b"?"], [b"?"]]
    assert make(images, tl.padded(path))["t"].tolist() == [[b"ab"], [b""], [b""]]
    assert make(images, tl.sparse(path))["t"].indices.tolist() == [[0, 0]]
    assert make(images, tl.ragged(path))["t"].flat_values.tolist() == [b"ab"]
    with pytest.raises(tl.DataError, match=r'1.*"x.bytes" is missing'):
        make(images, tl.dense(path))


def test_a_path_replaces_the_inferred_tensor_and_is_all_that_is_read(open_table):
    io = open_table(image=[{"bytes": b"ab", "path": "p"}])
    io = io.WithTensors({"pixels": tl.dense("image.bytes", [2], decode="uint8")})
    assert list(io.TensorRepresentations()) == ["image.path", "pixels"]
    projected = io.Project(["pixels"])
    assert [field.name for field in projected.ArrowSchema()[0].type.value_type] == ["bytes"]
    assert read(projected)["pixels"].tolist() == [[97, 98]]


def test_a_column_with_a_dotted_name_comes_before_the_path(open_table):
    io = open_table(**{"a": [{"b": 1}], "a.b": [2]})
    tensors = read(io.WithTensors({"name": tl.dense("a.b"), "path": tl.dense(["a", "b"])}))
    assert (tensors["name"].item(), tensors["path"].item()) == (2, 1)


def test_a_field_of_a_list_of_structs_is_padded_in_place(make):
    events = [[{"id": 1}, {"id": 2}], [], [{"id": 3}]]
    assert make(events, tl.padded("x.id", 2))["t"].tolist() == [[1, 2], [0, 0], [3, 0]]
    with pytest.raises(tl.DataError, match="null item"):
        make([[{"id": None}, {"id": 2}]], tl.dense("x.id", [2]))
    baskets = [[{"ids": [1, 2]}, {"ids": [3]}]]
    assert make(baskets, tl.padded("x.ids", [2, 2]))["t"].tolist() == [[[1, 2], [3, 0]]]


def test_sparks_vectors_of_both_kinds_share_a_tensor(make):
    rows = [dense_vector(1, 0, 3), sparse_vector(3, [1], [5]), sparse_vector(3, [], []), None]
    column = pa.array(rows, VECTOR)
    found = make(column, tl.dense("x", [3], default=-1, dtype="float32"))
    assert list(found) == ["t"]
    assert found["t"].tolist() == [[1, 0, 3], [0, 5, 0], [0, 0, 0], [-1, -1, -1]]
    assert make(column[:1], tl.dense("x", [3]))["t"].tolist() == [[1, 0, 3]]
    tensor = make(column, tl.sparse("x", shape=[3]))["t"]
    assert tensor.indices.tolist() == [[0, 0], [0, 1], [0, 2], [1, 1]]
    assert (tensor.values.tolist(), tensor.dense_shape.tolist()) == ([1, 0, 3, 5], [4, 3])


def test_the_fields_of_sparks_vectors_are_paths_too(make):
    column = pa.array([dense_vector(1, 2), dense_vector(3, 4)], VECTOR)
    assert make(column, tl.dense("x.values", [2]))["t"].tolist() == [[1, 2], [3, 4]]
    column = pa.array([sparse_vector(9, [7], [5]), sparse_vector(9, [2], [6])], VECTOR)
    for indices in "x.indices", ["x", "indices"], [["x", "indices"]]:
        tensor = make(column, tl.sparse(["x", "values"], indices, [9]))["t"]
        assert (tensor.indices.tolist(), tensor.values.tolist()) == ([[0, 7], [1, 2]], [5, 6])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (dense_vector(1), "has 1 values"),
        (sparse_vector(9, [0], [1]), "has 9 values"),
        (sparse_vector(2, [2], [1]), "has the index 2"),
        (sparse_vector(2, [0, 1], [1]), "has 2 indices for 1 values"),
        (sparse_vector(None, [], []), "not of one Spark vector"),
        ({"type": 7, "values": [1, 2]}, "not of one Spark vector"),
        (None, r'is missing.*dense\("x", \[2\]'),
    ],
)
def test_a_bad_vector_is_refused(row, message):
    with pytest.raises(tl.DataError, match=message) as caught:
        convert(pa.array([dense_vector(1, 2), row], VECTOR), tl.dense("x", [2]))
    assert caught.value.row == 1


# Sparse tensors without indices.


def test_a_sparse_tensor_without_index_columns_is_tfx_bsls():
    theirs = pytest.importorskip("tfx_bsl.tfxio.tensor_adapter")
    tensors = {"t": schema_pb2.TensorRepresentation(sparse_tensor={"value_column_name": "x"})}
    batch = pa.record_batch({"x": pa.array([[7], None, [], [8]], pa.large_list(pa.int64()))})
    adapter = theirs.TensorAdapter(theirs.TensorAdapterConfig(batch.schema, tensors))
    ours = tl.TensorAdapter(batch.schema, tensors)
    assert ours.TypeSpecs() == adapter.TypeSpecs()
    expected = adapter.ToBatchTensors(batch, False)["t"]
    for found, part in zip(ours.ToNumpy(batch)["t"], expected, strict=True):
        np.testing.assert_array_equal(found, part)


def test_a_shape_without_indices_fixes_the_width(make):
    assert make([[1], [2, 3]], tl.sparse("x", shape=[5]))["t"].dense_shape.tolist() == [2, 5]
    with pytest.raises(tl.DataError, match=r"has 2 values, more than the shape \[1\]"):
        make([[1], [2, 3]], tl.sparse("x", shape=[1]))


# Bad arguments.


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: tl.padded("x", 0), "length must be an integer from 1"),
        (lambda: tl.padded("x", [2, 1.5]), "length must be an integer from 1"),
        (lambda: tl.padded("x", keep="middle"), '"first", "last"'),
        (lambda: tl.padded("x", mask=True), "mask must be the name"),
        (lambda: tl.ragged("x", dtype="complex64"), "valid are bool, int8"),
        (lambda: tl.dense("x", decode="jpeg"), "decode cannot be 'jpeg'"),
        (lambda: tl.dense("x", decode=">i4"), "decode cannot be '>i4'"),
        (lambda: tl.dense("x", decode="uint8", hash_buckets=3), "not both"),
        (lambda: tl.sparse("x", hash_buckets=0), "hash_buckets must be an integer from 1"),
        (lambda: tl.dense("x", hash_buckets=257, dtype="uint8"), "do not fit uint8"),
    ],
)
def test_a_bad_argument_fails_at_the_call(build, message):
    with pytest.raises(tl.SchemaError, match=message):
        build()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: tl.dense("x", 3), "shape must be a list"),
        (lambda: tl.dense("x", [None, 3]), "leaves out the batch dimension"),
        (lambda: tl.sparse("x", shape=5), "shape must be a list"),
        (lambda: tl.sparse("x", 3, [3]), "indices must be a list"),
        (lambda: tl.ragged("x", 2), "partitions must be a list"),
        (lambda: tl.ragged([]), "a column is a name"),
    ],
)
def test_an_argument_of_the_wrong_type_is_explained(build, message):
    with pytest.raises(TypeError, match=message):
        build()


@pytest.mark.parametrize("default", [-(2**63) - 1, 2**64])
def test_an_integer_default_beyond_64_bits_must_be_given_as_a_float(make, default):
    with pytest.raises(tl.SchemaError, match="pass it as a float"):
        tl.dense("x", [], default=default)
    tensor = tl.dense("x", [], default=float(default))
    assert make([1.5, None], tensor)["t"].tolist() == [1.5, float(default)]


@pytest.mark.parametrize(
    ("column", "tensor", "message"),
    [
        (["a"], tl.dense("x", dtype="int32"), "cannot be cast to int32"),
        ([1], tl.dense("x", decode="uint8"), "decode needs strings"),
        ([1], tl.padded("x", fill=-1, dtype="uint8"), "gives uint8, which the fill -1"),
        ([1], tl.padded("x", fill=0.5), "the fill 0.5 does not fit"),
        (["a"], tl.padded("x", fill=1), "the fill 1 does not fit"),
        ([[[1]]], tl.padded("x", 3), "has 2 levels of lists"),
        ([[1]], tl.padded("x", [3, None]), "has 1 level of lists"),
        ([{"bytes": b""}], tl.dense("x.byte"), 'Did you mean "bytes"'),
        ([{"bytes": b""}], tl.dense("x"), 'Its fields: "x.bytes"'),
        (pa.array([], VECTOR), tl.sparse("x"), r"shape=\[n\]"),
    ],
)
def test_a_tensor_that_cannot_fit_its_column_is_refused(column, tensor, message):
    with pytest.raises(tl.SchemaError, match=message):
        convert(column, tensor)


def test_an_unknown_column_fails_in_with_tensors(open_table):
    with pytest.raises(tl.SchemaError, match='Did you mean "tokens"'):
        open_table(tokens=[[1]]).WithTensors({"t": tl.padded("token")})


# Representations as values, and the frameworks.


def test_a_representation_survives_copies_and_a_schemas_group(open_table, tmp_path):
    tensor = tl.padded("x", 2, fill=b"\xff", mask="m")
    assert tensor.WhichOneof("kind") is None
    assert pickle.loads(pickle.dumps(tensor)) == copy.deepcopy(tensor) == tensor != tl.padded("x")
    schema = schema_pb2.Schema(feature=[{"name": "x", "type": "BYTES"}])
    schema.tensor_representation_group[""].tensor_representation["t"].CopyFrom(tensor)
    (tmp_path / "schema.pb").write_bytes(schema.SerializeToString())
    open_table(x=[["a"]])
    tensors = read(tl.open(tmp_path / "rows.parquet", tmp_path / "schema.pb"))
    assert {name: each.tolist() for name, each in tensors.items()} == {
        "t": [[b"a", b"\xff"]],
        "m": [[True, False]],
    }


def test_tfx_bsls_adapter_is_told_what_it_cannot_express(open_table):
    theirs = pytest.importorskip("tfx_bsl.tfxio.tensor_adapter")
    io = open_table(x=[[1]], y=[2]).WithTensors({"x": tl.padded("x", 2, dtype="int32")})
    config = pickle.loads(pickle.dumps(io.TensorAdapterConfig()))
    assert list(config.tensor_representations) == ["y", "x"]
    with pytest.raises(tl.SchemaError, match=r'"x" uses padding and dtype=.*tf\.Transform'):
        theirs.TensorAdapter(config)
    assert list(theirs.TensorAdapter(io.Project(["y"]).TensorAdapterConfig()).TypeSpecs()) == ["y"]


@pytest.fixture
def sequences(tf, tmp_path):
    """Records with a tensor of every dtype, some large enough to be handed over without a copy."""
    with tf.io.TFRecordWriter(str(tmp_path / "rows.tfrecord")) as writer:
        for row in range(4):
            record = tf.train.SequenceExample()
            record.context.feature["ids"].int64_list.value.extend(range(row))
            record.context.feature["raw"].bytes_list.value.append(bytes([row]) * 4096)
            for step in range(row):
                words = record.feature_lists.feature_list["words"].feature.add().bytes_list.value
                words.extend([b"w"] * step)
            writer.write(record.SerializeToString())
    tensors = {
        f"{dtype}_{length}": tl.padded("ids", length, dtype=dtype)
        for dtype, length in itertools.product(DTYPES, [None, 3000])
    }
    tensors["raw"] = tl.dense("raw", [32, 64], decode="int16")
    tensors["words"] = tl.padded("##SEQUENCE##.words", [2, 3], hash_buckets=99, mask="mask")
    io = tl.TFSequenceExampleRecord(tmp_path / "rows.tfrecord", schema="infer")
    return io.WithTensors(tensors).Project([*tensors, "mask"])


def test_tensorflow_gets_the_same_tensors_with_static_shapes(sequences, tf):
    expected = read(sequences)
    assert expected["mask"].sum(axis=2).tolist() == [[0, 0], [0, 0], [0, 1], [0, 1]]
    dataset = sequences.TFDataset(batch_size=4, drop_final_batch=True, shuffle=False, num_epochs=1)
    assert dataset.element_spec["mask"] == tf.TensorSpec([4, 2, 3], tf.bool)
    assert dataset.element_spec["float16_None"] == tf.TensorSpec([4, None], tf.float16)
    adapter = sequences.TensorAdapter()
    assert adapter.TypeSpecs()["words"] == tf.TensorSpec([None, 2, 3], tf.int64)
    (batch,) = sequences.RecordBatches(batch_size=4)
    for found in next(iter(dataset)), adapter.ToBatchTensors(batch):
        for name, array in expected.items():
            np.testing.assert_array_equal(found[name].numpy(), array, strict=True)
    assert list(adapter.ToBatchTensors(batch, projections=["mask"])) == ["mask"]


def test_pytorch_gets_the_same_tensors(sequences):
    pytest.importorskip("torch")
    found = next(iter(sequences.TorchDataset(batch_size=4, shuffle=False)))
    for name, array in read(sequences).items():
        np.testing.assert_array_equal(found[name].numpy(), array, strict=True)
    first = next(iter(sequences.Project(["int8_None"]).TorchDataset(batch_size=1, shuffle=False)))
    assert first["int8_None"].shape == (1, 0)
