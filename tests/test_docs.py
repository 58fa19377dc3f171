"""The code in the README and the manual runs and prints what they show, and their links work."""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import pyarrow as pa
import pyarrow.fs
import pytest

import tfxio_lite as tl

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("rfcs/*.md"))]

# These pages make their own data, and show all that they print.
FIRST_PAGES = [
    ROOT / "README.md",
    ROOT / "docs/index.md",
    ROOT / "docs/tutorial.md",
    ROOT / "docs/installing.md",
]
STEP = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    script = "".join(blocks(page, "sh")).replace("\\\n", " ")
    return [line for line in script.splitlines() if line and not line.startswith("#")]


def tfxio_commands(page):
    return [command for command in commands(page) if command.startswith("tfxio ")]


def pages(wanted):
    found = list(filter(wanted, PAGES))
    return pytest.mark.parametrize("page", found, ids=[page.name for page in found])


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, with only the files that installing.md tells a reader to make."""
    monkeypatch.chdir(tmp_path)
    [code] = blocks(ROOT / "docs/installing.md", "python")
    exec(code, {})
    return tmp_path


@pages(lambda page: page in FIRST_PAGES)
def test_first_pages_print_what_they_show(page, tmp_path, monkeypatch, capsys):
    """Runs in an empty folder. In a text block, `...` stands for a figure that varies."""
    monkeypatch.chdir(tmp_path)
    steps = STEP.findall(page.read_text())
    assert [shown for _, shown in steps if shown] == blocks(page, "text") != []
    names = {"__name__": "page"}
    for number, (code, shown) in enumerate(steps):
        path = tmp_path / f"step_{number}.py"
        path.write_text(code)  # TensorFlow reads the source of what it traces
        exec(compile(code, path, "exec"), names)
        printed = capsys.readouterr().out
        if not doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS):
            pytest.fail(f"{code}\nprints\n{printed}\nbut {page.name} shows\n{shown}")


@pages(lambda page: blocks(page, "python") and page not in FIRST_PAGES)
def test_python_blocks_run(page, folder, request, capsys):
    found = blocks(page, "python")
    if page.name == "engines.md":  # `make engines` runs Ray and Spark, in a network namespace
        found = [block for block in found if not re.search("RayDataset|spark", block)]
    code = "\n".join(found)
    if "apache_beam" in code:
        pytest.importorskip("apache_beam")
    for package in "torch", "lightning", "transformers":
        if f"import {package}" in code:
            pytest.importorskip(package, reason="PyTorch is optional: make test TORCH=1")
    if "from tfx import" in code:
        pytest.importorskip("ml_metadata", reason="TFX is optional: make tfx")
        # @component puts the classes that it makes in the function's module.
        request.getfixturevalue("monkeypatch").setitem(sys.modules, "page", ModuleType("page"))
    if "jax" in code:
        pytest.importorskip("jax")
    if "s3://" in code:
        request.getfixturevalue("s3_port")
        bucket = pa.fs.S3FileSystem(
            endpoint_override=os.environ["AWS_ENDPOINT_URL"], allow_bucket_creation=True
        )
        bucket.create_dir("bucket")
        tl.write(tl.open("examples/Split-train"), "bucket/trips", "parquet", filesystem=bucket)
    if page.name == "tfds.md":
        pytest.importorskip("torch", reason="PyTorch is optional: make test TORCH=1")
        (command,) = commands(page)
        _, script, *arguments = command.partition("#")[0].split()
        subprocess.run([sys.executable, ROOT / script, *arguments], check=True)
    capsys.readouterr()  # drops what making the data printed
    (folder / "page.py").write_text(code)  # TensorFlow reads the source of what it traces
    exec(compile(code, folder / "page.py", "exec"), {"__name__": "page"})
    printed = capsys.readouterr().out
    shown = [text for _, text in STEP.findall(page.read_text()) if text]
    wanted = "...".join(["", *shown, ""])
    assert doctest.OutputChecker().check_output(wanted, printed, doctest.ELLIPSIS), printed


@pages(tfxio_commands)
def test_commands_run(page, folder):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    assert shutil.which("tfxio", path=path)
    for command in tfxio_commands(page):
        subprocess.run(["sh", "-ec", command], env={**os.environ, "PATH": path}, check=True)


@pages(lambda page: page.parent.name != "rfcs")
def test_no_code_is_left_unrun(page):
    """`make installs` runs the pip commands and `make demo`."""
    languages = set(re.findall(r"^ *```(\w+)", page.read_text(), re.MULTILINE))
    if page.name == "adding-a-format.md":  # test_testing.py installs its entry point
        languages.remove("toml")
    assert languages <= {"python", "sh", "text"}
    assert not re.search(r"^ +```(python|sh)", page.read_text(), re.MULTILINE), "indented code"
    for command in commands(page):
        assert command.startswith(
            ("tfxio ", "pip ", "make demo ", "make test ", "python examples/")
        )


@pages(lambda page: True)
def test_links_lead_somewhere(page):
    if page.parent.name == "docs":
        assert f" {page.name}\n" in (ROOT / "mkdocs.yml").read_text()
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_every_example_is_run_by_a_test():
    tests = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    assert [path.name for path in ROOT.glob("examples/*.py") if path.name not in tests] == []
