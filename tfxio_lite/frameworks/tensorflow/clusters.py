"""The seed and the sharding policy of a TFDataset, which tf.distribute may spread over a cluster.

Its workers each keep their share of every batch, so all of them must shuffle alike.
"""

import json
import os
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from tfxio_lite.frameworks.packed_identity import digest_to_bits
from tfxio_lite.frameworks.seeds import draw_tensorflow_seed, with_drawn_seed
from tfxio_lite.frameworks.tensorflow.kernel import tf
from tfxio_lite.options import ReadOptions

_seeds_drawn: Counter[str] = Counter()  # for each task of a cluster and each kind of read


class _Cluster(NamedTuple):
    """Several tasks that train together."""

    addresses: str  # of all tasks, as JSON
    task: object  # which of them this process is


def choose_seed_and_policy(
    options: ReadOptions, fingerprint: Sequence[str]
) -> tuple[ReadOptions, tf.data.experimental.AutoShardPolicy]:
    """Returns the options with a seed, and the policy for automatic sharding."""
    policies = tf.data.experimental.AutoShardPolicy
    policy = policies.OFF if options.num_shards > 1 else policies.DATA
    if not options.shuffle:
        return options._replace(shuffle_seed=options.shuffle_seed or 0), policy
    if options.shuffle_seed is not None or options.num_shards > 1:
        return with_drawn_seed(options), policy
    if cluster := _find_cluster():
        seed = _draw_cluster_seed(cluster, (fingerprint, options))
        return options._replace(shuffle_seed=seed), policy
    # The workers of an undetected cluster would draw different seeds. FILE makes them fail.
    return with_drawn_seed(options), policies.FILE


def _find_cluster() -> _Cluster | None:
    """Returns the cluster of the current strategy or of TF_CONFIG, if it has several tasks."""
    resolver = getattr(tf.distribute.get_strategy(), "cluster_resolver", None)
    config = json.loads(os.environ.get("TF_CONFIG") or "{}")
    jobs = (resolver and resolver.cluster_spec().as_dict()) or config.get("cluster") or {}
    if sum(map(len, jobs.values())) < 2:
        return None
    return _Cluster(json.dumps(jobs, sort_keys=True), config.get("task"))


def _draw_cluster_seed(cluster: _Cluster, read: object) -> int:
    """Returns a seed that is new for each call, and the same for that call on every worker."""
    # Workers that share a cluster may well have set different seeds, each for its own dropout.
    if not _has_joined_cluster() and (seed := draw_tensorflow_seed()) is not None:
        return seed
    key = repr((cluster, read))
    _seeds_drawn[key] += 1
    return digest_to_bits((cluster.addresses, _seeds_drawn[key]), 63)


def _has_joined_cluster() -> bool:
    if not tf.executing_eagerly():
        return True  # a graph does not show where it will run
    devices = tf.config.list_logical_devices()
    return any(not device.name.startswith("/device:") for device in devices)
