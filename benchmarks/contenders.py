"""The readers that need TensorFlow, tfx-bsl or Beam. Each returns one read of the data."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import apache_beam as beam
import pyarrow as pa
import tensorflow as tf
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from tfx_bsl.coders import sequence_example_coder
from tfx_bsl.public import tfxio as bsl
from tfx_bsl.tfxio import tensor_representation_util

from .files import Data
from .readers import open_ours, our_batches, pyarrow_batches
from .workloads import DEFAULT_VALUES, SEQUENCE_COLUMN, Feature, Workload

_DTYPES = {"INT": tf.int64, "FLOAT": tf.float32, "BYTES": tf.string}
_READ_BUFFER_BYTES = 8 * 2**20
_SHUFFLE_ROWS = 10_000


def hold_batches(data: Data) -> list[pa.RecordBatch]:
    """Returns the batches in memory. Each lap repeats the same ones."""
    return list(our_batches(replace(data, laps=1))) * data.laps


def our_dataset(
    data: Data, batch_size: int | None = None, shuffle: bool = False
) -> tf.data.Dataset:
    return open_ours(data).TFDataset(
        batch_size=batch_size or data.workload.batch_size,
        shuffle=shuffle,
        shuffle_buffer_size=_SHUFFLE_ROWS,
    )


def our_adapter(data: Data) -> Iterator[dict[str, Any]]:
    return map(open_ours(data).TensorAdapter().ToBatchTensors, hold_batches(data))


def our_beam(data: Data) -> Iterator[int]:
    return _beam_row_count(data, lambda: open_ours(data))


def bsl_beam(data: Data) -> Iterator[int]:
    return _beam_row_count(data, lambda: _bsl_tfxio(data))


def bsl_batches(data: Data) -> Iterator[pa.RecordBatch]:
    options = bsl.RecordBatchesOptions(data.workload.batch_size, num_epochs=1, shuffle=False)
    return _bsl_tfxio(data).RecordBatches(options)


def bsl_sequence_batches(data: Data) -> Iterator[pa.RecordBatch]:
    """tfx-bsl has no RecordBatches for sequences, so tf.data feeds its decoder."""
    decoder = sequence_example_coder.SequenceExamplesToRecordBatchDecoder(
        SEQUENCE_COLUMN, data.workload.schema().SerializeToString()
    )
    records = _record_batches(data, data.workload.batch_size).prefetch(tf.data.AUTOTUNE)
    return (decoder.DecodeBatch(batch.numpy()) for batch in records)


def bsl_dataset(data: Data) -> tf.data.Dataset:
    options = bsl.TensorFlowDatasetOptions(
        data.workload.batch_size, num_epochs=1, shuffle=False, sloppy_ordering=True
    )
    return _bsl_tfxio(data).TensorFlowDataset(options).prefetch(tf.data.AUTOTUNE)


def bsl_adapter(data: Data) -> Iterator[dict[str, Any]]:
    # Both adapters get the same batches.
    return map(_bsl_tfxio(data).TensorAdapter().ToBatchTensors, hold_batches(data))


def tuned_dataset(
    data: Data,
    batch_size: int | None = None,
    shuffle: bool = False,
    finish: Callable[[dict[str, Any]], dict[str, Any]] = dict,
    ragged: bool | None = None,
) -> tf.data.Dataset:
    """Parallel buffered reads, batch, parallel parsing and prefetch, in any order.

    `finish` changes the parsed tensors, in the same parallel step. `ragged` overrides
    the workload's.
    """
    workload = data.workload if ragged is None else replace(data.workload, ragged=ragged)
    context = {f.name: _parsing_spec(workload, f) for f in workload.features if not f.sequence}
    lists = {f.name: _parsing_spec(workload, f) for f in workload.features if f.sequence}

    def parse(records: tf.Tensor) -> dict[str, Any]:
        if not lists:
            return tf.io.parse_example(records, context)
        tensors, sequences, _ = tf.io.parse_sequence_example(records, context, lists)
        return tensors | {f"{SEQUENCE_COLUMN}.{name}": value for name, value in sequences.items()}

    records = _record_batches(data, batch_size or workload.batch_size, shuffle)
    parsed = records.map(lambda batch: finish(parse(batch)), tf.data.AUTOTUNE, deterministic=False)
    return parsed.prefetch(tf.data.AUTOTUNE)


def pyarrow_dataset(data: Data) -> tf.data.Dataset:
    """One array for each column, through `from_generator`. For scalar columns only."""
    signature = {f.name: tf.TensorSpec([None, 1], _DTYPES[f.type]) for f in data.workload.features}

    def arrays() -> Iterator[dict[str, Any]]:
        for batch in pyarrow_batches(data):
            yield {name: batch[name].to_numpy(zero_copy_only=False)[:, None] for name in signature}

    dataset = tf.data.Dataset.from_generator(arrays, output_signature=signature)
    return dataset.prefetch(tf.data.AUTOTUNE)


def _beam_row_count(data: Data, source: Callable[[], Any]) -> Iterator[int]:
    """Builds and runs a pipeline that counts the rows, and checks the count."""
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder) / "count"
        with beam.Pipeline(FnApiRunner(), PipelineOptions([])) as pipeline:
            _ = (
                pipeline
                | source().BeamSource(data.workload.batch_size)
                | beam.Map(lambda batch: batch.num_rows)
                | beam.CombineGlobally(sum)
                | beam.Map(lambda count: result.write_text(str(count)))
            )
        if (count := int(result.read_text())) != data.rows:
            raise RuntimeError(f"expected {data.rows} rows, counted {count}")
    yield count


def _bsl_tfxio(data: Data) -> bsl.TFXIO:
    kind, schema = bsl.TFExampleRecord, data.workload.schema()
    if data.workload.has_sequences:
        kind = bsl.TFSequenceExampleRecord
        # Its sequence dataset does not infer representations.
        inferred = tensor_representation_util.InferTensorRepresentationsFromSchema(schema)
        tensor_representation_util.SetTensorRepresentationsInSchema(schema, inferred)
    return kind(data.paths(), schema=schema, telemetry_descriptors=["benchmark"])


def _record_batches(data: Data, batch_size: int, shuffle: bool = False) -> tf.data.Dataset:
    """Shuffles and batches in each file's reader, so that threads hand over whole batches."""
    compression = "GZIP" if data.form == "gzip" else ""

    def read(path: tf.Tensor) -> tf.data.Dataset:
        records = tf.data.TFRecordDataset(path, compression, _READ_BUFFER_BYTES)
        if shuffle:
            records = records.shuffle(_SHUFFLE_ROWS)
        return records.batch(batch_size)

    paths = tf.data.Dataset.from_tensor_slices(data.paths())
    return paths.interleave(read, num_parallel_calls=tf.data.AUTOTUNE, deterministic=False)


def _parsing_spec(workload: Workload, feature: Feature) -> Any:
    dtype = _DTYPES[feature.type]
    if workload.defaults:
        return tf.io.FixedLenFeature([1], dtype, [DEFAULT_VALUES[feature.type]])
    if feature.dense:
        return tf.io.FixedLenFeature([feature.count[0]], dtype)
    if feature.sequence or workload.ragged:
        return tf.io.RaggedFeature(dtype, row_splits_dtype=tf.int64)
    return tf.io.VarLenFeature(dtype)
