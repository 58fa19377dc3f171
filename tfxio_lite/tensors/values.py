"""Tensors without a framework.

A `Spec` says which flat parts a tensor has in a packet. An `Assembler` builds arrays, SparseValues
and RaggedValues of those, and `take_only_row` gives them without their batch dimension.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

# A tensor's type depends on the framework and on the representation.
Tensors: TypeAlias = dict[str, Any]


class SparseValue(NamedTuple):
    """A sparse tensor as NumPy arrays or PyTorch tensors, with the fields of `tf.SparseTensor`.

    Attributes:
        indices: Each value's coordinates, as int64 of shape `[values, rank]`.
        values: The values, in one dimension.
        dense_shape: The size of each dimension, as int64 of shape `[rank]`.
    """

    indices: Any
    values: Any
    dense_shape: Any


class RaggedValue(NamedTuple):
    """A ragged tensor as NumPy arrays or PyTorch tensors, with the fields of `tf.RaggedTensor`.

    Attributes:
        values: The items of all rows, or a RaggedValue if more dimensions are ragged.
        row_splits: Row i is `values[row_splits[i]:row_splits[i + 1]]`.

    Example:
        RaggedValue(np.array([1, 2, 3]), np.array([0, 2, 3])).to_list()  # [[1, 2], [3]]
    """

    values: Any
    row_splits: Any

    @property
    def flat_values(self) -> Any:
        """The values below all ragged dimensions."""
        return self.values.flat_values if isinstance(self.values, RaggedValue) else self.values

    @property
    def nested_row_splits(self) -> tuple[Any, ...]:
        """The row splits of each ragged dimension, outermost first."""
        inner = self.values.nested_row_splits if isinstance(self.values, RaggedValue) else ()
        return (self.row_splits, *inner)

    def to_list(self) -> list[Any]:
        """Returns the rows as nested Python lists."""
        is_nested = isinstance(self.values, RaggedValue)
        items = self.values.to_list() if is_nested else self.values.tolist()
        splits = self.row_splits.tolist()
        return [items[start:stop] for start, stop in itertools.pairwise(splits)]


@dataclass(frozen=True)
class Spec:
    """A tensor's kind, dtype and shape.

    A packet holds a tensor as flat arrays, its parts. The values come first. A sparse tensor adds
    its indices and its dense shape, and a ragged one adds its row splits, outermost first.
    """

    kind: Literal["dense", "sparse", "ragged"]
    dtype: np.dtype[Any]  # object for strings
    shape: tuple[int | None, ...]  # without the batch dimension
    ragged_rank: int = 0
    splits_dtype: type[np.integer] = np.int64
    rows_per_row: int = 1  # a stack of ragged tensors has one for each member

    @property
    def num_parts(self) -> int:
        """How many arrays of a packet are this tensor's."""
        return 3 if self.kind == "sparse" else 1 + self.ragged_rank


class Assembler:
    """Builds tensors from a packet's parts, and runs no Python code for a dense one."""

    def __init__(self, specs: Mapping[str, Spec]) -> None:
        self.names = list(specs)
        self._starts = []  # of each tensor's parts
        self._sparse = []
        self._ragged = []
        start = 0
        for name, spec in specs.items():
            self._starts.append(start)
            if spec.kind == "sparse":
                self._sparse.append((name, start))
            elif spec.kind == "ragged":
                self._ragged.append((name, range(start + spec.ragged_rank, start, -1)))
            start += spec.num_parts

    def assemble(
        self,
        parts: Sequence[object],
        make_sparse: Callable[..., object] = SparseValue,
        make_ragged: Callable[..., object] = RaggedValue,
    ) -> Tensors:
        """Returns the tensors by name.

        Args:
            parts: The parts of all tensors, in the order of the specs.
            make_sparse: Takes indices, values and a dense shape.
            make_ragged: Takes values and row splits.
        """
        tensors = dict(zip(self.names, map(parts.__getitem__, self._starts), strict=True))
        for name, start in self._sparse:
            tensors[name] = make_sparse(parts[start + 1], parts[start], parts[start + 2])
        for name, levels in self._ragged:
            for level in levels:  # from the inside out
                tensors[name] = make_ragged(tensors[name], parts[level])
        return tensors


def take_only_row(tensors: Tensors, specs: Mapping[str, Spec]) -> Tensors:
    """Returns the NumPy tensors of a batch of one row, without the batch dimension.

    A ragged tensor loses its outer splits, so that of one level is an array. A stack of ragged
    tensors keeps them, as they divide its members.
    """
    return {name: _drop_batch_dimension(tensors[name], spec) for name, spec in specs.items()}


def to_array(row: RaggedValue) -> Any:
    """Returns one row of a ragged tensor as an array. Each level's lists must be equally long."""
    levels, values = row.nested_row_splits, row.flat_values
    sizes = [int(splits[1]) if len(splits) > 1 else 0 for splits in levels]
    return values.reshape(len(levels[0]) - 1, *sizes, *values.shape[1:])


def _drop_batch_dimension(tensor: Any, spec: Spec) -> Any:
    if isinstance(tensor, SparseValue):
        return SparseValue(tensor.indices[:, 1:], tensor.values, tensor.dense_shape[1:])
    if isinstance(tensor, RaggedValue):
        return tensor if spec.rows_per_row > 1 else tensor.values
    return tensor[0]
