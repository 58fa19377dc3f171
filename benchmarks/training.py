"""The suites `training` and `first-batch`: how fast, and how soon, batches reach a trainer."""

import io
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf
from PIL import Image

import tfxio_lite as tl
from tfxio_lite import ops

from .fingerprints import hash_rows
from .harness import Comparison, Contender, Pass, Table, find_median_seconds
from .shuffling import SortedData
from .workloads import (
    CATEGORIES,
    CLICKS,
    IMAGES,
    NUMBERS,
    SPARSE,
    TOKENS,
    WIDE,
    Data,
    Feature,
    Workload,
    open_ours,
    read_arrays,
    write_examples,
)

Tensors = dict[str, Any]

_DTYPES = {"INT": tf.int64, "FLOAT": tf.float32, "BYTES": tf.string}
_PARALLEL = {"num_parallel_calls": tf.data.AUTOTUNE, "deterministic": False}
_READ_BUFFER_BYTES = 8 * 2**20
_SHUFFLE_ROWS = 10_000
_PADDED_LENGTH = 256  # about half of the rows are cut, and the others padded
_IDS = 100_000  # hash buckets, or values in a vocabulary
_PHOTOS = Workload("photos", 1024, (Feature("image", "BYTES"), Feature("label", "INT")), 64)
_CROP_SIZE = 224, 224


def list_training(scale: float) -> Iterator[Comparison]:
    clicks = Data(CLICKS, "plain", scale, copies=3, laps=4)  # these hold about 1 GB each
    tokens = Data(TOKENS, "plain", scale, copies=5, laps=4)
    yield from _list_datasets(clicks, tokens)
    yield from _list_features(clicks)
    yield _compare_crops(scale)
    yield from _list_loaders(clicks, tokens)


# TFDataset against tuned tf.data


def _list_datasets(large_clicks: Data, tokens: Data) -> Iterator[Comparison]:
    scale = tokens.scale
    clicks = Data(CLICKS, "plain", scale, laps=8)
    for name, label, data, target, batch_size in [
        ("clicks", "clicks", clicks, 4.5, None),
        ("gzip", "clicks, gzip", replace(clicks, form="gzip", laps=4), 3, None),
        ("batches-of-32", "clicks, 32 rows a batch", replace(clicks, laps=2), 1.3, 32),
        ("sparse", "sparse", Data(SPARSE, "plain", scale, laps=4), 3, None),
        ("wide", "wide", Data(WIDE, "plain", scale, laps=8), 4, None),
        ("images", "images, not decoded", Data(IMAGES, "plain", scale, laps=8), 1.5, None),
    ]:
        ours = partial(_read_dataset, batch_size=batch_size)
        theirs = partial(_read_tuned, batch_size=batch_size)
        yield _compare_in_graph(f"dataset/{name}", label, data, ours, theirs, target)

    ours = partial(_read_dataset, tensors={"ids": tl.padded("ids", _PADDED_LENGTH, mask="mask")})
    theirs = partial(_read_tuned, finish=_pad_tokens)
    yield _compare_in_graph("dataset/padded-tokens", "tokens, padded", tokens, ours, theirs, 3)

    ours = partial(_read_dataset, tensors={"ids": tl.sparse("ids")})
    theirs = partial(_read_tuned, ragged=False)
    yield _compare_in_graph("dataset/sparse-tokens", "tokens, sparse", tokens, ours, theirs, 3)

    shuffled = [
        Contender("`TFDataset`", partial(_read_dataset, shuffle=True), _take_in_graph, 4.5),
        Contender("`Loader.tf_dataset()`", _read_loader_dataset, _take_in_graph, 4),
    ]
    peer = Contender("tuned tf.data", partial(_read_tuned, shuffle=True), _take_in_graph)
    yield Comparison(
        "training/dataset/shuffled", "clicks, shuffled", large_clicks, shuffled, [peer]
    )


def _compare_in_graph(
    name: str, label: str, data: Data, read_ours: Any, read_theirs: Any, target: float
) -> Comparison:
    ours = Contender("`TFDataset`", read_ours, _take_in_graph, target)
    peer = Contender("tuned tf.data", read_theirs, _take_in_graph)
    return Comparison(f"training/{name}", label, data, [ours], [peer])


@tf.function
def _take_in_graph(batches: tf.data.Iterator) -> tf.Tensor:
    """Sums the size of every tensor, so that none can be pruned."""
    size = tf.constant(0, tf.int64)
    for batch in batches:
        tensors = tf.nest.flatten(batch, expand_composites=True)
        size += tf.add_n([tf.size(tensor, tf.int64) for tensor in tensors])
    return size


