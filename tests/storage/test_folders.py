"""Which files of a folder are data, and the layouts that other tools leave."""

import datetime
import gzip
import json
import sys
import uuid

import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tfxio_lite.cli.commands import app
from tfxio_lite.sources.access import get_file_source
from tfxio_lite.storage.files import LocalStore

from support.records import example, frame, rows_of, sequence_example

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

README = b"# Trips\n\nFares, tips, and more.\n"
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"a" * 64 + b"\nsize 12\n"


def records(*values):
    return b"".join(frame(example(x=value)) for value in values)


def parquet(*values):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table({"x": values}), sink)
    return sink.getvalue().to_pybytes()


@pytest.fixture
def make(tmp_path):
    def make(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content)
        return tmp_path

    return make


def xs(io, column="x"):
    return [row[column][0] for row in rows_of(io)]


@pytest.mark.parametrize(
    ("reader", "files"),
    [
        (tl.CsvTFXIO, {"README.md": README, "LICENSE": README, "train.csv": b"x,y\n1,a\n2,b\n"}),
        (tl.ParquetTFXIO, {"README.md": README, "data/a.parquet": parquet(1, 2)}),
        (tl.TFExampleRecord, {"a.idx": b"0 30\n30 30\n", "a.tfrecord": records(1, 2)}),
        (tl.TFExampleRecord, {"a.tfrecord.idx": b"0\t0\n1\t30\n", "a.tfrecord": records(1, 2)}),
        (tl.TFExampleRecord, {"state.json": b'{"a": 1}\n', "b": records(1, 2)}),
        (tl.TFExampleRecord, {"a.idx": records(1), "b.md": records(2)}),
        (tl.CsvTFXIO, {"a.csv": b"x,y\n1,a\n", "b.txt": b"x,y\n2,b\n"}),
        (tl.CsvTFXIO, {"README": README, "a.txt": b"x\n1\n", "b.log": b"x\n2\n"}),
    ],
)
def test_only_and_all_files_of_rows_are_read(make, reader, files):
    folder = make(files)
    assert xs(tl.open(folder)) == xs(tl.open(folder / "**")) == xs(reader(folder)) == [1, 2]


def test_a_text_file_of_one_row_is_data(make):
    folder = make({"a.txt": b"1,a\n2,b\n", "b.txt": b"3,c"})
    assert xs(tl.open(folder, column_names=["x", "y"])) == [1, 2, 3]


def test_a_folder_that_hugging_face_saved(tmp_path, make):
    make({"train/state.json": b'{\n"_split": "train"\n}', "dataset_dict.json": b'{"splits": []}'})
    table = pa.table({"x": [1, 2]})
    with pa.ipc.new_stream(tmp_path / "train/data-00000-of-00001.arrow", table.schema) as writer:
        writer.write_table(table)
    assert xs(tl.open(tmp_path, split="train")) == xs(tl.open(tmp_path)) == [1, 2]


@pytest.mark.parametrize("name", ["a", "a.json", "a.jsonl"])
def test_lines_of_json_objects_are_data(make, name):
    assert xs(tl.open(make({name: b'{"x": 1}\n{"x": 2}\n', "features.json": b'{"x": 0}'}))) == [
        1,
        2,
    ]


def test_a_named_file_is_read(make):
    folder = make({"README.md": b"x\n1\n"})
    assert xs(tl.open(folder / "README.md")) == [1]
    with pytest.raises(FileNotFoundError, match="no data file"):
        tl.open(folder)


def test_the_folder_of_an_unfinished_job_is_left_with_a_warning(make):
    folder = make({"Split-train/a": records(1), "Split-train/beam-temp-a-1f/0.a": records(1)})
    with pytest.warns(UserWarning, match="left out"):
        assert xs(tl.open(folder, split="train")) == [1]


LOG = b"2024-05-06 07:00:00,123 started\n2024-05-06 07:00:01,456 done\n"
DOCUMENT = b'{\n  "seed": 1\n}\n'


