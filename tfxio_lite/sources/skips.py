"""What a source does with damaged records, under `on_corrupt="skip"`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from tfxio_lite.formats.records.config import RecordConfig
from tfxio_lite.formats.records.skipping import SkipLedger
from tfxio_lite.scan.mixture import Scannable
from tfxio_lite.sources.source import Findings, Source
from tfxio_lite.steps.masks import Masks


def get_skips(source: Source) -> SkipLedger | None:
    """Returns what a source has left out, or None if it does not skip damaged records."""
    return source.config.skips if isinstance(source.config, RecordConfig) else None


def skip_damage(
    source: Source, get_rows: Callable[[Source], Scannable] = lambda source: source.scannable
) -> Scannable | None:
    """Returns the rows as `on_corrupt="skip"` gives them, or None if no part reads TFRecord."""

    def skip_in_part(part: Source) -> Source:
        if not isinstance(part.config, RecordConfig):
            return part
        config = replace(part.config, skips=SkipLedger())
        # Its counts leave out damaged records, so the original source must not share them.
        return replace(part, config=config, masks=Masks(), findings=Findings())

    if not any(isinstance(part.config, RecordConfig) for part in source.list_parts()):
        return None
    return get_rows(source.map_parts(skip_in_part))
