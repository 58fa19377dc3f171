import pyarrow as pa
import pyarrow.parquet as pq

import tfxio_lite as tl

from support.records import schema_of


def test_keys_become_columns_and_keep_their_text(tmp_path):
    table = pa.table(
        {
            "x": [1, 2, 3],
            "year": [2020, 2021, None],
            "zip": ["00123", "7", "7"],
            "city": ["a/b", "é", "c=d"],
        }
    )
    pq.write_to_dataset(table, tmp_path, partition_cols=["year", "zip", "city"])
    assert next(tl.open(tmp_path).RecordBatches()).to_pydict() == {
        "x": [[1], [2], [3]],
        "year": [[2020], [2021], None],
        "zip": [[b"00123"], [b"7"], [b"7"]],
        "city": [[b"a/b"], ["é".encode()], [b"c=d"]],
    }
    only_key = tl.open(tmp_path / "year=202*/*/*/*", schema_of({"year": "FLOAT"}))
    assert next(only_key.RecordBatches()).to_pydict() == {"year": [[2020.0], [2021.0]]}
