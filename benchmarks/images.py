"""JPEGs of about 500 x 375 to random crops of 224 x 224, against tuned tf.data."""

import io
import os
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf
from PIL import Image

import tfxio_lite as tl

from .examples import write_examples
from .files import Data
from .graph import consume_in_graph
from .harness import Comparison
from .readers import open_ours
from .timing import Contender, time_whole_pass
from .workloads import Feature, Workload

_PHOTOS = Workload("photos", 1024, (Feature("image", "BYTES"), Feature("label", "INT")), 64)
_SIZE = 224, 224


def comparisons(scale: float) -> Iterator[Comparison]:
    data = Data(_PHOTOS, "plain", scale, laps=4, write=_write_photos)
    peers = tuple(
        Contender(f"tf.data, {name}", partial(_read_theirs, calls), _view, consume_in_graph)
        for name, calls in [("autotuned", tf.data.AUTOTUNE), ("fixed", 2 * (os.cpu_count() or 1))]
    )
    for name, ours in [
        ("dataset", Contender("TFDataset", _read_our_dataset, _view, consume_in_graph)),
        ("loader", Contender("Loader", _read_our_loader, _view)),
    ]:
        yield Comparison(
            f"trainer/images/{name}", data, ours, peers, 1.2, time_whole_pass, warm_up=True
        )


def _view(batch: dict[str, Any]) -> dict[str, Any]:
    """Each side draws its own crops, so only the labels and the images' shape are compared."""
    assert batch["image"].shape[1:] == (*_SIZE, 3)
    return {"label": batch["label"]}


def _write_photos(data: Data, seed: int, path: Path) -> None:
    rng = np.random.default_rng(seed)
    rows = range(data.file_rows)
    table = pa.table({"image": [[_make_photo(rng)] for _ in rows], "label": [[n] for n in rows]})
    write_examples(data.workload, table, data.form, path)


def _make_photo(rng: np.random.Generator) -> bytes:
    """Returns detail at every scale, as a photograph has. It takes about 100 kB, as in ImageNet."""
    size = 500 + rng.integers(-40, 41), 375 + rng.integers(-30, 31)
    pixels = np.full((size[1], size[0], 3), 128.0)
    for side, strength in (6, 1.0), (24, 0.5), (96, 0.3), (384, 0.22):
        noise = Image.fromarray(rng.integers(0, 256, (side, side, 3), np.uint8))
        pixels += (np.asarray(noise.resize(size, Image.Resampling.BICUBIC)) - 128.0) * strength
    file = io.BytesIO()
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=95)
    return file.getvalue()


def _open_ours(data: Data) -> tl.TFXIO:
    crops = tl.image("image", _SIZE, crop="random", flip=True)
    return open_ours(data).WithTensors({"image": crops})


def _read_our_dataset(data: Data) -> tf.data.Dataset:
    return _open_ours(data).TFDataset(batch_size=data.workload.batch_size, shuffle=False)


def _read_our_loader(data: Data) -> Iterable[Any]:
    return _open_ours(data).Loader(batch_size=data.workload.batch_size, shuffle=False)


def _read_theirs(calls: int, data: Data) -> tf.data.Dataset:
    records = tf.data.TFRecordDataset(data.paths(), buffer_size=8 * 2**20)
    return records.map(_crop_one, calls).batch(data.workload.batch_size).prefetch(2)


def _crop_one(record: tf.Tensor) -> dict[str, tf.Tensor]:
    """It decodes only the crop. Its resize does not filter, which is faster, and aliases."""
    features = {
        "image": tf.io.FixedLenFeature([], tf.string),
        "label": tf.io.FixedLenFeature([1], tf.int64),
    }
    row = tf.io.parse_single_example(record, features)
    start, size, _ = tf.image.sample_distorted_bounding_box(
        tf.io.extract_jpeg_shape(row["image"]),
        tf.zeros([1, 0, 4]),
        min_object_covered=0,
        aspect_ratio_range=(3 / 4, 4 / 3),
        area_range=(0.08, 1),
        max_attempts=10,
        use_image_if_no_bounding_boxes=True,
    )
    pixels = tf.io.decode_and_crop_jpeg(row["image"], tf.concat([start[:2], size[:2]], 0), 3)
    pixels = tf.cast(tf.image.resize(pixels, _SIZE), tf.uint8)
    return {"image": tf.image.random_flip_left_right(pixels), "label": row["label"]}
