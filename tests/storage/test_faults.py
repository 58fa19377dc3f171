"""A store that fails, or whose files are replaced, gives the right rows or an error."""

import io

import fsspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.fs
import pyarrow.parquet as pq
import pytest
from fsspec.implementations.local import LocalFileSystem

import tfxio_lite as tl
from tfxio_lite.storage import retries

from support.records import example, frame, ids
from support.store import Store


@pytest.fixture(autouse=True)
def no_waits(monkeypatch):
    monkeypatch.setattr(retries, "_WAITS", (0, 0, 0, 0))


def parquet(numbers):
    sink = io.BytesIO()
    pq.write_table(pa.table({"id": numbers}), sink, compression="none", use_dictionary=False)
    return sink.getvalue()


class Busy(LocalFileSystem):
    """Fails the next `failures` calls of one method, for paths that hold `word`."""

    cachable = False
    method, word, failures = None, "", 0

    def fail(self, method, path):
        if method == self.method and self.word in str(path) and self.failures:
            self.failures -= 1
            raise OSError("503 Service Unavailable")

    def ls(self, path, **options):
        self.fail("ls", path)
        return super().ls(path, **options)

    def info(self, path, **options):
        self.fail("info", path)
        return super().info(path, **options)

    def _open(self, path, **options):
        self.fail("open", path)
        return super()._open(path, **options)

    isfile = fsspec.AbstractFileSystem.isfile
    isdir = fsspec.AbstractFileSystem.isdir


@pytest.fixture
def days(tmp_path):
    for day in 1, 2, 3:
        (tmp_path / f"day={day}").mkdir()
        (tmp_path / f"day={day}" / "part.parquet").write_bytes(parquet([day]))
    return tmp_path


@pytest.mark.parametrize("glob", ["", "*/*.parquet"])
@pytest.mark.parametrize("method", ["ls", "info", "open"])
def test_a_failure_is_retried_and_then_an_error(days, method, glob):
    busy = Busy()
    busy.method, busy.word, busy.failures = method, "day=2", 2
    assert ids(tl.open(days / glob, filesystem=busy)) == [1, 2, 3]
    assert not busy.failures
    busy.failures = 1000
    with pytest.raises(OSError, match=r"5 tries.*503"):
        ids(tl.open(days / glob, filesystem=busy))


def test_a_passing_failure_on_opening_is_no_missing_file(days):
    busy = Busy()
    source = tl.open(days, filesystem=busy)
    busy.method, busy.word, busy.failures = "info", "part", 2
    assert ids(source) == [1, 2, 3]


def test_links_are_followed_through_fsspec(days, tmp_path_factory):
    links = tmp_path_factory.mktemp("links")
    (links / "a.parquet").symlink_to(days / "day=1" / "part.parquet")
    (links / "b").symlink_to(days / "day=2")
    assert ids(tl.open(links, filesystem=LocalFileSystem())) == [1, 2]
    (links / "c.parquet").symlink_to(days / "gone")
    with pytest.raises((FileNotFoundError, tl.DataError), match=r"c\.parquet"):
        ids(tl.open(links, filesystem=LocalFileSystem()))


def test_a_failed_listing_does_not_make_a_marked_folder_an_empty_file(tmp_path):
    (tmp_path / "marker").touch()
    (tmp_path / "a").write_bytes(frame(example(id=1)))
    busy = Busy()
    paths = [tmp_path / "a", tmp_path / "marker"]
    for filesystem in busy, pa.fs.LocalFileSystem():
        assert ids(tl.TFExampleRecord(paths, filesystem=filesystem)) == [1]
    busy.method, busy.word, busy.failures = "ls", "marker", 1000
    with pytest.raises(OSError, match="5 tries to list"):
        ids(tl.TFExampleRecord(paths, filesystem=busy))


