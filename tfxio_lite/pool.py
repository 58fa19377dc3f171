"""The threads of a read, and the one way to use them: a map that runs ahead and keeps its order.

Maps feed each other: streams are read ahead for the map that decodes jobs. A thread of the pool
that needs a result which nobody has begun makes it itself, so they cannot deadlock, and a pool with
no threads does all work on the caller's.
"""

import atexit
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_JOIN_SECONDS = 10

_local = threading.local()  # on a thread of a pool, `threads` is the Threads that it belongs to
_open_pools: "weakref.WeakSet[Pool]" = weakref.WeakSet()


class Threads:
    """Up to `size` threads that run tasks in turn. Each starts when it is first needed.

    ThreadPoolExecutor cannot be used: it refuses tasks once the main thread has ended, though
    another thread may still be training.
    """

    def __init__(self, size: int, name: str) -> None:
        self.size = size
        self.lock = threading.RLock()  # the collector may close a map while this is held
        self.is_stopped = False
        self.pid = os.getpid()
        self.maps: weakref.WeakSet[OrderedMap[Any, Any]] = weakref.WeakSet()
        self._name = name
        self._tasks: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._unfinished = 0

    def submit(self, task: Callable[[], None]) -> None:
        with self.lock:
            self._unfinished += 1
            if len(self._threads) < min(self._unfinished, self.size):
                thread = threading.Thread(target=self._work, name=self._name, daemon=True)
                self._threads.append(thread)
                thread.start()
            self._tasks.put(task)

    @property
    def has_idle(self) -> bool:
        return self._unfinished < self.size

    def stop(self) -> None:
        """Ends the maps, and lets each thread end after its task."""
        with self.lock:
            self.is_stopped = True
            for _ in self._threads:
                self._tasks.put(None)
            maps = list(self.maps)
        for each in maps:
            each.close()

    def join(self) -> None:
        # The garbage collector may call this on one of the very threads that it would wait for.
        if not hasattr(_local, "threads"):
            for thread in self._threads:
                thread.join(_JOIN_SECONDS)

    def _work(self) -> None:
        _local.threads = self
        while task := self._tasks.get():
            task()
            del task  # or its rows would stay in memory while this thread waits
            with self.lock:
                self._unfinished -= 1


class Pool:
    """The threads that read, and those that decode. A slow store cannot hold up the second."""

    def __init__(self, readers: int, decoders: int = 0) -> None:
        self.readers = Threads(readers, "tfxio-reader")
        self.decoders = Threads(decoders, "tfxio-worker")
        self.was_closed_at_exit = False  # after which Python clears the modules that `close` needs
        _open_pools.add(self)

    @property
    def is_forked(self) -> bool:
        """Whether this is a copy in a forked child, which has none of the threads."""
        return self.readers.pid != os.getpid()

    def close(self) -> None:
        """Ends the threads, which closes the files that they were reading."""
        if not (self.was_closed_at_exit or self.is_forked):
            self.decoders.stop()
            self.readers.stop()
            self.decoders.join()
            self.readers.join()

    __del__ = close


@atexit.register
def close_all() -> None:
    """A thread that is inside native code when the interpreter ends would abort the process."""
    for pool in list(_open_pools):
        pool.close()
        pool.was_closed_at_exit = True


@dataclass
class _Outcome:
    """One item's result or error, once it is done. `read_at` is when the item itself came."""

    result: Any = None
    error: BaseException | None = None
    is_done: bool = False
    num_bytes: int = 0
    read_at: float = 0.0


