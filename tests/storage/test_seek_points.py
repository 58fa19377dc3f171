import functools
import gzip
import io
import os
import pickle
import random
import shutil
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from isal import isal_zlib

from tfxio_lite import DataError
from tfxio_lite.storage.cache import find_version
from tfxio_lite.storage.download import Download, limit_read_ahead
from tfxio_lite.storage.files import File, LocalStore, get_folders, get_store, stat_file
from tfxio_lite.storage.listing import FileSet
from tfxio_lite.storage.overlap import is_downloaded, is_remote
from tfxio_lite.storage.seekable import make_seekable

from support.processes import run_python
from support.store import Store

SPACING = 2**16


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "tfxio_lite"


@functools.cache
def make_plain():
    """1.5 MB of lines, among which are bytes that do not compress."""
    rows = np.random.default_rng(0).integers(0, 1000, (40_000, 3)).tolist()
    text = b"".join(b"%d,%d,user%d,ok\n" % tuple(row) for row in rows)
    return text + random.Random(0).randbytes(100_000) + text[::-1]


def deflate(plain, level=6, wbits=31, memory=8, strategy=0, library=zlib):
    compressor = library.compressobj(level, zlib.DEFLATED, wbits, memory, strategy)
    return compressor.compress(plain) + compressor.flush()


def deflate_with_all_header_fields(plain):
    header = b"\x1f\x8b\x08\x1e" + bytes(6) + b"\x06\0BC\x02\0\0\0" + b"name.csv\0" + b"comment\0"
    header += struct.pack("<H", zlib.crc32(header) & 0xFFFF)
    return header + deflate(plain)[10:]


def deflate_with_flushes(plain):
    compressor = zlib.compressobj(wbits=31)
    flush = functools.partial(compressor.flush, zlib.Z_SYNC_FLUSH)
    return make_members(plain, 999, lambda x: compressor.compress(x) + flush()) + compressor.flush()


def make_members(plain, size, compress=deflate, padding=0):
    starts = range(0, len(plain), size)
    return b"".join(compress(plain[start : start + size]) + bytes(padding) for start in starts)


WRITERS = {
    "level 0": lambda plain: deflate(plain, 0),
    "level 1": lambda plain: deflate(plain, 1),
    "level 6": deflate,
    "level 9": lambda plain: deflate(plain, 9),
    "fixed": lambda plain: deflate(plain, strategy=zlib.Z_FIXED),
    "huffman only": lambda plain: deflate(plain, strategy=zlib.Z_HUFFMAN_ONLY),
    "small blocks": lambda plain: deflate(plain, memory=1),
    "flushes": deflate_with_flushes,
    "isal": lambda plain: deflate(plain, 2, library=isal_zlib),
    "one block": lambda plain: deflate(plain, 0, library=isal_zlib),
    "small members": lambda plain: make_members(plain, 3000, deflate_with_all_header_fields),
    "empty members": lambda plain: deflate(b"") * 2 + deflate(plain) + deflate(b""),
    "padding": lambda plain: make_members(plain, 400_000, padding=10_000),
    "zlib": lambda plain: deflate(plain, wbits=15),
    "zlib members": lambda plain: make_members(plain, 400_000, zlib.compress, padding=3),
}


class CountingStore:
    """Holds one file, and notes the size of each range that is fetched."""

    def __init__(self, content):
        self.content = content
        self.fetched = []
        self.file = File("data.gz", len(content), 1, self, ("day=1",))

    def open(self, file):
        return CountingDownload(file).to_stream()


class CountingDownload(Download):
    def fetch(self, size):
        store = get_store(self._file)
        store.fetched.append(size)
        return self._position, store.content[self._position : self._position + size]


def write(folder, content):
    (folder / "data.gz").write_bytes(content)
    return stat_file(LocalStore(), str(folder / "data.gz"))


def read_range(view, start, size):
    with view.open() as stream:
        limit_read_ahead(stream, start + size)
        stream.read(16)
        stream.seek(0)
        stream.seek(start)
        return stream.read(size)


def check_seeks(view, plain):
    generator = random.Random(0)
    with view.open() as stream:
        assert stream.read() == plain
        for _ in range(60):
            start, size = generator.randrange(len(plain) + 1), int(2 ** generator.uniform(0, 18))
            assert stream.seek(start) == start
            assert stream.read(size) == plain[start : start + size]
            assert stream.tell() == min(start + size, len(plain))


@pytest.mark.parametrize("writer", WRITERS)
def test_seeks_give_the_plain_bytes(writer):
    plain = make_plain()
    store = CountingStore(WRITERS[writer](plain))
    view = make_seekable(store.file, SPACING)
    check_seeks(view, plain)
    store.fetched.clear()
    assert read_range(view, 1_300_000, 100) == plain[1_300_000:1_300_100]
    assert sum(store.fetched) < store.file.size / 3 or writer == "one block"


