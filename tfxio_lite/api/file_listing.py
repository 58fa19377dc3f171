"""How a source's files are listed: by us, or by Beam."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from tfxio_lite.formats.detection import DataScreen
from tfxio_lite.sources.source import Findings, Source
from tfxio_lite.storage.listing import Files, FileSet
from tfxio_lite.storage.remote import Filesystem

if TYPE_CHECKING:
    import apache_beam as beam

    from tfxio_lite.frameworks.beam.read_transforms import ReadBatches


def to_file_set(files: Files | FileSet, filesystem: Filesystem | None) -> FileSet:
    """Returns a constructor's files as a FileSet. `open` passes one that it has listed."""
    if isinstance(files, FileSet):
        return files
    return FileSet(files, filesystem, screen=DataScreen())


def list_for_beam(source: Source) -> Source:
    """Returns a source whose files Beam lists, if only Beam has the credentials for them."""
    from tfxio_lite.frameworks.beam.store import BeamStore, should_list

    assert source.files is not None
    if not should_list(source.files):
        return source
    return replace(source, files=source.files.with_store(BeamStore()), findings=Findings())


def read_on_beam(source: Source, make_read: Callable[[Source], ReadBatches]) -> beam.PTransform:
    """Returns the read of a source. Its files are listed now, unless that needs a pipeline."""
    from tfxio_lite.frameworks.beam.read_transforms import ReadLater
    from tfxio_lite.frameworks.beam.store import awaits_options

    assert source.files is not None
    if awaits_options(source.files):
        return ReadLater(lambda: make_read(list_for_beam(source)))
    return make_read(list_for_beam(source))
