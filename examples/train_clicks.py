"""Trains a click model from raw CSV files, and serves it.

python examples/train_clicks.py torch    # serves requests as dicts, without TensorFlow
python examples/train_clicks.py keras    # exports a SavedModel that takes tf.Examples
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

import tfxio_lite as tl
from tfxio_lite import ops

FEATURES = ["numbers", "ids"]
LIKELY = {"site": "site-0", "ad": 0, "hour": 20, "views": 900}
UNLIKELY = {"site": "a new site", "ad": 7, "hour": 3}


def write_data(folder: Path) -> None:
    """People click on even sites in the evening, and on what many others have viewed."""
    rng = np.random.default_rng(0)
    for part in range(4):
        site, ad, hour = (rng.integers(0, count, 5000) for count in (10, 300, 24))
        views = rng.lognormal(3, 2, 5000).astype(int)
        score = 4 * ((site % 2 == 0) & (hour >= 18)) + np.log1p(views) - 5
        columns = {
            "site": [f"site-{number}" for number in site],
            "ad": ad,
            "hour": hour,
            "views": pa.array(views, mask=rng.random(5000) < 0.1),
            "clicked": (score > rng.logistic(size=5000)).astype(int),
        }
        pyarrow.csv.write_csv(pa.table(columns), folder / f"part-{part}.csv")


def fit_features(folder: Path) -> tl.FileTFXIO:
    time_of_day = tl.dense("hour", ops=[ops.bucketize([6, 12, 18])])
    numbers = [tl.dense("views", default=0, ops=[ops.log1p()]), tl.dense("hour")]
    ids = [
        tl.dense("site", ops=[ops.vocabulary()]),
        tl.dense("ad", ops=[ops.vocabulary(min_count=5)]),
        tl.cross(["site", time_of_day], 1000),
    ]
    tensors = {
        "numbers": tl.stack(numbers, ops=[ops.normalize()]),
        "ids": tl.stack(ids),
        "clicked": tl.dense("clicked", dtype="float32"),
    }
    return tl.open(folder).WithTensors(tensors).Fit()


def train_and_serve_torch(io: tl.FileTFXIO, folder: Path) -> list[float]:
    import torch

    tables = torch.nn.ModuleList(torch.nn.Embedding(size, 4) for size in io.NumIds()["ids"])
    head = torch.nn.Linear(2 + 4 * len(tables), 1)

    def predict(numbers: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
        embedded = [table(ids[:, column]) for column, table in enumerate(tables)]
        return torch.sigmoid(head(torch.cat([numbers, *embedded], 1)))

    optimizer = torch.optim.Adam([*tables.parameters(), *head.parameters()], 0.02)
    loader = io.Loader(batch_size=256, framework="torch", label_key="clicked", shuffle_seed=0)
    for _ in range(3):
        for features, label in loader:
            optimizer.zero_grad()
            torch.nn.functional.binary_cross_entropy(predict(**features), label).backward()
            optimizer.step()
    tl.save_tensors(io.Project(FEATURES).TensorRepresentations(), folder / "features.tensors")

    # A server needs the saved tensors and the columns' types, and none of the files.
    columns = pa.schema({"site": pa.string(), **dict.fromkeys(["ad", "hour", "views"], pa.int64())})
    adapter = tl.TensorAdapter(columns, tl.load_tensors(folder / "features.tensors"))
    requests = [adapter.ToNumpy(request) for request in (LIKELY, UNLIKELY)]
    return [predict(*(torch.tensor(each[name]) for name in FEATURES)).item() for each in requests]


def train_and_serve_keras(io: tl.FileTFXIO, folder: Path) -> list[float]:
    import keras
    import tensorflow as tf

    sizes = io.NumIds()["ids"]
    inputs = {"numbers": keras.Input([2]), "ids": keras.Input([len(sizes)], dtype="int64")}
    embedded = [
        keras.layers.Embedding(size, 4)(inputs["ids"][:, i]) for i, size in enumerate(sizes)
    ]
    joined = keras.layers.concatenate([inputs["numbers"], *embedded])
    model = keras.Model(inputs, keras.layers.Dense(1, "sigmoid")(joined))
    model.compile(keras.optimizers.Adam(0.02), "binary_crossentropy")
    loader = io.Loader(batch_size=256, label_key="clicked", shuffle_seed=0)
    model.fit(loader.keras(), epochs=3, verbose=0)

    decode = io.Project(FEATURES).DecodeFunction()
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serve", lambda records: model(decode(records)), decode.input_signature)
    archive.write_out(str(folder / "model"), verbose=False)

    # A server needs only TensorFlow.
    served = tf.saved_model.load(str(folder / "model"))
    requests = pa.RecordBatch.from_pylist([LIKELY, UNLIKELY])
    return served.serve(tl.RecordBatchToExamplesEncoder().encode(requests))[:, 0].numpy().tolist()


if __name__ == "__main__":
    trainers = {"torch": train_and_serve_torch, "keras": train_and_serve_keras}
    if len(sys.argv) != 2 or sys.argv[1] not in trainers:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as data, tempfile.TemporaryDirectory() as output:
        write_data(Path(data))
        likely, unlikely = trainers[sys.argv[1]](fit_features(Path(data)), Path(output))
    print(f"The chance of a click is {likely:.2f} for one request, and {unlikely:.2f} for another.")
    if not likely > 0.8 > 0.2 > unlikely:
        sys.exit("The model did not learn.")
