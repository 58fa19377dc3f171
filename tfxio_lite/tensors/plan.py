"""The tensor plan: representations compiled once, which the core then runs on every batch."""

import weakref
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfxio_lite._native import _core
from tfxio_lite.encoding.native import export_batch
from tfxio_lite.errors import DataError, quote, translate_rows
from tfxio_lite.limits import Limits, describe_limit
from tfxio_lite.tensors.compiling import (
    CROSS_ID_BYTES,
    CompiledTensor,
    compile_tensor,
    count_row_values,
)
from tfxio_lite.tensors.decimal_parser import DecimalParser
from tfxio_lite.tensors.description import Description
from tfxio_lite.tensors.images.stage import ImageStage
from tfxio_lite.tensors.proto_form import Representation, describe, identify
from tfxio_lite.tensors.values import Assembler, Tensors


class Job(Protocol):
    """Rows that have been read, and are not yet decoded."""

    def __len__(self) -> int: ...

    def make_seeds(self) -> NDArray[np.uint64]:
        """Returns what is random about each row."""


# Takes a job and a batch size.
Decode: TypeAlias = Callable[[Any, int], Sequence[_core.Batch]]
# Makes a framework's tensors of the packets of jobs. It may work ahead.
Delivery: TypeAlias = Callable[[Iterable[list[_core.Packet]]], Generator[Tensors, None, None]]

_Splits: TypeAlias = tuple[CompiledTensor, int]  # and the part that has its outermost row splits

_Misfit = _core.Misfit
_REASONS = {
    _Misfit.NULL_ITEM: (
        "has a null item in a list, which a tensor cannot hold. tfxio_lite.padded fills such "
        "items; or leave the tensor out with Project"
    ),
    _Misfit.MISSING: (
        "is missing, and the tensor is dense with no default. Give one with "
        "WithTensors({{name: tfxio_lite.dense({column}, {shape}, default=...)}}), "
        "or use sparse or ragged; or leave the tensor out with Project"
    ),
    _Misfit.LENGTH: "has {found} values, but the dense shape {shape} needs {expected}",
    _Misfit.INNER_LENGTH: "has an inner list of {found}, unlike the shape {shape}",
    _Misfit.TOO_MANY_DEFAULTS: "needs {fill_bytes} bytes of defaults, more than {fill_limit}",
    _Misfit.INDEX_COUNT: "has {found} indices for {expected} values",
    _Misfit.INDEX: "has the index {found}, out of range for a dimension of size {expected}",
    _Misfit.UNEVEN_ROWS: "has {found} items, which do not make rows of {expected}",
    _Misfit.STEP_COUNT: "has another number of steps than the values",
    _Misfit.ROW_LENGTH: "has the impossible row length {found}",
    _Misfit.ROW_LENGTH_SUM: "has row lengths that sum to {found} for {expected} items",
    _Misfit.TOO_MANY_VALUES: "has too many values in this batch for int32 row splits",
    _Misfit.UNFIT_VALUE: "has the value {found}, which does not fit {dtype}",
    _Misfit.BYTE_COUNT: "has {found} bytes, but decoding the shape {shape} needs {expected}",
    _Misfit.TOO_LONG: "has {found} values, more than the shape {shape} holds",
    _Misfit.TOO_MUCH_PADDING: "needs {fill_bytes} bytes of padding, more than {fill_limit}",
    _Misfit.VECTOR: "is not of one Spark vector, which has the type 0 and a size, or the type 1",
    _Misfit.ITEM_BYTES: "has {found} bytes, which are not whole items of {expected} bytes",
    _Misfit.TOO_MANY_CROSSES: "needs {fill_bytes} bytes of ids, more than {fill_limit}",
}
_DENSE_CROSS = (
    "has {found} ids, but the dense shape is {shape}. Give the cross a default= for missing "
    "values, or put crosses of lists in a stack of ragged tensors"
)


