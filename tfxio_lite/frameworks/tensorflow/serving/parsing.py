"""Parses serialized Examples into columns with stock TensorFlow operations, for serving."""

from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from google.protobuf import descriptor_pb2

from tfxio_lite.encoding.columns import SEQUENCE, Path
from tfxio_lite.errors import SchemaError
from tfxio_lite.frameworks.tensorflow.kernel import tf
from tfxio_lite.frameworks.tensorflow.serving.lists import Lists, name_column, to_splits
from tfxio_lite.frameworks.tensorflow.serving.request_columns import Requests, Rows
from tfxio_lite.tensors.column import TensorColumn
from tfxio_lite.tensors.compiling import CompiledTensor, count_row_values

_Form: TypeAlias = Any  # a _FixedFeature, a VarLenFeature or a RaggedFeature

# TF-Ranking's ExampleListWithContext, with its messages left as bytes.
_LIST_MESSAGE = "ExampleListBytes"
_LIST_FIELDS = ["examples", "context"]  # numbered from 1

# Random values that stand for a missing feature, where no value of the column gives the default.
_MARKERS = {
    tf.string: bytes.fromhex("f5c0a1e96d3b8f27c4ff105a9be2d7"),
    tf.int64: -0x5D1C_93A7_E60B_48F3,
}


class _FixedFeature(NamedTuple):
    """A FixedLenFeature of one dimension, as a value that can be compared.

    Attributes:
        is_marked: Whether the defaults are a marker, to be replaced once the values are converted.
    """

    kind: tf.DType
    size: int
    defaults: tuple[Any, ...] | None = None
    is_marked: bool = False

    def to_spec(self) -> tf.io.FixedLenFeature:
        defaults = None if self.defaults is None else list(self.defaults)
        return tf.io.FixedLenFeature([self.size], self.kind, defaults)


