"""Checks tensors as soon as they are chosen, so that a mistake fails at the call that made it."""

from collections.abc import Callable, Collection, Mapping

import pyarrow as pa

from tfxio_lite.limits import Limits
from tfxio_lite.tensors.compiling import compile_tensor
from tfxio_lite.tensors.paths import resolve_dotted_names
from tfxio_lite.tensors.proto_form import Representation, describe
from tfxio_lite.tensors.representations import from_arrow


def check_chosen(
    names: Collection[str],
    chosen: Mapping[str, Representation],
    get_schema: Callable[[], pa.Schema],
    limits: Limits,
) -> None:
    """Raises a SchemaError if a newly chosen tensor cannot be made, or a mask has a column's name.

    Tensors that TFMD can express are checked only on first use, because programs rely on choosing
    those without reading a file.

    Args:
        names: The names of the new tensors.
        chosen: All chosen tensors, with their masks expanded.
        get_schema: Returns the source's schema, before any projection.
        limits: The source's size limits.
    """
    new = {name: chosen[name] for name in names if chosen[name].WhichOneof("kind") is None}
    if not new:
        return
    schema = get_schema()
    for name, tensor in resolve_dotted_names(new, schema).items():
        compile_tensor(name, describe(tensor), schema, limits)
    if any(describe(tensor).kind == "mask" for tensor in chosen.values()):
        from_arrow(schema, chosen)  # which refuses a mask in place of an inferred tensor
