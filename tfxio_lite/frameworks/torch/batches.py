"""Batches whose tensors are views of one buffer.

A DataLoader moves and pins each tensor by itself, which for a wide batch costs far more than
decoding it. These batches are moved and pinned as their buffer.
"""

from __future__ import annotations

import math
from collections import OrderedDict
from multiprocessing.reduction import ForkingPickler
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tfxio_lite._native import _core
from tfxio_lite.errors import require
from tfxio_lite.tensors.values import Assembler, RaggedValue, SparseValue, Tensors

if TYPE_CHECKING:
    import torch
else:
    torch = require("torch", "torch")

_pytree = require("torch.utils._pytree", "torch")

__all__ = ["Packed", "TorchBatch", "pack", "to_batch", "torch", "unpack"]


class Packed(NamedTuple):
    """A batch as one buffer. `_core.Packet.copy_to_one_buffer` describes the first three fields."""

    buffer: torch.Tensor
    groups: list[tuple[int, str, list[int], list[int]]]
    strings: list[tuple[int, object]]
    assembler: Assembler

    def make_views(self) -> Tensors:
        parts = dict(self.strings)
        for start, code, shape, indices in self.groups:
            dtype = np.dtype(code)
            rows, *inner = shape
            stop = start + len(indices) * math.prod(shape) * dtype.itemsize
            group = self.buffer[start:stop].view(getattr(torch, dtype.name))
            # Unlike `split`, this lets one tensor change in place while autograd holds another.
            views = group.view(len(indices) * rows, *inner).unsafe_split_with_sizes(
                [rows] * len(indices)
            )
            parts.update(zip(indices, views, strict=True))
        return self.assembler.assemble(list(map(parts.get, range(len(parts)))))


class TorchBatch(dict[str, Any]):
    """A dict of tensors by name, which may be used and changed as any other."""

    # Both stay None in a batch that is made from a dict, as when a library maps over a batch.
    packed: Packed | None = None
    views: Tensors | None = None  # of `packed`, as they were made

    def copy(self) -> TorchBatch:
        other = TorchBatch(self)
        vars(other).update(vars(self))
        return other

    __copy__ = copy

    def __reduce__(self) -> tuple[object, ...]:
        """Stores a plain mapping of copies: `torch.save` refuses a buffer of several dtypes."""
        copies = _pytree.tree_map_only(torch.Tensor, torch.clone, dict(self))
        return OrderedDict, (), None, None, iter(copies.items())

    def pin_memory(self) -> TorchBatch:
        """Returns a copy in pinned memory. A DataLoader calls this."""
        packed, names, changed = _take_apart(self)
        if packed:
            packed = packed._replace(buffer=packed.buffer.pin_memory())
        pin = require("torch.utils.data._utils.pin_memory", "torch").pin_memory
        return _put_together(packed, names, pin(changed))


def to_batch(packet: _core.Packet, assembler: Assembler) -> TorchBatch:
    """Copies a packet's tensors, as PyTorch's may be written to."""
    return unpack(pack(packet, assembler))


def pack(packet: _core.Packet, assembler: Assembler) -> Packed:
    """Copies a packet's numbers into one buffer."""
    buffer, groups, strings = packet.copy_to_one_buffer()
    tensor = torch.from_numpy(buffer) if len(buffer) else torch.empty(0, dtype=torch.uint8)
    return Packed(tensor, groups, strings, assembler)


def unpack(packed: Packed) -> TorchBatch:
    """Returns the batch whose tensors are views of the buffer, on whichever device that is."""
    return _put_together(packed, packed.assembler.names, {})


def _take_apart(batch: TorchBatch) -> tuple[Packed | None, list[str], Tensors]:
    """Returns the buffer, the keys, and the values that are no longer as the buffer made them."""
    views = batch.views or {}
    changed = {name: value for name, value in batch.items() if not _is_same(value, views.get(name))}
    uses_buffer = len(changed) < len(batch)
    return (batch.packed if uses_buffer else None), list(batch), changed


def _is_same(value: object, view: object) -> bool:
    if isinstance(view, tuple):  # a DataLoader makes SparseValues and RaggedValues anew
        return type(value) is type(view) and all(map(_is_same, value, view))
    # An operation in place counts up a tensor's version, and may have changed its shape.
    return view is not None and value is view and not getattr(view, "_version", 0)


def _put_together(packed: Packed | None, names: list[str], changed: Tensors) -> TorchBatch:
    with torch.inference_mode(False):  # whose tensors have no version
        views = packed.make_views() if packed else {}
    batch = TorchBatch(zip(names, map((views | changed).get, names), strict=True))
    batch.packed = packed
    batch.views = views
    return batch


ForkingPickler.register(TorchBatch, lambda batch: (_put_together, _take_apart(batch)))
# PyTorch's own tools take a subclass of dict for a leaf, unless they are told of it.
_pytree.register_pytree_node(
    TorchBatch,
    lambda batch: (list(batch.values()), list(batch)),
    lambda values, names: TorchBatch(zip(names, values, strict=True)),
    serialized_type_name="tfxio_lite.TorchBatch",
    flatten_with_keys_fn=lambda batch: (
        [(_pytree.MappingKey(name), value) for name, value in batch.items()],
        list(batch),
    ),
)
require("torch.fx._pytree", "torch").register_pytree_flatten_spec(  # for `torch.export`
    TorchBatch, lambda batch, spec: [batch[name] for name in spec.context]
)
for _kind in RaggedValue, SparseValue:  # or `torch.export.save` refuses them
    _pytree._register_namedtuple(_kind, serialized_type_name=f"tfxio_lite.{_kind.__name__}")  # noqa: SLF001
torch.serialization.add_safe_globals([RaggedValue, SparseValue])
