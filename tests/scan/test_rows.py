"""Taking rows from chunks, bounded in number and in bytes."""

import numpy as np

from tfxio_lite.formats.chunk import Chunk
from tfxio_lite.scan.arithmetic import UNBOUNDED
from tfxio_lite.scan.traced_chunks import Cursor, TracedChunk


def test_a_budget_counts_the_right_rows_after_a_take_without_one():
    sizes = [10, 1000, 1000, 20, 30, 40]
    spans = np.array([[0, size] for size in sizes], np.int64)
    cursor = Cursor(iter([TracedChunk.of(Chunk(spans, ()), 0, np.arange(len(sizes)))]))
    assert cursor.take(1, 50, []) == (1, 10)
    assert cursor.take(2, UNBOUNDED, []) == (2, 0)
    assert cursor.take(3, 50, []) == (2, 50)
