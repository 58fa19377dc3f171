"""A Loader as the input of a Keras model. This loads no backend but the one that Keras uses.

TensorFlow gets a tf.data.Dataset: from a PyDataset it would guess shapes by the first two batches,
and ask for more on threads of its own. The other backends get a PyDataset.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from tfxio_lite._native import _core
from tfxio_lite.errors import SchemaError, quote, require
from tfxio_lite.frameworks.keras_loops import OLDEST_KERAS, follow_keras
from tfxio_lite.frameworks.meter import TrainerInput
from tfxio_lite.frameworks.ranks import find_world
from tfxio_lite.scan.read import Position, take_each
from tfxio_lite.tensors.labels import Labels, TensorBatch
from tfxio_lite.tensors.plan import Delivery, TensorPlan
from tfxio_lite.tensors.values import Spec, Tensors

if TYPE_CHECKING:
    import keras
else:
    keras = require("keras", "keras")

# Yields a Loader's batches from a position to its iteration's end, as a delivery makes them.
ReadBatches: TypeAlias = Callable[[Delivery, Position], Iterator[TensorBatch]]


def make_keras_input(
    source: TrainerInput, plan: TensorPlan, labels: Labels, read: ReadBatches
) -> Any:
    """Returns what `fit`, `evaluate` and `predict` take on the backend in use."""
    if not follow_keras():
        raise ImportError(
            f"a Loader cannot follow the epochs of Keras {keras.__version__}; "
            f"pip install 'keras>={OLDEST_KERAS},<4'"
        )
    _check_distribution()
    backend = keras.backend.backend()
    if backend == "tensorflow":
        from tfxio_lite.frameworks.tensorflow.epochs import make_epoch_dataset

        return make_epoch_dataset(source, plan, labels, may_resume=True)
    _check_tensors(plan.specs, backend)
    return _Batches(source, plan, read)


def _check_distribution() -> None:
    distribution, world = keras.distribution.distribution(), find_world()
    if world and world.process.size > 1 and getattr(distribution, "auto_shard_dataset", False):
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
    """Gives a Loader's batches in turn, whatever indices Keras asks for: it shuffles them."""

    def __init__(self, source: TrainerInput, plan: TensorPlan, read: ReadBatches) -> None:
        super().__init__()
        self.source = source
        self._plan = plan
        self._read = read
        self._batches: Iterator[TensorBatch] = iter(())
        self._left: int | None = 0  # of `_batches`; None if they are endless
        self._is_in_keras = False
        self._has_started_over = False  # until the first batch after that

    def copy_for_keras(self) -> _Batches:
        copy = _Batches(self.source, self._plan, self._read)
        copy._is_in_keras = True
        return copy

    def start_over(self, start: Position) -> None:
        steps = self._count_steps()
        self._left = None if steps is None else steps - start.step
        self._has_started_over = True
        self._batches = self._read(self._deliver, start)
        if self._is_in_keras:
            self.source.progress.next = start.next_epoch()
        else:
            self._batches = self.source.progress.follow(start, self._batches, moves_on=True)

    def __len__(self) -> int:
        if (steps := self._count_steps()) is None:
            raise TypeError("a Loader with num_epochs=None has no length")
        return steps

    @property
    def num_batches(self) -> int | None:
        """How many indices Keras asks for. A resumed epoch has fewer."""
        return self._left if self._has_started_over else self._count_steps()

    def __iter__(self) -> Iterator[TensorBatch]:
        progress = self.source.progress
        start = progress.find_start()
        yield from progress.follow(start, self._read(self._deliver, start), moves_on=True)

    def __getitem__(self, index: int) -> TensorBatch:
        steps = self._count_steps()
        if steps is not None and index >= steps:
            raise IndexError(f"there are {steps} batches, so none has the index {index}")
        if index == 0 and not self._is_in_keras and steps != 1:  # a look, unless index 1 follows
            self._left = 0
            return next(iter(self))
        if self._left == 0:
            self.start_over(self.source.progress.find_start())
            if index == 1 and not self._is_in_keras and self._left != 1:
                self._take()
        return self._take()

    def _take(self) -> TensorBatch:
        self._has_started_over = False
        batch = next(self._batches)
        if self._left is not None:
            self._left -= 1
            if not self._left:
                next(self._batches, None)  # which ends the iteration
        return batch

    def _deliver(self, jobs: Iterable[list[_core.Packet]]) -> Generator[Tensors, None, None]:
        for packet in take_each(jobs):
            tensors = self._plan.assembler.assemble(packet.to_arrays())
            yield {name: _adapt_to_backend(name, array) for name, array in tensors.items()}

    def _count_steps(self) -> int | None:
        return self.source.progress.find_read().count_steps()
