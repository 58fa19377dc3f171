"""Delta, Iceberg and Hudi tables, whose folders also hold files of rows that were deleted."""

import contextlib
import errno
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from tfxio_lite.errors import DataError, require
from tfxio_lite.storage import globs
from tfxio_lite.storage.files import Entry, File, LocalStore, Store, join_path, make_file
from tfxio_lite.storage.overlap import is_remote, overlap

_DELTA_LOG = "_delta_log"
_SIDECARS = "_sidecars"
_WHOLE_CHECKPOINT = re.compile(r"\d+\.checkpoint(\.[0-9a-f-]{36})?\.(parquet|json)")
_MARKERS = {_DELTA_LOG: "Delta", ".hoodie": "Hudi"}
_ICEBERG_METADATA = "metadata"
MARKER_NAMES = (*_MARKERS, _ICEBERG_METADATA)  # the folders that may show a table
# With these, the live files hold exactly the table's rows, under the columns' own names.
_HARMLESS_FEATURES = {
    *("timestampNtz", "typeWidening", "v2Checkpoint", "vacuumProtocolCheck", "variantType"),
    "columnMapping",  # its mode decides
}


class Table(NamedTuple):
    """The root folder of a table."""

    kind: str
    folder: str


class Columns(NamedTuple):
    """What a Delta table's log says that its columns are, and which of them are folders' keys."""

    schema: pa.Schema
    partition_keys: frozenset[str]


def find_table(store: Store, folder: str, entries: Sequence[Entry]) -> Table | None:
    """Returns the table whose root is a folder with these entries, if it is one."""
    for entry in entries:
        if entry.is_folder and entry.name in _MARKERS:
            return Table(_MARKERS[entry.name], folder)
        if entry.is_folder and entry.name == _ICEBERG_METADATA:
            names = (child.name for child in store.children(entry.path))
            if any(re.match(r"v?\d+.*\.metadata\.json(\.gz)?$", name) for name in names):
                return Table("Iceberg", folder)
    return None


def find_table_above(store: Store, folder: str) -> Table | None:
    """Returns the table of which a folder is a partition, or the folder `data`."""
    root = folder.rstrip("/")
    while "=" in os.path.basename(root) or os.path.basename(root) == "data":
        root = os.path.dirname(root)
    if root == folder.rstrip("/"):
        return None
    with contextlib.suppress(PermissionError, DataError):  # the user may have no access up there
        paths = [join_path(root, name) for name in MARKER_NAMES]
        entries = overlap(store.stat, paths, remote=is_remote(store))
        return find_table(store, root, [entry for entry in entries if entry])
    return None


def keep_live_files(
    store: Store, table: Table, files: list[File], pattern: str
) -> tuple[list[File], Columns | None]:
    """Drops those of a pattern's files that a table has replaced, or raises if it cannot tell.

    Returns:
        The files, and the table's columns if all of the files are in it.
    """
    inside = join_path(table.folder, "")
    if table.kind != "Delta":
        if not any(file.path.startswith(inside) for file in files):
            return files, None
        raise DataError(
            f"the files of this {table.kind} table also hold deleted and replaced rows; export its "
            "rows to Parquet, or give a list of its live files",
            file=table.folder,
        )
    require("deltalake", "delta")
    paths, columns = _read_log(store, table.folder)
    live = {join_path(table.folder, path) for path in paths}
    for path in sorted(live - {file.path for file in files}):
        is_in_folder = path.startswith(join_path(pattern, ""))
        # Here `*` also matches slashes, so a file may match without being one of the glob's.
        if is_in_folder or (globs.matches(path, pattern) and not store.stat(path)):
            raise FileNotFoundError(errno.ENOENT, "a file of the Delta table is missing", path)
    kept = [file for file in files if file.path in live or not file.path.startswith(inside)]
    return kept, columns if all(file.path in live for file in kept) else None


def _read_log(store: Store, folder: str) -> tuple[list[str], Columns]:
    """Returns the files of a Delta table's latest version, below its folder, and its columns."""
    from deltalake import DeltaTable
    from deltalake.exceptions import DeltaError

    with _make_log_local(store, folder) as local:
        try:
            table = DeltaTable(local)
            features = set(table.protocol().reader_features or ()) - _HARMLESS_FEATURES
            if table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
                features.add("columnMapping")
            if features:
                words = re.sub("([A-Z])", r" \1", ", ".join(sorted(features))).lower()
                reason = f"the Delta table uses {words}, so its files alone would give wrong rows"
                raise DataError(f"{reason}; export its rows to Parquet first", file=folder)
            keys = frozenset(table.metadata().partition_columns)
            columns = Columns(pa.schema(table.schema().to_arrow()), keys)
            if not table.file_uris():
                return [], columns
            paths = pa.table(table.get_add_actions())["path"].to_pylist()
        except DeltaError as error:
            reason = str(error).partition("\n")[0]  # a backtrace may follow
            raise DataError(f"the Delta table cannot be read: {reason}", file=folder) from error
    for path in paths:
        if path.startswith("/") or ":/" in path:
            raise DataError(f"the Delta table refers to a file elsewhere, {path}", file=folder)
        for key in sorted(keys):
            if f"/{key}=" not in "/" + unquote(unquote(path)):
                reason = f"the Delta table keeps the column {key} in its log, not in folder names"
                raise DataError(reason, file=folder)
    return [unquote(path) for path in paths], columns


@contextlib.contextmanager
def _make_log_local(store: Store, folder: str) -> Iterator[str]:
    """Gives a local folder with the table's log, as deltalake cannot use the user's filesystem."""
    if isinstance(store, LocalStore) and "%" not in folder:  # deltalake would decode "%20"
        yield folder
        return
    log = {each.name: each for each in store.children(join_path(folder, _DELTA_LOG))}
    first_version = max(filter(_WHOLE_CHECKPOINT.fullmatch, log), default="").partition(".")[0]
    needed = {name: log[name] for name in log if name[0].isdigit() and name >= first_version}
    if _SIDECARS in log:  # the parts of checkpoints of version 2
        needed |= {f"{_SIDECARS}/{each.name}": each for each in store.children(log[_SIDECARS].path)}
    with tempfile.TemporaryDirectory() as local:
        os.makedirs(os.path.join(local, _DELTA_LOG, _SIDECARS))
        for name, entry in needed.items():
            if not entry.is_folder:
                target = os.path.join(local, _DELTA_LOG, name)
                with make_file(entry, store).open() as stream, open(target, "wb") as copy:
                    shutil.copyfileobj(stream, copy)
        yield local
