"""Tells a data set's format from the content of its files."""

import contextlib
from collections.abc import Sequence

from ..columns import SEQUENCE
from ..errors import DataError
from ..limits import Limits
from ..storage.files import File
from . import tfrecord
from .example import ExampleColumns
from .interface import Fragment

_SAMPLED_FILES = 4
_SAMPLED_BYTES = 2**17


def detect(files: Sequence[File], limits: Limits) -> str:
    """Whatever is not recognised is taken for TFRecord, whose reader says what is wrong."""
    sample = [file for file in files if file.size][:_SAMPLED_FILES]
    for file in sample[:1]:
        with file.open() as stream:
            head = stream.read(tfrecord.HEADER_BYTES)
        if head.startswith(b"PAR1") and not tfrecord.starts_with_frame(head):
            return "parquet"
    return "sequence_example" if any(_has_sequences(file, limits) for file in sample) else "example"


def _has_sequences(file: File, limits: Limits) -> bool:
    decoder = ExampleColumns(None, True, limits, [(SEQUENCE,)])
    with (
        contextlib.suppress(DataError),
        contextlib.closing(tfrecord.read(Fragment(file), limits, _SAMPLED_BYTES)) as chunks,
    ):
        for records in chunks:
            (batch,) = decoder.decode(records, len(records))
            return bool(batch.num_columns and batch.schema.field(0).type.num_fields)
    return False
