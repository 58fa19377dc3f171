"""What BeamSource asks of object stores, counted at a server on loopback."""

import functools
import io
import random

import apache_beam as beam
import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.options.value_provider import RuntimeValueProvider
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from pyarrow import fs

import tfxio_lite as tl

from support.records import example, flipped, frame, schema_of
from support.store import Store

pytest.importorskip("boto3")

SCHEMA = schema_of({"id": "INT", "text": "BYTES"})
BYTES = 40_000_000
BATCHES = []  # each one's ids; steps are pickled, so they share state only through this module


@pytest.fixture
def store(monkeypatch):
    """A server that the environment points S3 clients to, in a process with no Pipeline yet."""
    with Store({}) as server:
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test")
        monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{server.address}")
        monkeypatch.setattr(FileSystems, "_pipeline_options", None)
        monkeypatch.setattr(RuntimeValueProvider, "runtime_options", None)
        yield server


def reach(way, store, monkeypatch):
    """Returns the URL of the bucket, and the reader's arguments."""
    if way == "pyarrow":
        endpoint = {"endpoint_override": store.address, "scheme": "http", "region": "us-east-1"}
        filesystem = fs.S3FileSystem(access_key="test", secret_key="test", **endpoint)
        return "s3://bucket", {"filesystem": filesystem}
    if way == "gs":
        storage = pytest.importorskip("google.cloud.storage")
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://{store.address}")
        monkeypatch.setattr(  # or Beam would look for credentials
            "apache_beam.io.gcp.gcsio.create_storage_client",
            lambda options: storage.Client.create_anonymous_client(),
        )
    return f"{way}://bucket", {}


def keep(batch):
    BATCHES.append(batch["id"].flatten().to_pylist())


def read_ids(transform, *flags):
    BATCHES.clear()
    with beam.Pipeline(FnApiRunner(), PipelineOptions(list(flags))) as pipeline:
        _ = pipeline | transform | beam.Map(keep)
    return sorted(number for batch in BATCHES for number in batch)


