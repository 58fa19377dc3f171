"""What users may rely on: public_surface.txt holds the names that the manual shows, and no others.

A line of it may gain optional parameters. It may go only with an upgrade step in CHANGELOG.md.
After adding to the surface, run `python tests/test_public_surface.py` to write the list again.
"""

import dataclasses
import functools
import inspect
import pkgutil
import re
from pathlib import Path

import pytest
import typer.main
import yaml

import tfxio_lite as tl
from tfxio_lite import ops, spark, testing, tfx
from tfxio_lite.analysis import figures
from tfxio_lite.analysis.comparison import Comparison
from tfxio_lite.analysis.drift import FeatureDrift
from tfxio_lite.analysis.plain_rows import PlainRows
from tfxio_lite.cli.commands import app
from tfxio_lite.loading.indexed_rows import IndexedRows
from tfxio_lite.loading.loader import Loader

LIST = Path(__file__).with_name("public_surface.txt")
ROOT = Path(__file__).parents[1]
API = (ROOT / "docs/api.md").read_text()
PAGES = "\n".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
# Trainers look for these by name, so they have no underscore. They are not for users.
FOR_TRAINERS = {"batch_sampler", "collate_fn", "dataset", "prefetch_factor", "sampler"}
ENTRY_POINT_GROUP = "formats"  # the manual's "tfxio_lite.formats" is that, and no module
PARTS = ["Distinct", "Histogram", "Lengths", "Numbers", "Quantiles", "Top", "TopValue"]
RESULTS = [
    *PARTS,
    "Comparison",
    "FeatureDrift",
    "FeatureStatistics",
    "File",
    "IndexedRows",
    "Loader",
    "PlainRows",
    "Written",
]  # users get these


def parameters(function):
    found = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in found if p.name not in ("self", "_cls")]
    return str(inspect.Signature(bare))


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("tfxio_lite")


def described(name, thing):
    if not inspect.isclass(thing) or not is_ours(thing):
        yield name + (parameters(thing) if inspect.isfunction(thing) else "")
        return
    made = thing.__init__ if inspect.isfunction(thing.__init__) else thing.__new__
    is_made = inspect.isfunction(made) and not made.__module__.startswith("apache_beam")
    is_made &= name.rpartition(".")[2] not in RESULTS
    bases = [b for b in thing.__mro__[1:] if b.__name__ in (*tl.__all__, "ValueError")]
    yield name + (parameters(made) if is_made and not inspect.isabstract(thing) else "")
    if bases:
        yield f"{name} is a {bases[0].__name__}"
    members = {member for kind in thing.__mro__ if is_ours(kind) for member in vars(kind)}
    if dataclasses.is_dataclass(thing):
        members |= {field.name for field in dataclasses.fields(thing)}
    if thing is Loader:
        members -= FOR_TRAINERS
    for member in sorted(members):
        value = inspect.getattr_static(thing, member, None)
        inherited = bases and inspect.getattr_static(bases[0], member, None) is value is not None
        if (member[0] != "_" or member == "__arrow_c_stream__") and not inherited:
            yield f"{name}.{member}" + (parameters(value) if inspect.isfunction(value) else "")


def surface():
    for module in tl, pytest.importorskip("tfxio_lite.beam"), ops, spark, testing:
        for name in module.__all__:
            prefix = module.__name__.removeprefix("tfxio_lite").removeprefix(".")
            yield from described(f"{prefix}.{name}".lstrip("."), getattr(module, name))
    for name in tfx.__all__:  # the components need TFX; they have its arguments
        yield from described(f"tfx.{name}", vars(tfx).get(name))
    yield from described("Loader", Loader)
    yield from described("IndexedRows", IndexedRows)
    yield from described("PlainRows", PlainRows)
    yield from described("Comparison", Comparison)
    yield from described("FeatureDrift", FeatureDrift)
    for name in PARTS:
        yield from described(f"FeatureStatistics.{name}", getattr(figures, name))
    for name, command in typer.main.get_command(app).commands.items():
        yield " ".join(["tfxio", name, *(flag for p in command.params for flag in p.opts)])


def read_listed_names():
    """Returns the dotted names of the list, and the commands and flags of `tfxio`."""
    lines = LIST.read_text().splitlines()
    names = {re.match(r"[\w.]+", line)[0] for line in lines if not line.startswith("tfxio ")}
    commands = [line.split() for line in lines if line.startswith("tfxio ")]
    flags = {word for words in commands for word in words if word.startswith("-")}
    return names, {words[1] for words in commands}, flags


