"""Past a limit comes a quick refusal, in little memory. Below it, large things work."""

import gzip
import io
import sys

import fastavro
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl

from support.processes import run_python
from support.records import example, frame, header, schema_of, tag, write_tfrecord

CAPPED = """
import resource, sys
import pyarrow as pa
import tfxio_lite as tl

path, call, megabytes = sys.argv[1:]
used = int(open("/proc/self/status").read().split("VmData:")[1].split()[0]) * 1024
resource.setrlimit(resource.RLIMIT_DATA, (used + (int(megabytes) + 1500) * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
def source(schema=None, **limits):
    return tl.open(path, schema, limits=tl.Limits(**limits))
def read(schema=None, batch_size=1024, **limits):
    return list(source(schema, **limits).RecordBatches(batch_size=batch_size))
try:
    eval(call)
except (tl.DataError, tl.SchemaError) as error:
    print(error)
added = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) // 1024
assert added < int(megabytes), added
"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")


def refusal(path, call="read()", megabytes=200):
    """The error of a call. Allocators reserve address space, so the hard cap has room for that."""
    return run_python(CAPPED, path, call, megabytes)


def zeros_gzipped(gigabytes):
    return gzip.compress(bytes(2**24)) * 64 * gigabytes


@pytest.mark.slow
@pytest.mark.parametrize("length", [2**30 + 1, 2**40, 2**64 - 1])
def test_a_record_that_would_inflate_past_the_limit(tmp_path, length):
    (tmp_path / "f").write_bytes(gzip.compress(header(length)) + zeros_gzipped(4))
    assert "record 0, offset 0: the record has" in refusal(tmp_path)


def test_a_large_length_takes_no_memory_before_its_bytes_come(tmp_path):
    for name, pack in ("plain", bytes), ("gzip", gzip.compress):
        (tmp_path / name).write_bytes(pack(header(2**30) + b"short"))
        assert "truncated" in refusal(tmp_path / name)


@pytest.mark.slow
def test_a_csv_row_or_an_avro_block_that_would_inflate_past_the_limit(tmp_path):
    (tmp_path / "f.csv").write_bytes(gzip.compress(b'a,b\n1,"') + gzip.compress(b"x" * 2**24) * 256)
    with (tmp_path / "f.avro").open("wb") as stream:
        fastavro.writer(stream, "bytes", [bytes(2**25)], "deflate")
    for path in tmp_path.iterdir():
        assert "max_record_bytes" in refusal(path, "read(max_record_bytes=2**23)")


@pytest.fixture(scope="module")
def new_keys(tmp_path_factory):
    records = (example(**{f"key {i}": 1}) for i in range(110_000))
    return write_tfrecord(tmp_path_factory.mktemp("keys") / "f", records)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("call", "limit"),
    [
        ("read(batch_size=100_000)", "max_cells"),
        ("read(max_features=500)", "max_features"),
        ("tl.open(path).ToTable()", "max_cells"),
        ("tl.concat(tl.open(path).RecordBatches())", "max_cells"),
        ("source('infer', max_features=2000)", "max_features"),
        ("tl.write(source(max_cells=2**21), path + '-out', 'parquet')", "max_cells"),
    ],
)
def test_records_that_each_bring_new_keys(new_keys, call, limit):
    assert f"Limits({limit}=" in refusal(new_keys, call, 900)


def test_deep_nesting(tmp_path):
    assert "max_depth" in refusal(write_tfrecord(tmp_path / "groups", [tag(3, 3) * 1_000_000]))
    pq.write_table(pa.table({"x": [[[[[1]]]]]}), tmp_path / "table")
    assert "max_depth" in refusal(tmp_path / "table", "read(max_depth=3)")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("feature", "cause"),
    [
        ("type: INT value_counts { %s }" % ("value_count {} " * 100_000), "max_depth"),
        ('type: STRUCT struct_domain { feature { name: "x" ' * 2000 + "} }" * 2000, "48 structs"),
        ('type: STRUCT struct_domain { feature { name: "x" ' * 60 + "} }" * 60, "48 structs"),
    ],
    ids=["lists", "structs", "fewer structs"],
)
def test_a_deep_schema(tmp_path, feature, cause):
    pq.write_table(pa.table({"x": [1]}), tmp_path / "table")
    (tmp_path / "schema").write_text(f'feature {{ name: "x" {feature} }}')
    assert cause in refusal(tmp_path / "table", f"read('{tmp_path}/schema')")


def test_a_deep_schema_in_memory(tmp_path):
    schema = schema_of({"x": "STRUCT"})
    feature = schema.feature[0]
    for _ in range(2000):
        feature = feature.struct_domain.feature.add(name="x", type=feature.type)
    with pytest.raises(tl.SchemaError, match='"x" nests over 48 structs'):
        tl.ParquetTFXIO(tmp_path, schema=schema)


LARGE_FIXED = {"type": "fixed", "name": "blob", "size": 2**24}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("type_", "rows"),
    [
        (["null", LARGE_FIXED], [None] * 4000),
        (["int", LARGE_FIXED], [1] * 4000),
        ({"type": "array", "items": ["null", LARGE_FIXED]}, [[None] * 4000]),
    ],
)
def test_avro_nulls_of_a_large_fixed_take_no_room(tmp_path, type_, rows):
    schema = {"type": "record", "name": "row", "fields": [{"name": "x", "type": type_}]}
    with (tmp_path / "f.avro").open("wb") as stream:
        fastavro.writer(stream, schema, [{"x": value} for value in rows])
    call = "print(sum(map(len, read())), pa.table(source().Plain()).num_rows)"
    assert refusal(tmp_path, call).split() == [str(len(rows))] * 2


@pytest.mark.slow
@pytest.mark.parametrize("items", ["null", {"type": "record", "name": "none", "fields": []}])
def test_an_avro_array_of_items_that_take_no_bytes(tmp_path, items):
    def encode(*numbers):
        stream = io.BytesIO()
        for number in numbers:
            fastavro.schemaless_writer(stream, "long", number)
        return stream.getvalue()

    path, sync = tmp_path / "f.avro", b"0123456789abcdef"
    with path.open("wb") as stream:
        fastavro.writer(stream, {"type": "array", "items": items}, [], sync_marker=sync)
        row = encode(2**40, 0)
        stream.write(encode(1, len(row)) + row + sync)
    assert "record 0: " in (message := refusal(path, megabytes=400)) and "max_cells" in message


def test_a_short_avro_array_of_nulls_is_read(tmp_path):
    with (tmp_path / "f.avro").open("wb") as stream:
        fastavro.writer(stream, {"type": "array", "items": "null"}, [[None] * 3, []])
    assert tl.open(tmp_path).ToTable()["value"].to_pylist() == [[None] * 3, []]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("start", "repeated", "cause"),
    [
        (b'a,b\n1,"', b"x" * 63 + b"\n", "a quote is never closed"),
        (b'a,b\n1,"', b"x" * 64, "a quote is never closed"),
        (b"", b"x" * 64, "the first line has no end"),
    ],
)
def test_a_csv_row_with_no_end(tmp_path, start, repeated, cause):
    (tmp_path / "f.csv.gz").write_bytes(gzip.compress(start) + gzip.compress(repeated * 2**18) * 15)
    assert cause in refusal(tmp_path, megabytes=1300)


def test_a_csv_of_a_million_columns(tmp_path):
    (tmp_path / "f.csv").write_text(",".join(f"c{n}" for n in range(10**6)) + "\n" + "1," * 10**6)
    assert "Limits(max_features=" in refusal(tmp_path)


@pytest.mark.parametrize("shape", [[2**40, 2**40], [2**64]])
def test_a_shape_that_overflows(tmp_path, shape):
    pq.write_table(pa.table({"x": [1]}), tmp_path / "table")
    with pytest.raises(tl.SchemaError, match=r"at most .*2\*\*40 values"):
        tl.open(tmp_path).WithTensors({"x": tl.dense("x", shape, default=0)}).NumpyBatches()


def test_a_huge_default_fill(tmp_path):
    path = write_tfrecord(tmp_path / "f", [example(x=1)] * 1024)
    (tmp_path / "schema").write_text(str(schema_of({"y": "FLOAT"})))
    call = (
        f"next(tl.open(path, '{tmp_path}/schema')"
        ".WithTensors({'y': tl.dense('y', [10**5, 10**4], default=0.0)}).NumpyBatches())"
    )
    assert "record 0: " in (message := refusal(path, call)) and "max_fill_bytes" in message


def test_ten_thousand_features(tmp_path):
    records = [example(**{f"f{n}": n + row for n in range(10_000)}) for row in range(3)]
    (tensors,) = tl.open(write_tfrecord(tmp_path / "f", records), "infer").NumpyBatches()
    assert (len(tensors), tensors["f9999"].tolist()) == (10_000, [[9999], [10_000], [10_001]])


MANY_FILES = """
import resource, sys
import pyarrow as pa
import tfxio_lite as tl

