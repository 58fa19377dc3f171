"""Decodes and resizes one image with libraries, each of which works without the GIL."""

import io
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tfxio_lite.errors import DamagedDataError, DataError, require
from tfxio_lite.limits import Limits, describe_limit
from tfxio_lite.tensors.images import jpeg
from tfxio_lite.tensors.images.crops import Box

# The fastest resizer that does not alias when it shrinks.
resizing = require("cykooz_resizer", "images")
require("PIL", "images")
pillow = require("PIL.Image", "images")

Pixels: TypeAlias = NDArray[np.uint8]  # [height, width, channels]

_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP")
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_PIXEL_TYPES = {1: resizing.PixelType.U8, 3: resizing.PixelType.U8x3, 4: resizing.PixelType.U8x4}
_BILINEAR = resizing.ResizeAlg.convolution(resizing.FilterType.bilinear)
# A JPEG is decoded at a lower scale only if that leaves the resizer so many pixels for each of its
# own, along both sides. With fewer, the result would stray from that of the full scale.
_LEAST_SURPLUS = 2
_MOST_KEPT_BYTES = 2**22  # of working memory; a larger image gets a resizer of its own


class _Kept(threading.local):
    """A thread's resizer keeps its working memory, which would take page faults to get anew."""

    def __init__(self) -> None:
        self.resizer = resizing.Resizer()


_kept = _Kept()


class EncodedImage:
    """An image of which only the header has been read.

    Its errors are DataErrors whose reason goes after the name of its feature.
    """

    def __init__(self, data: bytes, limits: Limits) -> None:
        self.data = data
        self._limits = limits
        self._opened: Any = None  # Pillow's image, unless simplejpeg reads this one
        if size := jpeg.read_size(data):
            self.height, self.width = size
        else:
            self._open_with_pillow()
        if self.height * self.width > limits.max_pixels:
            raise self._refuse_size(f"{self.height:,} x {self.width:,} pixels")

    @property
    def mode(self) -> str | None:
        """Pillow's name for the stored channels, or None for an ordinary JPEG."""
        return None if self._opened is None else str(self._opened.mode)

    @property
    def is_png(self) -> bool:
        return self._opened is not None and self._opened.format == "PNG"

    def _open_with_pillow(self) -> None:
        try:
            self._opened = pillow.open(io.BytesIO(self.data), formats=_FORMATS)
        except (pillow.DecompressionBombError, pillow.DecompressionBombWarning):
            most = f"{pillow.MAX_IMAGE_PIXELS:,}"
            raise self._refuse_size(f"over PIL.Image.MAX_IMAGE_PIXELS, {most}") from None
        except pillow.UnidentifiedImageError:
            raise DamagedDataError(
                f"is not a JPEG, PNG, WebP, GIF or BMP image: its {len(self.data):,} bytes start "
                f"with {self.data[:8]!r}"
            ) from None
        except Exception as error:  # Pillow has many kinds for damage
            raise _refuse_damage(error) from None
        self.width, self.height = self._opened.size

    def _refuse_size(self, size: str) -> DataError:
        return DataError(
            f"is an image of {size}, past {describe_limit(self._limits, 'max_pixels')}"
        )

    def decode(
        self, channels: int, divisor: int = 1, rows: int | None = None, *, is_rough: bool = False
    ) -> tuple[Pixels, int]:
        """Returns the pixels, and what their sides were divided by, which is `divisor` or 1.

        Args:
            rows: How many are needed from the top, after that division. By default, all.
            is_rough: See `jpeg.decode`.
        """
        if self._opened is None and channels == 2:
            self._open_with_pillow()
        if self._opened is None:
            arguments = self.data, (self.height, self.width), channels, divisor, rows or self.height
            try:
                return jpeg.decode(*arguments, is_rough=is_rough), divisor
            except ValueError as error:
                if jpeg.has_lost_pixels(error):  # which Pillow would fill with grey
                    raise _refuse_damage(error) from None
                self._open_with_pillow()
        with errors_are_damage():
            return self._decode_with_pillow(channels), 1

    def _decode_with_pillow(self, channels: int) -> Pixels:
        image = self._opened
        if image.mode.startswith("I"):  # grey in 16 bits, which `convert` would clip
            image = pillow.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        if image.mode == "P":  # whose transparency `convert` would warn of
            image = image.convert("RGBA")
        if image.mode != _MODES[channels]:
            image = image.convert(_MODES[channels])
        return np.asarray(image).reshape(self.height, self.width, channels)

    def resize(self, box: Box, height: int, width: int, channels: int) -> bytes:
        """Returns a part of the image in another size, by Pillow's bilinear filter.

        As in Pillow's `resize(box=)`, the filter reaches past the edges of the box.
        """
        surplus = min(box.height / height, box.width / width) / _LEAST_SURPLUS
        divisor = next((d for d in (8, 4, 2) if d <= surplus), 1)
        _, bottom = _find_reach(box.top / divisor, box.height / divisor, height)
        pixels, divisor = self.decode(channels, divisor, bottom)
        box = Box(*(side / divisor for side in box))
        if box == (int(box.top), int(box.left), height, width):
            return pixels[int(box.top) :, int(box.left) :][:height, :width].tobytes()
        top, bottom = _find_reach(box.top, box.height, height)
        left, right = _find_reach(box.left, box.width, width)
        part = pixels[top:bottom, left:right]
        rows, columns, _ = part.shape
        inner = Box(box.top - top, box.left - left, box.height, box.width)
        within = resizing.CropBox(
            inner.left,
            inner.top,
            min(inner.width, columns - inner.left),
            min(inner.height, rows - inner.top),
        )
        source = resizing.ImageData(columns, rows, _PIXEL_TYPES[channels], part.tobytes())
        target = resizing.ImageData(width, height, _PIXEL_TYPES[channels])
        is_small = part.size + height * width < _MOST_KEPT_BYTES
        resizer = _kept.resizer if is_small else resizing.Resizer()
        options = resizing.ResizeOptions(_BILINEAR, use_alpha=True, crop_box=within)
        resizer.resize(source, target, options)
        return bytes(target.get_buffer())


def _find_reach(start: float, length: float, resized: int) -> tuple[int, int]:
    """Returns the span of pixels that the filter reads, along one side of a box."""
    margin = max(length / resized, 1) / 2
    return max(math.floor(start - margin), 0), math.ceil(start + length + margin)


@contextmanager
def errors_are_damage() -> Iterator[None]:
    """Pillow has many kinds of error for a damaged image."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        raise _refuse_damage(error) from None


def _refuse_damage(error: Exception) -> DamagedDataError:
    return DamagedDataError(f"is a cut or damaged image: {error}")
