"""Folders of images: their rows, their labels, and which files a read opens."""

import os
import pickle
from pathlib import Path

import fsspec
import numpy as np
import pyarrow.compute as pc
import pytest

import tfxio_lite as tl
from tfxio_lite.testing import check_tfxio


def make(root, *names):
    """Each file holds its own name. A name that ends in a slash is an empty folder."""
    for name in names:
        path = Path(root, name)
        (path if name.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
        if not name.endswith("/"):
            path.write_text(name)
    return root


def read_labels(io):
    rows = io.ToTable().to_pylist()
    return {row["image"][0].decode(): row.get("label", [None])[0] for row in rows}


def make_sorted(root, classes, each):
    return make(root, *(f"c{c:02}/{i:04}.jpg" for c in range(classes) for i in range(each)))


def test_labels_follow_sorted_folder_names(tmp_path):
    labels = {"Zebra/a.JPG": 0, "cat/_DSC1.jpeg": 1, "cat/old/b.png": 1, "cat/test_1.gif": 1}
    labels |= {"label=7/train_1.webp": 3, "test_tube/a.bmp": 4, "train/a.jpg": 5}
    clutter = ".DS_Store", "cat/Thumbs.db", "cat/._a.jpg", "__MACOSX/cat/a.jpg", "README", "LICENSE"
    io = tl.open(make(tmp_path, *labels, *clutter, "empty/"))
    assert read_labels(io) == labels
    assert io.ArrowSchema().names == ["image", "label", "path"]
    assert io.ToTable()["path"][0].as_py() == [os.fsencode(tmp_path / "Zebra/a.JPG")]
    assert io.ClassNames("label") == ["Zebra", "cat", "empty", "label=7", "test_tube", "train"]
    assert read_labels(io.Filter(pc.field("label") == 3)) == {"label=7/train_1.webp": 3}


@pytest.mark.parametrize("top", ["", "data/"])
@pytest.mark.parametrize("extra", [(), ("README.md",)])
def test_splits_above_classes(tmp_path, top, extra):
    names = [f"{top}{s}/{c}/1.jpg" for s in ("train", "val") for c in ("cat", "dog")]
    make(tmp_path, *names, f"{top}test/1.jpg", *extra)
    with pytest.raises(ValueError, match="holds the splits test, train, val"):
        tl.open(tmp_path)
    assert read_labels(tl.open(tmp_path, split="train")) == {names[0]: 0, names[1]: 1}
    assert read_labels(tl.open(tmp_path, split="validation")) == {names[2]: 0, names[3]: 1}
    assert read_labels(tl.open(tmp_path, split="test")) == {f"{top}test/1.jpg": None}
    assert list(read_labels(tl.open(f"{tmp_path}/{top}*/*/*.jpg")).values()) == [0, 1, 0, 1]


def test_a_lone_split_is_no_class(tmp_path):
    make(tmp_path, "train/a/1.jpg", "train/b/1.jpg")
    assert list(read_labels(tl.open(tmp_path)).values()) == [0, 1]


def test_splits_must_have_the_same_classes(tmp_path):
    make(tmp_path, "train/a/1.jpg", "train/b/1.jpg", "val/b/1.jpg")
    for path, split in (tmp_path, "val"), (tmp_path, "train"), (tmp_path / "val", None):
        with pytest.raises(tl.DataError, match='has the class "a"'):
            tl.open(path, split=split)
    assert read_labels(tl.open(tmp_path, split="val", classes=["a", "b"])) == {"val/b/1.jpg": 1}
    make(tmp_path, "val/a/")
    assert read_labels(tl.open(tmp_path, split="val")) == {"val/b/1.jpg": 1}


def test_classes_that_are_named_like_splits(tmp_path):
    make(tmp_path, "test/1.jpg", "train/1.jpg")
    with pytest.raises(ValueError, match="holds the splits"):
        tl.open(tmp_path)
    io = tl.open(tmp_path, classes=["train", "test"])
    assert read_labels(io) == {"test/1.jpg": 1, "train/1.jpg": 0}


def test_globs_and_lists_keep_the_folders_labels(tmp_path):
    make(tmp_path, "a/1.jpg", "b/1.jpg", "c/1.jpg")
    folders = [tmp_path / "b", tmp_path / "c"]
    for files in f"{tmp_path}/[bc]/*", folders, [each / "1.jpg" for each in folders]:
        assert read_labels(tl.open(files)) == {"b/1.jpg": 1, "c/1.jpg": 2}
    assert tl.open(tmp_path / "a").ArrowSchema().names == ["image", "path"]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["1.jpg", "a/1.jpg"], "1.jpg: this image is in no class folder"),
        (["pets/a/1.jpg", "pets/b/1.jpg"], "pets: all images would have this one class"),
        (["a/1.jpg", "a/2.tif"], "2.tif: only JPEG"),
    ],
)
def test_doubtful_folders_are_refused(tmp_path, names, message):
    with pytest.raises(tl.DataError, match=message):
        tl.open(make(tmp_path, *names), format="images")


