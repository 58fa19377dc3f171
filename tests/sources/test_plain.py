"""`Plain` gives DuckDB, Polars and pandas one schema of plain columns, and `columns=` selects."""

import datetime
import decimal
import pickle

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tfxio_lite.analysis.plain_columns import find_plain_columns
from tfxio_lite.formats.records.example import ExampleColumns

from support.processes import run_python
from support.records import SEQUENCE, parse_schema, write_tfrecord

ROWS = {
    "blob": [b"a", b"b", b"\xff"],
    "fare": [1.5, None, 4.5],
    "name": ["é", "b", None],
    "tags": [[1], [2], [3, 4]],
}
TYPED = """feature { name: "blob" type: BYTES } feature { name: "fare" type: FLOAT }
    feature { name: "name" type: BYTES } feature { name: "tags" type: INT }"""
TABLE = pa.table(
    {
        "at": pa.array([datetime.datetime(2020, 1, 2), None], pa.timestamp("ms", "UTC")),
        "ok": [True, False],
        "price": [decimal.Decimal("1.25"), None],
        "small": pa.array([1, 2], pa.int8()),
        "user": [{"age": 3, "city": "x", "id": 1}, None],
        "name": ["a", "b"],
    }
)


def write_examples(path, columns):
    batch = pa.record_batch(columns)
    write_tfrecord(path, tl.RecordBatchToExamplesEncoder(allow_loss=True).encode(batch))
    return str(path)


@pytest.fixture
def examples(tmp_path):
    return write_examples(tmp_path / "a.tfrecord", ROWS)


@pytest.fixture
def parquet(tmp_path):
    pq.write_table(TABLE, tmp_path / "a.parquet")
    return str(tmp_path / "a.parquet")


@pytest.fixture
def decoded(monkeypatch):
    """The names of the columns of each batch of Examples that is decoded."""
    names, decode = [], ExampleColumns.decode

    def record(self, *args):
        batches = decode(self, *args)
        names.extend(batch.schema.names for batch in batches)
        return batches

    monkeypatch.setattr(ExampleColumns, "decode", record)
    return names


@pytest.mark.parametrize("schema", [None, "infer", parse_schema(TYPED)])
def test_every_engine_reads_examples_again_and_again(examples, schema):
    trips = tl.open(examples, schema).Plain()
    assert duckdb.sql("select avg(fare), max(name), count(*) from trips").fetchall() == [
        (3, "é", 3)
    ]
    assert pa.table(trips).to_pydict() == ROWS
    assert pl.DataFrame(trips).to_dict(as_series=False) == ROWS
    assert pa.table(trips).to_pandas()["fare"].sum() == 6
    assert pickle.loads(pickle.dumps(trips)).to_table().to_pydict() == ROWS


def test_the_last_row_of_many_decides(tmp_path):
    columns = {"n": [[1]] * 9000 + [[2, 3]], "s": [b"a"] * 9000 + [b"\xff"]}
    columns["z"] = [None] * 9000 + ["late"]
    io = tl.open(write_examples(tmp_path / "a.tfrecord", columns))
    assert pa.table(io.Plain()).to_pydict() == columns
    assert pa.table(io.Plain(["z"])).to_pydict() == {"z": columns["z"]}


def test_an_empty_list_among_single_values_is_null(tmp_path):
    io = tl.open(write_examples(tmp_path / "a.tfrecord", {"n": [[1], [], None]}))
    assert pa.table(io.Plain()).to_pydict() == {"n": [1, None, None]}


@pytest.mark.parametrize("schema", [None, "infer"])
def test_a_table_gets_its_types_back(parquet, schema):
    table = pa.table(tl.open(parquet, schema).Plain())
    names = [name for name in TABLE.schema.names if schema is None or name != "price"]
    assert table.select(names).equals(TABLE.select(names))


@pytest.mark.parametrize("schema", [None, "infer"])
@pytest.mark.parametrize(
    ("name", "text"),
    [("a.csv", "n,s\n1,x\n2,y\n"), ("a.jsonl", '{"n":1,"s":"x"}\n{"n":2,"s":"y"}')],
)
def test_text_formats(tmp_path, name, text, schema):
    (tmp_path / name).write_text(text)
    io = tl.open(tmp_path / name, schema)
    assert pa.table(io.Plain(["s", "n"])).to_pylist() == [{"s": "x", "n": 1}, {"s": "y", "n": 2}]


@pytest.mark.parametrize("schema", [None, "infer"])
def test_sequences_have_a_value_for_each_step(tmp_path, schema):
    steps = [{"a": [[1], [2]], "b": [["x"], ["y", "z"]]}]
    io = tl.open(write_examples(tmp_path / "a.tfrecord", {"id": [7], SEQUENCE: steps}), schema)
    expected = {"a": [1, 2], "b": [["x"], ["y", "z"]]}
    assert pa.table(io.Plain()).to_pylist() == [{"id": 7, SEQUENCE: expected}]
    assert pa.table(io.Plain([f"{SEQUENCE}.a"])).to_pylist() == [{SEQUENCE: {"a": [1, 2]}}]


def test_filtered_derived_and_mixed(examples, tmp_path):
    io = tl.open(examples).Filter(pc.field("fare") > 1)
    io = io.WithColumns({"big": pc.field("fare") > 2})
    assert pa.table(io.Plain(["big", "name"])).to_pydict() == {
        "big": [False, True],
        "name": ["é", None],
    }
    other = tl.open(write_examples(tmp_path / "b.tfrecord", {"fare": [9.0, 9.0], "x": [1, 2]}))
    mixed = tl.mix([io, other], [1, 1])
    trips = mixed.Plain()
    assert duckdb.sql("select sum(fare), sum(x) from trips").fetchall() == [(24, 3)]
    assert sorted(trips.to_table(columns=["x"])["x"].drop_null().to_pylist()) == [1, 2]
    assert mixed.ToTable(columns=["x", "fare"]).schema.names == ["x", "fare"]
    assert pa.table(io.Filter(pc.field("fare") > 99).Plain(["name"])).shape == (0, 1)