class ParsedRequests(Requests):
    """A batch of serialized records, in which each feature is parsed once for all tensors.

    A feature is parsed in its tensors' own form if they agree on one, and otherwise as lists.

    Args:
        tensors: Those that read columns themselves.
        raw_column: The column that stands for the records themselves.
        are_lists: Whether the records are TF-Ranking's lists, whose documents are the steps.
    """

    def __init__(
        self,
        records: tf.Tensor,
        tensors: Iterable[CompiledTensor],
        raw_column: str | None,
        *,
        are_lists: bool,
    ) -> None:
        self._raw_path = (raw_column,)
        self._forms: dict[Path, _Form] = {}
        for tensor in tensors:
            for column in tensor.columns:
                if column.path != self._raw_path:
                    form = _choose_form(tensor, column)
                    if self._forms.setdefault(column.path, form) != form:
                        self._forms[column.path] = _make_ragged_form(_get_kind(column))
        context: dict[str, object] = {}
        steps: dict[str, object] = {}
        for path, form in self._forms.items():
            features = steps if is_sequence(path) else context
            spec = form.to_spec() if isinstance(form, _FixedFeature) else form
            features[name_feature(path)] = spec
        self._raw_records = records
        self._lists = _split_example_lists(records) if are_lists else None
        self._records = records if self._lists is None else self._lists.contexts
        # parse_example also reads the context of a SequenceExample.
        self._context = tf.io.parse_example(self._records, context) if context else {}
        self._steps = self._parse_steps(steps) if steps else {}

    def _parse_steps(self, steps: dict[str, object]) -> Any:
        if self._lists is None:
            return tf.io.parse_sequence_example(self._records, None, steps)[1]
        splits = self._lists.document_splits
        return {
            name: tf.RaggedTensor.from_row_splits(lists, splits, validate=False)
            for name, lists in tf.io.parse_example(self._lists.documents, steps).items()
        }

    def get_lists(self, tensor: str, column: TensorColumn) -> Lists:
        name = name_feature(column.path)
        label = name_column(tensor, name)
        if column.path == self._raw_path:
            return Lists(label, self._raw_records, [tf.range(tf.size(self._records, tf.int64) + 1)])
        parsed = (self._steps if is_sequence(column.path) else self._context)[name]
        return Lists(label, _restore_type(parsed.flat_values, column), parsed.nested_row_splits)

    def get_rows(self, tensor: CompiledTensor) -> Rows | None:
        form = None if tensor.members else self._forms.get(tensor.columns[0].path)
        if not isinstance(form, _FixedFeature):
            return None
        column = tensor.columns[0]
        values = _restore_type(self._context[name_feature(column.path)], column)
        if not (form.is_marked and form.defaults):
            return Rows(values, None)
        return Rows(values, _restore_type(tf.constant(form.defaults[0], form.kind), column))

    def get_sparse(self, tensor: CompiledTensor) -> tf.SparseTensor | None:
        column = tensor.columns[0]
        if tensor.members or not isinstance(self._forms.get(column.path), tf.io.VarLenFeature):
            return None
        parsed = self._context[name_feature(column.path)]
        return parsed.with_values(_restore_type(parsed.values, column))

    def are_missing(self, column: TensorColumn, rows: tf.Tensor) -> tf.Tensor:
        """Fails on an empty Feature, as TensorFlow has no other way to tell a missing one."""
        name, kind = name_feature(column.path), _get_kind(column)
        if column.path == self._raw_path:
            return tf.ones_like(rows)
        if is_sequence(column.path):
            return self._find_missing_steps(name, kind) | ~rows
        zero = tf.zeros([1], kind)
        feature = tf.io.FixedLenFeature([1], kind, zero)
        parsed = tf.io.parse_example(tf.where(rows, self._records, ""), {name: feature})[name]
        return tf.equal(parsed, zero)[:, 0]

    def are_present(self, column: TensorColumn) -> tf.Tensor:
        name, kind = name_feature(column.path), _get_kind(column)
        if is_sequence(column.path):
            return ~self._find_missing_steps(name, kind)
        # A value that is put before each record shows only where the record lacks the feature.
        lists = {tf.int64: "int64_list", tf.float32: "float_list", tf.string: "bytes_list"}
        first = tf.train.Example()
        value = b"1" if kind == tf.string else 1
        getattr(first.features.feature[name], lists[kind]).value.append(value)
        joined = tf.strings.join([first.SerializeToString(), self._records])
        feature = tf.io.FixedLenSequenceFeature([], kind, allow_missing=True)
        parsed = tf.io.parse_example(joined, {name: feature})[name]
        return tf.reduce_all(tf.equal(parsed, tf.zeros([], kind)), axis=1)

    def _find_missing_steps(self, name: str, kind: tf.DType) -> tf.Tensor:
        """Returns a mask of the records that lack a feature list."""
        if self._lists is not None:  # every feature has a step for each document
            return tf.zeros_like(self._records, tf.bool)
        # Of two entries with one key, protobuf keeps the last. So a list of one step that is put
        # before each record shows only where the record has none.
        first = tf.train.SequenceExample()
        first.feature_lists.feature_list[name].feature.add()
        joined = tf.strings.join([first.SerializeToString(), self._records])
        steps = tf.io.parse_sequence_example(joined, None, {name: _make_ragged_form(kind)})[1]
        return steps[name].row_lengths() > self._steps[name].row_lengths()


def is_sequence(path: Path) -> bool:
    """Returns whether a column is one of a SequenceExample's feature lists."""
    return len(path) > 1 and path[0] == SEQUENCE


def name_feature(path: Path) -> str:
    """Returns the name that the writer gives to a column."""
    return ".".join(path[1:] if is_sequence(path) else path)


def _choose_form(tensor: CompiledTensor, column: TensorColumn) -> _Form:
    kind = _get_kind(column)
    if is_sequence(column.path):
        return _make_ragged_form(kind)
    is_packed = tensor.description.kind == "sparse" and tensor.description.shape == (None,)
    if is_packed and not tensor.get_conversion().may_refuse:
        return tf.io.VarLenFeature(kind)
    return _find_fixed_feature(tensor, kind) or _make_ragged_form(kind)