class OrderedMap(Generic[T, R]):
    """Like the built-in `map`, errors included, but it starts at once and runs ahead. Close it.

    Args:
        threads: Where it runs. They also take the items from `items`, one thread at a time.
        width: How many items are worked on at once.
        most_items: It takes no further item while so many results wait or are being made,
        most_bytes: or while their items have this size, as `weigh` gives it.

    Attributes:
        reading_seconds: How long its consumer has waited for items, and not for `function`.
    """

    def __init__(
        self,
        threads: Threads,
        function: Callable[[T], R],
        items: Iterator[T],
        width: int = 1,
        most_items: int = 1,
        most_bytes: int = 1,
        weigh: Callable[[T], int] = lambda item: 0,
    ) -> None:
        self.reading_seconds = 0.0
        self._threads = threads
        self._function = function
        self._items = items
        self._width = max(width, 1)
        self._most_items = most_items
        self._most_bytes = most_bytes
        self._weigh = weigh
        self._changed = threading.Condition(threads.lock)
        self._outcomes: deque[_Outcome] = deque()
        self._held_bytes = 0
        self._running = 0
        self._is_taking = False  # whether a thread is inside `items`
        self._is_offered = False  # whether a task of this map waits for a thread
        self._has_ended = False
        with self._changed:
            self._is_closed = threads.is_stopped
            threads.maps.add(self)
            self._offer()

    def __iter__(self) -> "OrderedMap[T, R]":
        return self

    def __next__(self) -> R:
        if self._threads.pid != os.getpid():  # a child would also move its parent's open files
            raise RuntimeError("this iterator was started before a fork; start one in this process")
        asked_at = time.perf_counter()
        while (outcome := self._take_result()) is None:
            self._make_next()
        self.reading_seconds += max(outcome.read_at - asked_at, 0)
        if outcome.error is None:
            return outcome.result  # type: ignore[no-any-return]
        try:
            raise outcome.error
        finally:
            outcome.error = None  # a cycle through the traceback would keep rows in memory

    def close(self) -> None:
        """Drops the results, and closes `items` as soon as no thread is inside them."""
        if self._threads.pid != os.getpid():
            return
        with self._changed:
            must_close_items = not self._is_taking
            self._is_closed = True
            self._outcomes.clear()
            self._changed.notify_all()
        if must_close_items:
            self._close_items()

    def _take_result(self) -> _Outcome | None:
        """Waits for the next result. Returns None if this thread should rather help to make it."""
        may_help = not self._threads.size or hasattr(_local, "threads")
        with self._changed:
            while not (self._outcomes and self._outcomes[0].is_done):
                if self._is_closed:
                    raise CancelledError("the read was stopped")
                if self._has_ended and not self._outcomes:
                    raise StopIteration
                if may_help and self._can_work():
                    return None
                self._changed.wait()
            outcome = self._outcomes.popleft()
            self._held_bytes -= outcome.num_bytes
            self._offer()
            return outcome

    def _can_work(self) -> bool:
        has_room = len(self._outcomes) < self._most_items and self._held_bytes < self._most_bytes
        is_free = self._running < self._width and not self._is_taking
        return has_room and is_free and not (self._has_ended or self._is_closed)

    def _offer(self) -> None:
        """Asks for one more thread, if there is work for it. The caller holds the lock."""
        if self._threads.size and not self._is_offered and self._can_work():
            self._is_offered = True
            self._threads.submit(self._work)

    def _work(self) -> None:
        with self._changed:
            self._is_offered = False
        while self._make_next():
            pass
        with self._changed:
            self._offer()

    def _make_next(self) -> bool:
        """Takes one item and makes its result, if there is room. Returns whether there was."""
        outcome = _Outcome()
        with self._changed:
            if not self._can_work():
                return False
            self._is_taking = True
            self._running += 1
            self._outcomes.append(outcome)
        try:
            item = self._take_item(outcome)
            try:
                outcome.result = self._function(item)
            except StopIteration as error:  # the consumer would take it for the end of the items
                raise RuntimeError("a function raised StopIteration") from error
        except BaseException as error:
            outcome.error = error
        with self._changed:
            outcome.is_done = True
            self._has_ended |= outcome.error is not None
            self._running -= 1
            if self._outcomes and self._outcomes[0] is outcome:
                self._changed.notify_all()
        del outcome  # an error's traceback holds this frame
        return True

    def _take_item(self, outcome: _Outcome) -> T:
        has_item = False
        try:
            item = next(self._items)
            outcome.num_bytes = self._weigh(item)
            has_item = True
            return item
        finally:
            outcome.read_at = time.perf_counter()
            with self._changed:
                self._is_taking = False
                self._has_ended |= not has_item
                self._held_bytes += outcome.num_bytes
                is_closed = self._is_closed
                self._offer()
            if is_closed:
                self._close_items()

    def _close_items(self) -> None:
        with self._changed:
            items, self._items = self._items, iter(())
        if isinstance(items, Generator):
            items.close()


def read_ahead(
    threads: Threads,
    items: Iterator[T],
    most_items: int = 1,
    most_bytes: int = 1,
    weigh: Callable[[T], int] = lambda item: 0,
) -> OrderedMap[T, T]:
    """Returns the same items, which are made ahead within the bounds of an OrderedMap."""
    return OrderedMap(threads, lambda item: item, items, 1, most_items, most_bytes, weigh)


def map_on_threads(function: Callable[[T], R], items: Sequence[T], width: int) -> Iterator[R]:
    """Like the built-in `map`, errors included, on up to `width` threads that end with it."""
    with closing(Pool(width if min(width, len(items)) > 1 else 0)) as pool:
        yield from OrderedMap(pool.readers, function, iter(items), width, most_items=len(items) + 1)


def share_work(function: Callable[[T], None], items: Sequence[T]) -> None:
    """Calls a function on each item, and raises the error of the first that has one.

    On a thread of a pool, others help as soon as they have nothing else to do. So a few large jobs,
    which are all that memory allows, still keep many cores busy.
    """
    threads: Threads | None = getattr(_local, "threads", None)
    for done, item in enumerate(items):
        if threads is not None and threads.is_stopped:
            raise CancelledError("the read was stopped")
        if threads is not None and threads.has_idle and done + 1 < len(items):
            calls = OrderedMap(threads, function, iter(items[done:]), threads.size, len(items))
            with closing(calls):
                deque(calls, maxlen=0)
            return
        function(item)
