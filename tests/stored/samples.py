"""The sources that the stored positions of commit caeafca were saved on.

A position holds a hash of its files' sizes and ends, and those vary with the library that writes
them. So the files are stored, in samples-v1/. Each is packed with xz, since some must have
megabytes to be read in several pieces. Never change the folder, nor the sources below.
`PYTHONPATH=tests python <this file>` wrote it.
"""

import gzip
import itertools
import json
import lzma
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import tfxio_lite as tl

from support.records import example, frame, parse_schema, varint

STORED = Path(__file__).with_name("samples-v1")

SCHEMA = """
    feature { name: "id" type: INT shape {} presence { min_fraction: 1 } }
    feature { name: "kind" type: INT shape {} presence { min_fraction: 1 } }
    feature { name: "text" type: BYTES }
"""
WITH_OWN_COLUMNS = {"nested", "wide", "long"}  # these are opened without the schema


def is_not_of_kind_two(batch):
    # A position holds a hash of this function's name, and of the names and constants in it.
    return pc.not_equal(batch["kind"].flatten(), 2)


# Each takes a function that opens a folder of samples-v1/.
DERIVED = {
    "gzip-projected": lambda read: read("gzip").Project(["id"]),
    "csv-projected": lambda read: read("csv").Project(["id"]),
    "parquet-projected": lambda read: read("parquet").Project(["id", "kind"]),
    "nested-projected": lambda read: read("nested").Project(["id", "numbers", "color"]),
    "wide-projected": lambda read: read("wide").Project(["id"]),
    "gzip-expression": lambda read: read("gzip").Filter(pc.field("kind") != 2),
    # No row of the first row groups matches, so those are not read.
    "parquet-expression": lambda read: read("parquet").Filter(
        (pc.field("id") >= 2040) & (pc.field("kind") != 2)
    ),
    "gzip-function": lambda read: read("gzip").Filter(is_not_of_kind_two),
    "parquet-function": lambda read: read("parquet").Filter(is_not_of_kind_two),
    "split-by-key": lambda read: read("parquet").Split({"a": 3, "b": 1}, "id", seed=2)["a"],
    "split-by-place": lambda read: read("gzip").Split({"a": 3, "b": 1})["a"],
    "mix": lambda read: tl.mix([read("gzip"), read("csv"), read("parquet")], [3, 2, 3]),
    "mix-with-repeats": lambda read: tl.mix([read("parquet"), read("tiny")], [2, 1]),
}


def open_source(name, root):
    """Opens a folder of samples-v1/, or one of DERIVED. It unpacks the files below `root`."""

    def read(folder):
        if not (root / folder).exists():
            unpack(STORED / folder, root / folder)
        return tl.open(root / folder, None if folder in WITH_OWN_COLUMNS else parse_schema(SCHEMA))

    return DERIVED[name](read) if name in DERIVED else read(name)


def pack(root, stored):
    for path in root.glob("*/*"):
        folder = stored / path.parent.name
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{path.name}.xz").write_bytes(lzma.compress(path.read_bytes()))


def unpack(stored, folder):
    folder.mkdir()
    for packed in stored.glob("*.xz"):
        (folder / packed.stem).write_bytes(lzma.decompress(packed.read_bytes()))


def take_ids(batches, count=None):
    """Returns the ids in each of the next `count` batches, or in all that are left."""
    return [batch["id"].reshape(-1).tolist() for batch in itertools.islice(batches, count)]


def refuse_to_replace(stored):
    if stored.exists():
        raise SystemExit(f"{stored.name} is never recorded again; name a new version")


def write_cases(path, cases):
    """Writes JSON with a line for each case."""
    lines = [f"{json.dumps(name)}: {json.dumps(case)}" for name, case in cases.items()]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def make_row(i, scale):
    """Returns a row whose text is of uneven length, and long now and then."""
    length = i * 37 % 53 + (400 if i % 29 == 3 else 1)
    return {"id": i, "kind": i * i % 7, "text": "x" * length * scale}


def write_tfrecord(path, rows):
    path.write_bytes(b"".join(frame(example(**row)) for row in rows))


def write_gzip(path, rows):
    write_tfrecord(path, rows)
    path.write_bytes(gzip.compress(path.read_bytes(), mtime=0))


