"""Fetches just the wanted ranges of a file. Beam's own streams fetch 16 MiB at every seek."""

import io
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any, BinaryIO

from tfxio_lite.storage.download import Download
from tfxio_lite.storage.files import Entry, File, check_unchanged, get_tag, make_changed_error
from tfxio_lite.storage.fsspec_listing import clean_tag
from tfxio_lite.storage.retries import retry


def split_bucket(path: str) -> tuple[str, str]:
    """Returns the bucket and the key in a URL."""
    bucket, _, key = path.partition("://")[2].partition("/")
    return bucket, key


def describe_s3(path: str, answer: Mapping[str, Any]) -> Entry:
    """Returns what boto3 says of an object, in a listing or in headers, as an Entry."""
    size = answer["Size"] if "Size" in answer else answer["ContentLength"]
    modified = int(answer["LastModified"].timestamp()) * 10**9
    return Entry(path, False, size, modified, clean_tag(answer.get("ETag", "")) or None)


def get_status(error: Exception) -> int | None:
    """Returns the HTTP status in an error of boto3, if the server answered."""
    response = getattr(error, "response", None) or {}
    status: int | None = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    return status


class StreamDownload(Download):
    """Reads one of Beam's streams, below its buffer if it has one, as Azure's and HDFS's do.

    Args:
        check: Raises if the file has changed. It is called after each range.
    """

    def __init__(self, file: File, stream: BinaryIO, check: Callable[[File], None]) -> None:
        super().__init__(file)
        self._check = check
        self._stream = stream
        self._source: Any = stream.raw if isinstance(stream, io.BufferedReader) else stream

    def fetch(self, size: int) -> tuple[int, bytes]:
        self._source.seek(self._position)
        if not (data := self._source.read(size)):
            raise make_changed_error(self._file)
        self._check(self._file)
        return self._position, data

    def close(self) -> None:
        self._stream.close()
        super().close()


class GcsDownload(Download):
    """Asks for ranges of the generation that was listed, so no other request has to check it."""

    def __init__(self, file: File, blob: Any) -> None:
        super().__init__(file)
        self._blob = blob

    def fetch(self, size: int) -> tuple[int, bytes]:
        action = f"read at byte {self._position}"
        return self._position, retry(lambda: self._request(size), action, self._file.path)

    def _request(self, size: int) -> bytes:
        from google.api_core.exceptions import PreconditionFailed

        try:
            data = self._blob.download_as_bytes(
                start=self._position,
                end=self._position + size - 1,
                if_generation_match=get_tag(self._file),
                raw_download=True,
                checksum=None,  # GCS has only that of the whole file
            )
        except PreconditionFailed:
            raise make_changed_error(self._file) from None
        if not data:
            raise ConnectionError("no bytes came")
        return bytes(data)


class S3Download(Download):
    """Uses Beam's boto3 client itself, as Beam asks S3 for all the rest of a file each time."""

    def __init__(self, file: File, client: Any) -> None:
        super().__init__(file)
        self._client = client

    def fetch(self, size: int) -> tuple[int, bytes]:
        action = f"read at byte {self._position}"
        return self._position, retry(lambda: self._request(size), action, self._file.path)

    def _request(self, size: int) -> bytes:
        bucket, key = split_bucket(self._file.path)
        wanted = f"bytes={self._position}-{self._position + size - 1}"
        try:
            answer = self._client.get_object(Bucket=bucket, Key=key, Range=wanted)
        except self._client.exceptions.ClientError as error:
            error.status = get_status(error)  # for `retry`
            if error.status == 416:  # the file ends before the range
                raise make_changed_error(self._file) from None
            raise
        with closing(answer["Body"]) as body:
            length = int(answer["ContentRange"].rpartition("/")[2])
            check_unchanged(self._file, describe_s3(self._file.path, answer)._replace(size=length))
            return bytes(body.read())
