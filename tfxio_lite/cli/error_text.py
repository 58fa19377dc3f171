"""Errors as the command shows them: each on one line, and then how to type a keyword."""

import sys
from collections.abc import Iterable

from tfxio_lite.errors import escape_text

_KEYWORD_HINT = (
    "type a keyword as its flag if --help lists one, as in --split train or --overwrite, and any "
    "other keyword or limit as -o NAME=VALUE"
)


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
