"""What users may rely on. A line of public_surface.txt may gain optional parameters, but not go.

After adding to the surface, run `python tests/test_public_surface.py` to write the list again.
"""

import dataclasses
import inspect
import re
from pathlib import Path

import pytest
import typer.main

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
PARTS = ["Distinct", "Histogram", "Lengths", "Numbers", "Quantiles", "Top", "TopValue"]
RESULTS = [
    *PARTS,
    "Comparison",
    "FeatureDrift",
    "FeatureStatistics",
    "File",
    "IndexedRows",
    "Loader",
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
    yield from described("Comparison", Comparison)
    yield from described("FeatureDrift", FeatureDrift)
    for name in PARTS:
        yield from described(f"FeatureStatistics.{name}", getattr(figures, name))
    for name, command in typer.main.get_command(app).commands.items():
        yield " ".join(["tfxio", name, *(flag for p in command.params for flag in p.opts)])


def test_the_public_names_and_signatures_are_the_listed_ones():
    assert list(surface()) == LIST.read_text().splitlines()


def test_every_public_name_is_documented():
    page = (Path(__file__).parents[1] / "docs" / "api.md").read_text()
    modules = [tl, pytest.importorskip("tfxio_lite.beam"), spark, testing, tfx]
    exported = [f"{module.__name__}.{name}" for module in modules for name in module.__all__]
    results = [Loader, IndexedRows, PlainRows, Comparison, FeatureDrift]
    results += [getattr(figures, name) for name in PARTS]
    returned = [f"{kind.__module__}.{kind.__name__}" for kind in results]
    assert sorted(re.findall(r"^::: (.*)", page, re.MULTILINE)) == sorted(exported + returned)

    # The reference leaves out what has no docstring.
    things = [vars(module).get(name) for module in modules for name in module.__all__]
    things = list(filter(is_ours, things + results))
    classes = filter(inspect.isclass, things)
    methods = [pair for kind in classes for pair in inspect.getmembers(kind, inspect.isfunction)]
    things += [method for name, method in methods if name[0] != "_" and is_ours(method)]
    assert [thing for thing in things if not inspect.getdoc(thing)] == []


if __name__ == "__main__":
    LIST.write_text("".join(f"{line}\n" for line in surface()))
