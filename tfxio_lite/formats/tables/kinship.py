"""Tells the files of one table, whose columns may differ a little, from files of several."""

import re
from collections.abc import Mapping, Sequence

import pyarrow as pa

from tfxio_lite.encoding.columns import is_pandas_index
from tfxio_lite.errors import DataError
from tfxio_lite.storage.artifacts import find_keyword
from tfxio_lite.storage.files import File, get_folders
from tfxio_lite.storage.partitions import find_listed_values

_NUMBER = re.compile(r"[a-f-]*\d[\da-f-]*")  # or a date, or a UUID


def refuse_other_tables(files: Sequence[File], fields: Mapping[str, list[pa.Field]]) -> None:
    """Raises a DataError for a file that would only add rows of nulls to the files before it.

    In their folder it must share a column with them. It must share most of its own and of theirs in
    another folder, or if a name has a split, as X_train.csv, y_train.csv and train.csv do.

    Args:
        fields: By path, those of each file that has others than the file before it.
    """
    known: set[str] = set()
    seen = set()
    for file in files:
        own = [field.name for field in fields.get(file.path, [])]
        names = {n for n in own if not (is_pandas_index(n) or re.fullmatch(r"unnamed_\d+", n))}
        names -= find_listed_values(file).keys()
        folder = _NUMBER.sub("", "/".join(name for name in get_folders(file) if "=" not in name))
        series = folder, _NUMBER.sub("", file.name) if find_keyword(file.name) else ""
        fewest = 1 if series in seen else max(len(names), len(known)) // 2 + 1
        if names and known and len(names & known) < fewest:
            raise DataError(
                f"this seems to be another table than {files[0].path}, as they share "
                f"{len(names & known)} of its {len(names)} columns; choose one table's files with "
                "a glob, or pass a schema to read them as one",
                file=file.path,
            )
        known |= names
        seen.add(series)
