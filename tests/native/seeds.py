"""Writes the inputs that every fuzz target starts from into a folder. check.h has their form."""

import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from support.records import (
    Wire,
    entry,
    example,
    field,
    frame,
    header,
    int64_list,
    sequence_example,
    tag,
    varint,
)

LONG = "a_name_of_more_than_16_bytes"
GROUP = tag(5, 3) + tag(6, 3) + tag(2, 0) + varint(1) + tag(6, 4) + tag(5, 4)
UNPACKED = Wire(field(3, tag(1, 0), varint(7, 5), field(1, varint(-1))) + field(3))
RECORDS = [
    b"",
    example(b="12345678", f=1.5, i=300, **{LONG: 2**40}),
    example(b=["", "x" * 17], f=[0.0, -1.0], i=[], other=None),
    example(i=[3**n for n in range(39)]),
    example(i=UNPACKED, f=Wire(int64_list(1) + field(2, tag(1, 5), bytes(4)))),
    example(i=1) + GROUP + example(i=2),
    field(1, field(1, field(2, int64_list(1)), field(2, int64_list(2)), field(1, b"i"), GROUP)),
    field(1, entry(b"", b"")),
    sequence_example({"i": 1}, {"b": [["a", "b"], None], "f": [1.0, 2.0], "i": [], "n": [None]}),
    sequence_example({}, {"i": [UNPACKED, 2**50], LONG: [[1, 2]]}),
    b"".join(tag(n, 0) + varint(n) + tag(n + 2, 1) + bytes(8) for n in (2, 7, 12)),
    b"".join(field(n, bytes(8)) + tag(n, 5) + bytes(4) for n in range(1, 16)),
]
# ExampleListWithContexts: each record as a document and as a context, and some odd lists.
LISTS = [
    *(field(number, record) for record in RECORDS[:8] for number in (1, 2)),
    field(1, example(i=1)) * 10 + field(1) * 7 + field(1, example(b="late", n=None)),
    field(2, example(i=1, f=0.5)) + field(1, example(i=[1, 2]), GROUP) + field(2, example(i=2)),
]
# Rows whose integers can be a sparse tensor's indices, or a ragged one's row lengths.
ALIGNED = {"b": ["a", "bc"], "f": [1.0, 2.0], "i": [3, 1], LONG: [2, 0]}
FITTING = [
    example(**ALIGNED),
    b"",
    sequence_example({}, {"b": [["a"], ["bc"]], "f": [1.0, 2.0], "i": [1, 2], LONG: [1, 1]}),
]


def zigzag(*numbers: int) -> bytes:
    return b"".join(varint(2 * n if n >= 0 else -2 * n - 1) for n in numbers)


def counted(data: bytes) -> bytes:
    return zigzag(len(data)) + data


# Avro's kinds, in the order of avro/type.h. fuzz_avro.cc says how types are spelled.
NULL, BOOLEAN, INT, INT64, FIXED, BYTES, STRING, DECIMAL, DECIMAL_TEXT, ENUM = range(10)
ARRAY, RECORD, OPTIONAL, UNION, TOO_DEEP = range(10, 15)
UNWANTED = 0x80
# The types of a row's fields, and some rows.
AVRO = [
    (
        [BOOLEAN, 0, INT, 0, INT64, 0, FIXED, 4, NULL, 0, ENUM, 0],
        [b"\1" + zigzag(-(2**31), 2**63 - 1) + b"abcd" + zigzag(n) for n in range(3)],
    ),
    (
        [STRING, 0, BYTES | UNWANTED, 0, BYTES, 128 + 3, FIXED, 0],
        [
            counted(text.encode()) + counted(b"\xff") + b"abc"
            for text in ("", "Łódź € 😀", "x" * 17)
        ],
    ),
    (
        [DECIMAL, 37, DECIMAL, 75, DECIMAL_TEXT, 9, DECIMAL, 128 + 2],
        [counted(n) * 3 + b"\xff\xfe" for n in (b"", b"\x80" * 15, b"\xff" * 40)],
    ),
    (
        [ARRAY, 0, RECORD, 2, STRING, 0, OPTIONAL, 0, ARRAY, 0, NULL, 0, OPTIONAL, 0, TOO_DEEP, 0],
        [zigzag(0, 0), zigzag(-1, 5) + counted(b"k") + zigzag(1, 60, 0, 1, 0, 0, 0, 0)],
    ),
    (
        [UNION, 3, INT | UNWANTED, 0, ARRAY, 0, BOOLEAN, 0, RECORD, 2, FIXED, 2, OPTIONAL, 0, ENUM],
        [zigzag(0), zigzag(1, 7), zigzag(2, 2, 1, 0, 0), zigzag(3) + b"ab" + zigzag(1, 2)],
    ),
    ([OPTIONAL, 0, FIXED, 255], [zigzag(0)] * 200),  # large enough to be recycled
]


def make_avro_seed(types: list[int], rows: list[bytes]) -> bytes:
    block = bytes([len(rows)]) + b"".join(rows)
    return b"".join(bytes([len(record)]) + record for record in (bytes(types), block, block))


def parquet_column(values, nullable, pages):
    """Returns the uncompressed pages of a column of strings."""
    table = pa.table({"x": values}, pa.schema([pa.field("x", pa.string(), nullable)]))
    sink = pa.BufferOutputStream()
    pq.write_table(
        table,
        sink,
        compression="none",
        data_page_version=pages,
        data_page_size=1,
        write_batch_size=32,
    )
    data = sink.getvalue()
    column = pq.read_metadata(pa.BufferReader(data)).row_group(0).column(0)
    return data.slice(column.dictionary_page_offset, column.total_compressed_size).to_pybytes()


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    sized = [bytes([len(record)]) + record for record in RECORDS]
    with_nulls = ["a", None, "", LONG, "12345678"] * 8 + [None] * 20 + ["a"] * 20
    without_nulls = [f"{number % 19:04}" for number in range(50)]
    seeds = [
        *sized,
        b"".join(sized),
        sized[1] * 20 + sized[2],  # more than a tile
        sized[8] * 20,
        b"\xff" + example(b=bytes(70_000)),  # large enough to be recycled
        b"".join(bytes([len(record)]) + record for record in FITTING * 2),
        b"".join(map(frame, RECORDS)),
        frame(b"a") + b"gap" + frame(b"b") + header(2**64 - 1) + bytes(8),
        *(make_avro_seed(types, rows) for types, rows in AVRO),
        *(parquet_column(with_nulls, True, pages) for pages in ("1.0", "2.0")),
        *(parquet_column(without_nulls, False, pages) for pages in ("1.0", "2.0")),
        *(bytes([len(record)]) + record for record in LISTS),
        b"".join(bytes([len(record)]) + record for record in LISTS * 2),
    ]
    for index, seed in enumerate(seeds):
        (folder / f"seed-{index:02}").write_bytes(seed)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
