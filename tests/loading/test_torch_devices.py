"""The Loader's PyTorch batches, on the CPU, on "meta", and on a fake GPU."""

import contextlib
import itertools
import pickle

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tensorflow_metadata.proto.v0 import schema_pb2

import tfxio_lite as tl

from support.records import example, write_tfrecord
from support.shaped import SCHEMA

torch = pytest.importorskip("torch", reason="PyTorch is optional: make test TORCH=1")


@pytest.fixture
def io(tmp_path):
    table = {"id": [0, 1, 2], "tokens": [[5, 6], [], [7]], "word": ["a", "b", "c"]}
    pq.write_table(pa.table(table), tmp_path / "rows.parquet")
    sparse = schema_pb2.TensorRepresentation(varlen_sparse_tensor={"column_name": "tokens"})
    io = tl.open(tmp_path)
    return io.WithTensors({**io.TensorRepresentations(), "sparse": sparse})


def list_tensors(batch):
    return [batch["id"], *batch["tokens"], *batch["sparse"]]


def check_values(batch):
    assert [tensor.tolist() for tensor in list_tensors(batch)] == [
        [[0], [1], [2]],
        [5, 6, 7],
        [0, 2, 2, 3],
        [[0, 0], [0, 1], [2, 0]],
        [5, 6, 7],
        [3, 2],
    ]


@pytest.mark.parametrize("device", [None, "cpu", torch.device("cpu")])
def test_a_batch_is_views_of_one_buffer(io, device):
    loader = io.Loader(framework="torch", device=device, shuffle=False)
    [batch] = pickle.loads(pickle.dumps(loader))
    check_values(batch)
    assert len({tensor.untyped_storage().data_ptr() for tensor in list_tensors(batch)}) == 1


def test_every_part_moves_but_strings(io):
    [batch] = io.Loader(framework="torch", device="meta", shuffle=False)
    assert {tensor.device.type for tensor in list_tensors(batch)} == {"meta"}
    assert batch["sparse"].indices.shape == (3, 2)
    assert batch["word"].tolist() == [[b"a"], [b"b"], [b"c"]]


@pytest.mark.parametrize(
    "device", ["cuda:99", 99, -1, "gpu", "xla", "ipu", torch.device("cuda", 99)]
)
def test_a_device_that_is_not_available_fails_at_the_call(io, device):
    with pytest.raises(ValueError, match=r"device .* is not available: \w"):
        io.Loader(framework="torch", device=device)
    with pytest.raises(TypeError, match="device must be"):
        io.Loader(framework="torch", device=True)


@pytest.fixture
def calls(monkeypatch):
    """Fakes two GPUs, of which the second is current, and lists what is asked of them."""
    from tfxio_lite.frameworks.torch.devices import _get_side_stream

    calls, events, active = [], itertools.count(), []
    to = torch.Tensor.to

    class Stream:
        def __init__(self, device, name="side"):
            self.device, self.name = device, name
            if name == "side":
                calls.append(f"new stream on {device}")

        def record_event(self):
            event = next(events)
            calls.append(f"{self.name} records {event}")
            return event

        def wait_event(self, event):
            calls.append(f"{self.name} waits for {event}")

    @contextlib.contextmanager
    def use(stream):
        active.append(stream.name)
        yield
        active.pop()

    def pin(tensor):
        pinned = tensor.clone()
        pinned.pinned = True
        return pinned

    def copy(tensor, device, non_blocking=False):
        assert tensor.pinned and non_blocking
        calls.append(f"{active[-1]} copies to {device}")
        return to(tensor, "cpu", copy=True)

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 1)
    monkeypatch.setattr(torch.cuda, "Stream", Stream)
    monkeypatch.setattr(torch.cuda, "stream", use)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: Stream(device, "main"))
    monkeypatch.setattr(torch.Tensor, "pin_memory", pin)
    monkeypatch.setattr(torch.Tensor, "to", copy)
    monkeypatch.setattr(torch.Tensor, "record_stream", lambda _, s: calls.append(f"{s.name} keeps"))
    _get_side_stream.cache_clear()
    yield calls
    _get_side_stream.cache_clear()


@pytest.mark.parametrize(("device", "name"), [("cuda", "cuda:1"), (0, "cuda:0")])
def test_one_copy_a_batch_runs_ahead_of_the_step_and_the_state(io, calls, device, name):
    loader = io.Loader(batch_size=1, framework="torch", device=device, shuffle=False)
    for batch in loader:
        calls.append(f"row {batch['id'].item()}, step {loader.state_dict()['step']}")
    copy = f"side copies to {name}"
    assert calls == [
        f"new stream on {name}",
        *(copy, "side records 0"),
        *(copy, "side records 1", "main waits for 0", "main keeps", "row 0, step 1"),
        *(copy, "side records 2", "main waits for 1", "main keeps", "row 1, step 2"),
        *("main waits for 2", "main keeps", "row 2, step 3"),
    ]


def test_all_epochs_and_loaders_share_one_stream_for_each_gpu(io, calls, monkeypatch):
    loader = io.Loader(framework="torch", device="cuda")
    list(loader), list(loader), list(io.Loader(framework="torch", device=1))
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    list(loader)
    assert [call for call in calls if "cuda" in call] == [
        "new stream on cuda:1",
        *["side copies to cuda:1"] * 3,
        "new stream on cuda:0",
        "side copies to cuda:0",
    ]


def test_an_error_comes_after_the_batches_that_were_copied_before_it(tmp_path, calls):
    records = [example(id=i, fare=1.0, pay="") for i in (*range(20), "x")]
    io = tl.open(write_tfrecord(tmp_path / "bad", records), SCHEMA)
    steps = []
    for options in {}, {"framework": "torch", "device": "cuda"}:
        loader = io.Loader(batch_size=1, shuffle=False, **options)
        with pytest.raises(tl.DataError, match="bad, record 20"):
            list(loader)
        steps.append(loader.state_dict()["step"])
    assert steps[0] == steps[1] == calls.count("main keeps") == calls.count("side copies to cuda:1")
    assert steps[0] == 20
