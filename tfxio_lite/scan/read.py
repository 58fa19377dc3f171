"""The one read that every output is a view of: from a position, to ordered rows, to batches."""

import itertools
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from typing import NamedTuple, TypeAlias, TypeVar

from tfxio_lite.cores import available_threads
from tfxio_lite.errors import DataError
from tfxio_lite.index.sampling import sample_rows
from tfxio_lite.options import AUTOTUNE, ReadOptions
from tfxio_lite.pool import OrderedMap, Pool
from tfxio_lite.scan.arithmetic import UNBOUNDED, RowRange, divide_up
from tfxio_lite.scan.catalog import Catalog
from tfxio_lite.scan.driver import (
    DEFAULT_BYTES,
    DEFAULT_ROWS,
    Decode,
    Driver,
    ReplaceFailed,
    choose_most_rows,
)
from tfxio_lite.scan.geometry import Geometry, choose_geometries
from tfxio_lite.scan.last_steps import EpochSteps, RankSteps
from tfxio_lite.scan.mixture import Mixture, Scannable
from tfxio_lite.scan.orders import ORDERS, Order
from tfxio_lite.scan.released_orders import Released
from tfxio_lite.scan.row_reader import Chunks, RowReader
from tfxio_lite.scan.shares import Schedule, share_quotas
from tfxio_lite.scan.slots import Passes, read_steps
from tfxio_lite.scan.traced_chunks import TracedChunk
from tfxio_lite.storage.overlap import DOWNLOADS, REQUESTS, is_any_remote

T = TypeVar("T")
Geometries: TypeAlias = tuple[Geometry, ...] | Released

# docs/order.md states the bound on memory that these make.
_JOB_BYTES = 2**23
_QUEUED_BYTES = 2**28
_AHEAD_BYTES = 2**26  # for each thread after the second
_LEAST_AHEAD_BYTES = 2**25
_LEAST_BUDGET_BYTES = 2**24

_ENDLESS_EPOCHS = 2**32  # the numbers that an endless iteration has for its epochs


class Position(NamedTuple):
    """A place in a read.

    Attributes:
        seed: That of the shuffle. None is the one in the read's options.
        epoch: The number of the iteration, which holds `num_epochs` passes over the rows.
        step: How many of that iteration's batches come before.
        geometry: That of each source, if the position was saved. It holds for this iteration.
        cut_by: If it was saved before an epoch's last step, how many ranks had cut that step.
    """

    seed: int | None = None
    epoch: int = 0
    step: int = 0
    geometry: Geometries | None = None
    cut_by: int = 0

    def advance(self, steps: int) -> "Position":
        return self._replace(step=self.step + steps, cut_by=0) if steps else self

    def next_epoch(self) -> "Position":
        return Position(self.seed, self.epoch + 1)


def _count_threads(rows: Scannable, options: ReadOptions) -> tuple[int, int]:
    """Returns how many threads read, and how many decode. Both are 0 if the caller does it all."""
    decoders = options.parser_num_threads
    if decoders == AUTOTUNE:
        decoders = options.num_threads or available_threads()
    if options.reader_num_threads != AUTOTUNE:
        return options.reader_num_threads, decoders
    if decoders == 1:
        return 0, 0
    if options.num_threads or not is_any_remote(rows.files):
        return decoders, decoders
    # These mostly wait, so the cores do not bound them. A shuffle asks for small blocks.
    return max(decoders, REQUESTS if options.shuffle else DOWNLOADS), decoders


