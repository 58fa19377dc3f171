"""The sources of files that are tables."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tfxio_lite.api.file_listing import list_for_beam, to_file_set
from tfxio_lite.api.file_tfxio import FileTFXIO
from tfxio_lite.api.raw_tfxio import get_source_for_raw
from tfxio_lite.api.schemas import SchemaLike, add_schema, make_source
from tfxio_lite.formats.avro.avro_format import AvroFormat
from tfxio_lite.formats.json_lines.json_format import JsonLinesConfig, JsonLinesFormat
from tfxio_lite.formats.json_lines.json_types import Declared
from tfxio_lite.formats.parquet.parquet_format import ParquetFormat
from tfxio_lite.formats.registry import register_built_in
from tfxio_lite.formats.tables import arrow
from tfxio_lite.formats.tables.table_config import TableConfig
from tfxio_lite.formats.tables.table_reader import TableReader
from tfxio_lite.formats.tables.text import TextFormat
from tfxio_lite.formats.tables.webdataset import TarFormat
from tfxio_lite.limits import Limits
from tfxio_lite.sources.source import Findings, Source
from tfxio_lite.storage.listing import Files, FileSet
from tfxio_lite.storage.remote import Filesystem

if TYPE_CHECKING:
    import apache_beam as beam


class TableTFXIO(FileTFXIO):
    """What `open` returns for the files of a `Format`. A subclass only makes its format."""

    def __init__(
        self,
        files: FileSet,
        config: TableConfig,
        schema: SchemaLike = None,
        *,
        telemetry_descriptors: Sequence[str] | None = None,
        limits: Limits | None = None,
    ) -> None:
        self._set_source(make_source(files, config, schema, limits), telemetry_descriptors)


@register_built_in(JsonLinesFormat.name, JsonLinesFormat.suffixes)
class JsonLinesTFXIO(TableTFXIO):
    """What `open` returns for JSON Lines."""

    def __init__(self, files: FileSet, *, encoding: str | None = None, **options: Any) -> None:
        format = JsonLinesFormat(options.get("limits") or Limits(), encoding)
        config = JsonLinesConfig(format, format.fingerprint_name)
        super().__init__(files, config, **options)
        if self.schema is not None:  # which may have been inferred just now
            format = replace(format, declared=Declared.of(self.schema.feature))
            self._source = self._source.with_config(replace(config, format=format))


@register_built_in(TextFormat.name)
class TextTFXIO(TableTFXIO):
    """What `open` returns for lines of text."""

    def __init__(self, files: FileSet, *, encoding: str | None = None, **options: Any) -> None:
        format = TextFormat(options.get("limits") or Limits(), encoding)
        super().__init__(files, TableConfig(format, format.fingerprint_name), **options)


@register_built_in(arrow.ArrowFormat.name, arrow.ArrowFormat.suffixes, arrow.MAGIC)
class ArrowTFXIO(TableTFXIO):
    """What `open` returns for Arrow IPC."""

    def __init__(self, files: FileSet, **options: Any) -> None:
        super().__init__(files, TableConfig(arrow.ArrowFormat(), "arrow"), **options)


@register_built_in(TarFormat.name, TarFormat.suffixes)
class TarTFXIO(TableTFXIO):
    """What `open` returns for tar files in WebDataset's layout."""

    def __init__(self, files: FileSet, *, typed: bool = True, **options: Any) -> None:
        format = TarFormat(options.get("limits") or Limits(), typed)
        super().__init__(files, TableConfig(format, "tar" if typed else "tar of bytes"), **options)


