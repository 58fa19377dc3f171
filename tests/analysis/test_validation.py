"""Validate finds what TFDV finds, in every format, and reads on past a wrong type."""

import fastavro
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import anomalies_pb2, schema_pb2

import tfxio_lite as tl

from support.anomalies import CASES, write_case
from support.records import example, frame, sequence_example, write_tfrecord


def parse(text):
    return text_format.Parse(text, schema_pb2.Schema())


def list_reasons(anomalies):
    name = anomalies_pb2.AnomalyInfo.Type.Name
    infos = {**anomalies.anomaly_info, "": anomalies.dataset_anomaly_info}
    return sorted((key, name(r.type)) for key, info in infos.items() for r in info.reason)


SCHEMA = parse("""
    feature { name: "age" type: INT int_domain { min: 0 } presence { min_fraction: 1 } }
    feature { name: "zip" type: BYTES string_domain { value: "007" } }
    feature { name: "label" type: INT presence { min_count: 1 } }
""")
EXPECTED = [
    ("age", "INT_TYPE_SMALL_INT"),
    ("age", "UNEXPECTED_DATA_TYPE"),
    ("extra", "SCHEMA_NEW_COLUMN"),
    ("label", "SCHEMA_MISSING_COLUMN"),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.schema)
def test_each_rule(case, tmp_path):
    io = tl.open(write_case(case, tmp_path))
    found = io.Validate(parse(case.schema), environment=case.environment)
    assert sorted(type_ for _, type_ in list_reasons(found)) == case.reasons.split()


@pytest.mark.parametrize("format", ["tfrecord", "csv", "parquet", "avro"])
def test_a_wrong_type_is_a_finding_and_the_pass_goes_on(format, tmp_path):
    path = tmp_path / f"rows.{format}"
    ages = [1, "old", 2, "old", -3] if format == "tfrecord" else ["1", "old", "2", "old", "-3"]
    rows = [{"age": age, "zip": "007", "extra": "e"} for age in ages]
    if format == "tfrecord":
        write_tfrecord(path, [example(**row) for row in rows])
    elif format == "csv":
        path.write_text("age,zip,extra\n" + "".join(f"{age},007,e\n" for age in ages))
    elif format == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    else:
        fields = [{"name": name, "type": "string"} for name in rows[0]]
        with path.open("wb") as stream:
            fastavro.writer(stream, {"type": "record", "name": "Row", "fields": fields}, rows)
    found = tl.open(path, SCHEMA).Validate()
    assert list_reasons(found) == EXPECTED
    assert found.baseline == SCHEMA
    for text in f"{path}, record 1: ", 'record 4: feature "age" holds -3':
        assert text in found.anomaly_info["age"].description


def test_files_may_differ_in_their_types_and_folders_give_columns(tmp_path):
    for label, age in (0, 1.0), (1, "old"):
        (tmp_path / f"label={label}").mkdir()
        pq.write_table(pa.table({"age": [age]}), tmp_path / f"label={label}/rows.parquet")
    assert list_reasons(tl.open(tmp_path, SCHEMA).Validate()) == [("age", "UNEXPECTED_DATA_TYPE")]


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_a_table_shows_new_columns_and_wrong_types_after_steps(tmp_path, format):
    table = pa.table({"age": [-1, 1, -2, 5], "label": ["1", "1", "yes", "0"], "new": [1] * 4})
    write = pq.write_table if format == "parquet" else pyarrow.csv.write_csv
    write(table, tmp_path / f"rows.{format}")
    io = tl.open(tmp_path, SCHEMA).Filter(pc.field("age") != -1)
    found = io.Validate()
    assert list_reasons(found) == [
        ("age", "INT_TYPE_SMALL_INT"),
        ("label", "UNEXPECTED_DATA_TYPE"),
        ("new", "SCHEMA_NEW_COLUMN"),
    ]
    assert "record 2: " in found.anomaly_info["age"].description
    changed = io.WithColumns({"age": pc.scalar(2) - pc.field("age")}).Validate().anomaly_info
    assert sorted(changed) == ["age", "label", "new"]
    assert 'record 3: feature "age" holds -3' in changed["age"].description


