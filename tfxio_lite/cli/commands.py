"""The commands and their arguments."""

from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Annotated, TypeVar

import typer
from google.protobuf import json_format, text_format
from rich.console import Console

from tfxio_lite.analysis.comparison import Comparison
from tfxio_lite.analysis.inference import infer_schema
from tfxio_lite.analysis.short_text import format_count
from tfxio_lite.analysis.statistics import Statistics
from tfxio_lite.api.compare import list_categorical
from tfxio_lite.api.write import write
from tfxio_lite.cli.checking import Report, check_source, print_report, report_to_json
from tfxio_lite.cli.figure_text import print_comparison, print_statistics
from tfxio_lite.cli.row_progress import (
    get_known_rows,
    read_with_progress,
    show_row_progress,
)
from tfxio_lite.cli.row_text import print_rows, to_json
from tfxio_lite.cli.source_arguments import (
    Columns,
    Files,
    Format,
    Options,
    Schema,
    Split,
    Splits,
    name_data_sets,
    open_source,
)
from tfxio_lite.cli.terminal import make_console, print_json
from tfxio_lite.errors import DataError, escape_text, quote
from tfxio_lite.sources.access import get_file_source
from tfxio_lite.storage.urls import show_path

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

_PAGE_START = b"<!doctype"

Figures = TypeVar("Figures", Statistics, Comparison)
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
MaxRows = Annotated[int | None, typer.Option(min=1, help="Read only this many rows.")]


def _check_destination(path: Path | None) -> Path | None:
    """Fails before any data is read. `--html a.csv b.csv` must not destroy a.csv."""
    if path is None:
        return None
    if not path.parent.is_dir():
        raise typer.BadParameter(f"there is no folder {quote(str(path.parent))}")
    if path.is_file() and path.suffix.lower() not in (".html", ".htm"):
        with path.open("rb") as file:
            if file.read(len(_PAGE_START)).lower() not in (b"", _PAGE_START):
                raise typer.BadParameter(f"{quote(str(path))} exists, and is not a page")
    return path


Html = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", dir_okay=False, callback=_check_destination, help="Write a page of charts."
    ),
]


def _print_version(asked: bool) -> None:
    if asked:
        print(metadata.version("tfxio-lite"))
        raise typer.Exit


