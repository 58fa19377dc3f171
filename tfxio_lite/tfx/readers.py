"""The source that reads each of TFX's payload formats."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from tfxio_lite.api.file_tfxio import FileTFXIO
from tfxio_lite.api.graph_tfxios import TFRecordToTensorTFXIO
from tfxio_lite.api.record_tfxios import RawTfRecordTFXIO, TFExampleRecord, TFSequenceExampleRecord
from tfxio_lite.api.schemas import SchemaLike
from tfxio_lite.api.table_tfxios import ParquetTFXIO
from tfxio_lite.errors import describe_unknown
from tfxio_lite.storage.listing import Files
from tfxio_lite.tfx.release import import_tfx

if TYPE_CHECKING:
    from tfx.types import Artifact

# From the enums of TFX's example_gen.proto. Stored artifacts hold them, so they cannot change.
PAYLOAD_FORMATS = {
    "FORMAT_TF_EXAMPLE": 6,
    "FORMAT_TF_SEQUENCE_EXAMPLE": 7,
    "FORMAT_PROTO": 11,
    "FORMAT_PARQUET": 15,
}
FILE_FORMATS = {"FORMAT_TFRECORDS_GZIP": 5, "tfrecords_gzip": 5, "FILE_FORMAT_PARQUET": 16}


def make_tfxio(
    file_pattern: Files,
    telemetry_descriptors: Sequence[str] | None,
    payload_format: int | str | None,
    data_view_uri: str | None = None,
    schema: SchemaLike = None,
    read_as_raw_records: bool = False,
    raw_record_column_name: str | None = None,
    file_format: int | str | Sequence[int | str] | None = None,
) -> FileTFXIO:
    """Returns the source for a payload format. The arguments are those of TFX's `make_tfxio`.

    Args:
        file_pattern: A path, folder or glob, or a list of them.
        telemetry_descriptors: They name the namespace of BeamSource's metrics.
        payload_format: A value of TFX's `PayloadFormat`, or its name. None means tf.Example.
        data_view_uri: For FORMAT_PROTO, the folder of the saved decoder.
        schema: A TFMD schema or its path. Raw records and FORMAT_PROTO do not use it.
        read_as_raw_records: Gives the records undecoded, whatever their payload format.
        raw_record_column_name: If given, a last column of this name holds the serialized records.
            Parquet has no records and, as in TFX, gets no such column.
        file_format: A value of TFX's `FileFormat` or its name, or one for each pattern. It is only
            checked, since compression is told from each file's content.

    Returns:
        A source such as a TFExampleRecord or a ParquetTFXIO.

    Raises:
        NotImplementedError: If TFX has no reader for the payload format or file format either.
        ValueError: If an argument that the others call for is missing.
        SchemaError: If the schema cannot be read, or does not suit the format.

    Example:
        io = make_tfxio("examples/Split-train/*", ["MyComponent"], "FORMAT_TF_EXAMPLE")
    """
    _check_file_formats(file_format, file_pattern)
    descriptors, raw_column = telemetry_descriptors, raw_record_column_name
    if read_as_raw_records:
        if raw_column is None:
            raise ValueError("read_as_raw_records needs a raw_record_column_name")
        return RawTfRecordTFXIO(file_pattern, raw_column, descriptors)
    payload = "FORMAT_TF_EXAMPLE"
    if payload_format is not None:
        payload = _find_name("payload format", payload_format, PAYLOAD_FORMATS)
    if payload == "FORMAT_PARQUET":
        return ParquetTFXIO(file_pattern, schema=schema, telemetry_descriptors=descriptors)
    if payload == "FORMAT_PROTO":
        if data_view_uri is None:
            raise ValueError("FORMAT_PROTO needs a data_view_uri, or read_as_raw_records=True")
        return TFRecordToTensorTFXIO(file_pattern, data_view_uri, descriptors, raw_column)
    records = TFExampleRecord if payload == "FORMAT_TF_EXAMPLE" else TFSequenceExampleRecord
    return records(
        file_pattern,
        schema=schema,
        raw_record_column_name=raw_column,
        telemetry_descriptors=descriptors,
    )


def _find_name(what: str, value: int | str, known: Mapping[str, int]) -> str:
    for name, number in known.items():
        if value in (name, number):
            return name
    raise NotImplementedError(describe_unknown(what, str(value), list(known)))


def _check_file_formats(formats: int | str | Sequence[int | str] | None, patterns: Files) -> None:
    if formats is None:
        return
    if isinstance(formats, int | str):
        formats = [formats]
    elif not isinstance(patterns, list | tuple) or len(patterns) != len(formats):
        raise ValueError("a list of file formats needs a list of as many file patterns")
    for file_format in formats:
        _find_name("file format", file_format, FILE_FORMATS)


def open_examples(
    examples: Artifact | Sequence[Artifact],
    split: str,
    schema: Artifact | SchemaLike = None,
    *,
    raw_record_column_name: str | None = None,
    telemetry_descriptors: Sequence[str] | None = None,
) -> FileTFXIO:
    """Opens a split of an Examples artifact, by the payload format that the artifact states.

    Args:
        examples: An Examples artifact, or several of one payload format, such as a range of spans.
        split: The split to read, such as "train".
        schema: A Schema artifact, a TFMD schema or its path.
        raw_record_column_name: If given, a last column of this name holds the serialized records.
            For FORMAT_PROTO without a DataView it is needed, and is the only column.
        telemetry_descriptors: They name the namespace of BeamSource's metrics.

    Returns:
        A source such as a TFExampleRecord or a ParquetTFXIO.

    Raises:
        ValueError: If an artifact lacks the split, or the payload formats differ.
        TypeError: If `examples` is something else, such as a path or a channel.

    Example:
        @component
        def Count(examples: InputArtifact[Examples]):
            print(open_examples(examples, "train").NumRows())
    """
    tfxio_utils = import_tfx("components.util.tfxio_utils")
    artifact_class = import_tfx("types").Artifact
    artifacts: list[Artifact] = list(examples) if isinstance(examples, list | tuple) else [examples]
    if not artifacts:
        raise ValueError("open_examples needs at least one Examples artifact")
    for artifact in artifacts:
        if not isinstance(artifact, artifact_class) or artifact.type_name != "Examples":
            raise TypeError(
                f"open_examples takes Examples artifacts, not {type(artifact).__name__}; "
                "for a path, use tfxio_lite.open(path, split=...)"
            )
        splits = list_splits(artifact)
        if split not in splits:
            raise ValueError(f"{describe_unknown('split', split, splits)}; in {artifact.uri}")
    payload, data_view = tfxio_utils.resolve_payload_format_and_data_view_uri(artifacts)
    patterns, file_formats = tfxio_utils.get_file_format_and_patterns(artifacts, split)
    has_no_decoder = payload == PAYLOAD_FORMATS["FORMAT_PROTO"] and data_view is None
    if has_no_decoder and raw_record_column_name is None:
        raise ValueError(
            f"{artifacts[0].uri} holds FORMAT_PROTO with no DataView to decode it; "
            "give a raw_record_column_name to read its records undecoded"
        )
    return make_tfxio(
        patterns,
        telemetry_descriptors,
        payload,
        data_view_uri=data_view,
        schema=getattr(schema, "uri", schema),
        read_as_raw_records=has_no_decoder,
        raw_record_column_name=raw_record_column_name,
        file_format=file_formats,
    )


def list_splits(examples: Artifact) -> list[str]:
    """Returns an artifact's splits. It may have a pattern for each, in place of a folder."""
    patterns_key = import_tfx("components.util.examples_utils").CUSTOM_SPLIT_PATTERN_PROPERTY_NAME
    if examples.has_custom_property(patterns_key):
        patterns = examples.get_string_custom_property(patterns_key)
        return list(import_tfx("utils.json_utils").loads(patterns))
    return list(import_tfx("types.artifact_utils").decode_split_names(examples.split_names))
