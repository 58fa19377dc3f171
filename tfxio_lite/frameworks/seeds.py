"""The seed of a shuffle that was given none: how it is drawn, and how ranks come to share it.

It asks only frameworks that are loaded.
"""

import random
import sys
import time
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from tfxio_lite.frameworks.ranks import World
from tfxio_lite.frameworks.world_store import WorldStore, is_in_worker
from tfxio_lite.hashing import digest
from tfxio_lite.options import ReadOptions

SEED_WITHOUT_STORE = 0
_WAIT_SECONDS = 10
_POLL_SECONDS = 0.01


def draw_seed(framework: str | None = None) -> int:
    """Returns a new seed below 2**63. Setting a framework's seed again repeats the same series.

    It follows `tf.random.set_seed` if that was called, or else `torch.manual_seed` if PyTorch is
    in use, or else `random.seed`. `keras.utils.set_random_seed` sets all that its backend needs.

    Args:
        framework: What the batches are for. With "torch", TensorFlow's seed is not looked at.
    """
    seed = None if framework == "torch" else draw_tensorflow_seed()
    if seed is not None:
        return seed
    keras = getattr(sys.modules.get("keras"), "backend", None)
    is_for_jax = framework != "torch" and keras and keras.backend() == "jax"
    if (torch := sys.modules.get("torch")) and not is_for_jax:
        return int(torch.randint(2**63 - 1, (), device="cpu"))
    return random.getrandbits(63)


def draw_tensorflow_seed() -> int | None:
    """Returns the next seed that follows from `tf.random.set_seed`, or None if none was set."""
    tf = sys.modules.get("tensorflow")
    if tf is None:
        return None
    try:
        program_seed, operation_seed = tf.compat.v1.random.get_seed(None)
    except RuntimeError:  # how it says that there is none, under enable_op_determinism
        return None
    if program_seed is None:
        return None
    return (int(program_seed) << 31) | int(operation_seed)


def with_drawn_seed(options: ReadOptions, framework: str | None = None) -> ReadOptions:
    """Returns the options with a seed from `draw_seed`, if they shuffle and have none."""
    if options.shuffle and options.shuffle_seed is None:
        return options._replace(shuffle_seed=draw_seed(framework))
    return options


class _Offer(NamedTuple):
    """A Loader's number, the seed that PyTorch had then, and the seed that it offers."""

    number: int
    torch_seed: int | None
    seed: int


_iterations: Counter[str] = Counter()  # that this process has committed, by a digest of the files
_last_offers: dict[str, _Offer] = {}  # by a SharedSeed's name


class SharedSeed:
    """One Loader's seed on several ranks, which the first offers in the world's store.

    Ranks know a Loader by its files, by how many iterations over those came before it, and by its
    number among the Loaders that were made since.
    """

    def __init__(self, file_sizes: Iterable[int], drawn_seed: int) -> None:
        self._files = digest(list(file_sizes))
        self._name = f"seed/{self._files}/{_iterations[self._files]}"
        torch = sys.modules.get("torch")
        offer = _Offer(0, torch.initial_seed() if torch else None, drawn_seed)
        if last := _last_offers.get(self._name):
            # The others may lack the Loader before this one, so both offer one seed if they can.
            offer = last if last.torch_seed == offer.torch_seed else offer
            offer = offer._replace(number=last.number + 1)
        self._offer = _last_offers[self._name] = offer
        self.value: int | None = None

    def count_iteration(self) -> None:
        _iterations[self._files] += 1

    def find(self, world: World) -> int:
        """Returns the first rank's seed. Others wait a while for it to make this Loader."""
        if is_in_worker():  # its parent may or may not have found the seed before the fork
            return SEED_WITHOUT_STORE
        if self.value is None:
            store, key = WorldStore(world), f"{self._name}/{self._offer.number}"
            seed = self._wait(store, key) if world.process.number else None
            self.value = int(store.offer(key, seed or str(self._offer.seed)) or SEED_WITHOUT_STORE)
        return self.value

    def _wait(self, store: WorldStore, key: str) -> str | None:
        """If the first rank has made fewer Loaders, this returns the seed of its last."""
        deadline = time.monotonic() + _WAIT_SECONDS
        while not store.get(key) and store.offer("alive", "yes") and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        keys = (f"{self._name}/{number}" for number in range(self._offer.number, -1, -1))
        return next(filter(None, map(store.get, keys)), None)