def _read_dataset(
    data: Data,
    *,
    batch_size: int | None = None,
    shuffle: bool = False,
    tensors: tl.TensorRepresentations | None = None,
) -> tf.data.Dataset:
    source = open_ours(data).WithTensors(tensors) if tensors else open_ours(data)
    size = batch_size or data.workload.batch_size
    return source.TFDataset(batch_size=size, shuffle=shuffle, shuffle_buffer_size=_SHUFFLE_ROWS)


def _read_loader(data: Data) -> Any:
    return open_ours(data).Loader(batch_size=data.workload.batch_size, shuffle_seed=0)


def _read_loader_dataset(data: Data) -> tf.data.Dataset:
    return _read_loader(data).tf_dataset()


def _read_tuned(
    data: Data,
    *,
    batch_size: int | None = None,
    shuffle: bool = False,
    finish: Callable[[Tensors], Tensors] = dict,
    ragged: bool = True,
) -> tf.data.Dataset:
    """`finish` changes the parsed tensors. Unless `ragged`, a workload's lists are all sparse."""
    features = describe_features(data.workload, ragged=ragged and data.workload.ragged)
    batches = read_records(data, batch_size=batch_size, shuffle=shuffle)
    parsed = batches.map(lambda batch: finish(tf.io.parse_example(batch, features)), **_PARALLEL)
    return parsed.prefetch(tf.data.AUTOTUNE)


def read_records(
    data: Data, *, batch_size: int | None = None, shuffle: bool = False
) -> tf.data.Dataset:
    """Shuffles and batches in each file's reader, so that threads hand over whole batches."""
    compression = "GZIP" if data.form == "gzip" else ""

    def read_file(path: tf.Tensor) -> tf.data.Dataset:
        records = tf.data.TFRecordDataset(path, compression, _READ_BUFFER_BYTES)
        if shuffle:
            records = records.shuffle(_SHUFFLE_ROWS)
        return records.batch(batch_size or data.workload.batch_size)

    return tf.data.Dataset.from_tensor_slices(data.paths()).interleave(read_file, **_PARALLEL)


def describe_features(workload: Workload, *, ragged: bool = False) -> dict[str, Any]:
    """Returns what `tf.io.parse_example` takes."""

    def describe(feature: Feature) -> Any:
        dtype = _DTYPES[feature.type]
        if feature.dense:
            return tf.io.FixedLenFeature([feature.count[0]], dtype)
        if ragged:
            return tf.io.RaggedFeature(dtype, row_splits_dtype=tf.int64)
        return tf.io.VarLenFeature(dtype)

    return {feature.name: describe(feature) for feature in workload.features}


def _pad_tokens(tensors: Tensors) -> Tensors:
    ids = tensors["ids"]
    mask = tf.sequence_mask(ids.row_lengths(), _PADDED_LENGTH)
    return tensors | {"ids": ids.to_tensor(shape=[None, _PADDED_LENGTH]), "mask": mask}


# Features that are ready for a model. A job is "hashed" or "vocabularies".


def _list_features(clicks: Data) -> Iterator[Comparison]:
    for name, label, job, batch_size, target in [
        ("hashed", "hashed", "hashed", 1024, 8),
        ("hashed-128", "hashed, 128 rows a batch", "hashed", 128, 5),
        ("vocabularies", "vocabularies", "vocabularies", 1024, 6),
    ]:
        ours = partial(_read_our_features, job, batch_size)
        theirs = partial(_read_their_features, job, batch_size)
        comparison = _compare_in_graph(f"features/{name}", label, clicks, ours, theirs, target)
        yield replace(comparison, digest=hash_features)


def hash_features(batches: Iterable[Tensors]) -> np.ndarray:
    """TensorFlow's log1p in float32 differs in its last bits, so only its sign is compared."""
    return hash_rows(batch | {"numbers": np.greater(batch["numbers"], 0)} for batch in batches)


@cache
def _list_vocabularies(scale: float) -> dict[str, list[bytes]]:
    """Returns each category's values in the files, and then others, up to `_IDS` in all."""
    tensors = {name: tl.dense(name, ops=[ops.vocabulary(top_k=_IDS)]) for name in CATEGORIES}
    fitted = open_ours(Data(CLICKS, "plain", scale)).WithTensors(tensors).Fit()
    others = [b"_%07d" % number for number in range(_IDS)]
    return {
        name: (ops.list_ops(tensor)[0].values + others)[:_IDS]
        for name, tensor in fitted.TensorRepresentations().items()
        if name in tensors
    }


@cache
def make_our_features(job: str, scale: float) -> tl.TensorRepresentations:
    if job == "vocabularies":
        known = _list_vocabularies(scale)
        ids = [tl.dense(name, ops=[ops.vocabulary(known[name])]) for name in CATEGORIES]
    else:
        ids = [tl.dense(name, hash_buckets=_IDS) for name in CATEGORIES]
    return {"numbers": tl.stack(NUMBERS, ops=[ops.log1p()]), "ids": tl.stack(ids)}


