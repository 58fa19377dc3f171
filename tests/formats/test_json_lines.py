"""JSON Lines, against literals and Python's parser."""

import gzip
import json
from importlib import metadata

import pyarrow as pa
import pytest

import tfxio_lite as tl
from tfxio_lite.formats import registry
from tfxio_lite.testing import check_tfxio

from support.records import schema_of


@pytest.fixture(params=[0, 2**21], ids=["together", "far apart"])
def source(request, tmp_path):
    """Opens some text. With long blank lines between them, its rows are parsed one by one."""

    def make(text, *arguments, **options):
        data = text.encode() if isinstance(text, str) else text
        gap = (b" " * 31 + b"\n") * (request.param // 32)
        (tmp_path / "a.jsonl").write_bytes(data.replace(b"\n", b"\n" + gap))
        return tl.open(tmp_path / "a.jsonl", *arguments, **options)

    return make


def lines_of(values):
    return "".join(f'{{"x": {value}}}\n' for value in values)


def read_x(io):
    return io.ToTable()["x"].to_pylist()


def test_every_output_agrees(tmp_path):
    lines = [json.dumps({"id": i, "user": {"tags": ["a"] * (i % 3)}}) + "\n" for i in range(23)]
    (tmp_path / "a.jsonl").write_text("".join(lines[:9]))
    (tmp_path / "b.ndjson.gz").write_bytes(gzip.compress("".join(lines[9:]).encode()))
    assert tl.open(tmp_path).ToTable()["id"].to_pylist() == [[i] for i in range(23)]
    check_tfxio(tl.open(tmp_path))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["1", "2.5", "null"], [[1.0], [2.5], None]),
        (["1", "9007199254740993"], [[1], [2**53 + 1]]),
        (["1", "18446744073709551615"], [[1], [2**64 - 1]]),
        (["-1", "18446744073709551615"], [[b"-1"], [b"18446744073709551615"]]),
        (["0.5", "9007199254740993"], [[b"0.5"], [b"9007199254740993"]]),
        (["1e300", "2"], [[1e300], [2.0]]),
        (['"2024-01-02"', '"2024-01-02T03:04:05Z"'], [[b"2024-01-02"], [b"2024-01-02T03:04:05Z"]]),
        (['[{"at": "2024-01-02"}]', "[]"], [[{"at": [b"2024-01-02"]}], []]),
        (["[null, null]", "[null, 1]", "null"], [[None, None], [None, 1], None]),
        (["[null, 1, 2]", "[3]"], [[None, 1, 2], [3]]),
        (["{}", '{"b": true}'], [[{"b": None}], [{"b": [1]}]]),
    ],
)
def test_no_value_changes(source, values, expected):
    assert read_x(source(lines_of(values))) == expected


@pytest.mark.parametrize("schema", [None, schema_of({"x": "BYTES"})], ids=["bare", "schema"])
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (['"a"', "1.50", "1e3", "true"], [[b"a"], [b"1.50"], [b"1e3"], [b"true"]]),
        (["7", "-0", '"é"'], [[b"7"], [b"-0"], ["é".encode()]]),
        (["false", "1"], [[b"false"], [b"1"]]),
        (["NaN", '"NaN"', "null"], [None, [b"NaN"], None]),
        (['["b"]', '"a"'], [[b'["b"]'], [b"a"]]),
        (['{"k": [1.0, "é"]}', "2"], [['{"k": [1.0, "é"]}'.encode()], [b"2"]]),
        (['[[0, 4, "PLACE"]]', "[]"], [[[b"0", b"4", b"PLACE"]], []]),
        (["[[1]]", '["a", NaN]', "NaN"], [[b"[1]"], [b"a", None], None]),
    ],
)
def test_mixed_values_are_text_in_either_order(source, schema, values, expected):
    assert read_x(source(lines_of(values), schema)) == expected
    assert read_x(source(lines_of(values[::-1]), schema)) == expected[::-1]


