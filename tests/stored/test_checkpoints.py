"""A checkpoint of a TFDataset iterator that the first release wrote must restore and go on.

checkpoints-v1/ was recorded from commit 1e80808. For each case it has the checkpoint, and a JSON
file of what the saved iterator went on to give. Only that is pinned: the files' "ids of the next
pass" are not used. Never change the folder, nor the data and cases below. To pin a later version as
well, copy this file, give it a new `STORED` folder, and record with
`PYTHONPATH=tests python <the copy>`.
"""

import itertools
import json
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import tfxio_lite as tl

from support.records import example, parse_schema, write_tfrecord

STORED = Path(__file__).with_name("checkpoints-v1")
BATCHES_BEFORE_SAVING = 3
MOST_BATCHES = 16  # taken from an iterator; more than a finite pass has

SCHEMA = """
    feature { name: "id" type: INT }
    feature { name: "label" type: FLOAT }
    feature { name: "name" type: BYTES }
    feature { name: "tags" type: BYTES }
    feature { name: "clicks" type: INT }
"""
FILES = [range(0, 17), range(17, 23), range(23, 47)]


class Case(NamedTuple):
    data: str  # "tfrecord", "counted" (TFRecord with stored row counts) or "parquet"
    cardinality: int
    options: dict
    passes_before: int = 0  # whole iterations before the one that is saved


UNKNOWN, INFINITE = tf.data.UNKNOWN_CARDINALITY, tf.data.INFINITE_CARDINALITY
UNSEEDED = {"shuffle": True, "shuffle_buffer_size": 10}
SEEDED = {**UNSEEDED, "shuffle_seed": 7}
NO_PREFETCH = {"prefetch_buffer_size": 0}
LABEL = {"label_key": "label"}
SHARD = {"num_shards": 2, "shard_index": 1, "num_epochs": 2, "drop_final_batch": True}
CASES = {
    "unknown-in-order": Case("tfrecord", UNKNOWN, {}),
    "unknown-seeded-no-prefetch": Case("tfrecord", UNKNOWN, {**SEEDED, **NO_PREFETCH}),
    "unknown-unseeded-label": Case("tfrecord", UNKNOWN, {**UNSEEDED, **LABEL}),
    "known-seeded-label-second-pass": Case("parquet", 12, {**SEEDED, **LABEL}, passes_before=1),
    "known-unseeded-no-prefetch": Case("counted", 12, {**UNSEEDED, **NO_PREFETCH}),
    "known-shard-resumed": Case("tfrecord", 10, {**SEEDED, **SHARD, "start_batch": 1}),
    "endless-seeded": Case("tfrecord", INFINITE, {**SEEDED, "num_epochs": None}),
    "endless-unseeded-label-no-prefetch": Case(
        "parquet", INFINITE, {**UNSEEDED, **LABEL, **NO_PREFETCH, "num_epochs": None}
    ),
}


def row(i):
    return {
        "id": i,
        "label": i / 2,
        "name": f"n{i}",
        "tags": [f"t{j}" for j in range(i % 3)] or None,
        "clicks": list(range(i, i + i % 4)),
    }


def make_dataset(folder, case):
    for number, ids in enumerate(FILES):
        path, rows = folder / f"part-{number}", [row(i) for i in ids]
        if case.data == "parquet":
            pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=9)
        else:
            write_tfrecord(path, [example(**features) for features in rows])
    if case.data == "counted":
        tl.open(folder).SaveRowCounts()
    tensors = {
        "id": tl.dense("id", []),
        "label": tl.dense("label"),
        "name": tl.dense("name", []),
        "tags": tl.sparse("tags"),
        "clicks": tl.ragged("clicks"),
    }
    io = tl.open(folder, parse_schema(SCHEMA)).WithTensors(tensors)
    return io.TFDataset(batch_size=4, **case.options)


def to_json(value):
    """A batch, or any part of one, as lists and dicts."""
    if isinstance(value, tuple):
        return [to_json(part) for part in value]
    if isinstance(value, dict):
        return {name: to_json(part) for name, part in value.items()}
    if isinstance(value, tf.SparseTensor):
        return {"sparse": to_json((value.indices, value.values, value.dense_shape))}
    if isinstance(value, tf.RaggedTensor):
        return {"ragged": to_json((value.values, value.row_splits))}
    array = value.numpy()
    return (array.astype(str) if value.dtype == tf.string else array).tolist()


def take_batches(iterator):
    return [to_json(batch) for batch in itertools.islice(iterator, MOST_BATCHES)]


def check_next_pass(dataset, case):
    """A new iteration may have any order, and a shard any of the rows."""
    batches = take_batches(iter(dataset))
    ids = [i for batch in batches for i in (batch[0] if isinstance(batch, list) else batch)["id"]]
    all_ids = list(itertools.chain(*FILES))
    if "num_shards" in case.options:
        assert len(batches) == case.cardinality
        assert set(ids) <= set(all_ids)
        assert max(map(ids.count, ids)) <= case.options["num_epochs"]
    elif case.cardinality == INFINITE:
        assert sorted(ids[: len(all_ids)]) == all_ids
    else:
        assert sorted(ids) == all_ids


@pytest.mark.parametrize("name", CASES)
def test_a_restored_iterator_goes_on_as_the_saved_one_did(name, tmp_path):
    expected = json.loads((STORED / f"{name}.json").read_text())
    dataset = make_dataset(tmp_path, CASES[name])
    assert dataset.cardinality() == CASES[name].cardinality

    iterator = iter(dataset)
    tf.train.Checkpoint(iterator=iterator).read(str(STORED / name)).assert_consumed()

    assert take_batches(iterator) == expected["remaining batches"]
    check_next_pass(dataset, CASES[name])


def record_case(name, case, folder):
    dataset = make_dataset(folder, case)
    for _ in range(case.passes_before):
        list(dataset)
    iterator = iter(dataset)
    for _ in range(BATCHES_BEFORE_SAVING):
        next(iterator)
    time.sleep(0.5)  # so that the checkpoint holds prefetched batches, as one from training does
    tf.train.Checkpoint(iterator=iterator).write(str(STORED / name))
    expected = {"remaining batches": take_batches(iterator)}
    (STORED / f"{name}.json").write_text(json.dumps(expected, sort_keys=True) + "\n")


def record():
    """Only for a new version: it refuses to replace what is stored."""
    if STORED.exists():
        raise SystemExit(f"{STORED.name} is never recorded again; name a new version")
    STORED.mkdir()
    for name, case in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            record_case(name, case, Path(folder))


if __name__ == "__main__":
    record()
