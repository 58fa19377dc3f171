"""Gives a Loader the read of its rank, and checks that all ranks read the same steps.

The first rank to commit an iteration describes it in the world's store, and the others compare.
rfcs/4-order.md says why that is no collective.
"""

import json
import sys
import threading
import weakref
from collections import defaultdict
from contextlib import suppress
from typing import Any

from tfxio_lite.frameworks.ranks import World, find_rank, find_world
from tfxio_lite.frameworks.seeds import SEED_WITHOUT_STORE, SharedSeed, draw_seed
from tfxio_lite.frameworks.world_store import WorldStore, is_in_worker
from tfxio_lite.options import ReadOptions
from tfxio_lite.scan.mixture import Scannable
from tfxio_lite.scan.position import Progress, Reads
from tfxio_lite.scan.read import Position, Read
from tfxio_lite.scan.states import RowsIdentity

_loaders: "weakref.WeakSet[Progress]" = weakref.WeakSet()  # of this process, that ranks may share
_descriptions: defaultdict[int | None, list[str]] = defaultdict(list)  # by `_count_collectives`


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
    progress = Progress(reads, identity, Position(seed, step=options.start_batch))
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
        theirs = WorldStore(world).offer(key, ours)
        if theirs is None or theirs == ours or _is_of_another_loader(json.loads(theirs), progress):
            return
        fault = _explain(world, json.loads(ours), json.loads(theirs))
        WorldStore(world).offer(self._fault_key, fault)
        raise ValueError(fault)

    def check_end(self) -> None:
        """Raises the error that another rank has found since `check_start`, if there is one."""
        key, self._fault_key = self._fault_key, None
        if key and (world := self._find_world()) and (fault := WorldStore(world).get(key)):
            raise ValueError(fault)


def _count_collectives(world: World) -> int | None:
    """Returns how many collectives the world has run, a count that ranks in step share."""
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
