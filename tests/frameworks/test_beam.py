"""BeamSource and its relatives, on runners that stay in this process."""

import gzip
import io
import os
import pickle
import threading
from pathlib import Path

import apache_beam as beam
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from apache_beam.io.filesystem import FileMetadata, FileSystem
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.direct.direct_runner import BundleBasedDirectRunner
from apache_beam.runners.portability.fn_api_runner import fn_runner

import tfxio_lite as tl
from tfxio_lite.formats.records import record_reader as record_reader

from support.records import (
    SEQUENCE,
    example,
    frame,
    rows_of,
    schema_of,
    sequence_example,
    write_tfrecord,
)

SCHEMA = schema_of({"id": "INT", "text": "BYTES"})
SEQUENCE_SCHEMA = schema_of({"id": "INT"}, {"steps": "INT"})
OUTPUT = []  # steps are pickled, so they share state with a test only through this module
READING, SPLIT = threading.Event(), threading.Event()


def keep(element):
    OUTPUT.append(element)


def run(transform, records=None, *, runner=None, **options):
    """The output's elements, and the pipeline's result."""
    OUTPUT.clear()
    pipeline = beam.Pipeline(runner or fn_runner.FnApiRunner(), PipelineOptions([], **options))
    start = pipeline if records is None else pipeline | beam.Create(records, reshuffle=False)
    _ = start | "Source" >> transform | beam.Map(keep)
    result = pipeline.run()
    result.wait_until_finish()
    return list(OUTPUT), result


def collect(transform, records=None, **options):
    return run(transform, records, **options)[0]


def ids(batches):
    return sorted(i for batch in batches for i in batch["id"].flatten().to_pylist())


def rows(batches):
    return sorted((row for batch in batches for row in batch.to_pylist()), key=lambda r: r["id"])


def sizes(batches):
    return sorted((batch.num_rows for batch in batches), reverse=True)


def examples(count, start=0, text=b"abc"):
    return [example(id=i, text=text) for i in range(start, start + count)]


def write_parquet(path, count, text=b"abc", **options):
    pq.write_table(pa.table({"id": range(count), "text": [text] * count}), path, **options)
    return str(path)


@pytest.fixture
def small_ranges(monkeypatch):
    monkeypatch.setattr(record_reader, "_RANGE_BYTES", 1)  # one range for each read of headers


class Memory(FileSystem):
    """An object store at memory://. The read that takes `fuse` to 0 fails."""

    objects: dict[str, bytes] = {}  # noqa: RUF012
    fuse = -1
    time = 0.0  # of every object

    class Stream(io.BytesIO):
        def read(self, size):
            Memory.fuse -= 1
            if Memory.fuse == 0:
                raise ConnectionResetError("the store went away")
            return super().read(size)

    @classmethod
    def scheme(cls):
        return "memory"

    def has_dirs(self):
        return False

    def exists(self, path):
        return path in self.objects

    def metadata(self, path):
        return FileMetadata(path, len(self.objects[path]), self.time)

    def _list(self, prefix):
        return [self.metadata(path) for path in self.objects if path.startswith(prefix)]

    def open(self, path, mime_type=None, compression_type=None):
        assert compression_type == "uncompressed"
        return self.Stream(self.objects[path])

    join = split = mkdirs = create = copy = rename = None
    size = last_updated = checksum = delete = None


@pytest.fixture
def objects(monkeypatch):
    monkeypatch.setattr(Memory, "objects", {})
    monkeypatch.setattr(Memory, "fuse", -1)
    return Memory.objects


def test_each_small_file_is_read_by_itself(tmp_path):
    write_tfrecord(tmp_path / "a", examples(5))
    write_tfrecord(tmp_path / "empty", [])
    (tmp_path / "b.gz").write_bytes(gzip.compress(b"".join(map(frame, examples(7, 5)))))
    source = tl.open(tmp_path, SCHEMA)
    batches = collect(source.BeamSource())
    assert sizes(batches) == [7, 5]
    assert rows(batches) == rows_of(source)
    assert all(batch.schema == source.ArrowSchema() for batch in batches)


