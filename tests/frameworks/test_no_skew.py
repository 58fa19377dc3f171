"""The Loader, TFDataset, TensorAdapter and DecodeFunction give the same features, bit for bit."""

import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tfxio_lite as tl
from tfxio_lite import ops

from support.features import open_columns, read_all, to_plain_batch
from support.records import (
    SEQUENCE,
    Wire,
    bytes_list,
    example,
    field,
    float_list,
    int64_list,
    schema_of,
    write_tfrecord,
)

tf = pytest.importorskip("tensorflow")

VALUES = {
    "INT": (int64_list, st.integers(-2, 5) | st.integers(-(2**63), 2**63 - 1)),
    # TensorFlow takes subnormal numbers for 0.
    "FLOAT": (float_list, st.floats(width=32, allow_subnormal=False) | st.sampled_from([0.7, 1.0])),
    "BYTES": (
        bytes_list,
        st.sampled_from([b"a", b"b", b"", b"a long one"]) | st.binary(max_size=9),
    ),
}
# One value or none; and then lists.
TYPES = {"i": "INT", "f": "FLOAT", "s": "BYTES", "is": "INT", "fs": "FLOAT", "ss": "BYTES"}
TYPES |= {"j": "INT", "g": "FLOAT", "t": "BYTES"}
SCALE = [ops.clip(-0.5, 1e6), ops.log1p(), ops.normalize()]
WORDS = ops.vocabulary(top_k=3, oov_buckets=4)
GROUPS = {
    "stacks": {
        "numbers": tl.stack([tl.dense(name, default=0) for name in "fgi"], ops=SCALE),
        "ids": tl.stack(
            [
                *(tl.dense(name, default=-1, hash_buckets=1000) for name in "st"),
                tl.dense("j", default=3, ops=[ops.vocabulary(oov_buckets=2)]),
                tl.padded("ss", 2, ops=[WORDS], keep="last"),
            ],
            dtype="int32",
        ),
        "lists": tl.stack([tl.ragged("ss", ops=[WORDS]), tl.ragged("is", hash_buckets=9)]),
    },
    "alone": {
        "i": tl.dense("i", [], default=np.nan, dtype="float32"),
        "j": tl.dense("j", default=7, hash_buckets=2**63 - 1),
        "f": tl.dense("f", default=0.7, ops=[ops.bucketize([-1, 0.7, 0.7, 1e30])]),
        "g": tl.dense("g", default=0.1, ops=[ops.normalize(0.3, 0.5)]),
        "s": tl.dense("s", [1, 1], default="a", ops=[ops.vocabulary(oov_buckets=0)]),
        "t": tl.dense("t", default="", ops=[ops.vocabulary(min_count=100)]),
        "is": tl.sparse("is", ops=[ops.clip(-1, 2**62), ops.bucketize(3)], dtype="uint8"),
        "fs": tl.padded("fs", fill=-1, ops=[ops.log1p(), ops.bucketize(4)]),
        "ss": tl.padded("ss", max_length=2, side="left", mask="mask", ops=[WORDS]),
    },
    "features that are read twice": {
        "a": tl.dense("i", default=1, ops=[ops.normalize(), ops.bucketize(3)]),
        "b": tl.dense("i", default=2.5, ops=[ops.log1p()]),
        "c": tl.ragged("s", decode="uint8", ops=[ops.normalize()]),
        "d": tl.padded("s", 4, decode="int8", side="left", keep="last", mask="mask"),
        "e": tl.padded("fs", [2, 1], ops=[ops.clip(0.1, 0.7)]),
    },
    "crosses": {
        "sparse": tl.cross(["ss", "is", "s"], 1000, ops=[ops.vocabulary(top_k=2)]),
        "dense": tl.cross([tl.dense("f", [], 0, ops=[ops.bucketize(3)]), "t"], 50, default=50),
        "stacked": tl.stack([tl.ragged("j"), tl.cross(["ss", tl.ragged("is")], 7)]),
    },
}


