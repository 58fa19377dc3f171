"""The messages that are made of tf.train.Features, and how to tell a record of the wrong one."""

import enum
from typing import TypeAlias

from tfxio_lite._native import Kind, _core
from tfxio_lite.formats.records.record_chunk import Records
from tfxio_lite.limits import Limits

Specs: TypeAlias = list[tuple[bytes, Kind]]  # each feature's name and kind, for the core

OTHER_READERS = "read other messages with ProtoTFXIO, and any records with RawTfRecordTFXIO"


class Message(enum.Enum):
    """What the native decoder takes a record for. The values are for error messages."""

    EXAMPLE = "tf.Example"
    SEQUENCE_EXAMPLE = "tf.SequenceExample"
    EXAMPLE_LIST = "ExampleListWithContext"


def make_decoder(
    message: Message, features: Specs | None, sequences: Specs | None, limits: Limits
) -> _core.Decoder:
    """Returns a native decoder of these features and sequences. None stands for all."""
    return _core.Decoder(
        sequence_examples=message is Message.SEQUENCE_EXAMPLE,
        example_lists=message is Message.EXAMPLE_LIST,
        features=features,
        sequences=sequences,
        max_depth=limits.max_depth,
        max_features=limits.max_features,
        max_cells=limits.max_cells,
    )


def find_features(record: Records, message: Message) -> Specs | None:
    """Returns the features and sequences of one record, or None if it does not decode."""
    found = make_decoder(message, None, None, Limits()).decode(record.spans, 1)
    if isinstance(found, _core.Failure):
        return None
    return [*found[0].features, *found[0].sequences]


def holds_values(record: Records, message: Message) -> bool:
    """Tells whether one record decodes as `message`, and then has a feature with a kind.

    A list nests its Features one level deeper than the other messages do. So where one is taken
    for the other, the decoder fails, or finds only names without values.
    """
    return any(kind != Kind.NONE for _, kind in find_features(record, message) or ())


def describe_mix_up(record: Records, expected: Message) -> str | None:
    """Returns the reason for an error, if a list is taken for an Example or the reverse."""
    if holds_values(record, expected):
        return None
    if expected is not Message.EXAMPLE_LIST:
        if holds_values(record, Message.EXAMPLE_LIST):
            return (
                "found TF-Ranking's ExampleListWithContext, not a tf.Example or SequenceExample; "
                'pass format="elwc" to open'
            )
    elif holds_values(record, Message.EXAMPLE) or holds_values(record, Message.SEQUENCE_EXAMPLE):
        return (
            "found a tf.Example or tf.SequenceExample, not an ExampleListWithContext; "
            'these are detected, so do not pass format="elwc"'
        )
    return None
