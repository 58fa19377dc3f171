"""Chooses the part of an image that is resized, and whether it is mirrored."""

import math
import random
from typing import NamedTuple

from tfxio_lite.tensors.description import Description

_LEAST_AREA = 0.08  # as a share of the image's
_WIDEST = 4 / 3
_TRIES = 10


class Box(NamedTuple):
    """A part of an image, in pixels."""

    top: float
    left: float
    height: float
    width: float


class Crop(NamedTuple):
    box: Box
    is_flipped: bool


def choose_crop(tensor: Description, height: int, width: int, seed: int | None) -> Crop:
    """Returns the crop of an image. Without a seed, a random one is the center and not flipped."""
    if tensor.crop is None:
        box = Box(0, 0, height, width)
    else:
        box = _find_center(height, width, (tensor.shape[1] or 1) / (tensor.shape[0] or 1))
    if seed is None or not tensor.is_random:
        return Crop(box, is_flipped=False)
    # Python promises that `random()` gives the same numbers for a seed in every version.
    draws = random.Random(seed + (tensor.view << 64))
    is_flipped = draws.random() < 0.5 and tensor.flip
    if tensor.crop == "random":
        box = _draw_box(height, width, draws)
    return Crop(box, is_flipped)


def _find_center(height: int, width: int, aspect: float) -> Box:
    """Returns the largest box in the middle whose width is `aspect` times its height."""
    box_height, box_width = min(height, width / aspect), min(width, height * aspect)
    return Box((height - box_height) / 2, (width - box_width) / 2, box_height, box_width)


def _draw_box(height: int, width: int, draws: random.Random) -> Box:
    """Draws an area and an aspect until they fit. A long, thin image gives its middle."""
    for _ in range(_TRIES):
        area = height * width * (_LEAST_AREA + (1 - _LEAST_AREA) * draws.random())
        aspect = _WIDEST ** (2 * draws.random() - 1)
        rows, columns = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
        if 0 < rows <= height and 0 < columns <= width:
            top = int(draws.random() * (height - rows + 1))
            return Box(top, int(draws.random() * (width - columns + 1)), rows, columns)
    aspect = min(max(width / height, 1 / _WIDEST), _WIDEST)
    return Box(*map(math.floor, _find_center(height, width, aspect)))