@st.composite
def records(draw):
    features = {}
    for name, type_ in TYPES.items():
        encode, values = VALUES[type_]
        sizes = {"min_size": 1, "max_size": 1} if len(name) == 1 else {"max_size": 3}
        if draw(st.integers(0, 4)):
            features[name] = Wire(encode(*draw(st.lists(values, **sizes))))
    return example(**features)


@pytest.mark.slow
@pytest.mark.parametrize("group", GROUPS)
@settings(max_examples=12, deadline=None, suppress_health_check=list(HealthCheck))
@given(payloads=st.lists(records(), min_size=1, max_size=8))
def test_every_output_agrees(group, payloads, tmp_path_factory):
    path = write_tfrecord(tmp_path_factory.mktemp("rows") / "a", payloads)
    io = tl.TFExampleRecord(path, schema=schema_of(TYPES)).WithTensors(GROUPS[group])
    names = [name for name in io.TensorRepresentations() if name in GROUPS[group] or name == "mask"]
    io = io.Project(names).Fit()
    expected = to_plain_batch(next(iter(io.Loader(batch_size=8, shuffle=False))))
    assert to_plain_batch(next(iter(io.TFDataset(batch_size=8)))) == expected
    assert to_plain_batch(io.TensorAdapter().ToNumpy(next(io.RecordBatches()))) == expected
    served = tf.data.Dataset.from_tensor_slices(payloads).batch(8).map(io.DecodeFunction())
    assert to_plain_batch(next(iter(served))) == expected
    assert served.element_spec == io.TFDataset().element_spec


def serve_rows(io):
    encoder = tl.RecordBatchToExamplesEncoder(allow_loss=True)
    return io.DecodeFunction()(encoder.encode(next(io.RecordBatches())))


def test_large_integers_and_defaults_for_each_value_are_served():
    large = pa.array([2**64 - 1, 3, None], pa.uint64())
    tensors = {
        "a": tl.dense("a", default=0, hash_buckets=99),
        "b": tl.ragged("b", ops=[ops.vocabulary([2**64 - 1], oov_buckets=9)]),
        "c": tl.ragged("c", ops=[ops.clip(5, 2**63 + 1), ops.bucketize([2**63 + 1])]),
        "d": tl.cross(["b", "c"], 99),
        "pair": tl.dense("pair", [2], ["x", "y"]),
        "again": tl.dense("again", [2], [1, 2], dtype="int8"),
        "twice": tl.ragged("again"),
    }
    pairs = {"pair": [None, ["a", "b"], None], "again": [[3, 4], None, None]}
    io = open_columns(tensors, a=large, b=large, c=large, **pairs)
    assert to_plain_batch(serve_rows(io)) == to_plain_batch(read_all(io))


def test_float64_is_served_unless_the_rounding_of_a_request_would_show():
    values = np.random.default_rng(0).lognormal(size=500).round(2)
    for chain in [ops.bucketize(9)], [ops.log1p(), ops.normalize(), ops.bucketize(9)]:
        io = open_columns({"t": tl.dense("x", ops=chain)}, x=values).Fit()
        assert to_plain_batch(serve_rows(io)) == to_plain_batch(read_all(io))
    io = open_columns({"t": tl.dense("x", ops=[ops.normalize()])}, x=values).Fit()
    np.testing.assert_allclose(serve_rows(io)["t"], read_all(io)["t"], atol=1e-6)
    for op in ops.normalize(), ops.bucketize(9), ops.bucketize([1.7e9]):
        io = open_columns({"t": tl.dense("x", ops=[op])}, x=values * 1e4 + 1.7e9).Fit()
        with pytest.raises(tl.SchemaError, match="would round"):
            io.DecodeFunction()


