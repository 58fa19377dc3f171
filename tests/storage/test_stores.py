"""Remote reading against a server that keeps connections alive, and counts requests."""

import datetime
import io
import multiprocessing
import os
import pickle
import time
import traceback

import fsspec
import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tfxio_lite.storage import retries
from tfxio_lite.storage.remote import RemoteStore

from support.records import example, frame, ids
from support.store import Store


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setattr(retries, "_WAITS", (0, 0, 0, 0))


def records(numbers, pad=0):
    return b"".join(frame(example(id=i, pad=b"x" * pad)) for i in numbers)


def parquet(columns, **options):
    sink = io.BytesIO()
    pq.write_table(pa.table(columns), sink, **options)
    return sink.getvalue()


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("kind", ["url", "pyarrow", "http", "fsspec"])
def test_a_forked_process_has_its_own_connections(kind):
    with Store({"b/d/a": records(range(50))}) as store:
        if kind == "url":
            source = tl.open(store.url("b/d"))
        elif kind == "pyarrow":
            source = tl.open(
                "b/d", filesystem=pa.fs.FileSystem.from_uri(f"s3://b{store.options}")[0]
            )
        else:
            filesystem = fsspec.filesystem("http") if kind == "fsspec" else None
            source = tl.open(f"http://{store.address}/b/d/a", filesystem=filesystem)
        assert ids(source) == list(range(50))
        ports = {request[-1] for request in store.requests}
        store.requests.clear()
        child = multiprocessing.get_context("fork").Process(
            target=lambda: os._exit(ids(source) != list(range(50))), daemon=True
        )
        child.start()
        child.join(20)
        assert child.exitcode == 0
        assert store.requests
        assert ports.isdisjoint(request[-1] for request in store.requests)
        assert ids(source) == list(range(50))


def test_footers_are_fetched_together_and_once():
    files = {
        f"b/d/{n:03}.parquet": parquet({"id": [2 * n, 2 * n + 1]}, row_group_size=1)
        for n in range(100)
    }
    with Store(files, delay=0.1) as store:
        start = time.monotonic()
        source = tl.open(store.url("b/d"))
        next(source.RecordBatches(batch_size=1))
        assert time.monotonic() - start < 8  # one after another, the footers alone take 10 s
        assert len(pickle.dumps(source)) < 30_000
    with Store(files) as store:
        source = tl.open(store.url("b/d"))
        assert sorted(ids(source, shuffle=True)) == list(range(200))
        gets = [request for request in store.requests if request[:2] == ("GET", "b/d/037.parquet")]
        assert len(gets) == 3  # the footer, and two row groups


def test_counting_large_records_takes_few_requests():
    with Store({"b/d/a": records(range(100), pad=150_000)}) as store:
        source = tl.open(store.url("b/d"))
        store.requests.clear()
        assert ids(source, batch_size=1, start_batch=99) == [99]
        assert len(store.requests) < 25


# Each row group is one range. pyarrow hides S3's answer to it, so one more request checks the file.
@pytest.mark.parametrize(("way", "most"), [("http", 8), ("s3", 16)])
def test_checking_that_a_file_is_unchanged_takes_few_requests(way, most):
    with Store({"b/a": parquet({"id": range(8)}, row_group_size=1)}) as store:
        store.headers = {"ETag": '"1"'}
        source = tl.open(store.url("b/a") if way == "s3" else f"http://{store.address}/b/a")
        assert ids(source) == list(range(8))
        store.requests.clear()
        assert ids(source) == list(range(8))
        assert len(store.requests) <= most


@pytest.mark.parametrize("scheme", ["s3", "http"])
@pytest.mark.parametrize(("status", "error"), [(403, PermissionError), (404, FileNotFoundError)])
def test_a_lasting_failure_is_not_retried(scheme, status, error, monkeypatch):
    with Store({"b/d/a": records(range(5))}) as store:
        url = store.url("b/d/a") if scheme == "s3" else f"http://{store.address}/b/d/a?s=secret"
        source = tl.open(url)
        assert ids(source) == list(range(5))
        store.status = status
        monkeypatch.setattr(retries, "_WAITS", (None,) * 4)
        store.requests.clear()
        with pytest.raises(error, match="b/d/a") as raised:
            ids(source)
        assert len(store.requests) <= 2
        assert "secret" not in "".join(traceback.format_exception(raised.value)[-1:])
        with pytest.raises(error):
            tl.open(url)


@pytest.mark.parametrize(
    ("status", "code", "error"),
    [
        (403, "AccessDenied", PermissionError),
        (400, "ExpiredToken", OSError),
        (403, "InvalidObjectState", OSError),
        (400, "RequestTimeout", OSError),
        (400, None, OSError),
        (503, "SlowDown", OSError),
    ],
)
def test_s3s_errors_are_retried_by_pyarrow_alone(status, code, error):
    with Store({"b/HTTP status 404": records(range(5))}) as store:
        once = pa.fs.AwsStandardS3RetryStrategy(max_attempts=1)
        s3 = pa.fs.S3FileSystem(
            endpoint_override=store.address, scheme="http", region="us-east-1", retry_strategy=once
        )
        source = tl.open("b/HTTP status 404", filesystem=s3)
        store.status = status
        body = f"<Error><Code>{code}</Code><Message>No</Message></Error>" if code else "<"
        # pyarrow parses the whole buffer that the object was to fill, whatever it held before.
        store.error = body.encode().ljust(len(records(range(5))))
        store.requests.clear()
        with pytest.raises(OSError, match="cannot read") as raised:
            ids(source)
        assert type(raised.value) is error
        assert len([wanted for _, _, wanted, _ in store.requests if wanted]) == 1


