"""What each op makes of values, with figures that the user gives."""

import math

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfxio_lite as tl
from tfxio_lite import ops

from support.features import make, open_columns, read_all


def apply(values, *chain, **options):
    return make(tl.dense("x", [], ops=list(chain), **options), x=values)


@settings(max_examples=30, deadline=None)
@given(st.lists(st.floats(width=32), min_size=1, max_size=300))
def test_log1p_is_numpys_rounded_to_float32(values):
    with np.errstate(all="ignore"):
        expected = np.log1p(np.array(values, np.float64)).astype(np.float32)
    found = apply(pa.array(values, pa.float32()), ops.log1p())
    np.testing.assert_array_equal(found, expected, strict=True)


def test_ops_give_float32_unless_float64_is_asked_for():
    assert apply([1], ops.log1p()).dtype == apply([1.0], ops.normalize(0, 1)).dtype == np.float32
    values = [1e-300, 1e-9, 0.1, 1e300]
    found = apply(values, ops.log1p(), dtype="float64")
    np.testing.assert_allclose(found, np.log1p(values), rtol=1e-15)
    assert apply([1e300], ops.log1p()) == np.float32(math.log(1e300))
    assert apply([-0.99999999], ops.log1p()) == pytest.approx(-18.42068)


def test_clip_keeps_integers_exact_and_nan_as_it_is():
    assert apply([-5, 2**62 + 1, 2**63 - 1], ops.clip(0, 2**62 + 3)).tolist() == [
        *(0, 2**62 + 1, 2**62 + 3)
    ]
    assert apply([0, 3], ops.clip(0.5, None)).tolist() == [0.5, 3.0]
    assert apply(pa.array([2**64 - 1, 0], pa.uint64()), ops.clip(-1, 2**63)).tolist() == [2**63, 0]
    np.testing.assert_array_equal(apply([np.nan, -np.inf, 9.0], ops.clip(-1, 1)), [np.nan, -1, 1])


def test_normalize_keeps_a_small_spread_about_a_large_mean():
    assert apply([10**12 - 1, 10**12 + 3], ops.normalize(10**12, 2)).tolist() == [-0.5, 1.5]
    assert apply([3, 5], ops.normalize(1, 0)).tolist() == [2, 4]


@pytest.mark.parametrize("type_", [pa.float32(), pa.float64()])
def test_a_value_on_a_boundary_goes_up(type_):
    values = pa.array([0.69, 0.7, 0.1, -np.inf, np.inf, np.nan], type_)
    assert apply(values, ops.bucketize([0.1, 0.7])).tolist() == [1, 2, 1, 0, 2, 2]


def test_integers_meet_boundaries_exactly():
    boundaries = [-np.inf, 0.5, 2**60 + 1, 1e30]
    assert apply([0, 1, 2**60, 2**60 + 1], ops.bucketize(boundaries)).tolist() == [1, 2, 2, 3]


@pytest.mark.parametrize("count", range(1, 10))
def test_any_number_of_boundaries_is_searched_as_numpy_does(count):
    boundaries, values = np.arange(count) // 2 * 2, np.arange(-1, count + 1)
    expected = np.searchsorted(boundaries, values, side="right")
    assert apply(values, ops.bucketize(boundaries)).tolist() == expected.tolist()


def test_a_vocabulary_tells_any_bytes_apart():
    known = [b"", b"\0", b"a", b"a\0", b"12345678", b"123456789", b"\xff\n", b"x" * 100]
    unknown = [b"\0\0", b"1234567", b"123456788", b"x" * 99]
    assert apply(known + unknown, ops.vocabulary(known)).tolist() == [*range(8), 8, 8, 8, 8]
    assert apply(unknown, ops.vocabulary(known, oov_buckets=0)).tolist() == [-1] * 4


@pytest.mark.parametrize(
    "values", [["é", "b"], np.array(["é", "b"]), pa.chunked_array([["é"], ["b"]]), iter("éb")]
)
def test_a_vocabulary_takes_any_sequence(values):
    assert apply(["b", "é"], ops.vocabulary(values)).tolist() == [1, 0]


def test_unknown_values_and_integers_are_hashed_as_in_tensorflow():
    tf = pytest.importorskip("tensorflow")
    numbers = [0, -7, 2**63 - 1, -(2**63)]
    texts = [str(number) for number in numbers]
    hashed = tf.strings.to_hash_bucket_fast(texts, 1000).numpy()
    for values, known in (numbers, [5, 6]), (texts, ["5", "6"]):
        assert apply(values, hash_buckets=1000).tolist() == hashed.tolist()
        found = apply(values, ops.vocabulary(known, oov_buckets=1000))
        assert found.tolist() == (hashed + 2).tolist()
    largest = apply(pa.array([2**64 - 1], pa.uint64()), hash_buckets=1000)
    assert largest == tf.strings.to_hash_bucket_fast([str(2**64 - 1)], 1000).numpy()


def test_a_default_goes_through_the_ops():
    assert apply([4, None], ops.normalize(2, 2), default=0).tolist() == [1, -1]
    assert apply([4, None], ops.normalize(2, 2), default=2.5).tolist() == [1, 0.25]
    assert apply([7, None], ops.vocabulary([9, 7]), default=9).tolist() == [1, 0]
    assert apply(["b", None], ops.vocabulary(["a", "b"]), default="a").tolist() == [1, 0]
    assert apply(["b", None], ops.vocabulary(["a", "b"]), default=-1).tolist() == [1, -1]
    assert len(set(apply([-1, None], default=-1, hash_buckets=1000))) == 1
    rows = make(tl.dense("x", [2], [1, 9], ops=[ops.clip(2, 5)]), x=[[3, 4], None])
    assert rows.tolist() == [[3, 4], [2, 5]]


