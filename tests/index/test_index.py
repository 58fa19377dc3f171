"""The index spares later runs their counting, and never changes a row."""

import gzip
import os
import pty
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pyarrow.compute as pc
import pytest

import tfxio_lite as tl

from support.layouts import SCHEMA, count_up, join, list_ids, open_files, serialize, write_files
from support.processes import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")

OPTIONS = {"batch_size": 64, "shuffle": True, "shuffle_seed": 0, "shuffle_buffer_bytes": 2**23}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "tfxio_lite"


def count_bytes_read():
    with open("/proc/self/io") as counters:
        return int(counters.readline().split()[1])


def measure_share_read(folder, read):
    before = count_bytes_read()
    read(open_files(folder))
    return (count_bytes_read() - before) / sum(path.stat().st_size for path in folder.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("layout", "num_files", "is_split"),
    [
        ("tfrecord.gz", 1, False),
        ("tfrecord.gz", 200, False),
        ("csv", 1, False),
        ("tfrecord", 2, True),
    ],
)
def test_a_later_run_of_one_rank_reads_little(tmp_path, layout, num_files, is_split):
    folder = write_files(
        tmp_path / "rows", layout, count_up([4000 // num_files] * num_files), 16_000
    )
    epochs = []

    def read_one_rank(io):
        io = io.Split({"a": 3, "b": 1}, "id")["a"] if is_split else io
        options = OPTIONS | {"shuffle_buffer_bytes": 2**25, "num_shards": 8, "shard_index": 3}
        epochs.append(list_ids(io.Loader(**options)))

    assert measure_share_read(folder, read_one_rank) > 1
    assert measure_share_read(folder, read_one_rank) < 0.3
    assert epochs[0] == epochs[1]


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["tfrecord.gz", "csv.gz"])
@pytest.mark.parametrize("output", ["NumpyBatches", "TFDataset"])
def test_many_compressed_files_are_not_counted_before_the_first_batch(tmp_path, layout, output):
    folder = write_files(tmp_path / "rows", layout, count_up([20] * 200), 16_000)
    options = OPTIONS | {"num_threads": 1, "prefetch_buffer_size": 0}
    next(iter(getattr(open_files(folder / f"part-000.{layout}"), output)()))  # for its imports
    assert measure_share_read(folder, lambda io: next(iter(getattr(io, output)(**options)))) < 0.5


@pytest.mark.parametrize("layout", ["tfrecord", "tfrecord.gz", "csv", "jsonl", "avro"])
@pytest.mark.parametrize("fault", ["cut", "overwritten", "swapped", "unwritable"])
def test_the_cache_changes_no_row(tmp_path, cache, monkeypatch, layout, fault):
    folder = write_files(tmp_path / "rows", layout, count_up([300, 200]), 1000)

    def read():
        io = open_files(folder).Filter(pc.field("id") > 10)
        return list_ids(io.Loader(**OPTIONS | {"shuffle_buffer_bytes": 2**17}))

    expected = read()
    entries = sorted(cache.iterdir())
    contents = [entry.read_bytes() for entry in entries]
    for entry, content, other in zip(entries, contents, contents[::-1], strict=True):
        changed = {"cut": content[:-3], "overwritten": content[:-4] + b"1234", "swapped": other}
        entry.write_bytes(changed.get(fault, content))
    if fault == "unwritable":
        monkeypatch.setenv("XDG_CACHE_HOME", str(entries[0]))
    assert entries and read() == expected


@pytest.mark.parametrize("layout", ["tfrecord", "csv"])
def test_a_changed_file_is_indexed_again_though_its_size_and_time_are_the_same(tmp_path, layout):
    (path,) = write_files(tmp_path / "rows", layout, [range(1000, 1400)], 1000).iterdir()
    listed = path.stat()

    def read():
        io = open_files(path).Filter(pc.field("id") < 1100)
        return sorted(join(list_ids(io.Loader(**OPTIONS | {"shuffle_buffer_bytes": 2**14}))))

    assert read() == list(range(1000, 1100))
    path.write_bytes(serialize(layout, reversed(range(1000, 1400)), 1000))
    os.utime(path, ns=(listed.st_atime_ns, listed.st_mtime_ns))
    assert path.stat().st_size == listed.st_size and read() == list(range(1000, 1100))


def test_the_cache_gives_a_dataset_no_cardinality(tmp_path):
    """That would change its graph, so a second run could not restore the first's checkpoint."""
    folder = write_files(tmp_path / "rows", "tfrecord", count_up([50]))
    open_files(folder).NumRows()
    io = open_files(folder)
    list(io.TFDataset(shuffle=True, num_shards=2))
    assert io.TFDataset(shuffle=True).cardinality() < 0


CSV = {
    "a mark and CRLF": (b"\xef\xbb\xbfid,v,t\r\n", "{0},{0}.5,a\r\n", b"", {}),
    "a title and no last break": (b"Sales\n\nid,v,t\n", "\n{0},{0}.5,a", b"", {}),
    "quoted breaks": (b"id,v,t\n", '{0},{0}.5,"a\n1,2,""b"""\n', b"\x1a", {}),
    "decimal commas": (b"sep=;\nid;v;t\n", "{0};{0},5;a\n", b"", {}),
    "skipped lines": (b'"x\ny\nid,v,t\n', "{0},{0}.5,é\n", b"", {"skip_header_lines": 2}),
    "another encoding": (b"id,v,t\n", "{0},{0}.5,é\n", b"", {"encoding": "latin-1"}),
}


@pytest.mark.parametrize("name", CSV)
@pytest.mark.parametrize("pack", [False, True])
def test_blocks_of_csv_give_the_rows_of_the_whole_file(tmp_path, name, pack):
    head, row, tail, options = CSV[name]
    content = head + "".join(map(row.format, range(30_000))).encode() + tail
    (tmp_path / "rows.csv").write_bytes(gzip.compress(content, 1) if pack else content)
    io = tl.open(tmp_path / "rows.csv", **options).WithOrigin()
    batches = io.RecordBatches(shuffle=True, shuffle_buffer_bytes=2**18)
    rows = sorted((row for batch in batches for row in batch.to_pylist()), key=lambda r: r["id"])
    assert rows == io.ToTable().to_pylist() and rows[-1]["v"] == [29_999.5]


@pytest.mark.filterwarnings("ignore:.*skipping it")
@pytest.mark.parametrize("layout", ["tfrecord", "tfrecord.gz"])
def test_blocks_leave_out_damaged_records_and_keep_the_others_numbers(tmp_path, layout):
    content = bytearray(serialize("tfrecord", range(2000), 300))
    for at in range(3, len(content), 50_000):
        content[at] ^= 0xFF
    path = tmp_path / f"rows.{layout}"
    path.write_bytes(gzip.compress(content) if layout.endswith("gz") else content)
    io = tl.open(path, SCHEMA, format="example", on_corrupt="skip").WithOrigin()
    batches = io.RecordBatches(shuffle=True, shuffle_buffer_bytes=2**17)
    rows = sorted((row for batch in batches for row in batch.to_pylist()), key=lambda r: r["id"])
    assert rows == io.ToTable().to_pylist()
    assert len(rows) == 2000 - io.Skipped().num_records < 1990


COUNT = """
    import sys
    import tfxio_lite as tl

    def count_bytes_read():
        return int(open("/proc/self/io").readline().split()[1])

    io = tl.open(sys.argv[1], format="example")
    before = count_bytes_read()
    print(io.NumRows(), count_bytes_read() - before)
"""


@pytest.mark.slow
def test_processes_on_one_machine_count_once(tmp_path):
    folder = write_files(tmp_path / "rows", "tfrecord.gz", count_up([500] * 4), 16_000)
    with ThreadPoolExecutor(4) as pool:
        outputs = [text.split() for text in pool.map(run_python, [COUNT] * 4, [folder] * 4)]
    assert [rows for rows, _ in outputs] == ["2000"] * 4
    size = sum(path.stat().st_size for path in folder.iterdir())
    assert sum(int(read) for _, read in outputs) < 1.5 * size


SLOW_COUNT = """
import sys, time
import pyarrow as pa
import tfxio_lite as tl

class Slow(tl.Format):
    def schema(self, file):
        return pa.schema({"id": pa.int64()})

    def read(self, fragment, columns):
        time.sleep(2)
        yield pa.record_batch({"id": [1]})

print(tl.open(sys.argv[1], format=Slow()).NumRows())
"""


@pytest.mark.slow
def test_a_long_count_shows_its_progress_only_on_a_terminal(tmp_path):
    (tmp_path / "rows").write_text("x")
    command = [sys.executable, "-c", SLOW_COUNT, str(tmp_path / "rows")]
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""
    reading_end, terminal = pty.openpty()
    environment = {**os.environ, "TERM": "xterm"}
    subprocess.run(command, stderr=terminal, env=environment, check=True)
    assert b"indexing: 0 of 1 files" in os.read(reading_end, 2**16)
