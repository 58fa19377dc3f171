"""Life in a real process: files that change, forks, threads, imports and leaks."""

import gc
import gzip
import importlib.util
import os
import random
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl

from support.processes import run_python
from support.records import example, frame, ids, schema_of, write_tfrecord

SCHEMA = schema_of({"id": "INT"})
FORMATS = ["plain", "gzip", "parquet", "avro", "csv"]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses /proc and fork")


def write(path, format, numbers):
    path.parent.mkdir(parents=True, exist_ok=True)
    if format == "parquet":
        pq.write_table(pa.table({"id": numbers}), path, row_group_size=500)
    elif format == "avro":
        schema = {"type": "record", "name": "r", "fields": [{"name": "id", "type": "long"}]}
        with path.open("wb") as stream:
            fastavro.writer(stream, schema, ({"id": i} for i in numbers))
    elif format == "csv":
        path.write_text("".join(f"{line}\n" for line in ["id", *numbers]))
    else:
        content = b"".join(frame(example(id=i)) for i in numbers)
        path.write_bytes(gzip.compress(content) if format == "gzip" else content)
    return path


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("change", ["replaced", "grown", "gone"])
def test_a_file_that_changes_after_planning_is_an_error(tmp_path, format, change):
    path = write(tmp_path / "a", format, range(10))
    os.utime(path, (1, 1))
    io = tl.open(path, SCHEMA)
    assert io.NumRows() == 10
    path.unlink()
    if change != "gone":
        write(path, format, range(9, -1, -1) if change == "replaced" else range(20))
    with pytest.raises(FileNotFoundError if change == "gone" else tl.DataError, match=str(path)):
        ids(io)


