"""Decodes an image to the channels and the type that TensorFlow Datasets declares for it."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfxio_lite.errors import DataError
from tfxio_lite.tensors.images.crops import Box
from tfxio_lite.tensors.images.encoded_image import EncodedImage, errors_are_damage, pillow
from tfxio_lite.tensors.images.jpeg import decode_plain_jpegs
from tfxio_lite.tensors.images.png import decode_plain_pngs

_GREY_WEIGHTS = np.array([9797, 19234, 3737], np.uint32)  # libpng's, in 15 bits
_GREY_MODES = (None, "1", "L", "LA", "I", "I;16")
_WIDENING = 257  # from 8 bits to 16


def decode_together(images: Sequence[bytes], out: NDArray[np.uint8]) -> bool:
    """Does for many ordinary images what `decode_as_stored` does, or else returns False."""
    return decode_plain_pngs(images, out) or decode_plain_jpegs(images, out)


def decode_as_stored(image: EncodedImage, channels: int, pixel_type: str | None) -> NDArray[Any]:
    """Returns `[height, width, channels]`. Without a `pixel_type`, that is uint8."""
    if pixel_type == "float32":  # whose four bytes are stored as the channels of one pixel
        if image.mode != "RGBA":
            raise DataError("is not a PNG of four channels, as an image of float32 is stored")
        return image.decode(4)[0].view("<f4")
    if pixel_type == "uint16":
        wide = _decode_16_bits(image)
        if wide is None:
            return decode_as_stored(image, channels, None).astype(np.uint16) * _WIDENING
        if wide.shape[2] != channels:
            raise DataError(f"has {wide.shape[2]} channels of 16 bits, not {channels}")
        return wide
    if channels == 1 and image.mode not in _GREY_MODES:
        return ((image.decode(3)[0] @ _GREY_WEIGHTS) >> 15).astype(np.uint8)[..., None]
    return image.decode(channels, is_rough=True)[0]


def _decode_16_bits(image: EncodedImage) -> NDArray[np.uint16] | None:
    """Returns None for fewer bits. Pillow keeps only one byte of a colour, so it reads twice."""
    if image.mode is None:
        return None

    def read(layout: str) -> NDArray[Any]:
        opened = pillow.open(io.BytesIO(image.data))
        opened.tile = [tile._replace(args=layout) for tile in opened.tile]
        return np.asarray(opened)

    with errors_are_damage():
        layout = pillow.open(io.BytesIO(image.data)).tile[0].args if image.is_png else None
        if layout == "I;16B":
            return read(layout).astype(np.uint16)[..., None]
        if layout == "LA;16B":
            return read("RGBA").view(">u2").astype(np.uint16)
        if layout in ("RGB;16B", "RGBA;16B"):
            high, low = read(layout), read(layout.replace("16B", "16L"))
            return np.stack([low, high], axis=3).view("<u2")[..., 0]
    return None


def resize_as_stored(
    pixels: NDArray[Any], box: Box, size: tuple[int, int], *, blends: bool
) -> NDArray[Any]:
    """Returns a part of such pixels in another size and the same type.

    Args:
        blends: Whether to filter as `EncodedImage.resize` does, or to take the nearest pixel.
    """
    if box == (0, 0, *size) and pixels.shape[:2] == size:
        return pixels
    corners = box.left, box.top, box.left + box.width, box.top + box.height
    method = pillow.Resampling.BILINEAR if blends else pillow.Resampling.NEAREST
    planes = [
        pillow.fromarray(plane).resize(size[::-1], method, corners)
        for plane in np.moveaxis(pixels, 2, 0).astype(np.float32, order="C")
    ]
    resized = np.stack(planes, axis=2)
    return resized if pixels.dtype.kind == "f" else resized.round().astype(pixels.dtype)
