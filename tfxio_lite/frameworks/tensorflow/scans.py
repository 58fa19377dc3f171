"""The scans behind a dataset: what an iterator's state means, and how they go on past bad data.

A checkpoint has room for five integers (`feeding.State`), so its identity is a digest. Before the
first batch that is an early one, which needs no index. Identities of earlier releases are positive.

A batch that cannot be made is still an element: a packet that raises when it is unpacked. So the
position moves on, the cardinality holds, and `ignore_errors()` drops just that element.
"""

from collections.abc import Callable
from contextlib import closing, suppress
from typing import NamedTuple

from tfxio_lite._native import _core
from tfxio_lite.errors import DataError
from tfxio_lite.frameworks.meter import UNKNOWN_POSITION
from tfxio_lite.frameworks.packed_identity import (
    Identity,
    check_identity,
    check_released,
    pack_identity,
    pack_released,
)
from tfxio_lite.frameworks.tensorflow.feeding import Jobs, State, make_failed_packet
from tfxio_lite.frameworks.tensorflow.kernel import tf
from tfxio_lite.scan.geometry import Geometry
from tfxio_lite.scan.mixture import Scannable
from tfxio_lite.scan.position import Progress
from tfxio_lite.scan.read import Geometries, Position, Read, scan_jobs
from tfxio_lite.scan.released_orders import Released
from tfxio_lite.tensors.plan import TensorPlan

# A Loader's iteration holds its epoch and its first step, so a checkpoint needs nothing else.
_MOST_STEPS = 2**36
_EARLY = 2**62  # the bit that an early identity lacks


class _Uncounted(NamedTuple):
    """The `Consumer` of an iteration whose iterator is out of our reach."""

    progress: Progress
    read: _core.Read
    is_running: bool = False  # so that any other consumer takes over

    def find_reached(self) -> Position:
        if not self.read.is_closed:
            raise ValueError(UNKNOWN_POSITION)
        return self.progress.next


