import copy
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tfxio_lite.frameworks.ranks import find_rank

from support.records import example, parse_schema, write_tfrecord

torch = pytest.importorskip("torch", reason="PyTorch is optional: make test TORCH=1")
pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")

SCHEMA = 'feature { name: "id" type: INT shape {} presence { min_fraction: 1 } }'


@pytest.fixture
def io(tmp_path):
    for name, ids in ("a", range(40)), ("b", range(40, 53)):
        write_tfrecord(tmp_path / name, [example(id=i, pad=b"x" * i * 3) for i in ids])
    return tl.open(tmp_path, parse_schema(SCHEMA))


def loader(dataset, **options):
    return torch.utils.data.DataLoader(dataset, batch_size=None, **options)


def ids(batches):
    return [batch["id"].tolist() for batch in batches]


def rows(batches):
    return sorted(i for batch in batches for i in batch)


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_two_workers_see_every_row_once_in_a_new_order_each_epoch(io, start_method):
    dataset = io.TorchDataset(batch_size=4, shuffle=True)
    batches = loader(
        dataset, num_workers=2, multiprocessing_context=start_method, persistent_workers=True
    )
    first = ids(batches)
    dataset.set_epoch(1)
    second = ids(batches)
    assert rows(first) == rows(second) == list(range(53))
    assert first != second


@pytest.mark.parametrize(
    "options", [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}]
)
def test_each_iteration_has_a_new_order_and_set_epoch_chooses_one(io, options):
    batches = loader(io.TorchDataset(batch_size=4, shuffle=True), **options)
    epochs = [ids(batches) for _ in range(3)]
    assert epochs[0] != epochs[1] != epochs[2] != epochs[0]
    batches.dataset.set_epoch(1)
    assert [ids(batches), ids(batches)] == epochs[1:]


def test_a_copy_counts_its_own_epochs_and_an_unshuffled_mix_stays_the_same(io, tmp_path):
    batches = loader(copy.deepcopy(io.TorchDataset(shuffle=True)), num_workers=1)
    assert ids(batches) != ids(batches)
    mix = tl.mix([io, tl.open(tmp_path / "b", parse_schema(SCHEMA))], [1, 1]).TorchDataset()
    assert ids(mix) == ids(mix)


def test_a_look_keeps_a_loaded_position(io):
    first, second = (io.TorchDataset(batch_size=4, shuffle=True) for _ in range(2))
    batches = iter(first)
    next(batches), next(batches)
    second.load_state_dict(first.state_dict())
    next(iter(second))
    assert ids(second) == ids(batches)


def test_a_batch_can_be_exported(mixed, tmp_path):
    class Model(torch.nn.Module):
        def forward(self, batch):
            return batch["a"] + batch["r"].values.sum()

    (batch,) = mixed
    del batch["s"]
    torch.export.save(torch.export.export(Model(), (batch,)), tmp_path / "model.pt2")
    assert torch.export.load(tmp_path / "model.pt2").module()(batch).tolist() == [[4], [5]]


def test_without_workers_the_order_is_that_of_the_other_outputs(io):
    options = {"batch_size": 4, "shuffle": True, "shuffle_seed": 3}
    assert ids(loader(io.TorchDataset(**options))) == ids(io.NumpyBatches(**options))


def test_resuming_follows_the_loaders_turns_even_past_a_workers_end(io):
    def read(start):
        dataset = io.TorchDataset(batch_size=6, shuffle=True, shuffle_seed=1, start_batch=start)
        return ids(loader(dataset, num_workers=3))

    whole = read(0)
    for start in 1, 5, len(whole) - 2, len(whole) - 1, len(whole):
        assert read(start) == whole[start:]


def test_ranks_get_disjoint_shares_with_equal_numbers_of_batches(io, monkeypatch):
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 2)

    def read(rank, **options):
        monkeypatch.setattr(torch.distributed, "get_rank", lambda: rank)
        return ids(loader(io.TorchDataset(batch_size=2, shuffle=True, **options), num_workers=2))

    assert rows(read(0) + read(1)) == list(range(53))
    assert len(read(0, drop_final_batch=True)) == len(read(1, drop_final_batch=True)) == 12


def test_forms_of_features(tmp_path):
    table = pa.table({"y": [1.5, 2.5], "s": ["a", "b"], "r": [[1, 2], []], "v": [[7], [8, 9]]})
    pq.write_table(table, tmp_path / "a")
    source = tl.open(tmp_path).WithTensors({"v": tl.sparse("v")})
    ((features, label),) = loader(source.TorchDataset(label_key="y"), num_workers=1)
    assert torch.equal(label, torch.tensor([[1.5], [2.5]], dtype=torch.float64))
    assert features["s"].tolist() == [[b"a"], [b"b"]]
    assert torch.equal(features["r"].row_splits, torch.tensor([0, 2, 2]))
    assert features["r"].to_list() == [[1, 2], []]
    assert features["v"].indices.tolist() == [[0, 0], [1, 0], [1, 1]]


def test_a_workers_error_keeps_its_type_and_text(tmp_path):
    path = write_tfrecord(tmp_path / "a", [example(id=1), example(id=2.0)])
    with pytest.raises(tl.DataError, match='a, record 1: feature "id" is a float_list'):
        list(loader(tl.open(path, parse_schema(SCHEMA)).TorchDataset(), num_workers=1))


def test_the_example_trains_without_tensorflow():
    script = Path(__file__).parents[2] / "examples" / "train_torch.py"
    program = (
        "import runpy, sys; sys.modules['tensorflow'] = None; "
        "runpy.run_path(sys.argv[1], run_name='__main__')"
    )
    subprocess.run([sys.executable, "-c", program, script], check=True, timeout=120)


