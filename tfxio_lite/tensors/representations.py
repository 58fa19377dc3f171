"""Decides which tensors a source has.

Those that the user chose always hold. The columns that they do not read get theirs from a TFMD
schema (`from_tfmd`), from a table's types (`from_arrow`), or from the format (`from_stated`).
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import accumulate

import pyarrow as pa
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.encoding.columns import (
    VECTOR_SIZE,
    Path,
    find_leaves,
    get_full_shape,
    strip_list_types,
)
from tfxio_lite.errors import SchemaError, describe_unknown, quote
from tfxio_lite.tensors.builders import dense, ragged, sparse
from tfxio_lite.tensors.column import holds_vectors
from tfxio_lite.tensors.description import Description
from tfxio_lite.tensors.paths import resolve_dotted_names
from tfxio_lite.tensors.proto_form import (
    Representation,
    describe,
    get_column_paths,
    to_representation,
)

TensorRepresentations = dict[str, schema_pb2.TensorRepresentation]

_LIVE_STAGES = (schema_pb2.UNKNOWN_STAGE, schema_pb2.BETA, schema_pb2.PRODUCTION)
_MASK_FIELDS = ("paths", "shape", "keep", "decode", "side", "max_length")
_MOST_DENSE_VECTOR = 2**14  # longer ones are hashed or one-hot features, and nearly all zeros


def from_tfmd(
    schema: schema_pb2.Schema,
    chosen: Mapping[str, Representation],
    group: str = "",
    *,
    columns: Collection[str] | None = None,
) -> TensorRepresentations:
    """Returns the chosen tensors, those of a group, and inferred ones for the other features.

    Args:
        columns: The only features that are read. The schema's tensors of others are left out.
    """
    own = expand_masks(get_group(schema, group))
    stated = resolve_dotted_names({**own, **chosen}, schema)
    used = _collect_paths(stated.values())
    inferred: list[tuple[str, Representation]] = []
    for feature in schema.sparse_feature:
        if is_live(feature) and feature.name not in stated:
            tensor = _infer_sparse_tensor(feature, schema)
            if used.isdisjoint(get_column_paths(tensor)):
                inferred.append((feature.name, tensor))
    used |= _collect_paths(tensor for _, tensor in inferred)
    for path, feature in _find_live_leaves(schema.feature, ()):
        if _is_left_to_infer(path, used, stated):
            inferred.append((".".join(path), _infer_tensor(path, feature, schema)))
    return {
        name: tensor
        for name, tensor in {**_index_by_name(inferred), **stated}.items()
        if columns is None or name in chosen or _reads_only(tensor, columns)
    }


def from_arrow(schema: pa.Schema, chosen: Mapping[str, Representation]) -> TensorRepresentations:
    """Returns the chosen tensors, and inferred ones for a table's other columns."""
    chosen = resolve_dotted_names(chosen, schema)
    used = _collect_paths(chosen.values())
    inferred = []
    for name, size in _find_vector_sizes(schema):
        if name not in chosen and all(path[0] != name for path in used):
            is_short = size <= _MOST_DENSE_VECTOR
            inferred.append((name, dense(name, [size]) if is_short else sparse(name, shape=[size])))
            used.add((name,))
    for path, field in find_leaves(schema):
        has_type = strip_list_types(field.type)[0] != pa.null()
        if not (has_type and _is_left_to_infer(path, used, chosen)):
            continue
        shape = get_full_shape(field) if len(path) == 1 else None
        tensor = ragged(path) if shape is None else dense(field.name, shape or [1])
        inferred.append((".".join(path), tensor))
    return {**_index_by_name(inferred), **chosen}


def from_stated(
    stated: Mapping[str, Representation], chosen: Mapping[str, Representation], schema: pa.Schema
) -> TensorRepresentations:
    """Returns the chosen tensors, and those that a format states for its other columns."""
    chosen = resolve_dotted_names(chosen, schema)
    used = _collect_paths(chosen.values())
    kept = {name: each for name, each in stated.items() if used.isdisjoint(get_column_paths(each))}
    return {**kept, **chosen}


def list_added(
    column: pa.Field, columns: Mapping[str, pa.Field], find_taken: Callable[[], Collection[str]]
) -> list[str] | None:
    """Returns the tensors that a derived column adds, without a look at each other column.

    None means that it may also change or clash with others, so that all must be inferred again.

    Args:
        columns: Those that there are before it, by name.
        find_taken: Returns the names of the tensors that there are, and of their columns.
    """
    names = list(from_arrow([column], {}))
    if (replaced := columns.get(column.name)) is not None:
        return [] if list(from_arrow([replaced], {})) == names else None
    taken = find_taken()
    for name in column.name, *names:
        parents = accumulate(name.split("."), "{}.{}".format)  # "a", "a.b", "a.b.c"
        if name in taken or any(parent in columns for parent in parents):
            return None
    return names


def get_group(schema: schema_pb2.Schema | None, name: str) -> TensorRepresentations:
    """Returns one of a schema's groups of tensors. Only the default one, "", may be absent."""
    groups = {} if schema is None else schema.tensor_representation_group
    if name and name not in groups:
        raise SchemaError(describe_unknown("tensor_representation_group", name, sorted(groups)))
    return dict(sorted(groups[name].tensor_representation.items()) if name in groups else ())


