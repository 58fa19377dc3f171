"""What the tensors of episodes say of a step's shape, and the tensors that their windows get."""

from collections.abc import Iterable, Mapping

from tfxio_lite.encoding.columns import Path
from tfxio_lite.tensors.description import Description
from tfxio_lite.transforms.windows.step_columns import Leaf, Shape


def find_flat_shapes(tensors: Iterable[Description]) -> dict[Path, Shape]:
    """Returns the shape of a step in columns of flat lists, by the first tensor that has one."""
    shapes: dict[Path, Shape] = {}
    for tensor in (each for top in tensors for each in top.list_all() if len(each.paths) == 1):
        if (inner := _get_inner_shape(tensor)) is not None:
            # Raw bytes and images are one string for each step.
            shapes.setdefault(tensor.paths[0], () if tensor.decode else inner)
    return shapes


def _get_inner_shape(tensor: Description) -> Shape | None:
    """Returns a row's shape without its first dimension, unless some of that is unknown."""
    if tensor.kind == "image":
        return ()
    inner = tensor.partitions if tensor.kind == "ragged" else tensor.shape[1:]
    sizes = tuple(size for size in inner if size is not None)
    return sizes if len(sizes) == len(inner) and tensor.kind != "sparse" else None


def fit_to_windows(
    tensor: Description, leaves: Mapping[Path, Leaf], is_flat: Mapping[Path, bool]
) -> Description:
    """Returns a tensor with a leading dimension of its window's size, dense if it can be.

    Args:
        is_flat: For each of the leaves, whether it has just one level of lists.
    """
    if tensor.members:
        members = (
            m if m.kind in ("ragged", "sparse") else fit_to_windows(m, leaves, is_flat)
            for m in tensor.members
        )
        return tensor._replace(members=tuple(members))
    below = [
        path for path in leaves if tensor.paths and path[: len(tensor.paths[0])] == tensor.paths[0]
    ]
    if not below:
        return tensor
    size, step_shape = leaves[below[0]]
    tensor = tensor._replace(sequence=None)
    if tensor.kind == "image":
        return tensor._replace(frames=None)  # which the windows' columns now state
    if tensor.kind in ("dense", "padded", "mask"):
        return tensor._replace(shape=(size, *tensor.shape[1:])) if tensor.shape else tensor
    if len(tensor.paths) > 1 or step_shape is None or tensor.kind == "refused":
        return tensor
    if tensor.decode is not None or (tensor.partitions and not is_flat[below[0]]):
        if not is_flat[below[0]]:
            return tensor
        step_shape = _get_inner_shape(tensor) or ()
    shape = (size, *step_shape)
    return tensor._replace(kind="dense", shape=shape, partitions=(), row_splits_dtype=None)
