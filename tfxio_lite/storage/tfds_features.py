"""Reads the features.json of TensorFlow Datasets, as a flat list of features.

The file is a tree of connectors. Today it is a protocol buffer in JSON, in which a connector has a
"pythonClassName". Older files have a "type" and a "content", which may be either form.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from tfxio_lite.errors import SchemaError, quote
from tfxio_lite.limits import Limits, describe_limit
from tfxio_lite.storage import tfds_layout
from tfxio_lite.storage.files import File, get_store, join_path, make_file, read_whole
from tfxio_lite.storage.listing import FileSet

Shape: TypeAlias = tuple[int | None, ...]
_Json: TypeAlias = Mapping[str, Any]

_FILE_NAME = "features.json"
_OWN_CLASS = re.compile(r"tensorflow_datasets\.core\.features\.\w+\.(\w+)")
_ABOUT = {"pythonclassname", "description", "valuerange"}  # all keys but that of the content
_DTYPE = re.compile(r"string|bool|u?int(8|16|32|64)|float(16|32|64)")


@dataclass(frozen=True)
class Feature:
    """A connector that has no other below it.

    Attributes:
        name: Its keys, joined with "/".
        label_file: The name of the file with its classes' names, which need not be there.
        lengths: Those of the sequences that it is in, outermost first.
        sequence: The name of the outermost of those.
        shape: That of one of its items.
        encoding: How an item is stored: "bytes", "zlib", "image", or "none" for a list of values.
        has_label_pixels: Whether it is an image whose values are classes.
        refusal: Why its tensor cannot be made, if it cannot.
    """

    name: str = ""
    label_file: str = ""
    lengths: Shape = ()
    sequence: str | None = None
    dtype: str = "string"
    shape: Shape = ()
    encoding: str = "none"
    is_optional: bool = False
    num_classes: int | None = None
    has_label_pixels: bool = False
    refusal: str | None = None


@dataclass(frozen=True)
class Features:
    """A features.json, and its features by name."""

    file: File
    by_name: Mapping[str, Feature]

    def read_class_names(self, name: str) -> list[str] | None:
        """Returns a label's names, or else its numbers as text. None if it is no label."""
        feature = self.by_name.get(name)
        if feature is None or feature.num_classes is None:
            return None
        if (labels := _find_beside(self.file, f"{feature.label_file}.labels.txt")) is None:
            return list(map(str, range(feature.num_classes)))
        lines = read_whole(labels).decode("utf-8-sig").split("\n")
        names = [line.strip() for line in lines if line.strip()]
        if feature.num_classes not in (0, len(names)):
            raise SchemaError(
                f"{labels.path} has {len(names)} names, but {_FILE_NAME} gives {quote(name)} "
                f"{feature.num_classes} classes"
            )
        return names


def read_features(found: FileSet, limits: Limits) -> Features | None:
    """Returns the features that lie beside some files, or None if these are not such a data set.

    Raises:
        SchemaError: If the file is damaged, or the files' folders do not all have the same.
    """
    listed = {file.path: file for file in found.listed if file.name == _FILE_NAME}
    results: list[Features | None] = []
    for folder, file in {os.path.dirname(file.path): file for file in found.files}.items():
        is_shard = tfds_layout.get_container(file) is not None
        described = listed.get(join_path(folder, _FILE_NAME))
        if described is None and is_shard:
            described = _find_beside(file, _FILE_NAME)
        results.append(_read(described, limits, is_sure=is_shard) if described else None)
    first = next(filter(None, results), None)
    if first and any(each is None or each.by_name != first.by_name for each in results):
        raise SchemaError(
            f"{first.file.path} does not describe all of these files; open each data set by "
            "itself and mix them, or pass a schema"
        )
    return first


def _find_beside(file: File, name: str) -> File | None:
    entry = get_store(file).stat(join_path(os.path.dirname(file.path), name))
    return entry and make_file(entry, get_store(file))


def _read(file: File, limits: Limits, *, is_sure: bool) -> Features | None:
    """Unless it `is_sure`, a file that is no tree of connectors is some other program's."""
    try:
        tree = json.loads(read_whole(file))
        is_sure = is_sure or "tensorflow_datasets" in _open_connector(tree)[0]
        features = list(_list_features(tree, Feature(), limits)) if is_sure else None
    except SchemaError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        if not is_sure:
            return None
        raise SchemaError(
            f"{file.path} cannot be read ({type(error).__name__}: {error}); fetch it again, or "
            "pass a schema"
        ) from None
    return Features(file, {each.name: each for each in features}) if features else None


