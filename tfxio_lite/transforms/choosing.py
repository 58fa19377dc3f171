"""`WithTensors`: gives a source a user's tensors, and checks them against its columns."""

from collections.abc import Collection, Mapping

from tfxio_lite.sources.source import Source, require_schema
from tfxio_lite.tensors.compiling import compile_tensor
from tfxio_lite.tensors.paths import resolve_dotted_names
from tfxio_lite.tensors.proto_form import Representation, check_representations, describe
from tfxio_lite.tensors.representations import expand_masks, from_arrow, get_group
from tfxio_lite.transforms.damage import skip_bad_images


def choose_tensors(source: Source, tensors: Mapping[str, Representation]) -> Source:
    """Returns the source with these tensors, in place of those of their columns."""
    check_representations(tensors)
    source = source.with_tensors(tensors)
    _check_chosen(source, tensors, source.chosen_tensors)
    return skip_bad_images(source)


def choose_group(source: Source, group: str) -> Source:
    """Returns the source with one of its schema's groups of tensors."""
    source = source.map_parts(lambda part: part.with_group(group))
    tensors = expand_masks(get_group(source.schema, group))
    _check_chosen(source, tensors, tensors)
    return skip_bad_images(source)


def _check_chosen(
    source: Source, names: Collection[str], chosen: Mapping[str, Representation]
) -> None:
    """Raises a SchemaError if a newly chosen tensor cannot be made, or a mask has a column's name.

    Tensors that TFMD can express are left to their first use, as those of a schema are. Checking
    opens the files, which a Beam pipeline may be able to do only once it has its options.

    Args:
        names: The names of the new tensors.
        chosen: All chosen tensors, with their masks expanded.
    """
    new = {name: chosen[name] for name in names if chosen[name].WhichOneof("kind") is None}
    if not new:
        return
    schema = require_schema(source.project(None).batch_schema)
    for name, tensor in resolve_dotted_names(new, schema).items():
        compile_tensor(name, describe(tensor), schema, source.limits)
    if any(describe(tensor).kind == "mask" for tensor in chosen.values()):
        from_arrow(schema, chosen)  # which refuses a mask in place of an inferred tensor
