"""Adds JSON Lines as a format. It gets every output, shuffling, shards, resuming and Beam."""

import sys
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.json

import tfxio_lite as tl


@tl.register_format
class JsonLines(tl.Format):
    name = "jsonl"
    suffixes = (".jsonl", ".jsonl.gz")

    def schema(self, file: tl.File) -> pa.Schema:
        return self._table(file).schema

    def read(
        self, fragment: tl.Fragment, columns: Sequence[tuple[str, ...]]
    ) -> Iterator[pa.RecordBatch]:
        yield from self._table(fragment.file).to_batches()

    def _table(self, file: tl.File) -> pa.Table:
        # A file is parsed whole, so that a key or a float late in it is not missed.
        with file.open(decompress=True) as stream:
            return pyarrow.json.read_json(pa.BufferReader(stream.read()))


if __name__ == "__main__":
    from tfxio_lite.testing import check_tfxio

    check_tfxio(tl.open(sys.argv[1]))
    print("Every output agrees.")
