"""Runs a command, and turns whatever goes wrong into a message and an exit status."""

import os
import sys
import warnings
from typing import NoReturn

import pyarrow as pa

from tfxio_lite.cli.commands import app
from tfxio_lite.cli.terminal import complain, print_errors
from tfxio_lite.errors import DataError
from tfxio_lite.storage.urls import hide_secrets

_BAD_DATA, _MISTAKE, _INTERRUPTED = 1, 2, 130


def main() -> NoReturn:
    """Runs the command in `sys.argv`, and exits with its status."""
    for stream in sys.stdout, sys.stderr:
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    warnings.showwarning = _show_warning
    try:
        status = _run()
        sys.stdout.flush()
    except BrokenPipeError:  # the reader has what it wanted
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 0
    sys.exit(status)


def _run() -> int:
    try:
        return int(app(sys.argv[1:] or ["--help"], prog_name="tfxio", standalone_mode=False) or 0)
    except SystemExit as error:
        if isinstance(error.__context__, BrokenPipeError):  # which Typer and Rich make an exit
            raise error.__context__ from None
        raise
    except BrokenPipeError:
        raise
    except KeyboardInterrupt:
        return _INTERRUPTED
    except (ValueError, TypeError, LookupError, OSError, ImportError, pa.ArrowException) as error:
        print_errors([error])
        return _BAD_DATA if isinstance(error, DataError) else _MISTAKE
    except Exception as error:
        if not hasattr(error, "format_message"):  # Typer does not export its usage errors' base
            raise
        complain(f"{hide_secrets(error.format_message())} (see --help)")
        return _MISTAKE


def _show_warning(message: Warning | str, *place: object, **keywords: object) -> None:
    complain(f"warning: {message}")