@pytest.mark.parametrize(
    "files",
    [
        {"a.tfrecord": records(1), "notes.txt": README, "run.log": LOG, "args.json": DOCUMENT},
        {"a.parquet": parquet(1), "vocab.txt": b"a\t3\nb\t2\n", "classes.json": b'["a", "b"]'},
        {"a.jsonl": b'{"x": 1}\n', "notes.txt": README, "run.log": LOG},
        {"a.csv": b"x\n1\n", "args.json": DOCUMENT, "requirements.txt": b"numpy\n"},
        {"iris.data": b"x,y\n1,a\n", "iris.names": README, "SHA256SUMS": b"ab  iris.data\n"},
    ],
)
def test_a_file_that_cannot_be_of_the_datas_format_is_left_out(make, files):
    assert xs(tl.open(make(files))) == [1]


@pytest.mark.parametrize(
    "files",
    [
        {"train.csv": b"x\n1\n", "more.txt": b"2\n3\n"},
        {"train.csv": b"x\n1\n", "run.log": LOG},
        {"train.jsonl": b'{"x": 1}\n', "args.json": b'{"seed": 2}'},
        {"train.jsonl": b'{"x": 1}\n', "manifest.json": b'{"x": 7, "files": 3}'},
        {"train.jsonl": b'{"x": 1}\n', "more.json": b'{\n"x": 2\n}\n'},
    ],
)
def test_a_file_that_may_hold_more_rows_is_named(make, files):
    folder = make(files)
    data, doubtful = files
    with pytest.raises(tl.DataError, match=f"{doubtful}: .*more rows.*a list or a glob"):
        tl.open(folder)
    assert xs(tl.open(folder, split="train")) == xs(tl.open(folder / f"*{data[5:]}")) == [1]


def test_a_json_file_of_one_row_is_data(make):
    assert xs(tl.open(make({"a.jsonl": b'{"x": 1}\n', "b.json": b'{"x": 2}\n'}))) == [1, 2]


@pytest.mark.parametrize("reader", [tl.open, tl.CsvTFXIO])
@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.csv": b"x\n1\n", "b.parquet": parquet(1)}, "a.csv is csv.*b.parquet is parquet"),
        ({"a.parquet": parquet(1), "b.txt": b"x,y\n1,2\n"}, "a.parquet is parquet.*b.txt is csv"),
        ({"a.jsonl": b'{"x": 1}\n', "b.json": b'[{"x": 2}]'}, "b.json is a JSON array"),
        ({"train.tfrecord": POINTER}, "train.tfrecord.*Git LFS pointer"),
        ({"a": b"ORC\x11\0\0"}, "is ORC.*parquet"),
    ],
)
def test_what_cannot_be_read_is_named(make, reader, files, message):
    with pytest.raises(tl.DataError, match=message):
        rows_of(reader(make(files)))


def test_feature_lists_that_begin_late_name_their_reader(make):
    late = frame(sequence_example({"x": 1}, {"steps": [1, 2]}))
    folder = make({"a": records(*range(20_000)) + late})
    with pytest.raises(tl.DataError, match='format="sequence_example"'):
        rows_of(tl.open(folder))
    assert len(rows_of(tl.open(folder, format="sequence_example"))) == 20_001


@pytest.mark.parametrize(
    "files",
    [
        {"X.csv": b"a,b\n1,2\n", "y.csv": b"label\n1\n"},
        {"X_train.csv": b",a\n0,1\n", "y_train.csv": b",label\n0,1\n"},
        {"X_train.csv": b"id,a\n0,1\n", "y_train.csv": b"id,label\n0,1\n"},
        {"sample_submission.csv": b"id,t\n9,0\n", "train.csv": b"id,a,b,t\n1,2,3,4\n"},
        {"data/a.csv": b"a,task\n1,2\n", "meta/tasks.csv": b"task\n2\n"},
        {"data/0.csv": b"a,b,episode\n1,2,0\n", "meta/episodes.csv": b"episode,length\n0,1\n"},
    ],
)
def test_several_tables_are_not_stacked(make, files):
    with pytest.raises(tl.DataError, match=rf"{list(files)[1]}: this seems to be another table"):
        rows_of(tl.open(make(files)))


