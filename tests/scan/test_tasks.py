import pickle

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import tfxio_lite
from tfxio_lite.frameworks.engine_rows import prepare_rows
from tfxio_lite.scan.tasks import plan_tasks

from support.records import example, write_tfrecord

ROWS = 60_000
TABLE = pa.table({"id": range(ROWS), "text": [f"{row:0100}" for row in range(ROWS)]})


@pytest.fixture(scope="module", params=["memory", "parquet", "tfrecord", "small files"])
def io(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tasks")
    if request.param == "memory":
        return tfxio_lite.open(TABLE)
    if request.param == "parquet":
        pq.write_table(TABLE, folder / "all.parquet", row_group_size=5000)
    elif request.param == "small files":
        for start in range(0, ROWS, 2000):
            pq.write_table(TABLE.slice(start, 2000), folder / f"{start:06}.parquet")
    else:
        write_tfrecord(folder / "all", (example(**row) for row in TABLE.to_pylist()))
    return tfxio_lite.open(folder)


def read_ids(io, count):
    rows = prepare_rows(io, ["id"], plain=True)
    tasks = [pickle.loads(pickle.dumps(task)) for task in plan_tasks(rows.scannable, count)]
    found = [[i for b in task.read(rows.convert) for i in b["id"].to_pylist()] for task in tasks]
    for task, ids in zip(tasks, found, strict=True):
        assert sum(map(len, task.read())) == len(ids)
        assert task.num_rows in (None, len(ids))
    return found


def test_tasks_share_the_rows_evenly_and_in_order(io):
    first, second = read_ids(io, 2)
    assert first + second == list(range(ROWS))
    assert 0.35 < len(first) / ROWS < 0.65


def test_tasks_keep_a_filter(io):
    found = read_ids(io.Filter(pc.field("id") >= 50_000), 5)
    assert [i for ids in found for i in ids] == list(range(50_000, ROWS))


def test_tasks_of_a_mix_give_its_epoch():
    low, high = (tfxio_lite.open(TABLE.slice(start, 3000)) for start in (0, 3000))
    found = read_ids(tfxio_lite.mix([low, high], [1, 1]), 4)
    assert len(found) == 4
    assert sorted(i for ids in found for i in ids) == list(range(6000))


def test_a_task_of_a_table_in_memory_holds_only_its_rows():
    rows = prepare_rows(tfxio_lite.open(TABLE), None, plain=False)
    sizes = [len(pickle.dumps(task)) for task in plan_tasks(rows.scannable, 4)]
    assert max(sizes) < TABLE.nbytes / 3
