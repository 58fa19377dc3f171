"""A Loader as the input of a Keras model. This loads no backend but the one that Keras uses.

TensorFlow gets a tf.data.Dataset: from a PyDataset it would guess shapes by the first two batches,
and ask for more on threads of its own. The other backends get a PyDataset.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from tfxio_lite._native import _core
from tfxio_lite.errors import SchemaError, quote, require
from tfxio_lite.scan.position import Progress
from tfxio_lite.scan.read import Position, take_each
from tfxio_lite.tensors.labels import Labels, TensorBatch
from tfxio_lite.tensors.plan import Delivery, TensorPlan
from tfxio_lite.tensors.values import Spec, Tensors

if TYPE_CHECKING:
    import keras
else:
    keras = require("keras", "keras")

# Yields a Loader's next iteration, as a delivery makes its tensors, and moves its position.
Iterate: TypeAlias = Callable[[Delivery], Generator[TensorBatch, None, None]]


def make_keras_input(progress: Progress, plan: TensorPlan, labels: Labels, iterate: Iterate) -> Any:
    """Returns what `fit`, `evaluate` and `predict` take on the backend in use."""
    _check_distribution()
    backend = keras.backend.backend()
    if backend == "tensorflow":
        from tfxio_lite.frameworks.tensorflow.epochs import make_epoch_dataset

        return make_epoch_dataset(progress, plan, labels, may_resume=True)
    _check_tensors(plan.specs, backend)
    return _Batches(progress, plan, iterate)


def _check_distribution() -> None:
    distribution = keras.distribution.distribution()
    has_processes = getattr(distribution, "num_processes", 1) > 1
    if has_processes and distribution.auto_shard_dataset:
        raise ValueError(
            "a Loader gives each process its own rows, and Keras would drop some of them again; "
            "make the distribution with auto_shard_dataset=False"
        )


def _check_tensors(specs: Mapping[str, Spec], backend: str) -> None:
    for name, spec in specs.items():
        if spec.dtype == object:
            builder = "dense" if spec.kind == "dense" else "padded"
            fault, remedy = "holds strings", f"{builder}(column, hash_buckets=...)"
        elif spec.kind != "dense":
            fault, remedy = f"is {spec.kind}", "padded(column, length)"
        else:
            continue
        raise SchemaError(
            f"tensor {quote(name)} {fault}, which Keras cannot take on its {backend} backend. "
            f"Pass tfxio_lite.{remedy} to WithTensors, or leave the tensor out with Project"
        )


def _adapt_to_backend(name: str, array: Any) -> Any:
    if keras.backend.backend() != "jax":
        return array.copy()  # PyTorch takes only memory that it may write to
    from tfxio_lite.frameworks.jax import narrow

    return narrow(name, array)


class _Batches(keras.utils.PyDataset):  # type: ignore[misc]
    """Gives the Loader's next batch, whatever index Keras asks for: it shuffles them.

    Keras does not say when it only peeks, and calls the epoch hooks then too. The order of its
    calls shows what it is doing:

        an epoch:                     begin, count..., every batch, [count], end
        steps_per_epoch, going on:    begin, some batches, end
        a peek to build the model:    [begin], count..., some batches, count, count, end
        a new call of fit:            count three times or more, then any of these
    """

    def __init__(self, progress: Progress, plan: TensorPlan, iterate: Iterate) -> None:
        super().__init__()
        self._progress = progress
        self._plan = plan
        self._iterate = iterate
        self._batches: Generator[TensorBatch, None, None] | None = None
        self._left: int | None = None  # how many `_batches` has left; None if it is endless
        self._is_beginning = False  # between an epoch's begin and its first batch
        self._counts = 0  # how often Keras has counted since the last batch
        self._peeked_from: Position | None = None  # if it may be a peek

    def __len__(self) -> int:
        steps = self._count_steps()
        if steps is None:
            raise TypeError("a Loader with num_epochs=None has no length")
        return steps

    @property
    def num_batches(self) -> int | None:
        """Keras reads this whenever it starts over. Only a loaded epoch is short."""
        self._close()
        self._counts += 1
        return self._count_left() if self._is_beginning else self._count_steps()

    def on_epoch_begin(self) -> None:
        self._is_beginning = True

    def on_epoch_end(self) -> None:
        """If Keras only peeked, moves the Loader back to where the peek began."""
        has_peeked = self._counts == (1 if self._left is None else 2)  # once, if it is endless
        start = self._peeked_from
        if has_peeked and start and self._progress.next == start.next_epoch():
            self._progress.move_to(start)  # unless it was moved since
        if self._counts or self._left != 0:  # a peek that runs out of batches ends twice
            self._peeked_from = None
        self._is_beginning = False

    def __getitem__(self, index: int) -> TensorBatch:
        steps = self._count_steps()
        if steps is not None and index >= steps:
            raise IndexError(f"there are {steps} batches, so none has the index {index}")
        self._is_beginning = False
        self._counts = 0
        if self._batches is None:
            self._peeked_from = self._progress.find_start()
            self._progress.loaded = None
            self._progress.move_to(self._peeked_from)
            self._left = self._count_left()
            self._batches = self._iterate(self._deliver)
        batch = next(self._batches)
        if self._left is not None:
            self._left -= 1
            if not self._left:
                next(self._batches, None)  # which moves the Loader to its next epoch
                self._close()
        return batch

    def _deliver(self, jobs: Iterable[list[_core.Packet]]) -> Generator[Tensors, None, None]:
        for packet in take_each(jobs):
            tensors = self._plan.assembler.assemble(packet.to_arrays())
            yield {name: _adapt_to_backend(name, array) for name, array in tensors.items()}

    def _count_left(self) -> int | None:
        steps = self._count_steps()
        if not steps:
            return steps
        return steps - self._progress.find_start().step

    def _count_steps(self) -> int | None:
        return self._progress.find_read().count_steps()

    def _close(self) -> None:
        if self._batches is not None:
            self._batches.close()
        self._batches = None
