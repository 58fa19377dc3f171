"""`Windows`: the values, shapes and errors of windows, and that they are rows in every way."""

import gzip
import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from PIL import Image

import tfxio_lite as tl
from tfxio_lite import ops
from tfxio_lite.testing import check_tfxio

from support.features import read_all
from support.images import encode
from support.processes import run_python
from support.records import (
    Wire,
    bytes_list,
    example,
    parse_schema,
    schema_of,
    sequence_example,
    write_tfrecord,
)
from support.tfds import image, record, sequence, tensor, write_folder

LENGTHS = [5, 0, 1, 3, 9, 2]
STEP = record(
    t=tensor("int32"), action=tensor("float32", 2), observation=record(rgb=image(2, 2, 3))
)
FEATURES = record(id=tensor("int64"), steps=sequence(STEP))


def make_frame(level):
    return encode(Image.new("RGB", (2, 2), (level, level, level)))


def make_episode(number, length):
    steps = range(100 * number, 100 * number + length)
    stored = {"steps/t": steps, "steps/action": [x for t in steps for x in (float(t), -1.0 * t)]}
    stored["steps/observation/rgb"] = [make_frame(t % 100) for t in steps]
    return {"id": number} | (stored if length else {})


@pytest.fixture
def episodes(tmp_path):
    rows = [make_episode(*each) for each in enumerate(LENGTHS)]
    return tl.open(write_folder(tmp_path / "data", FEATURES, train=[rows[:4], rows[4:]]))


def list_windows(size, stride=1, pad=False):
    return [
        [100 * number + min(start + at, length - 1) for at in range(size)]
        for number, length in enumerate(LENGTHS)
        for start in range(0, length if pad else length - size + 1, stride)
    ]


