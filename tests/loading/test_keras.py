"""`loader.keras()` on each backend, which a process can choose only once."""

import importlib.util

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.processes import run_python

PROGRAM = """
    import sys

    if sys.argv[1] != "tensorflow":
        sys.modules["tensorflow"] = None  # as if it were not installed
    from support.keras_program import check

    check(sys.argv[2])
"""


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["tensorflow", "jax", "torch"])
def test_keras_sees_the_loaders_own_epochs(backend, tmp_path, monkeypatch):
    if not importlib.util.find_spec(backend) or not importlib.util.find_spec("keras"):
        pytest.skip(f"needs keras and {backend}")
    rows = [
        {"id": n, "label": 0.0, "weight": 3.0, "items": [1] * n, "word": "a", "big": 2**40}
        for n in range(23)
    ]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "rows.parquet")
    monkeypatch.setenv("KERAS_BACKEND", backend)
    run_python(PROGRAM, backend, tmp_path, timeout=300)
