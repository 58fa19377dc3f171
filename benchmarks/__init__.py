"""Times tfxio_lite against its peers. Run `python -m benchmarks --help`."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("BENCH_FOLDER", ROOT / "build")).resolve()

# Set here, so that no benchmark reads or fills the user's cache.
os.environ["XDG_CACHE_HOME"] = str(BUILD / "bench-cache")