class TensorPlan:
    """Makes packets of batches. A packet holds a batch's tensors, for any framework to take.

    Threads may share a plan, and it pickles.

    Args:
        schema: The schema of the batches, in the common encoding.
        tensors: How each tensor is made, by its name. Names in a list need not differ.
        limits: `max_fill_bytes` bounds the defaults and the padding of a batch.

    Attributes:
        tensors: Each tensor as it was compiled.
        specs: Each tensor's kind, dtype and shape, in the order of the parts in a packet.
        assembler: Builds the tensors from those parts.
        is_random: Whether the tensors depend on the seed and the epoch.
    """

    def __init__(
        self,
        schema: pa.Schema,
        tensors: Mapping[str, Representation] | Sequence[tuple[str, Description]],
        limits: Limits,
    ) -> None:
        self._arguments = schema, tensors, limits
        self._limits = limits
        if isinstance(tensors, Mapping):
            tensors = [(name, describe(tensor)) for name, tensor in tensors.items()]
        for name, tensor in tensors:
            tensor.require_fitted(name)
        self.tensors = [compile_tensor(name, tensor, schema, limits) for name, tensor in tensors]
        self._native = _core.Plan([tensor.native for tensor in self.tensors])
        columns = [column for tensor in self.tensors for column in tensor.list_columns()]
        self._decimals = DecimalParser(schema, columns)
        self.specs = {tensor.name: tensor.spec for tensor in self.tensors}
        self.assembler = Assembler(self.specs)
        self.is_random = any(tensor.description.is_random for tensor in self.tensors)
        self._images = list(_find_images(self.tensors))
        self._sequences = list(_pair_sequences(self.tensors))

    def __reduce__(self) -> tuple[object, ...]:
        return TensorPlan, self._arguments

    def count_ids(self) -> dict[str, int | list[int | None]]:
        """Returns what `NumIds` does."""
        counts = {tensor.name: tensor.count_ids() for tensor in self.tensors}
        return {name: count for name, count in counts.items() if count is not None}

    def after(self, decode: Decode) -> Callable[[Job, int], list[_core.Packet]]:
        """Returns a function that calls `decode(job, batch_size)`, and then runs the plan.

        No rows give one empty batch.
        """

        def make_packets(job: Job, batch_size: int) -> list[_core.Packet]:
            if len(job):
                seeds = job.make_seeds().tolist() if self.is_random else None
                return self.run(decode(job, batch_size), batch_size, seeds=seeds)
            empty = pa.RecordBatch.from_pylist([], self._arguments[0])
            return self.run([export_batch(empty).gather_all(borrow=False)], batch_size)

        return make_packets

    def run(
        self,
        batches: Sequence[_core.Batch],
        batch_size: int,
        *,
        borrowed: bool = False,
        seeds: list[int] | None = None,
    ) -> list[_core.Packet]:
        """Turns each batch into a packet.

        Args:
            batches: Decoded batches. The core takes their memory, so they cannot be used again.
            batch_size: The rows in each batch but the last. An error's `row` counts from the first.
            borrowed: Whether the batches point into memory that a user's arrays own.
            seeds: One for each row. Without them, nothing is random.
        """
        packets = self.run_natively(batches, batch_size, borrowed=borrowed)
        for number, packet in enumerate(packets if self._images else ()):
            start = number * batch_size
            with translate_rows(start.__add__):
                self.decode_images(packet, seeds and seeds[start : start + batch_size])
        return packets

    def decode_images(self, packet: _core.Packet, seeds: list[int] | None) -> None:
        """Finishes a packet from `run_natively`."""
        for image, first_part in self._images:
            image.run(packet, first_part, seeds)

    def run_natively(
        self, batches: Sequence[_core.Batch], batch_size: int, *, borrowed: bool = False
    ) -> list[_core.Packet]:
        """Does the core's part of `run`, in one call without the GIL."""
        batches = self._decimals.add_numbers(batches, batch_size)
        result = self._native.run(list(batches), borrowed)
        if isinstance(result, tuple):
            index, error = result
            raise self._make_error(error, index * batch_size + error.row)
        for number, packet in enumerate(result if self._sequences else ()):
            with translate_rows((number * batch_size).__add__):
                self._check_steps(packet)
        return result

    def _check_steps(self, packet: _core.Packet) -> None:
        for (first, first_part), (other, part) in self._sequences:
            expected, found = packet.get_array(first_part), packet.get_array(part)
            if expected.tobytes() != found.tobytes():
                row = int((expected != found).argmax()) - 1
                raise other.columns[0].refuse_row(
                    row,
                    f"has {np.diff(found)[row]} steps, but {quote(first.name)} has "
                    f"{np.diff(expected)[row]}, and features.json puts them in one sequence",
                )

    def _make_error(self, error: _core.TensorError, row: int) -> DataError:
        tensor = self.tensors[error.tensor[0]]
        for number in error.tensor[1:]:
            tensor = tensor.members[number]
        column = (tensor.columns or tensor.list_columns())[error.column]
        path = column.path[:-1] if tensor.native.is_vector else column.path
        found = error.found % 2**64 if column.dtype.kind == "u" else error.found
        if error.misfit == _Misfit.UNFIT_VALUE:
            found = np.array([error.found], np.int64).view(tensor.get_conversion().cast_from)[0]
        template = _REASONS[error.misfit]
        if error.misfit in (_Misfit.MISSING, _Misfit.LENGTH) and tensor.members:
            template = _DENSE_CROSS
        reason = template.format(
            found=found,
            dtype=tensor.spec.dtype,
            expected=error.expected,
            column=quote(".".join(path)),
            shape=list(tensor.spec.shape),
            fill_bytes=error.found * _count_unit_bytes(error.misfit, tensor),
            fill_limit=describe_limit(self._limits, "max_fill_bytes"),
        )
        return column.refuse_row(row, reason)