def test_files_of_one_folder_may_each_have_columns_of_their_own(make):
    table = tl.open(make({"old.csv": b"id,a\n1,2\n", "new.csv": b"b,id\n3,4\n"})).ToTable()
    assert table.to_pydict() == {"b": [[3], None], "id": [[4], [1]], "a": [None, [2]]}


@pytest.mark.parametrize(
    ("glob", "expected"),
    [("part-[^0]", [1]), ("part-[!0]", [1]), ("dir/**.rec", [2, 3]), ("d**b.rec", [3])],
)
def test_globs_match_as_in_tensorflow_and_beam(make, glob, expected):
    names = ["part-0", "part-1", "dir/a.rec", "dir/sub/b.rec"]
    assert xs(tl.open(make({n: records(i) for i, n in enumerate(names)}) / glob)) == expected


def test_few_of_many_files_are_opened(make, monkeypatch):
    files = {f"{i}.tfrecord": records(i) for i in range(300)}
    folder = make(files | {f"{name}.idx": b"0 30\n" for name in files})
    opened = []
    real = LocalStore.open
    monkeypatch.setattr(LocalStore, "open", lambda *args: opened.append(args) or real(*args))
    io = tl.open(folder)
    assert len(opened) < 20
    assert sorted(xs(io)) == list(range(300))


@pytest.mark.parametrize(
    "name", ["{}.parquet", "data/{}-00000-of-00001.parquet", "{}/0.parquet", "en/{}/0.parquet"]
)
def test_splits_of_hugging_face(make, name):
    folder = make({name.format("train"): parquet(1), name.format("dev"): parquet(2)})
    assert xs(tl.open(folder, split="train")) == [1]
    assert xs(tl.open(folder, split="validation")) == [2]
    for reader in tl.open, tl.ParquetTFXIO:
        with pytest.raises(ValueError, match=r'splits dev, train.*split="train"'):
            xs(reader(folder))
    assert xs(tl.open(folder / "**")) == [2, 1]
    with pytest.raises(FileNotFoundError, match=r"holdout.*dev.*train"):
        tl.open(folder, split="holdout")


def test_real_splits_by_file_name(data_dir):
    folder = data_dir / "layouts/split_by_file_name"
    expected = pq.read_metadata(folder / "test.parquet").num_rows
    assert len(rows_of(tl.open(folder, split="test"))) == expected


@pytest.mark.parametrize("below", ["", "1.10.0"])
def test_splits_and_counts_of_tensorflow_datasets(make, below):
    split = {"name": "train", "shardLengths": ["2"], "numBytes": str(2 * len(example(x=1)))}
    shard = "d-train.tfrecord-00000-of-00001"
    files = {
        f"1.9.0/{shard}": records(9),
        f"1.10.0/{shard}": records(1, 2),
        "1.10.0/d-test.tfrecord-00000-of-00001": records(3),
        "1.10.0/dataset_info.json": json.dumps({"splits": [split]}).encode(),
        "1.10.0/label.labels.txt": b"cat\ndog\n",
    }
    io = tl.open(make(files) / below, split="train")
    assert get_file_source(io).catalog.counted
    assert xs(io) == [1, 2]
    with pytest.raises(tl.DataError, match=rf"{shard}.*lists 2 rows in this shard, but it has 1"):
        xs(tl.open(make({f"1.10.0/{shard}": records(1)}) / below, split="train"))