def test_parquet_is_split_by_row_group(tmp_path):
    batches = collect(tl.open(write_parquet(tmp_path / "a", 25, row_group_size=10)).BeamSource())
    assert sizes(batches) == [10, 10, 5]
    assert ids(batches) == list(range(25))


def test_byte_ranges_are_not_misled_by_frames_inside_payloads(tmp_path):
    inner = frame(example(id=-1)) * 500
    path = write_tfrecord(tmp_path / "a", examples(900, text=inner))
    batches = collect(tl.open(path, SCHEMA).BeamSource(10_000))
    assert len(batches) >= 3
    assert ids(batches) == list(range(900))
    assert all(row["text"] == [inner] for row in rows(batches))


def wait_for_split(batch):
    READING.set()
    assert SPLIT.wait(20)
    return batch


@pytest.mark.parametrize("fraction", [0, 0.5])
def test_a_runner_can_take_work_from_a_read_in_progress(tmp_path, fraction):
    path = write_parquet(tmp_path / "a", 100, row_group_size=10)
    splits = []
    READING.clear()
    SPLIT.clear()

    def split_once(num_elements):
        if num_elements and not splits:
            yield None  # sends the input
            assert READING.wait(20)
            splits.append((yield fraction))
            SPLIT.set()

    @beam.ptransform_fn
    def read(begin):
        source = tl.ParquetTFXIO(path, min_bundle_size=2**30).BeamSource(4)
        return begin | "Rows" >> source | beam.Map(wait_for_split)

    with fn_runner.split_manager("Source/Rows/Read", split_once):
        batches = collect(read(), direct_running_mode="multi_threading")
    assert len(splits[0].primary_roots) == len(splits[0].residual_roots) == 1
    assert ids(batches) == list(range(100))


def test_a_bundle_that_fails_midway_and_is_retried_gives_no_row_twice(objects, monkeypatch):
    # The file is one fragment of several reads, so batches come before the failure.
    monkeypatch.setattr(record_reader, "_RANGE_BYTES", 2**30)
    objects["memory://b/a"] = b"".join(map(frame, examples(70, text=bytes(100_000))))
    source = tl.TFExampleRecord("memory://b/a", schema=SCHEMA).BeamSource(5, projections=["id"])
    Memory.fuse = 3
    batches = collect(source, runner=BundleBasedDirectRunner())
    assert Memory.fuse < 0
    assert ids(batches) == list(range(70))


def test_a_row_above_the_byte_bound_is_a_batch_by_itself(tmp_path, monkeypatch):
    monkeypatch.setattr("tfxio_lite.frameworks.beam.decode_transforms.DEFAULT_BYTES", 100)
    monkeypatch.setattr("tfxio_lite.scan.tasks.DEFAULT_BYTES", 100)
    records = examples(2, text=bytes(200))
    source = tl.open(write_tfrecord(tmp_path / "a", records))
    assert sizes(collect(source.BeamSource())) == [1, 1]
    assert sizes(collect(source.RawRecordToRecordBatch(), records)) == [1, 1]


def test_a_replayed_bundle_gives_the_same_batches(tmp_path):
    source = tl.open(write_tfrecord(tmp_path / "a", examples(10))).BeamSource(4)
    batches = collect(source, runner=fn_runner.FnApiRunner(bundle_repeat=1))
    assert batches[:3] == batches[3:]  # `keep` sees the discarded try too
    assert ids(batches[3:]) == list(range(10))


