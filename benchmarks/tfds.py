"""The suite `tfds`: folders of TensorFlow Datasets against `tfds.load`, with peak memory."""

import io
import os
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

import tfxio_lite as tl

from .fingerprints import hash_rows
from .harness import Comparison, Contender
from .workloads import DATA_FOLDER

_EXAMPLES = {"records": 100_000, "digits": 60_000, "jpeg_windows": 200, "png_windows": 50}
_SHARDS = 8
_SIDE, _HISTORY, _HORIZON = 224, 2, 16
_ROW_BATCH, _WINDOW_BATCH = 256, 64
_PEER_BUFFER_WINDOWS, _PEER_BUFFER_BYTES = 10_000, 2**28


class _Folder(NamedTuple):
    name: str  # a key of _EXAMPLES
    scale: float

    @property
    def root(self) -> Path:
        return DATA_FOLDER / ("tfds" if self.scale == 1 else f"tfds-{self.scale:g}")

    @property
    def rows(self) -> int:
        return _open_ours(self).NumRows()

    def paths(self) -> list[str]:
        if not (self.root / self.name / "1.0.0").exists():
            _write(self)
        return [str(self.root / self.name)]

    def sample(self) -> "_Folder":
        return self


def list_tfds(scale: float) -> Iterator[Comparison]:
    compare = partial(Comparison, measures_memory=True)
    ours = [Contender("`Loader`", _read_rows)]
    peers = [Contender("`tfds.load`", _load_rows, prepare=_start_tfds)]
    digest = partial(hash_rows, columns=["label", "image", "embedding"])
    for name in "records", "digits":
        yield compare(f"tfds/{name}", name, _Folder(name, scale), ours, peers, digest)

    ours = [Contender("`Loader`", _read_windows)]
    peers = [
        Contender(name, partial(_load_windows, decodes_first=first), prepare=_start_tfds)
        for name, first in [
            ("`tfds.load`, decoding last", False),
            ("the same, decoding first", True),
        ]
    ]
    digest = partial(hash_rows, columns=["steps/action", "steps/observation/state"])
    for name, label in (
        ("jpeg_windows", "robot windows, JPEG"),
        ("png_windows", "robot windows, PNG"),
    ):
        yield compare(f"tfds/{name}", label, _Folder(name, scale), ours, peers, digest)


def _make_records(count: int) -> Iterator[dict[str, Any]]:
    rng = np.random.default_rng(0)
    for number in range(count):
        counts = {f"count_{at}": value for at, value in enumerate(rng.integers(0, 1000, 8))}
        embedding = rng.standard_normal((4, 4), np.float32)
        yield {**counts, "embedding": embedding, "text": f"row {number}", "label": number % 10}


def _make_digits(count: int) -> Iterator[dict[str, Any]]:
    rng = np.random.default_rng(0)
    for number in range(count):
        strokes = Image.fromarray((rng.random((7, 7)) < 0.25).astype(np.uint8) * 255)
        yield {"image": _encode(strokes.resize((28, 28)), "PNG"), "label": number % 10}