def _find_fixed_feature(tensor: CompiledTensor, kind: tf.DType) -> _FixedFeature | None:
    """Returns how to parse a tensor's feature, or None if its rows need a look of their own."""
    described = tensor.description
    if described.kind != "dense" or described.decode or tensor.native.is_vector:
        return None
    if not (size := count_row_values(tensor.spec)):
        return None
    if described.default is None:
        return _FixedFeature(kind, size)
    stated = described.default
    defaults = stated if isinstance(stated, tuple) else (stated,) * size
    if (parsed := _to_parsed_values(tensor, defaults, kind)) is not None:
        return _FixedFeature(kind, size, parsed)
    if kind in _MARKERS and not tensor.get_conversion().may_refuse:
        return _FixedFeature(kind, size, (_MARKERS[kind],) * size, is_marked=True)
    return None


def _to_parsed_values(
    tensor: CompiledTensor, defaults: tuple[Any, ...], kind: tf.DType
) -> tuple[Any, ...] | None:
    """Returns values of the feature that are converted to the defaults, if there are any."""
    conversion = tensor.get_conversion()
    if kind == tf.string:
        return defaults if all(isinstance(value, bytes) for value in defaults) else None
    if conversion.source == np.uint64 or any(isinstance(value, bytes) for value in defaults):
        return None
    with np.errstate(all="ignore"):
        parsed = np.array(defaults).astype(kind.as_numpy_dtype).tolist()
    try:
        converted = conversion.convert_defaults(parsed)
    except SchemaError:
        return None
    is_same = converted.tobytes() == np.broadcast_to(tensor.get_fill(), len(parsed)).tobytes()
    return tuple(parsed) if is_same else None


def _restore_type(values: tf.Tensor, column: TensorColumn) -> tf.Tensor:
    return tf.bitcast(values, tf.uint64) if column.type == pa.uint64() else values


def _make_ragged_form(kind: tf.DType) -> tf.io.RaggedFeature:
    return tf.io.RaggedFeature(kind, row_splits_dtype=tf.int64)


def _get_kind(column: TensorColumn) -> tf.DType:
    if column.is_text:
        return tf.string
    return tf.float32 if pa.types.is_floating(column.type) else tf.int64


class _ExampleLists(NamedTuple):
    """Serialized tf.Examples: a context for each record, and the documents of all records."""

    contexts: tf.Tensor
    documents: tf.Tensor
    document_splits: tf.Tensor


def _split_example_lists(records: tf.Tensor) -> _ExampleLists:
    padded = tf.concat([[b""], records], 0)  # as decode_proto refuses an empty batch
    sizes, (documents, contexts) = tf.io.decode_proto(
        padded,
        _LIST_MESSAGE,
        _LIST_FIELDS,
        [tf.string] * 2,
        descriptor_source=_describe_list_message(),
    )
    sizes, documents, contexts = sizes[1:], documents[1:], contexts[1:]
    counts = tf.cast(sizes[:, 0], tf.int64)
    are_documents = tf.sequence_mask(counts, tf.shape(documents)[1])
    return _ExampleLists(
        tf.strings.reduce_join(contexts, axis=1),  # joining messages merges them
        tf.boolean_mask(documents, are_documents),
        to_splits(counts),
    )


def _describe_list_message() -> bytes:
    """Returns the descriptor of a message with the same wire form, whose fields stay bytes."""
    descriptors = descriptor_pb2.FileDescriptorSet()
    file = descriptors.file.add(name="example_list_bytes.proto")
    message = file.message_type.add(name=_LIST_MESSAGE)
    for number, name in enumerate(_LIST_FIELDS, 1):
        message.field.add(name=name, number=number, type="TYPE_BYTES", label="LABEL_REPEATED")
    return b"bytes://" + descriptors.SerializeToString()
