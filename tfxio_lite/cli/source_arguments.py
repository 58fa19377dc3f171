"""The arguments that say what to read."""

import csv
import json
from dataclasses import fields
from typing import Annotated, Any

import typer

from tfxio_lite.api import opening
from tfxio_lite.api.file_tfxio import FileTFXIO
from tfxio_lite.errors import quote
from tfxio_lite.limits import Limits
from tfxio_lite.sources.access import select_columns
from tfxio_lite.storage.urls import show_path, show_paths

Files = Annotated[list[str], typer.Argument(help="Files, folders, globs or URLs.")]
Schema = Annotated[str | None, typer.Option(help='A TFMD schema\'s path, or "infer".')]
Format = Annotated[
    str | None, typer.Option(help="The input's format, such as elwc, if not the detected one.")
]
# A list, since the parser would silently keep only the last of several.
Split = Annotated[list[str] | None, typer.Option(help="The split to read, such as train.")]
Splits = Annotated[list[str] | None, typer.Option(help="A split to read. Repeat it for several.")]
Options = Annotated[
    list[str] | None,
    typer.Option("--option", "-o", help="A reader's keyword or a limit, as NAME=VALUE."),
]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--columns", help="Read only these columns, as in fare,user.age. May be repeated."
    ),
]

_TEXT_OPTIONS = ("delimiter", "secondary_delimiter", "decimal", "thousands", "encoding")


def open_source(
    files: list[str],
    schema: str | None,
    format: str | None,
    splits: list[str] | None,
    options: list[str] | None,
    columns: list[str] | None = None,
) -> FileTFXIO:
    """Opens the source that a command's arguments describe."""
    split = splits[0] if splits else None
    if len(set(splits or ())) > 1:
        shown = " and ".join(map(quote, splits or ()))
        raise ValueError(f"--split takes one value, but got {shown}; `tfxio compare` takes several")
    keywords = dict(map(_parse_option, options or ()))
    limits = {f.name: keywords.pop(f.name) for f in fields(Limits) if f.name in keywords}
    io = opening.open(
        files, schema, format=format, split=split, limits=Limits(**limits), **keywords
    )
    return select_columns(io, _parse_columns(columns)) if columns else io


def name_data_sets(paths: list[str], splits: list[str]) -> dict[str, tuple[str, list[str]]]:
    """Returns the path and split of each data set, by a name that tells it from the others."""
    for given in paths, splits:
        for at, each in enumerate(given):
            if each in given[:at]:
                raise ValueError(f"{quote(show_path(each))} is given twice")
    if len(paths) == 1 and len(splits) < 2:
        raise ValueError("compare needs several paths, or one with --split train --split eval")
    if len(paths) == 1:
        return {split: (paths[0], [split]) for split in splits}
    named = list(zip(show_paths(paths), paths, strict=True))
    if len(splits) < 2:
        return {name: (path, splits) for name, path in named}
    return {f"{name} {split}": (path, [split]) for name, path in named for split in splits}


def _parse_columns(columns: list[str]) -> list[str]:
    """Each value of `--columns` is a line of CSV, so a name with a comma can be quoted."""
    return [name for line in csv.reader(columns, skipinitialspace=True) for name in line]


def _parse_option(option: str) -> tuple[str, Any]:
    """A value is JSON if it can be, such as 1, true or ["a", "b"], and text otherwise."""
    name, equals, text = option.partition("=")
    if not equals:
        raise ValueError(f"-o takes NAME=VALUE, not {show_path(option)!r}")
    if name in _TEXT_OPTIONS:
        return name, text.replace("\\t", "\t")
    try:
        value = json.loads(text)
    except ValueError:
        return name, text
    if name == "null_values" and not isinstance(value, list):  # a marker such as -1 is text
        return name, text
    return name, value
