"""Files through Beam's FileSystems, which hold a pipeline's credentials and custom schemes."""

import calendar
import errno
import itertools
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO, cast

from tfxio_lite.errors import require
from tfxio_lite.frameworks.beam.downloads import (
    GcsDownload,
    S3Download,
    StreamDownload,
    describe_s3,
    get_status,
    split_bucket,
)
from tfxio_lite.storage.files import Entry, File, LocalStore, check_unchanged
from tfxio_lite.storage.listing import FileSet
from tfxio_lite.storage.retries import retry
from tfxio_lite.storage.urls import is_url

beam = require("apache_beam", "beam")

_AS_STORED = beam.io.filesystem.CompressionTypes.UNCOMPRESSED
_FILE_SYSTEMS = beam.io.filesystems.FileSystems
_BUCKET = re.compile(r"((s3|gs)://[^/]+|azfs://[^/]+/[^/]+)/*")
_CLOUDS = ("s3://", "gs://", "azfs://")


def _find_options() -> Any:
    """Returns the options that Beam gives its filesystems, or None before there is a pipeline."""
    on_worker = beam.options.value_provider.RuntimeValueProvider.runtime_options
    return _FILE_SYSTEMS._pipeline_options or on_worker  # noqa: SLF001 - it has no public name


def _choose_options() -> Any:
    return _find_options() or beam.options.pipeline_options.PipelineOptions([])


def _match(pattern: str, limit: int | None = None) -> list[Entry]:
    """Returns the files that match one of Beam's globs."""
    (result,) = _FILE_SYSTEMS.match([pattern], [limit])
    return [
        Entry(found.path, False, found.size_in_bytes, _find_time(found))
        for found in result.metadata_list
    ]


def _find_time(found: Any) -> int | None:
    """Returns the time in Beam's FileMetadata in nanoseconds, as every machine would."""
    if not is_url(found.path):
        return os.stat(found.path).st_mtime_ns  # Beam's float is too coarse to be compared with it
    seconds = found.last_updated_in_seconds
    if seconds and found.path.startswith("azfs://"):
        # Beam has passed it through the local time zone, which is an hour off in summer.
        seconds = calendar.timegm(time.localtime(seconds + time.timezone))
    return round(seconds * 10**9) if seconds else None


def _check_unchanged(file: File) -> None:
    """Raises DataError unless Beam gives a file the size and the time that it was listed with."""
    found = _FILE_SYSTEMS.get_filesystem(file.path).metadata(file.path)
    check_unchanged(file, Entry(file.path, False, found.size_in_bytes, _find_time(found)))


def _describe_blob(blob: Any) -> Entry:
    path = f"gs://{blob.bucket.name}/{blob.name}"
    return Entry(
        path, False, blob.size, round(blob.updated.timestamp() * 10**9), str(blob.generation)
    )


def awaits_options(files: FileSet) -> bool:
    """Returns whether a pipeline that is yet to be made may hold the credentials for files."""
    in_cloud = any(pattern.startswith(_CLOUDS) for pattern in files.patterns)
    return in_cloud and not _find_options() and should_list(files)


def should_list(files: FileSet) -> bool:
    """Returns whether Beam should list these files: they are plain URLs of schemes it knows."""
    if files.has_filesystem or not any(map(is_url, files.patterns)):
        return False
    try:
        return all(_FILE_SYSTEMS.get_filesystem(path) for path in files.patterns)
    except ValueError:
        return False


