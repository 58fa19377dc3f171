"""Runs TFDV on the output of write_batches.py, in TFDV's own environment: `make tfdv`."""

import sys
from pathlib import Path

import apache_beam as beam
import pyarrow as pa
import tensorflow_data_validation as tfdv
from apache_beam.runners.portability.fn_api_runner import FnApiRunner


def read(path: str) -> pa.RecordBatch:
    return pa.ipc.open_file(path).get_batch(0)


def check(folder: Path) -> None:
    output = str(folder / "statistics.pb")
    with beam.Pipeline(FnApiRunner()) as pipeline:
        (
            pipeline
            | beam.Create([str(path) for path in folder.glob("*.arrow")])
            | beam.Map(read)
            | tfdv.GenerateStatistics()
            | tfdv.WriteStatisticsToBinaryFile(output)
        )
    [dataset] = tfdv.load_stats_binary(output).datasets
    features = {".".join(feature.path.step): feature for feature in dataset.features}
    fare, tags = features["fare"].num_stats, features["tags"].string_stats
    assert dataset.num_examples == 5
    assert (fare.min, fare.mean, fare.max, fare.common_stats.num_missing) == (1, 5, 11, 1)
    assert (tags.unique, tags.top_values[0].value, tags.top_values[0].frequency) == (3, "a", 3)
    if folder.name.startswith("sequence"):
        assert features["##SEQUENCE##.steps"].num_stats.mean == 2
    if folder.name == "parquet":
        means = {"paid": 1, "day": 18263, "tip": 1.25, "stops.minutes": 3}
        assert {name: features[name].num_stats.mean for name in means} == means
    print(f"{folder.name}: statistics of {len(features)} features are right")


if __name__ == "__main__":
    folders = sorted(Path(sys.argv[1]).iterdir())
    assert folders, "there are no batches to check"
    for each in folders:
        check(each)