@app.callback()
def tfxio(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Look at, check and convert TFRecord, Parquet, CSV, Avro, JSON Lines, text and Arrow files."""


@app.command()
def head(
    files: Files,
    rows: Annotated[int, typer.Option("--rows", "-n", min=1, help="Rows to show.")] = 5,
    schema: Schema = None,
    columns: Columns = None,
    format: Format = None,
    split: Split = None,
    option: Options = None,
    json: Json = False,
) -> None:
    """Show the first rows. With --json, each is a line."""
    if schema == "infer":  # that would read all rows, only to show the same first ones
        schema = None
    table = open_source(files, schema, format, split, option, columns).ToTable(rows)
    if json:
        for row in table.to_pylist():
            print_json(to_json(row), indent=None)
    else:
        print_rows(make_console(), table)


@app.command("schema")
def print_schema(
    files: Files,
    max_rows: MaxRows = None,
    columns: Columns = None,
    format: Format = None,
    split: Split = None,
    option: Options = None,
    json: Json = False,
) -> None:
    """Infer a TFMD schema, and print it as a schema.pbtxt."""
    io = open_source(files, None, format, split, option, columns)
    schema = infer_schema(read_with_progress(io, max_rows), io.raw_record_column_name)
    if json:
        print_json(json_format.MessageToDict(schema, preserving_proto_field_name=True))
    else:
        print(text_format.MessageToString(schema, as_utf8=False), end="")


@app.command()
def stats(
    files: Files,
    max_rows: MaxRows = None,
    schema: Schema = None,
    columns: Columns = None,
    format: Format = None,
    split: Split = None,
    option: Options = None,
    json: Json = False,
    html: Html = None,
) -> None:
    """Show the statistics of every feature."""
    io = open_source(files, schema, format, split, option, columns)
    statistics = Statistics(read_with_progress(io, max_rows))
    _show_figures(statistics, print_statistics, json=json, html=html)


@app.command()
def compare(
    files: Annotated[list[str], typer.Argument(help="A path or quoted glob for each data set.")],
    max_rows: MaxRows = None,
    schema: Schema = None,
    columns: Columns = None,
    format: Format = None,
    split: Splits = None,
    option: Options = None,
    json: Json = False,
    html: Html = None,
) -> None:
    """Rank features by their drift between several paths, or several splits of one."""
    sources = {
        name: open_source([path], schema, format, splits, option, columns)
        for name, (path, splits) in name_data_sets(files, split or []).items()
    }
    comparison = Comparison(
        {name: Statistics(read_with_progress(io, max_rows)) for name, io in sources.items()},
        categorical={name for io in sources.values() for name in list_categorical(io)},
    )
    _show_figures(comparison, print_comparison, json=json, html=html)


@app.command()
def count(
    files: Files,
    format: Format = None,
    split: Split = None,
    option: Options = None,
    json: Json = False,
) -> None:
    """Count the rows, without decoding them."""
    source = get_file_source(open_source(files, None, format, split, option))
    # Counting needs no column types, so they are not inferred from more than one row.
    catalog = source.for_first_rows(1).catalog
    counts = [(file.path, rows) for file, rows in zip(catalog.files, catalog.counts(), strict=True)]
    total = sum(rows for _, rows in counts)
    if json:
        print_json({"num_rows": total, "files": dict(counts)})
    else:
        print(total)


@app.command()
def check(
    files: Files,
    schema: Schema = None,
    format: Format = None,
    split: Split = None,
    option: Options = None,
    json: Json = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="Also fail on features that the schema lacks.")
    ] = False,
    environment: Annotated[
        str | None, typer.Option(help="An environment of the schema, such as SERVING.")
    ] = None,
) -> None:
    """Verify framing, checksums, row counts and the schema. Exits with 1 if one is wrong."""
    if environment is not None and schema is None:
        raise ValueError("--environment needs a --schema")
    try:
        with show_row_progress(total=None) as progress:
            io = open_source(files, schema, format, split, option)
            report = check_source(io, environment, progress)
    except DataError as error:  # the files cannot even be opened
        report = Report(faults=[error])
    breaks_schema = any(strict or not finding.is_merely_new for finding in report.findings)
    passed = not report.faults and not breaks_schema
    if json:
        print_json(report_to_json(report, passed=passed))
    else:
        print_report(report)
    raise typer.Exit(0 if passed else 1)


@app.command()
def convert(
    files: Files,
    destination: Annotated[str, typer.Argument(help="The folder to write.")],
    to: Annotated[str, typer.Option(help='"parquet" or "tfrecord".')],
    compression: Annotated[str | None, typer.Option(help="Such as gzip, zstd or none.")] = None,
    file_mb: Annotated[float, typer.Option(min=1e-6, help="The size of a file, in MiB.")] = 128,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an output.")] = False,
    allow_loss: Annotated[
        bool, typer.Option("--allow-loss", help="Round or flatten what tf.Example cannot hold.")
    ] = False,
    schema: Schema = None,
    columns: Columns = None,
    format: Format = None,
    split: Split = None,
    option: Options = None,
    json: Json = False,
) -> None:
    """Write the rows in another format. If it is stopped, run it again to go on."""
    io = open_source(files, schema, format, split, option, columns)
    with show_row_progress(get_known_rows(io)) as progress:
        written = write(
            io,
            destination,
            to,
            compression=compression,
            file_bytes=max(round(file_mb * 2**20), 1),
            overwrite=overwrite,
            allow_loss=allow_loss,
            progress=progress,
        )
    if json:
        print_json({"num_rows": written.num_rows, "files": written.files})
    else:
        num_rows = format_count(written.num_rows, "row")
        num_files = format_count(len(written.files), "file")
        print(f"wrote {num_rows} to {num_files} in {escape_text(show_path(destination))}")


def _show_figures(
    figures: Figures,
    print_text: Callable[[Console, Figures], None],
    *,
    json: bool,
    html: Path | None,
) -> None:
    """Shows statistics or a comparison. A page takes the place of the text, but not of JSON."""
    if html:
        figures.to_html(html)
    if json:
        print_json(figures.to_dict())
    elif html:
        print(f"wrote {escape_text(str(html))}")
    else:
        print_text(make_console(), figures)
