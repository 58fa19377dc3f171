"""The Loader, which hands a trainer the batches of each epoch, as tensors of its framework."""

from __future__ import annotations

import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing
from functools import partial
from typing import Any

from tfxio_lite._native import _core
from tfxio_lite.errors import describe_unknown
from tfxio_lite.frameworks.agreement import make_progress
from tfxio_lite.frameworks.meter import TrainerInput
from tfxio_lite.frameworks.samplers import LikeDataLoader
from tfxio_lite.options import AnyOptions, check_integer, check_options
from tfxio_lite.scan.mixture import Scannable
from tfxio_lite.scan.read import Position, Read, Scanner, take_each
from tfxio_lite.scan.states import RowsIdentity
from tfxio_lite.tensors.labels import Labels, TensorBatch
from tfxio_lite.tensors.plan import Delivery, TensorPlan
from tfxio_lite.tensors.values import Assembler, Tensors


class Loader(LikeDataLoader):
    """Batches for a trainer. Each iteration is the next epoch. `FileTFXIO.Loader` makes one.

    It has its own threads, and is to be used from one thread.

    Example:
        loader = io.Loader(batch_size=256, framework="torch", label_key="tips")
        for epoch in range(3):
            for features, label in loader: ...
    """

    def __init__(
        self,
        rows: Scannable,
        plan: TensorPlan,
        identity: RowsIdentity,
        options: AnyOptions | None,
        keywords: Mapping[str, object],
        framework: str,
        device: object,
    ) -> None:
        shuffles_by_default = {"shuffle": True} if options is None else {}
        checked = check_options(options, {**shuffles_by_default, **keywords})
        has_own_rank = checked.num_shards > 1 or "num_shards" in keywords
        self._progress = make_progress(
            rows, checked, identity, framework, has_own_rank=has_own_rank
        )
        self._plan = plan
        self._labels = Labels(checked, plan.specs)
        self._deliver = _make_delivery(framework, device, plan, self._progress.find_read)
        shuffles_unasked = checked.shuffle and "shuffle" not in keywords
        self._input = TrainerInput(self._progress, shuffles_unasked=shuffles_unasked)
        super().__init__(self._input, checked.batch_size)
        self._idle: Scanner | None = None  # that of the last epoch, if that came to its end
        self._reading_seconds = 0.0
        self._wait_seconds = 0.0
        self._num_batches = 0

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_idle": None}

    def __len__(self) -> int:
        """Returns the steps of a whole epoch, which every rank has. This counts the rows.

        Raises:
            TypeError: If `num_epochs` is None.
        """
        return len(self.batch_sampler)

    def __iter__(self) -> Iterator[TensorBatch]:
        """Yields the next epoch, or the rest of a loaded one. Taking one batch moves nothing."""
        start = self._progress.find_next()
        with closing(self._read(self._deliver, start)) as batches:
            yield from self._progress.follow(start, batches, moves_on=True)

    def _read(self, deliver: Delivery, start: Position) -> Generator[TensorBatch, None, None]:
        """Yields an iteration's batches from a position on, and times the wait for each."""
        read = self._progress.find_read()
        scanner, self._idle = self._idle, None
        if scanner is None or scanner.read is not read or scanner.pool.is_forked:
            scanner = Scanner(read)
        reading_before = self._reading_seconds - scanner.reading_seconds
        asked = time.perf_counter()
        jobs = scanner.scan(start, self._plan.after(read.rows.decoder.decode_natively))
        with closing(jobs), closing(deliver(jobs)) as tensors:
            for batch in map(self._labels.split, tensors):
                self._num_batches += 1
                self._wait_seconds += time.perf_counter() - asked
                self._reading_seconds = reading_before + scanner.reading_seconds
                yield batch
                asked = time.perf_counter()
        self._wait_seconds += time.perf_counter() - asked
        self._idle = scanner

    def set_epoch(self, epoch: int) -> None:
        """Chooses the next iteration's epoch. A loaded position in that same epoch is kept.

        Args:
            epoch: Its number, from 0.

        Raises:
            TypeError: If `epoch` is not an integer.
            ValueError: If it is negative.

        Example:
            for epoch in range(first_epoch, 10):
                loader.set_epoch(epoch)
                for batch in loader: ...
        """
        self._progress.set_epoch(check_integer("epoch", epoch, 0))

    def state_dict(self) -> dict[str, Any]:
        """Returns the position after the last batch handed out.

        Returns:
            A small dict that JSON can hold. It is the same on every rank, so one of them can save
            it for all.

        Raises:
            ValueError: Within an epoch of `tf_dataset()`, if a later transformation hides
                what has been taken.

        Example:
            torch.save({"model": model.state_dict(), "data": loader.state_dict()}, path)
        """
        return self._progress.save(self._progress.find_reached())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next iteration go on from a saved position. Later ones are whole epochs.

        Args:
            state: From `state_dict`, on any number of ranks with the same global batch size. A
                Loader without a `shuffle_seed` takes the state's.

        Raises:
            ValueError: If the state is of other rows or steps. It says what differs.

        Example:
            loader.load_state_dict(torch.load(path)["data"])
        """
        self._progress.load(state)

    def keras(self) -> Any:
        """Returns the input of `fit`, `evaluate` or `predict`, on any backend of Keras 3.

        Each epoch of Keras is this Loader's next one. Keras makes and places the tensors itself, so
        `framework` and `device` play no part. On TensorFlow it is a dataset as from `tf_dataset`.

        Raises:
            SchemaError: If a tensor is ragged, sparse or of strings, on another backend.

        Example:
            model.fit(io.Loader(batch_size=256, label_key="tips").keras(), epochs=3)
        """
        from tfxio_lite.frameworks.keras import make_keras_input

        return make_keras_input(self._input, self._plan, self._labels, self._read)

    def tf_dataset(self) -> Any:
        """Returns a tf.data.Dataset whose every iteration is this Loader's next one.

        Call this after `load_state_dict`. The cardinality is that of a whole epoch. `stats()` does
        not count its batches.

        Example:
            dataset = loader.tf_dataset()
            for epoch in range(3):
                for batch in dataset: ...
        """
        from tfxio_lite.frameworks.tensorflow.epochs import make_epoch_dataset

        return make_epoch_dataset(self._input, self._plan, self._labels)

    def stats(self) -> dict[str, float]:
        """Returns how long the trainer has waited for batches, over all epochs, and on what.

        Returns:
            `batches` handed out, and `wait_seconds`, which is the sum of `reading_seconds` (to
            fetch, inflate, filter and shuffle rows) and `decoding_seconds` (to make tensors).

        Example:
            print(f"waited {loader.stats()['wait_seconds']:.1f} s for data")
        """
        reading = min(self._reading_seconds, self._wait_seconds)
        return {
            "batches": self._num_batches,
            "wait_seconds": self._wait_seconds,
            "reading_seconds": reading,
            "decoding_seconds": self._wait_seconds - reading,
        }


def _make_delivery(
    framework: str, device: object, plan: TensorPlan, find_read: Callable[[], Read]
) -> Delivery:
    """Returns what gives each packet's tensors in a framework, on a device."""
    if framework == "jax":
        from tfxio_lite.frameworks.jax import JaxDelivery

        return JaxDelivery(plan, device, find_read)
    if framework == "torch":
        from tfxio_lite.frameworks.torch import devices

        return devices.make_delivery(device, plan.assembler)
    if framework != "numpy":
        raise ValueError(describe_unknown("framework", framework, ["numpy", "torch", "jax"]))
    if device is not None:
        raise ValueError('NumPy has no devices; pass framework="torch" or "jax"')
    return partial(_deliver_arrays, plan.assembler)


def _deliver_arrays(
    assembler: Assembler, jobs: Iterable[list[_core.Packet]]
) -> Generator[Tensors, None, None]:
    return (assembler.assemble(packet.to_arrays()) for packet in take_each(jobs))
