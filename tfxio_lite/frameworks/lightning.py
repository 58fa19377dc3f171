"""The callback by which Loaders follow Lightning's Trainer. An entry point adds it to each one."""

import math
from collections.abc import Mapping
from functools import cache
from typing import Any

from tfxio_lite.errors import require
from tfxio_lite.frameworks.ranks import Rank, World, set_trainer_world
from tfxio_lite.frameworks.samplers import StepSampler
from tfxio_lite.scan.position import Progress
from tfxio_lite.scan.read import Position

_AHEAD = "tfxio_lite_batches_ahead"  # a key of Lightning's checkpoints


def make_callback(package: str = "lightning.pytorch") -> object:
    return _derive_callback(package)(package)


def make_pytorch_lightning_callback() -> object:
    return make_callback("pytorch_lightning")


@cache
def _derive_callback(package: str) -> type:
    return type("LoaderCallback", (_Hooks, require(package, "torch").Callback), {})


class _Hooks:
    """Gives Loaders the Trainer's ranks, and moves them to where it goes on from a checkpoint."""

    def __init__(self, package: str) -> None:
        self._package = package
        self._saved_states: list[Any] = []
        self._saved_ahead = 0

    def __reduce__(self) -> tuple[object, ...]:
        return make_callback, (self._package,)

    def setup(self, trainer: Any, pl_module: object, stage: str) -> None:
        self._saved_states = []
        process = Rank(trainer.global_rank, trainer.world_size)
        shards = trainer.distributed_sampler_kwargs
        rank = Rank(shards["rank"], shards["num_replicas"]) if shards else process
        set_trainer_world(World("torch", process, rank))

    def teardown(self, trainer: Any, pl_module: object, stage: str | None = None) -> None:
        if trainer.world_size == 1:  # other ranks stay, for a checkpoint that is saved after `fit`
            set_trainer_world(None)

    def on_exception(self, trainer: Any, pl_module: object, exception: BaseException) -> None:
        self.teardown(trainer, pl_module)

    def on_save_checkpoint(self, trainer: Any, pl_module: object, checkpoint: Any) -> None:
        fetcher = _get_fetcher(trainer)
        if fetcher and self._list_progresses(trainer.train_dataloader):
            checkpoint[_AHEAD] = fetcher.fetched - _get_batches(trainer).processed

    def on_load_checkpoint(self, trainer: Any, pl_module: object, checkpoint: Any) -> None:
        loop = checkpoint.get("loops", {}).get("fit_loop", {}).get("state_dict", {})
        self._saved_states = loop.get("combined_loader", [])
        self._saved_ahead = checkpoint.get(_AHEAD, 0)

    def on_train_start(self, trainer: Any, pl_module: object) -> None:
        states, self._saved_states = self._saved_states, []
        loaders = [each for each in self._list(trainer.train_dataloader) if _is_stateful(each)]
        is_within_epoch = trainer.fit_loop.epoch_loop.restarting
        if not is_within_epoch and trainer.reload_dataloaders_every_n_epochs:
            return  # the next epoch's Loaders may well be of other data
        if len(loaders) != len(states):
            return
        pairs = zip(loaders, states, strict=True)
        saved = [(found, state) for each, state in pairs if (found := _get_progress(each))]
        if saved:
            self._resume(trainer, saved, is_within_epoch=is_within_epoch)

    def _resume(
        self, trainer: Any, saved: list[tuple[Progress, Any]], *, is_within_epoch: bool
    ) -> None:
        """Loads the states. One alone does not tell if `limit_train_batches` ended its epoch."""
        batches, limit = _get_batches(trainer), trainer.num_training_batches
        prefetches = limit == math.inf
        ahead = max(self._saved_ahead, batches.ready - batches.processed + int(prefetches))
        for progress, state in saved:
            if is_within_epoch and batches.processed < limit:
                progress.load(state)
                if ahead:  # they were taken from the Loader, but not trained on
                    start = progress.next
                    progress.move_to(start._replace(step=max(start.step - ahead, 0), cut_by=0))
            else:
                progress.load(_fit_to_batch_size(state, progress))
                if progress.next.step:
                    progress.move_to(progress.next.next_epoch())
        if prefetches:
            iter(_get_fetcher(trainer))  # drops the batch that it took before this move
        if is_within_epoch and batches.completed >= limit:
            _get_fetcher(trainer).done = True  # or it trains on one more batch, to end that epoch

    def on_train_epoch_start(self, trainer: Any, pl_module: object) -> None:
        self._rewind_to_overfit(trainer, trainer.train_dataloader)

    def on_validation_start(self, trainer: Any, pl_module: object) -> None:
        self._rewind_to_overfit(trainer, trainer.val_dataloaders)

    def _rewind_to_overfit(self, trainer: Any, loaders: object) -> None:
        for progress in self._list_progresses(loaders) if trainer.overfit_batches else ():
            progress.move_to(Position(progress.next.seed))

    def on_train_batch_start(self, trainer: Any, pl_module: object, *_: object) -> None:
        """Even an epoch of one step is no mere look at a batch."""
        for progress in self._list_progresses(trainer.train_dataloader):
            progress.commit_look()

    def on_predict_start(self, trainer: Any, pl_module: object) -> None:
        for loader in self._list(trainer.predict_dataloaders):
            if _get_progress(loader):
                loader.batch_sampler.source.check_for_predictions()

    def _list(self, loaders: object) -> list[Any]:
        combined = require(f"{self._package}.utilities", "torch").CombinedLoader
        return list((loaders if isinstance(loaders, combined) else combined(loaders)).flattened)

    def _list_progresses(self, loaders: object) -> list[Progress]:
        return list(filter(None, map(_get_progress, self._list(loaders))))


def _get_progress(loader: object) -> Progress | None:
    sampler = getattr(loader, "batch_sampler", None)
    return sampler.source.progress if isinstance(sampler, StepSampler) else None


def _is_stateful(loader: object) -> bool:
    return hasattr(loader, "state_dict") and hasattr(loader, "load_state_dict")


def _get_batches(trainer: Any) -> Any:
    """Returns how many of this epoch's batches are ready, processed and completed."""
    return trainer.fit_loop.epoch_loop.batch_progress.current


def _get_fetcher(trainer: Any) -> Any:
    return trainer.fit_loop._data_fetcher  # noqa: SLF001


def _fit_to_batch_size(state: Mapping[str, Any], progress: Progress) -> Mapping[str, Any]:
    """Between epochs, another batch size loses no row."""
    size = progress.states.describe_options(0)["global_batch_size"]
    return {**state, "options": {**state["options"], "global_batch_size": size}, "ranks": 1}
