"""The errors for bad data, bad schemas and missing extras, and how an error gets its place.

Code that finds a bad row raises a DataError with the `row` in whatever rows it was given. On the
way up, `translate_rows` renumbers that row for a caller that holds more rows, and `locate` turns it
into a file and a record. Nothing else changes an error's place.
"""

import difflib
import importlib
import json
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType

_ROW = "_tfxio_lite_row"  # see `mark_row`
_SHOWN_NAMES = 50


class DataError(ValueError):
    """The data is damaged, or does not fit the schema or a tensor.

    Each argument is also an attribute, and is None where it is unknown or does not apply.

    Args:
        reason: What is wrong. The message is the place, and then this.
        file: The file's path.
        record: The record's or row's number in that file, counted from 0.
        offset: The record's byte offset in the file, after decompression.
        row: The row's number in a batch that came from no file, counted from 0.
        feature: The name of the feature or column.
    """

    def __init__(
        self,
        reason: str,
        *,
        file: str | None = None,
        record: int | None = None,
        offset: int | None = None,
        row: int | None = None,
        feature: str | None = None,
    ) -> None:
        super().__init__(reason)
        self.reason = reason
        self.file = file
        self.record = record
        self.offset = offset
        self.row = row
        self.feature = feature

    @property
    def args(self) -> tuple[object, ...]:
        """The whole message, since Beam rebuilds a worker's error from this."""
        return (str(self),)

    @args.setter
    def args(self, values: tuple[object, ...]) -> None:
        self.reason = str(values[0]).removeprefix(self._describe_place())

    def __str__(self) -> str:
        return self._describe_place() + escape_text(str(self.reason))

    def _describe_place(self) -> str:
        place = [] if self.file is None else [escape_text(str(self.file))]
        if self.record is not None:
            place.append(f"record {self.record}")
        elif self.row is not None:
            place.append(f"row {self.row}")
        if self.offset is not None:
            place.append(f"offset {self.offset}")
        return f"{', '.join(place)}: " if place else ""


class DamagedDataError(DataError):
    """A record's bytes are damaged. `on_corrupt="skip"` passes over this, and nothing else."""


class SchemaError(ValueError):
    """The schema or a tensor representation is missing, unreadable or inconsistent."""

    def __str__(self) -> str:
        return escape_text(super().__str__())


def locate(
    error: DataError, file: str, record: int | None = None, offset: int | None = None
) -> None:
    """Gives an error its place in a file, unless it has one. That replaces its `row`."""
    if error.file is None:
        error.file = file
        error.row = None
        if error.record is None:
            error.record = record
        if error.offset is None:
            error.offset = offset


@contextmanager
def translate_rows(to_outer_row: Callable[[int], int]) -> Iterator[None]:
    """Renumbers the `row` of a DataError from inside, to the caller's numbering of rows."""
    try:
        yield
    except DataError as error:
        if error.row is not None:
            error.row = int(to_outer_row(error.row))
        raise


@contextmanager
def mark_row(row: int | None) -> Iterator[None]:
    """Marks an exception of a user's function, so that `name_origin` can say where it came from.

    Args:
        row: As in a DataError. None stands for a function of the whole batch.
    """
    try:
        yield
    except DataError as error:
        error.row = error.row if row is None else row
        raise
    except Exception as error:
        vars(error)[_ROW] = row
        raise


def name_origin(error: Exception, describe_row: Callable[[int], str]) -> None:
    """Adds its row's origin to a marked exception. The type and the traceback stay."""
    if _ROW not in vars(error):
        return
    row = vars(error).pop(_ROW)
    place = describe_row(row or 0)
    origin = f"in the function of a batch that starts at {place}" if row is None else f"at {place}"
    is_plain_text = type(error).__str__ is BaseException.__str__ and len(error.args) <= 1
    if is_plain_text and all(isinstance(text, str) for text in error.args):
        error.args = (" ".join([*error.args, f"({escape_text(origin)})"]),)
    else:
        error.__notes__ = [*getattr(error, "__notes__", []), escape_text(origin)]


@contextmanager
def errors_name_file(file: str, first_record: int | None = None) -> Iterator[None]:
    """Turns whatever a format's library raises for a bad file into a DataError that names it.

    Args:
        file: The file's path.
        first_record: The number in the file of the row that the code inside counts as row 0.
    """
    try:
        yield
    except DataError as error:
        locate(error, file, None if first_record is None else first_record + (error.row or 0))
        raise
    except (SchemaError, ImportError, MemoryError, Warning):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno is not None:  # the system's, not the data's
            raise
        where = "" if first_record is None else " from here on"
        reason = f"the file cannot be read{where}: {error}".strip()
        raise DataError(reason, file=file, record=first_record) from error


def quote(name: str) -> str:
    """Returns a name as messages show it: in double quotes, with control characters escaped."""
    return escape_text(json.dumps(name, ensure_ascii=False))


def escape_text(text: str) -> str:
    """Returns the text with control characters, line breaks and reordering marks escaped."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Gives a warning, with the control characters of names and paths escaped."""
    warnings.warn(escape_text(message), category, stacklevel=2)


def describe_unknown(what: str, name: object, valid: Iterable[str]) -> str:
    """Returns the message for a name that is not among the valid ones."""
    names = list(valid)
    close = difflib.get_close_matches(str(name), names, n=1)
    hint = f" Did you mean {quote(close[0])}?" if close else ""
    shown = ", ".join(map(quote, names[:_SHOWN_NAMES])) or "none"
    more = f" and {len(names) - _SHOWN_NAMES} more" if len(names) > _SHOWN_NAMES else ""
    return f"unknown {what} {quote(str(name))}.{hint} Valid: {shown}{more}"


def require(module: str, extra: str) -> ModuleType:
    """Imports an optional dependency, or raises an error that says which extra installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        if error.name != module.partition(".")[0]:
            raise
        raise ModuleNotFoundError(
            f"this needs the package {module}: pip install 'tfxio-lite[{extra}]'", name=error.name
        ) from error
