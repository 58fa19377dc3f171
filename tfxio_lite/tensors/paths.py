"""Finds the columns that dotted names, such as "image.bytes", stand for."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

import pyarrow as pa
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.encoding.columns import Path, strip_list_types
from tfxio_lite.tensors.description import Description
from tfxio_lite.tensors.proto_form import (
    Representation,
    describe,
    get_column_paths,
    to_representation,
)

_Tree: TypeAlias = dict[str, "_Tree"]  # each name, and the fields below it


def resolve_dotted_names(
    tensors: Mapping[str, Representation], schema: Iterable[pa.Field] | schema_pb2.Schema
) -> dict[str, Representation]:
    """Returns the tensors with paths in place of dotted names, unless a column has such a name."""
    resolved = dict(tensors)
    tree = None  # listed only if a name has a dot, as a schema may have thousands of columns
    for name, representation in tensors.items():
        paths = get_column_paths(representation)
        if not any(len(path) == 1 and "." in path[0] for path in paths):
            continue
        if tree is None and isinstance(schema, schema_pb2.Schema):
            tree = _list_features(schema.feature)
        elif tree is None:
            tree = _list_fields(schema)
        if any(len(path) == 1 and _split_name(path[0], tree) != path for path in paths):
            resolved[name] = to_representation(_resolve(describe(representation), tree))
    return resolved


def _resolve(tensor: Description, tree: _Tree) -> Description:
    found = [_split_name(path[0], tree) if len(path) == 1 else path for path in tensor.paths]
    if tensor.kind == "ragged":  # whose row lengths lie beside its values
        found[1:] = [(*found[0][:-1], path[-1]) for path in found[1:]]
    members = tuple(_resolve(member, tree) for member in tensor.members)
    return tensor._replace(paths=tuple(found), members=members)


def _split_name(name: str, tree: _Tree) -> Path:
    """Returns the path of a dotted name.

    An unknown name is split as far as it matches, so that its error lists the struct's fields.
    """
    if name not in tree:
        for parent in sorted(tree, key=len, reverse=True):
            if tree[parent] and name.startswith(f"{parent}."):
                return (parent, *_split_name(name.removeprefix(f"{parent}."), tree[parent]))
    return (name,)


def _list_fields(fields: Iterable[pa.Field]) -> _Tree:
    items = {field.name: strip_list_types(field.type)[0] for field in fields}
    return {n: _list_fields(t) if pa.types.is_struct(t) else {} for n, t in items.items()}


def _list_features(features: Iterable[schema_pb2.Feature]) -> _Tree:
    return {feature.name: _list_features(feature.struct_domain.feature) for feature in features}
