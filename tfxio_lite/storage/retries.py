"""Retries a request after a transient failure, and raises failures as OSError with an errno."""

import errno
import re
import time
from collections.abc import Callable
from typing import TypeVar

import pyarrow as pa

from tfxio_lite.errors import DataError
from tfxio_lite.storage.urls import hide_secrets

T = TypeVar("T")

_WAITS = (0.1, 0.5, 2.0, 5.0)  # seconds before each retry
_TRANSIENT_STATUSES = (408, 416, 429)  # after 416, the next try finds that the file has changed

# pyarrow tells what S3 or GCS answered only in words. It gives S3's status only if the AWS SDK has
# no name for the error, and GCS's never. S3's RequestTimeout is a transient 400.
_STATUS = re.compile(r"AWS Error UNKNOWN \(HTTP status (\d{3})\)")
_STATUS_OF_WORDS = {
    r"AWS Error (ACCESS_DENIED|INVALID_ACCESS_KEY_ID|SIGNATURE_DOES_NOT_MATCH)": 403,
    r"AWS Error (INVALID_SIGNATURE|INVALID_CLIENT_TOKEN_ID|UNRECOGNIZED_CLIENT)": 403,
    r"AWS Error (MISSING_AUTHENTICATION_TOKEN|INCOMPLETE_SIGNATURE)": 403,
    r"ExceptionName: (ExpiredToken|InvalidToken)": 403,
    r"AWS Error (NO_SUCH_KEY|NO_SUCH_BUCKET|RESOURCE_NOT_FOUND)": 404,
    r"AWS Error (INVALID_|MISSING_|MALFORMED_|VALIDATION|OBJECT_NOT_IN_ACTIVE_TIER)": 400,
    r"AWS Error \[code 1[3-9]\d\]": 400,  # S3's own errors, such as for an archived object
    # pyarrow loses a GET's error if it does not fill the buffer, so this may be RequestTimeout.
    r"\(HTTP status 400\) during GetObject operation: $": 408,
    r"cloud::Status\((PERMISSION_DENIED|UNAUTHENTICATED)": 403,
    r"cloud::Status\((INVALID_ARGUMENT|FAILED_PRECONDITION)": 400,
    r"cloud::Status\(OUT_OF_RANGE": 416,
    r"Cannot use file .* as a directory": 404,  # GCS's answer to listing an object
}
_ERRNO_OF_TYPE = {
    PermissionError: errno.EACCES,
    FileNotFoundError: errno.ENOENT,
    IsADirectoryError: errno.EISDIR,
    NotADirectoryError: errno.ENOTDIR,
}
_NOT_OF_THE_NETWORK = (DataError, ValueError, TypeError, NotImplementedError, MemoryError)


def retry(request: Callable[[], T], action: str, path: str) -> T:
    """Returns a request's result. `action` is a verb for the error message, such as "list".

    Raises:
        OSError: At once for a permanent failure, as PermissionError or FileNotFoundError if it is
            one. For any other, after the last try.
    """
    for wait in (0, *_WAITS):
        if wait:
            time.sleep(wait)
        try:
            return request()
        except Exception as error:  # fsspec passes on whatever its client raises
            if not _is_of_the_network(error):
                if not isinstance(error, DataError) and hide_secrets(str(error)) != str(error):
                    raise ValueError(hide_secrets(f"cannot {action} {path} ({error})")) from None
                raise
            failure = _find_cause(error, path)
        reason = hide_secrets(str(failure))  # it is not chained, as that would show them
        if number := _find_permanent_errno(failure):
            raise OSError(number, f"cannot {action} ({reason})", path)
    raise OSError(errno.EIO, f"{len(_WAITS) + 1} tries to {action} failed ({reason})", path)


def _find_cause(error: Exception, path: str) -> BaseException:
    """fsspec calls any failure to look up an HTTP URL "not found", and chains the reason."""
    if not isinstance(error, FileNotFoundError) or (cause := error.__cause__) is None:
        return error
    is_of_a_request = (
        isinstance(cause, ConnectionError | TimeoutError) or _find_status(cause) >= 400
    )
    return cause if is_of_a_request or path.startswith("http") else error


def _is_of_the_network(error: Exception) -> bool:
    if isinstance(error, pa.ArrowInvalid):  # a ValueError, which is also GCS's 400 and 416
        return bool(_find_status(error))
    return isinstance(error, OSError) or not isinstance(error, _NOT_OF_THE_NETWORK)


def _find_permanent_errno(error: BaseException) -> int | None:
    """Returns the errno of a failure that a retry would repeat, or None for a transient one."""
    status = _find_status(error)
    if status in (401, 403):
        return errno.EACCES
    if status in (404, 410):
        return errno.ENOENT
    if 300 <= status < 500 and status not in _TRANSIENT_STATUSES:
        return errno.EIO
    return next((n for kind, n in _ERRNO_OF_TYPE.items() if isinstance(error, kind)), None)


def _find_status(error: BaseException) -> int:
    """Returns the HTTP status behind an error, or 0."""
    for name in ("status", "code"):  # aiohttp's and gcsfs's
        if isinstance(status := getattr(error, name, None), int):
            return status
    for words, status in _STATUS_OF_WORDS.items():
        if re.search(words, str(error)):
            return status
    return int(found[1]) if (found := _STATUS.search(str(error))) else 0
