"""The source value: what its fingerprint follows, and what editors and `help` see of it."""

import inspect
import shutil

import pytest

import tfxio_lite as tl
from tfxio_lite.options import TensorKeywords
from tfxio_lite.sources.access import get_file_source

from support.records import example, schema_of, write_tfrecord

SCHEMA = schema_of({"x": "INT", "y": "INT"})


def differences(first, second):
    a, b = (get_file_source(io).fingerprint._asdict() for io in (first, second))
    return [part for part in a if a[part] != b[part]]


@pytest.fixture
def folder(tmp_path):
    for name in "ab":
        write_tfrecord(tmp_path / "data" / name, [example(x=1, y=2)])
    return tmp_path / "data"


def test_the_fingerprint_survives_a_copy_and_other_limits(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy", copy_function=shutil.copyfile)
    other = tl.open(copy, SCHEMA, limits=tl.Limits(max_depth=5))
    assert differences(tl.open(folder, SCHEMA), other) == []


def test_the_fingerprint_says_which_part_differs(folder, tmp_path):
    io = tl.open(folder, SCHEMA)
    for name in "ab":  # of the same names and sizes
        write_tfrecord(tmp_path / "other" / name, [example(x=3, y=4)])
    assert differences(io, tl.open(tmp_path / "other", SCHEMA)) == ["files"]
    assert differences(io, tl.open(folder, SCHEMA, on_corrupt="skip")) == ["format"]
    assert differences(io, tl.open(folder, SCHEMA, raw_record_column_name="raw")) == ["format"]
    assert differences(io, tl.open(folder, schema_of({"x": "INT"}))) == ["schema"]
    assert differences(io, io.Project(["x"])) == ["tensors"]
    assert differences(io, io.WithTensors({"x": tl.dense("x")})) == ["tensors"]


def test_the_fingerprint_follows_a_csv_option(tmp_path):
    (tmp_path / "a.csv").write_text("x\n1\n")
    assert differences(tl.open(tmp_path), tl.open(tmp_path, null_values="1")) == ["format"]
    keep_blank = tl.open(tmp_path, skip_blank_lines=False)
    assert differences(tl.open(tmp_path), keep_blank) == ["format"]


def test_every_option_is_a_typed_keyword_and_is_described():
    options = set(tl.TensorFlowDatasetOptions._fields)
    assert set(TensorKeywords.__annotations__) == options
    assert [name for name in options if f" {name}: " not in tl.FileTFXIO.TFDataset.__doc__] == []


def test_the_signature_of_a_config_shows_its_arguments():
    arguments = ["arrow_schema", "tensor_representations", "original_type_specs"]
    assert list(inspect.signature(tl.TensorAdapterConfig).parameters) == arguments