@pytest.mark.parametrize("filesystem", [None, pa.fs.LocalFileSystem()])
@pytest.mark.parametrize("glob", ["", "*.parquet"])
def test_a_delta_table_gives_its_live_rows(data_dir, glob, filesystem):
    pytest.importorskip("deltalake")
    io = tl.open(data_dir / "layouts/delta_simple_table" / glob, filesystem=filesystem)
    assert sorted(xs(io, "id")) == [5, 7, 9]


def test_a_partitioned_delta_table(tmp_path):
    deltalake = pytest.importorskip("deltalake")
    for values in [1, 2], [3, 4]:
        rows = pa.table({"x": values, "k": ["a", "b c%/"]})
        deltalake.write_deltalake(tmp_path, rows, partition_by=["k"], mode="overwrite")
    assert rows_of(tl.open(tmp_path)) == [{"x": [3], "k": [b"a"]}, {"x": [4], "k": [b"b c%/"]}]
    assert xs(tl.open(tmp_path / "k=a")) == [3]


def test_a_delta_table_has_the_columns_of_its_log(tmp_path):
    deltalake = pytest.importorskip("deltalake")
    time = datetime.datetime(2024, 5, 6, 7, tzinfo=datetime.timezone.utc)
    keys = {"code": "7", "day": time.date(), "at": time, "flag": True}
    rows = pa.Table.from_pylist([{"x": 1, **keys}])
    deltalake.write_deltalake(tmp_path, rows, partition_by=list(keys))
    (path,) = tmp_path.rglob("*.parquet")
    pq.write_table(pa.table({"x": [1], "_change_type": [None]}), path)  # as Spark's merge does
    added = deltalake.Field("later", "long")
    deltalake.DeltaTable(tmp_path).alter.add_columns(added)
    for folder in tmp_path, tmp_path / "code=7":
        assert pa.table(tl.open(folder).Plain()).to_pylist() == [{"x": 1, **keys, "later": None}]


def test_a_checkpoint_of_version_2_is_read_on_a_store(tmp_path):
    deltalake = pytest.importorskip("deltalake")
    deltalake.write_deltalake(tmp_path, pa.table({"x": [1]}))
    log = tmp_path / "_delta_log"
    deltalake.DeltaTable(tmp_path).create_checkpoint()
    (classic,) = log.glob("*.checkpoint.parquet")
    (log / "_sidecars").mkdir()
    sidecar = log / "_sidecars/part.parquet"
    actions = pq.read_table(classic).select(["add", "remove"])
    pq.write_table(actions.filter(actions["add"].is_valid()), sidecar)
    first = map(json.loads, (log / f"{0:020}.json").read_text().splitlines())
    features = {"readerFeatures": ["v2Checkpoint"], "writerFeatures": ["v2Checkpoint"]}
    lines = [
        {"checkpointMetadata": {"version": 0}},
        {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}},
        *(action for action in first if "metaData" in action),
        {
            "sidecar": {
                "path": sidecar.name,
                "sizeInBytes": sidecar.stat().st_size,
                "modificationTime": 0,
            }
        },
    ]
    for path in classic, log / "_last_checkpoint", log / f"{0:020}.json":
        path.unlink()
    (log / f"{0:020}.checkpoint.{uuid.uuid4()}.json").write_text("\n".join(map(json.dumps, lines)))
    assert xs(tl.open(tmp_path, filesystem=pa.fs.LocalFileSystem())) == [1]


def test_a_delta_table_with_an_escape_in_its_path_and_a_hidden_partition_key(tmp_path):
    deltalake = pytest.importorskip("deltalake")
    deltalake.write_deltalake(tmp_path / "t", pa.table({"x": [1], "_k": [2]}), partition_by=["_k"])
    folder = (tmp_path / "t").rename(tmp_path / "a%20b")
    assert rows_of(tl.open(folder)) == [{"x": [1], "_k": [2]}]


