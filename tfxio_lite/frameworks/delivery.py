"""Turns a Loader's packets into the tensors of a framework."""

from collections.abc import Callable, Generator, Iterable
from functools import partial
from typing import TypeAlias

from tfxio_lite._native import _core
from tfxio_lite.errors import describe_unknown
from tfxio_lite.scan.read import Read, take_each
from tfxio_lite.tensors.plan import Delivery, TensorPlan
from tfxio_lite.tensors.values import Assembler, Tensors

Jobs: TypeAlias = Iterable[list[_core.Packet]]


def make_delivery(
    framework: str, device: object, plan: TensorPlan, find_read: Callable[[], Read]
) -> Delivery:
    """Returns what gives each packet's tensors in a framework, on a device."""
    if framework == "jax":
        from tfxio_lite.frameworks.jax import JaxDelivery

        return JaxDelivery(plan, device, find_read)
    if framework == "torch":
        from tfxio_lite.frameworks.torch import devices

        return devices.make_delivery(device, plan.assembler)
    if framework != "numpy":
        raise ValueError(describe_unknown("framework", framework, ["numpy", "torch", "jax"]))
    if device is not None:
        raise ValueError('NumPy has no devices; pass framework="torch" or "jax"')
    return partial(_deliver_arrays, plan.assembler)


def _deliver_arrays(assembler: Assembler, jobs: Jobs) -> Generator[Tensors, None, None]:
    return (assembler.assemble(packet.to_arrays()) for packet in take_each(jobs))
