"""Trains from Loaders on the backend that KERAS_BACKEND names. test_keras.py runs it."""

import itertools

import keras
import pytest
from packaging.version import Version

import tfxio_lite as tl

ROWS = 23


class Recorder(keras.Model):
    """Keeps the ids that it is trained on, in order."""

    def __init__(self):
        super().__init__()
        self.scale = self.add_weight(shape=(), initializer="ones")
        fixed = {"initializer": "zeros", "trainable": False, "aggregation": "only_first_replica"}
        self.seen = self.add_weight(shape=(128,), **fixed)
        self.count = self.add_weight(shape=(), dtype="int32", **fixed)

    def call(self, features, training=False):
        ids = keras.ops.cast(features["id"], "float32")
        if training:
            places = self.count + keras.ops.cumsum(keras.ops.ones_like(ids, "int32")) - 1
            self.seen.assign(keras.ops.scatter_update(self.seen, places[:, None], ids))
            self.count.assign(keras.ops.max(places) + 1)
        return ids * self.scale


def make_model(**options):
    if keras.backend.backend() == "torch" and Version(keras.__version__) < Version("3.16"):
        options.pop("steps_per_execution", None)  # which that backend did not have
    model = Recorder()
    loss = keras.losses.MeanAbsoluteError(reduction="sum")
    model.compile(keras.optimizers.SGD(0.0), loss, **options)
    return model


def fit(data, model=None, **options):
    model = model or make_model()
    model.fit(data, verbose=0, **options)
    return [int(value) for value in model.seen.numpy()[: int(model.count.numpy())]]


def list_ids(loader, epochs=1):
    return [int(n) for _ in range(epochs) for batch in loader for n in batch[0]["id"]]


def check_states(make):
    """Each state that a callback saves goes on with the batches that are left."""
    for options, keywords in ({}, {}), ({"num_epochs": None}, {"steps_per_epoch": 3}):
        loader, states = make(**options), []

        def save(_, logs, loader=loader, states=states):
            states.append((loader.state_dict()["epoch"], loader.state_dict()["step"]))

        saver = keras.callbacks.LambdaCallback(on_train_batch_end=save, on_epoch_end=save)
        fit(loader.keras(), epochs=2, callbacks=[saver], **keywords)
        if options:
            assert states == [(0, step) for step in (1, 2, 3, 3, 4, 5, 6, 6)]
        else:
            assert states == [divmod(step, 5) for step in (1, 2, 3, 4, 5, 5, 6, 7, 8, 9, 10, 10)]


def check_initial_epochs(make, folder):
    expected = list_ids(make(), 3)
    assert fit(make().keras(), initial_epoch=2, epochs=3) == expected[2 * ROWS :]
    endless = make(num_epochs=None).keras()
    assert fit(endless, initial_epoch=2, epochs=3, steps_per_epoch=3) == expected[28:43]

    def fail(epoch, logs):
        if epoch == 2:
            raise MemoryError

    def restore(*callbacks):
        model = make_model()
        model(next(iter(make()))[0])
        backup = keras.callbacks.BackupAndRestore(f"{folder}-backup")
        return fit(make().keras(), model, epochs=3, callbacks=[backup, *callbacks])

    with pytest.raises(MemoryError):
        restore(keras.callbacks.LambdaCallback(on_epoch_begin=fail))
    assert restore() == expected  # the ids of the first two epochs are among its weights


def check_later_steps(make):
    """A fit that resumes within an epoch has all steps, whatever tf.data or a strategy adds."""
    import tensorflow as tf

    expected, saved = list_ids(make(), 3)[10:], make()
    list(itertools.islice(saved, 2))

    def resume():
        loader = make()
        loader.load_state_dict(saved.state_dict())
        return loader.tf_dataset()

    assert fit(resume().with_options(tf.data.Options()), epochs=3) == expected
    assert fit(resume().filter(lambda *_: True), epochs=3) == expected
    zipped = tf.data.Dataset.zip(resume(), tf.data.Dataset.counter()).map(lambda batch, _: batch)
    assert fit(zipped, epochs=3) == expected
    for dataset in resume(), resume().filter(lambda *_: True):
        with tf.distribute.MirroredStrategy(["CPU"]).scope():
            model = make_model()
        assert fit(dataset, model, epochs=3) == expected