def test_only_the_mixed_field_of_an_object_is_text(source):
    io = source(lines_of(['{"n": 1, "m": [1]}', '{"n": 2, "m": {}}']))
    assert read_x(io) == [[{"n": [1], "m": [b"[1]"]}], [{"n": [2], "m": [b"{}"]}]]


@pytest.mark.parametrize("schema", [None, "infer", schema_of({"i": "INT", "x": "BYTES"})])
@pytest.mark.parametrize("usual", [1.5, [1, 2], float("nan")])
def test_a_string_in_a_later_file_decides_for_every_shuffled_block(tmp_path, schema, usual):
    values = [usual] * 6000 + ["late"]
    lines = [json.dumps({"i": i, "x": x}) + "\n" for i, x in enumerate(values)]
    (tmp_path / "a.jsonl").write_text("".join(lines[:5000]))
    (tmp_path / "b.jsonl").write_text("".join(lines[5000:]))
    text = None if usual != usual else [json.dumps(usual).encode()]
    batches = tl.open(tmp_path, schema).RecordBatches(
        batch_size=100, shuffle=True, shuffle_seed=1, shuffle_buffer_bytes=2**15
    )
    rows = sorted(pa.Table.from_batches(batches).to_pylist(), key=lambda row: row["i"])
    assert [row["x"] for row in rows] == [text] * 6000 + [[b"late"]]


def test_a_stated_list_takes_single_values_too(source):
    schema = schema_of({"x": "BYTES"})
    schema.feature[0].value_count.min = 1
    io = source(lines_of(['"a"', '["b", 1]', '[["c"]]']), schema)
    assert read_x(io) == [[b"a"], [b"b", b"1"], [b'["c"]']]


def test_declared_numbers_are_cast_from_any_kind(source):
    values = ["1", "180.0", '"12"', "true", "[3, 4]", "9007199254740993"]
    io = source(lines_of(values), schema_of({"x": "INT"}))
    assert read_x(io) == [[1], [180], [12], [1], [3, 4], [2**53 + 1]]


@pytest.mark.parametrize("value", ["180.5", '"one"', "{}", "18446744073709551615"])
def test_a_value_that_is_no_integer_is_named(source, value):
    with pytest.raises(tl.DataError, match=r'record 1: column "x" .* INT'):
        source(lines_of([1, value]), schema_of({"x": "INT"})).ToTable()


def test_a_float_is_rounded_but_may_not_overflow(source):
    schema = schema_of({"x": "FLOAT"})
    assert read_x(source(lines_of([0.5, 16777217, "null"]), schema)) == [[0.5], [2**24], None]
    with pytest.raises(tl.DataError, match=r"record 1: .*FLOAT"):
        source(lines_of([0.5, 1e300]), schema).ToTable()


def test_a_schema_spares_the_pass_before_the_first_batch(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"x": "a", "n": [1]}\n' * 10**6 + "damage")
    io = tl.open(tmp_path, schema_of({"x": "BYTES", "n": "INT"}))
    assert next(io.RecordBatches(batch_size=1)).to_pylist() == [{"x": [b"a"], "n": [1]}]


@pytest.mark.parametrize("schema", [None, schema_of({"x": "INT", "day": "INT"})])
def test_a_folder_gives_the_key_that_its_rows_lack(tmp_path, schema):
    for day, line in (1, '{"x": 1}'), (2, '{"x": 2, "day": 9}'):
        (tmp_path / f"day={day}").mkdir()
        (tmp_path / f"day={day}" / "a.jsonl").write_text(line)
    assert tl.open(tmp_path, schema).ToTable()["day"].to_pylist() == [[1], [9]]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32", "cp1250"])
