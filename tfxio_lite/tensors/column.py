"""One column of a tensor, as a schema describes it."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tfxio_lite._native import _core
from tfxio_lite.encoding.columns import Path, strip_list_types
from tfxio_lite.encoding.decimals import choose_number_type, is_long_decimal
from tfxio_lite.encoding.types import is_text
from tfxio_lite.errors import DataError, SchemaError, describe_unknown, quote
from tfxio_lite.tensors.description import Description

# The core reaches a column's values by steps. A step is a field's index, or one of these.
_INTO_LISTS = -1
_INTO_JOINED_LISTS = -2  # the same, but the lists add no dimension
_VECTOR_FIELDS = ("values", "indices", "size", "type")  # of Spark's vectors, in the core's order
_NUMPY_NAMES = {"halffloat": "float16", "float": "float32"}


class TensorColumn:
    """The values at a path, below any levels of lists and structs.

    Attributes:
        depth: The levels of lists above the values. Single values count as lists of one.
        struct_depth: How many of those are lists of structs, and have another level below them.
        type: The values' type in the common encoding.
        dtype: Their type in NumPy.
        parsed_at: For long decimals that give numbers, the index past a batch's own columns at
            which the plan puts a parsed copy of their column. Otherwise None.
    """

    def __init__(
        self, tensor: str, schema: pa.Schema, path: Path, use: Description | None = None
    ) -> None:
        """`use` is the tensor whose values these are, if they are not its indices or lengths."""
        self.path = path
        self._tensor = tensor
        self._name = ".".join(path)
        self._steps: list[int] = []
        item = schema
        for name in path or ("",):
            fields = item if isinstance(item, pa.Schema | pa.StructType) else pa.schema([])
            index = fields.get_field_index(name)
            if index < 0:
                message = describe_unknown("column", name, (field.name for field in fields))
                raise SchemaError(f"tensor {quote(tensor)}: {message}")
            leaf = fields.field(index)
            item, depth = strip_list_types(leaf.type)
            self._steps += [index] + [_INTO_LISTS] * depth
        self.depth = max(self._steps.count(_INTO_LISTS), 1)
        self._joinable = self._find_joinable_steps() if len(path) > 1 else []
        self.struct_depth = len(self._joinable)
        if isinstance(item, pa.StructType):
            fields = ", ".join(quote(f"{self._name}.{field.name}") for field in item)
            raise self.refuse(
                f"holds structs, but a tensor holds integers, floats or bytes. Its fields: {fields}"
            )
        self.parsed_at: int | None = None
        if is_long_decimal(leaf) and not (use and _needs_text(use)):
            wants_floats = use is not None and "float" in (use.dtype or "")
            item = pa.float64() if wants_floats else choose_number_type(leaf)
            self._steps[0] += len(schema) * (1 if item == pa.float64() else 2)
            self.parsed_at = self._steps[0]
        self.is_text = not pa.types.is_nested(item) and is_text(item)
        if item == pa.null():
            raise self.refuse("has no value that shows its type; open these files with a schema")
        if not (self.is_text or pa.types.is_integer(item) or pa.types.is_floating(item)):
            raise self.refuse(f"holds {item}, but a tensor holds integers, floats or bytes")
        self.type = pa.large_binary() if self.is_text else item
        self.dtype = np.dtype(object if self.is_text else _NUMPY_NAMES.get(str(item), str(item)))

    def _find_joinable_steps(self) -> list[int]:
        """Returns the steps into the first level of lists below each level of structs."""
        levels = [at for at, step in enumerate(self._steps) if step == _INTO_LISTS]
        return [at for at in levels[1:] if self._steps[at - 1] != _INTO_LISTS]

    def compile(self, num_joined: int = 0) -> _core.ColumnPlan:
        """Returns the core's steps to the values. The schema must be in the common encoding.

        Args:
            num_joined: How many of the outermost levels of structs add no dimension.
        """
        assert _INTO_LISTS in self._steps
        steps = self._steps.copy()
        for at in self._joinable[:num_joined]:
            steps[at] = _INTO_JOINED_LISTS
        return _core.ColumnPlan(steps, self.dtype.kind, self.dtype.itemsize)

    def refuse(self, reason: str) -> SchemaError:
        """Returns the error for a column that cannot make its tensor, whatever its rows."""
        return SchemaError(f"tensor {quote(self._tensor)}: column {quote(self._name)} {reason}")

    def refuse_row(self, row: int, reason: str) -> DataError:
        """Returns the error for one row that does not fit the tensor."""
        message = f"tensor {quote(self._tensor)}: feature {quote(self._name)} {reason}"
        return DataError(message, row=row, feature=self._name)

    def require_flat(self) -> None:
        if self.depth - self.struct_depth != 1:
            raise self.refuse("holds nested lists; use tfxio_lite.ragged or padded for it")

    def require_text(self, argument: str) -> None:
        if not self.is_text:
            raise self.refuse(f"holds {self.type}, but {argument} needs strings or bytes")

    def require_integers(self) -> None:
        if self.dtype.kind not in "iu":
            raise self.refuse(f"must hold integers, not {self.type}")


class CrossedColumn(TensorColumn):
    """Stands for the ids of a cross, which the core computes as one list for each row."""

    def __init__(self, tensor: str, cross: Description) -> None:
        names = (".".join(member.list_paths()[0]) for member in cross.members)
        self.path = (" x ".join(names),)
        self._tensor = tensor
        self._name = self.path[0]
        self._steps = [_INTO_LISTS]
        self._joinable = []
        self.depth, self.struct_depth = 1, 0
        self.parsed_at = None
        self.is_text = False
        self.type, self.dtype = pa.int64(), np.dtype(np.int64)


def _needs_text(tensor: Description) -> bool:
    takes_strings = tensor.hash_buckets is not None or tensor.decode is not None
    return takes_strings or tensor.kind == "mask" or isinstance(tensor.default, bytes)


def find_columns(name: str, tensor: Description, schema: pa.Schema) -> list[TensorColumn]:
    """Returns a tensor's columns, its values first. Spark's vectors give one for each field."""
    path, *others = tensor.paths
    if tensor.kind in ("image", "pixel_counts") and "bytes" in _list_fields(schema, path):
        path = (*path, "bytes")  # of Hugging Face's struct
    if others or tensor.kind not in ("dense", "sparse") or not holds_vectors(schema, path):
        return [
            TensorColumn(name, schema, path, tensor),
            *(TensorColumn(name, schema, other) for other in others),
        ]
    columns = [TensorColumn(name, schema, (*path, field)) for field in _VECTOR_FIELDS]
    if columns[0].is_text:
        raise columns[0].refuse("must hold numbers, as a field of Spark's vectors")
    for column in columns:
        column.require_flat()
    for column in columns[1:]:
        column.require_integers()
    return columns


def is_vector(tensor: Description, columns: Sequence[TensorColumn]) -> bool:
    """Returns whether `find_columns` found the fields of Spark's vectors."""
    return not tensor.members and len(columns) > len(tensor.paths)


def holds_vectors(schema: pa.Schema, path: Path) -> bool:
    """Returns whether a path leads to structs with the fields of Spark's vectors."""
    return _list_fields(schema, path) == set(_VECTOR_FIELDS)


def _list_fields(schema: pa.Schema, path: Path) -> set[str]:
    """Returns the names of the fields of the structs at a path, if there are such structs."""
    item = schema
    for name in path:
        index = item.get_field_index(name)
        if index < 0:
            return set()
        item, _ = strip_list_types(item.field(index).type)
        if not isinstance(item, pa.StructType):
            return set()
    return {field.name for field in item}
