"""The public builder of image tensors."""

from collections.abc import Iterable, Sequence
from typing import Literal

from tfxio_lite.errors import SchemaError, describe_unknown
from tfxio_lite.tensors.builders import Column, DType, add_conversions, to_path
from tfxio_lite.tensors.description import Description
from tfxio_lite.tensors.ops.op import Op, check_count
from tfxio_lite.tensors.proto_form import Representation, to_representation

_MOST_SIDE = 2**16


def image(
    column: Column,
    size: Sequence[int] | None = None,
    *,
    crop: Literal["center", "random"] | None = None,
    flip: bool = False,
    channels: int = 3,
    channels_first: bool = False,
    frames: int | Literal["ragged"] | None = None,
    view: int = 0,
    dtype: DType = None,
    ops: Sequence[Op] = (),
) -> Representation:
    """Describes decoded images, as uint8 `[batch, height, width, channels]`.

    It needs the `images` extra. What is random depends only on the seed, the epoch and the row.

    Args:
        column: Of JPEG, PNG, WebP, GIF or BMP bytes, or of Hugging Face's image structs.
        size: The `(height, width)` to resize to. With None, a batch's images must have one size.
        crop: What is resized. None is the whole image; "center" its largest middle part with the
            sides of `size`; "random" 8% to 100% of its area, with sides within 3:4 and 4:3.
        flip: Whether half of the images, at random, are mirrored left to right.
        channels: 1 for grey, 3 for RGB, or 4 for RGBA. Every image is converted to that.
        channels_first: Whether the shape is `[batch, channels, height, width]`.
        frames: How many images a row holds, which adds a dimension after the batch's, or "ragged"
            for any number. They share one crop and flip. By default the column's type or the schema
            decides, and otherwise a row holds one image.
        view: A row's tensors with the same number share their crop and flip, as an image and its
            depth map must. Give two views of one image different numbers.
        dtype: The type to cast to; see `dense`. Values stay from 0 to 255.
        ops: What changes each value; see `dense`. `normalize` may have figures for each channel.

    Returns:
        A TensorRepresentation, for `WithTensors` or a TensorAdapterConfig.

    Raises:
        SchemaError: If an argument is not valid, or there is a `crop` but no `size`.

    Example:
        io.WithTensors({"image": tfxio_lite.image("image", (224, 224), crop="random", flip=True)})
    """
    if crop not in (None, "center", "random"):
        raise SchemaError(describe_unknown("crop", crop, ["center", "random"]))
    if crop is not None and size is None:
        raise SchemaError("a crop needs the size to resize it to: image(column, (height, width))")
    if channels not in (1, 3, 4):
        raise SchemaError(f"channels must be 1 for grey, 3 for RGB or 4 for RGBA, not {channels!r}")
    for name, flag in ("flip", flip), ("channels_first", channels_first):
        if flag not in (False, True):
            raise SchemaError(f"{name} must be True or False, not {flag!r}")
    counts = None
    if frames is not None:
        counts = (None if frames == "ragged" else check_count('frames, if not "ragged",', frames),)
    tensor = Description(
        "image",
        (to_path(column),),
        () if size is None else _check_size(size),
        crop=crop,
        flip=bool(flip),
        channels=int(channels),
        channels_first=bool(channels_first),
        frames=counts,
        view=check_count("view", view, least=0),
    )
    return to_representation(add_conversions(tensor, dtype, ops))


def _check_size(size: Sequence[int]) -> tuple[int, ...]:
    sides = list(size) if isinstance(size, Iterable) else []
    if len(sides) != 2:
        raise SchemaError(f"size must be (height, width), not {size!r}")
    return tuple(check_count("each side of size", side, most=_MOST_SIDE) for side in sides)
