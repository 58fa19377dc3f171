"""A read as a PyTorch IterableDataset of ready batches."""

from collections.abc import Iterator, Mapping
from typing import Any

from tfxio_lite.cores import available_threads
from tfxio_lite.errors import SchemaError, quote
from tfxio_lite.frameworks.packed_identity import check_released
from tfxio_lite.frameworks.ranks import World, find_torch_world
from tfxio_lite.frameworks.seeds import with_drawn_seed
from tfxio_lite.frameworks.torch import data_loaders
from tfxio_lite.frameworks.torch.batches import to_batch, torch
from tfxio_lite.options import ReadOptions, check_integer
from tfxio_lite.scan.arithmetic import UNBOUNDED, count_turns
from tfxio_lite.scan.mixture import Scannable
from tfxio_lite.scan.position import Progress, Reads
from tfxio_lite.scan.read import Position, Read, scan_jobs, take_each
from tfxio_lite.scan.released_orders import Released
from tfxio_lite.scan.states import RowsIdentity
from tfxio_lite.tensors.labels import Labels, TensorBatch
from tfxio_lite.tensors.plan import TensorPlan

_VERSION_1_NAMES = "identity", "seed", "epoch", "batch"
_MOST_PROCESSES = 64  # of one machine; more share their counts of epochs, as do more workers
_MOST_WORKERS = 256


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
        self._draws_seed = options.shuffle_seed is None
        self._follows_ranks = follows_ranks
        self._world = find_torch_world()
        self._is_dispatched = False  # whether Accelerate deals this process's batches to all ranks
        self._read: Read | None = None
        self._progress = Progress(Reads(self._find_read), identity, Position())
        self._has_begun = False
        self._is_unused = False  # whether the last iterator has not been asked for a batch
        # The next epoch of each rank's workers. Shared, it outlives workers and reaches live ones.
        self._epochs = torch.zeros(_MOST_PROCESSES, _MOST_WORKERS, dtype=torch.int64)
        self._epochs.share_memory_()
        data_loaders.watch_lengths()
        is_shared = follows_ranks and self._world
        if options.drop_final_batch and options.num_epochs is not None and is_shared:
            rows.count_rows(options.num_threads)  # once here, rather than in every worker

    def set_epoch(self, epoch: int) -> None:
        """Chooses the shuffled order of the next iteration. Later ones count on from it."""
        epochs = self._get_own_epochs() if find_torch_world() else self._epochs
        epochs.fill_(check_integer("epoch", epoch, 0))

    def _get_own_epochs(self) -> Any:
        """Returns this process's epoch, and those of any workers that there might have been."""
        world, worker = find_torch_world() or self._world, torch.utils.data.get_worker_info()
        epochs = self._epochs[world.process.number % _MOST_PROCESSES if world else 0]
        return epochs[worker.id % _MOST_WORKERS :: worker.num_workers] if worker else epochs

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
        self._is_unused = False
        if isinstance(state, Mapping) and state.get("version") == 1:
            numbers = (check_integer(name, state.get(name), 0) for name in _VERSION_1_NAMES)
            identity, seed, epoch, step = numbers
            geometry = check_released(identity, self._progress, epoch)
            self._progress.loaded = None
            self._progress.move_to(Position(seed, epoch, step, geometry))
        else:
            self._progress.load(state)

    def __getstate__(self) -> dict[str, object]:
        # A spawned worker is not in the process group, so it must be told its place.
        is_dispatched = data_loaders.is_dispatcher(data_loaders.find_prepared_loader(self))
        world = find_torch_world() or self._world
        return {**vars(self), "_world": world, "_is_dispatched": is_dispatched}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._epochs.share_memory_()  # a copy's are not
        data_loaders.watch_lengths()

    def __bool__(self) -> bool:
        return True  # which would otherwise ask for the length

    def __len__(self) -> int:
        """Returns this rank's batches in an iteration. Raises TypeError if that takes a scan."""
        if self._options.num_epochs is None:
            raise TypeError("a TorchDataset with endless epochs has no len()")
        if not self._rows.counted:
            raise TypeError("this TorchDataset has no len() until NumRows() has counted its rows")
        data_loaders.watch_lengths()
        asker = data_loaders.get_asker()
        if data_loaders.is_dispatcher(asker):
            return self._count_batches(self._options)
        options = self._get_rank_options()
        if asker is None or (workers := asker.num_workers) < 2:
            return self._count_batches(options)
        shares = (self._get_worker_options(options, index, workers) for index in range(workers))
        return sum(map(self._count_batches, shares))

    def __iter__(self) -> Iterator[TensorBatch]:
        progress, worker = self._progress, torch.utils.data.get_worker_info()
        if self._check_dispatch() and worker and worker.id:
            return iter(())  # it would drop rows of a short batch that is not the last
        if self._is_unused:  # StatefulDataLoader drops the iterator of an epoch that had ended
            progress.commit(progress.next)
        start, read = self._find_start(), self._find_read()
        if self._options.shuffle or self._plan.is_random:
            self._get_own_epochs().fill_(start.epoch + 1)
        self._has_begun = self._is_unused = True
        progress.move_to(start)
        return progress.follow(start, self._read_batches(read, start), moves_on=False)

    def _read_batches(self, read: Read, start: Position) -> Iterator[TensorBatch]:
        self._is_unused = False
        jobs = scan_jobs(read, start, self._plan.after(self._rows.decoder.decode_natively))
        for packet in take_each(jobs):
            yield self._labels.split(to_batch(packet, self._plan.assembler))

    def _check_dispatch(self) -> bool:
        """Returns whether Accelerate reads here for all ranks. Raises if it would change rows."""
        loader = data_loaders.find_prepared_loader(self)
        if not (self._is_dispatched or data_loaders.is_dispatcher(loader)):
            if loader is not None and (world := self._find_world()) and world.rank.size > 1:
                raise ValueError(
                    "a TorchDataset gives each rank its own rows, and Accelerate would drop some "
                    "again. Do not prepare its DataLoader, or leave dispatch_batches on"
                )
            return False
        for name, spec in self._plan.specs.items():
            if spec.kind != "dense":
                raise SchemaError(
                    f"tensor {quote(name)} is {spec.kind}, so Accelerate cannot cut its batches. "
                    "Do not prepare this DataLoader, or train from io.Loader()"
                )
        return True

    def _find_start(self) -> Position:
        start = self._progress.find_next()
        if isinstance(start.geometry, Released):  # the ranks or workers may have changed since
            check_released(start.geometry.identity, self._progress, start.epoch)
        epoch = int(self._get_own_epochs()[0])
        return start if start.geometry else Position(start.seed, epoch)  # unless loaded

    def _find_read(self) -> Read:
        options = self._get_own_options()
        if self._read is None or self._read.options != options:
            self._read = Read(self._rows, options)
        return self._read

    def _count_batches(self, options: ReadOptions) -> int:
        steps = Read(self._rows, options).count_steps()
        return UNBOUNDED if steps is None else steps

    def _find_world(self) -> World | None:
        return (find_torch_world() or self._world) if self._follows_ranks else None

    def _get_rank_options(self) -> ReadOptions:
        options = self._options
        if not (world := self._find_world()):
            return options
        if self._draws_seed and world.rank != world.process:  # parts of one model need one order
            options = options._replace(shuffle_seed=0)
        return options._replace(shard_index=world.rank.number, num_shards=world.rank.size)

    def _get_own_options(self) -> ReadOptions:
        """Returns the options of this process's share: its rank's, or its worker's part of that."""
        if self._check_dispatch():
            return self._options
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
