"""Lines of text, and which .txt files are read as such."""

import gzip

import pytest

import tfxio_lite as tl
from tfxio_lite.testing import check_tfxio

from support.records import schema_of


@pytest.fixture
def source(tmp_path):
    def make(text, *arguments, name="a.txt", **options):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tl.open(tmp_path, *arguments, **options)

    return make


def read(io):
    return [text.decode() for (text,) in io.ToTable()["text"].to_pylist()]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_each_line_is_a_row(source, end, pack):
    lines = [" Łódź ", "", '"quoted', "a\x0cb\u2028c", "last"]
    io = source(pack(end.join(lines).encode("utf-8-sig")), name="a", format="text")
    assert read(io) == lines
    assert io.NumRows() == 5


def test_every_output_agrees(source):
    source("One line.\n\nAnd another one.\n" * 5)
    check_tfxio(source(gzip.compress(b"More of it\n" * 7), name="b.txt.gz"))


@pytest.mark.parametrize(
    ("end", "encoding"), [("\n", None), ("\r\n", None), ("\r", None), ("\n", "utf-16")]
)
def test_a_shuffle_has_every_line_once(source, end, encoding):
    lines = [f"line {i}" if i % 7 else "" for i in range(20_001)]
    io = source(end.join(lines).encode(encoding or "utf-8"), encoding=encoding)
    batches = io.RecordBatches(batch_size=64, shuffle=True, shuffle_buffer_bytes=2**15)
    found = [text.decode() for batch in batches for (text,) in batch["text"].to_pylist()]
    assert found != lines
    assert sorted(found) == sorted(lines)


@pytest.mark.parametrize(
    "text",
    [
        "Only one line",
        "cat\ndog\n",
        "It was late, and it rained.\nWe left, and nobody saw.\n",
        "Well, yes\n" * 9 + "No\nMaybe so\nOne, two, three\n" * 9,
        "\tAn indented line\n\tand one more\n",
        "sentence number 1\nsentence number 2\nsentence number 3\n",
        "[Verse 1]\nla la\n",
        "<doc>\nwords\n</doc>\n",
        "a \x1b[1mbold\x1b[0m word\nplain\n",
    ],
)
def test_a_corpus_keeps_its_first_line(source, text):
    assert read(source(text)) == text.splitlines()
    assert read(source(text, schema_of({"text": "BYTES"}))) == text.splitlines()


@pytest.mark.parametrize("title", ["", "# a comment\n"])
@pytest.mark.parametrize("mark", ["\t", ",", ", ", ";", "|", " ", "   ", "::"])
def test_a_table_is_csv(source, mark, title):
    io = source(title + "name,n\nann,1\nbob,2\ncy,3\n".replace(",", mark), name="a.txt")
    assert isinstance(io, tl.CsvTFXIO)
    if not title:
        assert io.ToTable()["n"].to_pylist() == [[1], [2], [3]]


def test_a_table_of_quoted_sentences_is_csv(source):
    io = source('text,label\n"Good, and short.",pos\nBad.,neg\n')
    assert io.ToTable()["label"].to_pylist() == [[b"pos"], [b"neg"]]


def test_options_and_schemas_of_a_table_choose_csv(source):
    assert source("1\n2\n", column_names=["x"]).ToTable().to_pydict() == {"x": [[1], [2]]}
    assert source("x\n2\n", delimiter=",").ToTable().to_pydict() == {"x": [[2]]}
    assert source("x\n2\n", schema_of({"x": "INT"})).ToTable().to_pydict() == {"x": [[2]]}


def test_phrases_with_commas_are_in_doubt(source):
    with pytest.raises(tl.DataError, match='format="text"'):
        source("Hello, world\nGood morning, all\n")


def test_a_table_among_prose_is_in_doubt(source):
    source("Some words.\nAnd a few more.\n")
    with pytest.raises(tl.DataError, match=r'b\.txt.*a\.txt is no table.*format="text"'):
        source("x,y\n1,2\n", name="b.txt")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1250"])
@pytest.mark.parametrize(
    ("name", "text"),
    [("a.txt", "Łódź\n"), ("a.txt", "text\tn\nŁódź\t1\n"), ("a.csv", "text,n\nŁódź,1\n")],
)
def test_another_encoding_must_be_named(source, name, text, encoding):
    with pytest.raises(tl.DataError, match="encoding="):
        source(text.encode(encoding), name=name).ToTable()
    assert read(source(text.encode(encoding), name=name, encoding=encoding)) == ["Łódź"]


def test_a_bad_line_is_named(source):
    with pytest.raises(tl.DataError, match=r"record 2: .*encoding="):
        source(b"a\n\n\xff\n").ToTable()
    assert source(b"\xff\n", encoding="bytes").ToTable().to_pydict() == {"text": [[b"\xff"]]}
    with pytest.raises(tl.DataError, match=r"record 1: .*max_record_bytes"):
        source("a\n" + "b" * 99 + "\n", limits=tl.Limits(max_record_bytes=50)).ToTable()
