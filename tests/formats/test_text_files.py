"""Saved positions rest on where chunks end, so that must not depend on where a file is kept."""

import io

from hypothesis import given
from hypothesis import strategies as st

from tfxio_lite import Limits
from tfxio_lite.formats.text_files import read_lines

LINES = st.tuples(
    st.sampled_from([0, 5, 3000, 20_000]), st.sampled_from([b"\n", b"\r\n", b"\r", b""])
)


@given(lines=st.lists(LINES, max_size=30), size=st.sampled_from([9000, 16_384]))
def test_a_local_file_is_cut_as_any_stream_is(tmp_path_factory, lines, size):
    text = b"".join(b"x" * length + end for length, end in lines)
    path = tmp_path_factory.getbasetemp() / "lines.txt"
    path.write_bytes(text)
    with path.open("rb") as stream:
        chunks = list(read_lines(stream, None, size, Limits()))
    assert chunks == list(read_lines(io.BytesIO(text), None, size, Limits()))
    assert b"".join(chunks).splitlines() == text.splitlines()
