"""A file of zero bytes is an error if its format has a header even without rows."""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl

from support.records import example, write_tfrecord

SUFFIXES = ["parquet", "avro", "arrow", "tar", "tar.gz", "tgz", "array_record"]
SUFFIXES += ["parquet-00000-of-00001", "array_record-00000-of-00001"]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("neighbour", [None, "parquet", "tfrecord", "csv"])
def test_a_file_that_was_cut_to_no_bytes_is_named(tmp_path, suffix, neighbour):
    if neighbour == "tfrecord":
        write_tfrecord(tmp_path / "a.tfrecord", [example(id=1)])
    elif neighbour == "parquet":
        pq.write_table(pa.table({"id": [1]}), tmp_path / "a.parquet")
    elif neighbour == "csv":
        (tmp_path / "a.csv").write_text("id,x\n1,2\n")
    (cut := tmp_path / f"b.{suffix}").touch()
    for open_files in [
        lambda: tl.open(tmp_path),
        lambda: tl.open(tmp_path / "*"),
        lambda: tl.open(cut),
        lambda: tl.open(cut, format="avro"),
        lambda: tl.ParquetTFXIO(str(tmp_path)),
        lambda: tl.TFExampleRecord(str(tmp_path)),
    ]:
        with pytest.raises(tl.DataError, match=f"b.{suffix}: the file has no bytes"):
            open_files().NumRows()


def test_a_filter_can_leave_out_the_partition_of_a_file_with_no_bytes(tmp_path):
    for day in 1, 2:
        (tmp_path / f"day={day}").mkdir()
    (tmp_path / "day=1" / "a.parquet").touch()
    pq.write_table(pa.table({"id": [1, 2, 3]}), tmp_path / "day=2" / "a.parquet")
    assert tl.open(tmp_path).Filter(pc.field("day") == 2).NumRows() == 3
    with pytest.raises(tl.DataError, match=r"day=1/a\.parquet: the file has no bytes"):
        tl.open(tmp_path).NumRows()
