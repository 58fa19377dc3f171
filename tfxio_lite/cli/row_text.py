"""Rows as text and as JSON."""

import base64
import json
import math

import pyarrow as pa
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tfxio_lite.analysis.short_text import abbreviate_bytes
from tfxio_lite.cli.terminal import print_table
from tfxio_lite.encoding.columns import SEQUENCE
from tfxio_lite.errors import escape_text

_ITEMS = 8  # that are shown of a list


def to_json(value: object) -> object:
    """Returns a value as strict JSON: NaN is "NaN", and non-UTF-8 bytes are `{"base64": ...}`."""
    if isinstance(value, dict):
        return {name: to_json(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(to_json, value))
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return {"base64": base64.b64encode(value).decode()}
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value


def abbreviate(value: object) -> str:
    """Returns a value as short text."""
    if isinstance(value, list):
        more = [f"… {len(value):,} in all"] if len(value) > _ITEMS else []
        return f"[{', '.join([*map(abbreviate, value[:_ITEMS]), *more])}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{escape_text(k)}: {abbreviate(v)}" for k, v in value.items()) + "}"
    if isinstance(value, bytes):
        return abbreviate_bytes(value, len(value))
    if isinstance(value, float):  # a float32 is shown with only the digits that it has
        narrow = pa.array([value], pa.float32()).to_numpy()[0]
        return str(narrow if float(narrow) == value else value)
    return "null" if value is None else str(value)


def print_rows(console: Console, table: pa.Table) -> None:
    """Prints each row with a line for each feature, since rows are far wider than a terminal."""
    for number, row in enumerate(table.to_pylist()):
        steps = row.pop(SEQUENCE) if isinstance(row.get(SEQUENCE), dict) else {}
        row |= {f"{SEQUENCE}.{name}": value for name, value in steps.items()}
        grid = Table.grid(padding=(0, 0, 0, 2), pad_edge=True)
        grid.add_column(style="cyan", max_width=console.width // 2, overflow="fold")
        grid.add_column(overflow="fold")
        for name, value in row.items():
            grid.add_row(Text(escape_text(name)), Text(abbreviate(value)))
        console.print(Text(f"row {number}", "bold"))
        print_table(console, grid)
