"""`mix`: one source of the rows of several, in fixed shares."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING

import pyarrow as pa
from google.protobuf import text_format

from tfxio_lite.encoding.columns import find_leaves, prune_fields
from tfxio_lite.encoding.unify import unify_schemas
from tfxio_lite.errors import DataError, SchemaError, quote
from tfxio_lite.hashing import digest
from tfxio_lite.scan.mixture import Mixture
from tfxio_lite.sources.files import FileTFXIO, get_file_source
from tfxio_lite.sources.fingerprint import Fingerprint
from tfxio_lite.sources.selection import to_paths
from tfxio_lite.sources.shaping import check_weights
from tfxio_lite.sources.source import Source
from tfxio_lite.sources.splitting import check_splits_agree
from tfxio_lite.sources.summary import summarize
from tfxio_lite.steps.marks import mark_mix
from tfxio_lite.steps.recipe import Recipe, join_recipes
from tfxio_lite.tensors.plan import TensorPlan
from tfxio_lite.tensors.proto_form import Representation, describe
from tfxio_lite.tensors.stored_form import to_fields

if TYPE_CHECKING:
    import apache_beam as beam


def mix(sources: Sequence[FileTFXIO], weights: Sequence[float]) -> FileTFXIO:
    """Mixes sources, so that every batch holds their shares to within a row.

    An epoch is the shortest run of rows that has every row of every source. The source that is
    largest for its weight is read once in it, and the others repeat. All sources are counted
    before the first batch.

    Args:
        sources: Sources of any formats, filtered or not, that have the same tensors.
        weights: A positive number for each. Only their ratios matter.

    Returns:
        A source with every output. `Filter`, `Split` and the like apply to each of the sources.

    Raises:
        SchemaError: If the sources' tensors differ, or a column has types that clash.
        TypeError, ValueError: If a source or a weight is not valid, or the sources' splits differ
            in the side that they give to a key.

    Example:
        spam, ham = io.Filter(pc.field("label") == 1), io.Filter(pc.field("label") == 0)
        balanced = tfxio_lite.mix([spam, ham], [1, 1])
    """
    if isinstance(sources, FileTFXIO | Mapping):
        raise TypeError("mix takes a list of sources, and a list of their weights")
    sources, weights = list(sources), list(weights)
    if not sources or len(sources) != len(weights):
        raise ValueError(
            f"mix needs one weight for each of one or more sources, but has {len(weights)} "
            f"weights for {len(sources)} sources"
        )
    parts: list[Source] = []
    shares: list[Fraction] = []
    for io, weight in zip(sources, check_weights(weights, "weight"), strict=True):
        if not isinstance(io, FileTFXIO):
            raise TypeError(f"mix takes sources that open() made, not a {type(io).__name__}")
        source = get_file_source(io)
        if source.row_map is not None:
            raise SchemaError("a source that has a Map cannot be mixed; call Map on the mix")
        inner = source.weights if isinstance(source, MixedSource) else (Fraction(1),)
        parts += source.list_parts()
        shares += [weight * share / sum(inner) for share in inner]
    check_splits_agree(parts)
    return MixedTFXIO(_join(parts, [share / sum(shares) for share in shares]))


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
        changed = _join([change(part) for part in self.parts], self.weights)
        return self.keep_projection(replace(changed, row_map=self.row_map))

    def with_tensors(self, tensors: Mapping[str, Representation]) -> Source:
        parts = [part.with_tensors(tensors) for part in self.parts]
        return self.keep_projection(
            replace(_join(parts, self.weights), row_map=self.row_map), tensors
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
        return representation  # the parts have

    def infer_tensors(self) -> dict[str, Representation]:
        return self.parts[0].tensors

    @cached_property
    def fingerprint(self) -> Fingerprint:
        fields = zip(*(part.fingerprint for part in self.list_parts()), strict=True)
        joined = Fingerprint(*map(digest, fields))
        return joined._replace(steps=digest((joined.steps, list(map(str, self.weights)))))


class MixedTFXIO(FileTFXIO):
    """What `mix` returns."""

    def __init__(self, source: MixedSource) -> None:
        self._set_source(source, None)

    def BeamSource(
        self, batch_size: int | None = None, *, projections: Sequence[str] | None = None
    ) -> beam.PTransform:
        """Returns a PTransform that reads one epoch on the workers. The sources are counted here.

        Args:
            batch_size: The most rows in a batch. By default, 1,024 rows or 16 MiB.
            projections: The names of the columns to give; by default, all.
        """
        from tfxio_lite.frameworks.beam.mixture import ReadMixture

        paths = to_paths(projections)
        source = self._source.without_cache()
        mixture = (source if paths is None else source.select(paths)).scannable
        assert isinstance(mixture, Mixture)
        return ReadMixture(mixture, batch_size)

    def __repr__(self) -> str:
        assert isinstance(self._source, MixedSource)
        shares = zip(self._source.weights, self._source.list_parts(), strict=True)
        parts = [summarize(f"{float(weight):.1%}", part) for weight, part in shares]
        return "\n".join(["A mix of", *parts]).replace("\n", "\n  ")


def _join(parts: Sequence[Source], weights: Sequence[Fraction]) -> MixedSource:
    _check_tensors(parts)
    first = parts[0]
    mixed = MixedSource(None, first.config, first.schema, first.limits)
    mixed = replace(
        mixed, chosen_tensors=first.chosen_tensors, parts=(*parts,), weights=(*weights,)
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
    texts = {name: _show(t) for name, t in tensors.items()}
    return {n: f"{s.kind} {s.dtype} {list(s.shape)} ({texts[n]})" for n, s in specs.items()}


def _show(tensor: Representation) -> str:
    if not tensor.WhichOneof("kind"):
        return json.dumps(to_fields(describe(tensor), {}))
    return text_format.MessageToString(tensor, as_one_line=True)
