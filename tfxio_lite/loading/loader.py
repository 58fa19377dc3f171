"""The Loader: the position in the order, and the batches that it hands to a trainer."""

from __future__ import annotations

import time
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from typing import Any

from tfxio_lite.frameworks.delivery import make_delivery
from tfxio_lite.frameworks.lightning import BatchSampler, Sampler, TrainerSteps, find_resumed_steps
from tfxio_lite.frameworks.ranks import find_rank
from tfxio_lite.frameworks.seeds import draw_seed
from tfxio_lite.options import AnyOptions, ReadOptions, check_integer, check_options
from tfxio_lite.scan.mixture import Scannable
from tfxio_lite.scan.position import Progress, RowsIdentity
from tfxio_lite.scan.read import Position, Read, Scanner
from tfxio_lite.tensors.labels import Labels, TensorBatch
from tfxio_lite.tensors.plan import Delivery, TensorPlan

# Ranks must agree on the seed, and each may have seeded its framework differently.
_SEED_OF_SEVERAL_RANKS = 0


class _RankRead:
    """Gives the read of this process's rank. A process group may start at any time."""

    def __init__(self, rows: Scannable, options: ReadOptions, has_own_rank: bool) -> None:
        self._rows = rows
        self._options = options
        self._has_own_rank = has_own_rank
        self._drawn_seed = draw_seed() if options.shuffle_seed is None and options.shuffle else 0
        self._read: Read | None = None

    def __call__(self) -> Read:
        options = self._options
        if not self._has_own_rank and (rank := find_rank()):
            options = options._replace(shard_index=rank.number, num_shards=rank.size)
        seed = self._drawn_seed if options.num_shards == 1 else _SEED_OF_SEVERAL_RANKS
        options = options._replace(shuffle_seed=seed, start_batch=0)
        if self._read is None or self._read.options != options:
            self._read = Read(self._rows, options, shares_steps=True)
        return self._read


class Loader:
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
        if options is None:
            keywords = {"shuffle": True, **keywords}
        self._options = check_options(options, keywords)
        has_own_rank = self._options.num_shards > 1 or "num_shards" in keywords
        find_read = _RankRead(rows, self._options, has_own_rank)
        self._plan = plan
        self._labels = Labels(self._options, plan.specs)
        self._deliver = make_delivery(framework, device, plan, find_read)
        seed = self._options.shuffle_seed if self._options.shuffle else 0
        first = Position(seed, 0, self._options.start_batch)
        self._progress = Progress(find_read, identity, first)
        self._idle: Scanner | None = None  # that of the last epoch, if that came to its end
        self._trainer_epoch: int | None = None  # the last epoch that Lightning named, in its count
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
        if (steps := self._progress.find_read().count_steps()) is None:
            raise TypeError("a Loader with num_epochs=None has no length")
        return steps

    def __iter__(self) -> Iterator[TensorBatch]:
        """Yields the next epoch, or the rest of a loaded one. It starts at the first `next`."""
        return self._iterate(self._deliver)

    def _iterate(self, deliver: Delivery) -> Generator[TensorBatch, None, None]:
        progress = self._progress
        progress.find_next()  # refuses a loaded state that does not fit the ranks of today
        if progress.loaded is not None and (steps := find_resumed_steps()):
            progress.loaded = None
            self._align_with_trainer(steps)
            if steps.is_over:  # Lightning asks for one more batch all the same
                return
        start, read = progress.find_next(), progress.find_read()
        scanner, self._idle = self._idle, None
        if scanner is None or scanner.read is not read or scanner.pool.is_forked:
            scanner = Scanner(read)
        reading_before = self._reading_seconds - scanner.reading_seconds
        asked = time.perf_counter()
        jobs = scanner.scan(start, self._plan.after(read.rows.decoder.decode_natively))
        with closing(jobs), closing(deliver(jobs)) as tensors:
            for batch in progress.follow(start, map(self._labels.split, tensors), moves_on=True):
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
        epoch = check_integer("epoch", epoch, 0)
        start = self._progress.next
        self._progress.move_to(start if epoch == start.epoch else Position(start.seed, epoch))

    @property
    def batch_sampler(self) -> BatchSampler:
        """How Lightning's Trainer sets each epoch's number. In your own loop, call `set_epoch`."""
        return BatchSampler(Sampler(self._follow_trainer), self._options.batch_size)

    def state_dict(self) -> dict[str, Any]:
        """Returns the position after the last batch handed out.

        Returns:
            A small dict that JSON can hold. It is the same on every rank, so one of them can save
            it for all.

        Example:
            torch.save({"model": model.state_dict(), "data": loader.state_dict()}, path)
        """
        return self._progress.save(self._progress.reached)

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

        return make_keras_input(self._progress, self._plan, self._labels, self._iterate)

    def tf_dataset(self) -> Any:
        """Returns a tf.data.Dataset whose every iteration is this Loader's next one.

        tf.data prefetches, and does not tell what the trainer has taken. So from an iteration's
        first batch on, `state_dict()` is the start of the epoch after it: save that between epochs.
        Within an epoch, save the iterator with `tf.train.Checkpoint`. `stats()` does not count it.

        Call this after `load_state_dict`. The cardinality is that of a whole epoch.

        Example:
            dataset = loader.tf_dataset()
            for epoch in range(3):
                for batch in dataset: ...
        """
        from tfxio_lite.frameworks.tensorflow.epochs import make_epoch_dataset

        return make_epoch_dataset(self._progress, self._plan, self._labels)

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

    def _follow_trainer(self, epoch: int) -> None:
        """Moves to the epoch that Lightning names, unless the Loader's own count is better.

        From a checkpoint at an epoch's end, Lightning loads the Loader's state only if it has
        `max_steps`, and then its own count may skip an epoch. So a loaded state wins over that
        count, and later epochs follow on from the state.
        """
        if self._options.num_epochs is None and self._num_batches:
            return  # without a length, Lightning takes the first batch before it names the epoch
        if self._progress.loaded is None and epoch - 1 != self._trainer_epoch:
            self.set_epoch(epoch)
        self._trainer_epoch = epoch

    def _align_with_trainer(self, done: TrainerSteps) -> None:
        """Moves a position from Lightning's checkpoint to where its Trainer goes on."""
        start = self._progress.next
        if start.step and (done.is_over or not done.steps):  # the saved epoch has ended
            self._progress.move_to(start.next_epoch())
        elif self._options.num_epochs is None and start.step == done.steps + 1:
            self._progress.move_to(start._replace(step=done.steps))  # it had taken a batch ahead
