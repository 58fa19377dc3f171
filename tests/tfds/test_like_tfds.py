"""Builds data sets with tensorflow-datasets, and compares what it loads with what we do."""

import io
import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from PIL import Image
from tensorflow_datasets import features as F

import tfxio_lite as tl
from tfxio_lite.testing import check_tfxio

from support.images import encode, make_picture

CONTAINERS = "tfrecord", "array_record", "parquet"
SIZES = {"train": 47, "validation": 13}


def numbers(rng, dtype, *shape):
    """Returns values from all of an integer type's range."""
    if dtype == np.bool_:
        return rng.random(shape) < 0.5
    if np.issubdtype(dtype, np.floating):
        return np.asarray(rng.standard_normal(shape), dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def some(rng, least=0):
    return int(rng.integers(least, 4))


def tensor(dtype, *shape, encoding="none"):
    def make(rng):
        return numbers(rng, dtype, *(size or some(rng, 1) for size in shape))

    return F.Tensor(shape=shape, dtype=dtype, encoding=encoding), make


def pixels(dtype, *shape):
    return F.Image(shape=shape, dtype=dtype), lambda rng: numbers(rng, dtype, *shape)


def optional(connector, make):
    return connector, lambda rng: make(rng) if rng.random() < 0.5 else None


def sequence(connector, make, kind=F.Sequence, length=None, least=0):
    def make_all(rng):
        return [make(rng) for _ in range(length or some(rng, least))]

    return kind(connector, length=length), make_all


def record(**fields):
    def make(rng):
        return {name: make_field(rng) for name, (_, make_field) in fields.items()}

    return F.FeaturesDict({name: connector for name, (connector, _) in fields.items()}), make


def make_palette_png(rng):
    picture = Image.fromarray(rng.integers(0, 4, (5, 6), np.uint8)).convert("P")
    picture.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0, 0, 0, 128])
    picture.save(stream := io.BytesIO(), "PNG")
    return stream.getvalue()


TEXT = F.Text(), lambda rng: "é" * some(rng)
LABEL = F.ClassLabel(names=["cat", "dog", "a bird"]), lambda rng: some(rng) - 1
BOX = F.BBoxFeature(), lambda rng: F.BBox(*sorted(rng.random(4).tolist()))
PHOTO = (
    F.Image(shape=(24, 32, 3), encoding_format="jpeg"),
    lambda rng: np.asarray(make_picture(24, 32, some(rng))),
)
DTYPES = (
    *(np.bool_, np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64),
    *(np.float16, np.float32, np.float64),
)
CASES = {
    **{f"scalar_{t.__name__}": (F.Scalar(t), tensor(t)[1]) for t in DTYPES},
    **{f"matrix_{t.__name__}": tensor(t, 2, 3) for t in DTYPES},
    **{f"bytes_{t.__name__}": tensor(t, 2, 3, encoding="bytes") for t in DTYPES if t != np.uint32},
    **{
        f"optional_{t.__name__}": optional(F.Scalar(t, optional=True), tensor(t)[1])
        for t in (np.bool_, np.int32, np.int64, np.uint8, np.float32, np.float64)
    },
    "optional_string": optional(F.Scalar(np.str_, optional=True), TEXT[1]),
    "optional_matrix": optional(
        F.Tensor(shape=(2, 2), dtype=np.int32, optional=True), tensor(np.int32, 2, 2)[1]
    ),
    "strings": (F.Tensor(shape=(2,), dtype=np.str_), lambda rng: ["a", TEXT[1](rng)]),
    "list": tensor(np.int32, None),
    "rows": tensor(np.uint64, None, 3),
    "columns": tensor(np.float32, 2, None),
    "middle": tensor(np.int16, 2, None, 3),
    "bytes_scalar": tensor(np.float64, encoding="bytes"),
    "bytes_rows": tensor(np.int16, None, 2, encoding="bytes"),
    "zlib": tensor(np.float32, 4, 3, encoding="zlib"),
    "zlib_rows": tensor(np.uint8, None, 3, encoding="zlib"),
    "zlib_columns": tensor(np.int32, 3, None, encoding="zlib"),
    "zlib_unknown": tensor(np.uint16, None, None, 2, encoding="zlib"),
    "bytes_unknown": tensor(np.float64, None, 2, None, encoding="bytes"),
    "text": TEXT,
    "label": LABEL,
    "unnamed_label": (F.ClassLabel(num_classes=4), some),
    "box": BOX,
    "photo": PHOTO,
    "grey_photo": (F.Image(shape=(24, 32, 1)), lambda rng: encode(make_picture(24, 32), "JPEG")),
    **{f"png_{channels}": pixels(np.uint8, 5, 6, channels) for channels in (1, 3, 4)},
    **{f"deep_{channels}": pixels(np.uint16, 5, 6, channels) for channels in (1, 3, 4)},
    "depth": pixels(np.float32, 5, 6, 1),
    "segments": (F.LabeledImage(labels=["sky", "road"], shape=(5, 6, 1)), make_palette_png),
    "video": (
        F.Video((None, 4, 5, 3)),
        lambda rng: list(numbers(rng, np.uint8, some(rng, 1), 4, 5, 3)),
    ),
    "clip": (F.Video((2, 4, 5, 1)), lambda rng: list(numbers(rng, np.uint8, 2, 4, 5, 1))),
    "audio": (F.Audio(), lambda rng: numbers(rng, np.int16, some(rng)).astype(np.int64)),
    "stereo": (F.Audio(shape=(None, 2), dtype=np.float32), tensor(np.float32, None, 2)[1]),
    "pair": (F.Translation(["de", "en"]), lambda rng: {"de": TEXT[1](rng), "en": "yes"}),
    "versions": (F.TranslationVariableLanguages(), lambda rng: {"de": ["ja", "doch"], "en": "yes"}),
    "words": sequence(*TEXT),
    "three": sequence(*tensor(np.int32, 2), length=3),
    "three_lists": (
        F.Sequence(F.Tensor(shape=(None,), dtype=np.int32), length=3),
        lambda rng: numbers(rng, np.int32, 3, some(rng, 1)),
    ),
    "objects": sequence(*record(box=BOX, label=LABEL, big=tensor(np.uint64))),
    "packed": sequence(*tensor(np.int8, 2, 2, encoding="zlib")),
    "sentences": sequence(*sequence(*TEXT)),
    "chapters": sequence(*sequence(*sequence(*tensor(np.float32, 2)))),
    "albums": sequence(*sequence(*pixels(np.uint8, 2, 3, 3), least=1), least=1),
    "deep": record(er=record(label=LABEL, number=tensor(np.int32))),
    "steps": sequence(
        *record(
            action=tensor(np.float32, 7),
            is_last=tensor(np.bool_),
            order=TEXT,
            observation=record(
                image=pixels(np.uint8, 4, 4, 3),
                cloud=tensor(np.float32, None, 3, encoding="bytes"),
                scan=tensor(np.uint8, None, None, encoding="zlib"),
                tags=sequence(*LABEL),
            ),
        ),
        kind=F.Dataset,
        least=1,
    ),
}
ROW = record(id=tensor(np.int64), **CASES)


