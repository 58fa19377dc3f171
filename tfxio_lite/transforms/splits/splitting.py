"""`Split`: checks the shares and the key, and makes a source for each split."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Generator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfxio_lite.clauses.clause import Keep
from tfxio_lite.clauses.masks import Masks
from tfxio_lite.encoding.columns import strip_list_types
from tfxio_lite.encoding.types import get_source_type
from tfxio_lite.errors import DataError, SchemaError, describe_unknown, quote
from tfxio_lite.formats.tables.image_folders import ImageConfig
from tfxio_lite.formats.tables.table_reader import TableReader
from tfxio_lite.options import ONE_PASS, check_integer
from tfxio_lite.scan.read import choose_batch_size, scan
from tfxio_lite.scan.traced_chunks import TracedChunk
from tfxio_lite.sources.source import Source
from tfxio_lite.transforms.mixing import check_weights
from tfxio_lite.transforms.splits.split_formula import InSplit
from tfxio_lite.transforms.splits.value_hashes import find_time_unit
from tfxio_lite.transforms.windows.window_source import get_episodes

_Bounds: TypeAlias = tuple[float, float]

_BINS = 2**16  # equal ranges of hashes
_BATCH_ROWS = 512
_ENOUGH_KEYS = 200
_ENOUGH_ROWS = 2**15
# Hashes are lopsided if chance is less likely to leave their widest gap, or their empty split.
_LEAST_CHANCE_OF_GAP = 1e-6
_LEAST_CHANCE_OF_EMPTY = 0.02


def split_source(
    source: Source, shares: Mapping[str, float], key: str | Sequence[str] | None, seed: int
) -> dict[str, Source]:
    """Returns the source of each split, by its name."""
    bounds = _find_bounds(shares)
    seed = check_integer("seed", seed, None)
    names = _check_key(key)
    if names is None and any(map(get_episodes, source.list_parts())):
        raise ValueError(
            "windows overlap, so their splits would share steps; call Split before Windows, or "
            "pass a key that tells the episodes apart"
        )
    # All parts of a mix take one depth, or a key would have another side in each.
    earlier = [split for part in source.list_parts() for split in _list_splits(part)]
    depth = max((split.depth + 1 for split in earlier), default=0)

    def make_formula(part: Source) -> InSplit:
        units = tuple(_find_key_unit(part, name) for name in names or ())
        if isinstance(part.config, ImageConfig):  # moving the folder must move no row
            return InSplit(names, seed, depth, units, raw_column="path")
        adds_folders = not names and _has_folder_columns(part)
        return InSplit(names, seed, depth, units, part.config.raw_column, adds_folders=adds_folders)

    def add_clause(part: Source, low: float, high: float) -> Source:
        clause = Keep(replace(make_formula(part), low=low, high=high))
        # Without a key it runs first, so that derived columns and origins move no row.
        return part.with_clause(clause) if names else part.with_first_filter(clause)

    for part in source.list_parts():
        _check_not_split_before(part, make_formula(part), bounds.values())
    return {
        name: source.map_parts(partial(add_clause, low=low, high=high))
        for name, (low, high) in bounds.items()
    }


def check_splits_agree(parts: Sequence[Source]) -> None:
    """Raises a ValueError if sources were split alike, but earlier splits changed one's hash."""
    # For each key, seed and bounds: the depths at which a source has been split so.
    found: dict[object, set[frozenset[int]]] = defaultdict(set)
    for part in parts:
        depths = defaultdict(set)
        for split in _list_splits(part):
            # Without a key, only sources of the same files are sure to share rows.
            key = split.inputs or (part.files and part.files.files)
            depths[key, split.seed, split.low, split.high].add(split.depth)
        for alike, own in depths.items():
            if any(map(own.isdisjoint, found[alike])):
                raise ValueError(
                    "two sources were split alike, but an earlier Split of one gives a key or a "
                    "row another side in each, so held-out rows would be trained on; mix the "
                    "sources first, and then Split the mix"
                )
            found[alike].add(frozenset(own))


def check_released_splits(source: Source) -> None:
    """Raises a ValueError if splits keep other rows than they did for version 1 of a position."""
    for part in source.list_parts():
        if cause := _find_change(part):
            raise ValueError(
                "this position would repeat or lose rows: it is from an earlier release, in which "
                f"Split kept other rows, as {cause}. Start the epoch again without it"
            )


def _find_change(part: Source) -> str | None:
    splits = _list_splits(part)
    if not splits:
        return None
    if not all(split.inputs for split in splits):
        return "without a key it hashed a row's path and number, not its values"
    if [split.depth for split in splits] != list(range(len(splits))):
        return "a key could have another side in each source of a mix"
    clauses = [
        Keep(replace(clause.formula, hashes_storage=True))
        if isinstance(clause.formula, InSplit)
        else clause
        for clause in part.clauses
    ]
    now, before = part.catalog, replace(part, clauses=tuple(clauses), masks=Masks()).catalog
    for file in range(len(now.files)):
        masks = [catalog.find_mask(file) for catalog in (now, before)]
        if len({mask and mask.bits for mask in masks}) > 1:
            return 'it hashed a key by its type, so that 7 and "7", or units of time, differed'
    return None