@pytest.mark.parametrize("pattern", ["memory://b/data", "memory://b/data/", "memory://b/d*/**/p*"])
def test_urls_are_listed_and_opened_by_beam(objects, pattern):
    objects["memory://b/data/p0"] = b"".join(map(frame, examples(3)))
    objects["memory://b/data/day/p1.gz"] = gzip.compress(b"".join(map(frame, examples(3, 3))))
    objects["memory://b/data/_SUCCESS"] = objects["memory://b/data2"] = b"not records"
    assert ids(collect(tl.TFExampleRecord(pattern).BeamSource())) == list(range(6))


def test_parquet_is_read_from_a_url(objects, tmp_path):
    path = write_parquet(tmp_path / "a", 25, row_group_size=10)
    objects["memory://b/a.parquet"] = Path(path).read_bytes()
    batches = collect(tl.ParquetTFXIO("memory://b/*.parquet").BeamSource())
    assert rows(batches) == rows_of(tl.open(path))


def test_a_url_that_matches_nothing_fails_before_the_pipeline_runs(objects):
    with pytest.raises(FileNotFoundError, match="memory://b/none"):
        tl.TFExampleRecord("memory://b/none*").BeamSource()


@pytest.mark.parametrize("format", ["example", "parquet", "records"])
def test_batches_are_compact_and_bounded_in_rows_and_bytes(tmp_path, format):
    def read(count, text, batch_size=None):
        if format == "records":
            source = tl.TFExampleBeamRecord("test", schema=SCHEMA).BeamSource(batch_size)
            return collect(source, examples(count, text=text))
        path = tmp_path / str(count)
        if format == "parquet":
            write_parquet(path, count, text)
        else:  # compressed, so that no byte range ends a batch
            path.write_bytes(gzip.compress(b"".join(map(frame, examples(count, text=text))), 1))
        return collect(tl.open(path, SCHEMA).BeamSource(batch_size))

    assert sizes(read(2100, b"a")) == [1024, 1024, 52]
    small = read(250, bytes(1000), 100)
    assert sizes(small) == [100, 100, 50]
    assert all(len(pickle.dumps(batch)) < 1100 * batch.num_rows + 2000 for batch in small)
    large = read(20, bytes(10**6))
    assert ids(large) == list(range(20))
    assert max(batch.nbytes for batch in large) < 2**24 + 10**6


@pytest.mark.parametrize("batch_size", [0, -1, 1.5, "8"])
def test_a_bad_batch_size_is_refused(tmp_path, batch_size):
    for source in tl.open(write_parquet(tmp_path / "a", 1)), tl.TFExampleBeamRecord("test"):
        with pytest.raises((TypeError, ValueError), match="batch_size"):
            source.BeamSource(batch_size)


@pytest.mark.parametrize("schema", [SCHEMA, None], ids=["schema", "no schema"])
def test_projections_give_only_those_columns(tmp_path, schema):
    expected = [{"id": [i]} for i in range(3)]
    for path in write_tfrecord(tmp_path / "a", examples(3)), write_parquet(tmp_path / "b", 3):
        assert rows(collect(tl.open(path, schema).BeamSource(projections=["id"]))) == expected
    source = tl.TFExampleBeamRecord("test", schema=schema).BeamSource(projections=["id"])
    assert rows(collect(source, examples(3))) == expected


def test_project_applies_on_beam_and_unknown_columns_are_refused(tmp_path):
    source = tl.open(write_tfrecord(tmp_path / "a", examples(1)), SCHEMA)
    assert rows(collect(source.Project(["id"]).BeamSource())) == [{"id": [0]}]
    with pytest.raises(ValueError, match="txet"):
        source.BeamSource(projections=["txet"])


@pytest.mark.parametrize("from_files", [True, False])
def test_metrics_count_rows_bytes_and_time(tmp_path, from_files):
    records, names = examples(300), ["Trainer", "eval"]
    if from_files:
        path = write_tfrecord(tmp_path / "a", records)
        _, result = run(tl.open(path, telemetry_descriptors=names).BeamSource(64))
    else:
        _, result = run(tl.TFExampleBeamRecord("test", names).BeamSource(64), records)
    ours = beam.metrics.MetricsFilter().with_namespace("tfx.Trainer.eval.io")
    counts = {c.key.metric.name: c.committed for c in result.metrics().query(ours)["counters"]}
    assert counts.pop("decode_microseconds") > 0
    assert counts == {"num_rows": 300, "num_bytes": sum(map(len, records))}


