"""A scan as a PyTorch IterableDataset of ready batches."""

import inspect
from collections.abc import Iterator, Mapping
from typing import Any

from tfxio_lite.cores import available_threads
from tfxio_lite.frameworks.identity import check_released
from tfxio_lite.frameworks.ranks import find_torch_rank
from tfxio_lite.frameworks.seeds import with_drawn_seed
from tfxio_lite.frameworks.torch.batches import to_batch, torch
from tfxio_lite.options import ReadOptions, check_integer
from tfxio_lite.scan.arithmetic import UNBOUNDED, count_turns
from tfxio_lite.scan.mixture import Scannable
from tfxio_lite.scan.position import Progress, RowsIdentity
from tfxio_lite.scan.read import Position, Read, scan_jobs, take_each
from tfxio_lite.scan.stored import Released
from tfxio_lite.tensors.labels import Labels, TensorBatch
from tfxio_lite.tensors.plan import TensorPlan

_VERSION_1_NAMES = "identity", "seed", "epoch", "batch"


class TorchDataset(torch.utils.data.IterableDataset):  # type: ignore[misc]
    """Ready batches. Use it as `DataLoader(dataset, batch_size=None, num_workers=...)`."""

    def __init__(
        self,
        rows: Scannable,
        plan: TensorPlan,
        options: ReadOptions,
        identity: RowsIdentity,
        follows_ranks: bool,
    ) -> None:
        self._rows = rows
        self._plan = plan
        self._labels = Labels(options, plan.specs)
        self._options = with_drawn_seed(options, "torch")
        self._follows_ranks = follows_ranks
        self._rank = find_torch_rank()
        self._read: Read | None = None
        self._progress = Progress(self._find_read, identity, Position())
        self._has_begun = False
        # Shared, so that set_epoch reaches persistent workers.
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()
        is_shared = follows_ranks and self._rank
        if options.drop_final_batch and options.num_epochs is not None and is_shared:
            rows.count_rows(options.num_threads)  # once here, rather than in every worker

    def set_epoch(self, epoch: int) -> None:
        """Chooses the shuffled order of the next iteration."""
        self._epoch.fill_(check_integer("epoch", epoch, 0))

    def state_dict(self) -> dict[str, Any]:
        """Returns how far this process has come. StatefulDataLoader calls it in each worker."""
        position = self._progress.reached if self._has_begun else self._find_start()
        if isinstance(position.geometry, Released):
            numbers = position.geometry.identity, position.seed, position.epoch, position.step
            return {"version": 1, **dict(zip(_VERSION_1_NAMES, numbers, strict=True))}
        return self._progress.save(position)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next iteration go on from a state. Later iterations are whole.

        Args:
            state: What `state_dict` returned, on the same rank and in the same worker.

        Raises:
            ValueError: If the state is of other rows, options, ranks or workers.
        """
        if isinstance(state, Mapping) and state.get("version") == 1:
            identity, *place = (
                check_integer(name, state.get(name), 0) for name in _VERSION_1_NAMES
            )
            geometry = check_released(identity, self._progress, place[1])
            self._progress.loaded = None
            self._progress.move_to(Position(place[0], place[1], place[2], geometry))
        else:
            self._progress.load(state)

    def __getstate__(self) -> dict[str, object]:
        # A spawned worker is not in the process group, so it must be told its rank.
        return {**self.__dict__, "_rank": find_torch_rank() or self._rank}

    def __bool__(self) -> bool:
        return True  # which would otherwise ask for the length

    def __len__(self) -> int:
        """Returns this rank's batches in an iteration. Raises TypeError if that takes a scan."""
        if self._options.num_epochs is None:
            raise TypeError("a TorchDataset with endless epochs has no len()")
        if not self._rows.counted:
            raise TypeError("this TorchDataset has no len() until NumRows() has counted its rows")
        # Each worker has its own last batch, and trainers stop at len(loader). A DataLoader takes
        # that from here without saying how many workers it has, so we look at who is asking.
        frame = inspect.currentframe()
        caller = frame.f_back.f_locals.get("self") if frame and frame.f_back else None
        del frame
        workers = caller.num_workers if isinstance(caller, torch.utils.data.DataLoader) else 0
        options = self._get_rank_options()
        if workers < 2:
            return self._count_batches(options)
        shares = (self._get_worker_options(options, index, workers) for index in range(workers))
        return sum(map(self._count_batches, shares))

    def __iter__(self) -> Iterator[TensorBatch]:
        start, read = self._find_start(), self._find_read()
        self._has_begun = True
        jobs = scan_jobs(read, start, self._plan.after(self._rows.decoder.decode_natively))
        batches = (to_batch(packet, self._plan.assembler) for packet in take_each(jobs))
        return self._progress.follow(start, map(self._labels.split, batches), moves_on=False)

    def _find_start(self) -> Position:
        start = self._progress.find_next()
        if isinstance(start.geometry, Released):  # the ranks or workers may have changed since
            check_released(start.geometry.identity, self._progress, start.epoch)
        return start if start.geometry else Position(start.seed, int(self._epoch))  # unless loaded

    def _find_read(self) -> Read:
        options = self._get_own_options()
        if self._read is None or self._read.options != options:
            self._read = Read(self._rows, options)
        return self._read

    def _count_batches(self, options: ReadOptions) -> int:
        steps = Read(self._rows, options).count_steps()
        return UNBOUNDED if steps is None else steps

    def _get_rank_options(self) -> ReadOptions:
        if self._follows_ranks and (rank := find_torch_rank() or self._rank):
            return self._options._replace(shard_index=rank.number, num_shards=rank.size)
        return self._options

    def _get_own_options(self) -> ReadOptions:
        """Returns the options of this process's share: its rank's, or its worker's part of that."""
        options = self._get_rank_options()
        worker = torch.utils.data.get_worker_info()
        if worker is None or worker.num_workers == 1:
            return options
        return self._get_worker_options(options, worker.id, worker.num_workers)

    def _get_worker_options(self, options: ReadOptions, worker: int, workers: int) -> ReadOptions:
        """Returns the options of one worker's part of a rank's share.

        A DataLoader takes batches from its workers in turn, and always starts with the first. So
        with `start_batch`, the first worker takes over the part whose batch is next.
        """
        shares = [
            options._replace(
                num_shards=options.num_shards * workers,
                shard_index=options.shard_index * workers + index,
                start_batch=0,
                num_threads=options.num_threads or max(available_threads() // workers, 1),
            )
            for index in range(workers)
        ]
        if not (start := options.start_batch):
            return shares[worker]
        lengths = list(map(self._count_batches, shares))
        done, done_after_next = count_turns(start, lengths), count_turns(start + 1, lengths)
        next_up = next((part for part in range(workers) if done_after_next[part] > done[part]), 0)
        mine = (next_up + worker) % workers
        return shares[mine]._replace(start_batch=done[mine])
