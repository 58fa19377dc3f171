"""Identities that are packed into one integer, as a TFDataset's checkpoint has room for no more.

Earlier releases saved a TorchDataset's in the same way. Their parts must stay as they are here.
"""

from collections.abc import Mapping
from typing import Any, TypeAlias

from tfxio_lite.hashing import digest
from tfxio_lite.options import ReadOptions
from tfxio_lite.scan.position import Progress
from tfxio_lite.scan.read import get_first_epoch
from tfxio_lite.scan.released_orders import Released

Identity: TypeAlias = dict[str, object]  # plain data; the keys name the parts in an error

_UNCHECKED = 1  # what version 1 of a TFDataset's checkpoint has in place of an identity
_PART_BITS = 6
_WHOLE_BITS = 26


def check_released(saved: int, progress: Progress, epoch: int) -> Released:
    """Returns the geometry of an earlier release's identity, or raises a ValueError."""
    read = progress.find_read()
    if not read.shares_steps:
        identity = _identify_shard(progress, read.options, get_first_epoch(read.options, epoch))
        if saved != _UNCHECKED:
            check_identity(saved, identity)
        return Released(pack_identity(identity))
    options = progress.states.describe_options(epoch)
    state = {"options": options, "data": progress.states.describe_released_data()}
    # The size of a Loader's buffer was None, unless the user had given one.
    for size in (read.options.shuffle_buffer_size, None) if read.options.shuffle else ():
        options["shuffle_buffer_size"] = size
        options["shuffle_buffer_bytes"] = read.options.shuffle_buffer_bytes
        if saved == pack_identity(_identify_loader(state, read.options)):
            break
    check_identity(saved, _identify_loader(state, read.options))
    return Released(saved, state)


def pack_released(geometry: Released, options: ReadOptions) -> int:
    """Returns the identity that an earlier release gave to a position in its geometry."""
    state = geometry.state
    return pack_identity(_identify_loader(state, options)) if state else geometry.identity


def _identify_shard(progress: Progress, options: ReadOptions, first_epoch: int) -> Identity:
    files, file_format, schema, tensors, clauses = progress.states.identity.find_released()
    cuts_by_rows = bool(options.drop_final_batch) and options.num_shards > 1
    shard = options.num_shards, options.shard_index, cuts_by_rows
    shuffle = options.shuffle_buffer_size, options.shuffle_buffer_bytes, first_epoch
    return {
        "the files": files,
        "the format, schema or tensors": (file_format, schema, tensors),
        "the filters, splits, derived columns or mix weights": clauses,
        "batch_size or start_batch": (options.batch_size, options.start_batch),
        "the shard (num_shards, shard_index, drop_final_batch, ranks or workers)": shard,
        "the shuffle (its buffer, or num_epochs)": shuffle if options.shuffle else None,
    }


def _identify_loader(state: Mapping[str, Any], options: ReadOptions) -> Identity:
    return {
        "the files, schema, tensors or filters": state["data"],
        "batch_size, drop_final_batch, num_epochs or the shuffle": state["options"],
        "the rank": (options.num_shards, options.shard_index),
    }


def pack_identity(identity: Identity) -> int:
    """Returns an int64 with a digest of the whole, and a few bits of each part to name it by."""
    packed = (1 << _WHOLE_BITS) | digest_to_bits(list(identity.values()), _WHOLE_BITS)
    for part in identity.values():
        packed = (packed << _PART_BITS) | digest_to_bits(part, _PART_BITS)
    return packed


def check_identity(saved: int, identity: Identity) -> None:
    """Raises a ValueError that says what differs, unless `saved` was packed from this identity."""
    if not (differences := saved ^ pack_identity(identity)):
        return
    names: list[str] = []
    for name in reversed(identity):
        differences, bits = divmod(differences, 2**_PART_BITS)
        if bits:
            names.insert(0, name)
    raise ValueError(
        "this checkpoint is of another read, so rows would repeat or be lost. What differs: "
        + ("; ".join(names) or "the data or the options")
    )


def digest_to_bits(description: object, bits: int) -> int:
    """Returns a number of up to 64 bits that stands for plain data, in any process."""
    return int(digest(description), 16) >> (64 - bits)
