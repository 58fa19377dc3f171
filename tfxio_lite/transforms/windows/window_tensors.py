"""Turns the tensors of episodes into those of their windows."""

from collections.abc import Mapping

from tfxio_lite.encoding.columns import Path
from tfxio_lite.tensors.description import Description
from tfxio_lite.transforms.windows.episode_columns import Shape, get_inner_shape
from tfxio_lite.transforms.windows.step_columns import Leaf


def fit_to_windows(tensor: Description, leaves: Mapping[Path, Leaf]) -> Description:
    """Returns a tensor with a leading dimension of its window's size, dense if it can be."""
    if tensor.members:  # of a stack or a cross, whose ragged ones must stay so
        members = [
            member if member.kind in ("ragged", "sparse") else fit_to_windows(member, leaves)
            for member in tensor.members
        ]
        return tensor._replace(members=tuple(members))
    if (leaf := _find_leaf(tensor, leaves)) is None:
        return tensor
    tensor = tensor._replace(sequence=None)
    if tensor.kind == "image":
        return tensor._replace(frames=None)  # which the windows' columns now state
    if tensor.kind in ("dense", "padded", "mask"):
        return tensor._replace(shape=(leaf.size, *tensor.shape[1:])) if tensor.shape else tensor
    if (step_shape := _choose_step_shape(tensor, leaf)) is None:
        return tensor._replace(num_joined=leaf.num_holders if tensor.kind == "ragged" else 0)
    shape = (leaf.size, *step_shape)
    return tensor._replace(kind="dense", shape=shape, partitions=(), row_splits_dtype=None)


def _find_leaf(tensor: Description, leaves: Mapping[Path, Leaf]) -> Leaf | None:
    """An image's path may end above its leaf, at Hugging Face's struct."""
    own = tensor.paths[0] if tensor.paths else None
    return next((leaf for path, leaf in leaves.items() if own and path[: len(own)] == own), None)


def _choose_step_shape(tensor: Description, leaf: Leaf) -> Shape | None:
    """Returns the shape of a step of a ragged or sparse tensor, or None if it may vary."""
    if len(tensor.paths) > 1:
        return None
    if tensor.decode is not None:
        return (get_inner_shape(tensor) or ()) if leaf.is_flat else None
    return None if tensor.partitions and not leaf.is_flat else leaf.step_shape
