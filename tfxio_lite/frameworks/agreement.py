"""Gives a Loader its rank and the ranks' seed, and checks that all ranks read the same steps."""

import json
import sys
import threading
import time
import weakref
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from tfxio_lite.frameworks.ranks import World, find_rank, find_world
from tfxio_lite.frameworks.seeds import draw_seed
from tfxio_lite.frameworks.stores import Store, is_in_worker
from tfxio_lite.hashing import digest
from tfxio_lite.options import ReadOptions
from tfxio_lite.scan.mixture import Scannable
from tfxio_lite.scan.position import Progress, Reads
from tfxio_lite.scan.read import Position, Read
from tfxio_lite.scan.states import RowsIdentity

_loaders: "weakref.WeakSet[Progress]" = weakref.WeakSet()  # of this process, that ranks may share
_descriptions: defaultdict[int | None, list[str]] = defaultdict(list)  # by `_count_collectives`

SEED_WITHOUT_STORE = 0
_WAIT_SECONDS = 10


def make_progress(
    rows: Scannable,
    options: ReadOptions,
    identity: RowsIdentity,
    framework: str,
    *,
    has_own_rank: bool,
) -> Progress:
    """Returns a new Loader's position.

    Args:
        has_own_rank: Whether the options say which rank this is. Otherwise the world does.
    """
    reads = _RankReads(rows, options, framework, has_own_rank=has_own_rank)
    seed = options.shuffle_seed if options.shuffle else options.shuffle_seed or 0
    first = Position(seed, 0, options.start_batch)
    progress = Progress(reads, identity, first)
    if not reads.is_alone:
        _loaders.add(progress)
    return progress


class _RankReads(Reads):
    """Gives the read of this process's rank. A process group may start at any time."""

    def __init__(
        self, rows: Scannable, options: ReadOptions, framework: str, *, has_own_rank: bool
    ) -> None:
        self.is_alone = has_own_rank and options.num_shards == 1
        self._rows = rows
        self._options = options._replace(start_batch=0, shuffle_seed=0)
        self._has_own_rank = has_own_rank
        self._read: Read | None = None
        self._fault_key: str | None = None
        self._drawn_seed = 0
        self._shared_seed: SharedSeed | None = None
        if options.shuffle and options.shuffle_seed is None:
            self._drawn_seed = draw_seed(framework)
            if not self.is_alone:
                self._shared_seed = SharedSeed((f.size for f in rows.files), self._drawn_seed)
        self._offer_seed()

    def find_read(self) -> Read:
        options = self._options
        if not self._has_own_rank and (rank := find_rank()):
            options = options._replace(shard_index=rank.number, num_shards=rank.size)
        if self._read is None or self._read.options != options:
            self._offer_seed()
            self._read = Read(self._rows, options, shares_steps=True)
        return self._read

    def find_seed(self) -> int:
        if self._shared_seed and (world := self._find_world()):
            return self._shared_seed.find(world)
        if self._shared_seed and self._shared_seed.value is not None:  # its world has ended
            return self._shared_seed.value
        return self._drawn_seed if self._options.num_shards == 1 else SEED_WITHOUT_STORE

    def _offer_seed(self) -> None:
        if (world := self._find_world()) and world.process.number == 0:
            self.find_seed()

    def _find_world(self) -> World | None:
        """Returns the world, unless this process reads every row by itself."""
        world = None if self.is_alone else find_world()
        return world if world and world.process.size > 1 else None

    def check_start(self, progress: Progress, start: Position) -> None:
        """Raises a ValueError if another rank began other steps at this point of the program."""
        if not (world := self._find_world()) or is_in_worker():
            return
        if self._shared_seed:
            self._shared_seed.count_iteration()
        ours = json.dumps(_describe(progress, start))
        collectives = _count_collectives(world)
        if ours not in _descriptions[collectives]:
            _descriptions[collectives].append(ours)
        key = f"steps/{collectives}/{_descriptions[collectives].index(ours)}"
        self._fault_key = f"{key}/fault"
        theirs = Store(world).offer(key, ours)
        if theirs is None or theirs == ours or _is_of_another_loader(json.loads(theirs), progress):
            return
        fault = _explain(world, json.loads(ours), json.loads(theirs))
        Store(world).offer(self._fault_key, fault)
        raise ValueError(fault)

    def check_end(self) -> None:
        """Raises the error that another rank has found since `check_start`, if there is one."""
        key, self._fault_key = self._fault_key, None
        if key and (world := self._find_world()) and (fault := Store(world).get(key)):
            raise ValueError(fault)


