"""`ClassNames`: finds a label's names in features.json, image folders or Hugging Face's files."""

import json
from contextlib import suppress
from typing import Any

from tfxio_lite.clauses.clause import Derive
from tfxio_lite.errors import SchemaError, describe_unknown, quote
from tfxio_lite.formats.tables.image_folders import ImageConfig
from tfxio_lite.formats.tables.table_reader import TableReader
from tfxio_lite.sources.source import Source
from tfxio_lite.transforms.tfds.stored_features import StoredFeature
from tfxio_lite.transforms.windows.window_source import get_episodes


def find_class_names(source: Source, name: str) -> list[str]:
    """Returns the names that all parts of a source give to a label's numbers."""
    first, *others = (_find_in_part(part, name) for part in source.list_parts())
    if any(names != first for names in others):
        raise SchemaError(f"the sources of the mix give {quote(name)} different classes")
    return first


def _find_in_part(source: Source, name: str) -> list[str]:
    derived = (c for c in source.clauses if isinstance(c, Derive) and c.field.name == name)
    if not all(isinstance(clause.formula, StoredFeature) for clause in derived):
        raise SchemaError(f"column {quote(name)} is derived, so it has no classes of its own")
    if episodes := get_episodes(source):
        return _find_in_part(episodes, name)
    if source.features:
        if (names := source.features.read_class_names(name)) is not None:
            return names
        labels = [key for key, each in source.features.by_name.items() if each.num_classes]
        raise SchemaError(describe_unknown("label", name, labels))
    found = _list_table_labels(source)
    if name not in found:
        raise SchemaError(describe_unknown("label", name, found))
    return found[name]


def _list_table_labels(source: Source) -> dict[str, list[str]]:
    if isinstance(source.config, ImageConfig):
        classes = source.config.format.labels.classes
        return {"label": list(classes)} if classes else {}
    reader = source.whole_reader
    file = next((file for file in source.catalog.files if file.size), None)
    if file is None or not isinstance(reader, TableReader):
        return {}
    with suppress(KeyError, TypeError, ValueError, AttributeError, RecursionError):
        stated = json.loads(reader.format.schema(file).metadata[b"huggingface"])
        return _list_hugging_face_labels(stated["info"]["features"], "")
    return {}


def _list_hugging_face_labels(feature: Any, name: str) -> dict[str, list[str]]:
    """Returns the labels at and below a feature, by their dotted names."""
    if isinstance(feature, list):
        return _list_hugging_face_labels(feature[0], name)
    if feature.get("_type") == "ClassLabel":
        return {name: list(feature.get("names") or map(str, range(feature["num_classes"])))}
    if isinstance(feature.get("_type"), str):
        return _list_hugging_face_labels(feature["feature"], name) if "feature" in feature else {}
    labels: dict[str, list[str]] = {}
    for key, child in feature.items():
        labels |= _list_hugging_face_labels(child, f"{name}.{key}" if name else key)
    return labels
