"""What a read allows the reading of one fragment: how much at a time, and on how many cores."""

import itertools
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import TypeVar

from tfxio_lite.pool import OrderedMap, Threads

T = TypeVar("T")
R = TypeVar("R")


@dataclass
class SpareThreads:
    """Lets one fragment use several cores.

    Attributes:
        threads: Those of the read's pool, if it has one.
        count: How many calls may run at once. It is 1 while the fragment is only read ahead, and
            grows when its rows are next, so look at it again for each chunk.
        chunk_bytes: How much to read at a time.
        is_one_of_many: Whether so many fragments are open that Parquet too keeps to `chunk_bytes`.
    """

    threads: Threads | None = None
    count: int = 1
    chunk_bytes: int = 2**21
    is_one_of_many: bool = False

    def map(
        self, function: Callable[[T], R], items: Generator[T, None, None]
    ) -> Generator[R, None, None]:
        """Like the built-in `map`, errors included, but up to `count` calls run at once.

        It closes `items`. The caller must not, as another thread may be inside them.
        """
        with ExitStack() as stack:
            stack.callback(items.close)
            while self.count == 1 or self.threads is None:
                if not (item := list(itertools.islice(items, 1))):
                    return
                yield function(item.pop())
            stack.pop_all()
            results = OrderedMap(
                self.threads, function, items, self.count, most_items=self.count + 1
            )
            yield from stack.enter_context(closing(results))


NO_SPARE_THREADS = SpareThreads()
