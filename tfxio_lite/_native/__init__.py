"""The C++ core: loops over bytes. `_core.pyi` describes what it offers."""

from tfxio_lite._native._core import AvroFault, AvroKind, Fault, Kind, Refusal

__all__ = ["AvroFault", "AvroKind", "Fault", "Kind", "Refusal"]