@pytest.fixture(params=["s3", "subtree", "memory", "fsspec", "pyarrow", "ETag", "Last-Modified"])
def remote(request, tmp_path):
    """A path, its filesystem, and a function that stores the file's content."""
    if request.param in ("ETag", "Last-Modified"):
        with Store({}) as store:

            def serve(content):
                store.objects["b/a"] = content
                store.headers = {request.param: f"Wed, 01 Jan 2020 00:00:{len(store.sent):02} GMT"}

            yield f"http://{store.address}/b/a", None, serve
        return
    path = str(tmp_path / "a")
    if request.param == "memory":
        memory = fsspec.filesystem("memory")
        yield path, memory, lambda content: memory.pipe(path, content)
    elif request.param in ("fsspec", "pyarrow"):
        filesystem = LocalFileSystem() if request.param == "fsspec" else pa.fs.LocalFileSystem()
        yield path, filesystem, (tmp_path / "a").write_bytes
    else:
        address = f"127.0.0.1:{request.getfixturevalue('s3_port')}"
        s3 = pa.fs.S3FileSystem(
            endpoint_override=address, scheme="http", allow_bucket_creation=True
        )
        s3.create_dir("faults")

        def upload(content):
            with s3.open_output_stream("faults/a") as stream:
                stream.write(content)

        is_whole = request.param == "s3"
        yield (
            ("faults/a", s3, upload)
            if is_whole
            else ("a", pa.fs.SubTreeFileSystem("faults", s3), upload)
        )


def test_a_file_replaced_at_the_same_size_has_changed(remote):
    path, filesystem, put = remote
    put(parquet([0, 1, 8, 9]))
    small = tl.open(path, filesystem=filesystem).Filter(pc.field("id") < 5)
    assert ids(small) == [0, 1]
    put(parquet([8, 9, 0, 2]))
    with pytest.raises(tl.DataError, match="has changed"):
        ids(small)
    assert ids(tl.open(path, filesystem=filesystem)) == [8, 9, 0, 2]


def test_no_row_of_a_replacement_comes_out_in_the_middle_of_a_read(remote):
    path, filesystem, put = remote

    class Halves(tl.Format):
        name = "halves"

        def schema(self, file):
            return pa.schema({"id": pa.int64()})

        def read(self, fragment, *options, **keywords):
            with fragment.file.open() as stream:
                stream.read(1)
                put(b"\2" * 2**18)
                stream.seek(2**17)
                yield pa.record_batch({"id": list(stream.read(1))})

    put(b"\1" * 2**18)
    with pytest.raises(tl.DataError, match="has changed"):
        ids(tl.open(path, filesystem=filesystem, format=Halves()))


def test_an_etag_is_kept_from_the_listing():
    with Store({f"b/{n}": frame(example(id=n)) for n in range(40)}) as store:
        store.headers = {"ETag": '"old"'}
        source = tl.open([f"http://{store.address}/b/{n}" for n in range(40)])
        store.headers = {"ETag": '"new"'}
        with pytest.raises(tl.DataError, match="has changed"):
            ids(source)


def test_the_same_content_uploaded_again_is_unchanged():
    with Store({"b/d/a": frame(example(id=1))}) as store:
        store.headers = {"ETag": '"a"', "Last-Modified": "Wed, 01 Jan 2020 00:00:00 GMT"}
        source = tl.open(f"http://{store.address}/b/d/a")
        store.headers["Last-Modified"] = "Thu, 02 Jan 2020 00:00:00 GMT"
        assert ids(source) == [1]


def test_a_file_replaced_before_its_first_read_has_changed(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with Store({f"b/d/{n:02}": frame(example(id=n)) for n in range(40)}) as store:
        store.headers = {"Last-Modified": "Wed, 01 Jan 2020 00:00:00 GMT"}  # as it is listed
        source = tl.open(store.url("b/d"))
        store.headers = {"Last-Modified": "Wed, 01 Jan 2020 00:00:01 GMT"}
        with pytest.raises(tl.DataError, match="has changed"):
            ids(source)
