"""Infers a TFMD schema from batches."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.analysis.census import Census, LengthCounts, Node
from tfxio_lite.analysis.figures import Kind
from tfxio_lite.encoding.columns import SEQUENCE
from tfxio_lite.tensors.representations import from_tfmd

_TYPES = {"int": schema_pb2.INT, "float": schema_pb2.FLOAT, "struct": schema_pb2.STRUCT}
_FLOAT32_INTEGERS = 2**24  # up to which float32 holds every integer
_FLOAT64_INTEGERS = 2**53


class _TypeFinder:
    """A Summary that keeps only which of TFMD's types hold all the values.

    FLOAT may round a fraction, but may not change a number's whole part, or take a tiny one for 0.
    """

    def __init__(self, kind: Kind) -> None:
        self._kind = kind
        self._fits_int = self._fits_float = True

    def add(self, values: pa.Array) -> None:
        if values.type == pa.uint64():
            self._fits_int &= int(values.to_numpy().max()) < 2**63
        elif values.type == pa.float64():
            sizes = np.abs(values.to_numpy())
            with np.errstate(over="ignore"):
                rounded = sizes[sizes.astype(np.float32) != sizes]
            is_spoiled = (rounded > _FLOAT32_INTEGERS) | (rounded < np.finfo(np.float32).tiny)
            self._fits_float &= not is_spoiled.any()
            is_whole = (sizes == np.floor(sizes)) & (sizes <= _FLOAT64_INTEGERS)
            self._fits_int &= bool(is_whole.all())

    def choose_type(self) -> "schema_pb2.FeatureType | None":
        """Returns the type, or None if only the column's own type holds the values."""
        if self._kind == "bytes":
            return schema_pb2.BYTES
        if self._kind == "float" and self._fits_float:
            return schema_pb2.FLOAT
        return schema_pb2.INT if self._fits_int else None


def infer_schema(batches: Iterable[pa.RecordBatch], skipped: str | None) -> schema_pb2.Schema:
    """Returns a schema that fits the batches. `skipped` names a column to leave out."""
    census = Census(_TypeFinder)
    for batch in batches:
        census.add(batch)
    columns = [node for node, _ in census.list_features() if node.name != skipped]
    columns.sort(key=lambda node: node.name == SEQUENCE)  # the sequences come last
    schema = schema_pb2.Schema()
    for node in columns:
        if node.name != SEQUENCE or node.children:
            _fill_feature(schema.feature.add(), node, census.num_rows)
    if any(feature.name == SEQUENCE for feature in schema.feature):
        # tf.Transform loads a schema of sequences only if it states all its tensors.
        for name, tensor in from_tfmd(schema, {}).items():
            schema.tensor_representation_group[""].tensor_representation[name].CopyFrom(tensor)
    return schema


def _fill_feature(feature: schema_pb2.Feature, node: Node, parents: int) -> None:
    feature.name = node.path[-1]
    if node.summary is None:
        feature.type = _TYPES.get(node.kind, schema_pb2.BYTES)
    elif type_ := node.summary.choose_type():
        feature.type = type_
    missing, *inner_nulls = node.count_nulls(parents)
    feature.presence.min_count = min(node.present, 1)
    if node.present and not missing:
        feature.presence.min_fraction = 1
    is_complete = not missing and not any(inner_nulls)
    _fill_lengths(feature, node, is_complete=is_complete)
    for child, count in node.list_children(parents):
        _fill_feature(feature.struct_domain.feature.add(), child, count)


def _fill_lengths(feature: schema_pb2.Feature, node: Node, *, is_complete: bool) -> None:
    """Gives a feature a shape if its lists all have one length and no nulls, or else counts."""
    levels = list(node.levels)
    if node.path[0] == SEQUENCE and len(node.path) == 2:
        while len(levels) < 2:  # steps and values, even if the rows never showed them
            levels.append(LengthCounts())
    has_one_length = all(0 < level.least == level.most for level in levels)
    if len(node.path) == 1 and node.summary and has_one_length and is_complete:
        for size in [level.most for level in levels] or [1]:
            feature.shape.dim.add(size=size)
        return
    for level in levels:
        count = feature.value_counts.value_count.add() if len(levels) > 1 else feature.value_count
        if level.count:
            count.min = level.least
            count.max = level.most
