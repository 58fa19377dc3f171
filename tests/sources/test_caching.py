"""`Cache` gives a source's own rows, from a file that is built once and is never stale."""

import datetime
import decimal
import gc
import os
import pickle
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl

ROWS = 3000
TABLE = pa.table(
    {
        "id": range(ROWS),
        "x": pa.array(np.arange(ROWS) / 4, pa.float32()),
        "word": [f"w{i % 7}" for i in range(ROWS)],
    }
)
SEEN = []


def double(batch):
    ids = batch["id"].flatten().to_numpy()
    SEEN.extend(ids.tolist())
    return 2 * ids


def list_ids(batches):
    return [i for batch in batches for i in batch["id"].flatten().to_pylist()]


@pytest.fixture(params=["tfrecord", "gzip", "parquet", "csv", "memory"])
def io(request, tmp_path):
    folder = tmp_path / "data"
    if request.param == "memory":
        return tl.open(TABLE)
    if request.param == "csv":
        pyarrow.csv.write_csv(TABLE, tmp_path / "data.csv")
        return tl.open(tmp_path / "data.csv")
    batches = TABLE.to_batches(500)
    if request.param == "parquet":
        tl.write(batches, folder, "parquet", file_bytes=4000)
        return tl.open(folder)
    compression = "gzip" if request.param == "gzip" else None
    tl.write(batches, folder, "tfrecord", compression=compression, file_bytes=8000)
    return tl.open(folder, "infer")


@pytest.fixture
def path(tmp_path):
    pq.write_table(TABLE, tmp_path / "data.parquet")
    return tmp_path / "data.parquet"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "cache"


CHANGES = {
    "nothing": lambda io: io,
    "filter": lambda io: io.Filter(pc.field("word") != "w3"),
    "no rows": lambda io: io.Filter(pc.field("id") < 0),
    "function": lambda io: io.WithColumns({"twice": double}),
    "replace": lambda io: io.WithColumns({"id": pc.field("x") + 1}).Project(["id", "word"]),
    "origin": lambda io: io.WithOrigin(),
    "split": lambda io: io.Split({"a": 1, "b": 1})["a"],
}


@pytest.mark.slow
def test_steps_before_and_after_a_cache_give_the_same_rows(io, folder):
    for first in "nothing", "filter", "no rows", "function", "replace":
        for name, later in CHANGES.items():
            if first == "no rows" and name == "function":
                continue
            before = CHANGES[first](io)
            plain, cached = later(before), later(before.Cache(folder))
            assert cached.ArrowSchema().equals(plain.ArrowSchema(), check_metadata=True)
            assert cached.ToTable().equals(plain.ToTable(), check_metadata=True), (first, name)
            assert cached.NumRows() == plain.NumRows()


def test_tensors_are_the_same_also_after_pickling(io, folder):
    io = io.Filter(pc.field("id") > 5).WithColumns({"id": pc.field("x") * 2})
    cached = io.Cache(folder)
    cached.NumRows()
    for names in ["id", "word"], ["x"]:
        copy = pickle.loads(pickle.dumps(cached)).Project(names)
        np.testing.assert_equal(list(copy.NumpyBatches()), list(io.Project(names).NumpyBatches()))
    assert len(os.listdir(folder)) == 1


def test_nested_columns_and_times_are_kept(tmp_path, folder):
    day, price = datetime.datetime(2020, 1, 2), decimal.Decimal("1.25")
    user = {"at": day, "price": price, "tags": ["a", None], "ok": True}
    rows = [{"user": user, "users": [user], "at": day, "m": [[1], []], "no": None}, {}] * 3
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "nested.parquet")
    io = tl.open(tmp_path / "nested.parquet")
    for columns in None, ["user.at", "user.price", "user.ok"], ["users.at", "at"]:
        assert io.Cache(folder).ToTable(columns=columns).equals(io.ToTable(columns=columns))
    assert pa.table(io.Cache(folder).Plain()).equals(pa.table(io.Plain()))


@pytest.mark.parametrize("last", [[], [None]])
def test_every_number_is_kept_exactly(folder, last):
    columns = {
        "double": pa.array([0.1, None, -1e300] * 9000),
        "large": pa.array([2**64 - 1, 0, None] * 9000, pa.uint64()),
        "small": pa.array([-3, None, 7] * 9000, pa.int8()),
        "flag": [True, False, None] * 9000,
        "at": pa.array([1, None, -5] * 9000, pa.timestamp("ms")),
        "text": ["", None, "a"] * 9000,
        "list": [[0.5, 2.0], None, []] * 8999 + [None, [], last],
    }
    io = tl.open(pa.table(columns)).WithTensors({name: tl.ragged(name) for name in columns})
    cached = io.Cache(folder)
    assert cached.ToTable().equals(io.ToTable(), check_metadata=True)
    for names in ["double", "large"], ["small", "double", "flag"]:
        found, expected = (next(each.Project(names).NumpyBatches()) for each in (cached, io))
        np.testing.assert_equal(found, expected)


