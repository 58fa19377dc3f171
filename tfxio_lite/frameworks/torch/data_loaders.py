"""Finds out which DataLoader, or which of Accelerate's wrappers of one, is reading a dataset."""

import sys
from contextvars import ContextVar
from typing import Any

from tfxio_lite.frameworks.torch.batches import torch
from tfxio_lite.wrapping import Method, wrap_method

_MOST_WRAPPERS = 3  # between a DataLoader and one of our datasets

_asker: ContextVar[Any] = ContextVar("asker", default=None)


def watch_lengths() -> None:
    """Makes `get_asker` work from here on.

    Each worker has its own last batch, and trainers stop at `len(loader)`. But a DataLoader takes
    that from its dataset, without saying how many workers it has.
    """
    wrap_method(torch.utils.data.DataLoader, "__len__", _note_asker)
    if accelerate := sys.modules.get("accelerate.data_loader"):
        wrap_method(accelerate.DataLoaderDispatcher, "__len__", _note_asker)


def _note_asker(method: Method, loader: object) -> int:
    token = _asker.set(loader if _asker.get() is None else _asker.get())
    try:
        return int(method(loader))
    finally:
        _asker.reset(token)


def get_asker() -> Any:
    """Returns the outermost DataLoader whose length is being found, or None."""
    return _asker.get()


def is_dispatcher(loader: object) -> bool:
    """Returns whether this is Accelerate's DataLoader that reads on one rank, for all of them."""
    accelerate = sys.modules.get("accelerate.data_loader")
    return bool(accelerate and type(loader) is accelerate.DataLoaderDispatcher)


def find_prepared_loader(dataset: object) -> Any:
    """Returns the DataLoader that Accelerate has prepared and is iterating over this, or None."""
    accelerate = sys.modules.get("accelerate.state")
    loader = accelerate.GradientState().active_dataloader if accelerate else None
    return loader if loader is not None and _holds(loader.dataset, dataset) else None


def _holds(wrapper: object, dataset: object, depth: int = _MOST_WRAPPERS) -> bool:
    if wrapper is dataset:
        return True
    if not depth or not isinstance(wrapper, torch.utils.data.IterableDataset):
        return False
    values = getattr(wrapper, "__dict__", {}).values()
    parts = (part for v in values for part in (v if isinstance(v, list | tuple) else [v]))
    return any(_holds(part, dataset, depth - 1) for part in parts)
