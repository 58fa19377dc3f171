"""Every public Parquet file gives the values that pyarrow reads."""

import decimal
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl


def leaf(scalar):
    type_ = scalar.type
    if pa.types.is_temporal(type_):
        return scalar.value
    value = scalar.as_py()
    if isinstance(value, decimal.Decimal):
        return float(value) if type_.precision <= 15 else str(value).encode()
    if isinstance(value, str):
        return value.encode()
    return (
        float(value)
        if pa.types.is_floating(type_)
        else value
        if isinstance(value, bytes)
        else int(value)
    )


def item(scalar):
    if not scalar.is_valid:
        return None
    if pa.types.is_map(scalar.type):
        return [{"key": column(pair[0]), "value": column(pair[1])} for pair in scalar.values]
    if pa.types.is_struct(scalar.type):
        return {name: column(child) for name, child in scalar.items()}
    return (
        [item(child) for child in scalar.values]
        if pa.types.is_nested(scalar.type)
        else leaf(scalar)
    )


def column(scalar):
    value = item(scalar)
    return value if value is None or isinstance(value, list) else [value]


def test_values_equal_pyarrows(data_dir):
    misread = ("incorrect_map_schema", "int96_from_spark")  # by pyarrow; each has its own test
    paths = [p for p in sorted(data_dir.rglob("*.parquet")) if p.stem not in misread]
    assert len(paths) > 40
    if int(pa.__version__.partition(".")[0]) < 20:  # which cannot read these itself
        paths = [p for p in paths if not re.search("empty_datapage|unknown-logical-type", p.name)]
    for path in paths:
        expected = pq.read_table(path)
        io = tl.open(path)
        found = pa.Table.from_batches(io.RecordBatches(batch_size=1000), io.ArrowSchema())
        assert found.column_names == expected.column_names, path
        for name in expected.column_names:
            values = [column(scalar) for scalar in expected[name]]
            assert repr(found[name].to_pylist()) == repr(values), (path, name)


def test_nested_leaves_project_to_ragged_tensors(data_dir):
    io = tl.open(data_dir / "parquet/parquet-testing/repeated_no_annotation.parquet")
    projected = io.Project(["phoneNumbers.phone.number"])
    assert "kind" not in str(projected.ArrowSchema())
    (batch,) = projected.NumpyBatches()
    numbers = batch["phoneNumbers.phone.number"].flat_values
    assert numbers.tolist() == [5555555555, 1111111111, 1111111111, 2222222222, 3333333333]


def test_a_file_that_defeats_pyarrow_is_named(data_dir):
    path = data_dir / "parquet/parquet-testing/incorrect_map_schema.parquet"
    with pytest.raises(tl.DataError, match="incorrect_map_schema"):
        list(tl.open(path).RecordBatches())


def test_spark_s_last_day_is_never_another_date(data_dir):
    io = tl.open(data_dir / "parquet/parquet-testing/int96_from_spark.parquet")
    assert io.ToTable()["a"].to_pylist() == [  # microseconds; the last is in the year 290000
        [1704141296123456],
        [1704070800000000],
        [253402225200000000],
        [1735599600000000],
        None,
        [9089380393200000000],
    ]
