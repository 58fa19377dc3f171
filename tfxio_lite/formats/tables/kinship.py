"""Tells the files of one table, whose columns may differ a little, from files of several."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from tfxio_lite.encoding.columns import is_pandas_index
from tfxio_lite.errors import DataError
from tfxio_lite.storage.files import File, get_folders
from tfxio_lite.storage.partitions import find_listed_values


def refuse_other_tables(files: Sequence[File], fields: Mapping[str, list[pa.Field]]) -> None:
    """Raises a DataError for a file that would only add rows of nulls to the files before it.

    In their folder, it must share a column with them. In another, as a data set's tables of
    metadata are, it must share most of its own or of theirs.

    Args:
        fields: By path, those of each file that has others than the file before it.
    """
    known: set[str] = set()
    folders = set()
    for file in files:
        own = fields.get(file.path, [])
        names = {field.name for field in own if not is_pandas_index(field.name)}
        names -= find_listed_values(file).keys()
        folder = tuple(name for name in get_folders(file) if "=" not in name)
        fewest = 1 if folder in folders else min(len(names), len(known)) // 2 + 1
        if names and known and len(names & known) < fewest:
            raise DataError(
                f"this seems to be another table than {files[0].path}, as they share "
                f"{len(names & known)} of its {len(names)} columns; choose one table's files with "
                "a glob, or pass a schema to read them as one",
                file=file.path,
            )
        known |= names
        folders.add(folder)
