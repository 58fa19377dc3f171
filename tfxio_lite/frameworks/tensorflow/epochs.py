"""A Loader's epochs as a tf.data.Dataset, through the kernel and the queue of TFDataset."""

from collections.abc import Callable
from functools import partialmethod
from typing import Any

from tfxio_lite.frameworks.keras_loops import follow_keras
from tfxio_lite.frameworks.meter import TrainerInput
from tfxio_lite.frameworks.tensorflow.counting import CountingIterator, make_counter
from tfxio_lite.frameworks.tensorflow.feeding import Feed, State
from tfxio_lite.frameworks.tensorflow.kernel import tf
from tfxio_lite.frameworks.tensorflow.scans import Scans
from tfxio_lite.frameworks.tensorflow.tf_dataset import WrappedDataset, link_dataset, stop_tuning
from tfxio_lite.frameworks.tensorflow.tf_tensors import Unpacker
from tfxio_lite.scan.read import Position
from tfxio_lite.tensors.labels import Labels
from tfxio_lite.tensors.plan import TensorPlan

# Methods of a dataset that give one element for each of its own, and those that may not.
_KEEPING = "enumerate", "map", "prefetch", "with_options"
_CHANGING = (
    *("apply", "batch", "cache", "concatenate", "filter", "flat_map", "ignore_errors"),
    *("interleave", "padded_batch", "ragged_batch", "rebatch", "repeat", "scan", "shard"),
    *("shuffle", "skip", "take", "take_while", "unbatch", "window"),
)


def make_epoch_dataset(
    source: TrainerInput, plan: TensorPlan, labels: Labels, *, may_resume: bool = False
) -> tf.data.Dataset:
    """Returns a dataset whose every iteration is a Loader's next one, on the rank that it has now.

    Args:
        may_resume: Whether a position within an epoch may be loaded after this call.
    """
    follow_keras()
    progress = source.progress
    read = progress.find_read()
    options, steps = read.options, read.count_steps()
    may_be_short = may_resume or progress.find_start().step > 0
    if steps is None:
        cardinality = int(tf.data.INFINITE_CARDINALITY)
    else:  # tf.data holds every iteration to a stated cardinality
        cardinality = int(tf.data.UNKNOWN_CARDINALITY) if may_be_short else steps
    scans = Scans(progress, plan, cardinality, skip_damage=lambda: None)
    rows = tuple(progress.states.identity.fingerprint), progress.save(progress.find_start())
    feed = Feed(scans, (rows, scans.identify(0), options.label_key, options.weight_key))
    unpacker = Unpacker(plan, options.batch_size if options.drop_final_batch else None)
    policy = tf.data.experimental.AutoShardPolicy.OFF
    settings = tf.data.Options()
    settings.experimental_warm_start = False  # an iterator that is never used takes no epoch

    def link(state: State) -> tf.data.Dataset:
        prefetch = options.prefetch_buffer_size
        chain = link_dataset(feed, unpacker, labels, prefetch, policy, state)
        return chain.with_options(settings)

    def link_next() -> tf.data.Dataset:
        return stop_tuning(link(feed.make_next_state()), options)

    return _EpochDataset(link(feed.first_state), source, make_counter(), link_next)


class _EpochDataset(WrappedDataset):
    """Tells its Loader how many batches its iterators have given, as do those made from it.

    Args:
        counter: For `CountingIterator`. With None, nothing is counted.
        link_next: Returns the same dataset for one iterator, which knows its order from the start.
    """

    def __init__(
        self,
        dataset: tf.data.Dataset,
        source: TrainerInput,
        counter: tf.Variable | None,
        link_next: Callable[[], tf.data.Dataset] | None = None,
    ) -> None:
        self.source = source
        self._counter = counter
        self._link_next = link_next
        super().__init__(dataset)

    def copy_for_keras(self) -> "_EpochDataset":
        return _EpochDataset(self._dataset, self.source, None, self._link_next)

    def start_over(self, start: Position) -> None:
        """An iterator finds its start by itself, at its first batch."""

    def __iter__(self) -> tf.data.Iterator:
        if not tf.executing_eagerly():
            return super().__iter__()
        dataset = self._link_next() if self._link_next else self._dataset
        if self._counter is None:
            return iter(dataset)
        return CountingIterator(dataset, self.source, self._counter)

    def get_single_element(self, name: str | None = None) -> object:
        """As a look, this moves nothing."""
        if not tf.executing_eagerly():
            return self._dataset.get_single_element(name)
        (element,) = self
        return element

    def cardinality(self) -> tf.Tensor:
        """Returns the steps of a whole epoch, though a resumed iteration has fewer."""
        steps = self.source.progress.find_read().count_steps()
        is_known = self.source.is_whole and steps is not None
        return tf.constant(steps, tf.int64) if is_known else self._dataset.cardinality()

    def _derive(self, name: str, *arguments: Any, **keywords: Any) -> Any:
        dataset = getattr(self._dataset, name)(*arguments, **keywords)
        if not isinstance(dataset, tf.data.Dataset):
            return dataset
        source = self.source
        if name not in _KEEPING:
            is_endless = name == "repeat" and _is_endless(*arguments, **keywords)
            is_exact = source.is_exact and (name == "take" or (is_endless and source.is_whole))
            repeats = source.repeats or name == "repeat"
            source = source._replace(is_exact=is_exact, is_whole=False, repeats=repeats)
        if False in (keywords.get("deterministic"), dataset.options().deterministic):
            source = source._replace(is_exact=False)
        return _EpochDataset(dataset, source, self._counter)


def _is_endless(count: object = None, name: str | None = None) -> bool:
    return count is None or (isinstance(count, int) and count == -1)


for _name in *_KEEPING, *_CHANGING:
    setattr(_EpochDataset, _name, partialmethod(_EpochDataset._derive, _name))  # noqa: SLF001
