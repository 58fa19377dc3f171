"""`Fit`, on this machine and on Beam."""

import pickle
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tfxio_lite import ops

from support.features import make, open_columns, read_all
from support.optional import beam, our_beam


def fit(op, values, builder=tl.ragged):
    io = open_columns({"t": builder("x", ops=[op])}, x=values)
    (fitted,) = ops.list_ops(io.Fit().TensorRepresentations()["t"])
    return fitted


def test_a_vocabulary_falls_by_count_and_then_by_text():
    assert fit(ops.vocabulary(), list("abccdbc")).values == [b"c", b"b", b"d", b"a"]
    assert fit(ops.vocabulary(), [10, 9, -1, 100, -1]).values == [-1, 9, 100, 10]
    assert fit(ops.vocabulary(top_k=3), list("abccdbc")).values == [b"c", b"b", b"d"]
    assert fit(ops.vocabulary(min_count=2), list("abccdbc")).values == [b"c", b"b"]
    assert fit(ops.vocabulary(min_count=9), list("abc")).values == []


def test_counts_are_exact_among_many_values():
    values = np.concatenate([np.arange(700_000), [5, 699_999, 5]])
    assert fit(ops.vocabulary(min_count=2), values).values == [5, 699_999]


def test_missing_values_defaults_padding_and_nan_are_not_counted():
    tensor = tl.dense("x", [], default=100, ops=[ops.normalize()])
    found = make(tensor, x=[1.0, None, np.nan, 5.0, np.inf])
    np.testing.assert_array_equal(found, [-1, 48.5, np.nan, 1, np.inf])
    assert fit(ops.vocabulary(), [["a", None], None, []], tl.padded).values == [b"a"]
    assert fit(ops.bucketize(2), [np.nan, np.nan, np.nan, 1.0, 2.0]).boundaries == (2.0,)


def test_a_column_without_values_is_left_as_it_is():
    nothing = pa.nulls(2, pa.int64())
    assert make(tl.dense("x", [], 3, ops=[ops.normalize()]), x=nothing).tolist() == [3, 3]
    assert make(tl.dense("x", [], 3, ops=[ops.vocabulary()]), x=nothing).tolist() == [0, 0]
    assert make(tl.dense("x", [], 3, ops=[ops.bucketize(2)]), x=nothing).tolist() == [1, 1]


def test_no_rows_are_an_error():
    io = open_columns({"t": tl.dense("x", ops=[ops.normalize()])}, x=[1])
    with pytest.raises(tl.DataError, match="no rows"):
        io.Filter(pc.field("x") > 1).Fit()


def test_normalize_finds_what_is_not_given():
    values = 1e9 + np.random.default_rng(0).standard_normal(50_000)
    fitted = fit(ops.normalize(), values)
    assert (fitted.mean - 1e9, fitted.std) == pytest.approx(
        (np.mean(values - 1e9), values.std()), 1e-4
    )
    assert fit(ops.normalize(mean=0), [1, 3]) == ops.normalize(0, 1)
    assert fit(ops.normalize(std=5), [1, 3]) == ops.normalize(2, 5)
    assert fit(ops.normalize(), [0.1] * 20_000) == ops.normalize(0.1, 0)


@pytest.mark.parametrize(
    "values", [np.arange(-50, 50), np.arange(100.0) - 50, 2**62 + np.arange(100)]
)
def test_quantiles_of_few_values_are_exact(values):
    assert fit(ops.bucketize(4), values[::-1].copy()).boundaries == tuple(values[[25, 50, 75]])


@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_quantiles_of_many_values_are_close_and_the_same_in_any_order(offset):
    values = offset + np.random.default_rng(0).standard_cauchy(600_000)
    fitted = fit(ops.bucketize(10), values)
    ranks = np.searchsorted(np.sort(values), fitted.boundaries) / len(values)
    np.testing.assert_allclose(ranks, np.arange(1, 10) / 10, atol=1e-3)
    assert fit(ops.bucketize(10), np.sort(values)) == fitted


def test_an_open_op_sees_what_the_ops_before_it_give():
    chain = [ops.clip(0, 3), ops.normalize(), ops.bucketize(2), ops.vocabulary()]
    io = open_columns({"t": tl.dense("x", [], ops=chain)}, x=[-9, 0, 3, 9]).Fit()
    _, scale, buckets, known = ops.list_ops(io.TensorRepresentations()["t"])
    assert (scale.mean, scale.std, buckets.boundaries, known.values) == (1.5, 1.5, (1.0,), [1, 0])


def test_tensors_share_a_vocabulary_only_if_they_have_the_same_op():
    shared, scale = ops.vocabulary(min_count=2), ops.normalize()
    tensors = {
        "item": tl.dense("item", [], ops=[shared]),
        "again": tl.ragged("item", ops=[shared]),  # whose column counts once
        "seen": tl.stack([tl.ragged("seen", ops=[shared])]),
        "own": tl.ragged("seen", ops=[ops.vocabulary()]),
        "numbers": tl.stack(["a", "b"], ops=[scale]),
    }
    io = open_columns(tensors, item=["x", "y"], seen=[["y"], ["z", "z"]], a=[0, 2], b=[10, 30])
    found = read_all(pickle.loads(pickle.dumps(io)).Fit())
    assert (found["item"].tolist(), found["seen"].to_list()) == ([2, 1], [[1], [0, 0]])
    assert found["own"].to_list() == [[1], [0, 0]]
    assert found["numbers"].tolist() == [[-1, -1], [1, 1]]


