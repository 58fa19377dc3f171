"""Puts a Loader's batches on JAX's devices. Ragged and sparse values are pytrees as they are."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from tfxio_lite._native import _core
from tfxio_lite.errors import DataError, SchemaError, quote, require
from tfxio_lite.scan.read import Read, take_each
from tfxio_lite.tensors.plan import TensorPlan
from tfxio_lite.tensors.values import Spec, Tensors

if TYPE_CHECKING:
    import jax
else:
    jax = require("jax", "jax")

_USE_X64 = 'call jax.config.update("jax_enable_x64", True)'


class JaxDelivery:
    """Gives each packet's tensors as JAX arrays, by one transfer call. Strings stay NumPy.

    Args:
        device: None, a `jax.Device`, a platform such as "cuda" or "cuda:1", or a Sharding.
        find_read: Returns the Loader's read, with the ranks that there are now.
    """

    def __init__(self, plan: TensorPlan, device: object, find_read: Callable[[], Read]) -> None:
        self._assembler = plan.assembler
        self._find_read = find_read
        self._device = _find_device(device)
        self._is_sharded = isinstance(device, jax.sharding.Sharding)
        self._is_global = self._is_sharded and not self._device.is_fully_addressable
        if self._is_global:
            _check_fixed_shapes(plan.specs)
        self._names: list[str] = []  # of each part's tensor
        self._numeric = []  # the indices of the parts that JAX can hold
        self._targets = []  # where each of those goes
        for name, spec in plan.specs.items():
            for part in range(spec.num_parts):
                if part or spec.dtype != object:
                    self._numeric.append(len(self._names))
                    self._targets.append(self._choose_target(spec))
                self._names.append(name)

    def __call__(self, jobs: Iterable[list[_core.Packet]]) -> Generator[Tensors, None, None]:
        read = self._find_read()
        num_ranks = read.options.num_shards if self._is_global else 1
        shares_last_step = num_ranks > 1 and not read.options.drop_final_batch
        if shares_last_step and read.rows.count_rows() % num_ranks:
            raise ValueError(
                "the ranks cannot share the last step's rows equally, as a global array needs; "
                "pass drop_final_batch=True"
            )
        batches = (self._put(packet, num_ranks) for packet in take_each(jobs))
        yield from batches if self._is_on_cpu() else _keep_one_ahead(batches)

    def _choose_target(self, spec: Spec) -> Any:
        """The parts of a ragged or sparse tensor have no batch axis, so every device gets all."""
        if spec.kind == "dense" or not isinstance(self._device, jax.sharding.NamedSharding):
            return self._device
        return jax.sharding.NamedSharding(self._device.mesh, jax.sharding.PartitionSpec())

    def _is_on_cpu(self) -> bool:
        if self._device is None:
            return bool(jax.default_backend() == "cpu")
        devices = self._device.device_set if self._is_sharded else [self._device]
        return all(device.platform == "cpu" for device in devices)

    def _put(self, packet: _core.Packet, num_ranks: int) -> Tensors:
        parts = packet.to_arrays()
        arrays = [narrow(self._names[index], parts[index]) for index in self._numeric]
        try:
            placed = self._transfer(arrays)
        except ValueError as error:
            if not self._is_sharded:
                raise
            raise ValueError(
                "a batch does not fit the Sharding. Its devices must divide batch_size, and a "
                f"short last batch needs drop_final_batch=True. JAX says: {error}"
            ) from error
        if self._is_global and arrays and len(placed[0]) != len(arrays[0]) * num_ranks:
            raise ValueError(
                f"the Sharding must split the batch dimension among the {num_ranks} ranks; if "
                "processes are to hold the same rows, give them the same shard_index"
            )
        for index, array in zip(self._numeric, placed, strict=True):
            parts[index] = array
        return self._assembler.assemble(parts)

    def _transfer(self, arrays: list[np.ndarray[Any, Any]]) -> Any:
        if self._is_global:
            return [jax.make_array_from_process_local_data(self._device, each) for each in arrays]
        return jax.device_put(arrays, self._targets if self._is_sharded else self._device)


def narrow(name: str, array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """Returns a tensor's array in the dtype that JAX would give it, but never wraps a value."""
    dtype = jax.dtypes.canonicalize_dtype(array.dtype)
    if dtype == array.dtype:
        return array
    with np.errstate(over="ignore"):
        narrowed = array.astype(dtype)
    is_float = array.dtype.kind == "f"
    lost = np.isinf(narrowed) & np.isfinite(array) if is_float else narrowed != array
    if lost.any():
        raise DataError(
            f"tensor {quote(name)} has the value {array[lost][0]}, which does not fit JAX's "
            f"{dtype}. Give the tensor another dtype= or fewer hash_buckets=, or {_USE_X64}"
        )
    return narrowed


def _find_device(device: object) -> Any:
    if device is None or isinstance(device, jax.Device | jax.sharding.Sharding):
        return device
    if not isinstance(device, str):
        raise TypeError(f"device must be a jax.Device, a platform or a Sharding, not {device!r}")
    platform, _, number = device.partition(":")
    try:
        return jax.local_devices(backend=platform)[int(number or 0)]
    except (RuntimeError, IndexError, ValueError) as error:
        raise ValueError(f"JAX has no device {device!r}: {error}") from error


def _check_fixed_shapes(specs: Mapping[str, Spec]) -> None:
    for name, spec in specs.items():
        if spec.kind != "dense" or None in spec.shape:
            raise SchemaError(
                f"tensor {quote(name)} has another shape in each process, so it cannot be a global "
                "array. Give it a fixed length with tfxio_lite.padded(column, length)"
            )


def _keep_one_ahead(batches: Iterator[Tensors]) -> Iterator[Tensors]:
    """Starts each batch's transfer before the step on the one before it."""
    held: list[Tensors] = []
    try:
        for batch in batches:
            held.append(batch)
            if len(held) > 1:
                yield held.pop(0)
    except Exception:
        yield from held  # an error keeps its place in the order
        raise
    yield from held
