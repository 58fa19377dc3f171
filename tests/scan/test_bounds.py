"""A read's memory, open files and threads are bounded, whatever its rows are like."""

import sys
import threading

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import tfxio_lite as tl

from support.images import encode
from support.layouts import SCHEMA, count_up, join, list_ids, open_files, write_files
from support.processes import run_python

MEASURE = """
    import resource, sys, time
    from pathlib import Path

    import tfxio_lite as tl

    def get_peak():
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) // 1024

    output, buffer_bytes, batch_size, *folders = sys.argv[1:]
    resource.setrlimit(resource.RLIMIT_NOFILE, (160, 160))
    sources = [tl.open(folder, Path(folders[0]).with_name("schema")) for folder in folders]
    io = tl.mix(sources, [1] * len(sources)) if sources[1:] else sources[0]
    io = io.WithTensors({"id": tl.dense("id", []), "pad": tl.dense("pad", [])})
    before = get_peak()
    options = {"batch_size": int(batch_size), "shuffle_buffer_bytes": int(buffer_bytes)}
    batches = getattr(io, output)(shuffle=True, num_threads=2, **options)
    print(sum(len(batch["id"]) for batch in batches), get_peak() - before)
"""

measures = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
any_output = pytest.mark.parametrize("output", ["Loader", "NumpyBatches"])


def measure(output, buffer_bytes, batch_size, *folders, script=MEASURE):
    """Returns the rows of a shuffled epoch, and the MiB that it took."""
    folders[0].with_name("schema").write_text(str(SCHEMA))
    return tuple(map(int, run_python(script, output, buffer_bytes, batch_size, *folders).split()))


def link_copies(folder, count):
    (original,) = folder.iterdir()
    for copy in range(1, count):
        (folder / f"copy-{copy:03}-{original.name}").hardlink_to(original)
    return folder


@pytest.mark.slow
@measures
@pytest.mark.parametrize("layout, output", [("tfrecord.gz", "Loader"), ("parquet", "NumpyBatches")])
def test_a_mix_of_twenty_sources_has_few_open_files_and_little_memory(tmp_path, output, layout):
    folder = link_copies(write_files(tmp_path / "rows", layout, [range(250)], 4000), 40)
    rows, megabytes = measure(output, 2**26, 256, *[folder] * 20)
    assert rows == 200_000 and megabytes < 330


@pytest.mark.slow
@measures
@pytest.mark.parametrize(
    "layout, output",
    [
        *((layout, "Loader") for layout in ["tfrecord", "tfrecord.gz", "tfrecord.zst", "parquet"]),
        *((layout, "NumpyBatches") for layout in ["tfrecord", "tfrecord.zst", "csv"]),
    ],
)
def test_small_rows_before_large_ones_keep_to_the_buffer(tmp_path, output, layout):
    def size(i):
        return 10 if i < 300 else 100_000

    folder = write_files(tmp_path / "rows", layout, [[*range(300), *[300, 301] * 1500]], size)
    rows, megabytes = measure(output, 2**24, 16, folder)
    assert rows == 3300 and megabytes < 170


@pytest.mark.slow
@measures
def test_a_few_files_of_small_rows_do_not_stand_for_the_others(tmp_path):
    ids = [range(300) if file in (0, 20, 40) else [300, 301] * 150 for file in range(41)]
    folder = write_files(tmp_path / "rows", "csv.gz", ids, lambda i: 10 if i < 300 else 40_000)
    rows, megabytes = measure("Loader", 2**24, 16, folder)
    assert rows == 12_300 and megabytes < 290


@pytest.mark.slow
@measures
def test_small_rows_at_both_ends_of_an_arrow_file_do_not_stand_for_the_others(tmp_path):
    (tmp_path / "rows").mkdir()
    table = pa.table({"id": range(100), "pad": [b"x"] * 100})
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_file(tmp_path / "rows" / "0.arrow", table.schema, options=options) as writer:
        for size in [1, *[20_000] * 200, 1]:
            writer.write_table(table.set_column(1, "pad", [[b"x" * size] * 100]))
    rows, megabytes = measure("Loader", 2**24, 16, tmp_path / "rows")
    assert rows == 20_200 and megabytes < 250


@pytest.mark.slow
@measures
@any_output
def test_a_small_buffer_on_parquet_takes_little_memory(tmp_path, output):
    (tmp_path / "rows").mkdir()
    pads = np.random.default_rng(0).bytes(20_000 * 1000)
    column = pa.FixedSizeBinaryArray.from_buffers(
        pa.binary(1000), 20_000, [None, pa.py_buffer(pads)]
    )
    table = pa.table({"id": range(20_000), "pad": column.cast(pa.binary())})
    pq.write_table(table, tmp_path / "rows" / "0.parquet", row_group_size=5000)
    rows, megabytes = measure(output, 2**23, 256, link_copies(tmp_path / "rows", 30))
    reads_whole_chunks = pa.__version__.startswith("18.")
    assert rows == 600_000 and megabytes < (240 if reads_whole_chunks else 200)


@pytest.mark.slow
@measures
@any_output
def test_decoded_pixels_count_toward_the_bound(tmp_path, output):
    """The files take 3 MB, and their pixels 2.4 GB."""
    (tmp_path / "rows").mkdir()
    blank = encode(Image.new("RGB", (448, 448)))
    pq.write_table(pa.table({"id": range(4000), "pad": [blank] * 4000}), tmp_path / "rows" / "0")
    script = MEASURE.replace('tl.dense("pad", [])', 'tl.image("pad")').replace(
        "for batch in batches", "for batch in batches if not time.sleep(0.02)"
    )
    rows, megabytes = measure(output, 2**23, 32, tmp_path / "rows", script=script)
    assert rows == 4000 and megabytes < 400


def test_a_loader_keeps_its_threads_and_rows_from_epoch_to_epoch(tmp_path):
    folder = write_files(tmp_path / "rows", "csv", count_up([100, 100]))
    before = set(threading.enumerate())
    loader = open_files(folder).Loader(batch_size=10, num_threads=2)
    list(loader)
    threads = set(threading.enumerate()) - before
    for path in folder.iterdir():
        path.unlink()
    assert sorted(join(list_ids(loader))) == list(range(200))
    assert threads and all(thread.is_alive() for thread in threads)
    del loader
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("output", ["Loader", "RecordBatches"])
@pytest.mark.parametrize("step", ["Filter", "WithColumns"])
def test_stop_iteration_in_a_users_function_is_an_error(step, output, threads):
    def run_dry(batch):
        if 5000 in batch["id"].flatten().to_pylist():
            next(iter(()))
        return [True] * len(batch)

    io = tl.open(pa.table({"id": range(9000)}))
    io = io.Filter(run_dry) if step == "Filter" else io.WithColumns({"x": run_dry})
    with pytest.raises(RuntimeError, match="run_dry raised StopIteration"):
        list(getattr(io, output)(num_threads=threads))
