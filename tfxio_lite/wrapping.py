"""Wraps a method of another library, where that gives its input no other way to learn its use."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

Method: TypeAlias = Callable[..., Any]


@functools.cache
def wrap_method(kind: type, name: str, wrapper: Method) -> None:
    """Has each call of a method call `wrapper(method, self, ...)`. It wraps only once."""
    method = getattr(kind, name)

    @functools.wraps(method)
    def wrapped(*arguments: object, **keywords: object) -> object:
        return wrapper(method, *arguments, **keywords)

    setattr(kind, name, wrapped)
