"""The plain form of a TensorRepresentation."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

from tfxio_lite.encoding.columns import Path
from tfxio_lite.errors import SchemaError, quote
from tfxio_lite.tensors.ops.op import FittedOp, Op

Default: TypeAlias = int | float | bytes
Frames: TypeAlias = tuple[int | None, ...]


class Description(NamedTuple):
    """How one tensor is made from columns.

    Values are decoded or hashed, go through the ops, are cast, and then laid out. For all kinds but
    ragged, the lists of structs on a path add no dimension, unless a padded tensor has a length for
    them.

    Attributes:
        kind: A mask is true where the padded tensor with its settings holds a value. "values" is
            for fitting: all values of a column that are not null, in one dimension. So is
            "pixel_counts": how often each value is in the images of a batch. A "refused" tensor
            cannot be made, for its `reason`.
        paths: The values' column, and then those of any indices or row lengths.
        shape: Without the batch. Dense: the shape. Padded and mask: a length for each level of
            lists, where None is the longest list that is kept, and () is None for every level;
            further lengths divide the innermost lists. Sparse: a size for each index column, where
            -1 is not known; or else (None,) or (n,) for values packed to the left, and () for a
            tensor of shape `[batch]`. Ragged: (). Image: its height and width, or () for as stored.
        default: What a dense tensor's null rows hold, as one value or one for each of the shape's,
            or the padding. `Conversion` says how it is converted.
        keep: Which end of a long list stays, at every level.
        mask: The name of a mask that `expand_masks` has yet to add.
        already_sorted: Whether a sparse tensor's indices need no sorting.
        partitions: Of a ragged tensor, outermost first: a uniform row length, or None for the next
            of the paths.
        row_splits_dtype: Of a ragged tensor, if it was stated; the default is int64.
        dtype: NumPy's name of the type to cast to. Any value but 0 is a true bool. NaN, fractions
            and values out of range do not fit an integer type, nor does a float type take a finite
            value that would become infinite.
        decode: NumPy's name of the little-endian items that the bytes hold.
        hash_buckets: Values become the Fingerprint64 of their text modulo this, as int64. For a
            cross, this is the number of its ids.
        side: Where the padding goes, at every level.
        max_length: The bound on each length that is None.
        ops: What changes each value, in order.
        members: The tensors that a stack joins, or that any other kind crosses, in place of paths.
        sequence: Ragged tensors with the same name here must have equally long rows.
        num_joined: How many of a ragged tensor's outermost structs are one for each row, and so
            add no dimension.
        is_regular: Whether each row of a ragged tensor is an array, of a shape of its own.
        crop: This and the rest are an image's; see `image`.
        frames: The dimensions of a row's images, with None for a ragged one. None is one image,
            unless the source knows of more.
        keeps_size: Whether an image must be stored in the size of `shape`, and so is not resized.
        pixel_type: The dtype of pixels that are given as they are stored, and take no ops.
        has_label_pixels: Whether those are classes, which resizing must not blend.
    """

    kind: Literal[
        "dense",
        "sparse",
        "ragged",
        "padded",
        "mask",
        "stack",
        "values",
        "image",
        "pixel_counts",
        "refused",
    ]
    paths: tuple[Path, ...]
    shape: tuple[int | None, ...] = ()
    default: Default | tuple[Default, ...] | None = None
    keep: Literal["first", "last"] = "first"
    mask: str | None = None
    already_sorted: bool = False
    partitions: tuple[int | None, ...] = ()
    row_splits_dtype: str | None = None
    dtype: str | None = None
    decode: str | None = None
    hash_buckets: int | None = None
    side: Literal["right", "left"] = "right"
    max_length: int | None = None
    ops: tuple[Op, ...] = ()
    members: tuple["Description", ...] = ()
    reason: str | None = None
    sequence: str | None = None
    num_joined: int = 0
    is_regular: bool = False
    crop: Literal["center", "random"] | None = None
    flip: bool = False
    channels: int = 3
    channels_first: bool = False
    frames: Frames | None = None
    view: int = 0
    keeps_size: bool = False
    pixel_type: str | None = None
    has_label_pixels: bool = False

    @property
    def is_random(self) -> bool:
        return self.flip or self.crop == "random"

    def list_all(self) -> Iterator["Description"]:
        """Yields this tensor, and its members at every level."""
        yield self
        for member in self.members:
            yield from member.list_all()

    def list_paths(self) -> list[Path]:
        """Returns the columns of this tensor and of its members."""
        return [path for each in self.list_all() for path in each.paths]

    @property
    def computes_float64(self) -> bool:
        """Whether the ops keep float64. Before buckets they never do, as last bits would count."""
        return self.dtype == "float64" and all(op.name != "bucketize" for op in self.ops)

    def find_open_op(self) -> Op | None:
        """Returns an op of this tensor, or of a member, that `Fit` has yet to fill in."""
        ops = (op for each in self.list_all() for op in each.ops)
        return next((op for op in ops if isinstance(op, FittedOp) and op.is_open), None)

    def require_fitted(self, name: str) -> None:
        """Raises a SchemaError if an op is open."""
        if op := self.find_open_op():
            raise SchemaError(
                f"tensor {quote(name)} has a {op.name} that is not fitted. Use the source that "
                "io.Fit() returns for the training rows, and give other sources its tensors: "
                "WithTensors(fitted.TensorRepresentations())"
            )
