"""tf.Transform gives the same results from our sources as from tfx-bsl's."""

import pickle
import runpy
from pathlib import Path

import apache_beam as beam
import numpy as np
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from tensorflow_metadata.proto.v0 import schema_pb2
from tensorflow_transform.tf_metadata import schema_utils
from tfx_bsl.public import tfxio as theirs

import tfxio_lite as tl

from support.records import example, parse_schema, sequence_example, write_tfrecord

USED = ["company", "fare", "trip_start_timestamp"]
OUTPUTS = ["start", "company", "fare", "scaled"]


def filled(tensor, default):
    if isinstance(tensor, tf.SparseTensor):
        one_wide = tf.SparseTensor(tensor.indices, tensor.values, [tensor.dense_shape[0], 1])
        tensor = tf.sparse.to_dense(one_wide, default)
    return tf.reshape(tensor, [-1])


def preprocess(inputs):
    fare = filled(inputs["fare"], 0.0)
    return {
        "start": filled(inputs["trip_start_timestamp"], 0),
        "company": tft.compute_and_apply_vocabulary(filled(inputs["company"], "none")),
        "fare": fare,
        "scaled": tft.scale_to_z_score(fare),
    }


def transformed(io, folder):
    """The output's schema, and its rows in sorted order."""
    with beam.Pipeline("FnApiRunner") as pipeline, tft_beam.Context(str(folder / "temp")):
        dataset = (pipeline | io.BeamSource(), io.TensorAdapterConfig())
        (batches, metadata), _ = dataset | tft_beam.AnalyzeAndTransformDataset(
            preprocess, output_record_batches=True
        )
        (
            batches
            | beam.MapTuple(lambda batch, _: [batch[n].flatten().tolist() for n in OUTPUTS])
            | beam.combiners.ToList()
            | beam.Map(lambda found: (folder / "rows").write_bytes(pickle.dumps(found)))
        )
    rows = np.hstack(pickle.loads((folder / "rows").read_bytes())).T
    return metadata.schema, np.array(sorted(rows.tolist()))


def as_tfrecord(parquet, schema, path):
    """The same trips as tf.Examples, written without the code under test."""
    casts = {schema_pb2.INT: int, schema_pb2.FLOAT: float, schema_pb2.BYTES: str}
    used = {f.name: casts[f.type] for f in schema.feature if f.name in USED}
    rows = pq.read_table(parquet, columns=USED).to_pylist()
    return write_tfrecord(
        path, [example(**{n: used[n](v) for n, v in row.items() if v is not None}) for row in rows]
    )


@pytest.fixture(scope="module", params=["tfrecord", "parquet"])
def taxi(request, data_dir, tmp_path_factory):
    """Our source, and the result of tfx-bsl's run on the same trips."""
    folder, root = tmp_path_factory.mktemp("reference"), data_dir / "tfx_taxi"
    schema = parse_schema((root / "schema_gen/schema.pbtxt").read_text())
    files = records = str(root / "csv_example_gen/Split-eval/*")
    if request.param == "parquet":
        files = root / "external/parquet/data.parquet"
        records = as_tfrecord(files, schema, folder / "trips")
    reference = theirs.TFExampleRecord(records, schema=schema, telemetry_descriptors=["test"])
    if request.param == "parquet":
        reference = reference.Project(USED)
    return tl.open(files, schema), transformed(reference, folder)


@pytest.mark.parametrize("projected", [False, True], ids=["whole", "projected"])
def test_taxi_result_equals_tfx_bsls(taxi, projected, tmp_path):
    io, (expected_schema, expected) = taxi
    schema, rows = transformed(io.Project(USED) if projected else io, tmp_path)
    assert schema == expected_schema
    assert len(rows) in (5091, 10000)
    np.testing.assert_array_equal(rows[:, :3], expected[:, :3])
    # Other batch boundaries round the float32 mean and variance differently.
    np.testing.assert_allclose(rows[:, 3], expected[:, 3], rtol=1e-4, atol=1e-5)


def test_taxi_ids_and_scaled_values_equal_tf_transforms(data_dir, tmp_path):
    root = data_dir / "tfx_taxi"
    files = str(root / "csv_example_gen/Split-train/*")
    schema = parse_schema((root / "schema_gen/schema.pbtxt").read_text())
    scaled = ["fare", "trip_miles", "trip_seconds", "trip_start_timestamp"]
    known = {"company": (None, 1, 1), "payment_type": (3, 1, 5), "trip_seconds": (None, 2, 3)}
    tensors = {f"{name}_z": tl.sparse(name, ops=[tl.ops.normalize()]) for name in scaled}
    for name, (top_k, least, buckets) in known.items():
        op = tl.ops.vocabulary(top_k=top_k, min_count=least, oov_buckets=buckets)
        tensors[f"{name}_id"] = tl.sparse(name, ops=[op])

    def analyze(inputs):
        outputs = {f"{name}_z": tft.scale_to_z_score(inputs[name]) for name in scaled}
        for name, (top_k, least, buckets) in known.items():
            outputs[f"{name}_id"] = tft.compute_and_apply_vocabulary(
                inputs[name], top_k=top_k, frequency_threshold=least, num_oov_buckets=buckets
            )
        return outputs

    io = theirs.TFExampleRecord(files, schema=schema, telemetry_descriptors=["test"])
    with beam.Pipeline("FnApiRunner") as pipeline, tft_beam.Context(str(tmp_path / "temp")):
        dataset = (pipeline | io.BeamSource(), io.TensorAdapterConfig())
        _ = dataset | tft_beam.AnalyzeDataset(analyze) | tft_beam.WriteTransformFn(str(tmp_path))
    raw = tl.open(files, schema)
    (inputs,) = raw.TFDataset(batch_size=10**5)
    expected = tft.TFTransformOutput(str(tmp_path)).transform_raw_features(inputs)
    (found,) = raw.WithTensors(tensors).Fit().NumpyBatches(batch_size=10**5)
    for name in tensors:
        assert found[name].values.dtype == expected[name].dtype.as_numpy_dtype
        tolerance = 0 if name.endswith("_id") else 1e-4  # theirs adds up in float32
        np.testing.assert_allclose(found[name].values, expected[name].values, tolerance, tolerance)


@pytest.mark.parametrize("steps", [None, {"s": [1, [2, 3]]}], ids=["flat", "sequences"])
def test_an_inferred_schema_loads(steps, tmp_path):
    context = {"id": 1, "tags": ["a", "b"]}
    records = [{**context, "tags": "a"}, context]
    path = write_tfrecord(
        tmp_path / "data", [sequence_example(r, steps) if steps else example(**r) for r in records]
    )
    expected = {"id": tf.io.FixedLenFeature([1], tf.int64), "tags": tf.io.VarLenFeature(tf.string)}
    if steps:
        expected["##SEQUENCE##.s"] = tf.io.RaggedFeature(tf.int64, "s", row_splits_dtype=tf.int64)
    assert schema_utils.schema_as_feature_spec(tl.open(path).InferSchema()).feature_spec == expected


@pytest.mark.slow
def test_example_pipeline(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples/transform_pipeline.py"))["main"]()
    output = capsys.readouterr().out
    assert "2000 fares, mean 0.00, deviation 1.00" in output
    assert "Vocabulary: cash, card, voucher" in output
