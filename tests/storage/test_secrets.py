"""A URL's login and options reach its server, and nothing that is printed."""

import pathlib
import sys
import traceback

import pyarrow as pa
import pytest

import tfxio_lite as tl
from tfxio_lite.cli.main import main

from support.records import example, frame, ids
from support.store import Store

LOGINS = ["HUSH", "HUSH:", "me:HUSH", "me:a@HUSH", "me@HUSH:x", "me:a?HUSH", "me:a/b HUSH"]


@pytest.fixture
def store(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with Store({f"b/{name}/part": frame(example(id=1)) for name in "de"}) as store:
        yield store


@pytest.fixture
def tfxio(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["tfxio", *map(str, arguments)])
        monkeypatch.setattr("warnings.showwarning", None)  # main replaces it
        with pytest.raises(SystemExit):
            main()
        return "".join(capsys.readouterr())

    return run


def describe_failure(*arguments, **keywords):
    with pytest.raises((OSError, ValueError, TypeError)) as raised:
        tl.open(*arguments, **keywords)
    return "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize("status", [400, 403])
def test_options_after_an_apostrophe_are_in_no_error(store, status):
    store.status = status
    url = f"http://{store.address}/b/d/part?name=UTF-8''O'x&key=HUSH"
    assert "HUSH" not in describe_failure(url)


@pytest.mark.parametrize("login", LOGINS)
def test_an_http_login_is_in_no_repr_and_no_error(store, login):
    url = f"http://{login}@{store.address}/b/d/part?key=HUSH"
    source = tl.open(url)
    assert ids(source) == [1]
    assert f"of http://{store.address}/b/d/part\n" in repr(source)
    store.status = 403
    assert "HUSH" not in describe_failure(url)


@pytest.mark.parametrize("secret", ["/HUSH", "12/HUSH", "a@HUSH"])
def test_a_secret_key_may_hold_any_character(store, secret):
    assert "of s3://b/d\n" in repr(tl.open(f"s3://key:{secret}@b/d{store.options}"))


def test_a_url_in_the_wrong_place_shows_no_secret(store):
    url = f"http://me:HUSH@{store.address}/b/d/part"
    for mistake in pathlib.PurePosixPath(url), f"simplecache::{url}", f" {url}":
        assert "HUSH" not in describe_failure(mistake)
    assert "HUSH" not in describe_failure("b/d", filesystem=url)
    assert "top/secret" not in describe_failure(store.url("b/d"), schema=store.url("b"))


def test_an_at_sign_may_be_part_of_a_name():
    memory = pytest.importorskip("fsspec").filesystem("memory")
    memory.pipe("/at@sign/a@b", frame(example(id=1)))
    assert ids(tl.open("memory://at@sign/a@b")) == [1]


def test_the_command_shows_no_secret(store, tfxio, tmp_path):
    first, second = store.url("b/d"), store.url("b/e")
    page = tmp_path / "page.html"
    shown = tfxio("compare", first, second, first.replace("key", "other"), "--json", "--html", page)
    assert all(f'"s3://b/{name}": 1' in shown for name in ("d", "e", "d#2"))
    shown += page.read_text("utf-8")
    shown += tfxio("compare", first, second)
    shown += tfxio("compare", first, first)
    shown += tfxio("count", first, "--json")
    shown += tfxio("check", first, "--json")
    shown += tfxio("stats", first, "--html", second)
    shown += tfxio("head", first, "-n", second)
    shown += tfxio(first)
    assert "secret" not in shown
    assert "endpoint_override" not in shown
    written = tfxio("convert", first, "memory://me:HUSH@secrets/out", "--to", "parquet")
    assert written == "wrote 1 row to 1 file in memory://secrets/out\n"


def test_data_sets_named_by_their_urls_show_no_secret(store):
    comparison = tl.compare({url: tl.open(url) for url in map(store.url, ["b/d", "b/e"])})
    assert comparison.num_rows == {"s3://b/d": 1, "s3://b/e": 1}


def test_reprs_escape_control_characters():
    name = "a\x1b[2J\nb\u202e"
    source = tl.open(pa.table({name: [1], "s": [{name: 1}]}))
    statistics = source.Statistics()
    comparison = tl.compare({name: source, "b": source})
    for each in source, source.Plain(), statistics, statistics.features, comparison:
        assert all(line.isprintable() and line[:2] != "b\\" for line in repr(each).split("\n"))
    assert repr(source.Plain()).splitlines()[1] == r"a\x1b[2J\nb\u202e: int64"