def test_tables_and_images_together(tmp_path):
    make(tmp_path, "logo.png")
    (tmp_path / "rows.csv").write_text("file_name,x\nlogo.png,2\n")
    assert tl.open(tmp_path).ArrowSchema().names == ["file_name", "x"]
    (tmp_path / "rows.csv").rename(tmp_path / "metadata.csv")
    with pytest.raises(tl.DataError, match=r'metadata\.csv: .*format="images"'):
        tl.open(tmp_path)
    assert read_labels(tl.open(tmp_path, format="images")) == {"logo.png": None}


def test_an_empty_file_is_a_row(tmp_path):
    make(tmp_path, "a/1.jpg", "b/")
    (tmp_path / "b/0.jpg").touch()
    io = tl.open(tmp_path)
    assert read_labels(io) == {"a/1.jpg": 0, "": 1}
    check_tfxio(io)


def test_errors_name_the_image(tmp_path):
    io = tl.open(make(tmp_path, "a/1.jpg", "a/2.jpg", "a/long.jpg"))
    with pytest.raises(tl.DataError, match=r"long\.jpg: .*max_record_bytes"):
        tl.open(tmp_path, limits=tl.Limits(max_record_bytes=8)).ToTable()
    (tmp_path / "a/2.jpg").write_text("other")
    with pytest.raises(tl.DataError, match=r"2\.jpg: the file has changed"):
        io.ToTable()


def test_counts_and_labels_open_no_file(tmp_path):
    io = tl.open(make_sorted(tmp_path, 2, 3))
    for path in list(tmp_path.glob("*/*")):
        path.unlink()
    assert io.NumRows() == 6
    assert io.Filter(pc.field("label") == 1).NumRows() == 3
    (batch,) = io.Project(["label"]).NumpyBatches(batch_size=6, shuffle=True)
    assert sorted(batch["label"].ravel()) == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize("options", [{}, {"shuffle_buffer_bytes": 2**12}])
def test_sorted_classes_are_shuffled_well(tmp_path, options):
    io = tl.open(make_sorted(tmp_path, 10, 150))
    batches = list(io.NumpyBatches(batch_size=50, shuffle=True, shuffle_seed=1, **options))
    assert min(len(np.unique(batch["label"])) for batch in batches) >= 8
    assert len({bytes(name) for batch in batches for name in batch["image"].ravel()}) == 1500


def test_a_moved_folder_keeps_its_splits_and_positions(tmp_path):
    here, there = (tl.open(make_sorted(tmp_path / name, 2, 30)) for name in "ab")
    shares = {"train": 0.5, "eval": 0.5}
    assert read_labels(here.Split(shares)["eval"]) == read_labels(there.Split(shares)["eval"])
    first, second = (io.Loader(batch_size=10, shuffle_seed=1) for io in (here, there))
    batches = iter(first)
    next(batches), next(batches)
    second.load_state_dict(first.state_dict())
    assert next(iter(second))["image"].tolist() == next(batches)["image"].tolist()


def test_a_mix_keeps_each_folders_labels(tmp_path):
    parts = [tl.open(make(tmp_path / "a", "x/1.jpg", "y/1.jpg"))]
    parts.append(tl.open(make(tmp_path / "b", "x/", "y/2.jpg", "y/3.jpg")))
    mixed = tl.mix(parts, [1, 1])
    assert read_labels(mixed) == {"x/1.jpg": 0, "y/1.jpg": 1, "y/2.jpg": 1, "y/3.jpg": 1}


@pytest.mark.slow
@pytest.mark.parametrize("each", [5, 550])
def test_every_way_of_reading_agrees(tmp_path, each):
    io = tl.open(make_sorted(tmp_path, 2, each))
    check_tfxio(io)
    check_tfxio(io.Filter(pc.field("label") != 1))
    assert read_labels(pickle.loads(pickle.dumps(io))) == read_labels(io)


@pytest.mark.slow
def test_a_remote_folder_is_read_once_an_epoch(tmp_path):
    opened = []

    class Counting(type(fsspec.filesystem("memory"))):
        def _open(self, path, *args, **kwargs):
            opened.append(path)
            return super()._open(path, *args, **kwargs)

    store, root = Counting(), f"/{tmp_path.name}"
    store.pipe({f"{root}/c{i % 3}/{i}.png": b"%d" % (i % 3) for i in range(3000)})
    opened.clear()
    batches = tl.open(root, filesystem=store).NumpyBatches(batch_size=30, shuffle=True)
    first = next(batches)
    assert len(opened) < 3000
    assert list(map(int, first["image"].ravel())) == first["label"].ravel().tolist()
    assert len(list(batches)) == 99
    assert len(opened) == len(set(opened)) == 3000
    store.rm(root, recursive=True)


def test_captions_do_not_take_the_place_of_their_images(tmp_path):
    for name in ["classes.txt", *(f"{n}.{suffix}" for n in range(9) for suffix in ("jfif", "txt"))]:
        (tmp_path / name).write_text("a cat on a mat\n")
    with pytest.raises(tl.DataError, match="lies among images"):
        tl.open(tmp_path)
    assert tl.open(tmp_path, format="images").NumRows() == 9