class Scans:
    """The iterations of one dataset; see `feeding.Scans`.

    Args:
        progress: The position of the dataset, or of its Loader.
        plan: Makes the tensors.
        skip_damage: Returns the same rows as `on_corrupt="skip"` gives them, or None if it cannot.
    """

    def __init__(
        self,
        progress: Progress,
        plan: TensorPlan,
        cardinality: int,
        skip_damage: Callable[[], Scannable | None],
    ) -> None:
        self._progress = progress
        self._read = progress.find_read()
        self._plan = plan
        self._skip_damage = skip_damage
        self.cardinality = cardinality
        self.has_threads = self._read.has_threads
        self._steps_per_epoch = _MOST_STEPS if self._read.shares_steps else 1
        self._early_data: dict[str, object] | None = None
        self._begun: Position | None = None  # the latest iteration's start

    def get_next(self) -> tuple[int, int]:
        progress = self._progress
        start = progress.find_start() if self._read.shares_steps else progress.find_next()
        if start.step and self.cardinality >= 0:
            raise ValueError(
                "this dataset promises whole epochs, but the Loader is now within one; "
                "call tf_dataset() after load_state_dict(), or use keras()"
            )
        return start.seed or 0, start.epoch * self._steps_per_epoch + start.step

    def identify(self, iteration: int) -> int:
        return ~(pack_identity(self._describe_early(iteration // self._steps_per_epoch)) - _EARLY)

    def begin(self, state: State, read: _core.Read, *, is_new: bool) -> tuple[int, Jobs]:
        epoch, step = divmod(state.iteration, self._steps_per_epoch)
        # A loaded state has its own geometry, until its epoch ends.
        known = (self._progress.next, self._begun or Position())
        geometry = next((at.geometry for at in known if at.epoch == epoch and at.geometry), None)
        start = Position(state.seed, epoch, step + state.batch, geometry)
        # A checkpoint has no `cut_by` either, so a known position at this place gives it.
        start = next((at for at in known if at._replace(cut_by=0) == start), start)
        if not is_new:
            start = start._replace(geometry=self._check(state.identity, start))
        self._begun = start
        progress = self._progress
        if not (is_new and progress.has_running_consumer):
            progress.commit(start)
        if self._read.shares_steps and not progress.has_running_consumer:
            progress.consumer = _Uncounted(progress, read)
        # After a restore, later iterations go on as they would have in the first process.
        progress.next = start.next_epoch()
        identity = self.identify(state.iteration)
        with suppress(Exception):  # the scan meets the same fault, and reports it
            identity = self._identify_fully(start)
        return identity, self._scan(start, state.batch)

    def _describe(self, epoch: int, data: dict[str, object], geometry: object) -> Identity:
        options, read = self._progress.states.describe_options(epoch), self._read.options
        shard = options["drop_final_batch"], read.num_shards, read.shard_index
        shuffle = options["shuffle"], options["num_epochs"], geometry
        return {
            "the files": data.get("files"),
            "the format or its options": data.get("format"),
            "the filters, splits or mix weights": data.get("kept"),
            "batch_size or start_batch": [read.batch_size, read.start_batch],
            "the shard (num_shards, shard_index, drop_final_batch, ranks or workers)": shard,
            "the shuffle (its buffer, or num_epochs)": shuffle,
        }

    def _describe_early(self, epoch: int) -> Identity:
        if self._early_data is None:
            self._early_data = {}
            with suppress(Exception):  # the scan meets the same fault, and reports it
                self._early_data = self._progress.states.identity.describe(
                    must_test_all=self._read.shares_steps,
                    num_threads=self._read.options.num_threads,
                )
        return self._describe(epoch, self._early_data, None)

    def _describe_fully(self, epoch: int, geometry: tuple[Geometry, ...]) -> Identity:
        data = self._progress.states.describe_data(geometry[0].rule)
        return self._describe(epoch, data, list(map(tuple, geometry)))

    def _identify_fully(self, start: Position) -> int:
        if isinstance(start.geometry, Released):
            return pack_released(start.geometry, self._read.options)
        geometry = start.geometry or self._read.find_geometry()
        return ~pack_identity(self._describe_fully(start.epoch, geometry))

    def _check(self, identity: int, start: Position) -> Geometries | None:
        """Returns the geometry of a restored position. Raises a ValueError if its rows differ."""
        if identity < 0 and ~identity < _EARLY:
            check_identity(~identity + _EARLY, self._describe_early(start.epoch))
            return start.geometry
        if start.geometry and identity == self._identify_fully(start):
            return start.geometry
        if identity > 0:
            return check_released(identity, self._progress, start.epoch)
        check_identity(~identity, self._describe_fully(start.epoch, self._read.find_geometry()))
        return None

    def _scan(self, start: Position, batch: int) -> Jobs:
        """Yields the packets. Damage that stops the scan costs one batch, and is then skipped.

        If it cannot be skipped, the iteration ends. A known cardinality is made up with failures.
        """
        read: Read | None = self._read
        first_batch = batch
        while read is not None:
            position = start.advance(batch - first_batch)
            try:
                decode = self._plan.after(read.rows.decoder.decode_natively)
                jobs = scan_jobs(read, position, decode, replace_failed=make_failed_packet)
                with closing(jobs):
                    for packets in jobs:
                        batch += len(packets)
                        yield packets
                if read is self._read:
                    return
                break
            except DataError as error:
                read = self._skip_from(batch) if read is self._read else None
                if read is None and self.cardinality == tf.data.INFINITE_CARDINALITY:
                    raise  # an endless dataset may not end
                if batch == self.cardinality:
                    raise  # and no dataset may have more elements than it promised
                failure = error.with_traceback(None)
            batch += 1
            yield [make_failed_packet(failure)]
        for _ in range(batch, self.cardinality):  # the batches that were promised, and are lost
            yield [make_failed_packet(failure)]

    def _skip_from(self, batch: int) -> Read | None:
        """Returns the read without damaged records, if its first batches are those handed out."""
        with suppress(DataError):  # the index met the damage, so this scan has given no batch
            if batch and self._read.find_geometry()[0].rule in ("blocks", "files"):
                return None  # one row fewer would move rows from stream to stream
        rows = self._skip_damage()
        if rows is None:
            return None
        return Read(rows, self._read.options, keeps_runs=self._read.keeps_runs)
