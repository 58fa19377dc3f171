"""What a source does with damaged records, under `on_corrupt="skip"`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from tfxio_lite.clauses.clause import Keep, Origins
from tfxio_lite.clauses.masks import Masks
from tfxio_lite.encoding.columns import Path
from tfxio_lite.errors import DamagedDataError, DataError, locate, quote
from tfxio_lite.formats.records.record_config import RecordConfig
from tfxio_lite.formats.records.skipping import SkipLedger
from tfxio_lite.limits import Limits
from tfxio_lite.scan.mixture import Scannable
from tfxio_lite.sources.source import Findings, Source, require_schema
from tfxio_lite.tensors.column import find_columns
from tfxio_lite.tensors.proto_form import describe, is_image


def get_skips(source: Source) -> SkipLedger | None:
    """Returns what a source has left out, or None if it does not skip damaged records."""
    return source.config.skips if isinstance(source.config, RecordConfig) else source.image_skips


def skip_bad_images(source: Source) -> Source:
    """Returns a source that skips damage without the rows whose images do not decode."""

    def skip_in_part(part: Source) -> Source:
        if (ledger := get_skips(part)) is None:
            return part
        images = filter(is_image, part.projectable_tensors.values())
        for tensor in map(describe, images):
            (column,) = find_columns("", tensor, require_schema(part.whole_schema))
            test = Keep(Decodable(column.path, part.limits, ledger))
            if test not in part.clauses:
                part = part.with_clause(test)
        return part

    tensors = [*source.chosen_tensors.values(), *(source.stated_tensors or {}).values()]
    has_images = any(map(is_image, tensors))
    return source.map_parts(skip_in_part) if has_images else source


@dataclass(frozen=True)
class Decodable:
    """The formula of whether all of a row's images decode. It counts the others in a ledger."""

    path: Path
    limits: Limits
    ledger: SkipLedger = field(compare=False)
    has_effects = True

    @property
    def inputs(self) -> list[str]:
        return [self.path[0]]

    def describe(self) -> object:
        return "decodable", self.path

    def evaluate(self, batch: pa.RecordBatch, origins: Origins) -> pa.Array:
        from tfxio_lite.tensors.images.encoded_image import EncodedImage

        are_sound = np.ones(len(batch), np.bool_)
        for row, cell in enumerate(batch[self.path[0]]):
            try:
                for data in _list_bytes(cell.as_py(), self.path[1:]):
                    # Grey and small is the least work that reads it all.
                    EncodedImage(data, self.limits).decode(channels=1, divisor=8)
            except DataError as error:
                feature = ".".join(self.path)
                named = DataError(
                    f"feature {quote(feature)} {error.reason}", row=row, feature=feature
                )
                if not isinstance(error, DamagedDataError):
                    raise named from None
                record = int(origins.take(slice(row, row + 1)).find_stored_records()[0])
                locate(named, origins.files[origins.file_indices[row]].path, record)
                self.ledger.add(named, -1 - record, len(data))  # no offset of a frame is negative
                are_sound[row] = False
        return pa.array(are_sound)


def _list_bytes(value: Any, path: Path) -> Iterator[bytes]:
    if isinstance(value, list):
        for item in value:
            yield from _list_bytes(item, path)
    elif isinstance(value, dict):
        yield from _list_bytes(value[path[0]], path[1:])
    elif value is not None:
        yield value


def skip_damage(
    source: Source, get_rows: Callable[[Source], Scannable] = lambda source: source.scannable
) -> Scannable | None:
    """Returns the rows as `on_corrupt="skip"` gives them, or None if no part reads TFRecord."""

    def skip_in_part(part: Source) -> Source:
        if not isinstance(part.config, RecordConfig):
            return part
        config = replace(part.config, skips=SkipLedger())
        # Its counts leave out damaged records, so the original source must not share them.
        return replace(part, config=config, masks=Masks(), findings=Findings(), cache=None)

    if not any(isinstance(part.config, RecordConfig) for part in source.list_parts()):
        return None
    return get_rows(source.map_parts(skip_in_part))
