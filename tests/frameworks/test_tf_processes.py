"""TFDataset across processes: restarts, exits and workers.

Run as a program, this file is the child: `test_tf_processes.py ROLE FOLDER`.
"""

import contextlib
import importlib.util
import itertools
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tfxio_lite as tl

from support.records import example, schema_of, write_tfrecord

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not importlib.util.find_spec("tensorflow"), reason="needs TensorFlow"),
]

ROWS = list(range(40))
TRAINING = {"batch_size": 4, "shuffle": True, "shuffle_buffer_size": 16, "num_epochs": 3}
SAVED_AT, KILLED_AT = 12, 15
TIMEOUT = 60


def write_rows(folder):
    for number, rows in enumerate([ROWS[:5], ROWS[5:28], ROWS[28:]]):
        write_tfrecord(folder / "data" / f"part-{number}", [example(id=i) for i in rows])
    return folder


def source(folder):
    io = tl.open(folder / "data", schema=schema_of({"id": "INT"}))
    return io.WithTensors({"id": tl.dense("id")})


def ids(batches, count=None):
    return [batch["id"].numpy()[:, 0].tolist() for batch in itertools.islice(batches, count)]


def flat(batches):
    return [row for batch in batches for row in batch]


def report(**values):
    print(json.dumps(values), flush=True)


def half_read(tf, folder, slow):
    """Iterators whose threads are still at work."""
    dataset = source(folder).TFDataset(batch_size=2, num_epochs=None, shuffle=True)
    iterators = [iter(dataset), iter(dataset.prefetch(10**6))]
    if slow:
        matrix = tf.random.normal([400, 400])
        mapped = dataset.map(
            lambda batch: tf.linalg.inv(matrix + tf.cast(batch["id"][0], tf.float32)),
            num_parallel_calls=2,
        )
        iterators.append(iter(mapped.prefetch(1000)))
    for iterator in iterators:
        next(iterator)
    return iterators


def trainer(tf, folder):
    """Is killed between two checkpoints the first time, and runs to the end the second."""
    datasets = {
        "seeded": source(folder).TFDataset(**TRAINING, shuffle_seed=7),
        "unseeded": source(folder).TFDataset(**TRAINING),
    }
    iterators = {name: iter(dataset) for name, dataset in datasets.items()}
    step = tf.Variable(0)
    checkpoint = tf.train.Checkpoint(step=step, **iterators)
    manager = tf.train.CheckpointManager(checkpoint, str(folder / "checkpoints"), max_to_keep=1)
    restarted = manager.restore_or_initialize()
    seen = {name: [] for name in datasets}
    for batches in zip(*iterators.values(), strict=True):
        for name, batch in zip(seen, ids(batches), strict=True):
            seen[name].append(batch)
        step.assign_add(1)
        if int(step) % SAVED_AT == 0:
            manager.save()
        if int(step) == KILLED_AT and not restarted:
            report(**seen)
            os.kill(os.getpid(), signal.SIGKILL)
    next_pass = ids(datasets["seeded"])
    iterators = half_read(tf, folder, slow=True)
    report(**seen, next_pass=next_pass, ended=time.time())
    return iterators


def convert_on_many_threads(io):
    """The first conversion registers our operations, and a second registration would abort."""
    adapter, batch, start = io.TensorAdapter(), next(io.RecordBatches()), threading.Barrier(8)

    def convert(_):
        start.wait()
        return flat(ids([adapter.ToBatchTensors(batch)]))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(convert, range(8))) == [ROWS] * 8


def interrupted(tf, folder):
    pressed = threading.Event()

    def interrupt(*_):
        pressed.set()
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    convert_on_many_threads(source(folder))
    dataset = source(folder).TFDataset(batch_size=2, num_epochs=None)
    # Scalars, as TensorFlow 2.21 can crash if Ctrl-C comes while it reads a shape's dimensions.
    for step, _ in enumerate(dataset.map(lambda batch: batch["id"][0, 0])):
        if step == 5:
            report(ended=time.time())
        if pressed.is_set():  # TensorFlow swallows about one in ten, over its own datasets too
            signal.raise_signal(signal.SIGINT)


