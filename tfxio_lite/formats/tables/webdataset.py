"""Tar files in WebDataset's layout: neighbouring members with one key are a row."""

import json
import re
import tarfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa

from tfxio_lite.encoding.columns import Path
from tfxio_lite.errors import DataError, errors_name_file, quote
from tfxio_lite.formats.interface import Fragment, Size
from tfxio_lite.formats.tables.format import ExtendedFormat
from tfxio_lite.formats.text_files import open_text
from tfxio_lite.limits import Limits
from tfxio_lite.storage import cache
from tfxio_lite.storage.download import limit_read_ahead
from tfxio_lite.storage.files import File
from tfxio_lite.storage.tar import TarStream

KEY = "__key__"

_TYPES = {"cls": pa.int64(), "index": pa.int64(), "id": pa.int64(), "txt": pa.large_string()}
_NOT_DATA = re.compile(
    r"__MACOSX/.*|__[^/]*__(/.*)?|(.*/)?(\.[^/]*|Thumbs\.db|(README|LICEN[CS]E)(\.md|\.txt)?)"
)
_TABLES = {"csv", "tsv", "jsonl", "parquet", "avro", "arrow", "tfrecord", "tfrecords", "tar"}
_NOT_WEBDATASET = "this is not WebDataset's layout, so extract the archive and open its folder"
_MOST_SUFFIXES = 256
_FRAGMENTS = 256  # of a file, between these sizes
_LEAST_FRAGMENT_BYTES = 2**14
_MOST_FRAGMENT_BYTES = 2**20


@dataclass
class _Sample:
    """A row: its key, its offsets in the archive, and by suffix the values that were wanted."""

    key: str
    start: int
    stop: int = 0
    values: dict[str, object] = field(default_factory=dict)


class _Survey(NamedTuple):
    """A file's suffixes, and the first row, rows, start and stop of each of its fragments."""

    suffixes: list[str]
    fragments: list[tuple[int, int, int, int | None]]