@pytest.mark.parametrize("glob", ["", "*.parquet"])
def test_a_lost_file_of_a_delta_table_is_an_error(tmp_path, glob):
    deltalake = pytest.importorskip("deltalake")
    for value in 1, 2:
        deltalake.write_deltalake(tmp_path, pa.table({"x": [value]}), mode="append")
    next(tmp_path.glob("*.parquet")).unlink()
    with pytest.raises(FileNotFoundError, match="a file of the Delta table is missing"):
        tl.open(tmp_path / glob)


def test_a_partition_whose_key_starts_with_an_underscore_is_read(make):
    folder = make({"_c0=1/a.parquet": parquet(1), "_temporary/a.parquet": parquet(2)})
    assert rows_of(tl.open(folder)) == [{"x": [1], "_c0": [1]}]


def test_an_emptied_delta_table_says_so(tmp_path):
    deltalake = pytest.importorskip("deltalake")
    deltalake.write_deltalake(tmp_path, pa.table({"x": [1]}))
    deltalake.DeltaTable(tmp_path).delete()
    with pytest.raises(FileNotFoundError, match="latest version of the Delta table has no data"):
        tl.open(tmp_path)


def test_deletion_vectors_are_refused(tmp_path):
    deltalake = pytest.importorskip("deltalake")
    enabled = {"delta.enableDeletionVectors": "true"}
    deltalake.write_deltalake(tmp_path, pa.table({"x": [1]}), configuration=enabled)
    with pytest.raises(tl.DataError, match="deletion vectors"):
        tl.open(tmp_path)


@pytest.mark.parametrize(
    ("kind", "name"),
    [("Delta", "_delta_log/0"), ("Iceberg", "metadata/v1.metadata.json"), ("Hudi", ".hoodie/a")],
)
def test_tables_whose_log_is_not_read_are_refused(make, monkeypatch, kind, name):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    folder = make({name: b"{}", "data/a.parquet": parquet(1)})
    for files in folder, folder / "data", folder / "data/*.parquet":
        with pytest.raises((tl.DataError, ImportError), match=f"(?i){kind}"):
            tl.open(files)
    assert xs(tl.open([folder / "data/a.parquet"])) == [1]


@pytest.mark.parametrize("reader", [tl.open, tl.TFExampleRecord])
@pytest.mark.parametrize(
    ("names", "words"),
    [
        (["7/Split-train/a", "7/Split-eval/a"], "splits eval, train"),
        (["train_test_split/train.rec", "train_test_split/test.rec"], "splits test, train"),
        (["train_data/train.rec", "train_data/test.rec"], "splits test, train"),
        (["train/a.rec", "test.rec"], "splits test, train"),
        (["train/a.rec", "train_extra/a.rec"], "splits train, train_extra"),
        (["val_matched/a.rec", "val_mismatched/a.rec"], "splits val_matched, val_mismatched"),
        (["7/Split-train/a", "8/Split-train/a"], "folders 7, 8"),
        (["v1/train.rec", "v2/train.rec"], "folders v1, v2"),
        (["en/train.rec", "de/train.rec"], "folders de, en"),
        ([f"{v}/d-train.tfrecord-00000-of-00001" for v in ("1.0.0", "2.0.0")], "1.0.0, 2.0.0"),
    ],
)
def test_a_folder_of_several_splits_or_data_sets_lists_them(make, reader, names, words):
    folder = make({name: records(1) for name in names})
    with pytest.raises(ValueError, match=words):
        xs(reader(folder))
    assert xs(reader(folder / "**")) == [1, 1]


@pytest.mark.parametrize(
    ("name", "splits"),
    [
        ("mnli/{}-00000-of-00001.rec", ["validation_matched", "validation_mismatched", "train"]),
        ("all/{}/0000.rec", ["train.clean.100", "train.clean.360", "test.clean"]),
        ("1.0.0/xnli-{}.tfrecord-00000-of-00001", ["translate-train", "train"]),
        ("my-data-{}.tfrecord-00000-of-00001", ["train", "holdout"]),
        ("train_test_split/{}.rec", ["train", "test"]),
        ("7/Split-{}/part-00000-of-00001.rec", ["train", "eval"]),
    ],
)
def test_each_split_has_its_own_name(make, name, splits):
    folder = make({name.format(split): records(i) for i, split in enumerate(splits)})
    assert [xs(tl.open(folder, split=split)) for split in splits] == [[0], [1], [2]][: len(splits)]
    with pytest.raises(FileNotFoundError, match=splits[0]):
        tl.open(folder, split="validation")


