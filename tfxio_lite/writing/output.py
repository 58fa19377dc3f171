"""An output folder, and the steps by which it never looks whole before it is.

Files are written into a hidden folder, and a journal there lists the finished ones. They get their
final names only when all are finished. While readers could see only some files, a marker
makes them refuse the folder.

One job owns the folder: the one whose claim, a small file, is in the hidden folder. No store tells
a killed job from a slow one, so a new job removes the earlier claim, and a job looks for its own
before each step that changes the folder.
"""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import BinaryIO

from tfxio_lite.storage import sidecar
from tfxio_lite.storage.files import Store, join_path, stat_file
from tfxio_lite.storage.listing import FileSet
from tfxio_lite.storage.walking import UNFINISHED, is_hidden
from tfxio_lite.writing import journal as journals
from tfxio_lite.writing.journal import Journal, StagedFile

STAGING = "_tfxio_staging"
_CLAIM = ".claim"
_FINAL_NAME = re.compile(r"part-\d{5,}-of-\d{5,}\.(parquet|tfrecord|tfrecord\.gz)")


@dataclass(frozen=True)
class Written:
    """The result of `write` and of `beam.Write`: the files of the finished data set.

    Attributes:
        files: The files' paths or URLs, in the order of their rows. There is at least one, even
            if there are no rows.
        num_rows: The number of rows in all of them.

    Example:
        written = tfxio_lite.write(source, "train-parquet", format="parquet")
        print(f"{written.num_rows} rows in {len(written.files)} files")
    """

    files: tuple[str, ...]
    num_rows: int


