"""Has a Loader follow the loops of Keras' `fit`, `evaluate` and `predict`.

Keras tells its input nothing: not that it only peeks at a batch, which epoch it resumes, how many
of the prefetched batches it has trained on, or that it predicts. A callback would know some of
that, but an input cannot bring one along. So this wraps Keras' EpochIterator and CallbackList. For
any other input, the wrappers only pass the calls on.
"""

import sys
import threading
import weakref
from collections.abc import Iterator
from typing import Any, Protocol, runtime_checkable

from tfxio_lite.frameworks.meter import Meter, TrainerInput
from tfxio_lite.frameworks.ranks import find_world
from tfxio_lite.scan.arithmetic import divide_up
from tfxio_lite.scan.read import Position
from tfxio_lite.wrapping import Method, wrap_method

OLDEST_KERAS = "3.7"

_loops: "weakref.WeakKeyDictionary[Any, _Loop]" = weakref.WeakKeyDictionary()
_local = threading.local()  # `latest` is the loop of the last EpochIterator that was made


@runtime_checkable
class KerasInput(Protocol):
    """What `keras()` and `tf_dataset()` return."""

    source: TrainerInput

    def copy_for_keras(self) -> "KerasInput":
        """Returns the same batches, but leaves it to a `_Run` to count them."""

    def start_over(self, start: Position) -> None:
        """Says that Keras is about to make an iterator, which must start here."""


class _Run:
    """One Loader's position in a loop."""

    def __init__(self, source: TrainerInput) -> None:
        self.source = source
        self.progress = source.progress
        self.meter = Meter(source)
        self._moves = self.progress.moves

    def start_over(self) -> None:
        """Begins a new meter. The iterator before it may have been a peek, or have read ahead."""
        self.end()
        self.meter = self.progress.consumer = Meter(self.source)
        self._moves = self.progress.moves

    def end(self) -> None:
        """Sets the Loader's next iteration to the one after the steps that were taken."""
        meter = self.meter
        is_known = self.source.is_exact or not meter.count
        if meter.is_running and is_known and self._moves == self.progress.moves:
            reached = meter.find_reached()
            self.progress.next = reached.next_epoch() if meter.count and reached.step else reached
        meter.is_running = False

    def count(self, steps: int) -> None:
        meter = self.meter
        if self._moves == self.progress.moves:  # unless a callback has moved the Loader
            if not meter.count:
                self.progress.commit(meter.start)
            self.progress.consumer = meter
        meter.count += steps

    def skip_epochs(self, epochs: int, steps_per_epoch: int | None) -> None:
        """Moves to where an unbroken `fit` would be after so many of Keras' epochs."""
        seed, _, step, *_ = self.meter.start
        num_steps = self.meter.num_steps
        if steps_per_epoch and self.source.is_exact:
            if not num_steps:
                epochs, step = 0, epochs * steps_per_epoch
            elif self.source.repeats:
                epochs, step = divmod(epochs * steps_per_epoch, num_steps)
            elif self.source.is_whole:  # Keras ends an epoch where the batches do
                epochs, part = divmod(epochs, divide_up(num_steps, steps_per_epoch))
                step = part * steps_per_epoch
        self.progress.move_to(Position(seed, epochs, step))


class _Loop:
    """The Loaders behind one EpochIterator.

    Attributes:
        pending: The steps that Keras is taking now.
    """

    def __init__(self, ours: KerasInput | None, sources: list[TrainerInput], iterator: Any) -> None:
        self.runs = list(map(_Run, sources))
        self.pending = 0
        self._ours = ours
        self._has_begun = False
        size = iterator.steps_per_execution  # Keras rounds its epochs up to that
        self._steps_per_epoch = divide_up(iterator.steps_per_epoch or 0, size) * size
        weakref.finalize(iterator, self._stop)

    def _stop(self) -> None:
        for run in self.runs:
            run.meter.is_running = False

    def start_over(self, iterator: Any) -> None:
        iterator._current_iterator = None  # noqa: SLF001 (which stops its reading ahead)
        for run in self.runs:
            run.start_over()
        meter = self.runs[0].meter
        if self._ours is not None:
            self._ours.start_over(meter.start)
        # Keras would cut every epoch to the length of the first, which may be a resumed one.
        steps = meter.count_left() if meter.source.is_whole else iterator.data_adapter.num_batches
        strategy: Any = getattr(iterator, "_distribute_strategy", None)
        world = find_world() if strategy and strategy.cluster_resolver else None
        if world and world.process.size > 1:
            # tf.distribute takes a worker's batch for a whole step's rows, and makes several of it.
            if meter.source.is_exact and strategy.num_replicas_in_sync == world.process.size:
                iterator._distributed_dataset = iterator.data_adapter.get_tf_dataset()  # noqa: SLF001
            else:
                steps = None
        iterator._num_batches = steps  # noqa: SLF001

    def count_pending(self) -> None:
        steps, self.pending = self.pending, 0
        for run in self.runs if steps else ():
            run.count(steps)

    def end_iteration(self) -> None:
        for run in self.runs:
            run.end()
            run.meter.has_ended = True

    def begin_epoch(self, epoch: int) -> None:
        """A position that the user chose wins over Keras' `initial_epoch`."""
        for run in self.runs if epoch and not self._has_begun else ():
            if not run.progress.is_chosen:
                run.skip_epochs(epoch, self._steps_per_epoch)
        self._has_begun = True

    def end_epoch(self, *, is_stopped: bool) -> None:
        if not (self._steps_per_epoch or is_stopped):
            self.end_iteration()


