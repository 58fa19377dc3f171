"""Writes our batches of each format to a folder as Arrow IPC files, for check_statistics.py."""

import datetime
import decimal
import sys
import tempfile
from pathlib import Path

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq

import tfxio_lite as tl

from support.records import example, schema_of, sequence_example, write_tfrecord

FARES = [1.0, 2.0, None, 6.0, 11.0]
TAGS = [["a", "b"], ["a"], None, ["c"], ["a"]]
STEPS = [[1, 2], [3]]


def sources(folder: Path) -> dict[str, tl.TFXIO]:
    """The same five rows in every format. Nested formats have further columns."""
    rows = [{"fare": fare, "tags": tags} for fare, tags in zip(FARES, TAGS, strict=True)]
    examples = write_tfrecord(folder / "examples", [example(**row) for row in rows])
    sequences = write_tfrecord(
        folder / "sequences", [sequence_example(row, {"steps": STEPS}) for row in rows]
    )
    others = {
        "paid": True,
        "day": datetime.date(2020, 1, 2),
        "tip": decimal.Decimal("1.25"),
        "stops": [{"minutes": 3}],
    }
    pq.write_table(pa.Table.from_pylist([row | others for row in rows]), folder / "table")
    columns = [
        {"name": "fare", "type": ["null", "double"]},
        {"name": "tags", "type": ["null", {"type": "array", "items": "string"}]},
    ]
    with (folder / "avro").open("wb") as stream:
        fastavro.writer(stream, {"type": "record", "name": "Trip", "fields": columns}, rows)
    lines = [f"{row['fare'] or ''},{'|'.join(row['tags'] or [])}\n" for row in rows]
    (folder / "csv").write_text("fare,tags\n" + "".join(lines))
    features = {"fare": "FLOAT", "tags": "BYTES"}
    return {
        "example": tl.open(examples),
        "example_with_schema": tl.open(examples, schema_of(features)),
        "sequence": tl.open(sequences),
        "sequence_with_schema": tl.open(sequences, schema_of(features, {"steps": "INT"})),
        "avro": tl.open(folder / "avro"),
        "csv": tl.open(folder / "csv", multivalent_columns="tags", secondary_delimiter="|"),
        "parquet": tl.open(folder / "table"),
        "parquet_with_schema": tl.open(folder / "table", schema_of(features)),
    }


def main(output: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name, io in sources(Path(folder)).items():
            (output / name).mkdir(parents=True)
            # A file for each batch: without a schema, their columns differ.
            for index, batch in enumerate(io.RecordBatches(batch_size=2)):
                with pa.ipc.new_file(output / name / f"{index}.arrow", batch.schema) as writer:
                    writer.write_batch(batch)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
