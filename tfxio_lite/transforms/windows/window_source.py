"""`Windows`: checks its arguments against a source, and makes the source of the windows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import pyarrow as pa

from tfxio_lite.errors import SchemaError
from tfxio_lite.formats.interface import ReaderConfig
from tfxio_lite.limits import Limits
from tfxio_lite.options import check_integer
from tfxio_lite.sources.source import Source
from tfxio_lite.storage.files import File, with_record_finder
from tfxio_lite.storage.listing import FileSet
from tfxio_lite.tensors.builders import dense, to_path
from tfxio_lite.tensors.proto_form import to_representation
from tfxio_lite.transforms.damage import get_skips
from tfxio_lite.transforms.windows.episode_columns import EpisodeColumns
from tfxio_lite.transforms.windows.episodes import Episodes, list_leaves
from tfxio_lite.transforms.windows.step_columns import MASK, WindowColumns, plan_columns
from tfxio_lite.transforms.windows.window_reader import Slide, WindowReader
from tfxio_lite.transforms.windows.window_tensors import fit_to_windows

StepNames: TypeAlias = str | Sequence[str | Sequence[str]]

_MOST_STEPS = 2**31 - 1


@dataclass(frozen=True)
class WindowsConfig(ReaderConfig):
    """The windows of another source's rows.

    Attributes:
        episodes: The source that `Windows` was called on.
    """

    episodes: Source
    reader: WindowReader

    def make_reader(
        self, files: FileSet | None, declared: pa.Schema | None, limits: Limits
    ) -> WindowReader:
        return self.reader

    def list_files(self, files: FileSet) -> Sequence[File]:
        return [with_record_finder(file, self.reader.find_records) for file in files.files]

    def describe(self) -> object:
        rows = self.episodes.fingerprint._replace(files="", tensors="")
        return (
            "windows",
            tuple(rows),
            self.reader.episodes.key,
            self.reader.episodes.tracks,
            self.reader.slide,
        )

    @property
    def has_users_code(self) -> bool:
        return self.reader.episodes.key is None


def get_episodes(source: Source) -> Source | None:
    """Returns the source that `Windows` was called on, if this one is of windows."""
    return source.config.episodes if isinstance(source.config, WindowsConfig) else None


def make_windows(
    source: Source, name: StepNames, size: int | Mapping[str, int], *, stride: int, pad: bool
) -> Source:
    """Returns the source whose rows are the windows of this one's."""
    if get_episodes(source):
        raise SchemaError("these rows are windows already; call Windows once, on the episodes")
    names, sizes = _check_names(name), _check_sizes(size)
    if pad not in (False, True):
        raise TypeError(f"pad must be True or False, not {pad!r}")
    slide = Slide(max(sizes.values()), _check_length("stride", stride), bool(pad))
    known = EpisodeColumns(source)
    columns = plan_columns(known, names, sizes, has_mask=slide.pad)
    reader = WindowReader(_plan_episodes(known, columns), slide, columns.schema, sorted(names))

    tensors = {
        name: to_representation(fit_to_windows(tensor, columns.leaves))
        for name, tensor in known.tensors.items()
    }
    if slide.pad:
        tensors[MASK] = dense(MASK, [slide.size], dtype="bool")
    # A later WithTensors replaces the stated tensors of its columns, but not the chosen ones.
    return Source(
        source.files,
        WindowsConfig(source, reader),
        limits=source.limits,
        stated_tensors={n: t for n, t in tensors.items() if n not in source.chosen_tensors},
        chosen_tensors={n: t for n, t in tensors.items() if n in source.chosen_tensors},
        features=source.features,
        image_skips=get_skips(source),
        vocabularies=source.vocabularies,
    )


def _check_names(name: StepNames) -> list[str]:
    names = [name] if isinstance(name, str) else name
    if not isinstance(names, Sequence) or not names:
        raise TypeError(f"Windows takes a name, or a list of one or more columns, not {name!r}")
    return [".".join(to_path(each)) for each in names]


def _check_sizes(size: int | Mapping[str, int]) -> dict[str, int]:
    """One size for all columns gets an empty name."""
    sizes = size if isinstance(size, Mapping) else {"": size}
    if not sizes or not all(isinstance(key, str) for key in sizes):
        raise TypeError(f"size is a number, or a dict of one or more by column, not {size!r}")
    return {key: _check_length("size", each) for key, each in sizes.items()}


def _check_length(argument: str, steps: int) -> int:
    if (checked := check_integer(argument, steps, 1)) > _MOST_STEPS:
        raise ValueError(f"{argument} must be at most {_MOST_STEPS}, not {checked}")
    return checked


def _plan_episodes(known: EpisodeColumns, columns: WindowColumns) -> Episodes:
    """The first track is read for every projection, to count steps, so it is a light one."""
    tracks = sorted(columns.tracks, key=lambda track: (not track.size, known.is_heavy(track.path)))
    key = None
    if options := known.source.describe_options():
        widths = [(track.path, track.width) for track in tracks if track.size]
        key = options, list_leaves(known.schema), widths
    reader, clauses = known.source.open_reader()
    return Episodes(reader, clauses, known.schema, tracks, columns.transposed, key)
