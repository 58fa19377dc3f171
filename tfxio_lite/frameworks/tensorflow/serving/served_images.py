"""Decodes and resizes images with stock operations, for serving. Nothing here is random."""

import math
from typing import Any

import numpy as np

from tfxio_lite.frameworks.tensorflow.kernel import tf
from tfxio_lite.frameworks.tensorflow.serving.lists import Lists, get_sizes
from tfxio_lite.tensors.compiling import CompiledTensor
from tfxio_lite.tensors.description import Description

# By an image's channels: which of them are red, green, blue and alpha. One more holds 255.
_RGBA = [[0, 0, 0, 0], [0, 0, 0, 1], [0, 0, 0, 1], [0, 1, 2, 3], [0, 1, 2, 3]]
_GREY = [[0.299], [0.587], [0.114]]


def make_images(lists: Lists, tensor: CompiledTensor) -> Any:
    """Returns an image tensor of a feature's bytes."""
    described, spec = tensor.description, tensor.spec
    assert tensor.image is not None
    if spec.kind == "dense":
        count = math.prod(size or 1 for size in described.frames or ())
        fits = tf.equal(get_sizes(lists.join_levels()), count)
        lists = lists.require(fits, f"is missing, or does not have {count} images", depth=0)
    shape = (*(described.shape or (None, None)), described.channels)
    pixels = tf.map_fn(
        lambda data: _decode_and_resize(data, described),
        lists.values,
        fn_output_signature=tf.TensorSpec(shape, tf.uint8),
    )
    places = tf.cast(pixels, tf.int32) + 256 * np.arange(described.channels, dtype=np.int32)
    values = tf.gather(tensor.image.table.ravel(), places)
    if described.channels_first:
        values = tf.transpose(values, [0, 3, 1, 2])
    if spec.kind == "ragged":
        return tf.RaggedTensor.from_row_splits(values, lists.join_levels(), validate=False)
    if described.frames:
        rows = tf.size(lists.levels[0]) - 1
        values = tf.reshape(values, tf.concat([[rows, *described.frames], tf.shape(values)[1:]], 0))
    return tf.ensure_shape(values, (None, *spec.shape))


def _decode_and_resize(data: tf.Tensor, tensor: Description) -> tf.Tensor:
    method = "INTEGER_FAST" if tensor.keeps_size else "INTEGER_ACCURATE"
    stored = tf.cond(
        tf.io.is_jpeg(data),
        lambda: tf.io.decode_jpeg(data, 3, dct_method=method),
        lambda: tf.io.decode_image(data, expand_animations=False),
    )
    if tensor.keeps_size:
        stored = tf.ensure_shape(stored, [*tensor.shape, None])
    padded = tf.pad(tf.cast(stored, tf.float32), [[0, 0], [0, 0], [0, 1]], constant_values=255)
    rgba = tf.gather(padded, tf.gather(_RGBA, tf.shape(stored)[2]), axis=2)
    pixels = tf.ensure_shape(rgba, [None, None, 4])[..., : max(tensor.channels, 3)]
    if tensor.channels == 1:
        pixels = tf.round(tf.tensordot(pixels, _GREY, 1))
    if tensor.shape and tensor.channels == 4:  # a colour counts as much as it is opaque
        alpha = pixels[..., 3:]
        pixels = _resize(tf.concat([pixels[..., :3] * alpha, alpha], 2), tensor)
        pixels = tf.concat(
            [tf.math.divide_no_nan(pixels[..., :3], pixels[..., 3:]), pixels[..., 3:]], 2
        )
    elif tensor.shape:
        pixels = _resize(pixels, tensor)
    return tf.saturate_cast(tf.round(pixels), tf.uint8)


def _resize(pixels: tf.Tensor, tensor: Description) -> tf.Tensor:
    stored, wanted = tf.cast(tf.shape(pixels)[:2], tf.float32), np.array(tensor.shape, np.float32)
    scale = wanted / stored
    if tensor.crop is not None:
        scale = tf.fill([2], tf.reduce_max(scale))
    resized = tf.raw_ops.ScaleAndTranslate(
        images=pixels[None],
        size=tensor.shape,
        scale=scale,
        translation=(wanted - stored * scale) / 2,
        kernel_type="triangle",
    )
    return tf.ensure_shape(resized[0], [*tensor.shape, tensor.channels])
