import json
import os
import shutil
import warnings

import fsspec
import pyarrow as pa
import pytest

import tfxio_lite as tl
from tfxio_lite.formats.records.record_reader import RecordReader
from tfxio_lite.storage.files import LocalStore

from support.records import example, frame, write_tfrecord


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "train"
    folder.mkdir()
    for name, count in ("a", 5), ("b", 7):
        write_tfrecord(folder / name, [example(x=i) for i in range(count)])
    tl.open(folder).SaveRowCounts()
    return folder


def test_stored_counts_spare_the_scan_even_for_a_copy(folder, monkeypatch):
    os.utime(folder / "a", (1, 1))
    monkeypatch.delattr(RecordReader, "split")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert tl.open(folder).NumRows() == 12
        (batch,) = tl.open(folder).RecordBatches(batch_size=3, start_batch=3)
    assert batch["x"].to_pylist() == [[4], [5], [6]]


def test_a_file_that_was_cut_between_records_is_refused_until_it_is_counted_again(folder):
    (folder / "b").write_bytes(frame(example(x=0)))
    with pytest.raises(tl.DataError, match=r"/b: this file has become shorter.*SaveRowCounts"):
        list(tl.open(folder).RecordBatches())
    tl.open(folder).SaveRowCounts()
    assert tl.open(folder).NumRows() == 6


def test_a_file_of_the_same_size_with_other_rows_is_noticed(folder):
    (folder / "a").write_bytes(frame(b"x" * ((folder / "a").stat().st_size - 16)))
    os.utime(folder / "a", (1, 1))
    with pytest.warns(UserWarning, match=r"/a has changed"):
        assert tl.open(folder).NumRows() == 8


@pytest.mark.parametrize("text", ["", "[]", '{"version": 2}', '{"version": 1, "files": {"a": 3}}'])
def test_an_unusable_sidecar_is_a_warning(folder, text):
    (folder.parent / ".train.tfxio_rows.json").write_text(text)
    with pytest.warns(UserWarning, match="tfxio_rows.json cannot be used"):
        assert tl.open(folder).NumRows() == 12


def test_version_1_stays_readable_and_a_wrong_count_is_an_error(tmp_path):
    write_tfrecord(tmp_path / "a", [b""] * 3)
    entry = {"rows": 4, "size": 48, "modified": 0, "ends": "0d3a7d721b72bc41"}
    (tmp_path / ".tfxio_rows.json").write_text(json.dumps({"version": 1, "files": {"a": entry}}))
    assert tl.open(tmp_path).NumRows() == 4
    with pytest.raises(tl.DataError, match=r"4 rows were counted .* 3 were read"):
        list(tl.open(tmp_path).RecordBatches())


def test_saving_some_files_keeps_the_counts_of_the_others(folder):
    tl.open(folder / "a").SaveRowCounts()
    entries = json.loads((folder.parent / ".train.tfxio_rows.json").read_text())["files"]
    assert {name: entry["rows"] for name, entry in entries.items()} == {"a": 5, "b": 7}


def is_counted(path, **options):
    return tl.open(path, **options)._source.catalog.counted


def move_counts_inside(folder):
    """Gives the folder the other layout that stored data may have."""
    (folder.parent / f".{folder.name}.tfxio_rows.json").rename(folder / ".tfxio_rows.json")


@pytest.mark.filterwarnings("error")
def test_any_name_of_the_folder_finds_the_counts(folder, tmp_path, monkeypatch):
    (tmp_path / "latest").symlink_to(folder)
    monkeypatch.chdir(folder)
    assert all(map(is_counted, [".", "a", "../train/", "*", tmp_path / "latest", folder.as_uri()]))


@pytest.mark.filterwarnings("error")
def test_saving_moves_released_counts_out_of_the_folder(folder):
    move_counts_inside(folder)
    tl.open(folder / "a").SaveRowCounts()
    assert sorted(os.listdir(folder)) == ["a", "b"]
    assert is_counted(folder)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("stale_is_inside", [True, False])
def test_of_two_sidecars_the_one_that_fits_is_used(folder, stale_is_inside):
    beside = folder.parent / ".train.tfxio_rows.json"
    stale = beside.read_text()
    beside.unlink()
    (folder / "b").unlink()
    write_tfrecord(folder / "a", [example(x=1)])
    tl.open(folder).SaveRowCounts()
    if not stale_is_inside:
        move_counts_inside(folder)
    (folder / ".tfxio_rows.json" if stale_is_inside else beside).write_text(stale)
    assert is_counted(folder)
    assert tl.open(folder).NumRows() == 1