@pytest.mark.parametrize(
    ("feature", "message"),
    [
        ('name: "tags" type: INT value_count { max: 1 }', '"tags" has 2 values'),
        ('name: "blob" type: BYTES string_domain {}', '"blob" is declared as text'),
    ],
)
def test_a_value_that_belies_the_schema_is_named(examples, feature, message):
    trips = tl.open(examples, parse_schema(f"feature {{ {feature} }}")).Plain()
    with pytest.raises(tl.DataError, match=rf"a\.tfrecord, record 2.*{message}"):
        trips.to_table()


def test_one_pass_decides_and_is_remembered(examples, decoded):
    io = tl.open(examples)
    decoded.clear()
    assert io.Plain().schema == io.Plain().schema
    assert decoded == [list(ROWS)]
    declared = tl.open(examples, parse_schema('feature { name: "fare" type: FLOAT shape {} }'))
    decoded.clear()
    declared.Plain()
    assert decoded == []


def test_the_conversion_pickles_alone(examples):
    io = tl.open(examples)
    plain = pickle.loads(pickle.dumps(find_plain_columns(io)))
    assert plain.convert(next(io.RecordBatches())).to_pydict() == ROWS


def test_queries_decode_only_their_columns(examples, decoded):
    trips, chosen = tl.open(examples).Plain(), tl.open(examples).Plain(["fare", "name"])
    decoded.clear()
    assert duckdb.sql("select fare from chosen where name = 'é'").fetchall() == [(1.5,)]
    query = pl.scan_pyarrow_dataset(trips).filter(pl.col("name") == "é").select("fare")
    assert query.collect().rows() == [(1.5,)]
    assert trips.to_table(["fare"], pc.field("name") == "é").to_pydict() == {"fare": [1.5]}
    assert decoded == [["fare", "name"]] * 3
    assert chosen.count_rows(pc.field("fare") > 2) == 1


def test_a_filter_counts_its_column_among_all_and_not_among_the_chosen():
    rows = tl.open(pa.table({"a": [1, 2], "b": [2, 1]})).Plain()
    assert rows.to_table(["b"], pc.field(0) == 1).to_pydict() == {"b": [2]}


def test_a_join_of_the_rows_with_themselves_reads_them_twice(examples):
    trips = tl.open(examples).Plain()
    query = duckdb.from_arrow(trips).query(
        "t", "select count(*) from t a, t b where a.fare < b.fare"
    )
    assert query.fetchall() == [(1,)]


def test_a_program_may_end_while_its_queries_are_half_read(tmp_path):
    pq.write_table(pa.table({"n": range(2_000_000)}), tmp_path / "a.parquet", row_group_size=9999)
    program = """
        import sys, duckdb, tfxio_lite as tl
        rows = tl.open(sys.argv[1]).Plain()
        pending = duckdb.connect().execute("select n from rows")
        print(pending.fetchone(), duckdb.sql("select n from rows limit 1").fetchall())
    """
    assert run_python(program, tmp_path) == "(0,) [(0,)]\n"


def test_a_query_reads_no_further_than_it_is_asked(tmp_path):
    write_examples(tmp_path / "a.tfrecord", {"n": [[1]] * 9000 + [[2, 3]]})
    schema = parse_schema('feature { name: "n" type: INT value_count { max: 1 } }')
    trips = tl.open(tmp_path / "a.tfrecord", schema).Plain()
    assert trips.head(2).to_pydict() == {"n": [1, 1]}
    with pytest.raises(duckdb.Error, match=r"a\.tfrecord, record 9000"):
        duckdb.sql("select sum(n) from trips").fetchall()


def test_calls_that_need_a_dataset_fail_rather_than_find_no_rows(examples):
    trips = tl.open(examples).Plain()
    with pytest.raises(TypeError):
        ds.Scanner.from_dataset(trips)
    with pytest.raises(TypeError):
        ds.dataset([trips])


@pytest.mark.parametrize("schema", [None, parse_schema(TYPED)])
def test_columns_come_in_the_callers_order_and_alone(examples, schema, decoded):
    io = tl.open(examples, schema, raw_record_column_name="raw")
    decoded.clear()
    assert next(io.RecordBatches(columns=["tags", "fare"])).schema.names == ["tags", "fare"]
    assert io.ToTable(1, columns=["tags", "fare"]).to_pylist() == [{"tags": [1], "fare": [1.5]}]
    assert {tuple(names) for names in decoded} == {("fare", "tags")}
    assert io.ToTable(columns="raw").schema.names == ["raw"]


def test_paths_into_structs(parquet):
    trips = tl.open(parquet).Plain([("user", "id"), "ok", "user.age"])
    assert str(pa.table(trips).to_pylist()[0]) == "{'user': {'id': 1, 'age': 3}, 'ok': True}"
    assert duckdb.sql("select user.age from trips").fetchall() == [(3,), (None,)]


@pytest.mark.parametrize("output", ["Plain", "ToTable", "RecordBatches"])
@pytest.mark.parametrize("schema", [None, "infer"])
def test_an_unknown_column_lists_the_valid_ones(examples, schema, output):
    read = getattr(tl.open(examples, schema), output)
    with pytest.raises(tl.SchemaError, match=r'"fair".*Valid: "blob", "fare", "name", "tags"'):
        read(columns=["name", "fair"])
    with pytest.raises(ValueError, match="one or more names"):
        read(columns=[])
