"""How ranks share an epoch whose last step has fewer rows than there are ranks.

Some would get an empty batch, whose mean is NaN. So each rank cuts its rows of the last two steps
into halves: 33 rows on 4 ranks of 8 give one rank 5 and 4 rows, and the others 4 and 4. At one row
a batch, the two steps become one. A saved position counts steps as if none were merged.
"""

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import NamedTuple

import numpy as np

from tfxio_lite.encoding.columns import Int64s
from tfxio_lite.scan.arithmetic import UNBOUNDED, divide_up
from tfxio_lite.scan.driver import OneBatch
from tfxio_lite.scan.row_reader import Chunks
from tfxio_lite.scan.traced_chunks import NO_ROWS, Cursor, TracedChunk


class EpochSteps(NamedTuple):
    """The steps of one pass over some rows, which are only those that are not dropped."""

    num_rows: int
    batch_size: int
    num_ranks: int

    @property
    def num_unmerged(self) -> int:
        """How many steps there are, if none is merged."""
        return divide_up(self.num_rows, self.batch_size * self.num_ranks)

    @property
    def is_recut(self) -> bool:
        return 0 < self.num_rows % (self.batch_size * self.num_ranks) < self.num_ranks

    @property
    def is_merged(self) -> bool:
        return self.is_recut and self.batch_size == 1 and self.num_unmerged > 1

    @property
    def num_steps(self) -> int:
        return self.num_unmerged - self.is_merged

    def is_last(self, step: int) -> bool:
        """Returns whether a saved step is an epoch's last, and not its only one."""
        return self.num_unmerged > 1 and step % self.num_unmerged == self.num_unmerged - 1

    def to_saved(self, step: int) -> int:
        return step + step // self.num_steps if self.is_merged else step

    def from_saved(self, step: int) -> int:
        return step - (step + 1) // self.num_unmerged if self.is_merged else step

    def on_ranks(self, num_ranks: int) -> "EpochSteps":
        """Returns the same steps, as another number of ranks shares them."""
        return EpochSteps(self.num_rows, self.batch_size * self.num_ranks // num_ranks, num_ranks)

    def list_last_rows(self) -> list[Int64s]:
        """Returns each rank's rows of the last step, as places in the last two steps."""
        size = self.batch_size * self.num_ranks
        edges = np.arange(self.num_ranks + 1) * (self.num_rows % size) // self.num_ranks
        last = np.split(size + np.arange(edges[-1]), edges[1:-1])
        if not self.is_recut:
            return last
        both = map(np.append, np.arange(size).reshape(self.num_ranks, -1), last)
        return [rows[divide_up(len(rows), 2) :] for rows in both]


class RankSteps(NamedTuple):
    """One rank's batches of an epoch.

    Attributes:
        read: Takes a step, and a rank's number and their count. Yields its rows from there on.
        is_released: Whether the position is from a release that gave empty batches. It still does.
    """

    steps: EpochSteps
    number: int
    read: Callable[[int, tuple[int, int]], Chunks]
    is_released: bool

    def cut_jobs(
        self, step: int, cut_by: int, cut: Callable[[Iterator[TracedChunk]], Iterator[TracedChunk]]
    ) -> Iterator[TracedChunk]:
        """Yields the jobs from a `Position` on. `cut` makes those of whole batches."""
        steps = self.steps
        if steps.is_last(steps.to_saved(step)) or cut_by:
            earlier = steps.on_ranks(cut_by or (1 if self.is_released else steps.num_ranks))
            if steps.is_recut or earlier.is_recut:
                yield self._read_last_step(earlier)
                return
        with closing(self.read(step, (self.number, steps.num_ranks))) as rows:
            if not steps.is_recut:
                yield from cut(rows)
                return
            if steps.num_unmerged == 1:
                self._refuse(steps.num_rows)
            cursor = Cursor(rows)
            yield from cut(cursor.iterate(max(steps.num_unmerged - 2 - step, 0) * steps.batch_size))
            last = TracedChunk.concat([*cursor.iterate(UNBOUNDED)] or [NO_ROWS])
        if steps.is_merged or steps.num_unmerged == 1:
            yield OneBatch(last.chunk, last.origins, last.row_bytes, last.draws)
        else:
            half = steps.batch_size if self.is_released else divide_up(len(last), 2)
            yield last.slice(0, half)
            yield last.slice(half, len(last)) if half < len(last) else NO_ROWS

    def _read_last_step(self, earlier: EpochSteps) -> TracedChunk:
        """Returns this rank's share of the rows that some ranks had left for their last step."""
        shares = earlier.list_last_rows()
        if len(shares) != self.steps.num_ranks:
            shares = np.array_split(np.concatenate(shares), self.steps.num_ranks)
        if not all(map(len, shares)):
            self._refuse(sum(map(len, shares)))
        mine = shares[self.number]
        both = TracedChunk.concat(list(self.read(self.steps.num_unmerged - 2, (0, 1))))
        return both.take(mine) if len(mine) else NO_ROWS

    def _refuse(self, num_rows: int) -> None:
        if not self.is_released:
            raise ValueError(
                f"the epoch has only {num_rows} rows left for {self.steps.num_ranks} ranks, so "
                f"some would get an empty batch. Read them on at most {num_rows}, "
                "as with num_shards=1"
            )