def build(folder, connector, make_row, container="tfrecord", sizes=SIZES):
    class Sample(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            return tfds.core.DatasetInfo(builder=self, features=connector)

        def _split_generators(self, manager):
            return {name: self._generate_examples(name) for name in sizes}

        def _generate_examples(self, split):
            for number in range(sizes[split]):
                key = 1000 * list(sizes).index(split) + number
                yield key, make_row(np.random.default_rng(key)) | {"id": key}

    builder = Sample(data_dir=folder, file_format=container)
    config = tfds.download.DownloadConfig(try_download_gcs=False, num_shards=3)
    builder.download_and_prepare(download_config=config)
    return folder / "sample/1.0.0"


def load(folder, split="train"):
    config = tfds.ReadConfig(interleave_cycle_length=1, try_autocache=False)
    return tfds.builder_from_directory(folder).as_dataset(split, read_config=config)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {name: build(tmp_path_factory.mktemp(name), *ROW, name) for name in CONTAINERS}


@pytest.fixture(scope="module")
def expected(folders):
    return [dict(flatten(row)) for row in tfds.as_numpy(load(folders["tfrecord"]))]


def flatten(value, name=""):
    """Yields values by their joined keys. A Dataset gives a list of its steps' values."""
    if isinstance(value, dict):
        for key, child in value.items():
            yield from flatten(child, f"{name}/{key}" if name else key)
    elif isinstance(value, tfds.core.dataset_utils._IterableDataset):
        steps = [dict(flatten(step, name)) for step in value]
        yield from ((key, [step[key] for step in steps]) for key in steps[0])
    else:
        yield name, value


def describe(value):
    """Returns the dtype, the shape if there is one, and the values."""
    if isinstance(value, tl.RaggedValue | tf.RaggedTensor):
        return np.asarray(value.flat_values).dtype.name, None, plain(value.to_list())
    if isinstance(value, list) and value and not isinstance(value[0], bytes):
        return describe(value[0])[0], None, plain(value)
    array = np.asarray(value, object if isinstance(value, bytes | list) else None)
    return array.dtype.name, array.shape, array.tolist()


def plain(value):
    return list(map(plain, value)) if isinstance(value, list) else describe(value)[2]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("case", CASES)
def test_a_row_equals_the_example(folders, expected, container, case):
    source = tl.open(folders[container], split="train")
    names = [name for name in expected[0] if name.split("/")[0] == case]
    rows = source.Project(names).Rows()
    assert len(rows) == len(expected)
    for row, example in zip(rows, expected, strict=True):
        for name in names:
            dtype, shape, values = describe(example[name])
            own_dtype, own_shape, own_values = describe(row[name])
            assert own_dtype == dtype, name
            assert shape is None or own_shape == shape, name
            assert own_values == values, name


def test_there_are_no_other_tensors_and_fixed_shapes_are_dense(folders, expected):
    source = tl.open(folders["tfrecord"], split="train")
    batch = next(source.NumpyBatches(batch_size=5))
    assert batch.keys() == expected[0].keys()
    theirs = next(iter(tfds.as_numpy(load(folders["tfrecord"]).map(keep_fixed).batch(5))))
    assert {"id", "text", "matrix_uint64", "zlib", "png_3", "clip", "three"} < theirs.keys()
    for name, tensor in theirs.items():
        assert (batch[name].dtype, batch[name].shape) == (tensor.dtype, tensor.shape), name


def keep_fixed(row):
    tensors = {name: each for name, each in row.items() if isinstance(each, tf.Tensor)}
    return {name: each for name, each in tensors.items() if each.shape.is_fully_defined()}


def test_all_outputs_agree(folders):
    for container in CONTAINERS:
        check_tfxio(tl.open(folders[container], split="validation"), frameworks=["tensorflow"])


def test_class_names(folders):
    source = tl.open(folders["tfrecord"], split="train")
    features = tfds.builder_from_directory(folders["tfrecord"]).info.features
    assert source.ClassNames("label") == features["label"].names == ["cat", "dog", "a bird"]
    assert source.ClassNames("unnamed_label") == features["unnamed_label"].names
    assert source.ClassNames("segments") == features["segments"].names
    for name in "objects/label", "deep/er/label", "steps/observation/tags":
        assert source.ClassNames(name) == ["cat", "dog", "a bird"]


SPLITS = [
    *("train[:10%]", "train[10%:]", "train[-25%:]", "train[33.3%:66.7%]", "train[:50%]"),
    *("train[5:30]", "train[:-3]", "train[-1:]", "train[1_0:]", "validation[25:75%]"),
    *("train[1shard]", "train[:2shard]", "train[1shard:]", "train[:-1shard]"),
    *("train+validation", "validation + train[:7]", "train[:20%]+train[40%:]", "all"),
    *("train[30:]+train[:35]", "validation+validation"),
]


@pytest.fixture(scope="module")
def id_folders(tmp_path_factory):
    ids = record(id=tensor(np.int64))
    return {name: build(tmp_path_factory.mktemp(name), *ids, name) for name in CONTAINERS}


@pytest.mark.parametrize("split", SPLITS)
def test_slices_and_sums_have_the_same_rows_in_the_same_order(id_folders, split):
    wanted = [int(row["id"]) for row in load(id_folders["tfrecord"], split)]
    for folder in id_folders.values():
        source = tl.open(folder.parent, split=split)
        assert [row["id"] for row in source.Rows()] == wanted
        assert np.concatenate([b["id"] for b in source.NumpyBatches()]).tolist() == wanted
        assert sorted(np.concatenate([b["id"] for b in source.Loader()])) == sorted(wanted)


def test_the_form_that_to_json_gives(folders, tmp_path):
    """That has a "type" and a "content" at its top."""
    folder = shutil.copytree(folders["tfrecord"], tmp_path / "copy")
    (folder / "features.json").write_text(json.dumps(ROW[0].to_json()))
    tensors = [
        tl.open(f, split="train").TensorRepresentations() for f in (folder, folders["tfrecord"])
    ]
    assert tensors[0] == tensors[1]


def test_an_image_of_any_size_stays_encoded_until_it_gets_a_size(tmp_path):
    def make(rng):
        return numbers(rng, np.uint8, some(rng, 2), some(rng, 2), 3)

    def make_depth(rng):
        return np.full((some(rng, 2), 5, 1), 1.5e6, np.float32)

    picture = F.Image(), make
    depth = F.Image(shape=(None, None, 1), dtype=np.float32), make_depth
    row = record(id=tensor(np.int64), image=picture, depth=depth, frames=sequence(*picture))
    folder = build(tmp_path, *row)
    source = tl.open(folder, split="train")
    assert all(row["image"].startswith(b"\x89PNG") for row in source.Rows())
    sized = source.WithTensors({n: tl.image(n, (4, 6)) for n in ("image", "depth", "frames")})
    batch = next(sized.NumpyBatches(batch_size=9))
    assert (batch["image"].shape, batch["image"].dtype) == ((9, 4, 6, 3), np.uint8)
    assert batch["frames"].values.shape[1:] == (4, 6, 3)
    assert batch["depth"].dtype == np.float32
    np.testing.assert_allclose(batch["depth"], np.full((9, 4, 6, 1), 1.5e6), rtol=1e-6)


@pytest.mark.parametrize("container", CONTAINERS)
def test_windows_equal_those_of_tf_data(folders, container):
    names = "action", "is_last", "order"

    def cut(episode):
        steps = episode["steps"].map(lambda s: (*map(s.get, names), s["observation"]["image"]))
        windows = steps.window(2, 1, drop_remainder=True)
        windows = windows.flat_map(lambda *each: tf.data.Dataset.zip(each).batch(2))
        return windows.map(lambda *each: (episode["id"], *each))

    wanted = next(iter(tfds.as_numpy(load(folders["tfrecord"]).flat_map(cut).batch(1000))))
    batch = next(tl.open(folders[container], split="train").Windows("steps", 2).NumpyBatches())
    keys = "id", *(f"steps/{name}" for name in names), "steps/observation/image"
    for key, tensor in zip(keys, wanted, strict=True):
        assert describe(batch[key]) == describe(tensor), key
