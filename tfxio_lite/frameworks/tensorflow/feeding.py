"""Starts a scan for each TFDataset iterator, and moves its packets into the native queue.

The step kernel (see _native/tensors/iterator.h) calls `_feed` when it meets an iterator that has no
scan. From then on a thread fills the queue, and the kernel never calls Python again. Only with
`num_threads=1`, which allows no thread, does it call `_feed` for each job.
"""

import atexit
import itertools
import secrets
import threading
import traceback
from collections.abc import Generator
from contextlib import closing
from functools import partial
from typing import NamedTuple, Protocol, TypeAlias

from tfxio_lite import pool
from tfxio_lite._native import _core
from tfxio_lite.errors import DataError
from tfxio_lite.frameworks.packed_identity import digest_to_bits

Jobs: TypeAlias = Generator[list[_core.Packet], None, None]

# TensorFlow's codes, chosen as tf.numpy_function chooses them.
_OK = 0
_CANCELLED = 1  # the only one that ignore_errors() lets through
_CODES = {ValueError: 3, TypeError: 3, MemoryError: 8, NotImplementedError: 12, BaseException: 2}
_MOST_FAILURES = 32  # of scans in a row, before the error becomes one that cannot be ignored
_JOIN_SECONDS = 10
_SHOWN_FRAMES = 5  # of a traceback


class Scans(Protocol):
    """What a dataset's batches come from."""

    has_threads: bool  # whether a thread may run the scan
    cardinality: int  # batches in an iteration, or tf.data's number for unknown or infinite

    def get_next(self) -> tuple[int, int]:
        """Returns the seed and the iteration that a new iterator would get."""

    def identify(self, iteration: int) -> int:
        """Returns the identity of an iterator that has not begun. It reads no rows."""

    def begin(self, state: "State", read: _core.Read, *, is_new: bool) -> tuple[int, Jobs]:
        """Returns a state's identity from here on, and its packets. Later iterations follow it.

        If the packets raise an error, this is called again.

        Raises:
            ValueError: If the state is of another read.
        """


class State(NamedTuple):
    """IteratorState of _native/tensors/iterator.h."""

    identity: int
    ticket: int
    seed: int
    iteration: int
    batch: int


class Feed:
    """Starts the scans of one dataset. Each new iterator gets the next iteration's order.

    Args:
        scans: What the batches come from.
        description: Plain data that stands for all that the dataset gives.

    Attributes:
        number: The feed's id in the dataset's graph. `snapshot()` tells datasets apart by their
            graphs, so the id is a digest of the description, and is the same in the next run.
        first_state: What the graph starts each iterator with.
    """

    def __init__(self, scans: Scans, description: object) -> None:
        self.scans = scans
        self.first_state = State(scans.identify(0), 0, scans.get_next()[0], 0, 0)
        self._unused_tickets: set[int] = set()
        self._failures = 0
        self._lock = threading.Lock()
        self.number = _register(self, description)

    def make_next_state(self) -> State:
        """Returns a first state for just one iterator, which says what order that will have."""
        ticket = -1 - secrets.randbits(62)
        with self._lock:
            self._unused_tickets.add(ticket)
            seed, iteration = self.scans.get_next()
            return State(self.scans.identify(iteration), ticket, seed, iteration, 0)

    def start(self, read: _core.Read) -> Jobs:
        """Returns the jobs that follow a read's state. Raises ValueError for another read's."""
        state = State(*read.start)
        with self._lock:
            if is_new := self._is_new(state):
                self._unused_tickets.discard(state.ticket)
                seed, iteration = self.scans.get_next()
                state = state._replace(seed=seed, iteration=iteration)
            identity, jobs = self.scans.begin(state, read, is_new=is_new)
        read.begin(identity, state.seed, state.iteration, self.scans.has_threads)
        return jobs

    def _is_new(self, state: State) -> bool:
        has_no_seed = state == State(1, 0, 0, 0, 0)  # checkpoints of version 1, before any batch
        return state == self.first_state or state.ticket in self._unused_tickets or has_no_seed

    def push_next(self, read: _core.Read, jobs: Jobs) -> bool:
        """Queues one job's packets, or else the end or the error. Returns whether to go on."""
        try:
            packets = next(jobs)
        except StopIteration:
            read.finish(_OK, "")
        except BaseException as error:
            self.fail(read, error)
        else:
            self._failures = 0
            return read.push(packets)
        return False

    def fail(self, read: _core.Read, error: BaseException) -> None:
        """Ends a read with an error. The next step tries again, but not for ever."""
        code, message = _to_status(error)
        self._failures = (self._failures + 1) % _MOST_FAILURES
        if self._failures:
            read.finish(code, message)
        else:
            read.finish(_CANCELLED, f"the read cannot go on past this error: {message}")


