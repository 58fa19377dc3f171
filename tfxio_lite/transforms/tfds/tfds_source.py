"""Gives a source of TensorFlow Datasets' records the schema and the tensors of features.json."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.clauses.clause import Derive
from tfxio_lite.clauses.marks import make_mark, with_mark
from tfxio_lite.encoding.columns import strip_list_types
from tfxio_lite.encoding.tfmd import LEAF_TYPES
from tfxio_lite.errors import quote
from tfxio_lite.sources.source import Source
from tfxio_lite.storage.tfds_features import Feature, Features, Shape
from tfxio_lite.tensors.description import Default, Description
from tfxio_lite.tensors.proto_form import to_representation
from tfxio_lite.transforms.damage import skip_bad_images
from tfxio_lite.transforms.tfds.feature_layout import FeatureLayout
from tfxio_lite.transforms.tfds.stored_features import StoredFeature

_FEATURE_TYPES = {type_: kind for kind, type_ in LEAF_TYPES.items()}
_SAMPLED_ROWS = 64
_AMBIGUOUS = "its values are stored flat, without the sizes that its shape leaves open"


def apply_features(source: Source, features: Features) -> Source:
    """Returns a source of tf.Examples that had no schema, with what features.json says of it."""
    layouts = {name: FeatureLayout(feature) for name, feature in features.by_name.items()}
    refusals = {name: cause for name, layout in layouts.items() if (cause := _find_refusal(layout))}
    sampled = _sample_columns(source) if refusals else {}
    schema = schema_pb2.Schema()
    tensors = {}
    for name, layout in layouts.items():
        if name in refusals:  # what is stored for it stays readable, as columns
            own = [column for column in sampled if f"{column}/".startswith(f"{name}/")]
            schema.feature.extend(schema_pb2.Feature(name=each, type=sampled[each]) for each in own)
            tensors[name] = to_representation(_refuse_tensor(refusals[name], own))
        else:
            schema.feature.extend(_declare(layout))
            tensors[name] = to_representation(_describe_tensor(layout))
    source = replace(source.with_schema(schema), stated_tensors=tensors, features=features)
    for name, layout in layouts.items():
        if layout.needs_deriving and name not in refusals:
            formula = StoredFeature(layout, source.limits)
            field = pa.field(name, layout.column_type)
            field = with_mark(field, make_mark(formula, field, {}))
            source = source.with_clause(Derive(formula, field))
    return skip_bad_images(source)


def _find_refusal(layout: FeatureLayout) -> str | None:
    """Returns why a feature's tensor cannot be made, if it cannot."""
    return layout.feature.refusal or (_AMBIGUOUS if layout.is_ambiguous else None)


def _sample_columns(source: Source) -> Mapping[str, int]:
    """Returns the TFMD type of each feature that the first records have."""
    fields = (field for batch in source.read_once(_SAMPLED_ROWS) for field in batch.schema)
    types = {field.name: strip_list_types(field.type)[0] for field in fields}
    return {name: _FEATURE_TYPES[type_] for name, type_ in types.items() if type_ != pa.null()}


def _refuse_tensor(cause: str, columns: Sequence[str]) -> Description:
    remedy = "leave it out with Project"
    if columns:
        remedy += f", or make a tensor of {', '.join(map(quote, columns))} with WithTensors"
    return Description("refused", tuple((name,) for name in columns), reason=f"{cause}; {remedy}")


def _declare(layout: FeatureLayout) -> list[schema_pb2.Feature]:
    """Returns the Example's features that hold one of features.json."""
    name, *others = layout.stored_names
    values = schema_pb2.Feature(name=name, type=_FEATURE_TYPES[layout.stored_type])
    shape = layout.feature.lengths + (() if layout.is_raw else layout.item_shape)
    if None in shape or layout.is_nested:
        values.value_count.SetInParent()
    elif layout.feature.is_optional:
        values.value_count.min = values.value_count.max = math.prod(size or 0 for size in shape)
    else:
        values.presence.min_fraction = 1
        values.shape.dim.extend(schema_pb2.FixedShape.Dim(size=size) for size in shape)
        values.shape.SetInParent()
    return [values, *(schema_pb2.Feature(name=each, type=schema_pb2.INT) for each in others)]


def _describe_tensor(layout: FeatureLayout) -> Description:
    """Images of a fixed size are decoded. Any other feature is dense, unless a size is open."""
    feature, shape = layout.feature, layout.shape
    tensor = Description("dense", ((feature.name,),), shape)
    if feature.lengths and None in shape:
        tensor = tensor._replace(sequence=feature.sequence)
    if feature.encoding == "image":
        if all(feature.shape) and len(feature.shape) == 3:
            return _describe_image(tensor, feature)
    elif layout.is_raw:
        tensor = tensor._replace(decode=feature.dtype)
    elif feature.dtype not in ("string", "float32", "int64", "uint64"):
        tensor = tensor._replace(dtype=feature.dtype)
    if None not in shape:
        return tensor._replace(default=_choose_default(feature))
    is_one_array = not feature.lengths or (None in layout.item_shape and not layout.is_raw)
    return tensor._replace(
        kind="ragged",
        shape=(),
        partitions=shape[layout.depth :],
        is_regular=is_one_array and layout.depth > 1,
    )


def _describe_image(tensor: Description, feature: Feature) -> Description:
    size: Shape = feature.shape[:2]
    image = tensor._replace(kind="image", shape=size, frames=feature.lengths, keeps_size=True)
    pixel_type = None if feature.dtype == "uint8" else feature.dtype
    return image._replace(channels=feature.shape[2] or 3, pixel_type=pixel_type)


def _choose_default(feature: Feature) -> Default | None:
    """TensorFlow Datasets fills a missing optional value with the least of its type."""
    if not feature.is_optional:
        return None
    if feature.dtype in ("string", "bool"):
        return b"" if feature.dtype == "string" else 0
    if "int" in feature.dtype:
        return int(np.iinfo(feature.dtype).min)
    # It does so in float32, which is what an Example holds.
    return -np.inf if feature.dtype == "float64" else float(np.finfo(feature.dtype).min)
