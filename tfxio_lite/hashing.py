"""The hashes behind shuffled orders and splits.

Saved positions and splits rest on them; tests/stored has those of each release.
"""

import hashlib
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Hashes: TypeAlias = NDArray[np.uint64]

GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio: SplitMix64's step


def digest(description: object) -> str:
    """Returns a hash of plain data, as 16 hex digits."""
    return digest_fully(description)[:16]


def digest_fully(description: object) -> str:
    """Returns the SHA-256 of plain data, as 64 hex digits."""
    return hashlib.sha256(repr(description).encode(errors="backslashreplace")).hexdigest()


def digest_integers(*key: int) -> np.uint64:
    """Returns a 64-bit hash of some integers."""
    hashed = hashlib.blake2b(repr(tuple(map(int, key))).encode(), digest_size=8).digest()
    return np.uint64(int.from_bytes(hashed, "little"))


def scramble(x: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Returns SplitMix64's output for each state. It is a bijection."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))