class BeamStore:
    """The Store over Beam's FileSystems."""

    def __init__(self) -> None:
        self._s3: Any = None
        self._gcs: Any = None

    def __reduce__(self) -> tuple[type["BeamStore"], tuple[()]]:
        return BeamStore, ()

    def stat(self, path: str) -> Entry | None:
        if any(wildcard in path for wildcard in "*?["):  # Beam has no way to take these literally
            return None
        # Asked for a bucket as if it were a file, Beam retries for minutes.
        may_be_file = not (path.endswith("/") or _BUCKET.fullmatch(path))
        file = self._find_file(path) if may_be_file else None
        if not (file and file.size) and self._list(path.rstrip("/") + "/", limit=1):
            return Entry(path, True)
        if file is None and not path.startswith(_CLOUDS) and _FILE_SYSTEMS.exists(path):
            return Entry(path, False)  # an empty folder
        return file

    def _find_file(self, path: str) -> Entry | None:
        bucket, key = split_bucket(path)
        if path.startswith("s3://"):
            with self._using_s3(path) as s3:
                try:
                    return describe_s3(path, s3.head_object(Bucket=bucket, Key=key))
                except s3.exceptions.ClientError as error:
                    if get_status(error) == 404:
                        return None
                    raise
        if path.startswith("gs://"):
            blob = retry(lambda: self._get_bucket(bucket).get_blob(key), "look up", path)
            return blob and _describe_blob(blob)
        return next((found for found in _match(path) if found.path == path), None)

    def _list(self, prefix: str, limit: int | None = None) -> list[Entry]:
        """Returns the files, at any depth, whose paths start with a prefix.

        Beam's own listings of S3 and GCS would leave out the ETags and the generations.
        """
        bucket, start = split_bucket(prefix)
        if prefix.startswith("s3://"):
            with self._using_s3(prefix) as s3:
                pages = s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=start)
                found = (each for page in pages for each in page.get("Contents", ()))
                entries = (describe_s3(f"s3://{bucket}/{each['Key']}", each) for each in found)
                try:
                    return list(itertools.islice(entries, limit))
                except s3.exceptions.NoSuchBucket:
                    return []
        if prefix.startswith("gs://"):
            list_blobs = partial(self._get_bucket(bucket).list_blobs, limit, prefix=start)
            return retry(lambda: list(map(_describe_blob, list_blobs())), "list", prefix)
        return _match(prefix + "**", limit)

    def children(self, folder: str) -> Iterator[Entry]:
        return self.list_prefix(folder, "")

    def list_prefix(self, folder: str, prefix: str) -> Iterator[Entry]:
        # Object stores have no folders, only names with slashes.
        start = folder.rstrip("/") + "/"
        filesystem = _FILE_SYSTEMS.get_filesystem(start)
        if prefix and filesystem.has_dirs() and not filesystem.exists(start):
            return iter(())
        entries = {}
        for file in self._list(start + prefix):
            name, slash, _ = file.path.removeprefix(start).partition("/")
            if name:
                entries[name] = Entry(start + name, True) if slash else file
        return iter(entries.values())

    def open(self, file: File) -> BinaryIO:
        if file.path.startswith("s3://"):
            with self._using_s3(file.path) as s3:
                return S3Download(file, s3).to_stream()
        if file.path.startswith("gs://"):
            bucket, key = split_bucket(file.path)
            return GcsDownload(file, self._get_bucket(bucket).blob(key)).to_stream()
        if not is_url(file.path):
            if not os.path.exists(file.path):
                raise FileNotFoundError(errno.ENOENT, "no such file on this worker", file.path)
            return LocalStore().open(file)
        stream = _FILE_SYSTEMS.open(file.path, compression_type=_AS_STORED)
        return StreamDownload(file, stream, _check_unchanged).to_stream()

    @contextmanager
    def _using_s3(self, path: str) -> Iterator[Any]:
        """Gives Beam's boto3 client. Its filesystem needs a pipeline, and makes one a call."""
        if self._s3 is None:
            s3io = require("apache_beam.io.aws.s3io", "beam")
            self._s3 = s3io.S3IO(options=_choose_options()).client.client
        errors = require("botocore.exceptions", "beam")
        try:
            yield self._s3
        except (errors.ClientError, errors.BotoCoreError) as error:
            number = errno.EACCES if get_status(error) in (401, 403) else errno.EIO
            raise OSError(number, f"cannot look up ({error})", path) from error

    def _get_bucket(self, name: str) -> Any:
        """Returns a bucket of Beam's GCS client."""
        if self._gcs is None:
            gcsio = require("apache_beam.io.gcp.gcsio", "beam")
            self._gcs = gcsio.GcsIO(pipeline_options=_choose_options()).client
        return self._gcs.bucket(name)

    def create(self, path: str) -> BinaryIO:
        return cast(BinaryIO, _FILE_SYSTEMS.create(path, compression_type=_AS_STORED))

    def move(self, path: str, target: str) -> None:
        _FILE_SYSTEMS.rename([path], [target])

    def remove(self, path: str) -> None:
        if found := self.stat(path):
            _FILE_SYSTEMS.delete([path + "/" if found.is_folder else path])
