"""A generator that refuses a second loop, which would be empty."""

from collections.abc import Generator
from types import GeneratorType
from typing import Any, TypeVar

T = TypeVar("T")


class SinglePass(Generator[T, None, None]):
    """The batches of one call of an output, whose name is for the error."""

    def __init__(self, batches: Generator[T, None, None], output: str) -> None:
        self._batches = batches
        self._output = output
        self._has_looped = False

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Keras takes no other iterator than a generator."""
        return GeneratorType

    def __iter__(self) -> Generator[T, None, None]:
        if self._has_looped and self._batches.gi_frame is None:  # type: ignore[attr-defined]
            raise RuntimeError(
                f"these batches are used up, so another loop would be empty. Call {self._output}() "
                "again, give it num_epochs, or train from io.Loader(), whose every loop is an epoch"
            )
        self._has_looped = True
        return self._batches

    def __next__(self) -> T:
        return next(self._batches)

    def send(self, value: None) -> T:
        return self._batches.send(value)

    def throw(self, *error: Any) -> T:
        return self._batches.throw(*error)