def _open_connector(node: _Json) -> tuple[str, _Json, bool]:
    """Returns a connector's class, its content, and whether that is a protocol buffer."""
    if "type" in node:
        content = node["content"]
        content = json.loads(content) if isinstance(content, str) else content
        return node["type"], content, bool(node.get("proto_cls"))
    fields = _fold_keys(node)
    (kind,) = fields.keys() - _ABOUT
    if kind == "jsonfeature":
        return fields["pythonclassname"], json.loads(fields[kind]["json"]), False
    return fields["pythonclassname"], fields[kind], True


def _fold_keys(fields: _Json) -> dict[str, Any]:
    """Makes "numClasses" and "num_classes" one key."""
    return {key.replace("_", "").lower(): value for key, value in fields.items()}


def _list_features(node: _Json, above: Feature, limits: Limits) -> Iterator[Feature]:
    """`above` has the name and the sequences of the place where the connector is."""
    if len(above.lengths) + above.name.count("/") > limits.max_depth:
        raise SchemaError(f"{_FILE_NAME} is nested past {describe_limit(limits, 'max_depth')}")
    class_name, content, is_proto = _open_connector(node)
    kind = own[1] if (own := _OWN_CLASS.fullmatch(class_name)) else None
    fields = _fold_keys(content)
    if kind == "FeaturesDict":
        children = content.get("features", {}) if is_proto else content
        for key in sorted(children):
            yield from _list_features(children[key], _enter_key(above, key), limits)
    elif kind in ("Sequence", "Dataset"):
        inside = _enter_sequence(above, _to_size(fields.get("length")) or None)
        yield from _list_features(fields["feature"], inside, limits)
    elif kind == "Translation":
        yield from (_enter_key(above, language) for language in sorted(fields["languages"]))
    elif kind == "TranslationVariableLanguages":
        inside = _enter_sequence(above, None)
        yield from (_enter_key(inside, key) for key in ("language", "translation"))
    else:
        unknown = replace(above, refusal=f"its connector is {class_name}, which is not known")
        yield _make_feature(kind, fields, above) or unknown


def _enter_key(above: Feature, key: str) -> Feature:
    name = f"{above.name}/{key}" if above.name else key
    label_file = "-".join(filter(None, [above.label_file, key.replace("/", ".")]))
    return replace(above, name=name, label_file=label_file)


def _enter_sequence(above: Feature, length: int | None) -> Feature:
    sequence = above.name if above.sequence is None else above.sequence
    return replace(above, lengths=(*above.lengths, length), sequence=sequence)


def _make_feature(kind: str | None, fields: _Json, above: Feature) -> Feature | None:
    """Returns None for a connector that is not known."""
    if kind == "Text":
        has_ids = fields.get("useencoder")
        return replace(above, dtype="int64", shape=(None,)) if has_ids else above
    if kind == "ClassLabel":
        return replace(above, dtype="int64", num_classes=int(fields.get("numclasses") or 0))
    if kind == "BBoxFeature":
        return replace(above, dtype="float32", shape=(4,))
    if kind in ("Image", "LabeledImage", "Video"):
        shape = _to_shape(fields.get("shape"))
        if kind == "Video":
            above, shape = _enter_sequence(above, shape[0] if shape else None), shape[1:]
        count = _fold_keys(fields.get("label", {})).get("numclasses", 0)
        return replace(
            above,
            dtype=fields.get("dtype") or "uint8",
            shape=shape or (None, None, 3),
            encoding="image",
            has_label_pixels=kind == "LabeledImage" or bool(fields.get("usecolormap")),
            num_classes=int(count) if kind == "LabeledImage" else None,
        )
    if kind in ("Tensor", "Scalar", "Audio"):
        return _make_tensor(fields, above)
    return None


def _make_tensor(fields: _Json, above: Feature) -> Feature:
    dtype, encoding = fields["dtype"], (fields.get("encoding") or "none").lower()
    if dtype in ("object", "str", "bytes"):
        dtype = "string"
    if fields.get("lazydecode"):
        return replace(above, refusal="it is stored as an audio file, which is not decoded")
    if not _DTYPE.fullmatch(dtype) or encoding not in ("none", "bytes", "zlib"):
        return replace(above, refusal=f"its dtype is {dtype}, and its encoding {encoding}")
    shape, is_optional = _to_shape(fields.get("shape")), bool(fields.get("optional"))
    return replace(above, dtype=dtype, shape=shape, encoding=encoding, is_optional=is_optional)


def _to_shape(stated: _Json | Sequence[Any] | None) -> Shape:
    sizes = stated.get("dimensions", ()) if isinstance(stated, Mapping) else stated or ()
    return tuple(map(_to_size, sizes))


def _to_size(stated: Any) -> int | None:
    return None if stated is None or int(stated) < 0 else int(stated)