class Read:
    """Some rows, and the options that order them and cut them into steps. It has no position.

    Args:
        shares_steps: Whether the shards are ranks, which each take a part of every step, as in the
            Loader. Otherwise each shard has its own rows, and its batches run across epochs.
        keeps_runs: Whether shards of whole files have the sizes that they have in file order.
    """

    def __init__(
        self,
        rows: Scannable,
        options: ReadOptions,
        *,
        shares_steps: bool = False,
        keeps_runs: bool = False,
    ) -> None:
        self.keeps_runs = keeps_runs
        self.rows = rows
        self.options = options
        self.shares_steps = shares_steps
        self.is_mix = isinstance(rows, Mixture)
        self.has_threads = any(_count_threads(rows, options))
        self._evens_shards = options.drop_final_batch and options.num_shards > 1
        self.is_counted = shares_steps or self.is_mix or self._evens_shards
        self._geometry: tuple[Geometry, ...] | None = None

    def find_geometry(self) -> tuple[Geometry, ...]:
        """Returns the geometry of each source. For a shuffle, this builds their indexes."""
        if self._geometry is None:
            num_shards = 1 if self.shares_steps else self.options.num_shards
            self._geometry = choose_geometries(
                self.rows.parts, self.options, is_counted=self.is_counted, num_shards=num_shards
            )
        return self._geometry

    def count_steps(self) -> int | None:
        """Returns an iteration's steps, or None if it is endless. This counts the rows."""
        options = self.options
        if options.num_epochs is None:
            return None
        if self.shares_steps:
            return self.find_epoch_steps().num_steps * options.num_epochs
        if options.drop_final_batch:  # every shard stops where the smallest does
            rows = self.rows.count_rows(options.num_threads) // options.num_shards
            total = rows * options.num_epochs // options.batch_size
        else:
            rows = self._count_shard()
            total = divide_up(rows * options.num_epochs, options.batch_size)
        return max(total - options.start_batch, 0)

    def _count_shard(self) -> int:
        if isinstance(self.rows, Catalog) and self._spreads_files(None):
            ranges = self.rows.get_shard(self.options, spreads_files=True)
            return sum(map(self.rows.count_range, ranges))
        return sum(map(len, self._find_shares()))

    def _spreads_files(self, geometry: Geometry | None) -> bool:
        if self.keeps_runs or self.options.num_shards == 1:
            return False
        return (geometry or self.find_geometry()[0]).rule == "uncounted files"

    def find_epoch_steps(self) -> EpochSteps:
        """Returns the steps that ranks share in one pass. This counts the rows."""
        self.find_geometry()  # whose pass over the files also counts them
        options = self.options
        rows = self.rows.count_rows(options.num_threads)
        if options.drop_final_batch:
            rows -= rows % (options.batch_size * options.num_shards)
        return EpochSteps(rows, options.batch_size, options.num_shards)

    def _find_shares(self) -> list[range]:
        """Returns which of each source's rows in an epoch are this shard's."""
        options, rows = self.options, self.rows
        if isinstance(rows, Mixture):
            quotas = rows.find_quotas(options.num_threads)
            return share_quotas(quotas, options.shard_index, options.num_shards)
        counts = [each.stop for each in rows.list_files(options.num_threads)]
        ranges = rows.get_shard(options)
        start = sum(counts[: ranges[0].file]) + ranges[0].start if ranges else 0
        return [range(start, start + sum(map(rows.count_range, ranges)))]

    def cut_jobs(
        self, position: Position, readers: list[RowReader], driver: Driver[T], max_rows: int
    ) -> Iterator[TracedChunk]:
        """Yields the rest of an iteration, in jobs of one batch or more."""
        options = self.options
        if position.seed is not None:
            options = options._replace(shuffle_seed=position.seed)
        geometry = position.geometry or self.find_geometry()
        orders = self._make_orders(geometry, readers, options)
        # Whether the slots of a mix's sources rotate from step to step.
        rotates = (options.shuffle or self.shares_steps) and not isinstance(geometry, Released)
        first_epoch = get_first_epoch(options, position.epoch)
        step = options.start_batch + position.step
        if self.shares_steps:
            yield from self._cut_shared_steps(orders, position, driver, rotates=rotates)
            return
        if self._evens_shards and (steps := self.count_steps()) is not None:
            max_rows = min(max_rows, (steps - position.step) * options.batch_size)
        if self.is_mix or orders[0].needs_counts:
            chunks = self._read_counted_shard(orders, first_epoch, step, rotates=rotates)
        else:
            chunks = self._read_uncounted_shard(orders[0], first_epoch, step)
        with closing(chunks):
            yield from driver.cut_jobs(chunks, max_rows)

    def _make_orders(
        self, geometry: Geometries, readers: list[RowReader], options: ReadOptions
    ) -> list[Order]:
        quotas = self.rows.find_quotas(options.num_threads) if self.is_mix else []
        for reader, quota in zip(readers, quotas, strict=False):
            count, room = reader.catalog.count_rows(), options.shuffle_buffer_bytes // len(readers)
            if quota >= 2 * count and count * sample_rows(reader.catalog.index).row_bytes <= room:
                reader.hold_all()  # a small source that repeats is read only once
        if isinstance(geometry, Released):
            return geometry.make_orders(self.rows, readers, options)
        num_ranks = options.num_shards if self.shares_steps else 1
        return [
            ORDERS[each.rule](reader, each, options, part, num_ranks)
            for part, (each, reader) in enumerate(zip(geometry, readers, strict=True))
        ]

    def _open_sources(self, orders: list[Order], epoch: int, shares: list[range]) -> list[Passes]:
        quotas, firsts = self.rows.find_quotas(self.options.num_threads), self.rows.first_files
        return list(map(Passes, orders, itertools.repeat(epoch), quotas, shares, firsts))

    def _cut_shared_steps(
        self, orders: list[Order], position: Position, driver: Driver[T], *, rotates: bool
    ) -> Iterator[TracedChunk]:
        options, steps = self.options, self.find_epoch_steps()
        if not steps.num_steps:
            if options.num_epochs is None:
                raise DataError("there are too few rows for a batch, so endless epochs give none")
            return
        quotas = self.rows.find_quotas(options.num_threads)
        schedule = Schedule(quotas, options.batch_size * options.num_shards, 1)

        def read(epoch: int, first: int, rank: tuple[int, int]) -> Chunks:
            sources = self._open_sources(orders, epoch, list(map(range, quotas)))
            wanted = range(first, steps.num_unmerged)
            return read_steps(sources, schedule, wanted, rank, epoch if rotates else None)

        done, step = divmod(position.step, steps.num_steps)
        cut_by, is_released = position.cut_by, isinstance(position.geometry, Released)
        for epoch in self._list_epochs(get_first_epoch(options, position.epoch), done):
            rank = RankSteps(
                steps, options.shard_index, partial(read, epoch), is_released=is_released
            )
            yield from rank.cut_jobs(step, cut_by, driver.cut_jobs)
            step = cut_by = 0

    def _read_counted_shard(
        self, orders: list[Order], first_epoch: int, step: int, *, rotates: bool
    ) -> Chunks:
        shares = self._find_shares()
        if not any(shares):
            self._refuse_if_endless()
            return
        sizes = list(map(len, shares))
        schedule = Schedule(sizes, self.options.batch_size, self.options.num_epochs)
        steps = range(step, UNBOUNDED if schedule.num_batches is None else schedule.num_batches)
        sources = self._open_sources(orders, first_epoch, shares)
        yield from read_steps(sources, schedule, steps, (0, 1), first_epoch if rotates else None)

    def _read_uncounted_shard(self, order: Order, first_epoch: int, step: int) -> Chunks:
        spreads_files = self._spreads_files(order.geometry)
        ranges = order.catalog.get_shard(self.options, spreads_files=spreads_files)
        skip, done = step * self.options.batch_size, 0
        rest, skipped = order.skip_rows(ranges, skip)
        if skipped and not rest:
            done, skip = divmod(skip, skipped)
        elif self.options.num_epochs != 1 and not _read_first_chunk(order.catalog, ranges):
            self._refuse_if_endless()
            return
        if self.options.num_epochs is None or done < self.options.num_epochs:
            yield from order.read_epochs(ranges, self._list_epochs(first_epoch, done), skip)

    def _list_epochs(self, first_epoch: int, done: int) -> Iterable[int]:
        return range(first_epoch + done, first_epoch + (self.options.num_epochs or UNBOUNDED))

    def _refuse_if_endless(self) -> None:
        if self.options.num_epochs is None:
            shard = f" in shard {self.options.shard_index}" if self.options.num_shards > 1 else ""
            raise DataError(
                f"there are no rows{shard}, so endless epochs would never give a batch",
                file=self.rows.files[0].path if len(self.rows.files) == 1 else None,
            )


