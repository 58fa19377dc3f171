"""A Loader's epochs as a tf.data.Dataset, through the kernel and the queue of TFDataset."""

from tfxio_lite.frameworks.tensorflow.dataset import ReorderedDataset, WrappedDataset, link_dataset
from tfxio_lite.frameworks.tensorflow.feeding import Feed, State
from tfxio_lite.frameworks.tensorflow.kernel import tf
from tfxio_lite.frameworks.tensorflow.scans import Scans
from tfxio_lite.frameworks.tensorflow.tensors import Unpacker
from tfxio_lite.scan.position import Progress
from tfxio_lite.tensors.labels import Labels
from tfxio_lite.tensors.plan import TensorPlan


def make_epoch_dataset(
    progress: Progress, plan: TensorPlan, labels: Labels, may_resume: bool = False
) -> tf.data.Dataset:
    """Returns a dataset whose every iteration is a Loader's next one, on the rank that it has now.

    Args:
        may_resume: Whether a position within an epoch may be loaded after this call.
    """
    read = progress.find_read()
    options, steps = read.options, read.count_steps()
    may_be_short = may_resume or progress.find_start().step > 0
    if steps is None:
        cardinality = int(tf.data.INFINITE_CARDINALITY)
    else:  # tf.data holds every iteration to a stated cardinality
        cardinality = int(tf.data.UNKNOWN_CARDINALITY) if may_be_short else steps
    scans = Scans(progress, plan, cardinality, skip_damage=lambda: None)
    rows = tuple(progress.identity.fingerprint), progress.save(progress.find_start())
    feed = Feed(scans, (rows, scans.identify(0), options.label_key, options.weight_key))
    unpacker = Unpacker(plan, options.batch_size if options.drop_final_batch else None)
    policy = tf.data.experimental.AutoShardPolicy.OFF
    settings = tf.data.Options()
    settings.experimental_warm_start = False  # an iterator that is never used takes no epoch

    def link(state: State) -> tf.data.Dataset:
        prefetch = options.prefetch_buffer_size
        chain = link_dataset(feed, unpacker, labels, prefetch, policy, state)
        return chain.with_options(settings)

    dataset = ReorderedDataset(feed, link) if tf.executing_eagerly() else link(feed.first_state)
    return _ResumedDataset(dataset, steps) if steps and may_be_short else dataset


class _ResumedDataset(WrappedDataset):
    """Reports the steps of a whole epoch, though its first iteration may have fewer.

    Without a cardinality, Keras would cut every epoch to the length of the first.
    """

    def __init__(self, dataset: tf.data.Dataset, steps: int) -> None:
        self._steps = steps
        super().__init__(dataset)

    def cardinality(self) -> tf.Tensor:
        return tf.constant(self._steps, tf.int64)

    def map(self, *arguments: object, **keywords: object) -> tf.data.Dataset:
        """Keeps the cardinality. Keras calls this and `prefetch` to apply `class_weight`."""
        return _ResumedDataset(self._dataset.map(*arguments, **keywords), self._steps)

    def prefetch(self, *arguments: object, **keywords: object) -> tf.data.Dataset:
        return _ResumedDataset(self._dataset.prefetch(*arguments, **keywords), self._steps)
