"""Takes the repeats of an episode's last step out of padded windows, so that `Fit` counts none."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tfxio_lite.encoding.columns import (
    Int64s,
    Path,
    get_children,
    make_batch,
    make_lists,
    make_splits,
    make_structs,
    split_lists,
)
from tfxio_lite.scan.arithmetic import expand_ranges
from tfxio_lite.sources.source import Source
from tfxio_lite.tensors.builders import ragged
from tfxio_lite.transforms.windows.step_columns import MASK, Track
from tfxio_lite.transforms.windows.window_source import WindowsConfig


@dataclass(frozen=True)
class PaddedTracks:
    """The tracks of a source that end in repeated steps, by their paths."""

    tracks: Mapping[Path, Track]

    @staticmethod
    def of(source: Source) -> "PaddedTracks | None":
        """Returns None unless every part of the source has padded windows."""
        tracks: dict[Path, Track] = {}
        for part in source.list_parts():
            if not (isinstance(part.config, WindowsConfig) and part.config.reader.slide.pad):
                return None
            own = (track for track in part.config.reader.episodes.tracks if track.size)
            tracks |= {t.path: t for t in own if t.path[0] not in part.derived_names}
        return PaddedTracks(tracks)

    def drop_padding(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Returns a batch, which must have the mask, with only the real steps in its lists."""
        lengths = batch[MASK].flatten().to_numpy().reshape(len(batch), -1).sum(axis=1)
        columns = [self._shorten(batch[name], (name,), lengths) for name in batch.schema.names]
        return make_batch(columns, batch.schema, len(batch))

    def _shorten(self, array: pa.Array, path: Path, lengths: Int64s) -> pa.Array:
        if not any(own[: len(path)] == path for own in self.tracks):
            return array
        if pa.types.is_struct(array.type):
            children = get_children(array).items()
            shortened = [self._shorten(child, (*path, name), lengths) for name, child in children]
            return make_structs(array.type, len(array), shortened)
        splits, items = split_lists(array)
        if (track := self.tracks.get(path)) is None:  # the one struct of each row
            return make_lists(splits, self._shorten(items, path, lengths))
        counts = np.minimum(lengths * track.width, np.diff(splits))
        return make_lists(make_splits(counts), items.take(expand_ranges(splits[:-1], counts)))


def with_mask(source: Source) -> Source:
    """Returns a source of padded windows that reads the mask, even if it was projected away."""
    return source.with_tensors({MASK: ragged(MASK)})
