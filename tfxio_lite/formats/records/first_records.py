"""Tells from a file's first records what kind of message it holds."""

import contextlib
import re

from tfxio_lite._native import Kind
from tfxio_lite.encoding.columns import SEQUENCE
from tfxio_lite.errors import DataError
from tfxio_lite.formats.interface import Fragment
from tfxio_lite.formats.records import tfrecord
from tfxio_lite.formats.records.containers import IndexedContainer, read_indexed
from tfxio_lite.formats.records.example import ExampleColumns
from tfxio_lite.formats.records.messages import (
    OTHER_READERS,
    Message,
    describe_mix_up,
    find_features,
    holds_values,
)
from tfxio_lite.formats.records.record_chunk import Records
from tfxio_lite.formats.threads import SpareThreads
from tfxio_lite.limits import Limits
from tfxio_lite.storage.files import File

_SAMPLED_RECORDS = 8
_SAMPLED_BYTES = 2**17
_EMPTY_EXAMPLE = re.compile(rb"([\n\x12][\0\2\4\6\x08])*")  # even its names are empty
# What a list of tf.Examples, or a message without the field, gives in place of a feature's name.
_NO_NAME = re.compile(rb"(\n.+\x12.+)?", re.DOTALL)


def refuse_other_protos(
    file: File, record: Records, expected: Message, container: IndexedContainer | None
) -> None:
    """Raises a DataError if a file holds other messages, which would decode as empty rows.

    Protobuf skips fields that it does not know, so one such record may be what is `expected`. The
    file's first records decide, and they are read only if this `record` of it shows no feature.
    """
    of_lists = expected is Message.EXAMPLE_LIST
    shows_features = _shows_list_features if of_lists else _shows_features
    if shows_features(record):
        return
    first = read_first_records(file, Limits(), container)
    sample = [first.slice(at, at + 1) for at in range(min(len(first), _SAMPLED_RECORDS))]
    filled = [each for each in sample if not _EMPTY_EXAMPLE.fullmatch(each.to_arrow()[0].as_py())]
    if not filled or any(map(shows_features, filled)):
        return
    for each in filled:
        if reason := describe_mix_up(each, expected):
            raise DataError(reason, file=file.path)
    wanted = "ExampleListWithContexts" if of_lists else "tf.Examples or tf.SequenceExamples"
    raise DataError(f"the records are not {wanted}; {OTHER_READERS}", file=file.path)


def _shows_features(record: Records) -> bool:
    """A record that cannot be decoded counts too, as its reader will say what is wrong with it."""
    for message in Message.EXAMPLE, Message.SEQUENCE_EXAMPLE:
        features = find_features(record, message)
        if features is None:
            return message is Message.EXAMPLE
        if any(kind != Kind.NONE or not _NO_NAME.fullmatch(name) for name, kind in features):
            return True
    return False


def _shows_list_features(record: Records) -> bool:
    """Like `_shows_features`, for an ExampleListWithContext."""
    if holds_values(record, Message.EXAMPLE_LIST):
        return True
    if describe_mix_up(record, Message.EXAMPLE_LIST):
        return False
    features = find_features(record, Message.EXAMPLE_LIST)
    return features is None or any(name for name, _ in features)


def has_sequences(file: File, limits: Limits, container: IndexedContainer | None) -> bool:
    """Tells whether any of the first records has a feature list."""
    decoder = ExampleColumns(None, Message.SEQUENCE_EXAMPLE, limits, [(SEQUENCE,)])
    with contextlib.suppress(DataError):
        if records := read_first_records(file, limits, container):
            (batch,) = decoder.decode(records, len(records))
            return bool(batch.num_columns and batch.schema.field(0).type.num_fields)
    return False


def read_first_records(file: File, limits: Limits, container: IndexedContainer | None) -> Records:
    """Returns no records if reading fails, and leaves that for the reader to report."""
    if container is None:
        chunks = tfrecord.read(Fragment(file), limits, _SAMPLED_BYTES)
    else:
        threads = SpareThreads(chunk_bytes=_SAMPLED_BYTES)
        chunks = read_indexed(container, Fragment(file), limits, threads)
    with contextlib.suppress(DataError, OSError), contextlib.closing(chunks):
        for records in chunks:
            return records
    return Records.of([])