def _list_splits(part: Source) -> list[InSplit]:
    return [clause.formula for clause in part.clauses if isinstance(clause.formula, InSplit)]


def _check_key(key: str | Sequence[str] | None) -> tuple[str, ...] | None:
    if key is None:
        return None
    names = (key,) if isinstance(key, str) else tuple(key)
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError(f"key must be a column's name, a list of them or None, not {key!r}")
    return names


def _find_bounds(shares: Mapping[str, float]) -> dict[str, _Bounds]:
    """Lays the splits end to end from 0 to 1, by name, so that the dict's order does not matter."""
    if not isinstance(shares, Mapping) or not shares:
        raise TypeError('Split takes a dict of shares, such as {"train": 0.8, "eval": 0.2}')
    names = sorted(shares, key=str)
    weights = check_weights([shares[name] for name in names], "share")
    edges = [0.0, *(float(edge / sum(weights)) for edge in itertools.accumulate(weights))]
    bounds = dict(zip(names, itertools.pairwise(edges), strict=True))
    return {name: bounds[name] for name in shares}


def _has_folder_columns(part: Source) -> bool:
    """Tells whether the opened path decides which folders give columns. A schema would instead."""
    has_schema = part.schema is not None and not part.is_inferred
    return isinstance(part.whole_reader, TableReader) and not has_schema and part.columns is None


def _find_key_unit(part: Source, name: str) -> str | None:
    """Checks a key's column, and returns what it counts if it holds times."""
    schema = part.find_columns()
    if name not in schema.names:
        raise SchemaError(describe_unknown("column", name, schema.names))
    if pa.types.is_struct(strip_list_types(schema.field(name).type)[0]):
        raise SchemaError(
            f"the key {quote(name)} is a struct; make a column of one of its fields with "
            "WithColumns, and split by that"
        )
    if isinstance(part.whole_reader, TableReader) and name not in part.derived_names:
        schema = part.whole_reader.layout  # which has the files' types even with a TFMD schema
    return find_time_unit(get_source_type(schema.field(name)))


def _check_not_split_before(part: Source, formula: InSplit, bounds: Collection[_Bounds]) -> None:
    """Raises a ValueError if the rows were chosen by this hash, as those of a written split were.

    The first rows clear most sources. Only all rows can convict one, as its files may be all sides.
    """
    is_hit = np.zeros(_BINS, np.bool_)
    num_rows = 0
    # Damage is reported when the splits are read.
    with suppress(DataError), closing(_hash_rows(part, formula)) as batches:
        for fractions in batches:
            is_hit[(fractions * _BINS).astype(np.int64)] = True
            num_rows += len(fractions)
            is_enough = is_hit.sum() >= _ENOUGH_KEYS or num_rows >= _ENOUGH_ROWS
            fills_all = not _find_empty_share(is_hit, bounds)
            if is_enough and fills_all and not _is_lopsided(is_hit, bounds):
                return
        if _is_lopsided(is_hit, bounds):
            raise ValueError(
                f"with seed={formula.seed}, a split would be empty or far from its share, as when "
                "the rows were written from a Split with the same key and seed; pass another "
                f"seed, such as seed={formula.seed + 1}"
            )


def _hash_rows(part: Source, formula: InSplit) -> Generator[NDArray[np.float64], None, None]:
    """Yields the rows' hashes, in small batches and on one thread, which reads nothing ahead."""
    names = formula.inputs
    rows = part.project(None).select([(n,) for n in names]) if names else part.without_clauses()
    catalog = rows.without_cache().catalog

    def hash_job(job: TracedChunk, batch_size: int) -> list[NDArray[np.float64]]:
        batch = catalog.decoder.decode_whole(job)
        return [formula.find_fractions(batch, job.find_origins(catalog.files))]

    batch_size = min(choose_batch_size(catalog), _BATCH_ROWS)
    yield from scan(catalog, ONE_PASS._replace(batch_size=batch_size, num_threads=1), hash_job)


def _is_lopsided(is_hit: NDArray[np.bool_], bounds: Collection[_Bounds]) -> bool:
    """Tells whether hashes leave a split empty, or any wide range, where chance hardly would."""
    hits = np.flatnonzero(is_hit)
    if not len(hits) or len(bounds) == 1:
        return False
    widest_gap = (np.diff(hits, prepend=-1, append=_BINS).max() - 1) / _BINS
    chance_of_gap = (len(hits) + 1) * (1 - widest_gap) ** len(hits)
    chance_of_empty = len(bounds) * (1 - _find_empty_share(is_hit, bounds)) ** len(hits)
    return bool(chance_of_gap < _LEAST_CHANCE_OF_GAP or chance_of_empty < _LEAST_CHANCE_OF_EMPTY)


def _find_empty_share(is_hit: NDArray[np.bool_], bounds: Collection[_Bounds]) -> float:
    """Returns the largest share of a split that no hash has hit, or 0."""
    # A bin on the edge of two splits counts for neither.
    inner = [is_hit[int(np.ceil(low * _BINS)) : int(high * _BINS)] for low, high in bounds]
    return max((len(bins) / _BINS for bins in inner if not bins.any()), default=0.0)
