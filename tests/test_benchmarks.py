"""`python -m benchmarks`, on a few rows and without TensorFlow, Beam or tfx-bsl."""

import re
import sys
from pathlib import Path

import pytest

from support.processes import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks run on Linux")

SECTIONS = ["Training", "First batch", "Shuffling", "Formats", "Analysis", "Threads", "Method"]
ROOT = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def environment(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("BENCH_FOLDER", str(tmp_path))
    monkeypatch.setenv("BENCH_DEVICE", "cpu")


def run_benchmarks(*arguments):
    program = """
        import runpy, sys
        sys.modules.update(tensorflow=None, apache_beam=None, tfx_bsl=None)
        runpy.run_module("benchmarks", run_name="__main__")
    """
    return run_python(program, *arguments, "--scale", 0.001, "--repeats", 1)


@pytest.mark.slow
def test_the_page_shows_what_several_runs_measured_and_nothing_else(tmp_path):
    output = run_benchmarks("training", "threads/gzip")
    assert "training is left out, as it needs tensorflow" in output
    run_benchmarks("shuffling/accuracy/csv")
    run_benchmarks("--page", tmp_path)

    page = (tmp_path / "performance.md").read_text()
    _, *parts = re.split(r"^## (.*)\n", page, flags=re.MULTILINE)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    assert list(sections) == SECTIONS
    assert [name for name in SECTIONS if "|" in sections[name]] == [
        "Shuffling",
        "Threads",
        "Method",
    ]
    assert re.search(r"clicks, gzip \| 1,600 \| .* 1 thread \| [\d.]+x", sections["Threads"])
    assert re.search(r"One of CSV \| 0\.6", sections["Shuffling"])
    assert "performance.png" not in page


def test_contenders_that_differ_in_a_value_are_refused():
    program = """
        import numpy as np
        from benchmarks.harness import Comparison, Contender
        from benchmarks.workloads import CLICKS, Data

        def give(*ids):
            return [Contender(str(ids), lambda data: [{"id": np.array(ids)}])]

        for peers in give(2, 1), give(1, 3):
            try:
                Comparison("ids", "", Data(CLICKS, "csv", 0.001), give(1, 2), peers).measure(1)
            except RuntimeError as error:
                print(error)
    """
    assert run_python(program) == "ids: (1, 2) and (1, 3) differ in values\n"


def test_the_gpu_suite_runs_without_tensorflow():
    pytest.importorskip("torch", reason="PyTorch is optional: make test TORCH=1")
    assert re.search(r"Onto cpu \| 2,000 \| `Loader` .* `TorchDataset`", run_benchmarks("gpu"))