@pytest.mark.parametrize("fault", ["kind", "wire", "crc", "truncated"])
def test_an_error_names_the_file_and_the_record_in_it(tmp_path, small_ranges, fault):
    frames = list(map(frame, examples(30, text=bytes(100_000))))
    frames[29] = {
        "kind": frame(example(id="one")),
        "wire": frame(b"\x0a\xff"),
        "crc": frames[29][:-4] + b"oops",
        "truncated": frames[29][:-9],
    }[fault]
    (path := tmp_path / "bad").write_bytes(b"".join(frames))
    with pytest.raises(Exception, match=rf"{path}, record 29\b"):
        collect(tl.TFExampleRecord(path, schema=SCHEMA).BeamSource(4))


def test_a_file_that_changes_or_vanishes_after_listing_is_named(tmp_path):
    source = tl.open(path := write_tfrecord(tmp_path / "a", examples(3)))
    write_tfrecord(path, examples(4))
    with pytest.raises(Exception, match=f"{path}: the file has changed"):
        collect(source.BeamSource())
    Path(path).unlink()
    with pytest.raises(Exception, match=f"no such file on this worker.*{path}"):
        collect(source.BeamSource())


def test_a_local_file_replaced_at_the_same_size_is_named(tmp_path):
    read = tl.open(path := write_tfrecord(tmp_path / "a", [example(id=1)])).BeamSource()
    os.utime(write_tfrecord(path, [example(id=2)]), (1, 1))
    with pytest.raises(Exception, match=f"{path}: the file has changed"):
        collect(read)


def test_a_file_of_a_custom_scheme_replaced_at_the_same_size_is_named(objects, monkeypatch):
    monkeypatch.setattr(Memory, "time", 1.7e9 + 0.25)
    objects["memory://b/a"] = frame(example(id=1))
    source = tl.TFExampleRecord("memory://b/*", schema=SCHEMA)
    first, second = source.BeamSource(), source.BeamSource()
    assert ids(collect(first)) == [1]
    objects["memory://b/a"], Memory.time = frame(example(id=2)), 1.7e9 + 0.5
    with pytest.raises(Exception, match="memory://b/a: the file has changed"):
        collect(second)


def test_sources_adapters_and_configs_pickle(tmp_path):
    records = write_tfrecord(tmp_path / "a", examples(3))
    sequences = write_tfrecord(tmp_path / "b", [sequence_example({"id": 1}, {"steps": [1, 2]})])
    table = write_parquet(tmp_path / "c", 3)
    files = [
        tl.TFExampleRecord(records, schema=SCHEMA, raw_record_column_name="raw"),
        tl.open(records, SCHEMA).WithTensors({"t": tl.ragged("text")}).Project(["t"]),
        tl.TFSequenceExampleRecord(sequences, schema=SEQUENCE_SCHEMA),
        tl.RawTfRecordTFXIO(records, "raw"),
        tl.ParquetTFXIO(table),
        tl.ParquetTFXIO(table, schema=SCHEMA).Project(["id"]),
    ]
    collections = [
        tl.TFExampleBeamRecord("test", schema=SCHEMA).Project(["id"]),
        tl.TFSequenceExampleBeamRecord("test", schema=SEQUENCE_SCHEMA),
        tl.RawBeamRecordTFXIO("test", "raw"),
    ]

    def copied(value):
        return pickle.loads(pickle.dumps(value))

    for source in files:  # once used, a source holds decoders and counts
        batch, adapter = next(source.RecordBatches(batch_size=9)), source.TensorAdapter()
        assert rows_of(copied(source)) == batch.to_pylist()
        expected = repr(adapter.ToNumpy(batch))
        assert repr(copied(adapter).ToNumpy(batch)) == expected
    for source in files + collections:
        config = copied(source.TensorAdapterConfig())
        assert config.arrow_schema == copied(source).ArrowSchema() == source.ArrowSchema()
        assert config.tensor_representations == source.TensorRepresentations()
        copied(source.TensorAdapter())


