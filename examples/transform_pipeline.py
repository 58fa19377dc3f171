"""Runs tf.Transform on generated trips in a Parquet file. Needs the `tfx` extra.

Only the `tl.open` line knows the input, and it reads TFRecords the same way, given a schema.
"""

import tempfile
from pathlib import Path
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam

import tfxio_lite as tl


def write_trips(path: Path, rows: int = 2000) -> None:
    random = np.random.default_rng(0)
    trips = {
        "fare": random.gamma(2.0, 6.0, rows).astype(np.float32),
        "payment": random.choice(["cash", "card", "voucher"], rows, p=[0.6, 0.3, 0.1]),
        "trip_id": np.arange(rows),
    }
    pq.write_table(pa.table(trips), path, row_group_size=500)


def preprocess(inputs: dict[str, Any]) -> dict[str, Any]:
    return {
        "fare": tft.scale_to_z_score(inputs["fare"]),
        "payment": tft.compute_and_apply_vocabulary(inputs["payment"], vocab_filename="payment"),
    }


def transform(source: Path, output: Path) -> None:
    io = tl.open(source).Project(["fare", "payment"])  # trip_id is never read
    with beam.Pipeline("FnApiRunner") as pipeline, tft_beam.Context(str(output / "temp")):
        dataset = (pipeline | io.BeamSource(), io.TensorAdapterConfig())
        transformed, graph = dataset | tft_beam.AnalyzeAndTransformDataset(
            preprocess, output_record_batches=True
        )
        graph | tft_beam.WriteTransformFn(str(output / "graph"))
        (
            transformed
            | tft_beam.EncodeTransformedDataset()
            | beam.io.WriteToTFRecord(str(output / "examples" / "part"))
        )


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_trips(folder / "trips.parquet")
        transform(folder / "trips.parquet", folder)

        graph = tft.TFTransformOutput(str(folder / "graph"))
        result = tl.open(folder / "examples", graph.transformed_metadata.schema)
        fares = np.concatenate([batch["fare"] for batch in result.NumpyBatches()])
        print(f"{len(fares)} fares, mean {abs(fares.mean()):.2f}, deviation {fares.std():.2f}")
        print("Vocabulary:", b", ".join(graph.vocabulary_by_name("payment")).decode())


if __name__ == "__main__":
    main()