def test_ops_change_lists_and_never_padding():
    chain, rows = [ops.normalize(1, 1), ops.clip(None, 3)], [[2, 9], [], None]
    assert make(tl.padded("x", 3, ops=chain), x=rows).tolist() == [[1, 3, 0], [0] * 3, [0] * 3]
    assert make(tl.ragged("x", ops=chain), x=rows).to_list() == [[1, 3], [], []]
    assert make(tl.sparse("x", ops=chain), x=rows).values.tolist() == [1, 3]
    words = tl.padded("x", 2, fill="<pad>", ops=[ops.vocabulary(["a", "<pad>"])])
    assert make(words, x=[["a"]]).tolist() == [[0, 1]]
    hashed = tl.padded("x", 2, fill="a", hash_buckets=10**6, ops=[ops.vocabulary()])
    assert make(hashed, x=[["a"]]).tolist() == [[0, 0]]


def test_ops_reach_the_zeros_of_sparks_vectors():
    vectors = [{"type": 0, "size": 2, "indices": [1], "values": [4.0]}, None]
    tensor = tl.dense("x", [2], default=2, ops=[ops.normalize()])
    assert make(tensor, x=vectors).tolist() == [[-1, 1], [0, 0]]


def test_num_ids_is_above_every_id():
    tensors = {
        "known": tl.dense("s", ops=[ops.vocabulary(["a", "b"], oov_buckets=3)]),
        "padded": tl.padded("s", fill=7, hash_buckets=7),
        "buckets": tl.ragged("n", ops=[ops.bucketize([1, 2])]),
        "number": tl.dense("n", ops=[ops.log1p()]),
        "cross": tl.cross(["s", "n"], 11),
        "stack": tl.stack([tl.padded("s", 2, hash_buckets=5), "n", tl.cross(["s", "n"], 9)]),
        "lists": tl.stack([tl.ragged("s", hash_buckets=5), tl.cross(["s", "n"], 9)]),
    }
    assert open_columns(tensors, s=["a"], n=[1]).NumIds() == {
        **{"known": 5, "padded": 8, "buckets": 3, "cross": 11},
        **{"stack": [5, 5, None, 9], "lists": [5, 9]},
    }


def test_a_result_that_does_not_fit_names_its_record():
    io = open_columns({"t": tl.dense("x", ops=[ops.normalize(0, 2)], dtype="int8")}, x=[2, 3])
    with pytest.raises(tl.DataError, match=r'record 1: .*"x" has the value 1.5, .* int8'):
        read_all(io)


@pytest.mark.parametrize(
    ("values", "tensor", "message"),
    [
        (["a"], tl.dense("x", ops=[ops.log1p()]), "holds strings, but log1p needs numbers"),
        (["a"], tl.ragged("x", ops=[ops.bucketize(4)]), "bucketize needs numbers"),
        ([0.5], tl.dense("x", ops=[ops.vocabulary()]), "needs strings or integers"),
        ([0.5], tl.dense("x", hash_buckets=3), "needs strings or integers"),
        ([1], tl.dense("x", ops=[ops.log1p(), ops.vocabulary()]), "gives float32, but vocab"),
        ([1], tl.dense("x", ops=[ops.vocabulary(["1"])]), "values are strings"),
        (["1"], tl.dense("x", ops=[ops.vocabulary([1])]), "values are int64"),
        ([1], tl.dense("x", default="a", ops=[ops.vocabulary([1])]), "default b'a' does not fit"),
        ([1], tl.dense("x", default=0.5, ops=[ops.vocabulary([1])]), "default 0.5 does not fit"),
        ([1], tl.dense("x", dtype="int8", ops=[ops.vocabulary(range(128))]), "129 ids"),
    ],
)
def test_an_op_on_the_wrong_type_fails_at_the_call(values, tensor, message):
    with pytest.raises(tl.SchemaError, match=message):
        tl.open(pa.table({"x": values})).WithTensors({"t": tensor})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.clip(2, 1), "between low and high"),
        (lambda: ops.clip("a", 1), "low must be a number"),
        (lambda: ops.normalize(std=-1), "std from 0 up"),
        (lambda: ops.normalize(np.nan), "not NaN"),
        (lambda: ops.bucketize([2, 1]), "sorted, but 1 follows 2"),
        (lambda: ops.bucketize([]), "one boundary or more"),
        (lambda: ops.bucketize(1), "from 2 to 16,384"),
        (lambda: ops.bucketize(2.5), "list of boundaries or a count"),
        (lambda: ops.vocabulary(["a", "b", b"a"]), "b'a' comes again"),
        (lambda: ops.vocabulary(["a", 1]), "list of strings, or of integers"),
        (lambda: ops.vocabulary([0.5]), "not double"),
        (lambda: ops.vocabulary(["a", None]), "not None"),
        (lambda: ops.vocabulary({"a"}), "in the order of their ids"),
        (lambda: ops.vocabulary("vocab.txt"), "not a str"),
        (lambda: ops.vocabulary(["a"], top_k=1), "pass no values"),
        (lambda: ops.vocabulary(oov_buckets=-1), "from 0"),
        (lambda: tl.dense("x", ops=ops.log1p()), "ops must be a list"),
        (lambda: tl.dense("x", ops=[ops.log1p]), "each op is what"),
        (lambda: tl.dense("x", [2], [1, 2, 3]), r"list in the shape \[2\]"),
    ],
)
def test_an_invalid_argument_says_what_is_valid(call, message):
    with pytest.raises((tl.SchemaError, TypeError), match=message):
        call()


def test_too_many_values_are_refused_before_they_are_read():
    with pytest.raises(tl.SchemaError, match="at most 16,777,216 values"):
        ops.vocabulary(range(10**12))
