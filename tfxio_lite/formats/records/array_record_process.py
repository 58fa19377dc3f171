"""Runs the `array-record` package in a process of its own, for a forked child.

The package starts threads that wait on locks, and each lock points into its waiters' stacks. A
forked child has the locks without those threads, and its own threads reuse their stacks. The next
call of the package there crashes or hangs.

The new process runs this file alone, so that it starts quickly. Import only the standard library.
"""

import errno
import functools
import importlib
import subprocess
import sys
import threading
from contextlib import suppress
from multiprocessing import connection
from typing import Any, NamedTuple

PACKAGE = "array_record.python.array_record_module"
MOST_OPEN_FILES = 128

_OPTIONS = "readahead_buffer_size:0,max_parallelism:0"  # for reads at any place
_BUFFER_BYTES = 2**15
_TRIES = 2
_START = "import runpy, sys; sys.path = sys.argv[3:]; runpy.run_path(sys.argv[1], None, '__main__')"


def open_reader(path: str) -> Any:
    """Returns one of the package's readers, in this process."""
    package = importlib.import_module(PACKAGE)
    return package.ArrayRecordReader(path, _OPTIONS, file_reader_buffer_size=_BUFFER_BYTES)


class _Running(NamedTuple):
    process: "subprocess.Popen[bytes]"
    pipe: connection.Connection


class ReaderProcess:
    """A process that starts at the first call, and ends when this one does."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: _Running | None = None

    def call(self, path: str, version: object, method: str, *arguments: int) -> Any:
        """Calls a method of a file's reader. A new `version` has the file opened again."""
        request = path, version, method, arguments
        with self._lock:
            for _ in range(_TRIES):
                with suppress(EOFError, ConnectionError):  # the process has ended
                    answer = self._ask(request)
                    break
            else:
                reason = "the process that reads ArrayRecord keeps ending while it reads"
                raise ChildProcessError(errno.ECHILD, reason, path)
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _ask(self, request: object) -> Any:
        running = self._running = self._running or _start()
        try:
            running.pipe.send(request)
            return running.pipe.recv()
        except BaseException:  # even after Ctrl-C, no later call may get this answer
            self._running = None
            running.pipe.close()
            running.process.kill()
            running.process.wait()
            raise


def _start() -> _Running:
    """This is no `multiprocessing.Process`, as a DataLoader's worker may not start one."""
    ours, theirs = connection.Pipe()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-c", _START, __file__, str(theirs.fileno()), *map(str, sys.path)],
            stdin=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            start_new_session=True,  # Ctrl-C is for the caller
        )
    return _Running(process, ours)


def _serve(pipe: connection.Connection) -> None:
    @functools.lru_cache(MOST_OPEN_FILES)
    def open_version(path: str, version: object) -> Any:
        return open_reader(path)

    with suppress(EOFError, ConnectionError):  # the caller has ended
        while True:
            path, version, method, arguments = pipe.recv()
            try:
                reader = open_version(path, version)
                answer = getattr(reader, method)(*arguments)
                if not reader.ok():  # the cause may pass, as a lack of descriptors does
                    open_version.cache_clear()
            except Exception as error:
                answer = error
            pipe.send(answer)


if __name__ == "__main__":
    _serve(connection.Connection(int(sys.argv[2])))