@pytest.mark.parametrize("pad", [False, True])
@pytest.mark.parametrize(("size", "stride"), [(1, 1), (3, 1), (3, 2), (2, 4), (9, 1)])
def test_the_steps_of_each_window(episodes, size, stride, pad):
    io = episodes.Windows("steps", size, stride=stride, pad=pad)
    batch, wanted = read_all(io), np.array(list_windows(size, stride, pad))
    assert io.NumRows() == len(io.Rows()) == len(wanted)
    assert (batch["steps/t"].dtype, batch["steps/t"].tolist()) == (np.int32, wanted.tolist())
    assert batch["steps/action"].tolist() == np.stack([wanted, -wanted], axis=2).tolist()
    assert batch["steps/observation/rgb"].shape == (len(wanted), size, 2, 2, 3)
    assert batch["steps/observation/rgb"][:, :, 0, 0, 0].tolist() == (wanted % 100).tolist()
    assert batch["id"].tolist() == (wanted[:, 0] // 100).tolist()
    if pad:
        is_real = wanted == wanted[:, :1] + np.arange(size)
        assert (batch["window_mask"].dtype, batch["window_mask"].tolist()) == (
            bool,
            is_real.tolist(),
        )
    assert ("window_mask" in batch) == pad


@pytest.mark.parametrize("key", ["steps/observation", "observation/rgb"])
def test_a_size_for_each_column(episodes, key):
    io = episodes.Windows("steps", {key: 2, "steps/action": 4})
    batch = read_all(io)
    assert batch["steps/t"].tolist() == batch["steps/action"][..., 0].tolist() == list_windows(4)
    frames = batch["steps/observation/rgb"][:, :, 0, 0, 0]
    assert frames.tolist() == [[t % 100 for t in window[:2]] for window in list_windows(4)]


def test_tensors_chosen_before_and_after_get_the_dimension(episodes):
    tensors = {
        "rgb": tl.image("steps/observation/rgb", (4, 4), flip=True),
        "action": tl.ragged("steps/action", [2], dtype="float16"),
        "t": tl.padded("steps/t", 7),
    }
    before = read_all(episodes.WithTensors(tensors).Windows("steps", 3))
    assert {name: each.shape[1:] for name, each in before.items()} == {
        "id": (), "rgb": (3, 4, 4, 3), "action": (3, 2), "t": (3,)
    }  # fmt: skip
    after = read_all(episodes.Windows("steps", 3).WithTensors({"rgb": tensors["rgb"]}))
    assert after["rgb"].tolist() == before["rgb"].tolist()


def test_every_output_agrees(episodes):
    check_tfxio(episodes.Windows("steps", {"observation": 2, "action": 3}, pad=True))


def test_projections_have_the_same_windows(episodes):
    io = episodes.Windows("steps", 3, pad=True)
    whole = read_all(io)
    for name in "id", "window_mask", "steps/observation/rgb":
        assert read_all(io.Project([name]))[name].tolist() == whole[name].tolist()
    first = episodes.Project(["steps/t"]).Windows("steps", 3)
    assert {n: t.tolist() for n, t in read_all(first).items()} == {"steps/t": list_windows(3)}


def test_filters_origins_caches_and_fitting(episodes):
    def list_steps(io):
        return read_all(io)["steps/t"].tolist()

    odd = [window for window in list_windows(3, pad=True) if window[0] % 2]
    io = episodes.Windows("steps", 3, pad=True)
    is_odd = pc.bit_wise_and(pc.list_element(pc.field("steps/t"), 0), 1) == 1
    assert list_steps(io.Filter(is_odd)) == list_steps(io.Filter(is_odd).Cache()) == odd
    check_tfxio(io.Filter(is_odd), frameworks=[])
    later = [window for window in list_windows(3) if window[0] >= 300]
    for source in episodes, episodes.Cache():
        assert list_steps(source.Filter(pc.field("id") >= 3).Windows("steps", 3)) == later
    assert list_steps(episodes.Windows("steps", 3).Filter(pc.field("id") >= 3)) == later
    for source in io, io.Cache():
        origins = read_all(source.WithOrigin())
        assert origins["origin_record"].ravel().tolist() == (origins["id"] % 4).tolist()
    scaled = io.WithTensors({"a": tl.dense("steps/action", [3, 2], ops=[ops.normalize()])}).Fit()
    assert read_all(scaled)["a"].std() == pytest.approx(1, 1e-3)
    assert not io.Validate(io.InferSchema()).anomaly_info


def test_fitting_counts_no_padding():
    def find_mean(tensors):
        return ops.list_ops(tensors["x"])[0].mean

    table = pa.table({"x": [[0, 0, 0, 8]], "log": [{"x": [0, 0, 0, 8]}]})
    for column, name in ("x", "x"), ("log.x", "log"):
        io = tl.open(table).Windows(name, 4, pad=True)
        io = io.WithTensors({"x": tl.dense(column, [4], ops=[ops.normalize()])}).Project(["x"])
        for source in io, io.Cache(), tl.mix([io, io], [1, 1]):
            assert find_mean(source.Fit().TensorRepresentations()) == pytest.approx(3.2)

    def check(tensors):
        assert find_mean(tensors) == pytest.approx(3.2)

    beam = pytest.importorskip("apache_beam")
    with beam.Pipeline("FnApiRunner") as pipeline:
        _ = pipeline | pytest.importorskip("tfxio_lite.beam").Fit(io) | beam.Map(check)


def test_the_windows_of_slices_of_one_file(episodes, tmp_path):
    for split, numbers in ("train[:1]+train[2:4]", [0, 2, 3]), ("train[1:3]+train[:2]", [2, 0]):
        io = tl.open(tmp_path / "data", split=split).Windows("steps", 1)
        wanted = [number for number in numbers for _ in range(LENGTHS[number])]
        assert [row["id"] for row in io.Rows()] == wanted


def test_a_field_of_any_length_is_ragged_below_the_steps():
    steps = [{"a": [1, 2], "r": 1}, {"a": [3], "r": 2}]
    io = tl.open(pa.table({"steps": [steps]}))
    for size in 2, {"a": 2, "r": 1}:
        assert read_all(io.Windows("steps", size))["steps.a"].to_list() == [[[1, 2], [3]]]


def test_a_mix_of_windows_and_the_windows_of_a_mix(episodes):
    short, long = (episodes.Filter(pc.field("id") == number) for number in (0, 4))
    ways = (
        tl.mix([short.Windows("steps", 3), long.Windows("steps", 3)], [1, 1]),
        tl.mix([short, long], [1, 1]).Windows("steps", 3),
    )
    for io in ways:
        assert np.bincount(read_all(io)["id"]).tolist() == [7, 0, 0, 0, 7]
    projected = tl.mix([short, long], [1, 1]).Project(["steps/t"]).Windows("steps", 3, pad=True)
    assert read_all(projected).keys() == {"steps/t", "window_mask"}


def test_each_window_has_its_own_randomness(episodes):
    io = episodes.Windows("steps", 1).Map(lambda row, rng: {"draw": rng.random()})
    assert len(set(read_all(io)["draw"])) == sum(LENGTHS)


def test_splits_never_share_steps_and_counts_stay_those_of_the_files(episodes, tmp_path):
    io = episodes.Windows("steps", 2)
    with pytest.raises(ValueError, match="call Split before Windows"):
        io.Split({"a": 1, "b": 1})
    assert sum(part.NumRows() for part in io.Split({"a": 1, "b": 1}, "id", seed=2).values()) == 15
    io.SaveRowCounts()
    assert tl.open(tmp_path / "data").NumRows() == len(LENGTHS)
    assert tl.write(io, tmp_path / "out", "parquet").num_rows == 15
    assert read_all(tl.open(tmp_path / "out"))["steps/action"].shape == (15, 2, 2)


def test_a_struct_a_list_of_structs_and_lists(tmp_path):
    steps = [{"t": t, "o": {"xy": [t, -t]}} for t in range(3)]
    point = pa.struct({"xy": pa.list_(pa.int64(), 2)})
    table = pa.table({
        "steps": pa.array([steps], pa.list_(pa.struct({"t": pa.int64(), "o": point}))),
        "log": [{"name": "a", "t": [0, 1, 2], "tags": [["x"], [], ["y", "z"]]}],
        "xy": pa.array([[step["o"]["xy"] for step in steps]], pa.list_(pa.list_(pa.int64(), 2))),
        "t": [[0, 1, 2]],
    })  # fmt: skip
    pq.write_table(table, tmp_path / "a.parquet")
    times, points = [[0, 1], [1, 2]], [[[0, 0], [1, -1]], [[1, -1], [2, -2]]]
    for io in tl.open(table), tl.open(tmp_path):
        batch = read_all(io.Windows("steps", 2))
        assert (batch["steps.t"].tolist(), batch["steps.o.xy"].tolist()) == (times, points)
        assert batch["t"].to_list() == [[0, 1, 2]] * 2
        batch = read_all(io.Windows("steps", {"o": 1, "t": 2}))
        assert batch["steps.t"].tolist() == times
        assert batch["steps.o.xy"].tolist() == [window[:1] for window in points]
        batch = read_all(io.Windows("log", 2))
        assert batch["log.t"].tolist() == times
        assert batch["log.tags"].to_list() == [[[b"x"], []], [[], [b"y", b"z"]]]
        assert batch["log.name"].flat_values.tolist() == [b"a", b"a"]
        batch = read_all(io.Windows(["xy", "t"], 2))
        assert (batch["t"].tolist(), batch["xy"].tolist()) == (times, points)
        for name in "steps", "log", ["log.t", "xy"]:
            check_tfxio(io.Windows(name, 2, pad=True), frameworks=[])
        kept = io.Windows("steps", 2).Filter(
            lambda rows: [w[0]["t"] == [1] for w in rows["steps"].to_pylist()]
        )
        assert read_all(kept.Project(["steps.o.xy"]))["steps.o.xy"].tolist() == points[1:]


@pytest.mark.parametrize("schema", [None, "infer"])
def test_the_sequence_column(tmp_path, schema):
    lists = {"xy": [[1, 2], [3, 4], [5, 6]], "tags": [["a"], Wire(bytes_list()), ["b", "c"]]}
    write_tfrecord(tmp_path / "a", [sequence_example({"id": 7}, lists)])
    io = tl.open(tmp_path, schema).Windows("##SEQUENCE##", 2)
    assert io.ToTable().to_pylist()[1] == {
        "id": [7],
        "##SEQUENCE##": {"xy": [[3, 4], [5, 6]], "tags": [[], [b"b", b"c"]]},
    }
    xy = read_all(io.WithTensors({"xy": tl.dense("##SEQUENCE##.xy", [2, 2])}))["xy"]
    assert xy.tolist() == [[[1, 2], [3, 4]], [[3, 4], [5, 6]]]
    check_tfxio(io, frameworks=[])


def test_a_declared_shape_makes_the_steps_of_a_sequence_dense(tmp_path):
    write_tfrecord(tmp_path / "a", [sequence_example({}, {"xy": [[1, 2], [3, 4], [5, 6]]})])
    schema = parse_schema("""feature {name: "##SEQUENCE##" type: STRUCT struct_domain {
        feature {name: "xy" type: INT shape {dim {size: 2}}}}}""")
    batch = read_all(tl.open(tmp_path, schema).Windows("##SEQUENCE##", 2))
    assert batch["##SEQUENCE##.xy"].shape == (2, 2, 2)


def test_size_1_unpacks_examples_that_hold_many_rows(tmp_path):
    records = [example(x=[1, 2, 3], xy=[0.0] * 6, day=5), example(x=[4], xy=[0.5, 1.5], day=6)]
    path = write_tfrecord(tmp_path / "a", records)
    io = tl.open(path, schema_of({"x": "INT", "xy": "FLOAT", "day": "INT"}))
    with pytest.raises(tl.DataError, match=r'record 0: .*"xy" has 6 steps.*ragged\(column'):
        io.Windows(["x", "xy"], 1).NumRows()
    rows = io.WithTensors({"xy": tl.ragged("xy", [2])}).Windows(["x", "xy"], 1)
    batch = read_all(rows.Filter(pc.field("x") > 2))
    assert batch["x"].tolist() == [[3], [4]]
    assert batch["xy"].tolist() == [[[0, 0]], [[0.5, 1.5]]]
    assert batch["day"].values.tolist() == [5, 6]


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"steps/t": [1]}, '"steps/t" has 1'),
        ({"steps/action": [1.0]}, '"steps/action" has 1 values'),
        ({"steps/observation/rgb": [make_frame(0)] * 5}, '"steps/observation/rgb" has 5 steps'),
        (
            {"steps/observation/rgb": [make_frame(0)] * 3 + [b"?"]},
            '"steps/observation/rgb" is not a',
        ),
    ],
)
def test_an_error_names_the_episodes_record(tmp_path, change, message, shuffle):
    rows = [make_episode(0, 9), make_episode(1, 9), make_episode(2, 4) | change, make_episode(3, 9)]
    io = tl.open(write_folder(tmp_path, FEATURES, train=[rows])).Windows("steps", 3)
    with pytest.raises(tl.DataError, match=rf"of-00001, record 2: .*{message}"):
        list(io.NumpyBatches(shuffle=shuffle))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (("stpes", 2), tl.SchemaError, 'unknown column or prefix "stpes"'),
        (("id", 2), tl.SchemaError, "has no steps"),
        (("steps", 0), ValueError, "size"),
        (("steps", 1.5), TypeError, "size"),
        (("steps", {}), TypeError, "size"),
        (([], 2), TypeError, "name"),
        ((None, 2), TypeError, "name"),
        (("steps", {1: 2}), TypeError, "size"),
        (("steps", 2**70), ValueError, "at most"),
        (("steps", {"id": 2}), tl.SchemaError, 'unknown column of steps in size "id"'),
    ],
)
def test_wrong_arguments(episodes, arguments, error, message):
    with pytest.raises(error, match=message):
        episodes.Windows(*arguments)