def test_filters_mixes_and_tables_in_memory(tmp_path):
    path = write_tfrecord(tmp_path / "rows", [example(age=age, label=1) for age in (1, -1, -2)])
    io = tl.open(path, SCHEMA)
    assert "(2 times)" in io.Project(["label"]).Validate().anomaly_info["age"].description
    assert "(4 times)" in tl.mix([io, io], [1, 1]).Validate().anomaly_info["age"].description
    assert not io.Filter(pc.field("age") > 0).Validate().anomaly_info
    table = tl.open(pa.table({"age": [1, None], "label": [True, False]}))
    assert list_reasons(table.Validate(SCHEMA)) == [("age", "FEATURE_TYPE_LOW_FRACTION_PRESENT")]


def test_sequences(tmp_path):
    good = write_tfrecord(tmp_path / "good", [sequence_example({}, {"s": [[1], [2]]})])
    steps = [{"s": [[1], [2, 3]], "t": [[1]]}, {"s": [[1], ["a"]]}, {"s": [[1]]}]
    bad = write_tfrecord(tmp_path / "bad", [sequence_example({}, each) for each in steps])
    assert list_reasons(tl.open(bad, tl.open(good).InferSchema()).Validate()) == [
        ("##SEQUENCE##.s", "FEATURE_TYPE_HIGH_NUMBER_VALUES"),
        ("##SEQUENCE##.s", "FEATURE_TYPE_LOW_NUMBER_VALUES"),
        ("##SEQUENCE##.s", "UNEXPECTED_DATA_TYPE"),
        ("##SEQUENCE##.t", "SCHEMA_NEW_COLUMN"),
    ]


def test_no_schema_no_rows_and_damage(tmp_path):
    path = tmp_path / "rows"
    write_tfrecord(path, [example(age=1)])
    with pytest.raises(tl.SchemaError, match="needs a schema"):
        tl.open(path).Validate()
    path.write_bytes(frame(example(age=1)) + frame(example(age="a")) + frame(b"\xff"))
    with pytest.raises(tl.DataError, match="record 2"):
        tl.TFExampleRecord(str(path)).Validate(SCHEMA)
    path.write_bytes(b"")
    assert tl.TFExampleRecord(str(path)).Validate(SCHEMA).data_missing


def test_an_environment_that_the_schema_does_not_name_is_refused():
    io = tl.open(pa.table({"age": [1]}))
    schema = parse('feature { name: "age" type: INT in_environment: "SERVING" }')
    assert list_reasons(io.Validate(schema, environment="SERVING")) == []
    with pytest.raises(tl.SchemaError, match=r'unknown environment "serving"\. Valid: "SERVING"'):
        io.Validate(schema, environment="serving")


def test_a_struct_outside_the_environment_takes_its_fields_with_it():
    io = tl.open(pa.table({"age": [1]}))
    schema = parse("""
        default_environment: ["TRAINING", "SERVING"]
        feature { name: "age" type: INT }
        feature {
          name: "labels" type: STRUCT not_in_environment: "SERVING"
          struct_domain { feature { name: "tip" type: INT presence { min_count: 1 } } }
        }
    """)
    assert list_reasons(io.Validate(schema, environment="SERVING")) == []
    training = list_reasons(io.Validate(schema, environment="TRAINING"))
    assert training == [("labels.tip", "SCHEMA_MISSING_COLUMN")]


@pytest.mark.parametrize("count", [5000, 30000, 100000])
def test_many_distinct_values_are_counted_exactly(count):
    io = tl.open(pa.table({"id": list(range(count)) * 2}))

    def validate(bounds):
        rule = f'feature {{ name: "id" type: INT unique_constraints {{ {bounds} }} }}'
        return [reason for _, reason in list_reasons(io.Validate(parse(rule)))]

    assert validate(f"min: {count} max: {count}") == []
    assert validate(f"min: {count + 1}") == ["FEATURE_TYPE_LOW_UNIQUE"]
    assert validate(f"max: {count - 1}") == validate("max: 9") == ["FEATURE_TYPE_HIGH_UNIQUE"]