def check(folder):
    source = tl.open(folder)
    tensors = {name: tl.dense(name, []) for name in ("id", "label", "weight")}
    tensors["items"] = tl.padded("items")  # its length differs from batch to batch
    io = source.WithTensors(tensors).Project(list(tensors))

    def make(**options):
        return io.Loader(**{"batch_size": 5, "shuffle_seed": 3, "label_key": "label", **options})

    def draw(seed):
        keras.utils.set_random_seed(seed)
        return list_ids(make(shuffle_seed=None))

    assert draw(1) == draw(1) != draw(2)
    expected = list_ids(make(), 3)
    assert sorted(expected[:ROWS]) == list(range(ROWS)) and expected[:ROWS] != expected[ROWS:-ROWS]
    io = io.Project(["id", "label", "weight"]) if keras.backend.backend() == "jax" else io

    loader = make()
    data = loader.keras()
    assert len(data) == 5
    if keras.backend.backend() != "tensorflow":
        assert data[0][0]["id"].tolist() == expected[:5] and loader.state_dict()["step"] == 0
        other = make().keras()
        assert list_ids(other[index % 5] for index in range(10)) == expected[: 2 * ROWS]
    assert fit(data, epochs=2, validation_data=make().keras()) == expected[: 2 * ROWS]
    assert (loader.state_dict()["epoch"], loader.state_dict()["step"]) == (2, 0)
    assert fit(data, make_model(steps_per_execution=2)) == expected[2 * ROWS :]

    # A peek takes all of this epoch.
    assert fit(make(batch_size=50).keras(), epochs=2) == list_ids(make(batch_size=50), 2)

    model = make_model(steps_per_execution=8)  # and here it asks for more than there is
    assert fit(make().keras(), model, epochs=2) == expected[: 2 * ROWS]

    data, model = make().keras(), make_model()
    stop = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: setattr(model, "stop_training", True)
    )
    fit(data, model, callbacks=[stop])
    assert fit(data, model) == expected[:5] + expected[ROWS : 2 * ROWS]

    saved = make()
    list(itertools.islice(saved, 2))
    loader = make(shuffle_seed=None)
    data = loader.keras()
    loader.load_state_dict(saved.state_dict())
    assert fit(data, epochs=3, class_weight={0: 2.0}) == expected[10:]

    endless = list(itertools.islice(make(num_epochs=None), 6))
    expected = [int(n) for features, _ in endless for n in features["id"]]
    assert fit(make(num_epochs=None).keras(), epochs=3, steps_per_epoch=2) == expected

    data = make(shuffle=False, weight_key="weight", batch_size=50).keras()
    assert make_model().evaluate(data, verbose=0) == pytest.approx(3 * 253)  # the sum of the ids
    data = make(shuffle=False, label_key=None).keras()
    model = make_model()
    for _ in range(2):
        assert model.predict(data, verbose=0).tolist() == list(range(ROWS))

    with pytest.raises(ValueError, match="shuffle=False"):
        model.predict(make(label_key=None).keras(), verbose=0)
    check_states(make)
    check_initial_epochs(make, folder)
    with pytest.raises(Exception, match="used up"):
        fit(io.NumpyBatches(batch_size=5, label_key="label"), epochs=2)

    if keras.backend.backend() == "tensorflow":
        check_later_steps(make)
        batch = next(iter(source.Loader(shuffle=False, batch_size=2).keras()))
        assert batch["items"].to_list() == [[], [1]]
        return
    for name, remedy in ("items", "padded"), ("word", "hash_buckets"):
        with pytest.raises(tl.SchemaError, match=f'"{name}".*{remedy}'):
            source.Project([name]).Loader().keras()
    if keras.backend.backend() == "jax":
        with pytest.raises(tl.DataError, match="jax_enable_x64"):
            model.predict(source.Project(["id", "big"]).Loader(shuffle=False).keras(), verbose=0)