def list_splits(make, names, splits):
    """Returns the places in `names` of each split's files."""
    folder = make({name: parquet(i) for i, name in enumerate(names.split())})
    return {split: sorted(xs(tl.open(folder, split=split))) for split in splits}


# What `load_dataset` of datasets 5.2.0 gives for these names.
@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (
            "my_train_file.pq my_test.pq testimonials.pq contest_2020.pq",
            {"train": [0], "test": [1]},
        ),
        ("train-00000-of-00001.pq train-extra.pq test-00000-of-00001.pq", {"train": [0, 1]}),
        (
            "train_0-00000-of-00001.pq train_1-00000-of-00001.pq test_0-00000-of-00001.pq",
            {"train": [0, 1], "test": [2]},
        ),
        ("train.parquet/part-0.pq val.parquet/part-0.pq", {"train": [0], "validation": [1]}),
        ("train.pq eval.pq", {"train": [0], "test": [1]}),
        ("train.pq dev.pq val.pq valid.pq", {"validation": [1, 2, 3]}),
        ("train1.pq train2.pq train_3.pq test1.pq", {"train": [0, 1, 2], "test": [3]}),
        ("train.pq validation_matched.pq validation_mismatched.pq", {"validation": [1, 2]}),
        ("train.clean.100.pq train.clean.360.pq test.clean.pq", {"train": [0, 1], "test": [2]}),
        ("train-00000-of-00001.pq dev-00000-of-00001.pq", {"train": [0], "validation": [1]}),
        ("c4-train.00000-of-00001.pq c4-validation.00000-of-00001.pq", {"validation": [1]}),
        ("data/holdout-00000-of-00001.pq data/main-00000-of-00001.pq", {"holdout": [0]}),
        ("data/train-00000-of-00001.pq data/test-00000-of-00001.pq train_few.pq", {"train": [0]}),
        (
            "data/train.clean.100-00000-of-00001.pq data/test.clean-00000-of-00001.pq",
            {"test.clean": [1]},
        ),
        ("my_train_dir/a.pq train-2/a.pq my_test_dir/a.pq", {"train": [0, 1], "test": [2]}),
        ("train/a.pq test/a.pq train_extra.pq", {"train": [0]}),
        ("train/a.pq train/test_1.pq test/a.pq", {"train": [0, 1], "test": [2]}),
        ("train/de/a.pq train/en/a.pq test/en/a.pq", {"train": [0, 1], "test": [2]}),
    ],
)
def test_splits_have_the_files_that_hugging_face_gives_them(make, names, expected):
    assert list_splits(make, names, expected) == expected


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("en/train/a.pq en/train_extra/a.pq", {"train": [0], "train_extra": [1]}),
        ("eval.pq test.pq", {"eval": [0], "test": [1]}),
        ("train.pq val.pq train_val.pq", {"train": [0], "validation": [1], "train_val": [2]}),
        ("validation_matched.pq validation_mismatched.pq", {"validation_matched": [0]}),
    ],
)
def test_a_name_of_its_own_keeps_a_file_apart_where_hugging_face_would_merge(make, names, expected):
    assert list_splits(make, names, expected) == expected