@register_built_in("parquet", magic=b"PAR1")
class ParquetTFXIO(FileTFXIO):
    """Parquet files. A folder named `key=value` gives its files the column `key`.

    Args:
        file_pattern: A path, folder or glob, or a list of them.
        column_names: The columns to read; by default, all.
        min_bundle_size: On Beam, the fewest bytes of a file that are handed out together.
        schema: A TFMD schema, its path or "infer". Without one, the files describe themselves.
        validate: Ignored. Files are looked for when they are first needed.
        telemetry_descriptors: They name the namespace of BeamSource's metrics.
        limits: Size limits on the input; past one, reading raises DataError. See Limits.
        filesystem: A pyarrow or fsspec filesystem that holds the files.

    Raises:
        SchemaError: If the schema cannot be read.

    Example:
        io = ParquetTFXIO("trips/*.parquet", column_names=["fare", "tips"])
    """

    def __init__(
        self,
        file_pattern: Files | FileSet,
        *,
        column_names: Sequence[str] | None = None,
        min_bundle_size: int = 0,
        schema: SchemaLike = None,
        validate: bool = True,
        telemetry_descriptors: Sequence[str] | None = None,
        limits: Limits | None = None,
        filesystem: Filesystem | None = None,
    ) -> None:
        source = Source(
            to_file_set(file_pattern, filesystem),
            TableConfig(ParquetFormat(), "parquet"),
            limits=limits or Limits(),
            columns=None if column_names is None else tuple(column_names),
        )
        self._min_bundle_size = min_bundle_size
        self._set_source(add_schema(source, schema), telemetry_descriptors)

    def SupportAttachingRawRecords(self) -> bool:
        """Returns whether there is a `raw_record_column_name`, which there is not."""
        return False

    def RawRecordBeamSource(self) -> beam.PTransform:
        """Returns a PTransform that reads each row as a pickled dict, as tfx-bsl does.

        The dict has the files' own values of `column_names`, whatever the schema says.

        Raises:
            TypeError: After `Filter`, `Split`, `WithColumns`, `WithOrigin`, `Windows` or a slice.
        """
        from tfxio_lite.frameworks.beam.read_transforms import ReadPickledRows

        stored = self._get_stored_source()
        descriptors = [*(self.telemetry_descriptors or ()), "raw"]
        files = stored.catalog.files
        return ReadPickledRows(files, stored.shaping, None, descriptors, self._min_bundle_size)

    def RawRecordToRecordBatch(self, batch_size: int | None = None) -> beam.PTransform:
        """Returns a PTransform from the elements of `RawRecordBeamSource` to RecordBatches.

        It unpickles them, which can run code, so give it no bytes from elsewhere.

        Args:
            batch_size: The most rows in a batch. By default, 1,024 rows or 16 MiB.
        """
        from tfxio_lite.frameworks.beam.read_transforms import DecodePickledRows

        reader = list_for_beam(self._source).shaping.reader
        assert isinstance(reader, TableReader)
        return DecodePickledRows(reader, self._get_stored_source().batch_schema, batch_size)

    def _get_stored_source(self) -> Source:
        source = get_source_for_raw(self)
        return list_for_beam(replace(source, schema=None, projection=None, findings=Findings()))


@register_built_in("avro", magic=b"Obj\x01")
class AvroTFXIO(FileTFXIO):
    """Avro container files.

    Args:
        files: A path, folder or glob, or a list of them.
        schema: A TFMD schema, its path or "infer". Without one, the files describe themselves.
        telemetry_descriptors: They name the namespace of BeamSource's metrics.
        limits: Size limits on the input; see Limits. `max_record_bytes` bounds an Avro block.
        filesystem: A pyarrow or fsspec filesystem that holds the files.

    Raises:
        SchemaError: If the schema cannot be read.
    """

    def __init__(
        self,
        files: Files | FileSet,
        schema: SchemaLike = None,
        *,
        telemetry_descriptors: Sequence[str] | None = None,
        limits: Limits | None = None,
        filesystem: Filesystem | None = None,
    ) -> None:
        config = TableConfig(AvroFormat(limits), "avro")
        source = make_source(to_file_set(files, filesystem), config, schema, limits)
        self._set_source(source, telemetry_descriptors)
