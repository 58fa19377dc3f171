"""How far an output has come in its read, and which iterations count."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Protocol, TypeVar

from tfxio_lite.scan.read import Position, Read
from tfxio_lite.scan.states import RowsIdentity, States

T = TypeVar("T")


class Reads:
    """Gives an output's read, which may change, as ranks can be set up at any time."""

    def __init__(self, find_read: Callable[[], Read]) -> None:
        self._find_read = find_read

    def find_read(self) -> Read:
        return self._find_read()

    def find_seed(self) -> int:
        return self.find_read().options.shuffle_seed or 0

    def check_start(self, progress: "Progress", start: Position) -> None:
        """Raises a ValueError if an iteration does not fit those of other ranks."""

    def check_end(self) -> None:
        """Likewise, at its end."""


class Consumer(Protocol):
    """Takes batches from beyond a queue, so that only it knows how far it has come."""

    @property
    def is_running(self) -> bool: ...

    def find_reached(self) -> Position: ...


class Progress:
    """The position of an output. It is the one thing about a read that changes.

    An iteration is a look, which moves nothing, until it is committed: when it is asked for a
    second batch, or a trainer takes a step. `follow` sees to that where our own loop hands the
    batches out, as in the Loader and TorchDataset. Behind a queue, the `consumer` does.

    Args:
        first: Where to start. If it has a seed, a state with another one is refused.

    Attributes:
        reached: The position after the last batch that was handed out. A `consumer` knows better.
        next: Where the next iteration starts.
        loaded: A state that was loaded, until an iteration from it is committed.
        is_chosen: Whether `next` was set by a move.
        moves: Counts them. An iteration from before the last still yields, but no longer counts.
    """

    def __init__(self, reads: Reads, identity: RowsIdentity, first: Position) -> None:
        self.reads = reads
        self.find_read = reads.find_read
        self.states = States(reads.find_read, identity, first.seed)
        self.reached = self.next = first
        self.consumer: Consumer | None = None
        self.loaded: Mapping[str, Any] | None = None
        self.is_chosen = False
        self.moves = 0
        self._loaded_for: Read | None = None

    def __getstate__(self) -> dict[str, object]:
        reached = self.next
        with suppress(ValueError):
            reached = self.find_reached()
        return {**vars(self), "reached": reached, "consumer": None}

    @property
    def has_running_consumer(self) -> bool:
        return self.consumer is not None and self.consumer.is_running

    def move_to(self, position: Position) -> None:
        """Sets where the next iteration starts, and detaches any that is running."""
        self.reached = self.next = position
        self.consumer, self.is_chosen = None, True
        self.moves += 1

    def set_epoch(self, epoch: int) -> None:
        self.move_to(self.next if epoch == self.next.epoch else Position(self.next.seed, epoch))

    def find_reached(self) -> Position:
        if self.loaded is not None:
            self.find_next()
        return self.consumer.find_reached() if self.consumer else self.reached

    def find_next(self) -> Position:
        """Returns `next` with its seed. It reads a loaded state again if the ranks have changed."""
        if self.loaded is not None and self._loaded_for is not self.find_read():
            epoch = self.next.epoch
            self.load(self.loaded)
            self.set_epoch(epoch)
        return self._with_seed(self.next)

    def find_start(self) -> Position:
        """Like `find_next`, but past an epoch that has no batch left. Keras fails on that."""
        position = self.find_next()
        steps = self.find_read().count_steps()
        return position.next_epoch() if steps and position.step >= steps else position

    def commit(self, start: Position) -> None:
        """Has an iteration count, so that the next one is another epoch."""
        self.reads.check_start(self, start)
        self.loaded, self.is_chosen = None, False
        if self.next.epoch <= start.epoch:
            self.next = start.next_epoch()

    def commit_look(self) -> None:
        """Commits the iteration that has handed out one batch, if there is one."""
        if self.reached.epoch == self.next.epoch and self.reached.step > self.next.step:
            self.commit(self._with_seed(self.next))

    def follow(self, start: Position, batches: Iterable[T], *, moves_on: bool) -> Iterator[T]:
        """Yields the batches of an iteration from `next`, and counts them.

        Args:
            moves_on: Whether its end leaves `reached` at the next epoch, and not at its last step.
        """
        moves, before = self.moves, (self.reached, self.consumer)

        def is_current() -> bool:
            return moves == self.moves and self.next.epoch <= start.epoch + 1

        def commit() -> None:
            if moves == self.moves and self.next.epoch <= start.epoch:
                self.commit(start)

        for count, batch in enumerate(batches, 1):
            reached = start.advance(count)
            if is_current():
                self.reached, self.consumer = reached, None
            try:
                yield batch
            except GeneratorExit:  # if it was a look, it leaves no trace
                if self.reached is reached and self.next.epoch <= start.epoch:
                    self.reached, self.consumer = before
                raise
            commit()
        commit()
        if moves_on and is_current():
            self.reached, self.consumer = self.next, None
        self.reads.check_end()

    def _with_seed(self, position: Position) -> Position:
        if position.seed is not None:
            return position
        return position._replace(seed=self.reads.find_seed())

    def save(self, position: Position) -> dict[str, Any]:
        """Returns a position as a state, with the seed that it has by now."""
        return self.states.save(self._with_seed(position))

    def load(self, state: Mapping[str, Any]) -> None:
        """Moves to what `save` returned. Raises a ValueError if that names other rows."""
        self.move_to(self.states.load(state))
        self.loaded, self._loaded_for = state, self.find_read()
