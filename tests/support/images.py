"""Small pictures, as files' bytes."""

import io

import numpy as np
from PIL import Image


def make_picture(height=60, width=80, seed=0):
    """Smooth colours with some grain, as in a photograph."""
    rng = np.random.default_rng(seed)
    coarse = Image.fromarray(rng.integers(0, 256, (6, 8, 3), np.uint8))
    smooth = np.asarray(coarse.resize((width, height), Image.BICUBIC))
    return Image.fromarray((smooth + rng.normal(0, 6, smooth.shape)).clip(0, 255).astype(np.uint8))


def encode(picture, format="PNG", **options):
    file = io.BytesIO()
    picture.save(file, format, **options)
    return file.getvalue()


def decode(data):
    return Image.open(io.BytesIO(data))
