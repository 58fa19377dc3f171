"""Counts the batches that a trainer has taken, where tf.data or Keras read ahead of it."""

from typing import NamedTuple

from tfxio_lite.scan.position import Progress
from tfxio_lite.scan.read import Position

UNKNOWN_POSITION = (
    "the Loader cannot tell how far into this epoch the trainer is, as a transformation of tf.data "
    "such as filter, or tf.distribute or a loop inside a tf.function, hides that. Call "
    "state_dict() once the iteration has ended, or save the iterator with tf.train.Checkpoint, or "
    "add only transformations that keep each batch, such as map"
)


class TrainerInput(NamedTuple):
    """A Loader, and what later transformations of tf.data do to its batches.

    Attributes:
        shuffles_unasked: Whether the Loader shuffles only because that is the default.
        is_exact: Whether the trainer gets one element for each batch, in their order.
        is_whole: Whether an iteration also has just the batches of one of the Loader's.
        repeats: Whether an iteration goes on from epoch to epoch.
    """

    progress: Progress
    shuffles_unasked: bool
    is_exact: bool = True
    is_whole: bool = True
    repeats: bool = False

    def check_for_predictions(self) -> None:
        if self.shuffles_unasked:
            raise ValueError(
                "a Loader shuffles by default, so predictions would not line up with the rows. "
                "Make it with shuffle=False, or with the keyword shuffle=True if any order will do"
            )


class Meter:
    """The `Consumer` of one iteration over a TrainerInput, which starts at the Loader's next place.

    Attributes:
        num_steps: Those of a whole epoch, or None if it is endless.
        has_ended: Whether the iteration was seen to have no more elements.
    """

    def __init__(self, source: TrainerInput) -> None:
        self.source = source
        self.start = source.progress.find_start()
        self.num_steps = source.progress.find_read().count_steps()
        self.count = 0
        self.is_running = True
        self.has_ended = False

    def count_left(self) -> int | None:
        """Returns the steps from the start to its epoch's end."""
        return None if self.num_steps is None else self.num_steps - self.start.step

    def find_reached(self) -> Position:
        if self.source.is_exact or not self.count:
            return self._find_counted()
        if self.has_ended:
            return self.source.progress.next
        raise ValueError(UNKNOWN_POSITION)

    def _find_counted(self) -> Position:
        """Returns the position after `count` steps. An epoch's end is the start of the next."""
        reached = self.start.advance(self.count)
        if not self.num_steps or reached.step < self.num_steps:
            return reached
        epochs, step = divmod(reached.step, self.num_steps) if self.source.repeats else (1, 0)
        return Position(reached.seed, reached.epoch + epochs, step)