def test_buckets_of_logarithms_agree_as_float64_too():
    tensor = tl.dense("x", dtype="float64", ops=[ops.log1p(), ops.bucketize(20)])
    io = open_columns({"t": tensor}, x=np.arange(600) % 30).Fit()
    assert to_plain_batch(serve_rows(io)) == to_plain_batch(read_all(io))


def test_an_adapter_without_its_source_refuses_to_skip_a_derived_column():
    io = tl.open(pa.table({"n": [1]})).WithColumns({"n": pc.field("n") * 10})
    with pytest.raises(tl.SchemaError, match="comes from WithColumns"):
        tl.TensorAdapter(io.ArrowSchema(), io.TensorRepresentations()).ToNumpy({"n": 1})


def test_a_tables_scalar_columns_give_a_row_for_each_value_of_a_request():
    adapter = open_columns({"t": tl.cross(["x", "y"], 9)}, x=["a"], y=["b"]).TensorAdapter()
    assert adapter.ToNumpy({"x": ["a", "c"], "y": ["b", "b"]})["t"].dense_shape.tolist() == [2, 1]


def test_ranking_lists_are_served_as_they_are_stored(tmp_path):
    documents = field(1, example(label=1, title="a")), field(1, example(title="b"))
    payloads = [b"".join(documents) + field(2, example(id=3)), field(2, example(id=4))]
    schema = schema_of({"id": "INT"}, {"label": "INT", "title": "BYTES"})
    io = tl.open(write_tfrecord(tmp_path / "a", payloads), schema, format="elwc")
    io = io.WithTensors({"label": tl.padded([SEQUENCE, "label"], [3, 1], fill=-1)})
    served = io.DecodeFunction()(payloads)
    assert served["label"].numpy().tolist() == [[[1], [-1], [-1]], [[-1], [-1], [-1]]]
    assert io.DecodeFunction()(tf.constant([], tf.string))["label"].shape == (0, 3, 1)
    assert to_plain_batch(served) == to_plain_batch(read_all(io))


def test_a_graph_decoder_serves_the_chosen_tensors(tmp_path):
    class Words(tl.TFGraphRecordDecoder):
        def decode_record(self, records):
            words = tf.strings.split(records)
            sizes = tf.strings.length(words).to_sparse()
            return {"words": words, "sizes": sizes, "length": tf.strings.length(records)}

    Words().save(tmp_path / "decoder")
    payloads = [b"a bb a", b"", b"c"]
    io = tl.TFRecordToTensorTFXIO(write_tfrecord(tmp_path / "a", payloads), tmp_path / "decoder")
    tensors = {
        "words": tl.padded("words", 2, ops=[ops.vocabulary()]),
        "numbers": tl.stack(["length", tl.padded("sizes", 1)], ops=[ops.normalize()]),
    }
    io = io.WithTensors(tensors).Fit()
    served = io.DecodeFunction()(tf.constant(payloads))
    assert served["words"].numpy().tolist() == [[0, 2], [0, 0], [1, 0]]
    assert to_plain_batch(served) == to_plain_batch(read_all(io))


@pytest.mark.slow
def test_a_saved_model_holds_its_vocabularies_without_tracking_them(tmp_path):
    tensors = {name: tl.dense("x", [], ops=[ops.vocabulary(list(name))]) for name in ("ab", "ba")}
    decode = open_columns(tensors, x=["a"]).DecodeFunction()
    module = tf.Module()
    module.serve = tf.function(lambda records: decode(records), decode.input_signature)
    tf.saved_model.save(module, str(tmp_path))
    program = f"""
import tensorflow as tf
model = tf.saved_model.load({str(tmp_path)!r})
for call in model.serve, model.signatures["serving_default"]:
    tensors = call(tf.constant({[example(x=x) for x in "abc"]!r}))
    print(tensors["ab"].numpy(), tensors["ba"].numpy())
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "[0 1 2] [1 0 2]\n" * 2, done.stderr
