"""Times tfxio_lite against its peers. Run `python -m benchmarks --help`."""

import os
from pathlib import Path

BUILD = Path(__file__).resolve().parents[1] / "build"

# Set here, so that no benchmark reads or fills the user's cache.
os.environ["XDG_CACHE_HOME"] = str(BUILD / "bench-cache")
