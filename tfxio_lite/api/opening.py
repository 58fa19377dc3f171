"""`open`, which chooses the source class for some files or a table."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, cast

from tfxio_lite.api.file_tfxio import FileTFXIO, with_source
from tfxio_lite.api.format_choice import choose_format, find_features, find_sound_files
from tfxio_lite.api.image_tfxio import holds_images
from tfxio_lite.api.memory_tfxio import ArrowStream, MemoryTFXIO, is_table
from tfxio_lite.api.schemas import SchemaLike, add_schema, asks_to_infer, load_schema
from tfxio_lite.api.table_tfxios import TableTFXIO
from tfxio_lite.encoding.columns import SEQUENCE, SOURCE_TYPE, find_leaves
from tfxio_lite.errors import describe_unknown
from tfxio_lite.formats.detection import DataScreen
from tfxio_lite.formats.records.skipping import SkipLedger
from tfxio_lite.formats.registry import find_format, list_formats
from tfxio_lite.formats.tables.format import Format
from tfxio_lite.formats.tables.table_config import TableConfig
from tfxio_lite.limits import Limits
from tfxio_lite.sources.access import get_file_source
from tfxio_lite.storage.artifacts import narrow_to_folders
from tfxio_lite.storage.listing import Files, FileSet
from tfxio_lite.storage.remote import Filesystem
from tfxio_lite.transforms.slicing import expand_all, is_plain_name, join_slices, parse_split
from tfxio_lite.transforms.tfds.tfds_source import apply_features

_RECORD_FORMATS = ("example", "sequence_example", "elwc")
_SOURCE_OPTIONS = {"limits", "telemetry_descriptors"}  # all others go to a Format's constructor


def open(
    files: Files | ArrowStream,
    schema: SchemaLike = None,
    *,
    format: str | Format | None = None,
    split: str | None = None,
    filesystem: Filesystem | None = None,
    **reader_options: Any,
) -> FileTFXIO:
    """Opens files, or a table in memory. Format and compression are told from the content.

    Args:
        files: A path, folder, glob or URL, or a list of them. In a folder or glob, files such as
            a README or an index are left out. Or a table: one of pyarrow, pandas or Polars, or
            anything with `__arrow_c_stream__`. A stream is read to its end here. Of the other
            arguments, a table takes `schema`, `limits` and `on_corrupt`.
        schema: A TFMD schema, the path of one in text, binary or JSON form, a schema
            artifact's folder, a dict of tf.io's features, "infer" (which reads all rows once) or
            None. With None, a folder of TensorFlow Datasets has the schema and the tensors of its
            features.json.
        format: Overrides detection: "example", "sequence_example", "parquet", "csv", "avro",
            "jsonl", "text", "arrow", "images", "tar", the name of a registered Format, or an
            instance of one. "elwc", for TF-Ranking's ExampleListWithContext, is never detected.
        split: The split to read, such as "train", of a TFX artifact, or of a folder of
            TensorFlow Datasets or Hugging Face. Or a slice or a sum, such as "train[:10%]" or
            "train+validation".
        filesystem: A pyarrow or fsspec filesystem that holds the files.
        **reader_options: Keywords of that format's reader, such as `limits` or `delimiter`.

    Returns:
        The source of that format, such as a TFExampleRecord or a ParquetTFXIO.

    Raises:
        DataError: If the files have several formats, or one that cannot be read.
        FileNotFoundError: If a pattern matches no file, or the split does not exist.
        SchemaError: If the schema cannot be read, or does not suit the format.
        ValueError: If the format is unknown, or a folder holds several splits or data sets.
        TypeError: If a table comes with an option for files, or `files` is a source already.

    Example:
        io = tfxio_lite.open("examples/Split-train", schema="schema.pbtxt")
        for batch in io.RecordBatches(batch_size=1024): ...
    """
    if is_table(files):
        options = {"format": format, "split": split, "filesystem": filesystem, **reader_options}
        return _open_table(files, schema, options)
    if isinstance(format, str) and find_format(format) is None:
        raise ValueError(describe_unknown("format", format, list_formats()))
    screen = DataScreen(_get_added_suffixes(format))
    found = FileSet(cast(Files, files), filesystem, screen=screen)
    if not isinstance(split, str | None):
        raise TypeError(f'split is one string, such as "train" or "train+test", not {split!r}')
    if split is not None:
        split = expand_all(split, found)
    if split is None or is_plain_name(split):
        return _open_split(found, split, schema, format, reader_options)
    return _open_slices(found, split, schema, format, reader_options)


def _open_slices(
    found: FileSet,
    split: str,
    schema: SchemaLike,
    format: str | Format | None,
    options: dict[str, Any],
) -> FileTFXIO:
    """Opens each split that a slice or a sum names. A schema is inferred from the joined rows."""
    terms = parse_split(split)
    infers = asks_to_infer(schema)
    given = None if infers else schema
    opened = {
        name: _open_split(found, name, given, format, options, ignores_features=infers)
        for name in dict.fromkeys(term.name for term in terms)
    }
    joined = join_slices(terms, {name: get_file_source(io) for name, io in opened.items()})
    return with_source(opened[terms[0].name], add_schema(joined, schema) if infers else joined)


def _open_split(
    found: FileSet,
    split: str | None,
    schema: SchemaLike,
    format: str | Format | None,
    options: dict[str, Any],
    *,
    ignores_features: bool = False,
) -> FileTFXIO:
    """Opens one split, or for None all that was found."""
    reader_options = dict(options)
    if split is not None:
        found = _narrow_to_split(found, split)
    limits = reader_options.get("limits") or Limits()
    tfmd = None if asks_to_infer(schema) else load_schema(schema, limits)
    if format is None and holds_images(found.matches):
        format = "images"
    if format is None:
        format = choose_format(found, tfmd, reader_options, limits)
        if format == "example" and tfmd and any(f.name == SEQUENCE for f in tfmd.feature):
            format = "sequence_example"
    if format not in _RECORD_FORMATS:
        on_corrupt = reader_options.pop("on_corrupt", "error")
        return _with_on_corrupt(
            _construct(found, format, tfmd or schema, reader_options), on_corrupt
        )
    if not reader_options.get("raw_record_column_name"):
        find_sound_files(found)  # so that a wrong path is an error here, as without `format`
    io = _construct(found, format, tfmd or schema, reader_options)
    if format != "example" or schema is not None or ignores_features:
        return io
    features = find_features(found, limits)
    return with_source(io, apply_features(get_file_source(io), features)) if features else io


def _narrow_to_split(found: FileSet, split: str) -> FileSet:
    """Returns a split's folders, or where it has none, a listing that screens files by name."""
    narrowed = narrow_to_folders(found, split)
    assert isinstance(narrowed.screen, DataScreen)
    folders = frozenset(narrowed.patterns).difference(found.patterns)
    narrowed.screen = replace(narrowed.screen, split=split, split_folders=folders)
    return narrowed


