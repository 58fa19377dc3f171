import gzip
import json
import os
import pty
import subprocess
import sys
import time
import warnings
from unittest import mock

import fastavro
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

import tfxio_lite as tl
from tfxio_lite.cli.main import main

from support.records import example, frame, message_type, parse_schema, unframe, write_tfrecord

COMMAND = [sys.executable, "-m", "tfxio_lite"]


def tfxio(*arguments, status=0):
    """Runs the command in this process, which saves a second. Returns its output, or its errors."""
    with (
        CliRunner().isolation() as (output, errors, *_),
        mock.patch("sys.argv", ["tfxio", *map(str, arguments)]),
        warnings.catch_warnings(),
    ):
        with pytest.raises(SystemExit) as ended:
            main()
        sys.stderr.flush()
        assert ended.value.code == status, errors.getvalue().decode()
        return (errors if status else output).getvalue().decode()


def on_terminal(*arguments):
    ours, theirs = pty.openpty()
    environment = {**os.environ, "COLUMNS": "80", "TERM": "xterm", "NO_COLOR": "1"}
    command = [*COMMAND, *map(str, arguments)]
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        output = b""
        try:
            while piece := os.read(ours, 2**16):
                output += piece
        except OSError:  # how Linux says that the other end has closed
            pass
    os.close(ours)
    return output.decode()


@pytest.fixture
def data(tmp_path):
    records = [example(id=i, word="ab"[i % 2], score=i / 4) for i in range(100)]
    return write_tfrecord(tmp_path / "data" / "part", records)


def test_head_count_and_schema(data):
    assert tfxio("head", "-n1", data) == 'row 0\n  id     [0]\n  score  [0.0]\n  word   ["a"]\n'
    rows = list(map(json.loads, tfxio("head", data, "--json").splitlines()))
    assert (len(rows), rows[1]) == (5, {"id": [1], "score": [0.25], "word": ["b"]})
    assert tfxio("count", data, data) == "200\n"
    assert json.loads(tfxio("count", data, "--json")) == {"num_rows": 100, "files": {data: 100}}
    assert parse_schema(tfxio("schema", data)) == tl.open(data).InferSchema()


def test_stats_of_the_taxi_trips_agree_with_pandas(data_dir):
    folder, rows = data_dir / "tfx_taxi/csv_example_gen/Split-train", []
    for path in folder.iterdir():
        for record in unframe(gzip.decompress(path.read_bytes())):
            features = message_type(False).FromString(record).features.feature
            kinds = {name: feature.WhichOneof("kind") for name, feature in features.items()}
            rows.append({n: getattr(features[n], k).value[0] for n, k in kinds.items() if k})
    trips, found = pd.DataFrame(rows), json.loads(tfxio("stats", folder, "--json"))
    assert (found["num_rows"], set(found["features"])) == (len(trips), set(trips))
    for name, figures in found["features"].items():
        column = trips[name].dropna()
        assert figures["missing"] == len(trips) - len(column)
        slack = 0.05 * figures["distinct"]["approximate"]
        assert figures["distinct"]["count"] == pytest.approx(column.nunique(), rel=slack)
        if figures["top"]:
            assert figures["top"]["values"][0]["count"] == column.value_counts().iloc[0]
        if figures["numbers"]:
            for figure in "min", "max", "mean", "std":
                ours = np.nan if figures["numbers"][figure] is None else figures["numbers"][figure]
                assert ours == pytest.approx(getattr(column, figure)(), rel=1e-9, nan_ok=True)
            for rank, value in figures["quantiles"]["values"].items():
                assert (column < value).mean() - 0.02 <= float(rank)
                assert (column <= value).mean() + 0.02 >= float(rank)


def test_check_reports_each_bad_file_and_a_stale_count(data, tmp_path):
    folder = tmp_path / "data"
    for name in "cut", "gone", "short":
        write_tfrecord(folder / name, [example(id=1)] * 3)
    tl.open(folder).SaveRowCounts()
    assert tfxio("check", folder) == "ok: 109 rows in 4 files\n"
    (folder / "gone").unlink()
    write_tfrecord(folder / "short", [example(id=1)] * 2)
    write_tfrecord(folder / "other", [example(id="one")])
    (folder / "wrong").write_bytes(frame(example(id=1))[:-1])
    faults = tfxio("check", folder, status=1).splitlines()
    assert len(faults) == 4
    losses = "short: this file has become shorter", "gone: this file is gone"
    for text in *losses, "other, record 0", "wrong, record 0, offset 0":
        assert any(text in fault for fault in faults)


