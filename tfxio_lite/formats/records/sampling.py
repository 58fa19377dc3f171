"""Tells from a TFRecord file's first records what kind of message it holds."""

import contextlib
import re

from tfxio_lite._native import Kind, _core
from tfxio_lite.encoding.columns import SEQUENCE
from tfxio_lite.errors import DataError
from tfxio_lite.formats.interface import Fragment
from tfxio_lite.formats.records import tfrecord
from tfxio_lite.formats.records.chunk import Records
from tfxio_lite.formats.records.example import OTHER_READERS, ExampleColumns
from tfxio_lite.limits import Limits
from tfxio_lite.storage.files import File

_SAMPLED_RECORDS = 8
_SAMPLED_BYTES = 2**17
_BOUNDS = Limits().max_depth, Limits().max_features, Limits().max_cells
_EMPTY_EXAMPLE = re.compile(rb"([\n\x12][\0\2\4\6\x08])*")  # even its names are empty
# What a list of tf.Examples, or a message without the field, gives in place of a feature's name.
_NO_NAME = re.compile(rb"(\n.+\x12.+)?", re.DOTALL)


def refuse_other_protos(file: File, record: Records) -> None:
    """Raises a DataError if a file holds other messages, which would decode as empty rows.

    Protobuf skips fields that it does not know, so one such record may be a tf.Example. The file's
    first records decide, and they are read only if this `record` of it shows no feature.
    """
    if _shows_features(record):
        return
    first = read_first_records(file, Limits())
    sample = [first.slice(at, at + 1) for at in range(min(len(first), _SAMPLED_RECORDS))]
    filled = [each for each in sample if not _EMPTY_EXAMPLE.fullmatch(each.to_arrow()[0].as_py())]
    if filled and not any(map(_shows_features, filled)):
        raise DataError(
            f"the records are not tf.Examples or tf.SequenceExamples; {OTHER_READERS}",
            file=file.path,
        )


def _shows_features(record: Records) -> bool:
    """A record that cannot be decoded counts too, as its reader will say what is wrong with it."""
    for as_sequence in False, True:
        found = _core.Decoder(as_sequence, None, None, *_BOUNDS).decode(record.spans, 1)
        if isinstance(found, _core.Failure):
            return not as_sequence
        for name, kind in *found[0].features, *found[0].sequences:
            if kind != Kind.NONE or not _NO_NAME.fullmatch(name):
                return True
    return False


def has_sequences(file: File, limits: Limits) -> bool:
    """Tells whether any of the first records has a feature list."""
    decoder = ExampleColumns(None, True, limits, [(SEQUENCE,)])
    with contextlib.suppress(DataError):
        if records := read_first_records(file, limits):
            (batch,) = decoder.decode(records, len(records))
            return bool(batch.num_columns and batch.schema.field(0).type.num_fields)
    return False


def read_first_records(file: File, limits: Limits) -> Records:
    """Returns no records if reading fails, and leaves that for the reader to report."""
    with (
        contextlib.suppress(DataError, OSError),
        contextlib.closing(tfrecord.read(Fragment(file), limits, _SAMPLED_BYTES)) as chunks,
    ):
        for records in chunks:
            return records
    return Records.of([])
