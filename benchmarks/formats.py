"""The suite `formats`: each format against its best reader, and the cache."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset
import pyarrow.json

import tfxio_lite as tl

from .fingerprints import hash_rows
from .harness import Comparison, Contender
from .workloads import (
    CATEGORIES,
    CLICKS,
    IMAGES,
    NUMBERS,
    PARTS,
    SEQUENCE_COLUMN,
    SEQUENCES,
    WIDE,
    Data,
    open_ours,
    read_arrays,
    read_batches,
)

_ARROW_TYPES = {"INT": pa.int64(), "FLOAT": pa.float32(), "BYTES": pa.binary()}
_CLICK_TYPES = pa.schema((f.name, _ARROW_TYPES[f.type]) for f in CLICKS.features)
_BUCKETS = 1_000_000

_hash_numbers = partial(hash_rows, columns=["label", *NUMBERS])


def list_formats(scale: float) -> Iterator[Comparison]:
    yield from _list_records(scale)
    yield from _list_tables(scale)
    yield from _list_caches(scale)


# TFRecord, against tfx-bsl


def _list_records(scale: float) -> Iterator[Comparison]:
    compare = partial(Comparison, needs=("tfx_bsl",))
    clicks = Data(CLICKS, "plain", scale, laps=2)
    for name, label, data, target in [
        ("clicks", "clicks", clicks, 12),
        ("gzip", "clicks, gzip", replace(clicks, form="gzip"), 6),
        ("wide", "wide", replace(clicks, workload=WIDE), 12),
        ("images", "images", Data(IMAGES, "plain", scale, laps=4), 1.5),
        ("sequences", "sequences", Data(SEQUENCES, "plain", scale, laps=2), 6),
    ]:
        ours = Contender("`RecordBatches`", read_batches, target=target)
        read = _read_bsl_sequences if data.workload.has_sequences else _read_bsl
        yield compare(f"formats/records/{name}", label, data, [ours], [Contender("tfx-bsl", read)])

    ours = Contender("`BeamSource`", partial(_count_in_beam, open_ours), target=8)
    peer = Contender("tfx-bsl", partial(_count_in_beam, open_bsl))
    yield compare("formats/records/beam", "clicks", clicks, [ours], [peer], digest=sum)

    ours = Contender("`RecordBatchToExamplesEncoder`", _encode_ours, target=3)
    peer = Contender("tfx-bsl", _encode_bsl)
    yield compare("formats/records/encoder", "clicks", clicks, [ours], [peer], _hash_encoded)


def open_bsl(data: Data) -> Any:
    from tfx_bsl.public import tfxio

    schema = data.workload.make_schema()
    return tfxio.TFExampleRecord(data.paths(), schema=schema, telemetry_descriptors=["benchmark"])


def _read_bsl(data: Data) -> Iterator[pa.RecordBatch]:
    from tfx_bsl.public import tfxio

    options = tfxio.RecordBatchesOptions(data.workload.batch_size, num_epochs=1, shuffle=False)
    return open_bsl(data).RecordBatches(options)


def _read_bsl_sequences(data: Data) -> Iterator[pa.RecordBatch]:
    """tfx-bsl has no RecordBatches for sequences, so tf.data feeds its decoder."""
    import tensorflow as tf
    from tfx_bsl.coders.sequence_example_coder import SequenceExamplesToRecordBatchDecoder

    from .training import read_records

    schema = data.workload.make_schema().SerializeToString()
    decoder = SequenceExamplesToRecordBatchDecoder(SEQUENCE_COLUMN, schema)
    batches = read_records(data).prefetch(tf.data.AUTOTUNE)
    return (decoder.DecodeBatch(batch.numpy()) for batch in batches)


def make_pipeline() -> Any:
    import apache_beam as beam
    from apache_beam.options.pipeline_options import PipelineOptions
    from apache_beam.runners.portability.fn_api_runner import FnApiRunner

    return beam.Pipeline(FnApiRunner(), PipelineOptions([]))


def _count_in_beam(open_source: Callable[[Data], Any], data: Data) -> Iterator[int]:
    import apache_beam as beam

    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder) / "count"
        with make_pipeline() as pipeline:
            _ = (
                pipeline
                | open_source(data).BeamSource(data.workload.batch_size)
                | beam.Map(lambda batch: batch.num_rows)
                | beam.CombineGlobally(sum)
                | beam.Map(lambda count: result.write_text(str(count)))
            )
        yield int(result.read_text())


@lru_cache(maxsize=2)  # the data and its sample
def _hold_batches(data: Data) -> list[pa.RecordBatch]:
    return list(read_batches(data))


def _encode_ours(data: Data) -> Iterator[list[bytes]]:
    return map(tl.RecordBatchToExamplesEncoder().encode, _hold_batches(data))


def _encode_bsl(data: Data) -> Iterator[list[bytes]]:
    from tfx_bsl.public import tfxio

    return map(tfxio.RecordBatchToExamplesEncoder().encode, _hold_batches(data))


def _hash_encoded(batches: Iterable[list[bytes]]) -> np.ndarray:
    return hash_rows(
        map(tl.ExamplesToRecordBatchDecoder(CLICKS.make_schema()).DecodeBatch, batches)
    )


# Tables, against pyarrow and Polars


def _list_tables(scale: float) -> Iterator[Comparison]:
    parquet = Data(CLICKS, "parquet", PARTS * scale, files=1, copies=10)
    csv = Data(CLICKS, "csv", scale, laps=4)
    quoted, jsonl = replace(csv, form="quoted.csv"), Data(CLICKS, "jsonl", scale)
    read_csv = Contender("pyarrow's `read_csv`", _read_csv)
    for name, label, data, peer, target in [
        ("parquet", "Parquet", parquet, Contender("`pyarrow.dataset`", scan_parquet), 0.9),
        ("csv", "CSV", csv, read_csv, 0.8),
        ("quoted-csv", "CSV, with quoted strings", quoted, read_csv, 0.8),
        ("jsonl", "JSON Lines", jsonl, Contender("pyarrow's `read_json`", _read_json), 0.7),
    ]:
        ours = Contender("`RecordBatches`", read_batches, target=target)
        yield Comparison(f"formats/tables/{name}", label, data, [ours], [peer])

    # Inferred text is bytes here and str there, so only the numbers are compared.
    ours = Contender("`RecordBatches`", _infer_and_read, target=0.7)
    peer = replace(read_csv, read=partial(_read_csv, types=None))
    name, label = "formats/tables/untyped-csv", "CSV, without a schema"
    yield Comparison(name, label, csv, [ours], [peer], _hash_numbers)

    ours, peer = (
        Contender("`RecordBatches`", read_batches, target=2),
        Contender("Polars", _read_avro),
    )
    avro, needs = Data(CLICKS, "avro", scale * 0.8), ("polars", "fastavro")
    yield Comparison("formats/tables/avro", "Avro", avro, [ours], [peer], needs=needs)

    # Polars has another hash function, so only the numbers are compared.
    ours = Contender("`NumpyBatches`", _hash_with_ours, target=0.7)
    peer = Contender("Polars", _hash_with_polars)
    name, label = "formats/tables/hashed-parquet", "Parquet, with hashed strings"
    yield Comparison(name, label, parquet, [ours], [peer], _hash_numbers, needs=("polars",))


def scan_parquet(data: Data) -> Iterator[pa.RecordBatch]:
    dataset = pyarrow.dataset.dataset(data.paths(), format="parquet")
    return dataset.to_batches(batch_size=data.workload.batch_size, use_threads=True)


def _read_csv(data: Data, types: pa.Schema | None = _CLICK_TYPES) -> Iterator[pa.RecordBatch]:
    options = pyarrow.csv.ConvertOptions(column_types=types)
    for path in data.paths():
        table = pyarrow.csv.read_csv(path, convert_options=options)
        yield from table.to_batches(data.workload.batch_size)


def _read_json(data: Data) -> Iterator[pa.RecordBatch]:
    options = pyarrow.json.ParseOptions(explicit_schema=_CLICK_TYPES)
    for path in data.paths():
        table = pyarrow.json.read_json(path, parse_options=options)
        yield from table.to_batches(data.workload.batch_size)


def _read_avro(data: Data) -> Iterator[Any]:
    import polars as pl

    return map(pl.read_avro, data.paths())


def _infer_and_read(data: Data) -> Iterator[pa.RecordBatch]:
    return tl.open(data.paths()).RecordBatches(batch_size=data.workload.batch_size)


def _hash_with_ours(data: Data) -> Iterator[dict[str, Any]]:
    hashed = {name: tl.dense(name, hash_buckets=_BUCKETS) for name in CATEGORIES}
    return open_ours(data).WithTensors(hashed).NumpyBatches(batch_size=data.workload.batch_size)


def _hash_with_polars(data: Data) -> Iterator[dict[str, Any]]:
    """Yields all rows at once, as an array for each column."""
    import polars as pl

    ids = pl.col(CATEGORIES).hash() % _BUCKETS
    frame = pl.scan_parquet(data.paths()).with_columns(ids).collect()
    yield {column.name: column.to_numpy()[:, None] for column in frame}


# The cache, against our read of the same rows in plain TFRecord


def _list_caches(scale: float) -> Iterator[Comparison]:
    data = Data(CLICKS, "plain", scale, laps=8)
    for name, label, shuffle in (
        ("in-order", "clicks", False),
        ("shuffled", "clicks, shuffled", True),
    ):
        ours = [
            Contender(
                f"A `Cache` of {title}", partial(_read_cache, form, shuffle=shuffle), target=1
            )
            for form, title in [("csv", "CSV"), ("gzip", "gzip")]
        ]
        peer = Contender("plain TFRecord", partial(read_arrays, shuffle=shuffle))
        yield Comparison(f"formats/cache/{name}", label, data, ours, [peer])


def _read_cache(form: str, data: Data, *, shuffle: bool) -> Iterator[dict[str, Any]]:
    cached = open_ours(replace(data, form=form)).Cache()
    return cached.NumpyBatches(batch_size=data.workload.batch_size, shuffle=shuffle)
