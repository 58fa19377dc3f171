"""Sends a store's requests. A failure becomes an OSError that has an errno and shows no secret.

pyarrow's clients retry by themselves, so they take `try_once`. fsspec and the like take `retry`.
"""

import errno
import time
from collections.abc import Callable, Sequence
from http import HTTPStatus
from typing import TypeVar

import pyarrow as pa

from tfxio_lite.errors import DataError
from tfxio_lite.storage.urls import hide_secrets

T = TypeVar("T")

_WAITS = (0.1, 0.5, 2.0, 5.0)  # seconds before each retry
_TRANSIENT_STATUSES = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
_ERRNO_OF_STATUS: dict[int, int] = {
    HTTPStatus.UNAUTHORIZED: errno.EACCES,
    HTTPStatus.FORBIDDEN: errno.EACCES,
    HTTPStatus.NOT_FOUND: errno.ENOENT,
    HTTPStatus.GONE: errno.ENOENT,
}
_ERRNO_OF_TYPE = {
    PermissionError: errno.EACCES,
    FileNotFoundError: errno.ENOENT,
    IsADirectoryError: errno.EISDIR,
    NotADirectoryError: errno.ENOTDIR,
}
# pyarrow gives S3's errors no type and no errno. This one must still be told from the others,
# as a user may have the right to read a folder but not the one above it.
_S3_REFUSAL = "AWS Error ACCESS_DENIED"
_NOT_OF_THE_NETWORK = (ValueError, TypeError, NotImplementedError, MemoryError)


def try_once(request: Callable[[], T], action: str, path: str) -> T:
    """Like `retry`, for a client that has made its own retries by the time it fails."""
    return _send(request, action, path, waits=())


def retry(request: Callable[[], T], action: str, path: str) -> T:
    """Returns a request's result. `action` is a verb for the error message, such as "list".

    Raises:
        OSError: At once for a permanent failure, as PermissionError or FileNotFoundError if it is
            one. For any other, after the last try.
    """
    return _send(request, action, path, waits=_WAITS)


def _send(request: Callable[[], T], action: str, path: str, waits: Sequence[float]) -> T:
    for wait in (0, *waits):
        if wait:
            time.sleep(wait)
        try:
            return request()
        except DataError:
            raise
        except Exception as error:  # fsspec passes on whatever its client raises
            if not _is_of_the_network(error):
                if hide_secrets(str(error)) != str(error):
                    raise ValueError(hide_secrets(f"cannot {action} {path} ({error})")) from None
                raise
            failure = _find_cause(error, path)
        reason = hide_secrets(str(failure))  # it is not chained, as that would show them
        number = _find_permanent_errno(failure)
        if number or not waits:
            raise OSError(number or errno.EIO, f"cannot {action} ({reason})", path)
    raise OSError(errno.EIO, f"{len(waits) + 1} tries to {action} failed ({reason})", path)


def _is_of_the_network(error: Exception) -> bool:
    """ArrowInvalid is a ValueError, but it is also how pyarrow gives GCS's 400."""
    is_of_a_store = isinstance(error, OSError | pa.ArrowInvalid)
    return is_of_a_store or not isinstance(error, _NOT_OF_THE_NETWORK)


def _find_cause(error: Exception, path: str) -> BaseException:
    """fsspec calls any failure to look up an HTTP URL "not found", and chains the reason."""
    if not isinstance(error, FileNotFoundError) or (cause := error.__cause__) is None:
        return error
    has_no_answer = isinstance(cause, ConnectionError | TimeoutError)
    is_of_a_request = has_no_answer or _get_status(cause) >= HTTPStatus.BAD_REQUEST
    return cause if is_of_a_request or path.startswith("http") else error


def _find_permanent_errno(error: BaseException) -> int | None:
    """Returns the errno of a failure that a retry would repeat, or None for a transient one."""
    status = _get_status(error)
    is_of_the_request = HTTPStatus.MULTIPLE_CHOICES <= status < HTTPStatus.INTERNAL_SERVER_ERROR
    if is_of_the_request and status not in _TRANSIENT_STATUSES:
        return _ERRNO_OF_STATUS.get(status, errno.EIO)
    if _S3_REFUSAL in str(error):
        return errno.EACCES
    return next((n for kind, n in _ERRNO_OF_TYPE.items() if isinstance(error, kind)), None)


def _get_status(error: BaseException) -> int:
    """Returns the HTTP status that an error carries, or 0."""
    for name in ("status", "code"):  # aiohttp's, and that of Google's clients
        if isinstance(status := getattr(error, name, None), int):
            return status
    return 0
