"""Gives all ranks the seed that the first one drew, as each may have seeded its framework its way.

Ranks know each other's Loaders by the files' sizes, by how many iterations over those they have
committed, and by how many Loaders they have made since.
"""

import sys
import time
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from tfxio_lite.frameworks.ranks import World
from tfxio_lite.frameworks.stores import Store, is_in_worker
from tfxio_lite.hashing import digest

SEED_WITHOUT_STORE = 0
_WAIT_SECONDS = 10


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
