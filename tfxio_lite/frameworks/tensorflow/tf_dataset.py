"""A read as a tf.data.Dataset whose iterators can be checkpointed.

`Dataset.scan` carries an iterator's state from batch to batch, and `map` unpacks each batch that
it took. Stored checkpoints name every link of this chain, so the chain must stay as it is.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from tfxio_lite.frameworks.tensorflow import kernel
from tfxio_lite.frameworks.tensorflow.clusters import choose_seed_and_policy
from tfxio_lite.frameworks.tensorflow.feeding import Feed, State
from tfxio_lite.frameworks.tensorflow.kernel import tf
from tfxio_lite.frameworks.tensorflow.scans import Scans
from tfxio_lite.frameworks.tensorflow.tf_tensors import Unpacker
from tfxio_lite.limits import Limits
from tfxio_lite.options import AUTOTUNE, ReadOptions
from tfxio_lite.scan.mixture import Scannable
from tfxio_lite.scan.position import Progress, Reads
from tfxio_lite.scan.read import Position, Read
from tfxio_lite.scan.states import RowsIdentity
from tfxio_lite.tensors.builders import dense
from tfxio_lite.tensors.labels import Labels, TensorBatch
from tfxio_lite.tensors.plan import TensorPlan


def with_shard_of(
    options: ReadOptions, input_context: tf.distribute.InputContext | None
) -> ReadOptions:
    """Returns the options with the shard that an input context stands for."""
    if input_context is None:
        return options
    if options.num_shards > 1:
        raise ValueError("pass input_context or num_shards, not both")
    count, index = input_context.num_input_pipelines, input_context.input_pipeline_id
    return options._replace(num_shards=count, shard_index=index)


def make_dataset(
    rows: Scannable,
    plan: TensorPlan,
    options: ReadOptions,
    identity: RowsIdentity,
    skip_damage: Callable[[], Scannable | None],
) -> tf.data.Dataset:
    """Returns the dataset of a read's tensors. `Scans` describes `skip_damage`."""
    labels = Labels(options, plan.specs)
    varies = options.shuffle or plan.is_random
    if not varies:  # a checkpoint then holds whatever the seed
        options = options._replace(shuffle_seed=None)
    options, policy = choose_seed_and_policy(options, identity.fingerprint)
    # tf.data holds an iterator from any release's checkpoint to this dataset's cardinality.
    read = Read(rows, options, keeps_runs=options.num_epochs is not None)
    progress = Progress(Reads(lambda: read), identity, Position())
    scans = Scans(progress, plan, _find_cardinality(read), skip_damage)
    feed = Feed(scans, _describe_rows(rows, options, identity.fingerprint))
    has_full_batches = options.drop_final_batch or options.num_epochs is None
    unpacker = Unpacker(plan, options.batch_size if has_full_batches else None)
    link = partial(link_dataset, feed, unpacker, labels, options.prefetch_buffer_size, policy)
    if not tf.executing_eagerly():
        return link(feed.first_state)
    return _ReadDataset(feed, link, options, varies=varies)


def make_raw_dataset(
    rows: Scannable,
    options: ReadOptions,
    identity: RowsIdentity,
    skip_damage: Callable[[], Scannable | None],
) -> tf.data.Dataset:
    """Returns a dataset of one dataset of records, from a reader of only the raw records."""
    schema: pa.Schema = rows.decoder.schema
    plan = TensorPlan(schema, {"record": dense(schema.names[0], [])}, Limits())
    options = options._replace(label_key=None, weight_key=None)
    batches = make_dataset(rows, plan, options, identity, skip_damage)
    return tf.data.Dataset.from_tensors(batches.map(lambda batch: batch["record"]).unbatch())


def _find_cardinality(read: Read) -> int:
    options = read.options
    if options.num_epochs is None:
        return int(tf.data.INFINITE_CARDINALITY)
    if read.rows.counted or (options.drop_final_batch and options.num_shards > 1):
        return read.count_steps() or 0
    return int(tf.data.UNKNOWN_CARDINALITY)


