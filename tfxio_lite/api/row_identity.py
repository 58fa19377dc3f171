"""What a saved position knows of its rows: the files, and which of their rows are kept.

Tensors, derived columns, paths and times are no part of it.
"""

import zlib
from dataclasses import dataclass, replace

from tfxio_lite.clauses.functions import Function
from tfxio_lite.formats.records.skipping import add_up
from tfxio_lite.hashing import digest
from tfxio_lite.index.content import digest_content
from tfxio_lite.index.index import FEW_FILES
from tfxio_lite.scan.catalog import Catalog
from tfxio_lite.sources.fingerprint import Fingerprint
from tfxio_lite.sources.source import Source
from tfxio_lite.transforms.damage import get_skips
from tfxio_lite.transforms.splits.splitting import check_released_splits
from tfxio_lite.transforms.windows.window_source import get_episodes

_QUICKLY_TESTED_BYTES = 2**26


@dataclass(frozen=True)
class SourceIdentity:
    """The `RowsIdentity` of a source.

    Attributes:
        tensors: Stands for the tensors in the fingerprint, if they are not the source's own.
    """

    source: Source
    tensors: str | None = None

    @property
    def fingerprint(self) -> Fingerprint:
        found = self.source.fingerprint
        return found._replace(tensors=self.tensors or found.tensors)

    def find_released(self) -> Fingerprint:
        if any(part.cache for part in self.source.list_parts()):
            raise ValueError("the state is an earlier release's, so resume it without Cache")
        check_released_splits(self.source)
        return replace(self, source=self.source.map_parts(Source.as_released)).fingerprint

    def describe(self, *, must_test_all: bool, num_threads: int | None) -> dict[str, object]:
        rows = self.source.scannable
        size = sum(file.size for file in rows.files)
        is_quick = len(rows.files) <= FEW_FILES and size <= _QUICKLY_TESTED_BYTES
        parts = zip(self.source.list_parts(), rows.parts, strict=True)
        if must_test_all or is_quick:
            kept = [_list_dropped(source, catalog, num_threads) for source, catalog in parts]
        else:
            kept = [_sample_dropped(source, catalog) for source, catalog in parts]
        for episodes in filter(None, map(get_episodes, self.source.list_parts())):
            found = SourceIdentity(episodes).describe(
                must_test_all=must_test_all, num_threads=num_threads
            )
            kept.append([found["kept"]])
        return {
            "files": digest([digest_content(part.index) for part in rows.parts]),
            "format": digest([part.reader.describe_rows() for part in rows.parts]),
            "kept": digest((kept, list(map(str, rows.weights)))),
        }


def _list_dropped(source: Source, catalog: Catalog, num_threads: int | None) -> list[object]:
    """Describes each file that loses a row, so a filter that keeps all rows equals none."""
    skips = None if source.cache else get_skips(source)  # a cache describes its own rows
    if not (catalog.shaping.test or skips):
        return []
    files = catalog.list_files(num_threads)
    damaged = add_up([skips] if skips else []).files
    found: list[object] = []
    for file, _, count in files:
        mask = catalog.find_mask(file)
        if (mask and mask.count < mask.num_rows) or catalog.files[file].path in damaged:
            found.append((file, count, mask and zlib.crc32(mask.bits)))
    return found


def _sample_dropped(source: Source, catalog: Catalog) -> list[object]:
    """Describes the filters that are data, and what all do to the first rows of a few files."""
    found: list[object] = ["skips"] if get_skips(source) else []
    if test := catalog.shaping.test:
        found += [
            clause.describe() for clause in test.clauses if not isinstance(clause.formula, Function)
        ]
        found.append(zlib.crc32(catalog.sample_filters().tobytes()))
    return found