@pytest.mark.parametrize("bit", range(8))
def test_a_block_can_start_at_any_bit(bit):
    """A fixed block of `count` literals of 9 bits lies between two that are stored."""
    before, after = (random.Random(seed).randbytes(65_535) for seed in range(2))
    value = size = 0
    plain = b""
    for stored in (before, before, after, after):
        count = (bit - 10) % 8 + 8
        value |= (0b010 | (2 ** (9 * count) - 1) << 3) << size
        size = (size + 10 + 9 * count + 3 + 7) // 8 * 8
        value |= int.from_bytes(b"\xff\xff\0\0" + stored, "little") << size
        size += 8 * (4 + len(stored))
        plain += b"\xff" * count + stored
    content = b"\x78\x9c" + value.to_bytes(size // 8, "little") + b"\x03\0"
    content += struct.pack(">I", zlib.adler32(plain))
    assert zlib.decompress(content) == plain
    store = CountingStore(content)
    view = make_seekable(store.file, SPACING)
    check_seeks(view, plain)
    store.fetched.clear()
    assert read_range(view, 200_000, 100) == plain[200_000:200_100]
    assert sum(store.fetched) < 100_000


@pytest.mark.parametrize("size", [0, 1, 1024, 1025])
def test_a_tiny_file_can_seek(size, tmp_path):
    plain = make_plain()[:size]
    check_seeks(make_seekable(write(tmp_path, deflate(plain)), SPACING), plain)


def test_the_view_is_an_ordinary_file(tmp_path):
    plain = make_plain()
    file = write(tmp_path, deflate(plain))
    view = make_seekable(file, SPACING)
    assert (view.path, view.modified, view.size) == (file.path, file.modified, len(plain))
    assert not is_remote(get_store(view))
    assert not is_downloaded(view)
    assert find_version(view) not in (None, find_version(file))
    with view.open() as stream:
        assert list(stream) == list(io.BytesIO(plain))
        stream.seek(-400_000, io.SEEK_END)
        buffer = np.zeros(100_001, np.int32)
        assert stream.readinto(memoryview(buffer)) == 400_000
        assert buffer[:-1].tobytes() == plain[-400_000:]
    check_seeks(pickle.loads(pickle.dumps(view)), plain)


def test_readers_fetch_little_more_than_their_blocks(cache):
    plain = make_plain() * 14
    store = CountingStore(deflate(plain, 1))
    make_seekable(store.file, 2**18)
    assert sum(store.fetched) < 1.05 * store.file.size
    assert sum(entry.stat().st_size for entry in cache.iterdir()) < 0.1 * store.file.size
    store.fetched.clear()
    view = make_seekable(store.file, 2**18)
    assert get_folders(view) == ("day=1",)
    assert sum(store.fetched) < 0.01 * store.file.size
    store.fetched.clear()
    starts = range(0, len(plain), 1_000_000)
    with ThreadPoolExecutor(4) as pool:
        assert b"".join(pool.map(lambda start: read_range(view, start, 10**6), starts)) == plain
    assert sum(store.fetched) < 1.3 * store.file.size
    assert len(store.fetched) < 2 * len(starts)


def test_a_peek_at_the_start_fetches_nothing():
    plain = make_plain()
    store = CountingStore(deflate(plain))
    view = make_seekable(store.file, SPACING)
    store.fetched.clear()
    with view.open() as stream:
        assert stream.read(1024) == plain[:1024]
    assert not store.fetched


def test_a_file_on_a_server_can_seek(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    plain = make_plain()
    with Store({"bucket/data.gz": deflate(plain)}) as server:
        (file,) = FileSet(server.url("bucket/data.gz")).files
        view = make_seekable(file, SPACING)
        assert is_remote(get_store(view))
        assert is_downloaded(view)
        check_seeks(pickle.loads(pickle.dumps(view)), plain)


@pytest.mark.parametrize("damage", ["overwritten", "deleted"])
def test_a_damaged_cache_changes_nothing(damage, tmp_path, cache):
    plain = make_plain() * 3
    view = make_seekable(write(tmp_path, deflate(plain)), SPACING)
    (entry,) = cache.iterdir()
    assert entry.stat().st_size > 2**16  # so its windows have not been read yet
    if damage == "deleted":
        shutil.rmtree(cache)
    else:
        entry.write_bytes(bytes(entry.stat().st_size))
    check_seeks(view, plain)


def test_a_changed_file_is_an_error(tmp_path):
    plain = make_plain()
    file = write(tmp_path, deflate(plain))
    view = make_seekable(file, SPACING)
    with view.open() as stream:
        os.truncate(file.path, 1000)
        stream.seek(500_000)
        with pytest.raises(DataError, match="has changed"):
            stream.read(1)
    for use in (view.open, lambda: make_seekable(file, SPACING)):
        with pytest.raises(DataError, match="has changed"):
            use()


def test_other_files_have_no_view(tmp_path):
    plain = make_plain()
    for content in (plain, b"x^ is plain text", deflate(plain)[:-20]):
        assert make_seekable(write(tmp_path, content), SPACING) is None


def test_a_very_long_block_has_no_view_but_zeros_do(tmp_path):
    plain = bytes(60 * 2**20)
    one_block = deflate(plain, 0, library=isal_zlib)
    assert make_seekable(write(tmp_path, one_block), SPACING) is None
    view = make_seekable(write(tmp_path, gzip.compress(plain, 6)), SPACING)
    assert read_range(view, len(plain) - 10, 100) == bytes(10)


@pytest.mark.slow
def test_a_process_can_fork_and_end_while_a_thread_finds_points(tmp_path):
    plain = make_plain() * 4
    program = """
        import itertools, os, signal, sys, threading, time
        from tfxio_lite.storage.files import LocalStore, stat_file
        from tfxio_lite.storage.seekable import make_seekable

        file = stat_file(LocalStore(), sys.argv[1])
        work = lambda: [make_seekable(file, spacing) for spacing in itertools.count(2**16)]
        threading.Thread(target=work, daemon=True).start()
        for child in range(3):
            time.sleep(0.05)
            if not (pid := os.fork()):
                signal.alarm(30)
                os._exit(make_seekable(file, 2**17 + child) is None)
            assert os.waitpid(pid, 0)[1] == 0
    """
    run_python(program, write(tmp_path, deflate(plain)).path, len(plain))