@cache
def make_their_features(job: str, scale: float) -> Callable[[Tensors], Tensors]:
    """Returns what TensorFlow does to parsed tensors, with as few operations as will do."""
    if job == "vocabularies":
        known = _list_vocabularies(scale)
        encoders = {name: _make_table(known[name]).lookup for name in CATEGORIES}
    else:
        to_bucket = partial(tf.strings.to_hash_bucket_fast, num_buckets=_IDS)
        encoders = dict.fromkeys(CATEGORIES, to_bucket)

    def finish(parsed: Tensors) -> Tensors:
        ids = tf.concat([encoders[name](parsed[name]) for name in CATEGORIES], 1)
        numbers = tf.math.log1p(tf.concat([parsed[name] for name in NUMBERS], 1))
        return {"label": parsed["label"], "numbers": numbers, "ids": ids}

    return finish


def _make_table(values: list[bytes]) -> tf.lookup.StaticHashTable:
    initializer = tf.lookup.KeyValueTensorInitializer(values, np.arange(_IDS))
    return tf.lookup.StaticHashTable(initializer, _IDS)


@cache
def _open_features(job: str, data: Data) -> tl.TFXIO:
    """Like the peer's tables, the vocabularies are given to the source before the clock runs."""
    return open_ours(data).WithTensors(make_our_features(job, data.scale))


def _read_our_features(job: str, batch_size: int, data: Data) -> tf.data.Dataset:
    if job == "vocabularies":
        source = _open_features(job, data)
    else:
        source = open_ours(data).WithTensors(make_our_features(job, data.scale))
    return source.TFDataset(batch_size=batch_size, shuffle=True)


def _read_their_features(job: str, batch_size: int, data: Data) -> tf.data.Dataset:
    finish = make_their_features(job, data.scale)
    return _read_tuned(data, batch_size=batch_size, shuffle=True, finish=finish)


# Random crops of JPEGs


def _compare_crops(scale: float) -> Comparison:
    data = Data(_PHOTOS, "plain", scale, laps=4, write=_write_photos)
    crops = {"image": tl.image("image", _CROP_SIZE, crop="random", flip=True)}

    def read_loader(data: Data) -> Iterable[Tensors]:
        source = open_ours(data).WithTensors(crops)
        return source.Loader(batch_size=data.workload.batch_size, shuffle=False)

    ours = [
        Contender("`TFDataset`", partial(_read_dataset, tensors=crops), _take_in_graph, 1.2),
        Contender("`Loader`", read_loader, target=1.2),
    ]
    peers = [
        Contender(f"tf.data, {name}", partial(_read_their_crops, calls), _take_in_graph)
        for name, calls in [("autotuned", tf.data.AUTOTUNE), ("fixed", 2 * (os.cpu_count() or 1))]
    ]
    return Comparison("training/crops", "JPEGs", data, ours, peers, _hash_crops)


def _hash_crops(batches: Iterable[Tensors]) -> np.ndarray:
    """Each side draws its own crops, so only the labels and the images' shapes are compared."""
    return hash_rows(
        batch | {"image": np.array([image.shape for image in np.asarray(batch["image"])])}
        for batch in batches
    )


def _write_photos(data: Data, seed: int, path: Path) -> None:
    rng = np.random.default_rng(seed)
    rows = range(data.file_rows)
    table = pa.table({"image": [[_make_photo(rng)] for _ in rows], "label": [[n] for n in rows]})
    write_examples(data.workload, table, data.form, path)


def _make_photo(rng: np.random.Generator) -> bytes:
    """Returns detail at every scale, as a photograph has. It takes about 120 kB, as in ImageNet."""
    size = 500 + rng.integers(-40, 41), 375 + rng.integers(-30, 31)
    pixels = np.full((size[1], size[0], 3), 128.0)
    for side, strength in (6, 1.0), (24, 0.5), (96, 0.3), (384, 0.22):
        noise = Image.fromarray(rng.integers(0, 256, (side, side, 3), np.uint8))
        pixels += (np.asarray(noise.resize(size, Image.Resampling.BICUBIC)) - 128.0) * strength
    file = io.BytesIO()
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=95)
    return file.getvalue()


def _read_their_crops(calls: int, data: Data) -> tf.data.Dataset:
    records = tf.data.TFRecordDataset(data.paths(), buffer_size=_READ_BUFFER_BYTES)
    return records.map(_crop_one, calls).batch(data.workload.batch_size).prefetch(2)


def _crop_one(record: tf.Tensor) -> Tensors:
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
    pixels = tf.cast(tf.image.resize(pixels, _CROP_SIZE), tf.uint8)
    return {"image": tf.image.random_flip_left_right(pixels), "label": row["label"]}


