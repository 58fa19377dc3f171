"""`compare`, which takes sources, tables and statistics alike."""

from collections.abc import Iterable, Iterator, Mapping

import pyarrow as pa
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.analysis.comparison import Comparison
from tfxio_lite.analysis.statistics import Statistics
from tfxio_lite.api.memory_tfxio import ArrowStream, MemoryTFXIO, is_table
from tfxio_lite.api.tfxio import TFXIO
from tfxio_lite.errors import quote
from tfxio_lite.sources.access import get_source
from tfxio_lite.storage.urls import show_path, show_paths


def compare(data: Mapping[str, TFXIO | Statistics | ArrowStream]) -> Comparison:
    """Overlays data sets, ranks their features by drift, and finds values that only one has.

    Drift is the L-infinity distance for categories, and the Jensen-Shannon divergence for numbers.
    Integers are categories if up to 20 of them repeat, or a source's schema says `is_categorical`.

    Args:
        data: Two or more data sets by name. Each is a source, which is read once, a table, or
            `Statistics`. A name that is a URL loses its login and options.

    Returns:
        The comparison, which shows in a notebook and has `features`, `to_dict` and `to_html`.

    Raises:
        DataError: If the data is damaged, or a feature has two types within one data set.
        TypeError: If `data` is not a mapping from names to data sets.
        ValueError: If there are fewer than two.

    Example:
        comparison = tfxio_lite.compare({"train": train, "eval": evaluation})
        for name, feature in comparison.features.items():
            print(name, feature.drift, feature.only_in)
    """
    if not isinstance(data, Mapping):
        raise TypeError('compare takes data sets by name, such as {"train": a, "eval": b}')
    if len(data) < 2:
        raise ValueError(f"compare needs two or more data sets, but got {len(data)}")
    for name, each in data.items():
        if not isinstance(name, str):
            raise TypeError(f"a data set's name must be a string, not {name!r}")
        if not (isinstance(each, TFXIO | Statistics) or is_table(each)):
            raise TypeError(
                f"{quote(show_path(name))} is a {type(each).__name__}, not a source, a table or "
                "Statistics; tfxio_lite.open makes a source of files"
            )
    categorical = {name for each in data.values() for name in list_categorical(each)}
    statistics = map(_to_statistics, data.values())
    return Comparison(dict(zip(show_paths(data), statistics, strict=True)), categorical)


def list_categorical(data: object) -> list[str]:
    """Returns the integer features that a source's schema calls categories."""
    source = get_source(data) if isinstance(data, TFXIO) else None
    if source is None or source.schema is None:
        return []
    return list(_find_categorical(source.schema.feature, prefix=""))


def _find_categorical(features: Iterable[schema_pb2.Feature], prefix: str) -> Iterator[str]:
    for feature in features:
        name = prefix + feature.name
        if feature.int_domain.is_categorical:
            yield name
        yield from _find_categorical(feature.struct_domain.feature, f"{name}.")


def _to_statistics(data: object) -> Statistics:
    if isinstance(data, Statistics):
        return data
    if isinstance(data, pa.Table | pa.RecordBatch):
        return Statistics(data)
    return (data if isinstance(data, TFXIO) else MemoryTFXIO(data)).Statistics()
