"""How time and peak memory grow with ten times the rows. Each read has a fresh process."""

import statistics
import subprocess
import sys
from collections.abc import Iterator

from .files import Data
from .workloads import CLICKS

_READ = """
import sys, time, pathlib, tfxio_lite
start = time.perf_counter()
for _ in tfxio_lite.open(sys.argv[2:]).RecordBatches(shuffle=sys.argv[1] == "shuffled"):
    pass
peak = pathlib.Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
print(time.perf_counter() - start, peak)
"""


def table(scale: float, repeats: int) -> Iterator[str]:
    yield "\n| Ten times the clicks | Time (at most 11x) | Peak memory (at most 1.2x) |"
    yield "|---|--:|--:|"
    sizes = [Data(CLICKS, "plain", scale, copies).paths() for copies in (1, 10)]
    for order in "in order", "shuffled":
        runs = [[_read(order, paths) for paths in sizes] for _ in range(repeats)]
        time, memory = (
            statistics.median(large[index] / small[index] for small, large in runs)
            for index in (0, 1)
        )
        yield f"| {order} | {time:.1f}x | {memory:.2f}x |"


def _read(order: str, paths: list[str]) -> list[float]:
    output = subprocess.check_output([sys.executable, "-c", _READ, order, *paths], text=True)
    return [float(word) for word in output.split()]
