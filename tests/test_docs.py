"""The code in the README and the manual runs and prints what they show, and their links work."""

import doctest
import importlib.util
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
# `make engines` runs these sections of engines.md, in a network namespace.
ENGINE_SECTIONS = ("Ray\n", "Spark\n")
# By a word in a section's code, the optional package that the section needs.
OPTIONAL = {
    "apache_beam": "apache_beam",
    "import torch": "torch",
    "import lightning": "lightning",
    "import transformers": "transformers",
    "import jax": "jax",
    "from tfx": "ml_metadata",  # only TFX brings it
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def examples(text, language):
    """Returns each block's code, and the output that is shown right below it, or ""."""
    pattern = rf"^```{language}\n(.*?)^```\n(?:\n```text\n(.*?)^```)?"
    return re.findall(pattern, text, re.MULTILINE | re.DOTALL)


def commands(page):
    script = "".join(blocks(page, "sh")).replace("\\\n", " ")
    return [line for line in script.splitlines() if line and not line.startswith("#")]


def pages(wanted):
    found = list(filter(wanted, PAGES))
    return pytest.mark.parametrize("page", found, ids=[page.name for page in found])


def check_output(code, printed, shown):
    """In what is shown, `...` stands for a part that varies."""
    if not doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS):
        pytest.fail(f"{code}\nprints\n{printed}\nbut the page shows\n{shown}")


def find_missing_packages(section):
    code = "".join(code for code, _ in examples(section, "python"))
    needed = [package for word, package in OPTIONAL.items() if re.search(rf"{word}\b", code)]
    return [package for package in needed if not importlib.util.find_spec(package)]


@pytest.fixture
def run_block(tmp_path, monkeypatch, capsys):
    """Runs blocks in one module and an empty working folder, and returns what each printed."""
    monkeypatch.chdir(tmp_path)
    module = ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", module)  # TFX's @component looks it up
    paths = []

    def run(code):
        paths.append(tmp_path / f"block_{len(paths)}.py")
        paths[-1].write_text(code)  # TensorFlow reads the source of what it traces
        capsys.readouterr()
        exec(compile(code, paths[-1], "exec"), vars(module))
        return capsys.readouterr().out

    return run


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, with only the files that installing.md tells a reader to make."""
    monkeypatch.chdir(tmp_path)
    [code] = blocks(ROOT / "docs/installing.md", "python")
    exec(code, {})
    return tmp_path


def fill_bucket():
    bucket = pa.fs.S3FileSystem(
        endpoint_override=os.environ["AWS_ENDPOINT_URL"], allow_bucket_creation=True
    )
    bucket.create_dir("bucket")
    tl.write(tl.open("examples/Split-train"), "bucket/trips", "parquet", filesystem=bucket)


@pages(lambda page: page in FIRST_PAGES)
def test_first_pages_print_what_they_show(page, run_block):
    found = examples(page.read_text(), "python")
    assert [shown for _, shown in found if shown] == blocks(page, "text") != []
    for code, shown in found:
        check_output(code, run_block(code), shown)


@pages(lambda page: blocks(page, "python") and page not in FIRST_PAGES)
def test_python_blocks_run(page, folder, run_block, request):
    """A section that lacks an optional package is left out, and the test then ends as skipped."""
    if "s3://" in "".join(blocks(page, "python")):
        request.getfixturevalue("s3_port")
        fill_bucket()
    for command in commands(page):
        if command.startswith("python examples/"):
            pytest.importorskip("torch", reason="PyTorch is optional: make test TORCH=1")
            _, script, *arguments = command.partition("#")[0].split()
            subprocess.run([sys.executable, ROOT / script, *arguments], check=True)

    missing = set()
    for section in re.split("^## ", page.read_text(), flags=re.MULTILINE):
        if page.name == "engines.md" and section.startswith(ENGINE_SECTIONS):
            continue
        if lacking := find_missing_packages(section):
            missing.update(lacking)
            continue
        for code, shown in examples(section, "python"):
            printed = run_block(code)
            if shown:
                check_output(code, printed, shown)
    if missing:
        pytest.skip(f"some sections need {sorted(missing)}: make test TORCH=1, or make tfx")


@pytest.mark.slow
@pages(lambda page: any(command.startswith("tfxio ") for command in commands(page)))
def test_commands_run(page, folder):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    assert shutil.which("tfxio", path=path)
    for script, shown in examples(page.read_text(), "sh"):
        environment = {**os.environ, "PATH": path}
        printed = subprocess.check_output(["sh", "-ec", script], env=environment, text=True)
        if shown:
            check_output(script, printed, shown)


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


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    if page.parent == ROOT / "docs":
        assert f" {page.name}\n" in (ROOT / "mkdocs.yml").read_text()
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
            assert anchors.count(anchor) == 1, f"{path}#{anchor}"


@pages(lambda page: page.name == "architecture.md" or page.parent.name == "rfcs")
def test_the_design_names_only_modules_that_exist(page):
    paths = re.findall(r"`([\w/]+\.py|\w+/[\w/]+/)`", page.read_text())
    assert [path for path in paths if not (ROOT / "tfxio_lite" / path).exists()] == []


def test_every_example_is_run_by_a_test():
    tests = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    assert [path.name for path in ROOT.glob("examples/*.py") if path.name not in tests] == []
