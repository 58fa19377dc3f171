import dataclasses
import os
import random
import shutil
import stat
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from pyarrow import fs

from tfxio_lite.storage.cache import find_version, remember
from tfxio_lite.storage.files import File, LocalStore, stat_file
from tfxio_lite.storage.memory_store import PATH, MemoryStore
from tfxio_lite.storage.remote import RemoteStore

from support.processes import run_python

SMALL = [b"table", b"", b"window"]
LARGE = [random.Random(seed).randbytes(30_000) for seed in range(5)]
each_size = pytest.mark.parametrize("parts", [SMALL, LARGE], ids=["small", "large"])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "tfxio_lite"


class Builder:
    def __init__(self, parts, seconds=0):
        self.parts = parts
        self.seconds = seconds
        self.calls = 0

    def __call__(self):
        self.calls += 1
        time.sleep(self.seconds)
        return self.parts


def is_kept(key):
    build = Builder(SMALL)
    remember(key, build, most_bytes=2**40)
    return not build.calls


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def flip(path, offset):
    content = bytearray(path.read_bytes())
    content[offset] ^= 0xFF
    path.write_bytes(content)


@pytest.mark.parametrize("parts", [[], SMALL, LARGE, [b"x"] * 10_000])
def test_parts_are_built_once(parts, folder):
    build = Builder(parts)
    for _ in range(2):
        found = remember(("../secret", "\udcff", 1), build)
        assert (list(found), found[-2:], len(found)) == (parts, parts[-2:], len(parts))
    assert build.calls == 1
    (entry,) = folder.iterdir()
    assert "secret" not in entry.name


def test_nothing_is_kept_without_a_key(folder):
    assert remember(None, Builder(SMALL)) == SMALL
    assert not folder.exists()


@pytest.mark.parametrize("value", ["", "relative"])
def test_the_default_folder_is_in_the_home(value, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", value)
    remember("key", Builder(SMALL))
    assert os.listdir() == [".cache"]
    assert len(os.listdir(".cache/tfxio_lite")) == 1


DAMAGES = {
    "digest": lambda path: flip(path, 0),
    "table size": lambda path: flip(path, 39),
    "table": lambda path: flip(path, 45),
    "part": lambda path: flip(path, -1),
    "cut": lambda path: os.truncate(path, path.stat().st_size - 1),
    "empty": lambda path: os.truncate(path, 0),
    "gone": os.remove,
    "folder gone": lambda path: shutil.rmtree(path.parent),
}


@each_size
@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_entry_is_built_again(parts, damage, folder):
    build = Builder(parts)
    remember("key", build)
    earlier = remember("key", build)
    DAMAGES[damage](*folder.iterdir())
    assert list(earlier) == parts
    assert list(remember("key", build)) == parts
    assert list(remember("key", build)) == parts
    assert build.calls == 2


@each_size
def test_the_entry_of_another_key_is_not_used(parts, folder):
    remember("key", Builder(parts))
    (entry,) = folder.iterdir()
    remember("other", Builder(parts[::-1]))
    (other,) = set(folder.iterdir()) - {entry}
    other.replace(entry)
    assert list(remember("key", Builder(parts))) == parts


def test_a_large_entry_is_read_part_by_part(folder):
    build = Builder(LARGE, seconds=0.05)
    parts = remember("key", build)
    flip(*folder.iterdir(), -1)
    assert (parts[0], build.calls) == (LARGE[0], 1)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(parts.__getitem__, [-1] * 8)) == [LARGE[-1]] * 8
    assert build.calls == 2


def test_an_error_of_the_builder_passes_through(folder):
    error = FileNotFoundError("data")

    def fail():
        raise error

    with pytest.raises(FileNotFoundError) as raised:
        remember("key", fail)
    assert raised.value is error
    assert not list(folder.iterdir())


def test_threads_build_once():
    build = Builder(SMALL, seconds=0.05)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda _: remember("key", build), range(8))) == [SMALL] * 8
    assert build.calls == 1


def test_different_keys_do_not_wait_for_each_other():
    all_building = threading.Barrier(8, timeout=30)

    def build():
        all_building.wait()
        return remember("inner", Builder(SMALL))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda key: remember(key, build), range(8))) == [SMALL] * 8


def test_processes_build_once(folder):
    output = run_python("""
        import os, time
        from tfxio_lite.storage.cache import remember

        def build():
            os.write(1, b"built ")
            time.sleep(0.2)
            return [b"read "]

        children = [os.fork(), os.fork()]
        os.write(1, remember("key", build)[0])
    """)
    assert output == "built read read read read "
    assert len(list(folder.iterdir())) == 1