# A graph may outlive its Python dataset, so an entry stays for good, as tf.numpy_function's do.
_feeds: dict[int, Feed] = {}
_threaded: dict[threading.Thread, _core.Read] = {}
_unthreaded: dict[int, tuple[_core.Read, Jobs]] = {}  # by the read's id


def _register(feed: Feed, description: object) -> int:
    """Gives a feed the first free number that follows from its description."""
    numbers = (digest_to_bits((description, attempt), 62) for attempt in itertools.count())
    return next(number for number in numbers if _feeds.setdefault(number, feed) is feed)


def make_failed_packet(error: BaseException) -> _core.Packet:
    """Returns a packet that takes a batch's place, and raises the error when it is unpacked."""
    return _core.make_failed_packet(*_to_status(error))


def _to_status(error: BaseException) -> tuple[int, str]:
    code = next(code for kind, code in _CODES.items() if isinstance(error, kind))
    message = "\n".join([f"{type(error).__name__}: {error}", *getattr(error, "__notes__", [])])
    if not isinstance(error, DataError):  # TensorFlow's own exception has no other way to show it
        # `format_tb` would parse the source, which Python 3.11 cannot do on two threads at once.
        frames = traceback.StackSummary.extract(traceback.walk_tb(error.__traceback__))
        message = "\n".join([message, "".join(frames.format()[-_SHOWN_FRAMES:])]).strip()
    return code, message.encode(errors="backslashreplace").decode()


def _feed(read: _core.Read) -> None:
    """Starts a read's scan on a thread. Without threads, queues the scan's next job instead."""
    feed = _feeds.get(read.dataset)
    if feed is None:
        raise LookupError("a TFDataset runs only in the process that made it")
    if read.id not in _unthreaded:
        try:
            jobs = feed.start(read)
        except ValueError as refusal:
            feed.fail(read, refusal)
            return
        if feed.scans.has_threads:
            push_all = partial(_push_all, feed, read, jobs)
            thread = threading.Thread(target=push_all, name="tfxio-queue", daemon=True)
            _threaded[thread] = read
            thread.start()
            return
        _close_dropped_scans()
        _unthreaded[read.id] = read, jobs
    feed.push_next(*_unthreaded[read.id])


def _push_all(feed: Feed, read: _core.Read, jobs: Jobs) -> None:
    with closing(jobs):
        while feed.push_next(read, jobs):
            pass
    del _threaded[threading.current_thread()]


def _close_dropped_scans() -> None:
    for key, (read, _) in list(_unthreaded.items()):
        if read.is_closed:
            _unthreaded.pop(key, None)


@atexit.register
def _stop_all() -> None:
    """Keeps TensorFlow's threads out of Python, and ours out of the queue, as the process ends."""
    _core.stop_producer()
    threaded = dict(_threaded)
    for read in threaded.values():
        read.close()
    pool.close_all()  # or each thread would wait for its next job
    for thread in threaded:
        if thread.is_alive():
            thread.join(_JOIN_SECONDS)


_core.set_producer(_feed, _close_dropped_scans)