# What a shuffle and a filter cost, and the Loader against other loaders


def _list_loaders(clicks: Data, tokens: Data) -> Iterator[Comparison]:
    in_order = Contender("`NumpyBatches` in file order", read_arrays)
    for name, label, data, target in [
        ("clicks", "clicks", clicks, 0.7),
        ("wide", "wide", replace(clicks, workload=WIDE), 0.7),
        ("tokens", "tokens", tokens, 0.7),
        ("gzip", "clicks, gzip", replace(clicks, form="gzip"), None),
        # A click takes much less room in columns than as a record.
        ("parquet", "clicks, Parquet", replace(clicks, form="parquet", copies=7), None),
    ]:
        ours = Contender("`Loader`", _read_loader, target=target)
        yield Comparison(f"training/loader/{name}", label, data, [ours], [in_order])

    few = Data(CLICKS, "plain", clicks.scale, laps=4)
    ours = Contender("`Filter` that keeps half", _read_filtered, target=0.6)
    yield Comparison("training/loader/filter", "clicks", few, [ours], [in_order], digest=None)

    parquet = Data(CLICKS, "parquet", clicks.scale, copies=4)
    ours = Contender("`Loader`", _read_loader)
    numbers = partial(hash_rows, columns=["label", *NUMBERS])  # the peers pad strings
    for module, peer in [
        ("datasets", Contender("Hugging Face streaming", _read_hugging_face)),
        ("grain", Contender("Grain", _read_grain)),
    ]:
        name, label = f"training/loader/{module}", "clicks, Parquet"
        yield Comparison(name, label, parquet, [ours], [peer], numbers, (module,), rounds=1)


def _read_filtered(data: Data) -> Iterator[Tensors]:
    positive = open_ours(data).Filter(pc.field(NUMBERS[0]) > 0)
    return positive.NumpyBatches(batch_size=data.workload.batch_size)


def _read_hugging_face(data: Data) -> Iterator[Tensors]:
    os.environ["HF_HUB_OFFLINE"] = "1"
    import datasets

    datasets.config.SLEEP_TIME_ON_THREADS_SHUTDOWN = 0  # or each pass ends with a long sleep
    rows = datasets.IterableDataset.from_parquet(data.paths()).with_format("numpy")
    return rows.shuffle(seed=0, buffer_size=_SHUFFLE_ROWS).iter(data.workload.batch_size)


def _read_grain(data: Data) -> Iterable[Tensors]:
    import grain

    paths = data.paths()
    files = grain.MapDataset.source(paths).shuffle(seed=0)
    parts = files.map(grain.experimental.ParquetIterDataset)
    rows = grain.experimental.InterleaveIterDataset(parts, cycle_length=len(paths))
    rows = grain.experimental.WindowShuffleIterDataset(rows, window_size=_SHUFFLE_ROWS, seed=0)
    return rows.batch(data.workload.batch_size)


# The first batch


class _FirstBatch(Comparison):
    def tabulate(self, passes: dict[str, list[Pass]]) -> Table:
        megabytes = sum(map(os.path.getsize, self.data.paths())) // 10**6
        names = [contender.name for contender in (*self.ours, *self.peers)]
        seconds = {name: find_median_seconds(passes[name]) for name in names}
        return [{"Files": self.label, "Rows": self.data.rows, "MB": megabytes, **seconds}]


def list_first_batches(scale: float) -> Iterator[Comparison]:
    ours = [
        Contender("`Loader`, cold", _read_without_index, consume=next),
        Contender("`Loader`, with its index", _read_loader, consume=next),
    ]
    tuned = [Contender("Tuned tf.data", partial(_read_tuned, shuffle=True), consume=next)]
    clicks = Data(CLICKS, "plain", scale, copies=3, laps=4)
    for name, label, data, peers in [
        ("plain", "16 of TFRecord", clicks, tuned),
        ("gzip", "16 of gzip", replace(clicks, form="gzip"), tuned),
        ("parquet", "16 of Parquet", replace(clicks, form="parquet", copies=7), []),
        ("csv", "48 of CSV", replace(clicks, form="csv", copies=1, laps=12), []),
    ]:
        yield _FirstBatch(f"first-batch/{name}", label, data, ours, peers)

    one_gzip, label = SortedData("gzip", scale), "One of gzip, hard to compress"
    yield _FirstBatch("first-batch/one-gzip", label, one_gzip, ours, tuned, rounds=1)


def _read_without_index(data: Data) -> Iterator[Tensors]:
    empty = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    with empty as folder, mock.patch.dict(os.environ, XDG_CACHE_HOME=folder):
        yield from _read_loader(data)