def test_a_child_takes_over_from_a_parent_that_dies_while_it_builds():
    output = run_python("""
        import os, signal, threading, time
        from tfxio_lite.storage.cache import remember

        building = threading.Event()
        build = lambda: (building.set(), time.sleep(60))
        threading.Thread(target=remember, args=("key", build)).start()
        building.wait()
        if not os.fork():
            signal.alarm(30)
            os.write(1, remember("key", lambda: [b"the child's"])[0])
        os._exit(0)
    """)
    assert output == "the child's"


def test_the_draft_of_a_killed_builder_is_removed(folder):
    run_python("""
        import os
        from tfxio_lite.storage.cache import remember

        remember("killed", lambda: os._exit(0))
    """)
    (draft,) = folder.iterdir()
    remember("outer", lambda: remember("inner", Builder(SMALL), most_bytes=20_000))
    assert not draft.exists()
    assert is_kept("outer")


@pytest.mark.parametrize("umask", [0, 0o277])
def test_the_cache_is_private(umask, folder):
    folder.parent.mkdir()
    earlier = os.umask(umask)
    try:
        remember("key", Builder(SMALL))
    finally:
        os.umask(earlier)
    assert list(map(get_mode, [folder, *folder.iterdir()])) == [0o700, 0o600]
    folder.chmod(0o777)
    assert is_kept("key")
    assert get_mode(folder) == 0o700


def test_the_folder_of_another_user_is_not_used(folder, monkeypatch):
    remember("key", Builder(SMALL))
    monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    assert not is_kept("key")
    assert not is_kept("other")
    assert len(list(folder.iterdir())) == 1


def test_a_cache_that_is_no_folder_is_left_alone(folder):
    folder.parent.mkdir()
    folder.write_text("mine")
    assert remember("key", Builder(LARGE)) == LARGE
    assert folder.read_text() == "mine"


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anywhere")
def test_a_read_only_cache_is_read(folder):
    remember("key", Builder(SMALL))
    folder.chmod(0o500)
    assert is_kept("key")
    assert remember("other", Builder(LARGE)) == LARGE


def test_a_full_disk_is_no_error(folder):
    run_python("""
        import resource
        from tfxio_lite.storage.cache import remember

        for most in (0, 1000):
            resource.setrlimit(resource.RLIMIT_FSIZE, (most, resource.RLIM_INFINITY))
            assert remember("key", lambda: [bytes(100_000)]) == [bytes(100_000)]
    """)
    assert not list(folder.iterdir())


def test_the_least_recently_used_entries_are_dropped(folder):
    folder.mkdir(parents=True)
    (folder / "notes.txt").write_text("mine")
    for key in "abcad":
        remember(key, Builder(SMALL), most_bytes=3 * 4096)
        time.sleep(0.02)
    assert remember("too large", Builder(LARGE), most_bytes=3 * 4096) == LARGE
    assert [is_kept(key) for key in "abcd"] == [True, False, True, True]
    assert (folder / "notes.txt").exists()


def test_many_small_entries_stay_within_the_bound_with_few_listings(folder, monkeypatch):
    listings = []
    listdir = os.listdir
    monkeypatch.setattr(os, "listdir", lambda path: listings.append(path) or listdir(path))
    for key in range(1500):
        remember(key, Builder(SMALL), most_bytes=1000 * 4096)
    assert 1000 <= len(listdir(folder)) < 1100
    assert len(listings) < 150


def test_a_local_version_changes_even_if_size_and_time_do_not(tmp_path):
    path = tmp_path / "data"
    path.write_bytes(b"one")
    file = stat_file(LocalStore(), str(path))
    version = find_version(file)
    assert version == find_version(file)
    time.sleep(0.02)
    path.write_bytes(b"two")
    assert find_version(file) is None
    os.utime(path, ns=(0, file.modified))
    assert find_version(file) not in (None, version)
    path.unlink()
    assert find_version(file) is None


def test_a_remote_version_needs_a_time_and_knows_the_ends(tmp_path):
    path = tmp_path / "data"
    path.write_bytes(b"one")
    file = stat_file(RemoteStore(fs.LocalFileSystem()), str(path))
    version = find_version(file)
    path.write_bytes(b"two")
    os.utime(path, ns=(0, file.modified))
    assert find_version(file) not in (None, version)
    assert find_version(dataclasses.replace(file, modified=None)) is None


def test_a_table_in_memory_has_no_version():
    assert find_version(File(PATH, 1, 0, MemoryStore(1, bytes))) is None
