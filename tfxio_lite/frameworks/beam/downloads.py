"""Fetches just the wanted ranges of a file. Beam's own streams fetch 16 MiB at every seek."""

import io
from contextlib import closing
from typing import Any, BinaryIO

from tfxio_lite.storage.download import Download
from tfxio_lite.storage.files import Entry, File, check_unchanged, make_changed_error
from tfxio_lite.storage.retries import retry


class StreamDownload(Download):
    """Reads one of Beam's streams, below its buffer if it has one, as Azure's and HDFS's do."""

    def __init__(self, file: File, stream: BinaryIO) -> None:
        super().__init__(file)
        self._stream = stream
        self._source: Any = stream.raw if isinstance(stream, io.BufferedReader) else stream

    def fetch(self, size: int) -> tuple[int, bytes]:
        self._source.seek(self._position)
        if not (data := self._source.read(size)):
            raise make_changed_error(self._file)
        return self._position, data

    def close(self) -> None:
        self._stream.close()
        super().close()


class S3Download(Download):
    """Uses Beam's boto3 client itself, as Beam asks S3 for all the rest of a file each time."""

    def __init__(self, file: File, client: Any) -> None:
        super().__init__(file)
        self._client = client

    def fetch(self, size: int) -> tuple[int, bytes]:
        action = f"read at byte {self._position}"
        return self._position, retry(lambda: self._request(size), action, self._file.path)

    def _request(self, size: int) -> bytes:
        bucket, _, key = self._file.path.partition("://")[2].partition("/")
        wanted = f"bytes={self._position}-{self._position + size - 1}"
        try:
            answer = self._client.get_object(Bucket=bucket, Key=key, Range=wanted)
        except self._client.exceptions.ClientError as error:
            error.status = error.response["ResponseMetadata"]["HTTPStatusCode"]  # for `retry`
            if error.status == 416:  # the file ends before the range
                raise make_changed_error(self._file) from None
            raise
        with closing(answer["Body"]) as body:
            length = int(answer["ContentRange"].rpartition("/")[2])
            modified = int(answer["LastModified"].timestamp()) * 10**9
            now = Entry(self._file.path, False, length, modified, answer.get("ETag"))
            check_unchanged(self._file, now)
            return bytes(body.read())
