import http.client
import http.server
import threading

import fsspec
import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tfxio_lite.testing import check_tfxio

from support.records import example, frame, ids

RECORDS = b"".join(frame(example(id=i, pad=bytes([i % 251]) * 6000)) for i in range(2000))


def s3(port, **options):
    return pa.fs.S3FileSystem(endpoint_override=f"127.0.0.1:{port}", scheme="http", **options)


@pytest.fixture(scope="module")
def port(s3_port):
    bucket = s3(s3_port, allow_bucket_creation=True)
    bucket.create_dir("data")
    for name in "records/Split-train/part-0", "records/Split-train/_SUCCESS":
        with bucket.open_output_stream(f"data/{name}") as stream:
            stream.write(RECORDS)
    for day in 1, 2:
        path = f"data/table/day={day}/part.parquet"
        pq.write_table(pa.table({"id": range(6)}), path, filesystem=bucket, row_group_size=4)
    return s3_port


def test_urls_folders_globs_and_splits(port):
    options = f"?endpoint_override=127.0.0.1:{port}&scheme=http&region=us-east-1"
    for io in (
        tl.open(f"s3://data/records/Split-train{options}"),
        tl.open(f"s3://data/records/*/part-?{options}"),
        tl.open(f"s3://data/records{options}", split="train"),
        tl.open("s3://data/records/Split-train/", filesystem=s3(port)),
        tl.TFExampleRecord("data/records/Split-train/*", filesystem=s3(port)),
    ):
        assert ids(io) == list(range(2000))
    assert ids(io, batch_size=100, start_batch=19) == list(range(1900, 2000))
    with pytest.raises(FileNotFoundError, match="s3://data/none"):
        tl.open("s3://data/none/*", filesystem=s3(port))


def test_partitioned_parquet_on_s3_has_every_output(port):
    io = tl.open("s3://data/table", filesystem=s3(port))
    assert next(io.RecordBatches())["day"].flatten().to_pylist() == [1] * 6 + [2] * 6
    pytest.importorskip("apache_beam")
    check_tfxio(io, batch_size=7, frameworks=["beam"])


def test_fsspec_filesystems_by_url_or_object():
    memory = fsspec.filesystem("memory")
    memory.pipe("/remote-test/train/a", RECORDS)
    assert ids(tl.open("memory://remote-test/train/*")) == list(range(2000))
    tl.open("/remote-test/train", filesystem=memory).SaveRowCounts()
    assert b'"rows": 2000' in memory.cat("/remote-test/.train.tfxio_rows.json")
    with pytest.raises(ValueError, match="filesystem for nothing://"):
        tl.open("nothing://a/b")


@pytest.fixture
def flaky(port):
    """A proxy that cuts its next `drops` answers for bytes past the first megabyte in half."""

    class Proxy(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            upstream = http.client.HTTPConnection("127.0.0.1", port)
            upstream.request(self.command, self.path, headers=dict(self.headers))
            answer = upstream.getresponse()
            body = answer.read()
            upstream.close()
            self.send_response_only(answer.status)
            for name, value in answer.getheaders():
                self.send_header(name, value)
            self.end_headers()
            start = int(self.headers.get("Range", "=0-").split("=")[1].split("-")[0])
            if start > 2**20 and server.drops:
                server.drops -= 1
                body = body[: len(body) // 2]
            self.wfile.write(body)

        do_HEAD = do_GET

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Proxy)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    server.drops = 0
    yield server
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("way", ["url", "filesystem", "http"])
def test_a_dropped_connection_is_retried_from_its_offset(flaky, way):
    address, path = f"127.0.0.1:{flaky.server_port}", "data/records/Split-train/part-0"
    if way == "url":
        io = tl.open(f"s3://{path}?endpoint_override={address}&scheme=http&region=us-east-1")
    elif way == "filesystem":
        io = tl.open(path, filesystem=s3(flaky.server_port))
    else:
        io = tl.open(f"http://{address}/{path}")
    flaky.drops = 2
    assert ids(io) == list(range(2000))
    assert flaky.drops == 0


def test_a_connection_that_keeps_dropping_is_an_error_after_the_clients_own_tries(flaky):
    twice = pa.fs.AwsStandardS3RetryStrategy(max_attempts=2)
    io = tl.open("data/records/Split-train", filesystem=s3(flaky.server_port, retry_strategy=twice))
    flaky.drops = 100
    with pytest.raises(OSError, match=r"cannot read at byte \d+ .*part-0"):
        ids(io)
    assert flaky.drops == 98


def test_a_data_set_is_written_to_s3(port):
    source, filesystem = tl.open("s3://data/records/Split-train", filesystem=s3(port)), s3(port)
    tl.write(source, "s3://data/copy", "tfrecord", file_bytes=2**20, filesystem=filesystem)
    assert ids(tl.open("s3://data/copy", filesystem=filesystem)) == list(range(2000))
