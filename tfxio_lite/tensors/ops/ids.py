"""The ops that make ids of strings and integers: a vocabulary, and hashing."""

import uuid
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfxio_lite.errors import DataError, SchemaError
from tfxio_lite.limits import Limits, describe_limit
from tfxio_lite.tensors.ops.counts import Counter
from tfxio_lite.tensors.ops.op import (
    Code,
    FittedOp,
    Instruction,
    Op,
    ValueType,
    WrongType,
    check_count,
)
from tfxio_lite.tensors.ops.value_list import MOST_VALUES, TOO_MANY, ValueList, check_values

_NO_VALUES = ValueList.pack(pa.array([], pa.large_binary()))


def vocabulary(
    values: Iterable[str | bytes | int] | None = None,
    *,
    min_count: int = 1,
    top_k: int | None = None,
    oov_buckets: int = 1,
) -> Op:
    """Turns strings or integers into int64 ids, as `tft.compute_and_apply_vocabulary` does.

    Tensors that are given the same op share one vocabulary, which `Fit` counts over them all.

    Args:
        values: In the order of their ids. By default `Fit` finds them, the most frequent first.
        min_count: `Fit` leaves out values that come less often than this.
        top_k: `Fit` keeps at most this many values.
        oov_buckets: How many ids follow the vocabulary's, for unknown values, which are hashed to
            one of them. With 0, an unknown value is -1.

    Raises:
        SchemaError: If an argument is not valid, a value is repeated, or there are over 2**24.

    Example:
        items = ops.vocabulary(top_k=100_000)
        tensors = {"item": dense("item", ops=[items]), "seen": ragged("seen", ops=[items])}
    """
    buckets = check_count("oov_buckets", oov_buckets, least=0, most=2**62)
    least = check_count("min_count", min_count)
    most = None if top_k is None else check_count("top_k", top_k)
    if values is None:
        return Vocabulary(None, buckets, least, most, key=uuid.uuid4().hex)
    if least > 1 or most is not None:
        raise SchemaError("min_count and top_k are for a vocabulary that Fit finds; pass no values")
    return Vocabulary(check_values(values), buckets)


@dataclass(frozen=True)
class Vocabulary(FittedOp):
    """See `vocabulary`. While it is open, `key` tells it from others with the same options."""

    known: ValueList | None
    oov_buckets: int
    min_count: int = 1
    top_k: int | None = None
    key: str | None = None
    name = "vocabulary"

    @property
    def is_open(self) -> bool:
        return self.known is None

    @property
    def values(self) -> list[bytes] | list[int] | None:
        """The values in the order of their ids, or None while it is open."""
        return None if self.known is None else list(self.known.to_arrow().to_pylist())

    def compile(self, values: ValueType) -> tuple[list[Instruction], ValueType]:
        _require_strings_or_integers("vocabulary", values)
        known = self.known or _NO_VALUES
        fitting = {"O": ["bytes"], "i": ["int64"], "u": ["int64", "uint64"]}[values.wide.kind]
        if known.size and known.type not in fitting:
            held = "strings" if known.type == "bytes" else known.type
            raise WrongType(f"the vocabulary's values are {held}")
        look_up = Instruction(Code.LOOK_UP, values.wide, (), self.oov_buckets, known)
        return [look_up], values.to_ids(known.size + self.oov_buckets)

    def make_tally(self, limits: Limits) -> "_VocabularyTally":
        return _VocabularyTally(self, limits)


@dataclass(frozen=True)
class Hash(Op):
    """What `hash_buckets=` does, ahead of a tensor's other ops. It is never stored as an op."""

    buckets: int
    name = "hash_buckets"

    def compile(self, values: ValueType) -> tuple[list[Instruction], ValueType]:
        _require_strings_or_integers(self.name, values)
        return [Instruction(Code.HASH, values.wide, (), self.buckets)], values.to_ids(self.buckets)


def _require_strings_or_integers(name: str, values: ValueType) -> None:
    if values.dtype.kind == "f":
        raise WrongType(f"{name} needs strings or integers. ops.bucketize makes ids of floats")


class _VocabularyTally:
    def __init__(self, op: Vocabulary, limits: Limits) -> None:
        self._op = op
        self._limits = limits
        self.counter = Counter()

    def add(self, values: pa.Array) -> None:
        self.counter.add(values)
        self._check_size()

    def merge(self, other: "_VocabularyTally") -> None:
        self.counter.add(*other.counter.list_counts())
        self._check_size()

    def _check_size(self) -> None:
        if len(self.counter) > self._limits.max_distinct_values:
            limit = describe_limit(self._limits, "max_distinct_values")
            raise DataError(
                f"the vocabulary has more distinct values to count than {limit}. hash_buckets= "
                "needs no counts"
            )

    def finish(self) -> Vocabulary:
        op = self._op
        values, counts = self.counter.list_counts()
        least = op.min_count
        if op.top_k is not None and op.top_k < len(counts):  # so that fewer are sorted
            least = max(least, np.partition(counts, -op.top_k)[-op.top_k])
        values, counts = values.filter(counts >= least), counts[counts >= least]
        if min(len(values), op.top_k or len(values)) > MOST_VALUES:
            raise DataError(TOO_MANY)
        # Of equal counts, tf.Transform puts the greater text first, even for integers.
        texts = values.cast(pa.large_string()) if pa.types.is_integer(values.type) else values
        falling = [("count", "descending"), ("text", "descending")]
        order = pc.sort_indices(pa.record_batch({"count": counts, "text": texts}), falling)
        return Vocabulary(ValueList.pack(values.take(order[: op.top_k])), op.oov_buckets)