def _count_collectives(world: World) -> int | None:
    """Returns how many collectives the job has run, which ranks that are in step have in common."""
    if world.framework == "torch" and threading.current_thread() is threading.main_thread():
        with suppress(AttributeError, RuntimeError):  # not every backend counts
            group = sys.modules["torch.distributed"].group.WORLD
            return int(group._get_sequence_number_for_group())  # noqa: SLF001
    return None


def _describe(progress: Progress, start: Position) -> dict[str, Any]:
    state = progress.save(start)
    if not state["options"]["shuffle"]:  # so the seed moves no row
        state["shuffle_seed"] = 0
    return {**state.pop("data"), **state.pop("options"), **state}


def _is_of_another_loader(theirs: dict[str, Any], progress: Progress) -> bool:
    """Ranks that draw from several Loaders may well begin them in different orders."""
    names = "files", "format", "kept", "rows", "global_batch_size", "shuffle", "shuffle_seed"

    def is_theirs(each: Progress) -> bool:
        description = _describe(each, each.next)
        return all(description[name] == theirs.get(name) for name in names)

    return not is_theirs(progress) and any(map(is_theirs, list(_loaders)))


def _explain(world: World, ours: dict[str, Any], theirs: dict[str, Any]) -> str:
    words = {"files": "files", "format": "format", "kept": "filters", "geometry": "shuffle buffer"}
    differences = [
        f"the {words[name]}" if name in words else f"{name} ({value} and {theirs.get(name)})"
        for name, value in ours.items()
        if value != theirs.get(name)
    ]
    return (
        f"rank {world.process.number} and another disagree on {', '.join(differences)}, so rows "
        "would repeat or be lost. Give every rank the same data, options and shuffle_seed, and run "
        "the same epochs on each. A Loader that a rank reads by itself needs num_shards=1"
    )


class _Made(NamedTuple):
    """A Loader's number, the seed that PyTorch had then, and the seed that it offers."""

    number: int
    torch_seed: int | None
    seed: int


_iterations: Counter[str] = Counter()
_last_made: dict[str, _Made] = {}


class SharedSeed:
    """One Loader's seed on several ranks."""

    def __init__(self, file_sizes: Iterable[int], drawn_seed: int) -> None:
        self._files = digest(list(file_sizes))
        self._name = f"seed/{self._files}/{_iterations[self._files]}"
        torch = sys.modules.get("torch")
        made = _Made(0, torch.initial_seed() if torch else None, drawn_seed)
        if last := _last_made.get(self._name):
            # The others may lack the Loader before this one, so both offer one seed if they can.
            made = last if last.torch_seed == made.torch_seed else made
            made = made._replace(number=last.number + 1)
        self._made = _last_made[self._name] = made
        self.value: int | None = None

    def count_iteration(self) -> None:
        _iterations[self._files] += 1

    def find(self, world: World) -> int:
        """Returns the first rank's seed. Others wait a while for it to make this Loader."""
        if is_in_worker():  # its parent may or may not have found the seed before the fork
            return SEED_WITHOUT_STORE
        if self.value is None:
            store, key = Store(world), f"{self._name}/{self._made.number}"
            seed = self._wait(store, key) if world.process.number else None
            self.value = int(store.offer(key, seed or str(self._made.seed)) or SEED_WITHOUT_STORE)
        return self.value

    def _wait(self, store: Store, key: str) -> str | None:
        """If the first rank has made fewer Loaders, this returns the seed of its last."""
        deadline = time.monotonic() + _WAIT_SECONDS
        while not store.get(key) and store.offer("alive", "yes") and time.monotonic() < deadline:
            time.sleep(0.01)
        keys = (f"{self._name}/{number}" for number in range(self._made.number, -1, -1))
        return next(filter(None, map(store.get, keys)), None)
