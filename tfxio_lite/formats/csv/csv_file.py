"""Goes through one CSV file, from the lines above its header to those below its last row."""

import io
import itertools
import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from tfxio_lite.errors import DataError, errors_name_file
from tfxio_lite.formats.csv.cells import Parser
from tfxio_lite.formats.csv.dialect import CsvOptions
from tfxio_lite.formats.csv.layout import SAMPLE_BYTES, find_layout, refuse_footer
from tfxio_lite.formats.text_files import open_text, read_lines, take_lines
from tfxio_lite.limits import Limits, describe_limit
from tfxio_lite.storage import cache
from tfxio_lite.storage.files import File

BLOCK_BYTES = 2**21
_DOUBLED = re.compile(rb'[\w.!? ]""[\w "]')  # a quote inside text, and not an empty cell
_FOOTER_LINES = 4  # of which the first shows what a row looks like


class Rows(NamedTuple):
    """Whole rows, their parser, and where they start in the file's text."""

    text: bytes
    parser: Parser
    start: int


@dataclass(frozen=True)
class CsvFile:
    """A file, and all that decides its rows. `features` are the schema's names, if there is one."""

    file: File
    options: CsvOptions
    features: Sequence[str]
    limits: Limits

    def remember(self, what: object, build: cache.Build) -> bytes:
        """Returns what a pass over the file finds, from the user's cache if it is there."""
        version = cache.find_version(self.file)
        key = "csv", what, version, self.options, self.features, self.limits
        return cache.remember(version and key, build)[0]

    def find_parser(self) -> Parser:
        with errors_name_file(self.file.path), closing(self._read_lines(SAMPLE_BYTES)) as chunks:
            return self._read_header(chunks)[0]

    def cut_rows(self, block_bytes: int | None = None) -> Generator[Rows, None, None]:
        """Yields the rows in blocks. The first quote that is in doubt takes a pass of its own."""
        size = block_bytes or BLOCK_BYTES
        with closing(self._read_lines(size)) as chunks:
            with errors_name_file(self.file.path):
                parser, start, text = self._read_header(chunks)
            lines = itertools.chain(read_lines(io.BytesIO(text), None, size, self.limits), chunks)
            del text  # or it would stay in memory for as long as the file is open
            yield from self._cut(self._leave_out_end(lines, parser), parser, start)

    def _read_lines(self, chunk_bytes: int) -> Generator[bytes, None, None]:
        with open_text(self.file) as stream:
            yield from read_lines(stream, self.options.encoding, chunk_bytes, self.limits)

    def _read_header(self, chunks: Iterator[bytes]) -> tuple[Parser, int, bytes]:
        """Returns the parser, the number of bytes before the first row, and the next lines."""
        text, skipped, count = b"", 0, self.options.skip_header_lines
        while len(text) <= SAMPLE_BYTES and (chunk := next(chunks, b"")):
            above = take_lines(chunk, count)
            text += chunk[len(above) :]
            skipped, count = skipped + len(above), count - len(above.splitlines())
        # The same lines decide, however large the chunks are.
        start = text[: text.find(b"\n", SAMPLE_BYTES) + 1 or None]
        parser, size = find_layout(start, self.options, self.features, self.limits)
        return parser, skipped + size, text[size:]

    def _leave_out_end(self, chunks: Iterable[bytes], parser: Parser) -> Iterator[bytes]:
        """Drops the footer, and the lines of only delimiters that spreadsheets leave at the end."""
        count = self.options.skip_footer_lines or 0
        filler = b" \r\n" + parser.dialect.separator if self.options.skip_blank_lines else b""
        before, held = b"", [b""]
        for chunk in chunks:
            start = chunk[: None if count else SAMPLE_BYTES].rstrip(filler) or chunk.rstrip(filler)
            if start and not parser.names:
                raise DataError("no header was found; pass skip_header_lines= or column_names=")
            if start and (not count or len(start.splitlines()) > count):
                yield from held
                before, held = held[-1][-SAMPLE_BYTES:], []
            held.append(chunk)
        end = _trim_end(b"".join(held), filler)
        if count:
            end = _trim_end(take_lines(end, -count), filler)
        if self.options.skip_footer_lines is None:
            lines = (before + end[-SAMPLE_BYTES:]).splitlines(keepends=True)[-_FOOTER_LINES:]
            refuse_footer(parser, lines, end)
        yield end

    def _cut(self, chunks: Iterable[bytes], parser: Parser, start: int) -> Iterator[Rows]:
        """Turns chunks of whole lines into blocks of whole rows. A line break may be quoted."""
        is_settled = len(parser.dialect.list_quotings(self.options.quoting)) == 1
        held: list[bytes] = []
        size = searched = 0  # of the held text, and of what was searched in vain for a row's end
        for chunk in itertools.chain(filter(None, chunks), [b""]):
            held.append(chunk)
            size += len(chunk)
            if chunk and size < min(2 * searched, self.limits.max_record_bytes):
                continue  # searching more often would take quadratic time
            text = b"".join(held)
            if not is_settled and parser.dialect.depends_on_quoting(text):
                quoting = self.remember("quoting", partial(self._find_quoting, parser)).decode()
                parser = replace(parser, dialect=replace(parser.dialect, quoting=quoting))
                is_settled = True
            while end := parser.dialect.measure_whole_rows(text):
                yield Rows(text[:end], parser, start)
                text, start = text[end:], start + end
            held, size, searched = [text] if text else [], len(text), len(text)
            if size > self.limits.max_record_bytes:
                limit = describe_limit(self.limits, "max_record_bytes")
                raise DataError(f"a quote is never closed, or a row is longer than {limit}")
        if held:
            raise DataError(f"a quote is never closed, in {held[0][:60]!r}; is the file cut short?")

    def _find_quoting(self, parser: Parser) -> list[bytes]:
        """Returns the quoting that reads the whole file, or else the one that comes furthest.

        If every line is a whole row by itself, a quote that seems to join two is plain text. But
        a writer that has doubled a quote or quoted a name meant its quotes, so a fault stays one.
        """
        has_one_column = len(parser.names) == 1
        is_meant = parser.header.startswith(b'"') or (has_one_column and ".csv" in self.file.name)
        results: dict[str, tuple[bool, int]] = {}
        for dialect in parser.dialect.list_quotings(None):
            has_fit = any(fits for fits, _ in results.values())
            is_plain = dialect.quoting == "none"
            if has_fit and (has_one_column or not is_plain):
                continue
            if is_plain and is_meant:
                continue
            stated = replace(self.options, delimiter=dialect.delimiter, quoting=dialect.quoting)
            count = 0
            try:
                for rows in replace(self, options=stated).cut_rows():
                    count += len(rows.parser.parse(rows.text, {}))
                    is_meant = is_meant or (b'""' in rows.text and bool(_DOUBLED.search(rows.text)))
                results[dialect.quoting] = True, count
            except DataError as error:
                results[dialect.quoting] = False, count + (error.row or 0)
        return [max(results, key=results.__getitem__).encode()]


def _trim_end(text: bytes, filler: bytes) -> bytes:
    """Returns whole lines, without the last ones that have nothing but some bytes."""
    size = len(text.rstrip(filler))
    line_break = re.compile(rb"\r\n?|\n").search(text, size)
    return text[: line_break.end() if size and line_break else size]