def test_another_encoding_must_be_named(tmp_path, encoding):
    (tmp_path / "a.jsonl").write_text('{"x": "Łódź"}\n{"x": "b"}', encoding)
    with pytest.raises(tl.DataError, match="encoding="):
        tl.open(tmp_path).ToTable()
    assert read_x(tl.open(tmp_path, encoding=encoding)) == [["Łódź".encode()], [b"b"]]
    check_tfxio(tl.open(tmp_path, encoding=encoding))


def test_bytes_are_kept_on_request(source):
    assert read_x(source(b'{"x": "\xff"}\n{"x": "a"}', encoding="bytes")) == [[b"\xff"], [b"a"]]


@pytest.mark.parametrize("schema", [None, schema_of({"a": "INT"})])
def test_deep_nesting_passes_the_limit_but_many_brackets_do_not(source, schema):
    flat = json.dumps({"a": 1, "b": [[1]] * 999, "c": "[" * 999})
    assert source(flat, schema).ToTable()["a"].to_pylist() == [[1]]
    with pytest.raises(tl.DataError, match=r"record 1: .*max_depth"):
        source(flat + '\n{"d": ' + "[" * 10**5 + "]" * 10**5 + "}", schema).ToTable()


def test_too_many_keys_pass_the_limit(source):
    with pytest.raises(tl.DataError, match="max_features"):
        source('{"a": 1}\n{"b": {"c": 1, "d": 1}}', limits=tl.Limits(max_features=2)).ToTable()


def test_a_late_key_a_mark_and_blank_lines(source):
    io = source('\ufeff{"a": 1}\r\n\r\n  \n{}\n{"a": 3, "late": "é"}')
    assert io.NumRows() == 3
    assert io.ToTable().to_pydict() == {"a": [[1], None, [3]], "late": [None, None, ["é".encode()]]}


@pytest.mark.parametrize(
    "line",
    [
        b'{"a": 1',
        b"null",
        b"[1]",
        b'{"a": 1} {"a": 2}',
        b'{"a": 1, "a": 2}',
        b'{"b": "\xff"}',
        b'{"b": "\\ud800"}',
        pytest.param(b'{"b": ' + b"[" * 10**5 + b"]" * 10**5 + b"}", id="deep"),
    ],
)
def test_a_bad_line_is_named(source, line):
    with pytest.raises(tl.DataError, match=r"a\.jsonl, record 2: "):
        source(b'{"a": 1}\n\n{"a": 2}\n' + line + b'\n{"a": 4}\n').ToTable()


def test_keys_outside_the_schema_may_hold_anything(source):
    io = source('{"a": 1, "b": 1}\n{"a": 2, "b": {}, "b": [0, "x"]}\n', schema_of({"a": "INT"}))
    assert io.ToTable().to_pydict() == {"a": [[1], [2]]}


def test_a_long_line_passes_the_limit(source):
    with pytest.raises(tl.DataError, match=r"record 1: .*max_record_bytes"):
        source('{}\n{"a": "' + "x" * 99 + '"}', limits=tl.Limits(max_record_bytes=50)).ToTable()


class Own(tl.Format):
    name = "own_jsonl"
    suffixes = (".jsonl",)

    def schema(self, file):
        return pa.schema({"own": pa.int64()})

    def read(self, fragment, columns):
        yield pa.record_batch({"own": [7]})


@pytest.mark.parametrize("by_entry_point", [False, True])
def test_a_program_s_own_format_keeps_its_suffix(source, monkeypatch, by_entry_point):
    monkeypatch.setattr(registry, "_registered", dict(registry._registered))
    if by_entry_point:
        point = metadata.EntryPoint(Own.name, f"{__name__}:Own", registry.ENTRY_POINT_GROUP)
        monkeypatch.setattr(registry, "_find_entry_points", lambda: {Own.name: point})
    else:
        tl.register_format(Own)
    for format in None, "own_jsonl":
        assert source('{"a": 1}\n', format=format).ToTable().to_pydict() == {"own": [[7]]}
    assert source('{"a": 1}\n', format="jsonl").ToTable().to_pydict() == {"a": [[1]]}
