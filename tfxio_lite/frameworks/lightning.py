"""What the Loader needs to know of Lightning's Trainer. This never loads Lightning."""

import inspect
from collections.abc import Callable
from typing import NamedTuple


class Sampler(NamedTuple):
    """The part of a DataLoader's sampler that Lightning calls at the start of each epoch."""

    set_epoch: Callable[[int], None]


class BatchSampler(NamedTuple):
    """The parts of a DataLoader's `batch_sampler` that Lightning reads."""

    sampler: Sampler
    batch_size: int


class TrainerSteps(NamedTuple):
    """How many steps of its current epoch a Trainer has done, and whether that is all of them."""

    steps: int
    is_over: bool


def find_resumed_steps() -> TrainerSteps | None:
    """Returns where in its epoch the calling Trainer is, if it trains on from a checkpoint.

    A saved position does not tell: `limit_train_batches` may have ended the epoch there. Lightning
    makes the same calls to a data loader in each case, and does not pass its Trainer, so that is
    looked for among the callers.
    """
    frame = inspect.currentframe()
    while frame:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package in ("lightning", "pytorch_lightning") and "trainer" in frame.f_locals:
            trainer = frame.f_locals["trainer"]
            if not (trainer.training and trainer.ckpt_path):
                return None
            steps = trainer.fit_loop.batch_idx + 1
            return TrainerSteps(steps, steps >= trainer.num_training_batches)
        frame = frame.f_back
    return None