@dataclass(frozen=True)
class TarFormat(ExtendedFormat):
    """A fragment is a range of a plain file's bytes, or a whole compressed file.

    Attributes:
        typed: Whether some suffixes give integers or text. If not, all give bytes.
    """

    name = "tar"
    suffixes = (".tar", ".tgz", ".tar.gz", ".tar.zst", ".tar.bz2", ".tar.xz")

    limits: Limits
    typed: bool = True

    @property
    def index_key(self) -> object:
        return self.name, self.typed, self.limits.max_record_bytes

    def schema(self, file: File) -> pa.Schema:
        types = {suffix: self._get_type(suffix) for suffix in self._survey(file).suffixes}
        return pa.schema({KEY: pa.large_string(), **types})

    def split(self, file: File) -> list[Fragment]:
        return [Fragment(file, *numbers) for numbers in self._survey(file).fragments]

    def divide(self, file: File) -> list[Fragment]:
        return self.split(file) if _can_seek(file) else [Fragment(file)]

    def measure(self, fragments: Sequence[Fragment]) -> list[Size] | None:
        sizes = [each.stop - each.start for each in fragments if each.stop is not None]
        return [Size(size, min(size, _MOST_FRAGMENT_BYTES)) for size in sizes] or None

    def read(self, fragment: Fragment, columns: Sequence[Path]) -> Iterator[pa.RecordBatch]:
        types = {path[0]: self._get_type(path[0]) for path in columns}
        schema = pa.schema(types | {KEY: pa.large_string()})
        rows, start = [], fragment.start
        for sample in self._read_samples(fragment, types):
            rows.append(sample.values | {KEY: sample.key})
            if sample.stop - start >= _MOST_FRAGMENT_BYTES:
                yield pa.RecordBatch.from_pylist(rows, schema)
                rows, start = [], sample.stop
        if rows:
            yield pa.RecordBatch.from_pylist(rows, schema)

    def _get_type(self, suffix: str) -> pa.DataType:
        found = _TYPES.get(suffix.rpartition(".")[2]) if self.typed else None
        return pa.large_binary() if found is None else found

    def _survey(self, file: File) -> _Survey:
        """Reads all headers once, and keeps the result in the user's cache."""
        version = cache.find_version(file)
        key = version and (version, self.index_key, "survey")
        (stored,) = cache.remember(key, lambda: [json.dumps(self._read_headers(file)).encode()])
        return _Survey(*json.loads(stored))

    def _read_headers(self, file: File) -> _Survey:
        size = min(max(file.size // _FRAGMENTS, _LEAST_FRAGMENT_BYTES), _MOST_FRAGMENT_BYTES)
        can_seek = _can_seek(file)
        suffixes: set[str] = set()
        fragments: list[tuple[int, int, int, int | None]] = []
        for row, sample in enumerate(self._read_samples(Fragment(file), ())):
            suffixes.update(sample.values)
            if len(suffixes) > _MOST_SUFFIXES:
                raise DataError(f"names have over {_MOST_SUFFIXES} suffixes; {_NOT_WEBDATASET}")
            if not fragments or (can_seek and sample.start - fragments[-1][2] >= size):
                fragments.append((row, 0, sample.start if can_seek else 0, None))
            first_row, count, start, _ = fragments[-1]
            fragments[-1] = first_row, count + 1, start, sample.stop if can_seek else None
        kinds = {suffix.removesuffix(".gz").rpartition(".")[2] for suffix in suffixes}
        if kinds & _TABLES and kinds <= _TABLES | {"txt", "md", "names"}:
            raise DataError(f"the members are {min(kinds & _TABLES)} files; {_NOT_WEBDATASET}")
        return _Survey(sorted(suffixes), fragments)

    def _read_samples(self, fragment: Fragment, wanted: Collection[str]) -> Iterator[_Sample]:
        """Yields a fragment's samples. An error names the one that was being read."""
        file, sample = fragment.file, None
        keys: set[str] = set()
        record = fragment.first_row
        try:
            opened = open_text(file) if fragment.stop is None else file.open()
            with errors_name_file(file.path), opened as stream:
                if fragment.stop is not None:
                    limit_read_ahead(stream, fragment.stop)
                archive = TarStream(stream, fragment.start, self.limits)
                for member in archive.list_members(fragment.stop):
                    name = member.name.removeprefix("./")
                    if member.isdir() or _NOT_DATA.fullmatch(name):
                        continue
                    suffix = name.rpartition("/")[2].partition(".")[2]
                    key, suffix = name.removesuffix(f".{suffix}"), suffix.lower()
                    if sample is None or key != sample.key:
                        if sample:
                            yield sample
                            record += 1
                        sample = _Sample(key, member.offset)
                        _add_key(keys, key)
                    _check_member(member, suffix, sample)
                    archive.check_size(member.size)
                    sample.stop = member.offset_data + member.size
                    content = archive.read(member.size) if suffix in wanted else None
                    sample.values[suffix] = self._parse(name, suffix, content)
        except DataError as error:
            error.record = record
            raise
        if sample:
            yield sample

    def _parse(self, name: str, suffix: str, content: bytes | None) -> object:
        if content is None or (type_ := self._get_type(suffix)) == pa.large_binary():
            return content
        try:
            if type_ == pa.int64():
                return pa.scalar(int(content), type_).as_py()  # which refuses one past 64 bits
            return content.decode()
        except (ValueError, OverflowError):
            kind = "an integer" if type_ == pa.int64() else "UTF-8"
            raise DataError(f"{quote(name)} is not {kind}; typed=False gives its bytes") from None


def _can_seek(file: File) -> bool:
    with open_text(file) as stream:
        return stream.seekable()


def _add_key(keys: set[str], key: str) -> None:
    if key in keys:
        raise DataError(
            f"the key {quote(key)} comes back, but a sample's members must be neighbours; write "
            "the archive again with `tar --sort=name`"
        )
    keys.add(key)


def _check_member(member: tarfile.TarInfo, suffix: str, sample: _Sample) -> None:
    if not member.isreg() or member.issparse():
        reason = "is a link or a special file; write the archive with `tar -h --hard-dereference`"
    elif not suffix or suffix == KEY:
        reason = f"has no suffix that can name a column; {_NOT_WEBDATASET}"
    elif suffix in sample.values:
        reason = f"repeats the suffix {quote(suffix)} in one sample; give each sample its own key"
    else:
        return
    raise DataError(f"{quote(member.name)} {reason}")
