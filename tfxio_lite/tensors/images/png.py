"""Decodes many PNGs of one known size at once, as Pillow's set-up takes longer than a small one.

It takes only the plainest form, which is what TensorFlow Datasets writes: 8 bits for each of the
wanted channels, and no interlacing. Pillow reads any other, and says what is wrong with a bad one.
"""

import struct
from collections.abc import Sequence

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from tfxio_lite._native import _core

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_COLOR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}  # by the number of channels
_CHUNK = struct.Struct(">I4s")  # its size and its kind; the data and a checksum follow
_CHECKSUM_BYTES = 4


def decode_plain_pngs(images: Sequence[bytes], out: NDArray[np.uint8]) -> bool:
    """Fills `[images, height, width, channels]`, or returns False if any image is not that."""
    _, height, width, channels = out.shape
    stated = struct.pack(">IIBB3x", width, height, 8, _COLOR_TYPES[channels])
    header = _SIGNATURE + _CHUNK.pack(len(stated), b"IHDR") + stated
    size = height * (1 + width * channels)
    inflated = []
    for image in images:
        if not image.startswith(header):
            return False
        inflater = isal_zlib.decompressobj()
        try:
            rows = inflater.decompress(_join_data(image, len(header) + _CHECKSUM_BYTES), size + 1)
        except (struct.error, isal_zlib.error):  # type: ignore[misc]
            return False
        if len(rows) != size or not inflater.eof:  # which includes zlib's checksum
            return False
        inflated.append(rows)
    return _core.unfilter_png(b"".join(inflated), out)


def _join_data(image: bytes, at: int) -> bytes:
    """Returns the compressed pixels in the chunks from an offset on."""
    parts: list[bytes] = []
    while True:
        size, kind = _CHUNK.unpack_from(image, at)
        at += _CHUNK.size
        if kind == b"IEND":
            return b"".join(parts)
        if kind == b"IDAT":
            parts.append(image[at : at + size])
        at += size + _CHECKSUM_BYTES