def reader(tf, folder):
    iterators = half_read(tf, folder, slow=False)
    report(ended=time.time())
    return iterators


def worker(tf, folder):
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    io = source(folder)

    @tf.function
    def step(batch):
        counts = strategy.run(lambda b: tf.reduce_sum(tf.one_hot(b["id"][:, 0], 40), 0), [batch])
        return strategy.reduce("SUM", counts, axis=None)

    def two_epochs(dataset):
        """How often all workers together saw each row."""
        return [sum(step(batch).numpy() for batch in dataset).tolist() for _ in range(2)]

    def own_shard(context):
        return io.TFDataset(batch_size=3, shuffle=True, input_context=context)

    def automatic():
        tf.random.set_seed(strategy.cluster_resolver.task_id)  # as for each worker's own dropout
        return strategy.experimental_distribute_dataset(io.TFDataset(batch_size=6, shuffle=True))

    from_function = two_epochs(strategy.distribute_datasets_from_function(own_shard))
    uncounted = two_epochs(automatic())
    io.NumRows()
    report(from_function=from_function, automatic=uncounted, counted=two_epochs(automatic()))


@contextlib.contextmanager
def started(role, folder, **variables):
    paths = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(paths), **variables}
    command = [sys.executable, __file__, role, folder]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, env=environment, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def result(process, status=0):
    output, errors = process.communicate(timeout=TIMEOUT)
    assert process.returncode == status, output + errors
    return {**json.loads(output.splitlines()[-1]), "exited": time.time()}


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    folder = write_rows(tmp_path_factory.mktemp("training"))
    with started("trainer", folder) as process:
        killed = result(process, -signal.SIGKILL)
    with started("trainer", folder) as process:
        return folder, killed, result(process)


def test_a_killed_trainer_goes_on_with_the_batches_of_an_unbroken_one(training):
    folder, killed, restarted = training
    unbroken = source(folder).TFDataset(**TRAINING, shuffle_seed=7)
    assert killed["seeded"][:SAVED_AT] + restarted["seeded"] == ids(unbroken)
    assert restarted["next_pass"] == ids(unbroken)


def test_a_checkpoint_carries_an_unseeded_order_to_a_new_process(training):
    _, killed, restarted = training
    assert killed["unseeded"][SAVED_AT:] == restarted["unseeded"][: KILLED_AT - SAVED_AT]
    rows = flat(killed["unseeded"][:SAVED_AT] + restarted["unseeded"])
    assert [sorted(rows[at : at + 40]) for at in range(0, len(rows), 40)] == [ROWS] * 3


def test_exit_is_prompt_with_a_slow_map_half_read(training):
    *_, restarted = training
    assert restarted["exited"] - restarted["ended"] < 15  # TensorFlow alone may take 8 s


def test_exit_is_prompt_with_an_iterator_half_read_under_prefetch(tmp_path):
    with started("reader", write_rows(tmp_path)) as process:
        times = result(process)
    assert times["exited"] - times["ended"] < 8


def test_threads_may_race_to_the_first_tensors_and_ctrl_c_ends_a_loop(tmp_path):
    with started("interrupted", write_rows(tmp_path)) as process:
        assert "ended" in process.stdout.readline()
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate(timeout=TIMEOUT)
    assert (process.returncode, "KeyboardInterrupt" in errors) == (-signal.SIGINT, True), errors


@pytest.fixture(scope="module")
def workers(tmp_path_factory):
    folder = write_rows(tmp_path_factory.mktemp("workers"))
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (a, b)]}
    with contextlib.ExitStack() as stack:
        processes = []
        for index in range(2):
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            child = started("worker", folder, TF_CONFIG=config, no_grpc_proxy="127.0.0.1")
            processes.append(stack.enter_context(child))
        return [result(process) for process in processes]


@pytest.mark.parametrize("way", ["from_function", "automatic", "counted"])
def test_two_workers_see_every_row_of_an_unseeded_shuffle_once(workers, way):
    assert [seen[way] for seen in workers] == [[[1] * 40] * 2] * 2


if __name__ == "__main__":
    import tensorflow

    alive_until_exit = globals()[sys.argv[1]](tensorflow, Path(sys.argv[2]))
