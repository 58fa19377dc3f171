"""Splits TF-Ranking's ExampleListWithContext into tf.Examples with stock operations."""

from typing import NamedTuple

from google.protobuf import descriptor_pb2

from tfxio_lite.frameworks.tensorflow.kernel import tf
from tfxio_lite.frameworks.tensorflow.serving.lists import to_splits

_MESSAGE = "ExampleListBytes"
_FIELDS = ["examples", "context"]  # numbered from 1


class ExampleLists(NamedTuple):
    """Serialized tf.Examples: a context for each record, and the documents of all records."""

    contexts: tf.Tensor
    documents: tf.Tensor
    document_splits: tf.Tensor


def split_example_lists(records: tf.Tensor) -> ExampleLists:
    padded = tf.concat([[b""], records], 0)  # as decode_proto refuses an empty batch
    sizes, (documents, contexts) = tf.io.decode_proto(
        padded, _MESSAGE, _FIELDS, [tf.string] * 2, descriptor_source=_describe_message()
    )
    sizes, documents, contexts = sizes[1:], documents[1:], contexts[1:]
    counts = tf.cast(sizes[:, 0], tf.int64)
    are_documents = tf.sequence_mask(counts, tf.shape(documents)[1])
    return ExampleLists(
        tf.strings.reduce_join(contexts, axis=1),  # joining messages merges them
        tf.boolean_mask(documents, are_documents),
        to_splits(counts),
    )


def _describe_message() -> bytes:
    """Returns the descriptor of a message with the same wire form, whose fields stay bytes."""
    descriptors = descriptor_pb2.FileDescriptorSet()
    message = descriptors.file.add(name="example_list_bytes.proto").message_type.add(name=_MESSAGE)
    for number, name in enumerate(_FIELDS, 1):
        message.field.add(name=name, number=number, type="TYPE_BYTES", label="LABEL_REPEATED")
    return b"bytes://" + descriptors.SerializeToString()