def write_sorted(folder, compress=False):
    """400 episodes of 50 steps, of 200 bytes each."""
    step = record(t=tensor("int64"), pad=tensor("string"))
    rows = [
        {"steps/t": range(n * 50, n * 50 + 50), "steps/pad": [bytes(200)] * 50} for n in range(400)
    ]
    write_folder(folder, record(steps=sequence(step)), train=[rows[:300], rows[300:]])
    for path in folder.glob("*tfrecord*") if compress else ():
        path.write_bytes(gzip.compress(path.read_bytes()))
    return tl.open(folder).Windows("steps", 4).Project(["steps/t"])


@pytest.mark.parametrize("compress", [False, True])
def test_windows_are_shuffled_across_episodes_and_resume_on_other_ranks(tmp_path, compress):
    def list_starts(batches):
        return [batch["steps/t"][:, 0].tolist() for batch in batches]

    options = {"shuffle_seed": 3, "shuffle_buffer_bytes": 2**21}
    io = write_sorted(tmp_path, compress)
    whole = list_starts(io.Loader(batch_size=200, **options))
    assert sorted(t for batch in whole for t in batch) == [t for t in range(20_000) if t % 50 < 47]
    assert min(len({t // 50 for t in batch}) for batch in whole) > 30
    assert min(len({t // 2500 for t in batch}) for batch in whole) >= 7

    loader = io.Loader(batch_size=200, **options)
    batches = iter(loader)
    assert list_starts(next(batches) for _ in range(30)) == whole[:30]
    state, rest = json.loads(json.dumps(loader.state_dict())), []
    again = tl.open(tmp_path).Windows("steps", 4).Project(["steps/t"])
    for rank in range(4):
        loader = again.Loader(batch_size=50, num_shards=4, shard_index=rank, **options)
        loader.load_state_dict(state)
        rest.append(list_starts(loader))
    assert [[t for part in step for t in part] for step in zip(*rest, strict=True)] == whole[30:]
    with pytest.raises(ValueError, match="would repeat or lose rows"):
        tl.open(tmp_path).Windows("steps", 5).Loader(batch_size=200, **options).load_state_dict(
            state
        )


@pytest.mark.slow
def test_memory_is_bounded_and_flat_over_epochs(tmp_path):
    """400 MB of steps, whose windows would take 6 GB if each had its own."""
    step = record(t=tensor("int64"), frame=tensor("string"))
    rows = [{"steps/t": range(100), "steps/frame": [bytes(10_000)] * 100}] * 100
    write_folder(tmp_path, record(steps=sequence(step)), train=[rows] * 4)
    program = """
        import re, sys, tfxio_lite as tl
        def peak():
            return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) // 1024
        io = tl.open(sys.argv[1]).Windows("steps", 16, stride=2)
        loader, start = io.Loader(batch_size=16, shuffle_buffer_bytes=2**25, num_threads=2), peak()
        for _ in range(3):
            assert sum(len(batch["steps/t"]) for batch in loader) == 400 * 43
            print(peak() - start)
    """
    first, _, last = map(int, run_python(program, tmp_path).split())
    assert last < 260
    assert last < first + 40