def test_strings_and_integers_cannot_share_a_vocabulary():
    io = open_columns({"t": tl.stack(["a", "b"], ops=[ops.vocabulary()])}, a=[1], b=["1"])
    with pytest.raises(tl.SchemaError, match=r"has int64 .* but strings"):
        io.Fit()


@pytest.mark.parametrize(
    "output", ["NumpyBatches", "Loader", "TFDataset", "TensorAdapter", "DecodeFunction", "NumIds"]
)
def test_an_open_op_is_an_error_that_names_fit(output):
    crossed = tl.cross([tl.dense("x", ops=[ops.bucketize(2)])], 5)
    io = open_columns({"t": tl.stack([crossed])}, x=[1])
    with pytest.raises(tl.SchemaError, match=r'"t" has a bucketize .* io.Fit\(\)'):
        getattr(io, output)()


def test_it_fits_the_rows_of_filters_derived_columns_and_mixes():
    io = tl.open(pa.table({"x": [1, 3, 50]})).Filter(pc.field("x") < 9)
    tensors = {"t": tl.dense("y", [], ops=[ops.normalize()])}
    doubled = io.WithColumns({"y": pc.field("x") * 2}).WithTensors(tensors)
    assert ops.list_ops(doubled.Fit().TensorRepresentations()["t"]) == [ops.normalize(4, 2)]
    other = io.WithColumns({"y": pc.field("x") * 0 + 6}).WithTensors(tensors)
    (mixed,) = ops.list_ops(tl.mix([doubled, other], [1, 1]).Fit().TensorRepresentations()["t"])
    assert mixed.mean == 5


def test_too_many_distinct_values_are_refused():
    tensors = {"t": tl.dense("x", ops=[ops.vocabulary(top_k=2)])}
    io = open_columns(tensors, tl.Limits(max_distinct_values=3), x=[1, 2, 3, 4])
    with pytest.raises(tl.DataError, match=r'"t": feature "x".* limit of 3.*max_distinct_values'):
        io.Fit()


def test_beam_fits_the_same(tmp_path):
    rng = np.random.default_rng(0)
    for part in range(3):
        columns = {"x": rng.lognormal(size=9000), "s": rng.zipf(1.5, 9000).astype(str)}
        pq.write_table(pa.table(columns), tmp_path / f"{part}.parquet")
    tensors = {
        "x": tl.dense("x", ops=[ops.log1p(), ops.normalize()]),
        "buckets": tl.dense("x", ops=[ops.normalize(), ops.bucketize(7)]),
        "s": tl.dense("s", ops=[ops.vocabulary(top_k=50)]),
    }
    io = tl.open(tmp_path).WithTensors(tensors)
    with beam.Pipeline("FnApiRunner") as pipeline:
        from_files = pipeline | "Files" >> our_beam.Fit(io)
        from_batches = pipeline | io.BeamSource(500) | "Batches" >> our_beam.Fit(io)
        _ = from_files | "Save" >> beam.Map(tl.save_tensors, str(tmp_path / "a"))
        _ = from_batches | "SaveToo" >> beam.Map(tl.save_tensors, str(tmp_path / "b"))
    expected = io.Fit().TensorRepresentations()
    assert tl.load_tensors(tmp_path / "a") == tl.load_tensors(tmp_path / "b") == expected


def test_a_vocabulary_keeps_its_ids_for_a_tensor_that_gets_it_later():
    shared = [ops.vocabulary()]
    io = open_columns({"a": tl.dense("a", [], ops=shared)}, a=[*"xxy"], b=[*"yyy"]).Fit()
    found = read_all(io.WithTensors({"b": tl.dense("b", [], ops=shared)}).Fit())
    assert (found["a"].tolist(), found["b"].tolist()) == ([0, 0, 1], [1, 1, 1])


def test_long_decimals_and_fields_beside_null_structs_are_counted():
    assert fit(ops.vocabulary(), pa.array([Decimal(7)], pa.decimal128(38, 0))).values == [7]
    tensor = tl.padded("e.f", 3, fill=-1, ops=[ops.vocabulary()])
    assert make(tensor, e=[[{"f": "a"}, None, {"f": "b"}]]).tolist() == [[1, -1, 0]]


def test_a_damaged_vocabulary_is_refused():
    tensor = tl.dense("x", ops=[ops.vocabulary(["a rare cat"])])
    damaged = tensor.FromString(tensor.SerializeToString().replace(b"cat", b"cot"))
    with pytest.raises(tl.SchemaError, match="damaged"):
        make(damaged, x=["a"])