@functools.lru_cache(maxsize=1)
def make_file(kind, row_bytes, part_rows):
    """Returns 40 MB. `part_rows` is the size of an Avro block or a row group."""
    generator = random.Random(0)
    texts = [generator.randbytes(row_bytes // 2).hex() for _ in range(BYTES // row_bytes)]
    rows = [{"id": number, "text": text} for number, text in enumerate(texts)]
    stream = io.BytesIO()
    if kind == "tfrecord":
        stream.writelines(frame(example(**row)) for row in rows)
    elif kind == "csv":
        stream.write("".join(["id,text\n", *(f"{r['id']},{r['text']}\n" for r in rows)]).encode())
    elif kind == "avro":
        fields = [{"name": "id", "type": "long"}, {"name": "text", "type": "string"}]
        schema = {"type": "record", "name": "Row", "fields": fields}
        fastavro.writer(stream, schema, rows, sync_interval=part_rows * row_bytes)
    else:
        table = pa.Table.from_pylist(rows)
        pq.write_table(table, stream, row_group_size=part_rows, compression="none")
    return stream.getvalue()


READERS = {
    "tfrecord": functools.partial(tl.TFExampleRecord, schema=SCHEMA),
    "csv": functools.partial(tl.CsvTFXIO, schema=SCHEMA),
    "avro": tl.AvroTFXIO,
    "parquet": tl.ParquetTFXIO,
}


@pytest.mark.slow
@pytest.mark.parametrize("way", ["s3", "pyarrow", pytest.param("gs", marks=pytest.mark.heavy)])
@pytest.mark.parametrize(
    ("kind", "row_bytes", "part_rows", "least_batches"),
    [
        ("tfrecord", 4000, 0, 1),
        ("tfrecord", 1_250_000, 0, 8),  # divided, as the headers are far apart
        ("avro", 4000, 16, 1),
        pytest.param("avro", 1_250_000, 1, 32, marks=pytest.mark.heavy),
        ("parquet", 1000, 200, 40),
        pytest.param("parquet", 4000, 5000, 2, marks=pytest.mark.heavy),
        ("csv", 4000, 0, 1),
    ],
)
def test_a_file_is_fetched_about_once(
    store, monkeypatch, kind, row_bytes, part_rows, least_batches, way
):
    content = store.objects[f"bucket/a.{kind}"] = make_file(kind, row_bytes, part_rows)
    bucket, arguments = reach(way, store, monkeypatch)
    source = READERS[kind](f"{bucket}/a.{kind}", **arguments)
    assert read_ids(source.BeamSource()) == list(range(BYTES // row_bytes))
    assert 0.99 <= sum(store.sent) / len(content) <= 1.3
    assert len(BATCHES) >= least_batches


@pytest.mark.parametrize(("row_bytes", "count"), [(4000, 2000), (1_250_000, 10)])
def test_an_error_names_the_record_of_a_remote_file(store, row_bytes, count):
    content = b"".join(frame(example(id=i, text=bytes(row_bytes))) for i in range(count))
    store.objects["bucket/a"] = flipped(content, len(content) - 100, 1)
    with pytest.raises(Exception, match=f"s3://bucket/a, record {count - 1}\\b.*CRC"):
        read_ids(tl.TFExampleRecord("s3://bucket/a", schema=SCHEMA).BeamSource())


@pytest.mark.parametrize("change", [b"", frame(example(id=1)) * 2])
def test_a_remote_file_that_changes_after_listing_is_named(store, change):
    store.objects["bucket/a"] = frame(example(id=1))
    beam.Pipeline(FnApiRunner(), PipelineOptions([]))  # with one, files are listed at once
    read = tl.TFExampleRecord("s3://bucket/a", schema=SCHEMA).BeamSource()
    store.objects["bucket/a"] = change
    with pytest.raises(Exception, match="s3://bucket/a: the file has changed"):
        read_ids(read)


def test_a_file_replaced_at_the_same_size_after_it_was_planned_is_named(store):
    def put(number):
        sink = io.BytesIO()
        pq.write_table(pa.table({"id": [number]}), sink, compression="none")
        store.objects["bucket/a"] = sink.getvalue()
        store.headers = {"ETag": str(number)}

    put(1)
    beam.Pipeline(FnApiRunner(), PipelineOptions([]))
    read = tl.ParquetTFXIO("s3://bucket/a").BeamSource()
    put(2)
    with pytest.raises(Exception, match="s3://bucket/a: the file has changed"):
        read_ids(read)


@pytest.mark.parametrize("pattern", ["a", "*"])
@pytest.mark.parametrize("way", ["s3", "gs"])
def test_a_file_replaced_at_the_same_size_and_time_before_any_read_is_named(
    store, monkeypatch, way, pattern
):
    store.objects["bucket/a"] = frame(example(id=1))
    bucket, _ = reach(way, store, monkeypatch)
    beam.Pipeline(FnApiRunner(), PipelineOptions([]))
    source = tl.TFExampleRecord(f"{bucket}/{pattern}", schema=SCHEMA)
    first, second = source.BeamSource(), source.BeamSource()
    assert read_ids(first) == [1]
    store.objects["bucket/a"], store.headers = frame(example(id=2)), {"ETag": "2"}
    with pytest.raises(Exception, match=f"{bucket}/a: the file has changed"):
        read_ids(second)


@pytest.mark.parametrize("end", ["", "/"])
@pytest.mark.parametrize("way", ["s3", "gs"])
def test_a_whole_bucket_is_read(store, monkeypatch, way, end):
    store.objects.update({"bucket/a": frame(example(id=1)), "bucket/b/c": frame(example(id=2))})
    bucket, _ = reach(way, store, monkeypatch)
    assert read_ids(tl.TFExampleRecord(bucket + end, schema=SCHEMA).BeamSource()) == [1, 2]


def test_a_source_made_before_its_pipeline_uses_the_pipelines_options(store):
    with Store({"bucket/a": frame(example(id=7))}) as other:
        read = tl.TFExampleRecord("s3://bucket/*", schema=SCHEMA).BeamSource()
        assert read_ids(read, f"--s3_endpoint_url=http://{other.address}") == [7]
    assert not store.requests


@pytest.mark.parametrize("way", ["s3", "pyarrow"])
def test_a_glob_does_not_walk_the_bucket(store, monkeypatch, way):
    for number, name in enumerate(["train-0", "train-1", "eval-0", "logs/train-2"]):
        store.objects[f"bucket/{name}"] = frame(example(id=number))
    bucket, arguments = reach(way, store, monkeypatch)
    source = tl.TFExampleRecord(f"{bucket}/train-*", schema=SCHEMA, **arguments)
    assert read_ids(source.BeamSource()) == [0, 1]
    # pyarrow can only list a folder, but it does not go below it.
    assert (("train-", True) if way == "s3" else ("", False)) in store.prefixes
    assert not [
        prefix for prefix, is_deep in store.prefixes if is_deep and "logs/".startswith(prefix)
    ]


def test_a_glob_still_sees_that_a_write_has_not_finished(store):
    store.objects.update({"bucket/part-0": frame(example(id=1)), "bucket/_tfxio_unfinished": b""})
    with pytest.raises(tl.DataError, match="has not finished"):
        read_ids(tl.TFExampleRecord("s3://bucket/part-*", schema=SCHEMA).BeamSource())