def test_records_without_a_schema(tmp_path, folder):
    batches = [pa.record_batch({"a": [1, 2]}), pa.record_batch({"b": ["x"]})]
    tl.write(batches, tmp_path / "data", "tfrecord", file_bytes=1)
    io = tl.open(tmp_path / "data")
    assert io.Cache(folder).ToTable().equals(io.ToTable())
    assert io.Cache(folder).ToTable(columns=["b"]).equals(io.ToTable(columns=["b"]))


def test_the_shuffle_is_uniform_whatever_the_buffer(io, folder):
    options = {"shuffle": True, "shuffle_seed": 3, "batch_size": 100}
    found = list_ids(io.Cache(folder).RecordBatches(shuffle_buffer_bytes=1000, **options))
    assert found == list_ids(io.RecordBatches(**options)) != list(range(ROWS))


def test_a_projected_mix_caches_each_part(path, folder):
    io = tl.open(path)
    parts = [io.Filter(pc.field("id") < 100), io.Filter(pc.field("id") >= 100)]
    mixed = tl.mix(parts, [1, 1]).Project(["id"])
    options = {"shuffle": True, "shuffle_seed": 1}
    found = list_ids(mixed.Cache(folder).RecordBatches(**options))
    assert found == list_ids(mixed.RecordBatches(**options))
    assert [b"w3" in file.read_bytes() for file in folder.iterdir()] == [False, False]


def test_errors_name_the_original_record(tmp_path, folder):
    pq.write_table(pa.table({"id": [0, 1, 2], "v": [[1], [1], [1, 2]]}), tmp_path / "a.parquet")
    io = tl.open(tmp_path / "a.parquet").Filter(pc.field("id") > 0)
    with pytest.raises(tl.DataError, match=r"a\.parquet, record 2"):
        list(io.WithTensors({"v": tl.dense("v", [1])}).Cache(folder).NumpyBatches())


def test_a_position_resumes_only_on_the_same_rows(path, folder):
    def make_loader(word):
        io = tl.open(path).Filter(pc.field("word") == word).Cache(folder)
        return io.Loader(batch_size=50, shuffle_seed=1)

    loader, resumed = make_loader("w0"), make_loader("w0")
    batches = iter(loader)
    next(batches), next(batches)
    state = loader.state_dict()
    resumed.load_state_dict(state)
    np.testing.assert_equal(list(resumed), list(batches))
    with pytest.raises(ValueError, match="state"):
        make_loader("w1").load_state_dict(state)


def test_a_version_makes_a_cache_last(path, folder):
    def count_calls(version):
        SEEN.clear()
        tl.open(path).WithColumns({"twice": double}, version=version).Cache(folder).ToTable()
        return len(SEEN)

    assert count_calls("a") >= ROWS
    assert count_calls("a") == 0
    assert count_calls("b") >= ROWS


def test_functions_of_one_version_are_told_apart(path, folder):
    def keep_below(limit):
        return tl.open(path).Filter(lambda batch: double(batch) < limit, version=1).Cache(folder)

    assert [keep_below(limit).NumRows() for limit in (10, 20)] == [5, 10]


class Below:
    def __init__(self, limit):
        self.limit = limit

    def __call__(self, batch):
        return double(batch) < self.limit


def between(low, high):
    return lambda batch: (double(batch) >= low) & (double(batch) < high + 0)


@pytest.mark.parametrize(
    "functions",
    [
        (between(np.int64(0), np.int64(4)), between(np.int64(0), np.int64(8))),
        (between(0, np.array([4])), between(0, np.array([8]))),
        (between(4, 8), between(8, 4)),
        (between(0, 8), between(8, 8)),
        (Below(4), Below(8)),
        (Below(4).__call__, Below(8).__call__),
        (lambda batch: double(batch) < 4, lambda batch: double(batch) > 4),
    ],
)
def test_no_function_gets_the_rows_of_another(path, folder, functions):
    for function in functions:
        cached = tl.open(path).Filter(function, version=1).Cache(folder)
        assert cached.NumRows() == tl.open(path).Filter(function).NumRows()


def test_the_cache_of_a_growing_folder_of_images_lasts_and_is_replaced(tmp_path, folder):
    for count, name in enumerate(["b/1.jpg", "b/2.jpg", "c/1.jpg"], 1):
        (tmp_path / "pets" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "pets" / name).write_bytes(b"...")
        assert tl.open(tmp_path / "pets").Cache(folder).NumRows() == count
        assert [file.suffix for file in folder.iterdir()] == [".rows"]
    (tmp_path / "pets" / "a").mkdir()
    labels = tl.open(tmp_path / "pets").Cache(folder).ToTable()["label"]
    assert labels.to_pylist() == [[1], [1], [2]]


def test_mapped_rows_and_loaders_pickle(path):
    io = tl.open(path).Map(lambda row, rng: {"noise": rng.random()})
    rows, loader = io.Rows(), io.Loader(batch_size=1, shuffle=False)
    copied = pickle.loads(pickle.dumps(rows)), next(iter(pickle.loads(pickle.dumps(loader))))
    assert copied[0][0]["noise"] == copied[1]["noise"][0] == rows[0]["noise"]


