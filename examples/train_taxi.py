"""Predicts Chicago taxi tips from gzip TFRecords and then, with the same code, from Parquet."""

import argparse
import sys
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

import tfxio_lite as tl

SOURCES = ["csv_example_gen/Split-train", "external/parquet/data.parquet"]
TENSORS = {
    "fare": tl.dense("fare"),
    "miles": tl.dense("trip_miles"),
    "payment": tl.dense("payment_type"),  # strings
    "company": tl.ragged("company"),  # strings; some trips have none
    "tips": tl.dense("tips"),
}
# The schema gives this feature no shape, so its inferred tensor is sparse.
AREA = "dropoff_community_area"
BUCKETS = 128


class TipModel(keras.Model):
    """A small network over two numbers and three categories."""

    def __init__(self) -> None:
        super().__init__()
        self.hidden = keras.layers.Dense(32, activation="relu")
        self.tip = keras.layers.Dense(1)

    def build(self, input_shape: Any) -> None:
        self.hidden.build((None, 2 + 3 * BUCKETS))
        self.tip.build((None, self.hidden.units))

    def call(self, inputs: dict[str, Any]) -> tf.Tensor:
        company = inputs["company"].to_tensor(default_value="")
        categories = [
            tf.strings.to_hash_bucket_fast(inputs["payment"], BUCKETS),
            tf.strings.to_hash_bucket_fast(company, BUCKETS),
            tf.sparse.to_dense(inputs[AREA], default_value=-1),
        ]
        counts = [tf.reduce_sum(tf.one_hot(ids, BUCKETS), axis=1) for ids in categories]
        numbers = [tf.math.log1p(inputs["fare"]), tf.math.log1p(inputs["miles"])]
        return self.tip(self.hidden(tf.concat(numbers + counts, axis=1)))


def train(files: Path, schema: Path) -> list[float]:
    """Returns each epoch's loss. Nothing here depends on the format of `files`."""
    io = tl.open(files, schema=schema).WithTensors(TENSORS).Project([*TENSORS, AREA])
    dataset = io.TFDataset(batch_size=128, shuffle=True, shuffle_seed=0, label_key="tips")

    keras.utils.set_random_seed(0)
    model = TipModel()
    # XLA has no string operations.
    model.compile(keras.optimizers.Adam(0.01), loss="mse", jit_compile=False)
    return model.fit(dataset, epochs=3, shuffle=False, verbose=2).history["loss"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path, help="a folder with TFX's Chicago taxi test data")
    data_dir = parser.parse_args().data_dir

    for source in SOURCES:
        losses = train(data_dir / source, data_dir / "schema_gen/schema.pbtxt")
        if not losses[-1] < losses[0]:
            sys.exit(f"{source}: the loss did not fall: {losses}")
        print(f"{source}: the loss fell from {losses[0]:.3f} to {losses[-1]:.3f}.")


if __name__ == "__main__":
    main()
