"""What is known of a column of images: how many a row holds, and what their pixels are.

The common encoding does not tell one value from a list, so the frames come from a schema.
"""

import math
from collections.abc import Iterable

import pyarrow as pa
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.encoding.columns import SEQUENCE, Path, get_full_shape, strip_list_types
from tfxio_lite.storage.tfds_features import Features
from tfxio_lite.tensors.description import Description, Frames

_RAGGED: Frames = (None,)


def find_declared_frames(schema: schema_pb2.Schema, path: Path) -> Frames | None:
    """Returns the frames that a TFMD schema gives a feature, or None if it may be one image."""
    if path[0] == SEQUENCE:
        return _RAGGED
    counts = []
    features: Iterable[schema_pb2.Feature] = schema.feature
    for name in path:
        if (feature := next((each for each in features if each.name == name), None)) is None:
            return None
        if feature.HasField("shape"):
            counts.append(math.prod(dim.size for dim in feature.shape.dim))
        levels = [feature.value_count] if feature.HasField("value_count") else []
        for level in levels or feature.value_counts.value_count:
            if level.max not in (1, level.min or None):
                return _RAGGED
            counts.append(level.max)
        features = feature.struct_domain.feature
    return (math.prod(counts),) if math.prod(counts) > 1 else None


def find_table_frames(fields: Iterable[pa.Field], path: Path) -> Frames | None:
    """Returns the frames that a column's type in its table gives it, or None for one image."""
    sizes: list[int] = []
    for name in path:
        if (field := next((each for each in fields if each.name == name), None)) is None:
            return None
        item, depth = strip_list_types(field.type)
        if (shape := get_full_shape(field)) is None:
            return _RAGGED * (depth if len(path) == 1 else 1)
        sizes += shape
        fields = item if pa.types.is_struct(item) else ()
    return tuple(sizes) or None


def with_stated_pixels(tensor: Description, features: Features) -> Description:
    """Returns an image tensor that keeps the depths or labels which a features.json states."""
    feature = features.by_name.get(tensor.paths[0][0])
    if feature is None or feature.encoding != "image" or tensor.keeps_size:
        return tensor
    if feature.dtype != "uint8" or feature.has_label_pixels:
        tensor = tensor._replace(pixel_type=feature.dtype, channels=feature.shape[-1] or 1)
    return tensor._replace(has_label_pixels=feature.has_label_pixels)
