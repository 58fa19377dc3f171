import numpy as np
import pytest
import tensorflow as tf

import tfxio_lite as tl

VARLEN = tf.SparseTensorSpec([None, None], tf.int32)


def parts(tensor):
    return [part.numpy().tolist() for part in tf.nest.flatten(tensor, expand_composites=True)]


@pytest.mark.parametrize(
    "tensor",
    [
        tf.constant([b"a\0", b""]),
        tf.reshape(tf.range(12.0), [2, 3, 2]),
        tf.zeros([0, 2], tf.uint8),
        tf.ragged.constant([[["a"], []], []], row_splits_dtype=tf.int32),
        tf.ragged.constant([[[1, 2], [3, 4]], []], ragged_rank=1),
        tf.SparseTensor([[0, 3], [2, 1]], [7, 8], [4, 5]),
        tf.SparseTensor([[0, 1, 1]], ["a"], [2, 2, 3]),
    ],
)
def test_the_adapter_gives_the_tensor_back(tensor):
    converter = tl.TensorsToRecordBatchConverter({"x": tf.type_spec_from_value(tensor)})
    batch = converter.convert({"x": tensor})
    batch.validate(full=True)
    adapter = tl.TensorAdapter(converter.arrow_schema(), converter.tensor_representations())
    assert parts(adapter.ToBatchTensors(batch)["x"]) == parts(tensor)
    assert converter.convert(adapter.ToNumpy(batch)).equals(batch)


def test_unordered_sparse_values_reach_their_rows():
    tensor = tf.SparseTensor([[2, 0], [0, 1], [0, 0]], [3, 2, 1], [3, 2])
    batch = tl.TensorsToRecordBatchConverter({"x": VARLEN}).convert({"x": tensor})
    assert batch.to_pydict() == {"x": [[1, 2], [], [3]]}


@pytest.mark.parametrize(
    ("spec", "tensor", "message"),
    [
        (VARLEN, tf.SparseTensor([[0, 1]], [1], [1, 2]), "gaps"),
        (VARLEN, tf.SparseTensor([[1, 0]], [1], [1, 2]), "outside"),
        (VARLEN, tf.constant([[1]]), "is dense"),
        (tf.TensorSpec([None, 2, 3]), tf.zeros([1, 3, 2]), "shape"),
        (tf.TensorSpec([None]), np.zeros(1), "float64"),
        (tf.TensorSpec([None]), tf.zeros(2), "has 2 rows"),
        (tf.RaggedTensorSpec([None, None]), tl.RaggedValue(np.ones(2, "f"), [0, 1]), "splits"),
        (tf.TensorSpec([None], tf.bool), None, "cast"),
        (tf.TensorSpec([None, None]), None, "ensure_shape"),
    ],
)
def test_what_would_be_garbled_is_refused(spec, tensor, message):
    with pytest.raises(ValueError, match=message):
        converter = tl.TensorsToRecordBatchConverter({"a": tf.TensorSpec([None]), "x": spec})
        converter.convert({"a": tf.zeros(1), "x": tensor})