class Scanner:
    """Runs the iterations of a read, one at a time. Its threads and held rows last between them.

    Attributes:
        reading_seconds: How long the consumer has waited for rows, and not for decoding.
    """

    def __init__(self, read: Read) -> None:
        self.read = read
        self.reading_seconds = 0.0
        readers, decoders = _count_threads(read.rows, read.options)
        self.pool = Pool(readers, decoders)
        budget = max(4 * read.options.shuffle_buffer_bytes, _LEAST_BUDGET_BYTES)
        self._queued_bytes = min(_QUEUED_BYTES, budget)
        # Each job holds the GIL for a moment, which matters more the more threads there are.
        self._job_bytes = min(_JOB_BYTES, budget // 8) * (2 if decoders > 2 else 1)
        ahead_bytes = max(_AHEAD_BYTES * (max(readers, decoders) - 2), _LEAST_AHEAD_BYTES)
        ahead_bytes = min(ahead_bytes, budget)
        count = len(read.rows.parts)
        self._readers = [
            RowReader(part, self.pool.readers, divide_up(readers, count), ahead_bytes // count)
            for part in read.rows.parts
        ]

    def scan(
        self,
        position: Position,
        decode: Decode[T] | None,
        max_rows: int = UNBOUNDED,
        replace_failed: ReplaceFailed[T] | None = None,
    ) -> Generator[list[T], None, None]:
        """Yields the rest of an iteration, the batches of each job together.

        Unless that ends normally, it closes the pool, which stops all reading ahead.
        """
        options, decoders = self.read.options, self.pool.decoders
        driver = Driver(
            self.read.rows.decoder,
            options.batch_size,
            drop_final_batch=options.drop_final_batch,
            decode_chunk=decode,
            replace_failed=replace_failed,
            job_bytes=self._job_bytes if decoders.size else Driver.job_bytes,
        )
        results = OrderedMap(
            decoders,
            driver.decode,
            self.read.cut_jobs(position, self._readers, driver, max_rows),
            width=decoders.size,
            most_items=3 * decoders.size // 2 + 1,
            most_bytes=self._queued_bytes,
            weigh=partial(driver.weigh, unknown=self._queued_bytes // 2),
        )
        waited = self.reading_seconds
        try:
            for batches in driver.hand_out(results):
                self.reading_seconds = waited + results.reading_seconds
                yield batches
        except BaseException:
            self.pool.close()
            raise


def scan_jobs(
    read: Read,
    position: Position,
    decode: Decode[T] | None,
    max_rows: int = UNBOUNDED,
    replace_failed: ReplaceFailed[T] | None = None,
) -> Generator[list[T], None, None]:
    """Like `Scanner.scan`, on threads that end with the iteration."""
    scanner = Scanner(read)
    with closing(scanner.pool):
        yield from scanner.scan(position, decode, max_rows, replace_failed)


def scan(
    rows: Scannable,
    options: ReadOptions,
    decode: Decode[T] | None = None,
    max_rows: int | None = None,
) -> Generator[T, None, None]:
    """Yields the batches of a read's first iteration.

    Args:
        decode: Makes the batches of a job. By default they are RecordBatches.
        max_rows: The read ends after this many rows.
    """
    limit = UNBOUNDED if max_rows is None else max_rows
    with closing(scan_jobs(Read(rows, options), Position(), decode, limit)) as jobs:
        yield from take_each(jobs)


def take_each(jobs: Iterable[list[T]]) -> Iterator[T]:
    """Yields the batches of jobs, so that each is freed as soon as the caller drops it."""
    for batches in jobs:
        batches.reverse()
        while batches:
            yield batches.pop()


def get_first_epoch(options: ReadOptions, iteration: int) -> int:
    """Returns the first epoch of an iteration, so that no two iterations share one."""
    return iteration * (options.num_epochs or _ENDLESS_EPOCHS)


def choose_batch_size(rows: Scannable) -> int:
    """Returns a size for a pass whose caller names none: fewer rows if they are large or wide."""
    sizes = []
    for part in rows.parts:
        chunk = _read_first_chunk(part, map(RowRange, range(len(part.files))))
        fitting = int(DEFAULT_BYTES / max(chunk.row_bytes, 1)) if chunk else DEFAULT_ROWS
        sizes.append(max(min(fitting, choose_most_rows(part.decoder.schema)), 1))
    return min(sizes)


def _read_first_chunk(catalog: Catalog, ranges: Iterable[RowRange]) -> TracedChunk | None:
    return next((chunk for rows in ranges for chunk in catalog.read(rows) if len(chunk)), None)