def write_csv(path, rows):
    lines = [f"{row['id']},{row['kind']},{row['text']}\n" for row in rows]
    path.write_text("id,kind,text\n" + "".join(lines))


def write_json_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def write_avro(path, rows):
    def encode(value):
        return varint(2 * value) if isinstance(value, int) else encode(len(value)) + value

    types = {"id": "long", "kind": "long", "text": "string"}
    fields = [{"name": name, "type": kind} for name, kind in types.items()]
    schema = json.dumps({"type": "record", "name": "Row", "fields": fields}).encode()
    sync = bytes(range(16))
    parts = [b"Obj\x01", *map(encode, [1, b"avro.schema", schema, 0]), sync]
    for start in range(0, len(rows), 10):
        block = rows[start : start + 10]
        values = [v for row in block for v in (row["id"], row["kind"], row["text"].encode())]
        parts += [encode(len(block)), encode(b"".join(map(encode, values))), sync]
    path.write_bytes(b"".join(parts))


def write_arrow(path, rows):
    table = pa.Table.from_pylist(rows)
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=10)


def write_parquet(path, rows):
    pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=16)


def write_nested(path, rows):
    ids = [row["id"] for row in rows]
    colors = [["blue", "red", "ultramarine" * 4, ""][i * i % 7 % 4] for i in ids]
    columns = {
        "numbers": [None if i % 7 == 2 else list(range(i * 5 % 9)) for i in ids],
        "color": pa.array(colors).dictionary_encode(),
        "place": [{"tags": ["t" * (i % 6)] * (i % 4), "x": i / 4} for i in ids],
    }
    table = pa.Table.from_pylist(rows)
    for name, values in columns.items():
        table = table.append_column(name, [values])
    pq.write_table(table, path, row_group_size=19)


def write_wide(path, rows):
    """Writes row groups of 1.1 MB, which is enough to lower the Loader's number of streams."""
    ids = [row["id"] for row in rows]
    zeros = pa.array([0] * len(ids))
    table = pa.table({"id": ids} | {f"zero{number}": zeros for number in range(127)})
    write_uncompressed(path, table, row_group_size=1100)


def write_long(path, rows):
    table = pa.table({"id": [row["id"] for row in rows]})
    write_uncompressed(path, table, row_group_size=45_000)


def write_uncompressed(path, table, row_group_size):
    pq.write_table(
        table,
        path,
        row_group_size=row_group_size,
        compression="none",
        use_dictionary=False,
        write_statistics=False,
        column_encoding={"id": "DELTA_BINARY_PACKED"},
    )


def write_files(folder, write, suffix, file_rows, first_id=0, scale=1):
    folder.mkdir()
    edges = itertools.accumulate(file_rows, initial=first_id)
    for number, (start, stop) in enumerate(itertools.pairwise(edges)):
        rows = [make_row(i, scale) for i in range(start, stop)]
        write(folder / f"part-{number:02}{suffix}", rows)


def write_all(root):
    many = [23, 5, 41, 0, 17, 1, 36, 9, 28, 12, 31]  # more than the eight that were read at a time
    write_files(root / "gzip", write_gzip, ".gz", many)
    write_files(root / "csv", write_csv, ".csv", [61, 7, 0, 45, 30], first_id=1000)
    write_files(root / "parquet", write_parquet, ".parquet", [83, 7, 113], first_id=2000)
    write_files(root / "tiny", write_tfrecord, ".tfrecord", [7, 4], first_id=3000)
    write_files(root / "jsonl", write_json_lines, ".jsonl", [61, 7, 45, 30, 52])
    write_files(root / "nested", write_nested, ".parquet", [83, 7, 113])
    write_files(root / "wide", write_wide, ".parquet", [33 * 1100])
    write_files(root / "long", write_long, ".parquet", [90_000])
    # The first file of each of these is read in several pieces.
    write_files(root / "plain", write_tfrecord, ".tfrecord", [290, 30], scale=500)
    write_files(root / "avro", write_avro, ".avro", [200, 7, 30], scale=500)
    write_files(root / "arrow", write_arrow, ".arrow", [230, 7, 30], scale=1000)


def record():
    """Only for a new version: it refuses to replace what is stored."""
    refuse_to_replace(STORED)
    with tempfile.TemporaryDirectory() as root:
        write_all(Path(root))
        pack(Path(root), STORED)


if __name__ == "__main__":
    record()
