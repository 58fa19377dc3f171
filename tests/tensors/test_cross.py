import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfxio_lite as tl
from tfxio_lite import ops

from support.features import make, open_columns, read_all, to_plain

tf = pytest.importorskip("tensorflow")

STRINGS = st.lists(st.binary(max_size=20), max_size=3)
ROW = st.tuples(STRINGS, st.lists(st.integers(-(2**63), 2**63 - 1), max_size=3), STRINGS)


@settings(max_examples=25, deadline=None)
@given(st.lists(ROW, min_size=1, max_size=5), st.sampled_from([1, 1000, 2**63 - 1]))
def test_it_equals_tensorflows(rows, buckets):
    lists = list(zip(*rows, strict=True))
    types = [(pa.binary(), tf.string), (pa.int64(), tf.int64), (pa.binary(), tf.string)]
    columns, inputs = {}, []
    for name, each, (ours, theirs) in zip("abc", lists, types, strict=True):
        columns[name] = pa.array(each, pa.list_(ours))
        inputs.append(tf.ragged.constant(each, theirs, ragged_rank=1).to_sparse())
    expected = tf.sparse.cross_hashed(inputs, buckets)
    assert to_plain(make(tl.cross(["a", "b", "c"], buckets), **columns)) == to_plain(expected)


def test_tensors_are_crossed_after_their_defaults_and_ops():
    ages = tl.dense("age", default=0, ops=[ops.bucketize(2)])
    found = make(
        tl.cross([ages, "city"], 1000, default=-1),
        age=[9, 70, None, 9, 70],
        city=[*"aab", None, "c"],
    )
    inputs = [
        tf.constant([[0], [1], [0], [1]], tf.int64),
        tf.constant([["a"], ["a"], ["b"], ["c"]]),
    ]
    first, second, third, last = tf.sparse.cross_hashed(inputs, 1000).values.numpy()
    assert found.tolist() == [[first], [second], [third], [-1], [last]]


def test_a_dense_cross_of_lists_says_what_to_do():
    io = open_columns({"t": tl.stack([tl.cross(["a", "b"], 9)])}, a=[[1], [1, 2]], b=[1, 1])
    with pytest.raises(tl.DataError, match=r'record 1: .*"a x b" has 2 ids.* stack of ragged'):
        read_all(io)


def test_a_cross_that_explodes_is_refused_before_it_is_made():
    io = open_columns({"t": tl.cross(["a"] * 9, 9)}, a=[[1], list(range(1000))])
    with pytest.raises(tl.DataError, match=r"record 1: .*max_fill_bytes"):
        read_all(io)


def test_floats_are_refused_at_the_call():
    with pytest.raises(tl.SchemaError, match=r"needs strings or integers\. Cross its buckets"):
        open_columns({"t": tl.cross(["a", "b"], 9)}, a=[1], b=[0.5])
