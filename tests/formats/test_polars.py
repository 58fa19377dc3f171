"""Polars keeps its strings as views, which many of pyarrow's kernels lack."""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl

pl = pytest.importorskip("polars")

WORDS = ["a", None, "longer than the twelve bytes of a view"]
BYTES = [word and word.encode() for word in WORDS]


@pytest.fixture
def frame():
    return pl.DataFrame(
        {
            "id": [0, 1, 2],
            "text": WORDS,
            "binary": BYTES,
            "category": pl.Series(WORDS, dtype=pl.Categorical),
            "enum": pl.Series(WORDS, dtype=pl.Enum(WORDS[::2])),
            "list": [WORDS, None, []],
            "categories": pl.Series([WORDS, None, []], dtype=pl.List(pl.Categorical)),
            "array": pl.Series([WORDS] * 3, dtype=pl.Array(pl.String, 3)),
            "struct": [{"word": "a"}, None, {"word": None}],
        }
    )


@pytest.mark.parametrize("save", ["write_ipc", "write_ipc_stream", "write_parquet"])
def test_its_files_are_read(tmp_path, frame, save):
    path = tmp_path / ("a.parquet" if save == "write_parquet" else "a.arrow")
    getattr(frame, save)(path)
    io = tl.open(path)
    assert io.ToTable()["category"].to_pylist() == [word and [word] for word in BYTES]
    assert pa.table(io.Plain()).to_pylist() == frame.to_dicts()
    kept = io.Filter((pc.field("text") == "a") | pc.field("category").is_null())
    assert tl.unwrap(kept.ToTable()).to_pylist() == frame.to_dicts()[:2]
    tl.write(io, tmp_path / "out", "parquet")
    assert pq.read_table(tmp_path / "out").to_pylist() == frame.to_dicts()


@pytest.mark.parametrize("num_rows", [0, 3])
def test_a_frame_is_written_as_parquet(tmp_path, frame, num_rows):
    frame = frame.head(num_rows)
    (path,) = tl.write(frame, tmp_path / "out", "parquet").files
    assert pl.read_parquet(path).to_dicts() == frame.to_dicts()
    assert pa.table(tl.open(path).Plain()).to_pylist() == frame.to_dicts()


def test_a_frame_is_written_as_examples(tmp_path, frame):
    names = ["text", "binary", "category", "enum"]
    tl.write(frame.select(names), tmp_path / "out", "tfrecord")
    expected = {name: [word and [word] for word in BYTES] for name in names}
    assert tl.open(tmp_path / "out").ToTable().to_pydict() == expected