def _make_episodes(encoding: str, count: int) -> Iterator[dict[str, Any]]:
    """The camera pans over a picture that has detail at every scale."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        scene = np.full((_SIDE, 2 * _SIDE, 3), 128.0)
        for side, strength in (6, 1.0), (24, 0.5), (96, 0.2):
            noise = Image.fromarray(rng.integers(0, 256, (side, side, 3), np.uint8))
            scene += (np.asarray(noise.resize((2 * _SIDE, _SIDE))) - 128.0) * strength
        pixels = scene.clip(0, 255).astype(np.uint8)
        steps = []
        for at in range(rng.integers(50, 150)):
            frame = _encode(Image.fromarray(pixels[:, at : at + _SIDE]), encoding)
            observation = {"image": frame, "state": rng.standard_normal(8, np.float32)}
            action = rng.standard_normal(7, np.float32)
            steps.append({"observation": observation, "action": action, "order": "pick it up"})
        yield {"steps": steps}


def _encode(picture: Image.Image, encoding: str) -> bytes:
    picture.save(file := io.BytesIO(), encoding, quality=90, compress_level=1)
    return file.getvalue()


def _write(folder: _Folder) -> None:
    import tensorflow_datasets as tfds
    from tensorflow_datasets import features

    label = features.ClassLabel(num_classes=10)
    observation = {"image": features.Image(shape=(_SIDE, _SIDE, 3))}
    observation["state"] = features.Tensor(shape=(8,), dtype=np.float32)
    step = {"observation": observation, "order": features.Text()}
    step["action"] = features.Tensor(shape=(7,), dtype=np.float32)
    record = {f"count_{at}": np.int32 for at in range(8)} | {"text": features.Text()}
    record["embedding"] = features.Tensor(shape=(4, 4), dtype=np.float32)
    connectors, make_rows = {
        "records": (record | {"label": label}, _make_records),
        "digits": ({"image": features.Image(shape=(28, 28, 1)), "label": label}, _make_digits),
        "jpeg_windows": ({"steps": features.Dataset(step)}, partial(_make_episodes, "JPEG")),
        "png_windows": ({"steps": features.Dataset(step)}, partial(_make_episodes, "PNG")),
    }[folder.name]
    count = max(round(_EXAMPLES[folder.name] * folder.scale), _SHARDS)
    tfds.dataset_builders.store_as_tfds_dataset(
        folder.name,
        "1.0.0",
        features.FeaturesDict(connectors),
        {"train": enumerate(make_rows(count))},
        data_dir=folder.root,
        download_config=tfds.download.DownloadConfig(try_download_gcs=False, num_shards=_SHARDS),
    )


def _open_ours(folder: _Folder) -> tl.TFXIO:
    io = tl.open(folder.root / folder.name, split="train")
    if not folder.name.endswith("_windows"):
        return io
    sizes = {"steps/observation": _HISTORY, "steps/order": 1, "steps/action": _HORIZON}
    return io.Windows("steps", sizes)


def _read_rows(folder: _Folder) -> Iterable[dict[str, Any]]:
    return _open_ours(folder).Loader(batch_size=_ROW_BATCH, shuffle=False)


def _read_windows(folder: _Folder) -> Iterable[dict[str, Any]]:
    return _open_ours(folder).Loader(batch_size=_WINDOW_BATCH)


def _start_tfds() -> None:
    """Both libraries put work off until they are first used."""
    import tensorflow as tf
    import tensorflow_datasets as tfds

    _ = tf.data.Dataset.range(1).get_single_element(), tfds.load, tfds.decode


def _load_rows(folder: _Folder) -> Iterable[dict[str, Any]]:
    import tensorflow as tf
    import tensorflow_datasets as tfds

    rows = tfds.load(folder.name, split="train", data_dir=folder.root, download=False)
    return rows.batch(_ROW_BATCH).prefetch(tf.data.AUTOTUNE)


def _load_windows(folder: _Folder, *, decodes_first: bool) -> Iterable[dict[str, Any]]:
    """With `decodes_first` it decodes each frame once, but can afford to shuffle few windows."""
    import tensorflow as tf
    import tensorflow_datasets as tfds

    decoders = None if decodes_first else {"steps": tfds.decode.SkipDecoding()}
    episodes = tfds.load(
        folder.name,
        split="train",
        data_dir=folder.root,
        download=False,
        shuffle_files=True,
        decoders=decoders,
    )

    def cut(episode: dict[str, Any]) -> dict[str, Any]:
        steps = episode["steps"]
        steps = steps.batch(2**20).get_single_element() if decodes_first else steps
        starts = tf.range(len(steps["action"]) - _HORIZON + 1)[:, None]
        return {
            "image": tf.gather(steps["observation"]["image"], starts + tf.range(_HISTORY)),
            "steps/observation/state": tf.gather(
                steps["observation"]["state"], starts + tf.range(_HISTORY)
            ),
            "order": tf.gather(steps["order"], starts),
            "steps/action": tf.gather(steps["action"], starts + tf.range(_HORIZON)),
        }

    def decode(window: dict[str, Any]) -> dict[str, Any]:
        frames = [tf.io.decode_image(window["image"][at], 3) for at in range(_HISTORY)]
        return window | {"image": tf.stack(frames)}

    windows = episodes.map(cut, os.cpu_count()).unbatch()
    if decodes_first:
        windows = windows.shuffle(_PEER_BUFFER_BYTES // (_HISTORY * _SIDE**2 * 3))
    else:
        windows = windows.shuffle(_PEER_BUFFER_WINDOWS).map(decode, tf.data.AUTOTUNE)
    return windows.batch(_WINDOW_BATCH).prefetch(2)