@pytest.mark.parametrize(
    "rule",
    ["type: FLOAT", "type: INT shape { dim { size: 2 } }", "type: INT value_count { min: 2 }"],
)
def test_check_verifies_the_schema(data, tmp_path, rule):
    (tmp_path / "schema").write_text(f'feature {{ name: "id" {rule} }}')
    output = tfxio("check", data, "--schema", tmp_path / "schema", status=1)
    assert output.count('record 0: feature "id"') == 1


def test_check_says_each_finding_once(tmp_path):
    rows = [example(id=-1, extra="e"), example(id=-2), example()]
    path, schema = write_tfrecord(tmp_path / "rows", rows * 4000), tmp_path / "schema"
    rules = "type: INT int_domain { min: 0 } presence { min_fraction: 1 }"
    schema.write_text(f'feature {{ name: "id" {rules} }}')
    arguments = "check", path, "--schema", schema
    assert tfxio(*arguments, status=1).replace(f"tfxio: {path}, ", "").splitlines() == [
        'record 0: feature "extra" is not in the schema',
        'record 0: feature "id" holds -1, but the schema says at least 0 (8,000 times)',
        'record 2: feature "id" is in 8,000 of 12,000 rows, but its min_fraction is 1',
    ]


def test_check_fails_on_a_new_feature_only_if_strict(tmp_path):
    path, schema = write_tfrecord(tmp_path / "rows", [example(id=1, extra="e")]), tmp_path / "s"
    schema.write_text('feature { name: "id" type: INT }')
    arguments = "check", path, "--schema", schema
    assert tfxio(*arguments) == "1 finding: 1 row in 1 file\n"
    assert '"extra" is not in the schema' in tfxio(*arguments, "--strict", status=1)
    report = json.loads(tfxio(*arguments, "--json"))
    assert (report["ok"], report["faults"], report["num_findings"]) == (True, [], 1)
    assert list(report["anomalies"]["anomaly_info"]) == ["extra"]


@pytest.mark.parametrize(
    ("feature", "message"),
    [
        ('name: "label" type: INT presence { min_count: 1 }', "is required, but is in no row"),
        ('name: "id" type: INT int_domain { max: 0 }', "at most 0"),
        ('name: "id" type: INT not_in_environment: "SERVING"', "is not in the environment"),
        ('name: "id" type: INT shape { dim { size: 1 } }', "has a shape but may be missing"),
    ],
)
def test_check_fails_on_a_broken_rule_and_on_a_schema_without_tensors(tmp_path, feature, message):
    path, schema = write_tfrecord(tmp_path / "rows", [example(id=1)]), tmp_path / "schema"
    schema.write_text(f'default_environment: "SERVING" feature {{ {feature} }}')
    assert message in tfxio("check", path, "--schema", schema, "--environment", "SERVING", status=1)


def test_a_conversion_that_is_killed_finishes_on_a_second_run(tmp_path):
    source, out = tmp_path / "source", tmp_path / "out"
    source.write_bytes(b"".join(frame(example(id=i, pad="x" * 50)) for i in range(2000)) * 100)
    arguments = ["convert", source, out, "--to", "tfrecord", "--file-mb", "0.1"]
    with subprocess.Popen([*COMMAND, *arguments]) as process:
        while len(list(out.glob("*/*.staged"))) < 5 and process.poll() is None:
            time.sleep(0.002)
        process.kill()
    assert "has not finished" in tfxio("count", out, status=1)
    assert "wrote 200,000 rows" in tfxio(*arguments)
    assert tl.open(out).ToTable().equals(tl.open(source).ToTable())
    error, hint = tfxio(*arguments, status=2).splitlines()
    assert error.endswith("pass overwrite=True")
    assert "--overwrite" in hint


MEASURED = """
import atexit, runpy, sys
import tfxio_lite.cli.main, pyarrow.csv, pandas
def read():
    return int(open("/proc/self/io").readline().split()[1])
atexit.register(lambda before: print(read() - before), read())
runpy.run_module("tfxio_lite", run_name="__main__")
"""