def test_without_a_version_the_file_goes_with_its_source(path, folder):
    cached = tl.open(path).WithColumns({"twice": double}).Cache(folder)
    cached.ToTable()
    SEEN.clear()
    pickle.loads(pickle.dumps(cached)).ToTable()
    assert (SEEN, len(os.listdir(folder))) == ([], 1)
    del cached
    gc.collect()
    assert os.listdir(folder) == []


def test_changed_data_replaces_the_file(path, folder):
    tl.open(path).Cache(folder).NumRows()
    pq.write_table(TABLE.slice(1), path)
    assert list_ids(tl.open(path).Cache(folder).RecordBatches()) == list(range(1, ROWS))
    assert len(os.listdir(folder)) == 1


def test_a_cut_file_is_rebuilt_and_a_damaged_one_is_an_error_once(path, folder):
    expected = tl.open(path).ToTable()
    tl.open(path).Cache(folder).NumRows()
    (file,) = folder.iterdir()
    content = file.read_bytes()
    for size in 0, 100, len(content) - 1:
        file.write_bytes(content[:size])
        assert tl.open(path).Cache(folder).ToTable().equals(expected)
    file.write_bytes(content.replace(b"w3", b"w4", 1))
    with pytest.raises(tl.DataError, match="is damaged"):
        tl.open(path).Cache(folder).ToTable()
    assert tl.open(path).Cache(folder).ToTable().equals(expected)


PROGRAM = """
import os, sys, tfxio_lite as tl
def note(batch):
    if len(batch) > 64:
        print("built", flush=True)
        if sys.argv[3] == "die":
            os._exit(1)
    return batch["id"]
version = None if sys.argv[3] == "temporary" else 1
io = tl.open(sys.argv[1]).WithColumns({"copy": note}, version=version).Cache(sys.argv[2])
assert io.NumRows() == 3000
"""


@pytest.mark.slow
def test_processes_build_once_and_leave_no_litter(path, folder):
    def run(*modes):
        command = [sys.executable, "-c", PROGRAM, path, folder]
        started = [subprocess.Popen([*command, m], stdout=subprocess.PIPE) for m in modes]
        return sorted((each.communicate()[0].count(b"built"), each.returncode) for each in started)

    assert run("die") == [(1, 1)]
    assert run("temporary") == [(1, 0)]
    assert os.listdir(folder) == []
    assert run("live", "live") == [(0, 0), (1, 0)]
    assert [file.suffix for file in folder.iterdir()] == [".rows"]


def test_a_resumed_write_does_not_call_functions_on_finished_rows(path, tmp_path):
    def write(progress):
        io = tl.open(path).Filter(lambda batch: double(batch) % 3 > 0, version=1)
        io = io.WithColumns({"twice": double}, version=1)
        tl.write(io, tmp_path / "out", "tfrecord", file_bytes=10_000, progress=progress)

    def stop(rows):
        if rows > 1500:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write(stop)
    SEEN.clear()
    reports = []
    write(reports.append)
    kept = [i for i in range(ROWS) if i % 3]
    assert reports[0] > 1000
    assert sorted(SEEN) == kept[reports[0] :]
    assert list_ids(tl.open(tmp_path / "out").RecordBatches()) == kept


@pytest.mark.parametrize("is_cached", [False, True])
def test_rows_are_indexed_after_filters(io, folder, is_cached):
    io = io.Filter(pc.field("word") != "w0")
    rows = (io.Cache(folder) if is_cached else io).Rows()
    kept = [i for i in range(ROWS) if i % 7]
    assert len(rows) == len(kept)
    indices = [2000, 0, np.int32(-1), 700, 0]
    for each in rows, pickle.loads(pickle.dumps(rows)):
        assert [row["id"].item() for row in each.__getitems__(indices)] == [
            kept[i] for i in indices
        ]
        assert repr(each) == repr(io.Rows())
    assert [row["id"].item() for row in rows] == kept
    assert rows[1]["word"] == [b"w2"]
    rows[0]["id"][...] = -1
    assert rows[0]["id"].tolist() == [1]
    for index in len(kept), -len(kept) - 1:
        with pytest.raises(IndexError):
            rows[index]
    with pytest.raises(TypeError):
        rows[1.0]


def test_rows_of_a_mix_are_refused(path):
    with pytest.raises(TypeError, match="each of its sources"):
        tl.mix([tl.open(path)], [1]).Rows()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_rows_in_a_data_loader(path, folder, context):
    data = pytest.importorskip("torch.utils.data")
    rows = (
        tl.open(path).WithColumns({"twice": lambda b: b["id"]}).Cache(folder).Rows(label_key="id")
    )
    rows[0]
    loader = data.DataLoader(
        rows, 2, sampler=[5, 1], num_workers=1, multiprocessing_context=context
    )
    ((features, label),) = loader
    assert label.tolist() == features["twice"].tolist() == [[5], [1]]
    assert len(os.listdir(folder)) == 1
