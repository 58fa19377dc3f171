"""Every format that `open` knows by name: the built-in ones, and those that users add.

A built-in format's entry comes from the `@register_built_in` on its class in `api/`.
"""

from collections.abc import Callable
from functools import cache
from importlib import metadata
from typing import Any, NamedTuple, TypeVar

from tfxio_lite.formats.tables.format import Format

ENTRY_POINT_GROUP = "tfxio_lite.formats"

_Class = TypeVar("_Class", bound=type)
_FormatClass = TypeVar("_FormatClass", bound=type[Format])


class FormatEntry(NamedTuple):
    """How to recognise a format, and how to open it."""

    constructor: type[Any]  # a subclass of Format, or the source class of a built-in format
    suffixes: tuple[str, ...] = ()  # of file names
    magic: bytes | None = None  # what its files start with
    built_in: bool = False


_registered: dict[str, FormatEntry] = {}


def register_format(format: _FormatClass) -> _FormatClass:
    """Lets `open` find a Format by its `name` and `suffixes`. It works as a class decorator.

    Args:
        format: A subclass of Format that has a `name`.

    Returns:
        The same class.

    Raises:
        TypeError: If it is not such a class.
        ValueError: If its name is that of a built-in format, such as "csv" or "jsonl".

    Example:
        @tfxio_lite.register_format
        class Lines(tfxio_lite.Format):
            name = "lines"
            ...
    """
    if not (isinstance(format, type) and issubclass(format, Format) and format.name):
        raise TypeError(f"expected a subclass of Format that has a `name`, not {format!r}")
    _check_name(format.name, format.__qualname__)
    _registered[format.name] = FormatEntry(format, tuple(format.suffixes))
    return format


def register_built_in(
    name: str, suffixes: tuple[str, ...] = (), magic: bytes | None = None
) -> Callable[[_Class], _Class]:
    """Returns a decorator that registers the source class of a built-in format."""

    def register(constructor: _Class) -> _Class:
        _registered[name] = FormatEntry(constructor, suffixes, magic, built_in=True)
        return constructor

    return register


def list_formats() -> dict[str, FormatEntry]:
    """Returns all formats by name. This imports the packages that declare one."""
    declared = {}
    for name, point in _find_entry_points().items():
        _check_name(name, f"the entry point {point.value}")
        format = point.load()
        declared[name] = FormatEntry(format, tuple(format.suffixes))
    return declared | _registered


def find_format(name: str) -> FormatEntry | None:
    """Returns the format of this name. Packages are imported only if one declares it."""
    return list_formats()[name] if name in _find_entry_points() else _registered.get(name)


def find_by_magic(head: bytes) -> str | None:
    """Returns the name of the format whose files start with these bytes."""
    for name, entry in _registered.items():
        if entry.magic and head.startswith(entry.magic):
            return name
    return None


def find_by_suffix(file_name: str) -> str | None:
    """Returns the name of the format that claims a file name. A user's format comes first."""
    for name, entry in sorted(list_formats().items(), key=lambda item: item[1].built_in):
        if file_name.lower().endswith(entry.suffixes):
            return name
    return None


def _check_name(name: str, owner: str) -> None:
    if name in _registered and _registered[name].built_in:
        raise ValueError(f"{name!r} is the name of a built-in format; give {owner} another")


@cache
def _find_entry_points() -> dict[str, metadata.EntryPoint]:
    return {point.name: point for point in metadata.entry_points(group=ENTRY_POINT_GROUP)}
