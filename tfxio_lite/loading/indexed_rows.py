"""`Rows`: a source's rows by their numbers."""

import copy
import operator
from collections.abc import Iterable, Iterator
from typing import SupportsIndex, TypeGuard

import numpy as np
from numpy.typing import NDArray

from tfxio_lite.index.sampling import estimate_bytes
from tfxio_lite.options import ReadOptions, check_integer
from tfxio_lite.scan.arithmetic import RowRange
from tfxio_lite.scan.catalog import Catalog
from tfxio_lite.scan.traced_chunks import TracedChunk, errors_name_origin
from tfxio_lite.tensors.labels import Labels, TensorBatch
from tfxio_lite.tensors.mapping import MappedPlan
from tfxio_lite.tensors.plan import TensorPlan
from tfxio_lite.tensors.values import Tensors, take_only_row, to_array

_LEAST_BLOCK_BYTES = 2**12
_MOST_BLOCKS = 2**20
_MOST_HELD_BYTES = 2**27  # of a block that is larger, such as a whole compressed file


class IndexedRows:
    """What `Rows` returns: a sequence of each row's NumPy tensors, without the batch dimension.

    Threads may share it, it pickles, and it survives a fork.

    Example:
        rows = io.Rows()
        print(len(rows), rows[-1]["fare"])
    """

    def __init__(self, catalog: Catalog, plan: TensorPlan, options: ReadOptions, name: str) -> None:
        self._catalog = catalog = catalog.with_own_index()
        self._plan = plan
        self._labels = Labels(options, plan.specs)
        regular = () if isinstance(plan, MappedPlan) else plan.tensors
        self._regular = [tensor.name for tensor in regular if tensor.description.is_regular]
        self._seed = options.shuffle_seed
        self._epoch = 0
        self._name = name
        block_bytes = max(estimate_bytes(catalog.index) // _MOST_BLOCKS, _LEAST_BLOCK_BYTES)
        self._blocks = catalog.list_blocks(block_bytes)
        self._held: dict[RowRange, TracedChunk] = {}

    def set_epoch(self, epoch: int) -> None:
        """Chooses the epoch on which the rows' randomness depends. It is 0 at first.

        Args:
            epoch: The epoch's number. A DataLoader's workers get it only when they start.
        """
        self._epoch = check_integer("epoch", epoch, 0)

    def __len__(self) -> int:
        return self._blocks.num_rows

    def __getitem__(self, index: SupportsIndex) -> TensorBatch:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Iterable[SupportsIndex]) -> list[TensorBatch]:
        """Returns several rows. Each block is read once for all of them."""
        wanted: dict[RowRange, dict[int, int]] = {}  # by block and place in the result, the row
        for place, index in enumerate(indices):
            block, row = self._locate(index)
            wanted.setdefault(block, {})[place] = row
        found: dict[int, TensorBatch] = {}
        for block, rows in sorted(wanted.items()):
            job = self._read(block).take(np.array(list(rows.values()), np.int64))
            found.update(zip(rows, self._make_rows(job), strict=True))
        return [found[place] for place in range(len(found))]

    def __iter__(self) -> Iterator[TensorBatch]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        """Grain compares this with the one in a checkpoint, so it holds no address and no path."""
        return f"IndexedRows({len(self)} rows of files {self._name}, seed={self._seed})"

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_held": {}}

    def _locate(self, index: SupportsIndex) -> tuple[RowRange, int]:
        """Returns the rows that are read together with one, and its place among them."""
        if not isinstance(index, SupportsIndex):
            raise TypeError(
                f"a row's index is an integer, not {index!r:.50}; __getitems__ takes several"
            )
        number = operator.index(index)
        if not -len(self) <= number < len(self):
            raise IndexError(f"there is no row {number}, as the source has {len(self)} rows")
        number %= len(self)
        block = int(self._blocks.rows_before.searchsorted(number, side="right")) - 1
        file, start, stop, num_bytes = self._blocks.table[block].tolist()
        most = max(_MOST_HELD_BYTES * (stop - start) // max(num_bytes, 1), 1)
        pieces, row = divmod(number - int(self._blocks.rows_before[block]), most)
        start += pieces * most
        return RowRange(file, start, min(start + most, stop)), row

    def _read(self, block: RowRange) -> TracedChunk:
        """Keeps the last block, or all of a cache's, which only point into its file."""
        if (rows := self._held.get(block)) is None:
            if not self._catalog.shaping.is_cached:
                self._held = {}
            chunks = list(filter(len, self._catalog.read(block)))
            rows = self._held[block] = TracedChunk.concat(chunks)
        return rows

    def _make_rows(self, job: TracedChunk) -> list[TensorBatch]:
        plan, decoder = self._plan, self._catalog.decoder
        with errors_name_origin(decoder.files, job.origins):
            packets = plan.after(decoder.decode_natively)(job.in_epoch(self._seed, self._epoch), 1)
        batches = (plan.assembler.assemble(packet.to_arrays()) for packet in packets)
        rows = (take_only_row(batch, plan.specs) for batch in batches)
        rows = (row | {name: to_array(row[name]) for name in self._regular} for row in rows)
        return [self._labels.split(_hand_over(row)) for row in rows]


def _hand_over(row: Tensors) -> Tensors:
    """Returns writable copies. Strings become lists, as PyTorch collates no array of objects."""
    return {
        name: each.tolist() if _holds_strings(each) else copy.deepcopy(each)
        for name, each in row.items()
    }


def _holds_strings(tensor: object) -> TypeGuard[NDArray[np.object_]]:
    return isinstance(tensor, np.ndarray) and tensor.dtype == object