resource.setrlimit(resource.RLIMIT_NOFILE, (48, 48))
for options in {}, {"shuffle": True}, {"num_threads": 8}:
    batches = tl.open(sys.argv[1]).RecordBatches(**options)
    print(sum(sum(batch["id"].flatten().to_pylist()) for batch in batches))
"""


@pytest.mark.slow
@pytest.mark.parametrize("format", ["tfrecord", "parquet"])
@pytest.mark.parametrize("count", [300, pytest.param(20_000, marks=pytest.mark.heavy)])
def test_many_small_files_with_few_descriptors(tmp_path, format, count):
    for i in range(count):
        if format == "parquet":
            pq.write_table(pa.table({"id": [i]}), tmp_path / str(i))
        else:
            write_tfrecord(tmp_path / str(i), [example(id=i)])
    assert run_python(MANY_FILES, tmp_path, timeout=900).split() == [str(sum(range(count)))] * 3


@pytest.mark.heavy
@pytest.mark.parametrize("pack", [bytes, lambda content: gzip.compress(content, 1)])
def test_a_record_of_300_megabytes(tmp_path, pack):
    blob = np.arange(75_000_000, dtype=np.uint32).tobytes()
    (tmp_path / "f").write_bytes(pack(frame(example(blob=blob)) + frame(example(blob="last"))))
    (tensors,) = tl.open(tmp_path, "infer").TFDataset(shuffle=True, shuffle_seed=0)
    assert sorted(tensors["blob"].numpy().ravel().tolist(), key=len) == [b"last", blob]


@pytest.mark.heavy
@pytest.mark.parametrize("format", ["tfrecord", "parquet"])
def test_a_batch_with_over_two_gigabytes_of_strings(tmp_path, format):
    def blob(row):
        return bytes([row]) * 10_000_000

    batches = (pa.record_batch({"blob": [blob(row)]}) for row in range(230))
    tl.write(batches, tmp_path, format, file_bytes=2**40)
    io = tl.open(tmp_path, "infer")
    (batch,) = io.RecordBatches(batch_size=230)
    batch.validate(full=True)
    assert batch["blob"].flatten()[229].as_py() == blob(229)
    del batch
    (tensors,) = io.TFDataset(batch_size=230)
    for row in 0, 214, 215, 229:
        assert tensors["blob"][row, 0].numpy() == blob(row)