@pytest.mark.slow
@pytest.mark.skipif(not os.path.exists("/proc/self/io"), reason="needs Linux's count of reads")
@pytest.mark.parametrize("format", ["tfrecord", "gz", "csv", "avro", "parquet"])
def test_head_reads_only_the_start(tmp_path, format):
    path, pad = tmp_path / f"data.{format}", os.urandom(500).hex()
    if format == "parquet":
        pytest.importorskip("pyarrow", "19")  # 18 reads the whole row group
        table = pa.table({"pad": [pad] * 60_000})
        pq.write_table(table, path, use_dictionary=False, compression="none")
    else:
        with path.open("wb") as stream:
            if format == "avro":
                schema = {
                    "type": "record",
                    "name": "r",
                    "fields": [{"name": "pad", "type": "string"}],
                }
                fastavro.writer(stream, schema, [{"pad": pad}] * 20_000)
            elif format == "csv":
                stream.write(b"id,pad\n" + f"1,{pad}\n".encode() * 20_000)
            else:
                records = frame(example(pad=pad)) * 20_000
                stream.write(gzip.compress(records, 0) if format == "gz" else records)
            stream.truncate(2**30)
    command = [sys.executable, "-c", MEASURED, "head", "--json", path]
    *rows, read = subprocess.check_output(command, text=True).splitlines()
    assert [json.loads(row)["pad"] for row in rows] == [[pad]] * 5
    assert int(read) < 40 * 2**20


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["head", "nowhere"], "nowhere: no file matches"),
        (["hed"], "hed"),
        (["head"], "Missing argument"),
        (["head", "DATA", "--format", "parqet"], 'Did you mean "parquet"'),
        (["head", "DATA", "-o", "colour=red"], "colour"),
        (["convert", "DATA", "out", "--to", "xml"], 'unknown output format "xml"'),
    ],
)
def test_a_mistake_is_one_line(data, arguments, message):
    (line,) = tfxio(*(data if a == "DATA" else a for a in arguments), status=2).splitlines()
    assert message in line


def test_data_is_text_and_binary_is_abbreviated(tmp_path):
    hostile = "\x1b]0;x\x07\x9b31m\u202e[red]:smile:"
    record = example(**{hostile: hostile, "image": b"\x89PNG" + bytes(9999)})
    path = write_tfrecord(tmp_path / "data", [record])
    for command in "head", "stats":
        output = tfxio(command, path)
        assert r'"\x1b]0;x\x07\x9b31m\u202e[red]:smile:"' in output
        assert "<10,003 bytes: 89504e4700000000…>" in output
        assert output.replace("\n", "").isprintable()
    for arguments in ["schema"], ["head", "--json"], ["stats", "--json"]:
        assert tfxio(*arguments, path).replace("\n", "").isprintable()


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [["head", "-n100"], ["stats"], ["count"], ["head", "--json"]])
def test_a_closed_pipe_is_quiet(data, arguments):
    reading, writing = os.pipe()
    os.close(reading)
    result = subprocess.run(
        [*COMMAND, *arguments, data], stdout=writing, stderr=subprocess.PIPE, check=False
    )
    os.close(writing)
    assert (result.returncode, result.stderr) == (0, b"")


def test_a_terminal_gets_a_progress_bar_and_500_features_in_80_columns(tmp_path):
    records = [
        example(**{f"feature_{n:03}": -1.2345e-12 * i for n in range(500)}) for i in range(9)
    ]
    output = on_terminal("stats", write_tfrecord(tmp_path / "data", records))
    assert "━" in output or "rows" in output.partition("9 rows, 500 features")[0]
    lines = [line for line in output.splitlines() if line.startswith("feature_")]
    assert len(lines) == 1000
    assert max(map(len, lines)) <= 80
    assert "…" not in output


@pytest.mark.parametrize("command", ["head", "check"])
def test_an_error_that_advises_a_keyword_is_followed_by_how_to_type_it(tmp_path, command):
    (tmp_path / "a.csv").write_bytes("id,city\n1,Zürich\n".encode("cp1252"))
    error, hint = tfxio(command, tmp_path / "a.csv", status=1).splitlines()
    assert "encoding=" in error
    assert hint.endswith("-o NAME=VALUE")
    tfxio(command, tmp_path / "a.csv", "-o", "encoding=cp1252")


def test_a_partition_in_a_path_is_no_keyword(tmp_path):
    path = tmp_path / "day=1"
    assert tfxio("head", path, status=2) == f"tfxio: {path}: no file matches\n"