def _describe_rows(rows: Scannable, options: ReadOptions, fingerprint: Sequence[str]) -> object:
    """Returns plain data by which `snapshot()` tells this dataset from others.

    It has the files' times, because the fingerprint samples only some of their bytes.
    """
    times = [file.modified for file in rows.files]
    options = options._replace(
        num_threads=None, reader_num_threads=AUTOTUNE, parser_num_threads=AUTOTUNE
    )
    return tuple(fingerprint), times, tuple(options)


def link_dataset(
    feed: Feed,
    unpacker: Unpacker,
    labels: Labels,
    prefetch_buffer_size: int,
    policy: tf.data.experimental.AutoShardPolicy,
    first_state: State,
) -> tf.data.Dataset:
    """Returns the chain of datasets that gives a feed's batches."""

    def step(state: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, tuple[tf.Tensor, tf.Tensor]]:
        state, has_batch = kernel.step(feed.number, state)
        state.set_shape([len(first_state)])
        has_batch.set_shape([])
        return state, (has_batch, state)

    def unpack(_: tf.Tensor, state: tf.Tensor) -> TensorBatch:
        return labels.split(unpacker.unpack_in_graph(state))

    as_written = tf.autograph.experimental.do_not_convert
    result = (
        tf.data.Dataset.from_tensors(0)
        .repeat()
        .scan(np.array(first_state, np.int64), as_written(step))
        .take_while(as_written(lambda has_batch, _: has_batch))
    )
    if feed.scans.cardinality != tf.data.UNKNOWN_CARDINALITY:
        result = result.apply(tf.data.experimental.assert_cardinality(feed.scans.cardinality))
    result = result.map(as_written(unpack), synchronous=True)
    if prefetch_buffer_size != 0:
        result = result.prefetch(prefetch_buffer_size)
    settings = tf.data.Options()
    settings.experimental_distribute.auto_shard_policy = policy
    return result.with_options(settings)


class WrappedDataset(tf.data.Dataset):  # type: ignore[misc]
    """The same graph as another dataset. Subclasses change what Python sees of it."""

    def __init__(self, dataset: tf.data.Dataset) -> None:
        self._dataset = dataset
        super().__init__(tf.data.experimental.to_variant(dataset))

    def _inputs(self) -> list[tf.data.Dataset]:
        return [self._dataset]

    @property
    def element_spec(self) -> object:
        return self._dataset.element_spec

    def __iter__(self) -> tf.data.Iterator:
        return iter(self._dataset)


class _ReadDataset(WrappedDataset):
    """Tells each iterator its order as it is made, so that a checkpoint has it from the start.

    tf.data runs nothing of ours before the first batch, and a graph has only one first state.

    Args:
        varies: Whether iterations differ, as by a shuffle or random tensors.
    """

    def __init__(
        self,
        feed: Feed,
        link: Callable[[State], tf.data.Dataset],
        options: ReadOptions,
        *,
        varies: bool,
    ) -> None:
        self._varies = varies
        self._feed = feed
        self._link = link
        self._read_options = options
        super().__init__(link(feed.first_state))

    def __iter__(self) -> tf.data.Iterator:
        if not tf.executing_eagerly():
            return super().__iter__()
        chain = self._link(self._feed.make_next_state()) if self._varies else self._dataset
        return iter(stop_tuning(chain, self._read_options))


def stop_tuning(chain: tf.data.Dataset, options: ReadOptions) -> tf.data.Dataset:
    """Returns our chain without tf.data's autotuner, for an iterator of just that chain.

    The tuner has nothing to do there, and an iterator may take seconds to stop it. A dataset that
    is made from ours keeps it, since it adds links that are in checkpoints and parallel maps.
    """
    if options.prefetch_buffer_size == 0:  # then it adds a prefetch
        return chain
    settings = tf.data.Options()
    settings.autotune.enabled = False
    return chain.with_options(settings)