def _open_table(table: object, schema: SchemaLike, options: dict[str, Any]) -> FileTFXIO:
    given = {name: value for name, value in options.items() if value is not None}
    on_corrupt = given.pop("on_corrupt", "error")
    if others := sorted(given.keys() - _SOURCE_OPTIONS):
        raise TypeError(
            f"{others[0]}= does not apply to a table in memory, which takes schema= and limits="
        )
    return _with_on_corrupt(MemoryTFXIO(table, schema, **given), on_corrupt)


def _with_on_corrupt(table: FileTFXIO, on_corrupt: str) -> FileTFXIO:
    """All that a table can skip is images, as other damage leaves the number of rows in doubt."""
    if on_corrupt == "error":
        return table
    if on_corrupt != "skip":
        raise ValueError(describe_unknown("on_corrupt", on_corrupt, ["error", "skip"]))
    types = ((leaf.metadata or {}).get(SOURCE_TYPE) for _, leaf in find_leaves(table.ArrowSchema()))
    if not any(b"binary" in type_ for type_ in types if type_):
        raise ValueError(
            "on_corrupt applies to TFRecord files and to images, and this table has no column of "
            "bytes"
        )
    return with_source(table, replace(get_file_source(table), image_skips=SkipLedger()))


def _get_added_suffixes(format: str | Format | None) -> tuple[str, ...] | None:
    """Returns the suffixes of a user's format, or None for any other."""
    if isinstance(format, Format):
        return tuple(format.suffixes)
    entry = find_format(format) if isinstance(format, str) else None
    return entry.suffixes if entry and not entry.built_in else None


def _construct(
    files: FileSet, format: str | Format, schema: SchemaLike, options: dict[str, Any]
) -> FileTFXIO:
    if isinstance(format, Format):
        return TableTFXIO(files, TableConfig(format), schema, **options)
    entry = find_format(format)
    if entry is None:
        raise TypeError(f"format must be a name or an instance of Format, not {format!r}")
    if not issubclass(entry.constructor, Format):
        return cast(FileTFXIO, entry.constructor(files, schema=schema, **options))
    own = {name: options.pop(name) for name in options.keys() - _SOURCE_OPTIONS}
    return TableTFXIO(files, TableConfig(entry.constructor(**own)), schema, **options)