def test_each_folder_of_a_saved_dataset_dict_is_a_split(make):
    """The splits are those that `load_from_disk` of datasets 5.2.0 gives."""
    splits = ["holdout", "validation_matched", "validation_mismatched"]
    folder = make({"dataset_dict.json": json.dumps({"splits": splits}).encode()})
    names = " ".join(f"{split}/data-00000-of-00001.pq" for split in splits)
    assert list(list_splits(make, names, splits).values()) == [[0], [1], [2]]
    for split in None, "validation":
        with pytest.raises(ValueError, match=".*".join(splits)):
            tl.open(folder, split=split)


def test_splits_have_the_files_that_tensorflow_datasets_gives_them(make):
    """The names are those that tensorflow-datasets 4.9.10 writes."""
    splits = ["train", "translate-train", "validation_matched", "test-dev", "test"]
    make({"1.10.0/dataset_info.json": b"{}"})
    folder = make(
        {f"1.10.0/xnli-{s}.tfrecord-00000-of-00001": records(i) for i, s in enumerate(splits)}
    )
    assert [xs(tl.open(folder, split=split)) for split in splits] == [[0], [1], [2], [3], [4]]


def test_a_file_that_a_card_lists_must_be_there(make):
    card = b"""---
configs:
- config_name: default
  data_files:
  - {split: train, path: [a.rec, b.rec]}
  - {split: test, path: c.rec}
---
"""
    folder = make({"README.md": card, "a.rec": records(1), "c.rec": records(3)})
    with pytest.raises(FileNotFoundError, match=r"lists b\.rec, which is missing"):
        tl.open(folder, split="train")
    assert xs(tl.open(folder, split="test")) == [3]


def test_a_data_sets_card_says_which_files_each_split_has(make):
    config = "- config_name: {}\n  data_files:\n  - split: {}\n    path: {}\n"
    first, second = config.format("a", "holdout", "[x/*.rec]"), config.format("b", "train", "y.rec")
    files = {"x/1.rec": records(1), "x/deeper/2.rec": records(2), "y.rec": records(3)}
    folder = make(files | {"README.md": f"---\nconfigs:\n{first}{second}---\n# Hello".encode()})
    with pytest.raises(ValueError, match="configurations a, b"):
        tl.open(folder, split="train")
    make({"README.md": f"---\nconfigs:\n{first}  default: true\n{second}---\n".encode()})
    assert xs(tl.open(folder, split="holdout")) == xs(tl.open(folder)) == [1]


@pytest.mark.parametrize("lost", range(3))
def test_a_gap_in_a_series_of_shards_is_named(make, lost):
    folder = make({f"d/a-0000{i}-of-00003.rec": records(i) for i in range(3) if i != lost})
    with pytest.raises(tl.DataError, match=f"d/a-0000{lost}-of-00003.rec"):
        tl.open(folder)
    assert app(["check", str(folder)], standalone_mode=False) == 1
    assert len(xs(tl.open(folder / "d/*"))) == 2


def test_shards_may_count_from_one(make):
    assert xs(tl.open(make({f"a-{i}-of-2.rec": records(i) for i in (1, 2)}))) == [1, 2]


@pytest.mark.parametrize(
    "name",
    [
        *("a.csv.bak", "a.csv~", "a.csv.tmp", "a.csv.orig", "a.bak", "a.csv.BAK", "a.csv.bak2"),
        *("a.csv.bak.gz", "a.csv.save", "#a.csv#", "a.csv.bak.1"),
    ],
)
def test_a_backup_or_draft_of_a_file_is_left_out(make, name):
    assert xs(tl.open(make({"a.csv": b"x\n1\n", name: b"x\n2\n"}))) == [1]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        *((name, "copy of a.csv") for name in ("a.csv.gz", "a (1).csv", "a(1).csv")),
        *(
            (f"b.csv.{tail}", "still")
            for tail in ("crdownload", "filepart", "6eF5b5da", "bz2.part")
        ),
    ],
)
def test_a_copy_or_an_unfinished_file_is_refused(make, name, words):
    rows = b"x,y\n1,2\n"
    folder = make({"a.csv": rows, name: gzip.compress(rows) if name.endswith("gz") else rows})
    with pytest.raises(tl.DataError, match=words):
        tl.open(folder)
    assert xs(tl.open(folder / "?.csv")) == [1]


