"""What reaches the terminal. Data is only ever text there: never an escape, never markup."""

import json
import sys
from collections.abc import Iterable

from rich.console import Console
from rich.table import Table

from tfxio_lite.errors import escape_text

_PIPE_WIDTH = 160
_KEYWORD_HINT = (
    "type a keyword as its flag if --help lists one, as in --split train or --overwrite, and any "
    "other keyword or limit as -o NAME=VALUE"
)


def make_console() -> Console:
    """Returns a console on standard output that interprets no markup."""
    width = None if sys.stdout.isatty() else _PIPE_WIDTH
    return Console(markup=False, emoji=False, highlight=False, width=width)


def print_table(console: Console, table: Table) -> None:
    """Prints a table without the spaces that Rich pads lines with."""
    with console.capture() as captured:
        console.print(table)
    print(*(line.rstrip() for line in captured.get().splitlines()), sep="\n")


def print_json(value: object, indent: int | None = 2) -> None:
    """Prints a value as strict JSON."""
    print(json.dumps(value, indent=indent, allow_nan=False))


def describe_error(error: BaseException) -> str:
    """Returns an error's message on one line."""
    message = str(error)
    if isinstance(error, OSError) and error.strerror:
        message = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return escape_text(message.replace("\n", " "))


def print_errors(errors: Iterable[BaseException]) -> None:
    """Prints a line for each error. Messages advise Python's keywords, so a hint may follow."""
    messages = list(map(describe_error, errors))
    for message in messages:
        complain(message)
    words = " ".join(messages).split()
    if any("=" in word and "/" not in word for word in words):  # but not a path such as day=1/part
        complain(_KEYWORD_HINT)


def complain(message: str) -> None:
    """Prints a message to standard error."""
    print(f"tfxio: {escape_text(message)}", file=sys.stderr)
