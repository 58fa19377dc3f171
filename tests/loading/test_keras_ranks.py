"""Keras and tf.distribute on two real processes."""

import importlib.util
import json
import os

import numpy as np
import pyarrow as pa
import pytest

import tfxio_lite as tl

from support.jobs import run_job
from support.layouts import join

pytestmark = pytest.mark.slow

ROWS = list(range(25))


def make_loader(**options):
    io = tl.open(pa.table({"id": ROWS, "label": [0.0] * len(ROWS)}))
    io = io.WithTensors({name: tl.dense(name, []) for name in ("id", "label")})
    return io.Loader(batch_size=4, label_key="label", **options)


def list_ids(batches):
    return [np.asarray(features["id"]).tolist() for features, _ in batches]


def train_on_two_workers(rank):
    workers = [f"127.0.0.1:{port}" for port in json.loads(os.environ["PORTS"])]
    task = {"type": "worker", "index": rank}
    os.environ["TF_CONFIG"] = json.dumps({"cluster": {"worker": workers}, "task": task})
    import keras
    import tensorflow as tf

    strategy = tf.distribute.MultiWorkerMirroredStrategy()

    class Recorder(keras.Model):
        def __init__(self):
            super().__init__()
            self.scale = self.add_weight(shape=())

        def call(self, features):
            return keras.ops.cast(features["id"], "float32") * self.scale

        def train_step(self, batch):
            tf.numpy_function(lambda ids: steps.append(ids.tolist()), [batch[0]["id"]], [])
            return {"any": tf.zeros([1])}  # Keras cannot average a scalar over workers

    def fit(dataset):
        steps.clear()
        with strategy.scope():
            model = Recorder()
            model.compile("sgd", "mse", jit_compile=False)
        model.fit(dataset, epochs=2, verbose=0)
        return list(steps)

    steps = []
    found = {
        "keras": fit(make_loader().keras()),
        "num_shards": fit(make_loader(num_shards=2, shard_index=rank).keras()),
    }
    dataset = strategy.experimental_distribute_dataset(make_loader().tf_dataset())
    found["loop"] = list_ids(
        strategy.experimental_local_results(batch)[0] for _ in range(2) for batch in dataset
    )
    try:
        list_ids(make_loader(shuffle_seed=rank).tf_dataset())
    except ValueError as error:
        found["error"] = str(error)
    strategy.reduce("SUM", strategy.run(lambda: tf.constant(1)), axis=None)  # waits for the other
    return found


def test_workers_of_tensorflow_get_each_row_once_an_epoch():
    first, second = run_job(train_on_two_workers, KERAS_BACKEND="tensorflow")
    for name in "keras", "num_shards", "loop":
        assert sorted(join(first[name] + second[name])) == sorted(ROWS * 2), name
    assert list(map(len, first["keras"])) == list(map(len, first["num_shards"])) == [4, 4, 2, 2] * 2
    assert "disagree on shuffle_seed" in first.get("error", "") + second.get("error", "")


def read_on_two_jax_processes(rank):
    import jax
    import keras

    if jax.__version_info__ >= (0, 5, 1):  # no socket but the coordinator's, as before that
        jax.config.update("jax_cpu_collectives_implementation", None)
    address = f"127.0.0.1:{os.environ['MASTER_PORT']}"
    jax.distributed.initialize(
        address, 2, rank, cluster_detection_method="deactivate", coordinator_bind_address=address
    )
    found = {}
    for name, seed in ("1", 1), ("2", 2), ("own seeds", 1 + rank):
        keras.utils.set_random_seed(seed)
        found[name] = list_ids(make_loader().keras())
    mesh = keras.distribution.DeviceMesh((1, 2), ["batch", "model"], jax.devices())
    one_model = keras.distribution.ModelParallel(
        layout_map=keras.distribution.LayoutMap(mesh), auto_shard_dataset=False
    )
    with one_model.scope():
        found["one model"] = list_ids(make_loader().keras())
    try:
        list_ids(make_loader(shuffle_seed=rank))
    except ValueError as error:
        found["error"] = str(error)
    jax.distributed.shutdown()  # waits for the other
    return found


@pytest.mark.skipif(not importlib.util.find_spec("jax"), reason="JAX is optional")
def test_processes_of_jax_share_a_seed_and_follow_the_data_parallel_group():
    first, second = run_job(read_on_two_jax_processes, KERAS_BACKEND="jax", JAX_PLATFORMS="cpu")
    assert sorted(join(first["own seeds"] + second["own seeds"])) == ROWS
    assert first["1"] == first["own seeds"] != first["2"]
    assert first["one model"] == second["one model"] and sorted(join(first["one model"])) == ROWS
    assert "disagree on shuffle_seed" in first.get("error", "") + second.get("error", "")