def test_beam_record_sources_decode_a_pcollection():
    records = examples(3)
    source = tl.TFExampleBeamRecord("test", schema=SCHEMA, raw_record_column_name="raw")
    expected = [{"id": [i], "text": [b"abc"], "raw": [records[i]]} for i in range(3)]
    assert rows(collect(source.BeamSource(2), records)) == expected
    assert collect(source.RawRecordBeamSource(), records) == records
    assert collect(source.BeamSource(), []) == []

    source = tl.TFSequenceExampleBeamRecord("test", schema=SEQUENCE_SCHEMA)
    batches = collect(source.BeamSource(), [sequence_example({"id": 1}, {"steps": [1, [2, 3]]})])
    assert rows(batches) == [{"id": [1], SEQUENCE: {"steps": [[1], [2, 3]]}}]

    (batch,) = collect(tl.RawBeamRecordTFXIO("test", "raw").BeamSource(), [b"", b"\xff"])
    assert batch.to_pydict() == {"raw": [[b""], [b"\xff"]]}
    with pytest.raises(TypeError, match="has no files"):
        source.RecordBatches(batch_size=1)


def test_a_bad_record_in_a_pcollection_names_its_feature():
    with pytest.raises(Exception, match=r'row 1: .*"id"'):
        source = tl.TFExampleBeamRecord("test", schema=SCHEMA).BeamSource()
        collect(source, [example(id=1), example(id="two")])


def test_raw_records_can_be_read_and_decoded_in_two_steps(tmp_path):
    source = tl.open(write_tfrecord(tmp_path / "a", examples(5)), SCHEMA)
    assert collect(source.RawRecordBeamSource()) == examples(5)
    batches = collect(source.RawRecordBeamSource() | source.RawRecordToRecordBatch(2))
    assert sizes(batches) == [2, 2, 1]
    assert rows(batches) == rows_of(source)


@pytest.mark.parametrize(
    "path",
    [
        "tfx_taxi/csv_example_gen/Split-eval",
        "sequence_example/tfx/tfrecord_sequence/Split-eval",
        "parquet/parquet-testing/alltypes_tiny_pages.parquet",
        "parquet/parquet-testing/nested_lists.snappy.parquet",
    ],
)
def test_real_data_gives_the_same_rows_as_locally(data_dir, path):
    def describe(rows):  # without a schema, a batch has only the columns that its records hold
        def drop_nulls(row):
            return sorted(
                (name, drop_nulls(value) if isinstance(value, dict) else value)
                for name, value in row.items()
                if value is not None
            )

        return sorted(repr(drop_nulls(row)) for row in rows)

    source = tl.open(data_dir / path)
    local = [row for batch in source.RecordBatches(batch_size=1000) for row in batch.to_pylist()]
    on_beam = [row for batch in collect(source.BeamSource()) for row in batch.to_pylist()]
    assert local
    assert describe(on_beam) == describe(local)


def test_a_mix_gives_only_the_projected_columns(tmp_path):
    write_tfrecord(tmp_path / "a", examples(30))
    write_tfrecord(tmp_path / "b", examples(10, start=100))
    mixed = tl.mix([tl.open(tmp_path / name, SCHEMA) for name in "ab"], [3, 1])
    batches = collect(mixed.BeamSource(8, projections=["id"]))
    assert {tuple(batch.schema.names) for batch in batches} == {("id",)}
    assert ids(batches) == [*range(30), *range(100, 110)]
