"""Writes a small data set, reads it as Arrow RecordBatches and trains a Keras model on it."""

import sys
import tempfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import tfxio_lite as tl

SCHEMA = """
feature { name: "miles" type: FLOAT shape { dim { size: 1 } } presence { min_fraction: 1 } }
feature { name: "city" type: BYTES shape { dim { size: 1 } } presence { min_fraction: 1 } }
feature { name: "fare" type: FLOAT shape { dim { size: 1 } } presence { min_fraction: 1 } }
"""
BASE_FARES = {"Chicago": 3.0, "Lagos": 1.0, "Oslo": 6.0}


def write_trips(path: Path, rows: int) -> None:
    """Writes tf.Examples whose fare is the city's base fare plus 2 a mile, with some noise."""
    rng = np.random.default_rng(0)
    with tf.io.TFRecordWriter(str(path), "GZIP") as writer:
        for _ in range(rows):
            city = str(rng.choice(list(BASE_FARES)))
            miles = rng.uniform(0, 5)
            example = tf.train.Example()
            features = example.features.feature
            features["miles"].float_list.value.append(miles)
            features["city"].bytes_list.value.append(city.encode())
            features["fare"].float_list.value.append(rng.normal(BASE_FARES[city] + 2 * miles, 0.1))
            writer.write(example.SerializeToString())


def build_model() -> keras.Model:
    miles = keras.Input((1,), name="miles")
    city = keras.Input((1,), dtype="string", name="city")
    one_hot = keras.layers.StringLookup(vocabulary=list(BASE_FARES), output_mode="one_hot")(city)
    fare = keras.layers.Dense(1)(keras.layers.concatenate([miles, one_hot]))
    model = keras.Model({"miles": miles, "city": city}, fare)
    # XLA has no string operations.
    model.compile(keras.optimizers.Adam(0.05), loss="mse", jit_compile=False)
    return model


def main() -> None:
    keras.utils.set_random_seed(0)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_trips(folder / "trips.gz", rows=4096)
        (folder / "schema.pbtxt").write_text(SCHEMA)

        io = tl.open(folder / "trips.gz", schema=folder / "schema.pbtxt")

        for batch in io.RecordBatches(batch_size=2048):
            print(f"RecordBatch of {batch.num_rows} rows, first: {batch[:1].to_pylist()[0]}")

        dataset = io.TFDataset(batch_size=64, shuffle=True, shuffle_seed=0, label_key="fare")
        losses = build_model().fit(dataset, epochs=5, shuffle=False, verbose=2).history["loss"]

    if not losses[-1] < losses[0]:
        sys.exit(f"The loss did not fall: {losses}")
    print(f"The loss fell from {losses[0]:.3f} to {losses[-1]:.3f}.")


if __name__ == "__main__":
    main()
