"""Decodes a JPEG with libjpeg-turbo, and only as far down as a crop reaches.

Most of the work is to unpack the rows, which lie in one stream from the top. simplejpeg has no
option to stop early, so it gets a copy whose header states a lower height.
"""

import math
import re
import struct
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tfxio_lite.errors import require

simplejpeg = require("simplejpeg", "images")

_COLOR_SPACES = {1: "GRAY", 3: "RGB", 4: "RGBA"}
_BASELINE, _RESTARTS, _SCAN = 0xFFC0, 0xFFDD, 0xFFDA  # markers of the header's segments
# simplejpeg has one kind of error, so only libjpeg's words tell its faults apart.
_ROWS_ARE_LEFT = "extraneous bytes before marker 0xd9"  # after the last row that was asked for
_LOST_PIXELS = re.compile(
    "[Pp]remature end|bad (Huffman|arithmetic) code|instead of RST|progression"
)


def read_size(data: bytes) -> tuple[int, int] | None:
    """Returns the height and width, or None if this is not a JPEG for `decode`."""
    try:
        height, width, color_space, _ = simplejpeg.decode_jpeg_header(data)
    except (ValueError, IndexError, KeyError):
        return None
    return (height, width) if color_space in ("YCbCr", "Gray", "RGB") else None


def decode(
    data: bytes,
    size: tuple[int, int],
    channels: int,
    divisor: int,
    rows: int,
    *,
    is_rough: bool = False,
) -> NDArray[np.uint8]:
    """Returns at least the first `rows` of an image of `size`, once both sides are divided.

    Args:
        is_rough: Whether to use the faster and less exact transform, as TensorFlow does.

    Raises:
        ValueError: If those rows are damaged, or the file has no end.
    """
    height, width = size
    enough = (rows + 2) * divisor  # a row's colours also depend on those of the next
    at = _find_height(data) if enough < height else None
    if at:
        height = enough
        data = b"".join(
            [memoryview(data)[:at], struct.pack(">H", height), memoryview(data)[at + 2 :]]
        )
    pixels = np.empty((math.ceil(height / divisor), math.ceil(width / divisor), channels), np.uint8)
    least = {"min_height": len(pixels), "min_width": pixels.shape[1]} if divisor > 1 else {}
    try:
        simplejpeg.decode_jpeg(
            data, _COLOR_SPACES[channels], fastdct=is_rough, buffer=pixels, **least
        )
    except ValueError as error:
        if not (at and _ROWS_ARE_LEFT in str(error)):
            raise
    return pixels


def decode_plain_jpegs(images: Sequence[bytes], out: NDArray[np.uint8]) -> bool:
    """Roughly fills `[images, height, width, channels]`, or returns False if one is not that."""
    size, color_space = out.shape[1:3], _COLOR_SPACES.get(out.shape[3])
    for data, pixels in zip(images, out, strict=True):
        if color_space is None or read_size(data) != size:
            return False
        try:
            simplejpeg.decode_jpeg(data, color_space, fastdct=True, buffer=pixels)
        except ValueError:
            return False
    return True


def has_lost_pixels(error: ValueError) -> bool:
    """Tells damage from the harmless quirks of some cameras, for which `decode` raises too."""
    return bool(_LOST_PIXELS.search(str(error)))


def _find_height(data: bytes) -> int | None:
    """Returns where the height is stated, if all rows follow in one stream without markers."""
    at, found = 2, None
    while at + 10 <= len(data):
        marker, length = struct.unpack_from(">HH", data, at)
        if marker == _SCAN:
            return found if found and data[at + 4] == data[found + 4] else None  # all channels
        if marker == _RESTARTS or not 0xFFC0 <= marker < 0xFFFF:
            break
        found = at + 5 if marker == _BASELINE else found
        at += 2 + length
    return None
