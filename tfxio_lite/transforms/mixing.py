"""The Source of a mix, and the checks that its parts fit together."""

from __future__ import annotations

import json
import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import pyarrow as pa
from google.protobuf import text_format

from tfxio_lite.clauses.marks import mark_mix
from tfxio_lite.clauses.recipe import Recipe, join_recipes
from tfxio_lite.encoding.columns import find_leaves, prune_fields
from tfxio_lite.encoding.unify import unify_schemas
from tfxio_lite.errors import DataError, SchemaError, quote
from tfxio_lite.hashing import digest
from tfxio_lite.scan.mixture import Mixture
from tfxio_lite.sources.fingerprint import Fingerprint
from tfxio_lite.sources.source import Source
from tfxio_lite.tensors.plan import TensorPlan
from tfxio_lite.tensors.proto_form import Representation, describe
from tfxio_lite.tensors.stored_form import to_fields


@dataclass(frozen=True, eq=False)
class MixedSource(Source):
    """A mix. It has no files of its own, and its format, schema and limits are its first part's.

    Attributes:
        parts: The sources that are mixed, before this one's projection. No part is a mix.
        weights: Their shares, which sum to 1.
    """

    parts: tuple[Source, ...] = ()
    weights: tuple[Fraction, ...] = ()

    def list_parts(self) -> list[Source]:
        if self.projection is None:
            return list(self.parts)
        return [part.project(self.projection) for part in self.parts]

    def map_parts(self, change: Callable[[Source], Source]) -> Source:
        changed = join_sources([change(part) for part in self.parts], self.weights)
        return self.keep_projection(replace(changed, row_map=self.row_map))

    def with_tensors(self, tensors: Mapping[str, Representation]) -> Source:
        parts = [part.with_tensors(tensors) for part in self.parts]
        return self.keep_projection(
            replace(join_sources(parts, self.weights), row_map=self.row_map), tensors
        )

    def without_cache(self) -> Source:
        return replace(self, parts=tuple(part.without_cache() for part in self.parts))

    @cached_property
    def whole_schema(self) -> pa.Schema:
        return _unify(self.parts)

    @cached_property
    def batch_schema(self) -> pa.Schema:
        schema = _unify(self.list_parts())
        return schema if self.selection is None else pa.schema(prune_fields(schema, self.selection))

    @cached_property
    def scannable(self) -> Mixture:
        parts = self.list_parts()
        if self.selection is not None:
            wanted = {path for path, _ in find_leaves(self.batch_schema)}
            parts = [
                part.select(
                    [path for path, _ in find_leaves(part.unified_schema) if path in wanted]
                )
                for part in parts
            ]
        return Mixture([part.catalog for part in parts], self.weights, self.batch_schema)

    @cached_property
    def recipe(self) -> Recipe:
        return join_recipes([part.recipe for part in self.parts], self.whole_schema)

    def _complete_image(self, representation: Representation) -> Representation:
        return representation  # which the parts have completed

    def infer_tensors(self) -> dict[str, Representation]:
        return self.parts[0].tensors

    @cached_property
    def fingerprint(self) -> Fingerprint:
        fields = zip(*(part.fingerprint for part in self.list_parts()), strict=True)
        joined = Fingerprint(*map(digest, fields))
        return joined._replace(clauses=digest((joined.clauses, list(map(str, self.weights)))))


def check_weights(weights: Sequence[float], what: str) -> list[Fraction]:
    """Returns positive numbers as the fractions that they were written as."""
    for weight in weights:
        is_number = isinstance(weight, numbers.Real) and not isinstance(weight, bool)
        if not is_number or not 0 < weight < math.inf:
            raise ValueError(f"each {what} must be a positive number, not {weight!r}")
    return [Fraction(str(float(weight))) for weight in weights]


def join_sources(parts: Sequence[Source], weights: Sequence[Fraction]) -> MixedSource:
    """Returns the mix, or raises a SchemaError if the parts' tensors or columns do not agree."""
    _check_tensors(parts)
    first = parts[0]
    mixed = MixedSource(
        files=None,
        config=first.config,
        schema=first.schema,
        limits=first.limits,
        chosen_tensors=first.chosen_tensors,
        parts=tuple(parts),
        weights=tuple(weights),
    )
    _ = mixed.whole_schema  # columns that clash fail here, not later
    return mixed


def _unify(parts: Sequence[Source]) -> pa.Schema:
    try:
        schema = unify_schemas(part.unified_schema for part in parts)
    except DataError as error:
        if error.file is not None:
            raise
        reason = error.reason.replace(" in one batch", " in one source")
        raise SchemaError(f"the sources cannot be mixed: {reason}") from None
    return mark_mix(schema, [part.derived_fields for part in parts])


def _check_tensors(parts: Sequence[Source]) -> None:
    """Sources that have no tensors yet can be mixed with each other, for their RecordBatches."""
    first, *others = map(_describe_tensors, parts)
    for index, other in enumerate(others, 1):
        for name in dict.fromkeys([*first, *other]):
            if first.get(name) != other.get(name):
                mine, theirs = (each.get(name, "missing") for each in (first, other))
                raise SchemaError(
                    f"the sources' tensors differ: {quote(name)} is {mine} in source 0, but "
                    f"{theirs} in source {index}. Give them one schema, or make them alike with "
                    "Project, WithColumns and WithTensors"
                )


def _describe_tensors(source: Source) -> dict[str, str]:
    try:
        tensors = source.tensors
        specs = TensorPlan(source.unified_schema, tensors, source.limits).specs
    except SchemaError:
        return {}
    return {
        name: f"{spec.kind} {spec.dtype} {list(spec.shape)} ({_show(tensors[name])})"
        for name, spec in specs.items()
    }


def _show(tensor: Representation) -> str:
    if not tensor.WhichOneof("kind"):
        return json.dumps(to_fields(describe(tensor), {}))
    return text_format.MessageToString(tensor, as_one_line=True)