def expand_masks(
    tensors: Mapping[str, Representation], earlier: Mapping[str, Representation] | None = None
) -> TensorRepresentations:
    """Returns the tensors with each `mask=` as a tensor of its own, after the padded one.

    A mask may not take the name of another of these, or of an `earlier` one that is not a mask.
    """
    expanded = {}
    for name, representation in tensors.items():
        expanded[name] = representation
        tensor = None if representation.WhichOneof("kind") else describe(representation)
        if tensor is None or tensor.mask is None:
            continue
        other = (earlier or {}).get(tensor.mask)
        replaces = other is not None and describe(other).kind != "mask"
        if replaces or tensor.mask in tensors or tensor.mask in expanded:
            raise _refuse_mask(tensor.mask)
        mask = Description("mask", **{field: getattr(tensor, field) for field in _MASK_FIELDS})
        expanded[name] = to_representation(tensor._replace(mask=None))
        expanded[tensor.mask] = to_representation(mask)
    return expanded


def match_default(representation: Representation, schema: pa.Schema | None) -> None:
    """Turns an integer default of a float column into a float, as tf.Transform needs."""
    tensor = representation.dense_tensor
    if schema is not None and tensor.default_value.HasField("int_value"):
        index = schema.get_field_index(tensor.column_name)
        if index >= 0 and pa.types.is_floating(strip_list_types(schema.field(index).type)[0]):
            tensor.default_value.float_value = tensor.default_value.int_value


def is_live(feature: schema_pb2.Feature | schema_pb2.SparseFeature) -> bool:
    """Returns whether a feature is in use: not deprecated, and in a stage that gives tensors."""
    return not feature.deprecated and feature.lifecycle_stage in _LIVE_STAGES


def _refuse_mask(name: str) -> SchemaError:
    return SchemaError(f"the mask {quote(name)} has the name of another tensor; choose another")


def _reads_only(tensor: Representation, columns: Collection[str]) -> bool:
    return all(path[0] in columns for path in get_column_paths(tensor))


def _find_vector_sizes(fields: Iterable[pa.Field]) -> Iterator[tuple[str, int]]:
    """Yields the columns of Spark's vectors whose size is known."""
    for field in fields:
        size = (field.metadata or {}).get(VECTOR_SIZE, b"")
        if size.isdigit() and holds_vectors(pa.schema([field]), (field.name,)):
            yield field.name, int(size)


def _is_left_to_infer(path: Path, used: set[Path], stated: Mapping[str, Representation]) -> bool:
    """Returns whether no stated tensor has a leaf's name, or uses it or a struct above it."""
    if path in used or any(path[:depth] in used for depth in range(1, len(path))):
        return False
    name = ".".join(path)
    if name in stated and describe(stated[name]).kind == "mask":
        raise _refuse_mask(name)
    return name not in stated


def _index_by_name(tensors: list[tuple[str, Representation]]) -> TensorRepresentations:
    by_name: TensorRepresentations = {}
    for name, tensor in tensors:
        if by_name.setdefault(name, tensor) is not tensor:
            raise SchemaError(
                f"two features would both give the tensor {quote(name)}; name one with WithTensors"
            )
    return by_name


def _collect_paths(tensors: Iterable[Representation]) -> set[Path]:
    return {path for tensor in tensors for path in get_column_paths(tensor)}


def _find_live_leaves(
    features: Iterable[schema_pb2.Feature], parent: Path
) -> Iterator[tuple[Path, schema_pb2.Feature]]:
    for feature in filter(is_live, features):
        if feature.type == schema_pb2.STRUCT:
            yield from _find_live_leaves(feature.struct_domain.feature, (*parent, feature.name))
        else:
            yield (*parent, feature.name), feature


def _infer_tensor(
    path: Path, feature: schema_pb2.Feature, schema: schema_pb2.Schema
) -> Representation:
    if len(path) > 1:
        return ragged(path)
    if not feature.HasField("shape"):
        is_nested = len(feature.value_counts.value_count) > 1
        as_ragged = is_nested or schema.represent_variable_length_as_ragged
        return ragged(path) if as_ragged else sparse(feature.name)
    shape = [dim.size for dim in feature.shape.dim]
    if feature.presence.min_fraction != 1:
        name = quote(feature.name)
        raise SchemaError(
            f"feature {name} has a shape but may be missing. Set presence.min_fraction to 1, or "
            "give a default: "
            f"io.WithTensors({{{name}: tfxio_lite.dense({name}, {shape}, default=...)}})"
        )
    return dense(feature.name, shape)


def _infer_sparse_tensor(
    feature: schema_pb2.SparseFeature, schema: schema_pb2.Schema
) -> Representation:
    by_name = {column.name: column for column in schema.feature}
    indices = [index.name for index in feature.index_feature]
    for name in (*indices, feature.value_feature.name):
        if name not in by_name:
            raise SchemaError(
                f"sparse_feature {quote(feature.name)}: "
                f"{describe_unknown('feature', name, by_name)}"
            )
    named_domains = {domain.name: domain for domain in schema.int_domain}
    domains = [
        named_domains.get(by_name[name].domain, by_name[name].int_domain) for name in indices
    ]
    shape = [domain.max + 1 if domain.HasField("max") else -1 for domain in domains]
    return sparse(feature.value_feature.name, indices, shape, already_sorted=feature.is_sorted)
