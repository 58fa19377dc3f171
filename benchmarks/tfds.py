"""Whole passes over TensorFlow Datasets' folders, against `tfds.load`: make bench-tfds

Each pass has a process of its own, so that its peak memory is known.
"""

import argparse
import io
import os
import resource
import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import tfxio_lite as tl

_DATA = Path("build/bench-data/tfds").absolute()
_SIDE, _HISTORY, _HORIZON = 224, 2, 16
_WINDOW_BATCH, _PEER_BUFFER = 64, 10_000


def _make_records() -> Iterator[dict[str, Any]]:
    rng = np.random.default_rng(0)
    for number in range(100_000):
        counts = {f"count_{at}": count for at, count in enumerate(rng.integers(0, 1000, 8))}
        embedding = rng.standard_normal((4, 4), np.float32)
        yield {**counts, "embedding": embedding, "text": f"row {number}", "label": number % 10}


def _make_digits() -> Iterator[dict[str, Any]]:
    rng = np.random.default_rng(0)
    for number in range(60_000):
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


def _write(name: str) -> None:
    import tensorflow_datasets as tfds
    from tensorflow_datasets import features

    label = features.ClassLabel(num_classes=10)
    observation = {"image": features.Image(shape=(_SIDE, _SIDE, 3))}
    observation["state"] = features.Tensor(shape=(8,), dtype=np.float32)
    step = {"observation": observation, "order": features.Text()}
    step["action"] = features.Tensor(shape=(7,), dtype=np.float32)
    record = {f"count_{at}": np.int32 for at in range(8)} | {"text": features.Text()}
    record["embedding"] = features.Tensor(shape=(4, 4), dtype=np.float32)
    connectors, rows = {
        "records": (record | {"label": label}, _make_records()),
        "digits": ({"image": features.Image(shape=(28, 28, 1)), "label": label}, _make_digits()),
        "jpeg_windows": ({"steps": features.Dataset(step)}, _make_episodes("JPEG", 200)),
        "png_windows": ({"steps": features.Dataset(step)}, _make_episodes("PNG", 50)),
    }[name]
    tfds.dataset_builders.store_as_tfds_dataset(
        name,
        "1.0.0",
        features.FeaturesDict(connectors),
        {"train": enumerate(rows)},
        data_dir=_DATA,
        download_config=tfds.download.DownloadConfig(try_download_gcs=False, num_shards=8),
    )


def _read_rows(name: str) -> Iterable[dict[str, Any]]:
    return tl.open(_DATA / name, split="train").Loader(batch_size=256, shuffle=False)


def _read_windows(name: str) -> Iterable[dict[str, Any]]:
    sizes = {"steps/observation": _HISTORY, "steps/order": 1, "steps/action": _HORIZON}
    windows = tl.open(_DATA / name, split="train").Windows("steps", sizes)
    return windows.Loader(batch_size=_WINDOW_BATCH)


def _load_rows(name: str) -> Iterable[dict[str, Any]]:
    import tensorflow as tf
    import tensorflow_datasets as tfds

    rows = tfds.load(name, split="train", data_dir=_DATA, download=False)
    return rows.batch(256).prefetch(tf.data.AUTOTUNE)


def _load_windows(name: str, *, decodes_first: bool) -> Iterable[dict[str, Any]]:
    """With `decodes_first` it decodes each frame once, but can afford to shuffle few windows."""
    import tensorflow as tf
    import tensorflow_datasets as tfds

    decoders = None if decodes_first else {"steps": tfds.decode.SkipDecoding()}
    episodes = tfds.load(
        name, split="train", data_dir=_DATA, download=False, shuffle_files=True, decoders=decoders
    )

    def cut(episode: dict[str, Any]) -> dict[str, Any]:
        steps = episode["steps"]
        steps = steps.batch(2**20).get_single_element() if decodes_first else steps
        starts = tf.range(len(steps["action"]) - _HORIZON + 1)[:, None]
        return {
            "image": tf.gather(steps["observation"]["image"], starts + tf.range(_HISTORY)),
            "state": tf.gather(steps["observation"]["state"], starts + tf.range(_HISTORY)),
            "order": tf.gather(steps["order"], starts),
            "action": tf.gather(steps["action"], starts + tf.range(_HORIZON)),
        }

    def decode(window: dict[str, Any]) -> dict[str, Any]:
        frames = [tf.io.decode_image(window["image"][at], 3) for at in range(_HISTORY)]
        return window | {"image": tf.stack(frames)}

    windows = episodes.map(cut, os.cpu_count()).unbatch()
    if decodes_first:
        windows = windows.shuffle(2**28 // (_HISTORY * _SIDE**2 * 3))
    else:
        windows = windows.shuffle(_PEER_BUFFER).map(decode, tf.data.AUTOTUNE)
    return windows.batch(_WINDOW_BATCH).prefetch(2)


_WINDOW_READERS = {
    "Loader": _read_windows,
    "tfds, decoding last": partial(_load_windows, decodes_first=False),
    "tfds, decoding first": partial(_load_windows, decodes_first=True),
}
_READERS: dict[str, dict[str, Callable[[str], Iterable[dict[str, Any]]]]] = {
    "records": {"Loader": _read_rows, "tfds": _load_rows},
    "digits": {"Loader": _read_rows, "tfds": _load_rows},
    "jpeg_windows": _WINDOW_READERS,
    "png_windows": _WINDOW_READERS,
}


def _time_pass(name: str, reader: str) -> tuple[int, float, int]:
    """Returns the rows, the seconds and the peak MiB. Imports are not timed."""
    if reader != "Loader":
        import tensorflow as tf
        import tensorflow_datasets as tfds

        _ = tf.data.Dataset.range(1).get_single_element(), tfds.load, tfds.decode
    start = time.perf_counter()
    rows = sum(len(next(iter(batch.values()))) for batch in _READERS[name][reader](name))
    seconds = time.perf_counter() - start
    return rows, seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def _run_apart(function: Callable[..., Any], *arguments: str) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(_READERS), default=list(_READERS))
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    print("| Data | Reader | Rows a second | Ours over it | Peak MiB |\n|---|---|--:|--:|--:|")
    for name in arguments.only:
        if not (_DATA / name / "1.0.0").exists():
            _run_apart(_write, name)
        _run_apart(_time_pass, name, "Loader")  # which builds the index, and does not count
        rounds = [
            {reader: _run_apart(_time_pass, name, reader) for reader in _READERS[name]}
            for _ in range(arguments.repeats)
        ]
        for reader in _READERS[name]:
            (rows,) = {each[0] for passes in rounds for each in passes.values()}
            seconds, peak = (statistics.median(r[reader][at] for r in rounds) for at in (1, 2))
            ratio = statistics.median(r[reader][1] / r["Loader"][1] for r in rounds)
            print(f"| {name} | {reader} | {rows / seconds:,.0f} | {ratio:.2f}x | {peak:,.0f} |")


if __name__ == "__main__":
    main()
