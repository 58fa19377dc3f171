"""Times reads on 1, 2, 4, ... threads, and measures what would limit them on more cores.

It needs only tfxio_lite's own dependencies and a C compiler.
"""

import argparse
import hashlib
import itertools
import os
import shutil
import statistics
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

import tfxio_lite as tl

from .files import Data, write_as_peers_do
from .gil import sample_gil
from .readers import our_arrays, our_batches, pyarrow_batches
from .sleepy import SleepyHandler
from .timing import Contender, divide_speeds, median_speed, time_rounds, time_stream
from .workloads import CLICKS, NUMERIC_CLICKS, SPARSE, WIDE, Workload

_FILES = 16
_GIL_CPU_SECONDS = 4


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.threads", description=__doc__)
    parser.add_argument(
        "--scale",
        type=float,
        default=1.0,
        help="multiplies the number of rows; below 1, it shortens the passes too",
    )
    parser.add_argument("--repeats", type=int, default=3, help="rounds of the sweep")
    parser.add_argument("--only", nargs="+", choices=["sweep", "gil", "files"], help="tables")
    arguments = parser.parse_args()
    if arguments.scale <= 0 or arguments.repeats <= 0:
        parser.error("--scale and --repeats must be above 0")

    tables = {
        "sweep": _sweep_threads(arguments.scale, arguments.repeats),
        "gil": _measure_gil(arguments.scale),
        "files": _count_files_at_once(arguments.scale),
    }
    for name in arguments.only or tables:
        for line in tables[name]:
            print(line, flush=True)
        print()


def _make_data(workload: Workload, form: str, scale: float) -> Data:
    """Returns 16 files, each of which holds all of the workload's rows."""
    own = replace(workload, name=f"sweep-{workload.name}")
    write = write_as_peers_do if form == "parquet" else _write_records
    return Data(own, form, 4 * scale, files=1, laps=_FILES, write=write)


def _write_records(data: Data, seed: int, path: Path) -> None:
    table = data.workload.table(data.file_rows, seed)
    compression = "gzip" if data.form == "gzip" else "none"
    with tempfile.TemporaryDirectory() as folder:
        written = tl.write(table, folder, "tfrecord", compression=compression, file_bytes=2**40)
        shutil.move(written.files[0], path)


def _read_in_epochs(data: Data, num_threads: int) -> Iterator[pa.RecordBatch]:
    """Reads just 16 files, again and again, since their number limits how many inflate at once."""
    epochs = -(-data.laps // _FILES)
    return our_batches(replace(data, laps=_FILES), num_epochs=epochs, num_threads=num_threads)


def _sweep_threads(scale: float, rounds: int) -> Iterator[str]:
    cores = len(os.sched_getaffinity(0))
    counts = [2**power for power in range(cores.bit_length()) if 2**power < cores] + [cores]
    heads = " | ".join(map(str, counts))
    yield f"| Thousand rows/s, by threads | {heads} | Ratio at {cores} | Target on 16 cores |"
    yield "|---|" + "--:|" * (len(counts) + 2)

    def sweep(data: Data, read: Callable[..., Iterable[object]], *peers: Contender) -> str:
        ours = [Contender(str(count), partial(read, num_threads=count)) for count in counts]
        passes = time_rounds([*ours, *peers], data, time_stream, rounds, min(scale, 1))
        cells = [f"{median_speed(passes[each.name]) / 1000:,.0f}" for each in ours]
        base = peers[0].name if peers else "1"
        ratios = divide_speeds(passes[str(cores)], passes[base])
        ratio = f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
        return " | ".join([*cells, f"{ratio} {base if peers else 'one thread'}"])

    for workload in NUMERIC_CLICKS, SPARSE, WIDE:
        cells = sweep(_make_data(workload, "plain", scale), our_arrays)
        target = "11x" if workload is NUMERIC_CLICKS else ""
        yield f"| NumpyBatches, {workload.name}, plain | {cells} | {target} |"
    cells = sweep(_make_data(CLICKS, "gzip", scale), _read_in_epochs)
    yield f"| RecordBatches, clicks, 16 gzip files | {cells} | 10x |"
    peer = Contender("pyarrow.dataset", pyarrow_batches)
    cells = sweep(_make_data(CLICKS, "parquet", scale), our_batches, peer)
    yield f"| RecordBatches, clicks, Parquet | {cells} | 0.9x |"


def _measure_gil(scale: float) -> Iterator[str]:
    yield "| Read | CPU time that holds the GIL | Samples | Target |"
    yield "|---|--:|--:|--:|"
    seconds = _GIL_CPU_SECONDS * min(scale, 1)

    def measure(name: str, items: Iterable[object], seconds: float, target: str) -> str:
        samples = sample_gil(items, max(seconds, 0.2))
        return f"| {name} | {samples.with_gil / samples.total:.1%} | {samples.total} | {target} |"

    for name, workload, form, read in [
        ("NumpyBatches, numeric-clicks, plain", NUMERIC_CLICKS, "plain", our_arrays),
        ("RecordBatches, clicks, gzip", CLICKS, "gzip", our_batches),
        ("RecordBatches, clicks, Parquet", CLICKS, "parquet", our_batches),
    ]:
        data = _make_data(workload, form, scale)
        yield measure(name, read(data, num_epochs=None), seconds, "under 5%")
    # Two loops whose answers are known show whether the sampler works on this machine.
    python_loop = map(sum, itertools.repeat(range(10_000)))
    yield measure("Control: Python alone", python_loop, seconds / 8, "about 100%")
    hashing = map(hashlib.sha256, itertools.repeat(bytes(2**22)))
    yield measure("Control: hashlib alone", hashing, seconds / 8, "about 0%")


def _count_files_at_once(scale: float) -> Iterator[str]:
    yield "| 16 threads, 32 files that sleep | Most files at once | Median | Target for the most |"
    yield "|---|--:|--:|--:|"
    for form in "plain", "gzip", "parquet":
        data = replace(_make_data(CLICKS, form, scale / 4), laps=2 * _FILES)
        handler = SleepyHandler()
        io = tl.open(data.paths(), CLICKS.schema(), filesystem=fs.PyFileSystem(handler))
        batches = io.RecordBatches(batch_size=CLICKS.batch_size, num_threads=16)
        handler.overlaps.clear()  # of the reads that told the format
        rows = sum(batch.num_rows for batch in batches)
        if rows != data.rows:
            raise RuntimeError(f"{form}: {rows} rows, not {data.rows}")
        most, median = max(handler.overlaps), statistics.median(handler.overlaps)
        yield f"| clicks, {form} | {most} | {median:g} | at least 12 |"


if __name__ == "__main__":
    main()
