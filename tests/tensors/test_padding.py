"""Padding on the left, to a bound, of null items, in groups, and of raw bytes."""

import numpy as np
import pyarrow as pa
import pytest

import tfxio_lite as tl

from support.features import make, open_columns, read_all

ROWS = [[1, 2, 3, 4], [5], None]


def pad(values, *arguments, column="x", **options):
    """The padded tensor and its mask. An adapter gives the same for the user's own batch."""
    tensors = {"t": tl.padded(column, *arguments, mask="mask", **options)}
    found = read_all(open_columns(tensors, x=values))
    batch = pa.record_batch({"x": values})
    adapted = tl.TensorAdapter(batch.schema, tensors).ToNumpy(batch)
    assert [each.tolist() for each in adapted.values()] == [found[n].tolist() for n in adapted]
    return found["t"].tolist(), found["mask"].astype(int).tolist()


def test_padding_can_go_on_the_left():
    assert pad(ROWS, 3, side="left") == (
        [[1, 2, 3], [0, 0, 5], [0] * 3],
        [[1] * 3, [0, 0, 1], [0] * 3],
    )
    assert pad(ROWS, 2, side="left", keep="last")[0] == [[3, 4], [0, 5], [0, 0]]
    assert pad([[["a"]]], [2, 2], side="left")[0] == [[[b"", b""], [b"", b"a"]]]


def test_max_length_bounds_the_longest_row():
    assert pad(ROWS, max_length=2)[0] == [[1, 2], [5, 0], [0, 0]]
    assert pad(ROWS[1:], max_length=2)[0] == [[5], [0]]
    with pytest.raises(tl.SchemaError, match="one or the other"):
        tl.padded("x", 3, max_length=2)


@pytest.mark.parametrize(("a", "b", "fill"), [(1, 2, -1), (b"a", b"bb", b"-")])
def test_a_null_item_takes_the_fill_in_its_place(a, b, fill):
    expected = [[a, fill, b, fill], [fill, b, fill, fill]], [[1, 0, 1, 0], [0, 1, 0, 0]]
    assert pad([[a, None, b], [None, b]], 4, fill=fill) == expected
    events = [[{"id": a}, {"id": None}, {"id": b}], [None, {"id": b}]]
    assert pad(events, 4, column="x.id", fill=fill) == expected


def test_a_flat_list_is_padded_in_groups():
    assert pad([[1, 2, 3, 4, 5, 6], [7, 8]], [2, 2], keep="last") == (
        [[[3, 4], [5, 6]], [[7, 8], [0, 0]]],
        [[[1, 1], [1, 1]], [[1, 1], [0, 0]]],
    )
    assert np.shape(pad([[1] * 12, []], [None, 2, 3])[0]) == (2, 2, 2, 3)
    with pytest.raises(tl.DataError, match=r"record 1: .*3 items, which do not make rows of 2"):
        pad([[1, 2], [1, 2, 3]], [5, 2])


def test_raw_bytes_are_lists_of_any_length():
    rows = [np.array(row, "<i2").tobytes() for row in ([1, -2, 3], [])] + [None]
    assert pad(rows, 2, decode="int16") == ([[1, -2], [0, 0], [0, 0]], [[1, 1], [0, 0], [0, 0]])
    assert make(tl.ragged("x", decode="int16"), x=rows).to_list() == [[1, -2, 3], [], []]
    steps = make(tl.ragged("x", decode="uint8"), x=[[[b"ab"], [b"c"]]])
    assert steps.to_list() == [[[97, 98], [99]]]
    with pytest.raises(tl.DataError, match=r"record 1: .*3 bytes, which are not whole items of 2"):
        make(tl.ragged("x", decode="int16"), x=[b"ab", b"abc"])
