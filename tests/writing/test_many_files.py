"""The work for a folder grows with its files, and not with their square."""

import os

import pyarrow as pa
import pytest

import tfxio_lite as tl
from tfxio_lite.storage import globs
from tfxio_lite.storage.files import LocalStore


def write_files(folder, count):
    batches = pa.table({"x": range(count)}).to_batches(1)
    return tl.write(batches, folder, "tfrecord", file_bytes=1).files


def test_naming_half_of_the_counted_files_does_not_try_every_pair(tmp_path, monkeypatch):
    files = write_files(tmp_path / "out", 60)
    tried, matches = [], globs.matches
    monkeypatch.setattr(globs, "matches", lambda *pair: tried.append(pair) or matches(*pair))
    assert tl.open(files[::2]).NumRows() == 30
    assert len(tried) <= 60


def test_a_lost_file_is_still_noticed_among_several_patterns(tmp_path):
    files = write_files(tmp_path / "out", 12)
    os.remove(files[11])
    with pytest.raises(tl.DataError, match=r"part-00011.* is gone"):
        tl.open([files[0], tmp_path / "out" / "part-0001*"]).NumRows()


def test_the_journal_takes_as_many_bytes_for_each_of_many_files(tmp_path, monkeypatch):
    sizes, move = [], LocalStore.move

    def measure(store, path, target):
        sizes.append(os.path.getsize(path))
        move(store, path, target)

    monkeypatch.setattr(LocalStore, "move", measure)
    write_files(tmp_path / "few", 20)
    few = sum(sizes)
    write_files(tmp_path / "many", 80)
    assert sum(sizes) - few < 4.2 * few