def test_the_original_of_a_backup_may_be_compressed_but_not_empty(make):
    folder = make({"a.csv.gz": gzip.compress(b"x\n1\n"), "a.csv.bak": b"x\n1\n"})
    assert xs(tl.open(folder)) == [1]
    with pytest.raises(tl.DataError, match=r"b\.csv\.part.*still on its way"):
        tl.open(make({"b.csv": b"", "b.csv.part": b"x\n2\n"}))


@pytest.mark.parametrize(
    "name",
    [
        *("x.parquet-0000{}-of-00002", "x.parquet.0000{}-of-00002", "part-{}.snappy.parquet"),
        *("x.parquet.{}", "x.parquet.00{}", "x.parquet.2024-01-0{}", "x.parquet.part{}"),
        *("x.csv.new{}.parquet", "window{}-00000-of-00001.parquet", "{}/x-00000-of-00001.parquet"),
        *("2024-01-0{}/training_data.parquet", "day{}/ab_test.parquet", "train_{}/a.parquet"),
    ],
)
def test_numbered_and_dated_names_are_parts_of_one_data_set(make, name):
    assert xs(tl.open(make({name.format(i): parquet(i) for i in (0, 1)}))) == [0, 1]


@pytest.mark.parametrize(
    "names",
    [
        ["train-00000-of-00001.pq", "train-00000-of-00002.pq", "train-00001-of-00002.pq"],
        ["train-00000-of-00001-aaaa.pq", "train-00000-of-00001-bbbb.pq"],
    ],
)
def test_shards_of_two_runs_are_refused(make, names):
    folder = make({name: parquet(1) for name in names})
    with pytest.raises(tl.DataError, match=f"{names[1]}: this shard and {names[0]}"):
        tl.open(folder, split="train")
    assert len(xs(tl.open(folder / "*.pq"))) == len(names)


@pytest.mark.parametrize(
    "files",
    [
        {"april.csv": b"x\n1\n", "may.csv": b"x,a,b\n2,0,0\n"},
        {"april.csv": b"x,a,b\n1,0,0\n", "may.csv": b"x,a,c\n2,0,0\n"},
        {"2023/a.csv": b"x,a\n1,0\n", "2024/a.csv": b"x,b\n2,0\n"},
    ],
)
def test_the_columns_of_one_table_may_grow_or_differ(make, files):
    assert xs(tl.open(make(files))) == [1, 2]


def test_a_folder_with_a_splits_name_may_hold_several(make):
    folder = make({"train/train.pq": parquet(1), "train/val.pq": parquet(2)})
    assert xs(tl.open(folder / "train", split="train")) == [1]
    assert xs(tl.open(folder, split="train")) == [1, 2]  # as datasets has it


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("data_files: data/**/train.pq", [0, 1]),
        ("data_files: '**/a.pq'", [3]),
        ("data_files: data/**.pq", [0, 1, 2]),
        ("data_dir: data/x", [1]),
    ],
)
def test_a_card_chooses_files_by_whole_names(make, entry, expected):
    names = ["data/train.pq", "data/x/train.pq", "data/x/pretrain.pq", "a.pq", "data.pq"]
    make({"README.md": f"---\nconfigs:\n- config_name: default\n  {entry}\n---\n".encode()})
    folder = make({name: parquet(i) for i, name in enumerate(names)})
    assert sorted(xs(tl.open(folder, split="train"))) == expected


def test_a_row_of_json_under_a_well_known_name_is_read(make):
    folder = make({f"{n}.json": b'{"x": %d}' % i for i, n in enumerate(["0", "1", "user_stats"])})
    make({"run_stats.json": b'{"x": 7, "seconds": 3}'})
    assert xs(tl.open(folder)) == xs(tl.open(folder / "*.json")) == [0, 1, 2]