def _count_unit_bytes(misfit: _core.Misfit, tensor: CompiledTensor) -> int:
    """Returns the size of what the core counts against `max_fill_bytes`: an id, row or value."""
    if misfit == _Misfit.TOO_MANY_CROSSES:
        return CROSS_ID_BYTES
    if misfit == _Misfit.TOO_MANY_DEFAULTS:
        return tensor.fill_bytes * count_row_values(tensor.spec)
    return tensor.fill_bytes


def _find_images(tensors: Sequence[CompiledTensor]) -> Iterator[tuple[ImageStage, int]]:
    """Yields each image's stage, and where its parts begin once those before it are decoded."""
    first_part = 0
    for tensor in tensors:
        if tensor.image is not None:
            yield tensor.image, first_part
        first_part += tensor.spec.num_parts if tensor.image else tensor.num_native_parts


def _pair_sequences(tensors: Sequence[CompiledTensor]) -> Iterator[tuple[_Splits, _Splits]]:
    """Yields the first tensor of a sequence with each of its others."""
    firsts: dict[str, _Splits] = {}
    first_part = 0
    for tensor in tensors:
        if (sequence := tensor.description.sequence) is not None:
            own = tensor, first_part + 1
            if firsts.setdefault(sequence, own) is not own:
                yield firsts[sequence], own
        first_part += tensor.num_native_parts


_plans: weakref.WeakValueDictionary[object, TensorPlan] = weakref.WeakValueDictionary()


def share_plan(
    schema: pa.Schema, tensors: Mapping[str, Representation], limits: Limits
) -> TensorPlan:
    """Returns a plan, or an equal one that is in use.

    A TFDataset's plan is never freed, so each call would otherwise keep a copy of its vocabularies.
    """
    named = tuple((name, identify(tensor)) for name, tensor in tensors.items())
    key = schema.serialize().to_pybytes(), named, limits
    if (plan := _plans.get(key)) is None:
        plan = _plans[key] = TensorPlan(schema, tensors, limits)
    return plan