@pytest.fixture
def mixed(tmp_path):
    table = {"a": [1, 2], "b": [3, 4], "f": [0.5, 1.5], "s": ["x", "y"], "r": [[1, 2], []]}
    pq.write_table(pa.table(table), tmp_path / "a")
    return tl.open(tmp_path).TorchDataset()


def as_lists(batch):
    return {name: v.to_list() if name == "r" else v.tolist() for name, v in batch.items()}


def count_storages(batch):
    tensors = [batch["a"], batch["b"], batch["f"], *batch["r"]]
    return len({tensor.untyped_storage().data_ptr() for tensor in tensors})


MIXED = {"a": [[1], [2]], "b": [[3], [4]], "f": [[0.5], [1.5]], "s": [[b"x"], [b"y"]]}
MIXED["r"] = [[1, 2], []]


@pytest.mark.parametrize("workers", [0, 1])
def test_a_batch_is_views_of_one_buffer(mixed, workers):
    (batch,) = loader(mixed, num_workers=workers)
    assert as_lists(batch) == MIXED
    assert count_storages(batch) == 1


def test_what_a_worker_changes_in_a_batch_arrives(mixed):
    def change(batch):
        batch["a"].squeeze_(1).mul_(10)
        batch["new"] = batch.pop("b") + 1
        return batch

    (batch,) = loader(mixed, num_workers=1, collate_fn=change)
    expected = {name: value for name, value in MIXED.items() if name != "b"}
    assert as_lists(batch) == expected | {"a": [10, 20], "new": [[4], [5]]}


def test_a_batch_is_pinned_by_one_copy(mixed, monkeypatch):
    from torch.utils.data._utils.pin_memory import pin_memory

    if pin_memory(type("Mapping", (dict,), {"pin_memory": lambda _: None})()) is not None:
        pytest.skip("older releases of PyTorch pin each value of a mapping by itself")
    copies = []
    monkeypatch.setattr(
        torch.Tensor, "pin_memory", lambda self, *_: copies.append(1) or self.clone()
    )
    (batch,) = loader(mixed)
    pinned = pin_memory(batch)
    batch["a"].zero_()
    assert (as_lists(pinned), len(copies), count_storages(pinned)) == (MIXED, 1, 1)


def test_a_batch_serves_where_a_dict_of_separate_tensors_does(mixed, tmp_path):
    (batch,) = mixed
    del batch["s"], batch["r"]
    weight = torch.ones(1, dtype=torch.float64, requires_grad=True)
    loss = (batch["f"] * weight).sum()
    batch["a"].add_(1)
    loss.backward()
    assert weight.grad.item() == 2
    assert torch.utils._pytree.tree_map(torch.neg, batch)["b"].tolist() == [[-3], [-4]]
    torch.save(batch, tmp_path / "saved")
    assert torch.load(tmp_path / "saved", weights_only=True)["a"].tolist() == [[2], [3]]


def test_one_shard_is_every_row_on_every_rank(io, monkeypatch):
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 2)
    monkeypatch.setattr(torch.distributed, "get_rank", lambda: 1)
    assert find_rank() == (1, 2)
    assert rows(ids(io.TorchDataset(num_shards=1))) == list(range(53))
    io.NumRows()
    share = io.TorchDataset(batch_size=1)
    assert len(share) == len(ids(share)) < 53


def test_there_is_no_length_while_it_would_take_a_scan(io):
    assert io.TorchDataset()
    with pytest.raises(TypeError, match="until NumRows"):
        len(io.TorchDataset())
    io.NumRows()
    assert len(io.TorchDataset(batch_size=10)) == 6
    with pytest.raises(TypeError, match="endless"):
        len(io.TorchDataset(num_epochs=-1))


@pytest.mark.parametrize(("options", "count"), [({}, 7), ({"drop_final_batch": True}, 3)])
def test_a_loaders_length_counts_each_workers_last_batch(io, options, count):
    io.NumRows()
    batches = loader(io.TorchDataset(batch_size=10, **options), num_workers=3)
    assert len(batches) == len(ids(batches)) == count


@pytest.mark.filterwarnings("ignore:'set_vital' is deprecated")
@pytest.mark.parametrize("workers", [0, 2])
def test_a_stateful_loader_resumes_an_unseeded_shuffle_once(io, workers):
    stateful = pytest.importorskip("torchdata.stateful_dataloader")

    def make_loader():
        dataset = io.TorchDataset(batch_size=4, shuffle=True)
        return stateful.StatefulDataLoader(dataset, batch_size=None, num_workers=workers)

    first, second = make_loader(), make_loader()
    first.dataset.set_epoch(3)
    batches = iter(first)
    for _ in range(5):
        next(batches)
    second.load_state_dict(first.state_dict())
    assert ids(second) == ids(batches)
    assert rows(ids(second)) == list(range(53))


def test_a_state_of_another_read_is_refused(io):
    state = io.TorchDataset(batch_size=4).state_dict()
    with pytest.raises(ValueError, match=r"batch_size was 4, not 8$"):
        io.TorchDataset(batch_size=8).load_state_dict(state)
    with pytest.raises(ValueError, match="upgrade tfxio_lite"):
        io.TorchDataset(batch_size=4).load_state_dict({**state, "version": 3})


def test_an_unseeded_shuffle_follows_manual_seed(io):
    def read_twice(seed):
        torch.manual_seed(seed)
        return [ids(io.TorchDataset(shuffle=True)) for _ in range(2)]

    first, second = read_twice(1)
    assert first != second
    assert read_twice(1) == [first, second] != read_twice(2)