def follow_keras() -> bool:
    """Wraps Keras' loops, once. Returns False if it is not loaded, or has other loops."""
    module = sys.modules.get("keras.src.trainers.epoch_iterator")
    if not (module and hasattr(module.EpochIterator, "_enumerate_iterator")):
        return False
    callbacks = sys.modules["keras"].callbacks.CallbackList
    wrap_method(module.EpochIterator, "__init__", _make_iterator)
    wrap_method(module.EpochIterator, "_enumerate_iterator", _enumerate_steps)
    wrap_method(callbacks, "on_train_begin", _on_train_begin)
    wrap_method(callbacks, "on_epoch_begin", _on_epoch_begin)
    wrap_method(callbacks, "on_train_batch_end", _on_train_batch_end)
    wrap_method(callbacks, "on_epoch_end", _on_epoch_end)
    wrap_method(callbacks, "on_predict_begin", _on_predict_begin)
    return True


def _make_iterator(
    original: Method, iterator: Any, x: Any, *arguments: Any, **keywords: Any
) -> None:
    ours = x.copy_for_keras() if isinstance(x, KerasInput) else None
    sources = _find_sources(x) if ours is None else [ours.source]
    original(iterator, x if ours is None else ours, *arguments, **keywords)
    _local.latest = None
    if sources:
        _local.latest = _loops[iterator] = _Loop(ours, sources, iterator)


def _find_sources(x: Any) -> list[TrainerInput]:
    """Returns the Loaders that a dataset of tf.data or tf.distribute was made from."""
    if isinstance(x, KerasInput):
        return [x.source._replace(is_exact=False, is_whole=False)]
    if (dataset := getattr(x, "_original_dataset", None)) is not None:
        return _find_sources(dataset)
    inputs = x._inputs() if hasattr(x, "_variant_tensor") else ()  # noqa: SLF001
    return [source for each in inputs for source in _find_sources(each)]


def _enumerate_steps(original: Method, iterator: Any) -> Iterator[object]:
    if not (loop := _loops.get(iterator)):
        yield from original(iterator)
        return
    if iterator._current_iterator is None or iterator.steps_per_epoch is None:  # noqa: SLF001
        loop.start_over(iterator)
    for step in original(iterator):
        loop.pending = iterator.steps_per_execution
        yield step
        loop.count_pending()  # a peek never comes back here
    if not iterator._steps_seen:  # noqa: SLF001 (it has begun another iteration, perhaps in vain)
        iterator._current_iterator = None  # noqa: SLF001
        loop.end_iteration()


def _on_train_begin(original: Method, callbacks: Any, *arguments: Any, **keywords: Any) -> None:
    _loops.pop(callbacks, None)
    if loop := _take_latest():
        _loops[callbacks] = loop
    original(callbacks, *arguments, **keywords)


def _on_epoch_begin(original: Method, callbacks: Any, epoch: int, *more: Any, **named: Any) -> None:
    if loop := _loops.get(callbacks):
        loop.begin_epoch(epoch)
    original(callbacks, epoch, *more, **named)


def _on_train_batch_end(original: Method, callbacks: Any, *arguments: Any, **keywords: Any) -> None:
    if loop := _loops.get(callbacks):
        loop.count_pending()
    original(callbacks, *arguments, **keywords)


def _on_epoch_end(original: Method, callbacks: Any, *arguments: Any, **keywords: Any) -> None:
    if loop := _loops.get(callbacks):
        loop.end_epoch(is_stopped=callbacks.model.stop_training)
    original(callbacks, *arguments, **keywords)


def _on_predict_begin(original: Method, callbacks: Any, *arguments: Any, **keywords: Any) -> None:
    for run in loop.runs if (loop := _take_latest()) else ():
        run.source.check_for_predictions()
    original(callbacks, *arguments, **keywords)


def _take_latest() -> _Loop | None:
    loop: _Loop | None = vars(_local).pop("latest", None)
    return loop
