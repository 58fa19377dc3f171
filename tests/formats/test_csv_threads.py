"""CSV blocks that are parsed on several threads keep their order, and so do their errors."""

import pyarrow as pa
import pytest

import tfxio_lite as tl
from tfxio_lite.formats.csv import csv_file
from tfxio_lite.formats.csv.csv_format import CsvFormat
from tfxio_lite.formats.interface import Fragment
from tfxio_lite.storage.files import LocalStore, stat_file

from support.threads import PoolThreads


@pytest.mark.parametrize(
    ("last_row", "message"), [("x,a\n", "does not fit INT"), ('1,"a\n', "never closed")]
)
def test_rows_come_in_order_before_a_fault(tmp_path, monkeypatch, last_row, message):
    monkeypatch.setattr(csv_file, "BLOCK_BYTES", 256)
    path = tmp_path / "data.csv"
    path.write_text("id,note\n" + "".join(f'{id_},"a\nb"\n' for id_ in range(500)) + last_row)
    fragment = Fragment(stat_file(LocalStore(), str(path)))
    threads = PoolThreads()
    batches = CsvFormat(types={"id": pa.int64()}).read_with_threads(fragment, [("id",)], threads)
    ids = []
    with pytest.raises(tl.DataError, match=message) as caught:
        ids.extend(id_ for batch in batches for id_ in batch["id"].to_pylist())
    assert ids == list(range(500 - (caught.value.row or 0)))
    assert threads.calls > 10
