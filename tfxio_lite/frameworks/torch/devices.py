"""Puts batches on a device, each by one copy of its buffer."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator
from functools import cache, partial
from numbers import Integral
from typing import NamedTuple

from tfxio_lite._native import _core
from tfxio_lite.frameworks.torch.batches import Packed, TorchBatch, pack, torch, unpack
from tfxio_lite.scan.read import take_each
from tfxio_lite.tensors.values import Assembler


class _Copy(NamedTuple):
    """A batch on its way to a GPU, and the event of its arrival."""

    packed: Packed
    arrived: torch.cuda.Event


def make_delivery(
    device: object, assembler: Assembler
) -> Callable[[Iterable[list[_core.Packet]]], Generator[TorchBatch, None, None]]:
    """Returns what turns the packets of jobs into batches on a device, which it checks now."""
    return partial(_deliver, _check_device(device), assembler)


def _check_device(device: object) -> torch.device:
    """This does not start CUDA, so the process may still fork, or choose its GPU."""
    if device is None:
        return torch.device("cpu")
    if isinstance(device, bool) or not isinstance(device, str | Integral | torch.device):
        raise TypeError(f"device must be a string, a torch.device or a GPU's index, not {device!r}")
    try:
        found = torch.device(f"cuda:{device}" if isinstance(device, Integral) else device)
        if found.type != "cuda":
            torch.empty(0, device=found)
            return found
    except (RuntimeError, AssertionError, ImportError) as error:  # each backend has its own
        reason = str(error).partition("\n")[0].partition(". ")[0]
        raise ValueError(f"device {device!r} is not available: {reason}") from error
    count = torch.cuda.device_count()
    if (found.index or 0) >= count:
        raise ValueError(
            f"device {device!r} is not available: "
            f"PyTorch {torch.__version__} finds {count} CUDA device{'' if count == 1 else 's'}"
        )
    return found


def _deliver(
    device: torch.device, assembler: Assembler, jobs: Iterable[list[_core.Packet]]
) -> Generator[TorchBatch, None, None]:
    batches = (pack(packet, assembler) for packet in take_each(jobs))
    if device.type == "cuda":
        return _copy_ahead(batches, device)
    return (unpack(packed._replace(buffer=packed.buffer.to(device))) for packed in batches)


def _copy_ahead(
    batches: Iterator[Packed], device: torch.device
) -> Generator[TorchBatch, None, None]:
    """Starts the next batch's copy before it yields a batch, so that it runs during the step."""
    side = _get_side_stream(torch.cuda.current_device() if device.index is None else device.index)
    copies = (_start_copy(packed, side) for packed in batches)
    current = next(copies, None)
    while current is not None:
        try:
            following = next(copies, None)
        except Exception:
            yield _hand_over(current, side.device)  # an error comes after the batches before it
            raise
        yield _hand_over(current, side.device)
        current = following


@cache
def _get_side_stream(gpu: int) -> torch.cuda.Stream:
    """PyTorch keeps freed GPU memory for each stream, so a new one in each epoch would add more."""
    return torch.cuda.Stream(torch.device("cuda", gpu))


def _start_copy(packed: Packed, side: torch.cuda.Stream) -> _Copy:
    # The pinned buffer may be dropped at once: PyTorch's allocator is told of the copy, and gives
    # that memory to nobody else until the copy has ended.
    with torch.cuda.stream(side):
        buffer = packed.buffer.pin_memory().to(side.device, non_blocking=True)
    return _Copy(packed._replace(buffer=buffer), side.record_event())


def _hand_over(copy: _Copy, device: torch.device) -> TorchBatch:
    """Makes the trainer's stream wait for the copy. The CPU does not wait."""
    stream = torch.cuda.current_stream(device)
    stream.wait_event(copy.arrived)
    # Or a later copy could take the memory of a dropped batch that a queued step still reads.
    copy.packed.buffer.record_stream(stream)
    return unpack(copy.packed)