@pytest.mark.parametrize("format", ["plain", "gzip", "avro", "csv"])
def test_a_file_that_is_cut_while_it_is_read_is_an_error(tmp_path, format):
    rng = random.Random(0)
    path = write(tmp_path / "a", format, [rng.getrandbits(62) for _ in range(1000)])
    content = path.read_bytes()
    again = content[content.index(content[-16:]) + 16 :] if format == "avro" else content[3:]
    again = content if format in ("plain", "gzip") else again
    path.write_bytes(content + again * (2**23 // len(again)))
    batches = tl.open(path, SCHEMA).RecordBatches(num_threads=1)
    next(batches)
    os.truncate(path, len(content) + len(again) * (3 * 2**21 // len(again)))
    with pytest.raises(tl.DataError, match=str(path)):
        list(batches)


@pytest.mark.parametrize("format", FORMATS)
def test_paths_with_spaces_brackets_and_other_letters(tmp_path, format):
    folder = tmp_path / "mes données [v2] 数据"
    path = write(folder / "part [0] é%20#.x", format, range(5))
    for pattern in path, folder, folder / "part*":
        assert ids(tl.open(pattern)) == list(range(5))
    tl.write(tl.open(path), folder / "ü [out]", "parquet")
    assert ids(tl.open(folder / "ü [out]")) == list(range(5))


@on_linux
def test_no_permission_names_the_file_or_folder():
    program = """
        import os, sys
        import tfxio_lite as tl

        tl.open(sys.argv[1] + "/open/a").NumRows()  # imports, while they are still allowed
        if not os.getuid():
            os.setuid(65534)
        for name in "file", "folder":
            try:
                list(tl.open(f"{sys.argv[1]}/{name}").RecordBatches())
            except PermissionError as error:
                print(error.filename)
    """
    with tempfile.TemporaryDirectory() as root:  # unlike tmp_path, others may enter its parent
        os.chmod(root, 0o755)
        for name in "open/a", "file/a", "file/b", "folder/a", "folder/b/c":
            write(Path(root, name), "plain", range(3))
        for name in "file/b", "folder/b":
            os.chmod(f"{root}/{name}", 0)
        assert run_python(program, root).split() == [f"{root}/file/b", f"{root}/folder/b"]


@pytest.mark.slow
@on_linux
@pytest.mark.parametrize("format", ["gzip", "parquet"])
def test_a_child_that_is_forked_in_the_middle_of_a_read_can_read(tmp_path, format):
    program = """
        import os, sys
        import tfxio_lite as tl

        io = tl.open(sys.argv[1])
        batches = io.RecordBatches(batch_size=10, num_threads=4, num_epochs=None, shuffle=True)
        for _ in range(10):
            for _ in range(300):
                next(batches)
            if not (child := os.fork()):
                del batches
                sys.exit(sum(map(len, io.RecordBatches(num_threads=4))) != 5000)
            assert os.waitpid(child, 0)[1] == 0
        print("done")
    """
    assert run_python(program, write(tmp_path / "a", format, range(5000))) == "done\n"


@pytest.mark.parametrize("format", ["gzip", "parquet"])
def test_a_program_that_still_holds_its_reads_ends_in_silence(tmp_path, format):
    program = """
        import os, sys
        import tfxio_lite as tl

        os.dup2(1, 2)
        io = tl.open(sys.argv[1], schema="infer")
        loader = io.Loader(batch_size=1000)
        print(len(list(loader)))
        begun = [iter(io.Loader(batch_size=8)), io.NumpyBatches(batch_size=8), io.RecordBatches()]
        for batches in begun:
            next(batches)
        sys.kept = list(sys.modules.values())  # as PyTorch does, so that Python must clear them
    """
    assert run_python(program, write(tmp_path / "a", format, range(5000))) == "5\n"


@pytest.mark.parametrize("format", FORMATS)
def test_threads_share_one_source_under_stress(tmp_path, format):
    for part in range(5):
        write(tmp_path / str(part), format, range(1000 * part, 1000 * part + 1000))

    def read(io, seed, threads):
        options = {"shuffle": True, "shuffle_seed": seed, "shuffle_buffer_size": 700}
        options |= {"num_shards": 2, "shard_index": seed % 2, "start_batch": seed}
        next(io.RecordBatches(batch_size=1, num_threads=threads))  # and drops it
        return ids(io.Project(["id"]), batch_size=50, num_threads=threads, **options)

    expected = [read(tl.open(tmp_path, SCHEMA), seed, 1) for seed in range(8)]
    shared, interval = tl.open(tmp_path, SCHEMA), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(lambda seed: read(shared, seed, 3), range(8))) == expected
    finally:
        sys.setswitchinterval(interval)


def test_batches_and_tensors_outlive_their_reader_and_file(tmp_path):
    def records(letter):
        return [example(id=i, text=letter * 200) for i in range(2000)]

    path = write_tfrecord(tmp_path / "a", records("a"))
    column = next(tl.open(path, raw_record_column_name="raw").RecordBatches()).select(
        ["text", "raw"]
    )
    numbers = next(tl.open(path, "infer").NumpyBatches())["id"]
    gc.collect()
    for _ in range(3):  # which would reuse their memory
        list(tl.open(write_tfrecord(path, records("b")[::-1])).RecordBatches())
    assert column.to_pydict() == {
        "text": [[b"a" * 200]] * 1024,
        "raw": [[record] for record in records("a")[:1024]],
    }
    assert numbers.ravel().tolist() == list(range(1024))


@pytest.mark.parametrize(
    "order", ["tfxio_lite, tensorflow, torch", "torch, tensorflow, tfxio_lite"]
)
def test_either_import_order(tmp_path, order):
    if not importlib.util.find_spec("torch"):
        pytest.skip("needs PyTorch")
    program = f"""
        import sys, {order}
        io = tfxio_lite.open(sys.argv[1], "infer")
        for dataset in io.TFDataset(), io.TorchDataset():
            print(next(iter(dataset))["id"].numpy().sum())
    """
    assert run_python(program, write(tmp_path / "a", "parquet", range(5))).split() == ["10", "10"]


LEAKS = """
import gc, os, sys, threading, time
import tfxio_lite as tl

def used():
    gc.collect()
    deadline = time.monotonic() + 10
    while any("tfxio" in t.name for t in threading.enumerate()) and time.monotonic() < deadline:
        time.sleep(0.01)
    resident = int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE")
    return len(os.listdir("/proc/self/fd")), threading.active_count(), resident

io = tl.open(sys.argv[1], "infer")
dataset = io.TFDataset(batch_size=8, num_threads=2) if sys.argv[2] == "TFDataset" else None
def drop(count):
    for i in range(count):
        next(iter(dataset or io.RecordBatches(batch_size=500, num_threads=2, shuffle=i % 2 == 0)))

drop(200)
before = used()
drop(1000)
after = used()
assert after[:2] == before[:2] and after[2] - before[2] < 30 * 2**20, (before, after)
print("done")
"""


@pytest.mark.slow
@on_linux
@pytest.mark.parametrize(
    ("format", "output"),
    [
        ("gzip", "RecordBatches"),
        ("parquet", "RecordBatches"),
        pytest.param("gzip", "TFDataset", marks=pytest.mark.heavy),
    ],
)
def test_a_thousand_dropped_iterators_leak_nothing(tmp_path, format, output):
    for part in range(3):
        write(tmp_path / str(part), format, range(1500))
    assert run_python(LEAKS, tmp_path, output, timeout=600) == "done\n"


def test_control_characters_in_names_stay_text(tmp_path):
    name = "a\x1b[2J\x9b\u202e\n"
    path = write_tfrecord(tmp_path / name, [example(**{name: 1}), example(**{name: 1.5})])
    io = tl.open(path, schema_of({name: "INT"}))
    with pytest.raises(tl.DataError) as caught:
        list(io.RecordBatches())
    assert (caught.value.file, caught.value.feature) == (path, name)
    assert str(caught.value).isprintable()
    assert r"a\x1b[2J\x9b\u202e\n, record 1" in str(caught.value)
    assert [line.isprintable() for line in repr(io).split("\n")] == [True] * 3


@on_linux
def test_a_forked_child_cannot_disturb_a_read_on_one_thread(tmp_path):
    program = """
        import os, sys
        import tfxio_lite as tl

        batches = tl.open(sys.argv[1]).RecordBatches(batch_size=1, num_threads=1)
        next(batches)
        if not (child := os.fork()):
            try:
                list(batches)
            except RuntimeError as error:
                print("fork" in str(error), flush=True)
            os._exit(0)
        os.waitpid(child, 0)
        print(1 + sum(map(len, batches)))
    """
    path = write_tfrecord(tmp_path / "a", [example(pad=bytes(100_000))] * 100)
    assert run_python(program, path).split() == ["True", "100"]
