"""Fills in open ops from the data. The tensor plan gives each op the values that reach it."""

import math
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

import pyarrow as pa

from tfxio_lite._native import _core
from tfxio_lite.encoding.columns import Path
from tfxio_lite.encoding.native import from_strings
from tfxio_lite.errors import DataError, SchemaError, quote
from tfxio_lite.limits import Limits
from tfxio_lite.tensors.column import holds_vectors
from tfxio_lite.tensors.compiling import compile_tensor
from tfxio_lite.tensors.description import Description
from tfxio_lite.tensors.ops.ids import Vocabulary
from tfxio_lite.tensors.ops.op import FittedOp, Op, Tally
from tfxio_lite.tensors.ops.scaling import ChannelMoments, Normalize
from tfxio_lite.tensors.proto_form import Representation, describe, to_representation

NO_ROWS = "there are no rows to fit the ops to"


class _Use(NamedTuple):
    """An open op, and the tensor of the values that reach it."""

    op: FittedOp
    probe: Description

    @property
    def key(self) -> object:
        """Is equal for uses that are fitted together, as all those of one vocabulary are."""
        return self.op if isinstance(self.op, Vocabulary) else self


class TensorTally:
    """An open op's tally, which threads may share. Its errors name the tensor and the feature."""

    def __init__(self, use: _Use, limits: Limits, tensor: str) -> None:
        self._arguments = use, limits, tensor
        self.tally: Tally
        if use.probe.kind == "pixel_counts" and isinstance(use.op, Normalize):
            self.tally = ChannelMoments(use.op)
        else:
            self.tally = use.op.make_tally(limits)
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[object, ...]:
        return TensorTally, self._arguments, {"tally": self.tally}

    def make_empty(self) -> "TensorTally":
        return TensorTally(*self._arguments)

    def add(self, values: pa.Array) -> None:
        with self._lock, self._errors_name_tensor():
            self.tally.add(values)

    def merge(self, other: "TensorTally") -> None:
        with self._lock, self._errors_name_tensor():
            self.tally.merge(other.tally)

    def finish(self) -> Op:
        with self._lock, self._errors_name_tensor():
            return self.tally.finish()

    @contextmanager
    def _errors_name_tensor(self) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            use, _, tensor = self._arguments
            feature = ".".join(use.probe.list_paths()[0])
            place = f"tensor {quote(tensor)}: feature {quote(feature)}"
            raise DataError(f"{place}: {error.reason}", feature=feature) from None


Tallies: TypeAlias = list[TensorTally]
Fitted: TypeAlias = Mapping[object, Op]  # by what stands for the open op


class Fitting:
    """One pass over the data. It fits the open ops that no other open op comes before. It pickles.

    Attributes:
        probes: The tensors to make of each batch, for `add`. Empty if no op is open.

    Raises:
        SchemaError: If the tensors that share a vocabulary differ in type, or wait for each other.
    """

    def __init__(
        self, schema: pa.Schema, tensors: Mapping[str, Representation], limits: Limits
    ) -> None:
        self._schema = schema
        self._limits = limits
        self._tensors = {name: describe(tensor) for name, tensor in tensors.items()}
        self._names: dict[_Use, str] = {}  # of the first tensor with each use
        for name, tensor in self._tensors.items():
            for each in tensor.list_all():
                for use in self._list_uses(each):
                    self._names.setdefault(use, name)
        waiting = {use.key for use in self._names if use.probe.find_open_op()}
        self._uses = [use for use in self._names if use.key not in waiting]
        if waiting and not self._uses:
            raise SchemaError(
                "a shared vocabulary must be fitted before the ops that lead to it; call "
                "ops.vocabulary() again for the later place"
            )
        self._firsts = list({use.key: use for use in reversed(self._uses)}.values())
        numbers = {use.key: number for number, use in enumerate(self._firsts)}
        self._tally_numbers = [numbers[use.key] for use in self._uses]
        self.probes = [(self._names[use], use.probe) for use in self._uses]
        self._are_strings = self._check_types()

    def _list_uses(self, tensor: Description) -> list[_Use]:
        return [
            _Use(op, self._make_probe(tensor, tensor.ops[:index]))
            for index, op in enumerate(tensor.ops)
            if isinstance(op, FittedOp) and op.is_open
        ]

    def _make_probe(self, tensor: Description, ops: tuple[Op, ...]) -> Description:
        """Returns a tensor of all the column's values after `ops`, and of no default or padding."""
        dtype = "float64" if tensor.computes_float64 else None
        if tensor.kind == "image":
            return tensor._replace(kind="pixel_counts", ops=ops, dtype=dtype, flip=False)
        probe = Description(
            "values",
            tensor.paths[:1],
            dtype=dtype,
            decode=tensor.decode,
            hash_buckets=tensor.hash_buckets,
            ops=ops,
            members=tensor.members,
        )
        if not (tensor.paths and holds_vectors(self._schema, tensor.paths[0])):
            return probe
        if tensor.kind == "dense":  # whose zeros count, though they are not stored
            return probe._replace(kind="dense", shape=tensor.shape, default=math.nan)
        return probe._replace(paths=((*tensor.paths[0], "values"),))

    def _check_types(self) -> list[bool]:
        """Returns whether each probe gives strings."""
        compiled = (compile_tensor(*each, self._schema, self._limits) for each in self.probes)
        dtypes = [tensor.spec.dtype for tensor in compiled]
        types = ["strings" if dtype.hasobject else dtype.name for dtype in dtypes]
        seen: dict[object, tuple[str, str]] = {}
        for use, type_ in zip(self._uses, types, strict=True):
            first_type, first_name = seen.setdefault(use.key, (type_, self._names[use]))
            if type_ != first_type:
                raise SchemaError(
                    f"a vocabulary has {first_type} in tensor {quote(first_name)}, but {type_} in "
                    f"{quote(self._names[use])}. To share one, columns need one type; otherwise "
                    "call ops.vocabulary() for each"
                )
        return [dtype.hasobject for dtype in dtypes]

    def list_paths(self) -> list[Path]:
        """Returns the columns that this pass reads."""
        return list(dict.fromkeys(path for _, probe in self.probes for path in probe.list_paths()))

    def make_tallies(self) -> Tallies:
        return [TensorTally(use, self._limits, self._names[use]) for use in self._firsts]

    def add(self, tallies: Tallies, packet: _core.Packet) -> None:
        """Counts a batch's probes. Threads may call this together."""
        parts = iter(packet.to_arrays())
        for number, are_strings in zip(self._tally_numbers, self._are_strings, strict=True):
            if are_strings:
                values = from_strings(next(parts), next(parts), pa.large_binary())
            else:
                values = pa.array(next(parts).reshape(-1))
            tallies[number].add(values)

    def finish(self, tallies: Tallies) -> Fitted:
        return {use.key: each.finish() for use, each in zip(self._firsts, tallies, strict=True)}

    def fill_in(self, fitted: Fitted) -> dict[str, Representation]:
        """Returns the tensors that have one of some ops, which this pass or another has fitted."""
        filled = {name: self._fill_in(tensor, fitted) for name, tensor in self._tensors.items()}
        return {
            name: to_representation(t) for name, t in filled.items() if t != self._tensors[name]
        }

    def _fill_in(self, tensor: Description, fitted: Fitted) -> Description:
        ops = list(tensor.ops)
        for use in self._list_uses(tensor):
            ops[len(use.probe.ops)] = fitted.get(use.key, use.op)
        members = tuple(self._fill_in(member, fitted) for member in tensor.members)
        return tensor._replace(ops=tuple(ops), members=members)
