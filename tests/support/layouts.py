"""Rows with an id and some padding, in each way that files can be laid out."""

import functools
import gzip
import importlib.util
import itertools
import json
import random

import fastavro
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import tfxio_lite as tl

from support.records import example, frame, schema_of

LAYOUTS = [
    "tfrecord",
    "tfrecord.gz",
    "tfrecord.zst",
    "csv",
    "csv.gz",
    "jsonl",
    "parquet",
    "arrow",
    "avro",
]
TORCH_OUTPUTS = ["TorchDataset"] if importlib.util.find_spec("torch") else []
SCHEMA = schema_of({"id": "INT", "pad": "BYTES"})
TENSORS = {"id": tl.dense("id", []), "pad": tl.dense("pad", [])}


@functools.cache
def make_pad(number, size):
    return random.Random(number).randbytes(size // 2).hex() or "x"


def serialize(layout, ids, size):
    """Returns the bytes of a file. `size` is that of the padding, or a function of the id."""
    rows = [{"id": i, "pad": make_pad(i, size(i) if callable(size) else size)} for i in ids]
    format, _, codec = layout.partition(".")
    table = pa.Table.from_pylist(rows, pa.schema({"id": pa.int64(), "pad": pa.string()}))
    sink = pa.BufferOutputStream()
    if format == "tfrecord":
        sink.write(b"".join(frame(example(**row)) for row in rows))
    elif format == "csv":
        sink.write("".join(["id,pad\n", *(f"{r['id']},{r['pad']}\n" for r in rows)]).encode())
    elif format == "jsonl":
        sink.write("".join(json.dumps(row) + "\n" for row in rows).encode())
    elif format == "parquet":
        pq.write_table(table, sink, row_group_size=max(len(rows) // 200, 7))
    elif format == "arrow":
        with pa.ipc.new_file(sink, table.schema) as writer:
            writer.write_table(table, max_chunksize=500)
    else:
        fields = [{"name": "id", "type": "long"}, {"name": "pad", "type": "string"}]
        fastavro.writer(sink, {"type": "record", "name": "Row", "fields": fields}, rows)
    content = sink.getvalue().to_pybytes()
    if codec == "zst":
        return pa.compress(content, "zstd", asbytes=True)
    return gzip.compress(content, 1, mtime=0) if codec else content


def write_files(folder, layout, ids_by_file, size=100):
    folder.mkdir(parents=True, exist_ok=True)
    for number, ids in enumerate(ids_by_file):
        (folder / f"part-{number:03}.{layout}").write_bytes(serialize(layout, ids, size))
    return folder


def count_up(sizes, first=0):
    """Returns the ids of files of these sizes."""
    edges = itertools.accumulate(sizes, initial=first)
    return list(itertools.starmap(range, itertools.pairwise(edges)))


def open_files(folder, **keywords):
    return tl.open(folder, SCHEMA, **keywords).WithTensors(TENSORS)


def list_ids(batches, count=None):
    """Returns the ids of each batch, from any output."""
    columns = (batch["id"] for batch in itertools.islice(batches, count))
    return [
        (each.flatten().to_pylist() if isinstance(each, pa.Array) else np.asarray(each).tolist())
        for each in columns
    ]


def join(batches):
    return list(itertools.chain.from_iterable(batches))
