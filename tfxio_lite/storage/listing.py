"""Turns paths, folders and globs into a frozen, sorted list of files."""

import errno
import operator
import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple, TypeAlias

from tfxio_lite.errors import DataError
from tfxio_lite.storage import globs, lakehouse
from tfxio_lite.storage.files import File, Store, make_file
from tfxio_lite.storage.overlap import is_remote, overlap
from tfxio_lite.storage.partitions import Partition, find_partition, parse_partition
from tfxio_lite.storage.remote import Filesystem, RemoteStore
from tfxio_lite.storage.routing import Router
from tfxio_lite.storage.walking import UNFINISHED, Walker

PathLike: TypeAlias = str | os.PathLike[str]
Files: TypeAlias = PathLike | Sequence[PathLike]

_SAMPLED_PARTITIONS = 8


class Match(NamedTuple):
    """The files that one pattern gives, sorted by path."""

    pattern: str
    files: Sequence[File]
    is_named: bool  # whether the pattern is the path of a file
    is_glob: bool
    columns: lakehouse.Columns | None = None  # if the files are those of one Delta table

    @property
    def is_folder(self) -> bool:
        return not (self.is_named or self.is_glob)


Screen: TypeAlias = Callable[[Sequence[Match]], Sequence[File]]


class FileSet:
    """Paths, folders and globs, whose files are listed once, on first use.

    Args:
        patterns: One of them, or a list. Each may be a URL.
        filesystem: The user's filesystem, if one was given.
        store: The store to use if no filesystem was given. Without either, each pattern decides.
        screen: Picks the files that are data. Without one, all are taken.

    Attributes:
        patterns: With local paths made absolute, and URLs without their logins and options.
        has_filesystem: Whether the user said how to reach the files, by a filesystem or by options
            in a URL. No other filesystem, such as Beam's, would know that.
    """

    def __init__(
        self,
        patterns: Files,
        filesystem: "Filesystem | None" = None,
        store: Store | None = None,
        screen: Screen | None = None,
    ) -> None:
        given = [patterns] if isinstance(patterns, str | bytes | os.PathLike) else list(patterns)
        if not given:
            raise ValueError("the list of files is empty")
        self._router = Router(store if filesystem is None else RemoteStore(filesystem))
        self.patterns = tuple(self._router.add(os.fsdecode(pattern)) for pattern in given)
        self.has_filesystem = self._router.has_filesystem
        self.screen = screen
        self._tests: tuple[Callable[[Partition], bool], ...] = ()  # true of what is left out

    @cached_property
    def matches(self) -> tuple[Match, ...]:
        """What each pattern gives, before the screen."""
        stores = [self.get_store(pattern) for pattern in self.patterns]
        return tuple(overlap(self._list, self.patterns, remote=any(map(is_remote, stores))))

    @cached_property
    def files(self) -> tuple[File, ...]:
        """The files of each pattern in turn, sorted by path within each pattern."""
        matches = [match._replace(files=self._keep(match.files)) for match in self.matches]
        matches = [match for match in matches if match.files]
        listed = tuple(file for match in matches for file in match.files)
        if marker := next((file for file in listed if file.name == UNFINISHED), None):
            raise DataError(
                "the writing of this data set has not finished; run the job again to complete it",
                file=os.path.dirname(marker.path),
            )
        return tuple(self.screen(matches)) if self.screen else listed

    @property
    def listed(self) -> Sequence[File]:
        """The files before the screen, which may refuse them."""
        return self._keep([file for match in self.matches for file in match.files])

    @property
    def partitions(self) -> list[Partition]:
        return list(dict.fromkeys(map(find_partition, self.listed)))

    def without(self, test: Callable[[Partition], bool]) -> "FileSet":
        """Returns the same listing, less the partitions of which `test` is true. It must pickle."""
        return self._with_tests(*self._tests, test)

    @property
    def is_narrowed(self) -> bool:
        return bool(self._tests)

    @property
    def whole(self) -> "FileSet":
        return self._with_tests()

    def sample_partitions(self) -> Iterator["FileSet"]:
        """Yields a few partitions by themselves, from the first to the last."""
        found = list(filter(None, self.partitions))
        stride = len(found) // _SAMPLED_PARTITIONS + 1
        for partition in dict.fromkeys(found[::stride] + found[-1:]):
            yield self.without(partial(operator.ne, partition))

    def _with_tests(self, *tests: Callable[[Partition], bool]) -> "FileSet":
        other = self.with_patterns(self.patterns)
        other.matches, other._tests = self.matches, tests  # noqa: SLF001
        return other

    def _keep(self, files: Sequence[File]) -> Sequence[File]:
        if not self._tests:
            return files
        return [file for file in files if not self._is_left_out(find_partition(file))]

    def _is_left_out(self, partition: Partition) -> bool:
        return any(test(partition) for test in self._tests)

    @property
    def columns(self) -> lakehouse.Columns | None:
        """The columns that the logs of Delta tables give to all of the files, if they do."""
        first, *others = (match.columns for match in self.matches)
        return first if all(each == first for each in others) else None

    def would_list(self, path: str) -> bool:
        """Returns whether a file at this path, if there were one, would match a pattern."""
        if self._is_left_out(parse_partition(path)):
            return False
        path = path.replace(os.sep, "/")
        folders = [path[: slash.start()] for slash in re.finditer("/", path)]
        if not self._plain_paths.isdisjoint([path, *folders]):
            return True
        return any(globs.matches(path, pattern) for pattern in self._globs)

    @cached_property
    def _plain_paths(self) -> frozenset[str]:
        return frozenset(each.replace(os.sep, "/").removesuffix("/") for each in self.patterns)

    @cached_property
    def _globs(self) -> list[str]:
        return [each.replace(os.sep, "/") for each in self.patterns if globs.WILDCARD.search(each)]

    def with_patterns(self, patterns: Sequence[str]) -> "FileSet":
        """Returns a FileSet of other paths on the filesystems that this one has used."""
        other = FileSet(os.sep, screen=self.screen)  # any path will do, as it is replaced
        # The router has seen these, or their folders, so their escapes must not be decoded again.
        other.patterns = tuple(patterns)
        other.has_filesystem = self.has_filesystem
        other._router, other._tests = self._router, self._tests
        return other

    def join(self, others: Sequence["FileSet"], screen: Screen) -> "FileSet":
        """Returns the listings of this and of others that were made from it, with a new screen."""
        matches = {match.pattern: match for each in (self, *others) for match in each.matches}
        joined = self.with_patterns(list(matches))
        joined.matches, joined.screen = tuple(matches.values()), screen
        return joined

    def with_store(self, store: Store) -> "FileSet":
        """Returns a FileSet that lists the same files afresh, through another store."""
        other = FileSet(self.patterns, store=store, screen=self.screen)
        other._tests = self._tests
        return other.with_patterns(self.patterns)

    def get_store(self, pattern: str) -> Store:
        """Returns the store that holds one of `patterns`."""
        return self._router.get_store(pattern)

    def spell(self, pattern: str) -> str:
        """Returns one of `patterns` as a user would write it."""
        return self._router.spell(pattern)

    def _list(self, pattern: str) -> Match:
        store = self.get_store(pattern)
        entry = store.stat(pattern)  # a name with brackets is itself before it is a glob
        if entry and not entry.is_folder:
            return Match(pattern, [make_file(entry, store)], is_named=True, is_glob=False)
        walker = Walker(store)
        found = walker.walk(entry.path, ["**"]) if entry else walker.glob(pattern)
        by_path = {file.path: file for file in found}  # two "**" can reach a file in two ways
        files = [by_path[path] for path in sorted(by_path)]
        columns = None
        for table in walker.tables:
            files, columns = lakehouse.keep_live_files(store, table, files, pattern)
        files += walker.unfinished
        if not files:
            reason = "no data file is in the folder" if entry else "no file matches"
            if by_path:
                reason = "the latest version of the Delta table has no data file in"
            raise FileNotFoundError(errno.ENOENT, reason, pattern)
        return Match(pattern, files, is_named=False, is_glob=entry is None, columns=columns)
