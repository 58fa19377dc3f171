"""A read-only S3, GCS and HTTP server on loopback. Unlike moto's, it keeps connections alive."""

import http.server
import json
import re
import threading
import time
import zlib
from urllib.parse import parse_qs, unquote


class Store(http.server.ThreadingHTTPServer):
    """Serves `objects`, by "bucket/key" or else by that and a query. Use it in a `with`."""

    request_queue_size = 256

    def __init__(self, objects, delay=0.0):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.objects = objects
        self.delay = delay
        self.status = None  # answers every request for an object, if set
        self.error = b""  # the body that goes with `status`; if set, only a GET fails
        self.most_bytes = 2**62  # of a range
        self.is_streaming = False  # no length and no ranges
        self.headers = {}  # of every answer
        self.requests = []  # the method, the name, the range and the client's port
        self.prefixes = []  # of each listing, and whether it goes below a slash
        self.sent = []  # the size of each answer's body
        self.address = f"127.0.0.1:{self.server_port}"
        self.options = f"?endpoint_override={self.address}&scheme=http&region=us-east-1"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def url(self, path):
        return f"s3://key:top/secret@{path}{self.options}"

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        store = self.server
        path, _, query = self.path[1:].partition("?")
        name = unquote(path)
        wanted = self.headers.get("Range")
        store.requests.append((self.command, name, wanted, self.client_address[1]))
        time.sleep(store.delay)
        about = re.fullmatch("storage/v1/b/([^/]+)/o(?:/(.+))?", name)
        if about and not store.status:
            return self.describe_for_gcs(*about.groups(), parse_qs(query))
        name = re.sub("^download/storage/v1/b/([^/]+)/o", r"\1", name)
        if "list-type" in query:
            return self.answer(200, self.list_objects(name.strip("/"), parse_qs(query)))
        if store.status and not (store.error and self.command == "HEAD"):
            return self.answer(store.status, store.error)
        content = store.objects.get(f"{name}?{query}", store.objects.get(name))
        if content is None:
            return self.answer(404 if "/" in name or "." in name else 200)
        generation = parse_qs(query).get("ifGenerationMatch")
        if generation and generation != [str(zlib.crc32(content))]:
            return self.answer(412)
        if store.is_streaming or not wanted:
            return self.answer(200, content)
        start, last, *_ = *map(int, re.findall(r"\d+", wanted)), len(content)
        part = content[start : last + 1][: store.most_bytes]
        extent = f"bytes {start}-{start + len(part) - 1}/{len(content)}"
        return self.answer(206 if part else 416, part, extent)

    do_HEAD = do_GET

    def describe_for_gcs(self, bucket, key, query):
        start = f"{bucket}/{query.get('prefix', [''])[0]}"
        items = {
            name.partition("/")[2]: {
                "name": name.partition("/")[2],
                "size": len(content),
                "generation": zlib.crc32(content),
                "updated": "2020-01-01T00:00:00.000Z",
            }
            for name, content in sorted(self.server.objects.items())
            if name.startswith(start)
        }
        found = items.get(key) if key else {"items": list(items.values())}
        self.answer(200 if found else 404, json.dumps(found or {}).encode())

    def list_objects(self, bucket, query):
        prefix = query.get("prefix", [""])[0]
        self.server.prefixes.append((prefix, "delimiter" not in query))
        entries, tag = {}, self.server.headers.get("ETag", 1)
        for name, content in sorted(self.server.objects.items()):
            if name.startswith(f"{bucket}/{prefix}"):
                rest = name.removeprefix(f"{bucket}/{prefix}")
                first, slash, _ = rest.partition(query.get("delimiter", ["\0"])[0])
                entries[first + slash] = (
                    f"<CommonPrefixes><Prefix>{prefix}{first}/</Prefix></CommonPrefixes>"
                    if slash
                    else f"<Contents><Key>{prefix}{first}</Key><Size>{len(content)}</Size>"
                    "<LastModified>2020-01-01T00:00:00.000Z</LastModified>"
                    f"<ETag>{tag}</ETag></Contents>"
                )
        body = f"<KeyCount>{len(entries)}</KeyCount>{''.join(entries.values())}"
        return f"<ListBucketResult>{body}</ListBucketResult>".encode()

    def answer(self, status, body=b"", extent=None):
        self.send_response_only(status)
        if "Boto" in self.headers.get("User-Agent", ""):  # Beam's client needs these
            if "ETag" not in self.server.headers:
                self.send_header("ETag", "1")
            self.send_header("Last-Modified", "Wed, 01 Jan 2020 00:00:00 GMT")
            self.send_header("Content-Type", "application/octet-stream")
        for name, value in self.server.headers.items():
            self.send_header(name, value)
        if extent:
            self.send_header("Content-Range", extent)
        if self.server.is_streaming:
            self.send_header("Connection", "close")
        else:
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.server.sent.append(len(body))
            self.wfile.write(body)