def gcs_of(store):
    return pa.fs.GcsFileSystem(
        anonymous=True,
        endpoint_override=store.address,
        scheme="http",
        retry_time_limit=datetime.timedelta(seconds=1),
    )


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (400, OSError),
        (401, PermissionError),
        (403, PermissionError),
        (412, OSError),
        (416, OSError),
    ],
)
def test_gcss_errors_have_their_types(status, error):
    with Store({}) as store:
        store.status = status
        with pytest.raises(OSError, match=r"cannot look up.*b/a") as raised:
            tl.open("b/a", filesystem=gcs_of(store))
        assert type(raised.value) is error


def test_an_empty_object_on_gcs_is_a_file_unless_it_marks_a_folder():
    with Store({"b/empty": b"", "b/d": b"", "b/d/a": records([1])}) as store:
        remote = RemoteStore(gcs_of(store))
        assert not remote.stat("b/empty").is_folder
        assert remote.stat("b/d").is_folder


def test_a_server_may_send_less_than_the_range():
    with Store({"b/a": records(range(50), pad=100)}) as store:
        store.most_bytes = 1000
        assert ids(tl.open(f"http://{store.address}/b/a")) == list(range(50))


def test_a_busy_server_is_asked_again():
    with Store({}) as store:
        store.status = 503
        with pytest.raises(OSError, match="5 tries to look up"):
            tl.open(f"http://{store.address}/b/a")


@pytest.mark.parametrize("count", [3, 9])
def test_a_remote_file_of_another_size_has_changed(count):
    with Store({"b/d/a": records(range(5))}) as store:
        source = tl.open(store.url("b/d"))
        store.objects["b/d/a"] = records(range(count))
        with pytest.raises(tl.DataError, match="has changed"):
            ids(source)


@pytest.mark.parametrize("scheme", ["s3", "http"])
def test_a_range_past_the_end_shows_that_the_file_has_changed(scheme):
    with Store({"b/a": parquet({"id": range(8)}, row_group_size=1)}) as store:
        source = tl.open(store.url("b/a") if scheme == "s3" else f"http://{store.address}/b/a")
        assert ids(source) == list(range(8))
        store.objects["b/a"] = b"PAR"
        with pytest.raises(tl.DataError, match="has changed"):
            ids(source)


def test_escapes_markers_and_secrets_in_s3_urls():
    objects = {"b/my data": b"", "b/my data/a": records([1]), "b/x%20y/a": records([2])}
    with Store(objects) as store:
        assert ids(tl.open(store.url("b/my%20data"))) == [1]
        assert ids(tl.open(store.url("b/my%20data/*"))) == [1]
        assert ids(tl.open(store.url("b/x%2520y"))) == [2]
        assert "secret" not in repr(tl.open(store.url("b/x%2520y")))
        with pytest.raises(FileNotFoundError, match="'s3://b/x y'"):
            tl.open(store.url("b/x%20y"))
        with pytest.raises(FileNotFoundError, match="'s3://b/none'"):
            tl.open(store.url("b/none"))


def test_a_file_url_is_decoded(tmp_path):
    (tmp_path / "my data").mkdir()
    (tmp_path / "my data" / "a").write_bytes(records([1]))
    assert ids(tl.open((tmp_path / "my data").as_uri())) == [1]


def test_one_bucket_name_on_two_endpoints():
    with Store({"b/d/a": records([1])}) as first, Store({"b/d/a": records([2])}) as second:
        assert ids(tl.open([first.url("b/d"), second.url("b/d")])) == [1, 2]


@pytest.mark.parametrize("is_streaming", [False, True])
def test_an_http_query_chooses_the_resource(is_streaming):
    objects = {"b/a": records([0]), "b/a?s=x%2Fy": records([1]), "b/a?test": records([2], 10**5)}
    with Store(objects) as store:
        store.is_streaming = is_streaming
        url = f"http://{store.address}/b/a"
        assert ids(tl.open([f"{url}?s=x%2Fy", f"{url}?test", url])) == [1, 2, 0]


def test_a_footer_does_not_outlive_its_source(tmp_path):
    path = tmp_path / "a.parquet"
    for columns in {"id": [1], "no": [2]}, {"no": [2], "id": [1]}:
        path.write_bytes(parquet(columns))
        os.utime(path, ns=(0, 0))
        assert ids(tl.open(path)) == [1]


def test_no_row_of_a_rewritten_parquet_file_comes_out(tmp_path):
    path = tmp_path / "a.parquet"
    options = {"compression": "none", "use_dictionary": False, "row_group_size": 2**22}
    numbers = pa.array(range(3_000_000))
    path.write_bytes(parquet({"id": numbers}, **options))
    batches = tl.open(path).RecordBatches(batch_size=10_000, num_threads=1)
    next(batches)
    path.write_bytes(parquet({"id": pa.repeat(-1, len(numbers))}, **options))
    with pytest.raises(tl.DataError, match="has changed"):
        for batch in batches:
            assert batch["id"].flatten().to_numpy().min() >= 0


def test_a_parquet_name_need_not_be_utf8(tmp_path):
    (tmp_path / os.fsdecode(b"caf\xe9.parquet")).write_bytes(parquet({"id": [7]}))
    assert ids(tl.open(tmp_path)) == [7]
