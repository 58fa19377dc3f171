"""BeamSource on runners with two worker processes."""

import os
import pickle
import subprocess
import sys
import uuid
from pathlib import Path

import apache_beam as beam
import distributed
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.dask.dask_runner import DaskRunner
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

import tfxio_lite as tl
from tfxio_lite.beam import StatisticsFn, Write

from support.records import example, rows_of, schema_of, write_tfrecord

pytestmark = pytest.mark.slow

SCHEMA = schema_of({"id": "INT", "text": "BYTES"})


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    for part in range(8):
        ids = range(100 * part, 100 * part + 100)
        write_tfrecord(folder / "records" / str(part), [example(id=i, text=str(i)) for i in ids])
    table = pa.table({"id": range(800), "text": list(map(str, range(800)))})
    pq.write_table(table, folder / "table", row_group_size=25)
    return {name: tl.open(folder / name, SCHEMA) for name in ("records", "table")}


@pytest.fixture(scope="module")
def dask_options():
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        yield PipelineOptions(
            ["--dask_client_address", cluster.scheduler_address, "--dask_partition_size", "1"]
        )


def saving(folder):
    """A step that runners fuse with the read, so its process is the one that read the batch."""
    folder.mkdir()

    def save(batch):  # a closure, since workers cannot import this module
        (folder / f"{os.getpid()}-{uuid.uuid4()}").write_bytes(pickle.dumps(batch))

    return beam.Map(save)


def assert_two_processes_read(source, folder):
    paths = list(folder.iterdir())
    rows = [row for path in paths for row in pickle.loads(path.read_bytes()).to_pylist()]
    assert sorted(rows, key=lambda row: row["id"]) == rows_of(source)
    assert len({int(path.name.partition("-")[0]) for path in paths} - {os.getpid()}) == 2


def run_on_dask(pipeline):
    result = pipeline.run()
    with result.client:
        result.wait_until_finish()


@pytest.mark.parametrize("name", ["records", "table"])
def test_both_dask_workers_read(sources, dask_options, tmp_path, name):
    pipeline = beam.Pipeline(DaskRunner(), dask_options)
    _ = pipeline | sources[name].BeamSource(64) | saving(tmp_path / "out")
    run_on_dask(pipeline)
    assert_two_processes_read(sources[name], tmp_path / "out")


def test_a_failure_on_a_dask_worker_names_file_and_record(dask_options, tmp_path):
    path = write_tfrecord(tmp_path / "bad", [example(id=0), example(id="one")])
    pipeline = beam.Pipeline(DaskRunner(), dask_options)
    _ = pipeline | tl.open(path, SCHEMA).BeamSource()
    with pytest.raises(Exception, match=f"{path}, record 1: "):
        run_on_dask(pipeline)


def test_both_fn_api_processes_read(sources, tmp_path):
    options = PipelineOptions([], direct_running_mode="multi_processing", direct_num_workers=2)
    with beam.Pipeline(FnApiRunner(), options) as pipeline:
        for name, source in sources.items():
            batches = pipeline | f"Read {name}" >> source.BeamSource(64)
            _ = batches | f"Save {name}" >> saving(tmp_path / name)
    for name, source in sources.items():
        assert_two_processes_read(source, tmp_path / name)


def test_the_sink_on_dask_writes_every_row_or_fails(sources, dask_options, tmp_path):
    pipeline = beam.Pipeline(DaskRunner(), dask_options)
    _ = pipeline | sources["records"].BeamSource(64) | Write(tmp_path / "out", "parquet")
    if beam.__version__.startswith(("2.69.", "2.75.")):
        with pytest.raises(RuntimeError, match="drops the output of finish_bundle"):
            run_on_dask(pipeline)
        return
    run_on_dask(pipeline)
    rows = rows_of(tl.open(tmp_path / "out", SCHEMA))
    assert sorted(rows, key=lambda row: row["id"]) == rows_of(sources["records"])


def test_statistics_on_dask(sources, dask_options, tmp_path):
    pipeline = beam.Pipeline(DaskRunner(), dask_options)
    figures = pipeline | sources["records"].BeamSource(64) | beam.CombineGlobally(StatisticsFn())
    _ = figures | saving(tmp_path / "figures")
    run_on_dask(pipeline)
    (path,) = (tmp_path / "figures").iterdir()
    assert pickle.loads(path.read_bytes()).features["text"].distinct.count == 800


def test_the_analysis_example_agrees_across_formats():
    command = [sys.executable, Path(__file__).parents[2] / "examples" / "beam_analysis.py"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert result.returncode == 0, result.stderr
    for name in "trips.tfrecord", "trips.parquet":
        assert f"{name}: fare is in 10000 rows, with mean 24.50" in result.stdout
        assert f"{name}: tips is in 5000 rows, with mean 4.00" in result.stdout