@pytest.mark.filterwarnings("error")
def test_counts_that_outlive_their_folder_are_passed_over(folder):
    renamed = folder.rename(folder.parent / "old")
    folder.mkdir()
    write_tfrecord(folder / "c", [example(x=1)])
    assert (tl.open(folder).NumRows(), tl.open(renamed).NumRows()) == (1, 12)


@pytest.mark.filterwarnings("error")
def test_nothing_is_stored_below_the_given_folder(folder, tmp_path):
    for day in 1, 2:
        shutil.copytree(folder, tmp_path / f"table/day={day}")
    tl.open(tmp_path / "table").SaveRowCounts()
    assert {path.name for path in (tmp_path / "table").rglob("*")} == {"day=1", "day=2", "a", "b"}
    assert is_counted(tmp_path / "table")
    assert is_counted(tmp_path / "table/day=2")


def test_a_parent_that_cannot_be_written_costs_only_the_counts(tmp_path, monkeypatch):
    create = LocalStore.create

    def refuse_parent(store, path):
        if os.path.dirname(path) == str(tmp_path):
            raise PermissionError(13, "Permission denied", path)
        return create(store, path)

    monkeypatch.setattr(LocalStore, "create", refuse_parent)
    with pytest.warns(UserWarning, match="are not stored.*Permission denied"):
        tl.write(pa.table({"x": [1, 2]}), tmp_path / "out", "tfrecord")
    assert os.listdir(tmp_path / "out") == ["part-00000-of-00001.tfrecord"]
    assert tl.open(tmp_path / "out").NumRows() == 2


def test_nothing_is_stored_beside_a_bucket_or_in_it():
    memory = fsspec.filesystem("memory")
    memory.pipe("/whole-bucket/a", frame(example(x=0)))
    with pytest.warns(UserWarning, match="are not stored.*nothing is above it"):
        tl.open("memory://whole-bucket").SaveRowCounts()
    assert [path for path in memory.find("/") if "whole-bucket" in path] == ["/whole-bucket/a"]


def test_counts_inside_a_bucket_are_read_but_never_written(folder):
    memory = fsspec.filesystem("memory")
    stored = (folder.parent / ".train.tfxio_rows.json").read_bytes()
    memory.pipe({f"/counted/{name}": (folder / name).read_bytes() for name in "ab"})
    memory.pipe("/counted/.tfxio_rows.json", stored)
    assert is_counted("memory://counted")
    memory.pipe("/counted/c", frame(example(x=0)))
    with pytest.warns(UserWarning, match="are not stored.*nothing is above it"):
        tl.open("memory://counted").SaveRowCounts()
    assert memory.cat("/counted/.tfxio_rows.json") == stored


def test_a_lost_subfolder_is_named_until_the_counts_are_saved_again(tmp_path):
    data = tmp_path / "data"
    for day in 1, 2, 3:
        write_tfrecord(data / f"day={day}/part", [example(x=day)])
    tl.open(data).SaveRowCounts()
    shutil.rmtree(data / "day=2")
    with pytest.raises(tl.DataError, match="day=2/part: this file is gone"):
        tl.open(data).NumRows()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert tl.open(data / "day=1").NumRows() == 1
        assert tl.open(data / "day=[13]/*").NumRows() == 2
    tl.open(data).SaveRowCounts()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert tl.open(data).NumRows() == 2


def test_a_link_to_one_subfolder_neither_drops_nor_misses_the_others(tmp_path):
    for day in 1, 2:
        write_tfrecord(tmp_path / f"data/day={day}/part", [example(x=day)])
    tl.open(tmp_path / "data").SaveRowCounts()
    (tmp_path / "some").mkdir()
    (tmp_path / "some/day=1").symlink_to(tmp_path / "data/day=1")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        tl.open(tmp_path / "some").SaveRowCounts()
        assert tl.open(tmp_path / "some").NumRows() == 1
    stored = json.loads((tmp_path / ".data.tfxio_rows.json").read_text())
    assert list(stored["files"]) == ["day=1/part", "day=2/part"]