def find_words_of_the_reference():
    """Returns the names that api.md gives a heading, or that the docstring of a class explains."""
    words = set()
    for path, options in re.findall(r"^::: (.*)(?:\n +options: (.*))?", API, re.MULTILINE):
        words.add(path.rpartition(".")[2])
        if path.startswith("tfxio_lite.tfx."):  # the components need TFX, and add no members
            continue
        thing = pkgutil.resolve_name(path)
        if inspect.ismodule(thing):
            words.update(thing.__all__)
        elif inspect.isclass(thing) and is_ours(thing):
            inherited = (yaml.safe_load(options) or {}).get("inherited_members")
            members = dir(thing) if inherited is True else [*vars(thing), *(inherited or [])]
            words.update(name for name in members if has_own_docstring(thing, name))
            words.update(re.findall(r"^ +(\w+):", inspect.getdoc(thing), re.MULTILINE))
            words.update(re.findall(r"`(\w+)", inspect.getdoc(thing)))
    return words


def has_own_docstring(kind, name):
    member = inspect.getattr_static(kind, name, None)
    is_code = callable(member) or isinstance(member, property | functools.cached_property)
    return is_code and bool(member.__doc__)


def test_the_manual_shows_every_listed_name():
    pytest.importorskip("tfxio_lite.beam")
    names, commands, flags = read_listed_names()
    code = " ".join(re.findall(r"```.*?```|`.*?`", PAGES, re.DOTALL))
    shown = {*re.findall(r"-*\w[\w-]*", code), *find_words_of_the_reference()}
    assert sorted(name for name in names if name.rpartition(".")[2] not in shown) == []
    assert sorted((commands | flags) - shown) == []


def test_the_manual_shows_only_listed_names():
    names, commands, flags = read_listed_names()
    # The reference names the classes of results by their private modules.
    prose = re.sub(r"^::: .*", "", PAGES, flags=re.MULTILINE)
    used = set(re.findall(r"\b(?:tl|tfxio_lite)\.([a-zA-Z][\w.]*\w)", prose))
    used.update(re.findall(r"(?<![.\w])ops\.\w+", prose))
    for module, imported in re.findall(r"^from tfxio_lite\.?(\w*) import ([\w, ]+)", prose, re.M):
        used.update(f"{module}.{name.strip()}".lstrip(".") for name in imported.split(","))
    for variable, kind in ("loader", "Loader"), ("adapter", "TensorAdapter"):
        used.update(
            f"{kind}.{name}" for name in re.findall(rf'(?<!["/])\b{variable}\.(\w+)', prose)
        )
    modules = {name.partition(".")[0] for name in names}
    assert sorted(used - names - modules - {ENTRY_POINT_GROUP}) == []

    of_sources = {name.partition(".")[2] for name in names if re.match(r"\w*TFXIO\.", name)}
    assert sorted(set(re.findall(r"(?<![./\w])io\.(\w+)", prose)) - of_sources) == []

    command_line = (ROOT / "docs/analysis.md").read_text().partition("## The command line")[2]
    assert set(re.findall(r"\btfxio (\w+)", prose)) <= commands
    assert set(re.findall(r"(?<=[ `])--?[a-z][\w-]*", command_line)) - {"-m"} == flags


def test_the_public_names_and_signatures_are_the_listed_ones():
    assert list(surface()) == LIST.read_text().splitlines()


def test_every_public_name_is_documented():
    modules = [tl, pytest.importorskip("tfxio_lite.beam"), spark, testing, tfx]
    exported = [f"{module.__name__}.{name}" for module in modules for name in module.__all__]
    results = [Loader, IndexedRows, PlainRows, Comparison, FeatureDrift]
    results += [getattr(figures, name) for name in PARTS]
    returned = [f"{kind.__module__}.{kind.__name__}" for kind in results]
    assert sorted(re.findall(r"^::: (.*)", API, re.MULTILINE)) == sorted(exported + returned)

    # The reference leaves out what has no docstring.
    things = [vars(module).get(name) for module in modules for name in module.__all__]
    things = list(filter(is_ours, things + results))
    classes = filter(inspect.isclass, things)
    methods = [pair for kind in classes for pair in inspect.getmembers(kind, inspect.isfunction)]
    things += [method for name, method in methods if name[0] != "_" and is_ours(method)]
    assert [thing for thing in things if not inspect.getdoc(thing)] == []


if __name__ == "__main__":
    LIST.write_text("".join(f"{line}\n" for line in surface()))
