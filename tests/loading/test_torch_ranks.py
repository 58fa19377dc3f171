"""Two real processes of torch.distributed share a seed, and check that they agree."""

import itertools

import pyarrow as pa
import pytest

import tfxio_lite as tl

from support.jobs import run_job
from support.layouts import join, list_ids

torch = pytest.importorskip("torch", reason="PyTorch is optional: make test TORCH=1")
dist = torch.distributed
pytestmark = pytest.mark.slow

ROWS = list(range(33))


def open_rows(first=0):
    table = pa.table({"id": range(first, first + len(ROWS))})
    return tl.open(table).WithTensors({"id": tl.dense("id", [])})


def make_loader(first=0, **options):
    return open_rows(first).Loader(batch_size=4, framework="torch", **options)


def train(loader):
    dist.barrier()
    try:
        return list_ids(loader)
    except ValueError as error:
        return str(error)


def read_in_each_way(rank):
    dist.init_process_group("gloo")
    found = {}
    for name, seed in ("1", 1), ("2", 2), ("1 again", 1), ("own seeds", 1 + rank):
        torch.manual_seed(seed)
        found[name] = train(make_loader())
    found["no seed"] = train(torch.seed() and make_loader(num_shards=2, shard_index=rank))

    loader = make_loader()
    if rank == 1:
        next(iter(loader)), next(iter(make_loader(100, shuffle=False)))
    found["look"] = train(loader)
    if rank == 0:
        list(make_loader(100, shuffle=False))
    found["after one read alone"] = train(loader)

    class Wrapper(torch.utils.data.IterableDataset):
        def __iter__(self):
            return iter(loader)

    loader = make_loader()
    found["worker"] = train(torch.utils.data.DataLoader(Wrapper(), batch_size=None, num_workers=1))

    torch.manual_seed(7)
    loader = make_loader(num_shards=1) if rank == 0 else None, make_loader()
    torch.manual_seed(7 + rank)
    found["seeded twice"] = train(make_loader())

    loader = None
    found["own groups"] = train(make_loader(num_shards=2, shard_index=1 - rank, shuffle_seed=rank))
    found["seed"] = train(make_loader(shuffle_seed=42 + rank))
    found["data"] = train(make_loader(first=rank, shuffle_seed=0))
    loader = make_loader(shuffle_seed=0)
    dist.barrier()
    if rank == 0:
        list(itertools.islice(loader, 2))
    found["epoch"] = train(loader)

    dist.barrier()
    loaders = [make_loader(first, shuffle_seed=0) for first in (0, 100)]
    found["two loaders"] = {i: list_ids(loaders[i]) for i in (rank, 1 - rank)}[0]
    dist.barrier()
    return found


@pytest.fixture(scope="module")
def results():
    ranks = run_job(read_in_each_way)
    return {name: [found[name] for found in ranks] for name in ranks[0]}


@pytest.mark.parametrize(
    "name",
    [
        "1",
        "own seeds",
        "no seed",
        "look",
        "after one read alone",
        "two loaders",
        "worker",
        "seeded twice",
    ],
)
def test_every_row_comes_once_in_batches_that_are_not_empty(results, name):
    batches = join(results[name])
    assert sorted(join(batches)) == ROWS and all(batches)


def test_the_first_ranks_seed_decides(results):
    assert results["1"] == results["1 again"] == results["own seeds"] != results["2"]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("seed", "shuffle_seed (4"),
        ("own groups", "shuffle_seed"),
        ("data", "the files"),
        ("epoch", "epoch ("),
    ],
)
def test_ranks_that_disagree_get_an_error(results, name, words):
    assert any(f"disagree on {words}" in found for found in results[name])


def fit_with_lightning(rank):
    import lightning.pytorch as pl

    class Model(pl.LightningModule):
        def __init__(self):
            super().__init__()
            self.norm = torch.nn.BatchNorm1d(1)
            self.steps = []

        def configure_model(self):
            pass

        def training_step(self, batch):
            self.steps.append(batch["id"].tolist())
            return self.norm(batch["id"][:, None].float()).mean()

        def validation_step(self, batch):
            self.log("id", batch["id"].double().mean(), batch_size=len(batch["id"]), sync_dist=True)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)

    def fit(strategy, size):
        model = Model()
        options = {"logger": False, "enable_checkpointing": False, "max_epochs": 1}
        trainer = pl.Trainer(accelerator="cpu", strategy=strategy, devices=2, **options)
        trainer.fit(model, open_rows().Loader(batch_size=size, framework="torch"), make_loader())
        return model.steps, trainer.callback_metrics["id"].item(), model.norm.weight.item()

    one_model = pl.strategies.ModelParallelStrategy(data_parallel_size=1, tensor_parallel_size=2)
    return fit("ddp", 4), fit(one_model, 5)


def test_lightnings_ranks_follow_its_data_parallel_group():
    pytest.importorskip("lightning")
    (ddp, one_model), (other_ddp, other_one_model) = run_job(fit_with_lightning)
    assert sorted(join(ddp[0] + other_ddp[0])) == ROWS
    assert ddp[1] == pytest.approx(16, abs=0.6) and ddp[2] == pytest.approx(1, abs=0.1)
    assert one_model[0] == other_one_model[0] and sorted(join(one_model[0])) == ROWS
