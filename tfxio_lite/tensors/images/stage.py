"""Replaces an image tensor's bytes in a packet with its pixels."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from tfxio_lite._native import _core
from tfxio_lite.encoding.columns import Int64s, find_row
from tfxio_lite.errors import DataError, SchemaError
from tfxio_lite.limits import Limits, describe_limit
from tfxio_lite.pool import share_work
from tfxio_lite.tensors.column import TensorColumn
from tfxio_lite.tensors.conversion import Conversion
from tfxio_lite.tensors.description import Description
from tfxio_lite.tensors.images.crops import choose_crop
from tfxio_lite.tensors.ops.op import FittedOp
from tfxio_lite.tensors.ops.scaling import NUM_LEVELS, Normalize
from tfxio_lite.tensors.packets import insert_numbers
from tfxio_lite.tensors.values import Spec

_GROUP_BYTES = 2**20  # of the pixels that are decoded together


class ImageStage:
    """Makes one image tensor of a ragged tensor of its bytes. Threads may share it.

    Attributes:
        table: What the ops and the cast make of each value, as `[channels, 256]`.
        spec: The tensor's. For fitting it is float64 `[2, channels, 256]` with no batch dimension:
            the table, and how often each value came.

    Raises:
        SchemaError: If the column or an op does not suit an image.
    """

    def __init__(self, tensor: Description, column: TensorColumn, limits: Limits) -> None:
        from tfxio_lite.tensors.images import as_stored  # these need the extra
        from tfxio_lite.tensors.images.encoded_image import EncodedImage

        column.require_text("image")
        self._size = (tensor.shape[0] or 0, tensor.shape[1] or 0) if tensor.shape else None
        if self._size and self._size[0] * self._size[1] > limits.max_pixels:
            raise column.refuse(
                f"would have more pixels than {describe_limit(limits, 'max_pixels')}"
            )
        self._open: Callable[[bytes], EncodedImage] = lambda data: EncodedImage(data, limits)
        self._as_stored = as_stored
        self._tensor = tensor
        self._column = column
        self.table = np.stack([_convert_levels(tensor, column, c) for c in range(tensor.channels)])
        self._keeps_values = self.table.dtype == np.uint8 and not tensor.ops
        self.spec = self._make_spec()

    def _make_spec(self) -> Spec:
        tensor, column = self._tensor, self._column
        dtype = self.table.dtype
        if tensor.pixel_type:
            dtype = np.dtype(tensor.dtype or tensor.pixel_type)
            if tensor.ops or not np.can_cast(tensor.pixel_type, dtype):
                raise column.refuse(
                    f"holds depths or labels of {tensor.pixel_type}, which take no ops, and only a "
                    "dtype that holds all such values; use Map to change them"
                )
            if tensor.kind == "pixel_counts":
                raise column.refuse("holds depths or labels, which Fit does not count")
        if tensor.kind == "pixel_counts":
            return Spec("dense", np.dtype(np.float64), self.table.shape)
        shape = self._arrange(*(tensor.shape or (None, None)))
        frames = tensor.frames or ()
        if None in frames:
            rank = column.depth if len(frames) == column.depth else 1
            return Spec("ragged", dtype, (*[None] * rank, *shape), rank)
        return Spec("dense", dtype, (*frames, *shape))

    def _arrange(self, height: Any, width: Any) -> tuple[Any, ...]:
        channels = self._tensor.channels
        return (
            (channels, height, width) if self._tensor.channels_first else (height, width, channels)
        )

    def run(self, packet: _core.Packet, at: int, seeds: list[int] | None) -> None:
        """Changes the packet's parts from the index `at` on, where this tensor's begin.

        Args:
            seeds: One for each record, or None for no randomness.
        """
        encoded, *levels = (packet.get_array(at + n) for n in range(1 + self._column.depth))
        splits = levels[0]  # which become those of the images, by row
        for level in levels[1:]:
            splits = level[splits]
        packet.erase(at, 1 + self._column.depth)
        if self._tensor.kind == "pixel_counts":
            counted = insert_numbers(packet, at, self.spec.dtype, (2, *self.table.shape))
            counted[:] = self.table, self._count_levels(encoded, splits)
            return
        self._check_frames(np.diff(splits))
        size = self._size or self._find_first_size(encoded, splits)
        shape = self._arrange(*size)
        if self.spec.kind == "ragged":
            for level in reversed(levels if self.spec.ragged_rank > 1 else [splits]):
                insert_numbers(packet, at, level.dtype, level.shape)[:] = level
        outer = (len(splits) - 1, *self.spec.shape[:-3]) if self.spec.kind == "dense" else None
        batch = insert_numbers(packet, at, self.spec.dtype, (*(outer or [len(encoded)]), *shape))
        self._place_all(encoded, splits, size, seeds, batch.reshape(len(encoded), *shape))

    def _place_all(
        self,
        encoded: np.ndarray[Any, Any],
        splits: Int64s,
        size: tuple[int, int],
        seeds: list[int] | None,
        images: np.ndarray[Any, Any],
    ) -> None:
        """Decodes each image into its place in `images`, with the help of idle threads."""
        rows = np.repeat(np.arange(len(splits) - 1), np.diff(splits)).tolist()

        def place(index: int) -> None:
            seed = seeds[rows[index] % len(seeds)] if seeds else None
            with self._errors_name_row(index, splits):
                self._place(encoded[index], size, seed, images[index])

        def place_group(start: int) -> None:
            group = slice(start, start + group_size)
            if not self._as_stored.decode_together(encoded[group].tolist(), images[group]):
                for index in range(len(encoded))[group]:
                    place(index)

        if self._tensor.keeps_size and not self._tensor.pixel_type:
            group_size = max(_GROUP_BYTES // math.prod(images.shape[1:]), 1)
            share_work(place_group, range(0, len(encoded), group_size))
        else:
            share_work(place, range(len(encoded)))

    def _check_frames(self, counts: Int64s) -> None:
        if self.spec.kind == "ragged":
            return
        wanted = math.prod(size or 1 for size in self._tensor.frames or ())
        if not len(rows := np.flatnonzero(counts != wanted)):
            return
        row = int(rows[0])
        reason = f'has {counts[row]} images, not {wanted}; for any number, pass frames="ragged"'
        if not counts[row]:
            reason = (
                "is missing, or holds no bytes. If the row has its image in another column, or "
                "only a path, derive the bytes with WithColumns; to leave it out, use Filter"
            )
        raise self._column.refuse_row(row, reason)

    def _find_first_size(self, encoded: np.ndarray[Any, Any], splits: Int64s) -> tuple[int, int]:
        if not len(encoded):
            return 0, 0
        with self._errors_name_row(0, splits):
            first = self._open(encoded[0])
        return first.height, first.width

    def _place(self, data: bytes, size: tuple[int, int], seed: int | None, out: Any) -> None:
        tensor, image = self._tensor, self._open(data)
        if not tensor.shape and (image.height, image.width) != size:
            raise DataError(
                f"is {image.height} x {image.width}, but the first image of its batch is "
                f"{size[0]} x {size[1]}; give the tensor a size, as image(column, (height, width))"
            )
        if tensor.keeps_size and (image.height, image.width) != size:
            raise DataError(
                f"is {image.height} x {image.width}, but features.json says {size[0]} x {size[1]}; "
                "to resize it, choose image(column, (height, width)) with WithTensors"
            )
        box, is_flipped = choose_crop(tensor, image.height, image.width, seed)
        if tensor.keeps_size or tensor.pixel_type:
            stored = self._as_stored.decode_as_stored(image, tensor.channels, tensor.pixel_type)
            pixels = self._as_stored.resize_as_stored(
                stored, box, size, blends=not tensor.has_label_pixels
            )
            pixels = pixels[:, ::-1] if is_flipped else pixels
            out[...] = np.moveaxis(pixels, 2, 0) if tensor.channels_first else pixels
            return
        _core.place_pixels(
            image.resize(box, *size, tensor.channels),
            (*size, tensor.channels),
            is_flipped,
            tensor.channels_first,
            None if self._keeps_values else self.table.view(np.uint8).reshape(-1),
            out.reshape(-1).view(np.uint8),
        )

    def _count_levels(self, encoded: np.ndarray[Any, Any], splits: Int64s) -> Int64s:
        tensor = self._tensor
        counts = np.zeros(self.table.shape, np.int64)
        for index, data in enumerate(encoded):
            with self._errors_name_row(index, splits):
                image = self._open(data)
                size: tuple[int, int] = self._size or (image.height, image.width)
                box, _ = choose_crop(tensor, image.height, image.width, None)
                pixels = np.frombuffer(image.resize(box, *size, tensor.channels), np.uint8)
            for channel in range(tensor.channels):
                counts[channel] += np.bincount(
                    pixels[channel :: tensor.channels], minlength=NUM_LEVELS
                )
        return counts

    @contextmanager
    def _errors_name_row(self, index: int, splits: Int64s) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            raise self._column.refuse_row(find_row(index, [splits]), error.reason) from None


def _convert_levels(
    tensor: Description, column: TensorColumn, channel: int
) -> np.ndarray[Any, Any]:
    """Returns what the tensor holds for each value of one channel."""
    ops = []
    for op in tensor.ops:
        if isinstance(op, Normalize):
            op = replace(
                op, mean=_pick(op.mean, tensor, channel), std=_pick(op.std, tensor, channel)
            )
        elif isinstance(op, FittedOp) and op.is_open:
            raise column.refuse(f"holds images, for which Fit fills in normalize, not {op.name}")
        ops.append(op)
    conversion = Conversion(tensor._replace(ops=tuple(ops)), column, np.dtype(np.uint8))
    try:
        return conversion.convert_defaults(range(NUM_LEVELS))
    except SchemaError:
        raise column.refuse(f"gives pixels that do not all fit {conversion.dtype}") from None


def _pick(figure: Any, tensor: Description, channel: int) -> Any:
    if not isinstance(figure, tuple):
        return figure
    if len(figure) != tensor.channels:
        raise SchemaError(f"normalize has {len(figure)} figures for {tensor.channels} channels")
    return figure[channel]
