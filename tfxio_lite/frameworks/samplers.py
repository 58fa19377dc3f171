"""The parts of a DataLoader that Lightning, Accelerate and Hugging Face's Trainer reach for.

They use them to name each epoch, and to skip the steps that a checkpoint has done.
"""

import itertools
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tfxio_lite.errors import require
from tfxio_lite.frameworks.meter import TrainerInput
from tfxio_lite.scan.position import Progress
from tfxio_lite.scan.read import Position


class EpochFollower:
    """A sampler that Lightning tells each epoch's number."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._last_named: int | None = None

    def set_epoch(self, epoch: int) -> None:
        """Moves to that epoch, unless the Loader's own count is better.

        After a checkpoint at an epoch's end, Lightning's count may skip an epoch. So a loaded state
        wins over that count, and later epochs follow on from the state.
        """
        progress = self._progress
        if progress.find_read().options.num_epochs is None and progress.reached.step:
            return  # without a length, Lightning takes the first batch before it names the epoch
        if progress.loaded is None and epoch - 1 != self._last_named:
            progress.set_epoch(epoch)
        self._last_named = epoch


class StepSampler:
    """A batch sampler whose every batch is one step's number."""

    def __init__(self, source: TrainerInput, batch_size: int) -> None:
        self.source = source
        self.batch_size = batch_size
        self.sampler = EpochFollower(source.progress)

    def set_epoch(self, epoch: int) -> None:
        self.source.progress.set_epoch(epoch)

    def __len__(self) -> int:
        if (steps := self.source.progress.find_read().count_steps()) is None:
            raise TypeError("a Loader with num_epochs=None has no length")
        return steps

    def __iter__(self) -> Iterator[list[int]]:
        steps = self.source.progress.find_read().count_steps()
        return ([step] for step in itertools.islice(itertools.count(), steps))


class Steps:
    """A dataset of a Loader's next epoch, whose steps are asked for in order, from any of them."""

    def __init__(self, progress: Progress, iterate: Callable[[], Iterator[Any]]) -> None:
        self._progress = progress
        self._iterate = iterate
        self._batches: Iterator[Any] = iter(())
        self._next_step: int | None = None

    def __len__(self) -> int:
        """Returns the rows of an epoch, as a DataLoader's dataset does."""
        return self._progress.find_read().rows.count_rows()

    def __getitems__(self, steps: Sequence[int]) -> list[Any]:
        (step,) = steps
        if step != self._next_step:
            self._start_at(step)
        self._next_step = step + 1
        batch = next(self._batches)
        if self._next_step == self._progress.find_read().count_steps():
            next(self._batches, None)  # which moves the Loader to its next epoch
        return [batch]

    def _start_at(self, step: int) -> None:
        if step and self._progress.next.seed is None:
            raise ValueError(
                "skipping batches needs the order of the run that it resumes. Give the Loader a "
                "shuffle_seed, or save and load its state_dict()"
            )
        start = self._progress.find_next()
        if step != start.step:
            self._progress.move_to(Position(start.seed, start.epoch, step, start.geometry))
        self._batches = self._iterate()


class LikeDataLoader:
    """What a Loader has only for other libraries. In your own loop, call `set_epoch`."""

    collate_fn = operator.itemgetter(0)
    prefetch_factor = None

    def __init__(self, source: TrainerInput, batch_size: int) -> None:
        self._batch_sampler = StepSampler(source, batch_size)

    def __iter__(self) -> Iterator[Any]:
        raise NotImplementedError

    @property
    def batch_sampler(self) -> StepSampler:
        return self._batch_sampler

    @property
    def dataset(self) -> Steps:
        return Steps(self.batch_sampler.source.progress, self.__iter__)

    @property
    def sampler(self) -> object:
        """Says that there is no shuffling sampler to replace."""
        if "torch" not in sys.modules:
            raise AttributeError("only PyTorch's libraries need a sampler")
        return require("torch.utils.data", "torch").SequentialSampler(self.batch_sampler)
