"""The values of a vocabulary, packed so that millions cost little to copy, store and look up."""

import hashlib
import weakref
from collections.abc import Iterable, Mapping, Set, Sized
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfxio_lite._native import _core
from tfxio_lite.encoding.columns import make_splits
from tfxio_lite.encoding.native import from_strings, to_strings
from tfxio_lite.encoding.types import is_text
from tfxio_lite.errors import SchemaError

MOST_VALUES = 2**24
TOO_MANY = f"a vocabulary holds at most {MOST_VALUES:,} values; use top_k= or hash_buckets="

# By digest. Tensors that share a vocabulary share its table, for as long as a plan holds that.
_tables: weakref.WeakValueDictionary[str, _core.Vocabulary] = weakref.WeakValueDictionary()


@dataclass(frozen=True)
class ValueList:
    """Distinct strings or integers, in the order of their ids.

    Attributes:
        type: "uint64" only if a value is too large for int64.
        size: How many values there are.
        digest: The SHA-256 of `type` and `packed`, as hex.
        packed: Little-endian integers of 64 bits. Or each string's length as a little-endian
            uint32, and then all their bytes.
    """

    type: Literal["bytes", "int64", "uint64"]
    size: int
    digest: str
    packed: bytes = field(compare=False, repr=False)

    @staticmethod
    def pack(values: pa.Array) -> "ValueList":
        """Packs distinct values of large_binary or of integers."""
        type_: Literal["bytes", "int64", "uint64"] = "bytes"
        if pa.types.is_integer(values.type):
            type_ = "uint64" if (pc.max(values).as_py() or 0) >= 2**63 else "int64"
            packed = values.cast(type_).to_numpy().tobytes()
        else:
            data, offsets = to_strings(values)
            sizes = np.diff(offsets).astype(np.uint32)
            packed = sizes.tobytes() + data[offsets[0] : offsets[-1]].tobytes()
        return ValueList(type_, len(values), digest_values(type_, packed), packed)

    def to_arrow(self) -> pa.Array:
        if self.type != "bytes":
            return pa.array(np.frombuffer(self.packed, self.type))
        sizes = np.frombuffer(self.packed, np.uint32, self.size)
        data = np.frombuffer(self.packed, np.uint8)[sizes.nbytes :]
        return from_strings(data, make_splits(sizes.astype(np.int64)), pa.large_binary())

    def make_table(self) -> _core.Vocabulary:
        """Returns the core's table of these values."""
        table = _tables.get(self.digest)
        if table is None:
            if digest_values(self.type, self.packed) != self.digest:
                raise SchemaError("a vocabulary's values are damaged, as their checksum shows")
            table = _tables[self.digest] = _core.Vocabulary(*to_strings(self.to_arrow()))
        return table


def digest_values(type_: str, packed: bytes) -> str:
    digest = hashlib.sha256(type_.encode())
    digest.update(packed)
    return digest.hexdigest()


def check_values(values: Iterable[str | bytes | int]) -> ValueList:
    """Packs the values that a user gives, or raises an error that says what is valid."""
    valid = "a vocabulary's values are a list of strings, or of integers of 64 bits"
    if isinstance(values, str | bytes | Set | Mapping) or not isinstance(values, Iterable):
        raise TypeError(f"{valid}, in the order of their ids; not a {type(values).__name__}")
    if not isinstance(values, Sized):
        values = [value for _, value in zip(range(MOST_VALUES + 1), values, strict=False)]
    if len(values) > MOST_VALUES:
        raise SchemaError(TOO_MANY)
    try:
        array = _to_array(values)
    except (pa.ArrowException, OverflowError) as error:
        raise SchemaError(f"{valid}: {error}") from None
    if array.null_count or not (pa.types.is_integer(array.type) or array.type == pa.large_binary()):
        raise SchemaError(f"{valid}, not {'None' if array.null_count else array.type}")
    counts = pc.value_counts(array)
    if len(counts) < len(array):
        repeated = counts.filter(pc.greater(counts.field("counts"), 1))[0]["values"].as_py()
        raise SchemaError(f"a vocabulary's values must differ, but {repeated!r} comes again")
    return ValueList.pack(array)


def _to_array(values: Any) -> pa.Array:
    try:
        array = values if isinstance(values, pa.Array | pa.ChunkedArray) else pa.array(values)
    except OverflowError:  # pyarrow infers no unsigned type
        array = pa.array(values, pa.uint64())
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    if isinstance(array, pa.DictionaryArray):
        array = array.dictionary_decode()
    if array.type == pa.null() or (not pa.types.is_nested(array.type) and is_text(array.type)):
        return array.cast(pa.large_binary())
    return array
