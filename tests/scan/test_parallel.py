"""How much of a read runs at once, and how much it holds. Gates stand in for clocks."""

import os
import threading
import time

import pyarrow as pa
import pytest

import tfxio_lite as tl
from tfxio_lite import cores

from support.records import ids

WAIT = 20  # seconds that only a failing test takes


class Watched(tl.Format):
    """Each file gives `chunks` chunks of 100 rows, and calls `on_chunk` before each."""

    def __init__(self, on_chunk, chunks=1, row_bytes=0):
        self.on_chunk, self.chunks, self.pad = on_chunk, chunks, bytes(row_bytes)

    def schema(self, file):
        return pa.schema({"id": pa.int64(), "pad": pa.binary()})

    def read(self, fragment, columns):
        file = int(fragment.file.name)
        for chunk in range(self.chunks):
            self.on_chunk(file, chunk)
            first = 100 * (file * self.chunks + chunk)
            yield pa.record_batch({"id": range(first, first + 100), "pad": [self.pad] * 100})


def source(folder, files, format):
    for file in range(files):
        (folder / f"{file:02}").write_bytes(b"x")
    return tl.open(folder, format=format)


@pytest.mark.parametrize("shuffle", [False, True])
def test_slow_files_are_read_side_by_side(tmp_path, shuffle):
    reading, enough = set(), threading.Event()

    def wait_for_others(file, chunk):
        reading.add(file)
        if len(reading) >= 12:
            enough.set()
        assert enough.wait(WAIT), f"only {len(reading)} files are being read"

    found = ids(source(tmp_path, 32, Watched(wait_for_others)), num_threads=16, shuffle=shuffle)
    assert (sorted(found) if shuffle else found) == list(range(3200))


def test_reading_ahead_stays_within_one_budget_for_all_files(tmp_path):
    ahead = []

    def hold_up_the_first(file, chunk):
        if file:
            ahead.append(file)
        elif chunk == 0:
            time.sleep(0.5)  # long enough for the others to read hundreds of chunks

    io = source(tmp_path, 8, Watched(hold_up_the_first, chunks=100, row_bytes=10_000))
    batches = io.RecordBatches(batch_size=100, num_threads=8, shuffle_buffer_bytes=2**22)
    next(batches)
    batches.close()
    assert 0 < len(ahead) <= 17 + 8  # 16 MiB of 1 MB chunks, and one for each reader


def test_the_next_window_fills_while_this_one_is_used(tmp_path):
    reached = threading.Event()
    format = Watched(lambda file, chunk: chunk == 199 and reached.set(), chunks=400)
    batches = source(tmp_path, 1, format).RecordBatches(batch_size=1, shuffle=True, num_threads=2)
    next(batches)
    assert reached.wait(WAIT)


@pytest.mark.parametrize("threads", [1, 4])
def test_the_batches_before_a_fault_come_first(tmp_path, threads):
    def fail_late(file, chunk):
        if (file, chunk) == (2, 3):
            raise ValueError("broken")

    seen = []
    io = source(tmp_path, 4, Watched(fail_late, chunks=5))
    with pytest.raises(tl.DataError, match=r"02, record 300: .*broken"):
        for batch in io.RecordBatches(batch_size=40, num_threads=threads):
            seen += batch["id"].flatten().to_pylist()
    assert seen == list(range(1280))


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="the system has no affinity")
def test_the_default_threads_are_only_the_cores_that_the_process_may_use():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        assert cores.available_threads() == 1
    finally:
        os.sched_setaffinity(0, allowed)
