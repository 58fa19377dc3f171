"""The threads of one scan: a feeder that hands out work in order, and a pool that does it.

No task waits for another, so the pool cannot deadlock, and every queue is bounded.
"""

import atexit
import functools
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, Generic, TypeAlias, TypeVar

T = TypeVar("T")
Job: TypeAlias = tuple[Callable[[], T], int]  # with the bytes that it holds

_QUEUED_BYTES = 2**28
_CHUNKS_AHEAD = 2
_JOIN_SECONDS = 10

_running: "weakref.WeakSet[Pipeline[Any]]" = weakref.WeakSet()
_local = threading.local()


class _Stopped(Exception):
    pass


def _thread(target: Callable[[], None], name: str) -> threading.Thread:
    def run() -> None:
        _local.is_ours = True
        target()

    thread = threading.Thread(target=run, name=name, daemon=True)
    thread.start()
    return thread


class _Pool:
    def __init__(self, size: int) -> None:
        self._tasks: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._threads = [_thread(self._work, "tfxio-worker") for _ in range(size)]

    def submit(self, task: Callable[[], None]) -> None:
        self._tasks.put(task)

    def close(self) -> None:
        for _ in self._threads:
            self._tasks.put(None)
        for thread in self._threads:
            thread.join()

    def _work(self) -> None:
        while task := self._tasks.get():
            task()
            del task  # or its rows would stay in memory while this thread waits


class _Ahead(Generic[T]):
    """Advances a generator on the pool, one step at a time, a few items ahead of its consumer."""

    def __init__(
        self, items: Generator[T, None, None], pool: _Pool, check: Callable[[], None]
    ) -> None:
        self.items, self._pool, self._check = items, pool, check
        self._ready: SimpleQueue[tuple[T] | BaseException] = SimpleQueue()
        self._lock = threading.Lock()
        self._room = _CHUNKS_AHEAD  # at 0, no step is queued or running
        pool.submit(self._step)

    def __iter__(self) -> "_Ahead[T]":
        return self

    def __next__(self) -> T:
        item = self._ready.get()
        if isinstance(item, BaseException):
            try:
                raise item
            finally:
                del item  # a cycle through the traceback would keep the callers' rows in memory
        with self._lock:
            self._room += 1
            if self._room == 1:
                self._pool.submit(self._step)
        return item[0]

    def _step(self) -> None:
        try:
            self._check()
            item = next(self.items)
        except BaseException as error:
            self._ready.put(error)
            return
        with self._lock:
            self._room -= 1
            self._ready.put((item,))
            if self._room:
                self._pool.submit(self._step)


class Pipeline(Generic[T]):
    """Runs jobs on threads and gives their results in order."""

    def __init__(self, threads: int, reader_threads: int | None) -> None:
        """Reading shares the `threads`, unless it has `reader_threads` of its own."""
        self._pool = _Pool(threads)
        self._reader_pool = _Pool(reader_threads) if reader_threads else self._pool
        self._depth = 2 * threads
        self._changed = threading.Condition()
        self._queue: deque[tuple[Future[T], int] | None] = deque()
        self._queued_bytes = 0
        self._stopped = False
        self._feeder: threading.Thread | None = None
        self._streams: weakref.WeakSet[_Ahead[Any]] = weakref.WeakSet()
        self._pid = os.getpid()
        _running.add(self)

    def ahead(self, items: Generator[Any, None, None]) -> Iterator[Any]:
        """For the generator of jobs to call: reads `items` ahead."""
        stream = _Ahead(items, self._reader_pool, self._check)
        self._streams.add(stream)
        return stream

    def run(self, jobs: Iterator[Job[T]]) -> Generator[T, None, None]:
        try:
            self._feeder = _thread(lambda: self._feed(jobs), "tfxio-feeder")
            while (future := self._take()) is not None:
                yield future.result()
        finally:
            self.stop()

    def stop(self) -> None:
        if self._pid != os.getpid():
            return
        with self._changed:
            self._stopped = True
            self._queue.clear()
            self._changed.notify_all()
        # The garbage collector may call this on one of the very threads that it would wait for.
        if self._feeder and not getattr(_local, "is_ours", False):
            self._feeder.join(_JOIN_SECONDS)

    def _check(self) -> None:
        if self._stopped:
            raise _Stopped

    def _take(self) -> "Future[T] | None":
        if self._pid != os.getpid():
            raise RuntimeError("this iterator was started before a fork; start one in this process")
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._stopped)
            if self._stopped:
                raise RuntimeError("the read was stopped because the process is exiting")
            if (entry := self._queue.popleft()) is None:
                return None
            self._queued_bytes -= entry[1]
            self._changed.notify_all()
        return entry[0]

    def _put(self, entry: "tuple[Future[T], int] | None") -> None:
        with self._changed:
            self._queue.append(entry)
            self._queued_bytes += entry[1] if entry else 0
            self._changed.notify_all()

    def _has_room(self) -> bool:
        return self._stopped or (
            len(self._queue) < self._depth and self._queued_bytes < _QUEUED_BYTES
        )

    def _feed(self, jobs: Iterator[Job[T]]) -> None:
        try:
            for job, size in jobs:
                future: Future[T] = Future()
                self._pool.submit(functools.partial(self._do, job, future))
                self._put((future, size))
                with self._changed:
                    self._changed.wait_for(self._has_room)
                self._check()
        except BaseException as error:
            failed: Future[T] = Future()
            failed.set_exception(error)
            self._put((failed, 0))
        finally:
            self._put(None)
            for pool in {self._pool, self._reader_pool}:
                pool.close()
            for stream in list(self._streams):
                stream.items.close()

    def _do(self, job: Callable[[], T], future: "Future[T]") -> None:
        try:
            self._check()
            future.set_result(job())
        except BaseException as error:
            future.set_exception(error)


@atexit.register
def _stop_all() -> None:
    """A thread that is inside native code when the interpreter ends would abort the process."""
    for pipeline in list(_running):
        pipeline.stop()