@dataclass(frozen=True)
class Output:
    """The folder that a job writes, as one run of that job sees it.

    Attributes:
        store: What holds the folder.
        folder: Its path on the store.
        spelled_folder: Its path as `open` takes it, which in a URL has escapes.
        job: The name of this run.
    """

    store: Store
    folder: str
    spelled_folder: str
    job: str = field(default_factory=journals.make_job_name)

    @staticmethod
    def at(target: FileSet, store: Store | None = None) -> "Output":
        """Returns the output at the one path of `target`, on `store` if one is given."""
        (folder,) = target.patterns
        path = folder.rstrip("/")
        return Output(store or target.get_store(folder), path, target.spell(path))

    def for_new_job(self) -> "Output":
        return Output(self.store, self.folder, self.spelled_folder)

    # Staged files and the journal.

    @property
    def _staging(self) -> str:
        return join_path(self.folder, STAGING)

    def get_staged_path(self, name: str) -> str:
        """Returns the path of a file in the staging folder."""
        return join_path(self._staging, name)

    def open_staged(self, name: str) -> BinaryIO:
        """Opens a file of the staging folder for reading."""
        return stat_file(self.store, self.get_staged_path(name)).open()

    def measure(self, file: StagedFile) -> StagedFile:
        """Returns a file that has just been finished, with its size."""
        self.check_claim()
        path = self.get_staged_path(file.name)
        found = self.store.stat(path)
        if found is None:
            raise _make_lost_error(path)
        return file._replace(size=found.size)

    def check_staged(self, files: list[StagedFile]) -> None:
        """Raises an error unless these files are in the staging folder, and whole."""
        for file in files:
            self._check_whole(self.get_staged_path(file.name), file)

    def load_journal(self) -> Journal | None:
        """Returns the journal of a job that did not finish, or None if there is no readable one."""
        return journals.load_journal(self.store, self._staging)

    def save_entries(self, journal: Journal, first: int) -> None:
        """Adds the journal's files from index `first` on to the stored journal."""
        for index in range(first, len(journal.files)):
            journals.save_entry(self.store, self._staging, journal, index)

    def find_whole_files(self, journal: Journal) -> list[StagedFile]:
        """Returns an earlier job's files of rows, as far as the first that is lost or cut."""
        whole = []
        for file, path in zip(journal.files, _list_final_paths(self.folder, journal), strict=True):
            is_staged = self._is_whole(self.get_staged_path(file.name), file)
            is_found = is_staged or (journal.renaming and self._is_whole(path, file))
            if not file.rows or not is_found:
                break
            whole.append(file)
        return whole

    # Owning the folder.

    def has_data_set(self) -> bool:
        """Tells whether a job has published files here."""
        return bool(self._list_published())

    def check_free(self, overwrite: bool) -> None:
        """Refuses a folder with foreign files, or without `overwrite` with a finished data set."""
        published = self._list_published()
        if published and not overwrite and not self.store.stat(join_path(self.folder, UNFINISHED)):
            raise self.make_refusal("the folder already holds a data set")

    def begin(self, journal: Journal, overwrite: bool) -> None:
        """Claims the folder, and removes the staged files that the journal does not list.

        Args:
            journal: If it has files, `journal.job` is the job that wrote them. It becomes this one.
            overwrite: Whether a finished data set may be replaced.
        """
        self.check_free(overwrite=overwrite)
        claim = self.job + _CLAIM
        with self.store.create(self.get_staged_path(claim)) as stream:
            stream.write(b"This job owns the folder.\n")
        for name in self._list_names(self._staging):
            if name.endswith(_CLAIM) and name != claim:
                self.store.remove(self.get_staged_path(name))
        self.check_free(overwrite=overwrite)  # the earlier job may just have finished
        if journal.files:
            self._take_over_files(journal)
        journal.job = self.job
        self._save_header(journal)
        if not self._list_published():  # an old data set stays readable until the new one is ready
            self._mark_unfinished()
        kept = {claim, journals.HEADER, *(file.name for file in journal.files)}
        unused = set(self._list_names(self._staging)) - kept
        self.check_claim()  # after the listing, which then has no file of a later job
        for name in unused:
            self.store.remove(self.get_staged_path(name))

    def _take_over_files(self, journal: Journal) -> None:
        """Moves back those of the journal's files that the earlier job has already renamed."""
        earlier = journals.load_header(self.store, self._staging)
        if earlier is None or earlier.job != journal.job:
            raise self._make_taken_error()
        if not earlier.renaming:
            return
        self._mark_unfinished()
        paths = dict(zip(earlier.files, _list_final_paths(self.folder, earlier), strict=True))
        for file in journal.files:
            staged = self.get_staged_path(file.name)
            if file in paths and not self._is_whole(staged, file):
                self.check_claim()
                self.store.move(paths[file], staged)

    def check_claim(self) -> None:
        """Raises an OSError if the folder is no longer this job's."""
        if not self._has_claim():
            raise self._make_taken_error()

    def _has_claim(self) -> bool:
        return self.store.stat(self.get_staged_path(self.job + _CLAIM)) is not None

    def abandon(self) -> None:
        """Removes every trace of a job that has no finished file."""
        if self._has_claim() and not self._list_published():
            self.store.remove(join_path(self.folder, UNFINISHED))
        self.release()

    def release(self) -> None:
        """Removes the staging folder, unless it is another job's by now."""
        if self._has_claim():
            self.store.remove(self.get_staged_path(journals.HEADER))
            self.store.remove(self._staging)

    # Publishing.

    def publish(self, journal: Journal) -> tuple[Written, list[str]]:
        """Puts the staged files in place of the old data set. It can run again after any step.

        Returns:
            The data set, and a warning for row counts that could not be stored.
        """
        if not journal.renaming:
            self.check_staged(journal.files)
            self._save_header(journal)
            self._remove_data_set()
            journal.renaming = True
            self._save_header(journal)
        files = dict(zip(_list_final_paths(self.folder, journal), journal.files, strict=True))
        for path, file in files.items():
            self.check_claim()
            if self.store.stat(self.get_staged_path(file.name)):
                self.store.move(self.get_staged_path(file.name), path)
        for path, file in files.items():
            self._check_whole(path, file)
        if len(self._list_published()) != len(files):
            raise self._make_taken_error()
        counts = {stat_file(self.store, path): file.rows for path, file in files.items()}
        self.check_claim()
        failures = sidecar.try_to_save_counts(counts)
        self.check_claim()
        self.store.remove(join_path(self.folder, UNFINISHED))
        num_rows = sum(file.rows for file in journal.files)
        return Written(_list_final_paths(self.spelled_folder, journal), num_rows), failures

    def _remove_data_set(self) -> None:
        """Removes all old files before any rename, so that none can pass for a lost new one."""
        # Stored data may have its counts, and drafts of them, inside the folder.
        counts = [name for name in self._list_names(self.folder) if name.startswith(sidecar.NAME)]
        names = self._list_published() + counts
        self.check_claim()
        self._mark_unfinished()
        for name in names:
            self.check_claim()
            self.store.remove(join_path(self.folder, name))
            if not self._has_claim():
                self._mark_if_incomplete()  # the file may already have been the next job's

    def _mark_if_incomplete(self) -> None:
        """Marks the folder if it has fewer files than their names say."""
        names = self._list_published()
        if not names or f"-of-{len(names):05}." not in names[0]:
            self._mark_unfinished()

    def _save_header(self, journal: Journal) -> None:
        self.check_claim()
        journals.save_header(self.store, self._staging, journal)

    def _is_whole(self, path: str, file: StagedFile) -> bool:
        found = self.store.stat(path)
        return found is not None and found.size == file.size

    def _check_whole(self, path: str, file: StagedFile) -> None:
        if not self._is_whole(path, file):
            raise _make_lost_error(path)

    # Errors.

    def _make_taken_error(self) -> OSError:
        reason = (
            f"another job has taken over the folder, or {STAGING} was removed, so this job stops; "
            "run one job on a folder at a time"
        )
        return OSError(errno.EBUSY, reason, self.folder)

    @contextmanager
    def explain_takeover(self) -> Iterator[None]:
        """Names the cause of a missing file, if that is a later job. Use it after `begin`."""
        try:
            yield
        except FileNotFoundError:
            self.check_claim()
            raise

    def make_refusal(self, reason: str) -> FileExistsError:
        """Returns the error for a folder that only `overwrite=True` may replace."""
        message = f"{reason}; to replace it, pass overwrite=True"
        return FileExistsError(errno.EEXIST, message, self.folder)

    @contextmanager
    def explain_full_disk(self) -> Iterator[None]:
        """Makes the error for a full disk or quota name the folder and say what to do."""
        try:
            yield
        except OSError as error:
            if error.errno not in sidecar.DISK_FULL:
                raise
            reason = f"the disk is full ({error.strerror}); make room and run the job again"
            raise OSError(error.errno, reason, self.folder) from error

    # What the folder holds.

    def _mark_unfinished(self) -> None:
        with self.store.create(join_path(self.folder, UNFINISHED)) as stream:
            stream.write(b"A job is writing this folder, or was stopped. Run it again to finish.\n")

    def _list_published(self) -> list[str]:
        """Returns the names of the data files that a job has published here.

        Any other file is refused: it would mix with the new ones, and is not ours to delete.
        """
        names = sorted(name for name in self._list_names(self.folder) if not is_hidden(name))
        if others := [name for name in names if not _FINAL_NAME.fullmatch(name)]:
            reason = (
                f"the folder holds {others[0]!r}, which was not written by tfxio_lite and is never "
                "removed by it; choose an empty folder"
            )
            raise FileExistsError(errno.EEXIST, reason, self.folder)
        return names

    def _list_names(self, folder: str) -> list[str]:
        entry = self.store.stat(folder)
        if entry and not entry.is_folder:
            raise FileExistsError(
                errno.EEXIST, "this is a file, and the output is a folder", folder
            )
        return [child.name for child in self.store.children(folder)] if entry else []


def _list_final_paths(folder: str, journal: Journal) -> tuple[str, ...]:
    count = len(journal.files)
    names = (f"part-{i:05}-of-{count:05}{journal.settings.suffix}" for i in range(count))
    return tuple(join_path(folder, name) for name in names)


def _make_lost_error(path: str) -> FileNotFoundError:
    reason = "a file that this job wrote is gone or has changed; run the job again"
    return FileNotFoundError(errno.ENOENT, reason, path)
