"""What holds for every output of every format."""

import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import tfxio_lite as tl
from tfxio_lite.frameworks.tensorflow import kernel as tf_kernel

from support.optional import beam, beam_testing
from support.records import example, parse_schema, sequence_example, write_tfrecord

SCHEMA = parse_schema(
    """
    feature { name: "id" type: INT shape {} presence { min_fraction: 1 } }
    feature { name: "tags" type: BYTES }
    """
)


def tags(i):
    return [b"t%d\0" % i] * (i % 3 + 1)


def write(folder, format, ids):
    """Two files. An id of None is missing."""
    for part, some in enumerate([ids[:7], ids[7:]]):
        path = folder / f"part-{part}"
        rows = [{"id": i, "tags": tags(i or 0)} for i in some]
        if format == "parquet":
            pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=3)
        elif format == "example":
            write_tfrecord(path, [example(**row) for row in rows])
        else:
            write_tfrecord(path, [sequence_example(row, {"s": [[1]]}) for row in rows])
    return tl.open(folder, SCHEMA)


formats = pytest.mark.parametrize("format", ["example", "sequence_example", "parquet"])


@formats
def test_every_output_gives_the_rows(tmp_path, format):
    io = write(tmp_path, format, list(range(20)))
    expected = [list(range(8)), list(range(8, 16)), list(range(16, 20))]
    assert [b["id"].flatten().to_pylist() for b in io.RecordBatches(batch_size=8)] == expected
    assert [b["id"].tolist() for b in io.NumpyBatches(batch_size=8)] == expected
    batches = list(io.TFDataset(batch_size=8, label_key="id"))
    assert [label.numpy().tolist() for _, label in batches] == expected
    assert tf.RaggedTensor.from_sparse(batches[2][0]["tags"]).to_list() == [
        tags(i) for i in expected[2]
    ]
    with beam.Pipeline("FnApiRunner") as p:
        ids = p | io.BeamSource(8) | beam.FlatMap(lambda b: b["id"].flatten().to_pylist())
        beam_testing.assert_that(ids, beam_testing.equal_to(list(range(20))))


@formats
def test_a_tensor_error_names_file_record_and_feature(tmp_path, format):
    io = write(tmp_path, format, [*range(12), None, 13])
    message = r'part-1, record 5: .*feature "id" is missing'
    with pytest.raises(tl.DataError, match=message):
        list(io.NumpyBatches(batch_size=5, shuffle=True))
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        list(io.TFDataset(batch_size=5))


def test_a_decoding_error_keeps_its_text_in_every_output(tmp_path):
    io = tl.open(write_tfrecord(tmp_path / "a", [example(id=1), example(id=b"x")]), SCHEMA)
    message = r'/a, record 1: feature "id" is a bytes_list, but the schema says INT'
    for output in io.RecordBatches, io.NumpyBatches, io.TFDataset:
        with pytest.raises((tl.DataError, tf.errors.InvalidArgumentError), match=message):
            list(output())
    with pytest.raises(tl.DataError, match=message), beam.Pipeline("FnApiRunner") as p:
        _ = p | io.BeamSource()


def test_tensors_are_the_same_without_tensorflows_c_api(tmp_path, monkeypatch):
    assert tf_kernel._has_kernels()
    monkeypatch.setattr(tf_kernel, "_register", lambda: False)
    (batch,) = write(tmp_path, "example", list(range(9))).TFDataset()
    assert batch["id"].numpy().tolist() == list(range(9))
    assert tf.RaggedTensor.from_sparse(batch["tags"]).to_list() == [tags(i) for i in range(9)]


def test_reading_loads_no_framework_and_a_missing_one_names_its_extra(tmp_path):
    write(tmp_path, "example", list(range(9)))
    (tmp_path / "_schema").write_text(str(SCHEMA))
    program = """
import sys, pytest, tfxio_lite as tl
io = tl.open(sys.argv[1], sys.argv[1] + "/_schema")
assert len(list(io.RecordBatches())) == len(list(io.NumpyBatches())) == 1
assert not {"tensorflow", "apache_beam", "torch", "tfx_bsl"} & set(sys.modules)
sys.modules.update(tensorflow=None, apache_beam=None)
for output, extra in (io.TFDataset, "tensorflow"), (io.BeamSource, "beam"):
    with pytest.raises(ImportError, match=rf"pip install .tfxio-lite\\[{extra}\\]"):
        output()
"""
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True, timeout=60)


@pytest.mark.parametrize("output", ["RecordBatches", "NumpyBatches"])
def test_a_second_loop_over_batches_is_an_error_rather_than_empty(output):
    batches = getattr(tl.open(pa.table({"id": range(9)})), output)(batch_size=2)
    next(batches)
    for _ in batches:
        break
    assert len(list(batches)) == 3 and next(batches, None) is None
    with pytest.raises(RuntimeError, match=rf"used up.*{output}\(\) again"):
        list(batches)
