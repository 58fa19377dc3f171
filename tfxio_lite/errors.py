"""The errors that the library raises for bad data, bad schemas and missing extras."""

import difflib
import importlib
import json
from collections.abc import Iterable
from types import ModuleType
from typing import Any


class DataError(ValueError):
    """The data is damaged, or does not fit the schema or a tensor.

    Attributes, each None where it is unknown or does not apply:
        file: The file's path.
        record: The record's or row's number in that file, counted from 0.
        offset: The record's byte offset in the file, after decompression.
        row: The row's number in a batch that came from no file, counted from 0.
        feature: The name of the feature or column.
    """

    _is_damage = False  # whether `on_corrupt="skip"` passes over it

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
    def args(self) -> tuple[Any, ...]:
        """The whole message, since Beam rebuilds a worker's error from this."""
        return (str(self),)

    @args.setter
    def args(self, values: tuple[Any, ...]) -> None:
        self.reason = str(values[0]).removeprefix(str(self).removesuffix(self.reason))

    def __str__(self) -> str:
        place = [] if self.file is None else [self.file]
        if self.record is not None:
            place.append(f"record {self.record}")
        elif self.row is not None:
            place.append(f"row {self.row}")
        if self.offset is not None:
            place.append(f"offset {self.offset}")
        return f"{', '.join(place)}: {self.reason}" if place else self.reason

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.reason,), self.__dict__


def as_damage(error: DataError) -> DataError:
    """Marks an error about a record's bytes, as against one about a schema or a limit."""
    error._is_damage = True
    return error


class SchemaError(ValueError):
    """The schema or a tensor representation is missing, unreadable or inconsistent."""


def quoted(name: str) -> str:
    """A name as messages show it: in double quotes, with control characters escaped."""
    return json.dumps(name, ensure_ascii=False)


def unknown(what: str, name: object, valid: Iterable[str]) -> str:
    """A message for a name that is not among the valid ones."""
    names = list(valid)
    close = difflib.get_close_matches(str(name), names, n=1)
    hint = f" Did you mean {quoted(close[0])}?" if close else ""
    shown = ", ".join(map(quoted, names[:50])) or "none"
    more = f" and {len(names) - 50} more" if len(names) > 50 else ""
    return f"unknown {what} {quoted(str(name))}.{hint} Valid: {shown}{more}"


def require(module: str, extra: str) -> ModuleType:
    """Imports an optional dependency, or says which extra installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        if error.name != module.partition(".")[0]:
            raise
        raise ModuleNotFoundError(
            f"this needs the package {module}: pip install 'tfxio-lite[{extra}]'", name=error.name
        ) from error
