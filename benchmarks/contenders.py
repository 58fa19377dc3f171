"""The readers that are timed.

Each function returns one pass over the data, and only iterating that is timed. A generator's whole
body is therefore timed, opening the files included, while a tf.data.Dataset is traced beforehand.
"""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import apache_beam as beam
import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from tfx_bsl.coders import sequence_example_coder
from tfx_bsl.public import tfxio as bsl
from tfx_bsl.tfxio import tensor_representation_util

import tfxio_lite as tl

from .files import Data
from .workloads import SEQUENCE_COLUMN, Feature, Workload

_DTYPES = {"INT": tf.int64, "FLOAT": tf.float32, "BYTES": tf.string}
_READ_BUFFER_BYTES = 8 * 2**20


def our_batches(
    data: Data, *, schema: bool = True, project: Sequence[str] = (), **options: Any
) -> Iterator[pa.RecordBatch]:
    io = tl.open(data.paths(), data.workload.schema() if schema else None)
    if project:
        io = io.Project(list(project))
    yield from io.RecordBatches(batch_size=data.workload.batch_size, **options)


def our_shards(data: Data, count: int) -> Iterator[pa.RecordBatch]:
    """Every shard in turn. Each has its own TFXIO, as in its own process, so none shares counts."""
    paths, schema, size = data.paths(), data.workload.schema(), data.workload.batch_size
    for index in range(count):
        io = tl.open(paths, schema)
        yield from io.RecordBatches(batch_size=size, num_shards=count, shard_index=index)


def our_dataset(data: Data) -> tf.data.Dataset:
    io = tl.open(data.paths(), data.workload.schema())
    return io.TFDataset(batch_size=data.workload.batch_size)


def our_adapter(data: Data) -> Iterator[dict[str, Any]]:
    adapter = tl.open(data.paths(), data.workload.schema()).TensorAdapter()
    return map(adapter.ToBatchTensors, list(our_batches(data)))


def our_beam(data: Data) -> Iterator[pa.RecordBatch]:
    return _beam_row_count(data, lambda: tl.open(data.paths(), data.workload.schema()))


def bsl_beam(data: Data) -> Iterator[pa.RecordBatch]:
    return _beam_row_count(data, lambda: _bsl_tfxio(data))


def bsl_batches(data: Data) -> Iterator[pa.RecordBatch]:
    options = bsl.RecordBatchesOptions(data.workload.batch_size, num_epochs=1, shuffle=False)
    return _bsl_tfxio(data).RecordBatches(options)


def bsl_sequence_batches(data: Data) -> Iterator[pa.RecordBatch]:
    """tfx-bsl has no RecordBatches for sequences, so tf.data feeds its decoder."""
    decoder = sequence_example_coder.SequenceExamplesToRecordBatchDecoder(
        SEQUENCE_COLUMN, data.workload.schema().SerializeToString()
    )
    records = _record_batches(data).prefetch(tf.data.AUTOTUNE)
    return (decoder.DecodeBatch(batch.numpy()) for batch in _lazily(records))


def bsl_dataset(data: Data) -> tf.data.Dataset:
    options = bsl.TensorFlowDatasetOptions(
        data.workload.batch_size, num_epochs=1, shuffle=False, sloppy_ordering=True
    )
    return _bsl_tfxio(data).TensorFlowDataset(options).prefetch(tf.data.AUTOTUNE)


def bsl_adapter(data: Data) -> Iterator[dict[str, Any]]:
    # Both adapters get the same batches.
    return map(_bsl_tfxio(data).TensorAdapter().ToBatchTensors, list(our_batches(data)))


def tuned_dataset(data: Data) -> tf.data.Dataset:
    """Parallel buffered reads, batch, parallel parsing and prefetch, in any order."""
    workload = data.workload
    context = {f.name: _parsing_spec(workload, f) for f in workload.features if not f.sequence}
    lists = {f.name: _parsing_spec(workload, f) for f in workload.features if f.sequence}

    def parse(records: tf.Tensor) -> dict[str, Any]:
        if not lists:
            return tf.io.parse_example(records, context)
        tensors, sequences, _ = tf.io.parse_sequence_example(records, context, lists)
        return tensors | {f"{SEQUENCE_COLUMN}.{name}": value for name, value in sequences.items()}

    parsed = _record_batches(data).map(parse, tf.data.AUTOTUNE, deterministic=False)
    return parsed.prefetch(tf.data.AUTOTUNE)


def pyarrow_batches(data: Data) -> Iterator[pa.RecordBatch]:
    for path in data.paths():
        with pq.ParquetFile(path) as file:
            yield from file.iter_batches(data.workload.batch_size)


def pyarrow_dataset(data: Data) -> tf.data.Dataset:
    """One array for each column, through `from_generator`. For scalar columns only."""
    signature = {f.name: tf.TensorSpec([None, 1], _DTYPES[f.type]) for f in data.workload.features}

    def arrays() -> Iterator[dict[str, Any]]:
        for batch in pyarrow_batches(data):
            yield {name: batch[name].to_numpy(zero_copy_only=False)[:, None] for name in signature}

    dataset = tf.data.Dataset.from_generator(arrays, output_signature=signature)
    return dataset.prefetch(tf.data.AUTOTUNE)


def _beam_row_count(data: Data, source: Callable[[], Any]) -> Iterator[pa.RecordBatch]:
    """Builds and runs a pipeline. Its result is one row, the count, which must be right."""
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
    yield pa.record_batch({"rows": [count]})


def _bsl_tfxio(data: Data) -> bsl.TFXIO:
    kind, schema = bsl.TFExampleRecord, data.workload.schema()
    if data.workload.has_sequences:
        kind = bsl.TFSequenceExampleRecord
        # Its sequence dataset does not infer representations.
        inferred = tensor_representation_util.InferTensorRepresentationsFromSchema(schema)
        tensor_representation_util.SetTensorRepresentationsInSchema(schema, inferred)
    return kind(data.paths(), schema=schema, telemetry_descriptors=["benchmark"])


def _record_batches(data: Data) -> tf.data.Dataset:
    """Batches inside each file's reader, so that threads hand over batches, not single records."""
    compression = "GZIP" if data.form == "gzip" else ""

    def read(path: tf.Tensor) -> tf.data.Dataset:
        records = tf.data.TFRecordDataset(path, compression, _READ_BUFFER_BYTES)
        return records.batch(data.workload.batch_size)

    paths = tf.data.Dataset.from_tensor_slices(data.paths())
    return paths.interleave(read, num_parallel_calls=tf.data.AUTOTUNE, deterministic=False)


def _lazily(dataset: tf.data.Dataset) -> Iterator[tf.Tensor]:
    """Puts off making the iterator, which could start to read, until the clock runs."""
    yield from dataset


def _parsing_spec(workload: Workload, feature: Feature) -> Any:
    dtype = _DTYPES[feature.type]
    if feature.dense:
        return tf.io.FixedLenFeature([feature.count[0]], dtype)
    if feature.sequence or workload.ragged:
        return tf.io.RaggedFeature(dtype, row_splits_dtype=tf.int64)
    return tf.io.VarLenFeature(dtype)
