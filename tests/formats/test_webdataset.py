"""Tar files in WebDataset's layout."""

import bz2
import gzip
import lzma
import tarfile
from io import BytesIO

import fsspec
import pyarrow as pa
import pytest

import tfxio_lite as tl
from tfxio_lite.testing import check_tfxio

CODECS = {".tar": bytes, ".tar.gz": gzip.compress, ".tgz": gzip.compress, ".tar.xz": lzma.compress}
CODECS |= {".tar.bz2": bz2.compress, ".tar.zst": lambda data: pa.compress(data, "zstd", True)}


def pack(members, format=tarfile.PAX_FORMAT):
    """A member's content is its bytes, None for a folder, or text for a link's target."""
    buffer = BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=format) as archive:
        for name, content in members:
            info = tarfile.TarInfo(name)
            if isinstance(content, bytes):
                info.size = len(content)
            else:
                info.type = tarfile.SYMTYPE if content else tarfile.DIRTYPE
            archive.addfile(info, BytesIO(content) if info.size else None)
    return buffer.getvalue()


def list_samples(numbers):
    return [
        member
        for n in numbers
        for member in [(f"{n:05}.cls", b"%d" % n), (f"{n:05}.jpg", b"%512d" % n)]
    ]


def write(path, content):
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("format", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT])
@pytest.mark.parametrize("suffix", CODECS)
def test_a_row_for_each_key(tmp_path, suffix, format):
    long = "v1.0/" + "é" * 120
    members = [("./", None), ("./._a.jpg", b"?"), ("./a.JPG", b"A"), ("./a.cls", b"3\n")]
    members += [("README.md", b"?"), (f"{long}.seg.png", b""), (f"{long}.txt", "ü".encode())]
    write(tmp_path / f"a{suffix}", CODECS[suffix](pack(members, format)))
    assert tl.open(tmp_path).ToTable().to_pydict() == {
        "__key__": [[b"a"], [long.encode()]],
        "cls": [[3], None],
        "jpg": [[b"A"], None],
        "seg.png": [None, [b""]],
        "txt": [None, ["ü".encode()]],
    }


@pytest.mark.parametrize("suffix", [".tar", ".tgz"])
def test_shards_with_a_late_suffix(tmp_path, suffix):
    write(tmp_path / f"0{suffix}", CODECS[suffix](pack(list_samples(range(50)))))
    late = [*list_samples(range(50, 100)), ("00099.json", b"{}")]
    write(tmp_path / f"1{suffix}", CODECS[suffix](pack(late)))
    write(tmp_path / f"2{suffix}", CODECS[suffix](pack([])))
    io = tl.open(tmp_path)
    assert io.ToTable()["json"].to_pylist() == [None] * 99 + [[b"{}"]]
    check_tfxio(io.WithTensors({"json": tl.ragged("json")}))
    batches = io.Project(["cls"]).NumpyBatches(
        batch_size=10, shuffle=True, shuffle_buffer_bytes=2**13
    )
    assert sorted(n for batch in batches for n in batch["cls"].ravel()) == list(range(100))


def test_a_remote_shard_reads_only_its_share(tmp_path):
    store, path = fsspec.filesystem("memory"), f"/{tmp_path.name}/a.tar"
    content = pack(list_samples(range(400)))
    store.pipe(path, content)
    io = tl.open(path, filesystem=store, format="tar")
    assert io.NumRows() == 400
    store.store[path].getbuffer()[: len(content) // 3] = b"?" * (len(content) // 3)
    (batch,) = io.RecordBatches(batch_size=400, num_shards=2, shard_index=1)
    assert batch["cls"].flatten().to_pylist() == list(range(200, 400))
    store.rm(path)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ([("c.jpg", "00000.jpg")], 'record 2: "c.jpg" is a link'),
        ([("00001.JPG", b"")], 'record 1: "00001.JPG" repeats the suffix'),
        ([("00000.txt", b"")], 'record 2: the key "00000" comes back'),
        ([("c.jpg", bytes(2000))], "record 2: .*max_record_bytes"),
        ([("c.id", b"x7")], 'record 2: "c.id" is not an integer'),
        ([("c.cls", b"9" * 30)], 'record 2: "c.cls" is not an integer'),
        ([("c.txt", b"\xff")], 'record 2: "c.txt" is not UTF-8'),
        ([("data_batch_1", b"")], "record 2: .*extract the archive"),
    ],
)
def test_bad_members(tmp_path, members, message):
    path = write(tmp_path / "a.tar", pack(list_samples(range(2)) + members))
    with pytest.raises(tl.DataError, match=rf"a\.tar, {message}"):
        tl.open(path, limits=tl.Limits(max_record_bytes=1000)).ToTable()


def test_untyped_members_are_bytes(tmp_path):
    path = write(tmp_path / "a.tar", pack([("a.id", b"x7")]))
    assert tl.open(path, typed=False).ToTable()["id"].to_pylist() == [[b"x7"]]


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("size", [512, 513, 1024, 1100, 2048, 4096])
def test_a_cut_archive(tmp_path, compress, size):
    path = write(tmp_path / "a.tar", compress(pack(list_samples(range(2)))[:size]))
    with pytest.raises(tl.DataError, match=r"a\.tar, record \d: the archive is cut"):
        tl.open(path).ToTable()


def test_damage_that_tarfile_takes_for_the_end(tmp_path):
    sound = pack(list_samples(range(2)))
    cases = sound + sound, sound[:2048] + b"?" + sound[2049:], gzip.compress(sound)[:-4]
    for number, content in enumerate(cases):
        with pytest.raises(tl.DataError, match=r"\.tar, record \d"):
            tl.open(write(tmp_path / f"{number}.tar", content)).ToTable()
    with pytest.raises(tl.DataError, match="no bytes"):
        tl.open(write(tmp_path / "empty.tar", b""), format="tar").ToTable()


def test_other_layouts(tmp_path):
    numbered = [(f"cat.{n}.jpg", b"") for n in range(300)]
    for members in [("rows.csv", b"a,b\n1,2\n")], numbered:
        with pytest.raises(tl.DataError, match="extract the archive"):
            tl.open(write(tmp_path / f"{len(members)}.tar", pack(members))).ToTable()
    path = write(tmp_path / "a.tar", pack([("ORCA/1.JPEG", b"o"), ("seal/1.JPEG", b"s")]))
    assert tl.open(path).ToTable()["__key__"].to_pylist() == [[b"ORCA/1"], [b"seal/1"]]
