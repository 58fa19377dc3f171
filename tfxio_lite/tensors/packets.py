"""Adds parts to a packet from Python, for tensors that the core does not make itself."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tfxio_lite._native import _core
from tfxio_lite.encoding.native import to_strings


def insert_numbers(
    packet: _core.Packet, at: int, dtype: np.dtype[Any], shape: Sequence[int]
) -> np.ndarray[Any, Any]:
    """Returns a new part, for the caller to fill."""
    packet.insert_numbers(at, _core.Dtype(dtype.kind, dtype.itemsize), list(shape))
    return packet.get_array(at)


def append_joined(
    packet: _core.Packet,
    arrays: Sequence[np.ndarray[Any, Any]],
    dtype: np.dtype[Any],
    shape: Sequence[int],
) -> None:
    """Appends a part that holds the values of some arrays, one after the other."""
    flat = [array.reshape(-1) for array in arrays] or [np.empty(0, dtype)]
    if dtype.hasobject:
        strings = pa.array(np.concatenate(flat), pa.large_binary())
        packet.append_strings(*to_strings(strings), list(shape))
    else:
        np.concatenate(flat, out=insert_numbers(packet, len(packet), dtype, shape).reshape(-1))
