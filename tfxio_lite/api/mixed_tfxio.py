"""`mix`: one source of the rows of several, in fixed shares."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING

from tfxio_lite.api.file_tfxio import FileTFXIO
from tfxio_lite.api.reprs import summarize
from tfxio_lite.errors import SchemaError
from tfxio_lite.scan.mixture import Mixture
from tfxio_lite.sources.access import get_file_source
from tfxio_lite.sources.selection import to_paths
from tfxio_lite.sources.source import Source
from tfxio_lite.transforms.mixing import MixedSource, check_weights, join_sources
from tfxio_lite.transforms.splits.splitting import check_splits_agree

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
        SchemaError: If the sources' tensors differ, a column has types that clash, or a source has
            a `Map`.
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
    return MixedTFXIO(join_sources(parts, [share / sum(shares) for share in shares]))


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
        from tfxio_lite.frameworks.beam.read_transforms import ReadMixture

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
