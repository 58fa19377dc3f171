"""Lightning's Trainer gets a new order in each epoch, and goes on exactly from its checkpoints."""

import itertools
import json
import pickle
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl

from support.processes import run_python
from support.shaped import write_rows

torch = pytest.importorskip("torch", reason="PyTorch is optional: make test TORCH=1")
pl = pytest.importorskip("lightning.pytorch", reason="Lightning is optional: make test TORCH=1")
pytestmark = pytest.mark.filterwarnings("ignore:::lightning", "ignore::UserWarning")

QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}


class Model(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(()))
        self.steps = []

    def training_step(self, batch):
        features, label = batch
        self.steps.append(features["id"].ravel().tolist())
        return (self.weight * label).mean()

    def validation_step(self, batch):
        self.log("id", batch[0]["id"].double().mean())  # weighted by the batch size that it finds

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


class SaveEverywhere(pl.Callback):
    """Saves wherever ModelCheckpoint can, in files that are named for the steps done."""

    def __init__(self, folder):
        self.folder = folder

    def save(self, trainer, place):
        trainer.save_checkpoint(self.folder / f"{trainer.global_step}-{place}.ckpt")

    def on_train_batch_end(self, trainer, *_):
        self.save(trainer, "step")

    def on_validation_end(self, trainer, _):
        if not trainer.sanity_checking:
            self.save(trainer, "validation")

    def on_train_epoch_end(self, trainer, _):
        self.save(trainer, "epoch")


@pytest.fixture
def io(tmp_path):
    return write_rows(tmp_path / "rows", "parquet", [22])


def make_loader(io, **options):
    options = {"batch_size": 8, "shuffle_seed": 3, **options}
    return io.Loader(framework="torch", label_key="fare", **options)


def fit(io, save_to=None, start=None, validate=False, batch_size=8, num_epochs=1, **options):
    model = Model()
    callbacks = [SaveEverywhere(save_to)] if save_to else []
    trainer = pl.Trainer(
        accelerator="cpu", callbacks=callbacks, enable_checkpointing=False, **QUIET, **options
    )
    validation = make_loader(io) if validate else None
    loader = make_loader(io, batch_size=batch_size, num_epochs=num_epochs)
    trainer.fit(model, loader, validation, ckpt_path=start)
    if validate and "id" in trainer.callback_metrics:
        assert trainer.callback_metrics["id"].item() == pytest.approx(10.5)
    return model.steps


def list_steps(io, epochs, limit=None):
    loader = make_loader(io)
    return [f["id"].ravel().tolist() for _ in range(epochs) for f, _ in list(loader)[:limit]]


@pytest.mark.parametrize("validate", [False, True])
@pytest.mark.parametrize("limit", [None, 2])
@pytest.mark.parametrize("end", ["max_epochs", "max_steps"])
def test_every_checkpoint_goes_on_as_the_unbroken_run(io, tmp_path, end, limit, validate):
    expected = list_steps(io, 3, limit)
    assert len(set(map(tuple, expected))) == len(expected)
    options = {"limit_train_batches": limit, "validate": validate}
    options[end] = 3 if end == "max_epochs" else len(expected)
    assert fit(io, tmp_path, **options) == expected
    for path in sorted(tmp_path.glob("*.ckpt")):
        if (done := int(path.name.partition("-")[0])) < len(expected):
            assert fit(io, start=path, **options) == expected[done:], path.name


@pytest.mark.parametrize("limit", [None, 2])
def test_a_run_that_max_steps_stops_again_and_again(io, tmp_path, limit):
    steps, start = [], None
    for stop in 1, 2, 3, 5, 6, 8, 12:
        steps += fit(io, tmp_path, start, max_steps=stop, limit_train_batches=limit)
        start = tmp_path / f"{stop}-epoch.ckpt"
    assert steps == list_steps(io, 6, limit)[:12]


@pytest.mark.parametrize("options", [{"max_steps": 6}, {"max_epochs": 3, "limit_train_batches": 2}])
def test_an_endless_loader_goes_on_exactly(io, tmp_path, options):
    expected = fit(io, tmp_path, num_epochs=None, **options)
    assert len(set(map(tuple, expected))) == 6
    for path in sorted(tmp_path.glob("[1-5]-*.ckpt")):
        assert fit(io, start=path, num_epochs=None, **options) == expected[int(path.name[0]) :]


def test_checkpoints_of_validations_inside_an_epoch(io, tmp_path):
    options = {"validate": True, "val_check_interval": 1, "max_epochs": 2}
    expected = fit(io, tmp_path, **options)
    for done in range(1, 6):
        assert fit(io, start=tmp_path / f"{done}-validation.ckpt", **options) == expected[done:]


def test_a_ragged_batch_with_strings_is_moved_and_measured(tmp_path):
    table = {"id": [0, 1], "tokens": [[5, 6], [7]], "word": ["a", ""], "label": [0.5, 1.5]}
    pq.write_table(pa.table(table), tmp_path / "rows.parquet")
    [batch] = tl.open(tmp_path).Loader(framework="torch", label_key="label")
    features, label = Model().transfer_batch_to_device(batch, torch.device("meta"), 0)
    assert label.is_meta and features["tokens"].row_splits.is_meta
    assert sorted(features["word"].ravel()) == [b"", b"a"]
    assert pl.utilities.data.extract_batch_size(batch) == 2


def test_loaders_that_are_made_anew_for_each_epoch(io):
    class Reloading(Model):
        def train_dataloader(self):
            return make_loader(io)

    model = Reloading()
    options = {"max_epochs": 3, "reload_dataloaders_every_n_epochs": 1}
    pl.Trainer(accelerator="cpu", enable_checkpointing=False, **QUIET, **options).fit(model)
    assert model.steps == list_steps(io, 3)


def make_trainer(**options):
    return pl.Trainer(accelerator="cpu", enable_checkpointing=False, **QUIET, **options)


@pytest.mark.parametrize("num_epochs", [1, None])
@pytest.mark.parametrize(
    "hook", ["training_step", "on_before_batch_transfer", "on_train_batch_end"]
)
@pytest.mark.parametrize("failing", [0, 1, 2, 3])
def test_a_step_that_fails_is_trained_after_resuming(io, tmp_path, num_epochs, hook, failing):
    model, resumed, calls = Model(), Model(), itertools.count()
    method = getattr(model, hook)

    def fail(*arguments):
        if next(calls) == failing:
            raise MemoryError
        return method(*arguments[: 1 if hook == "training_step" else None])

    setattr(model, hook, fail)
    callbacks = [pl.callbacks.OnExceptionCheckpoint(tmp_path)]
    with pytest.raises(MemoryError):
        trainer = pl.Trainer(accelerator="cpu", max_steps=7, callbacks=callbacks, **QUIET)
        trainer.fit(model, make_loader(io, num_epochs=num_epochs))
    loader, path = make_loader(io, num_epochs=num_epochs), tmp_path / "on_exception.ckpt"
    make_trainer(max_steps=7).fit(resumed, loader, ckpt_path=path)
    assert model.steps + resumed.steps == list_steps(io, 3)[:7]


def test_a_checkpoint_at_an_epochs_end_keeps_a_drawn_seed_and_refuses_other_rows(io, tmp_path):
    model, resumed, path = Model(), Model(), tmp_path / "3-epoch.ckpt"
    trainer = make_trainer(max_epochs=2, callbacks=[SaveEverywhere(tmp_path)])
    trainer.fit(model, make_loader(io, shuffle_seed=None))
    loader = make_loader(io, shuffle_seed=None, batch_size=16)
    make_trainer(max_epochs=2).fit(resumed, loader, ckpt_path=path)
    assert resumed.steps == [model.steps[3] + model.steps[4], model.steps[5]]
    other = make_loader(write_rows(tmp_path / "other", "parquet", [23]), shuffle_seed=None)
    with pytest.raises(ValueError, match="the files changed"):
        make_trainer(max_epochs=2).fit(Model(), other, ckpt_path=path)


@pytest.mark.parametrize("batches", [1, 2])
def test_overfitting_trains_on_the_same_batches_in_each_epoch(io, batches):
    assert fit(io, max_epochs=3, overfit_batches=batches) == list_steps(io, 1, batches) * 3


def test_epochs_of_one_step_move_on_and_looks_do_not(io):
    class Looking(Model):
        def on_train_epoch_start(self):
            next(iter(self.trainer.train_dataloader))

    model = Looking()
    make_trainer(max_epochs=3, limit_train_batches=1).fit(model, make_loader(io))
    assert model.steps == list_steps(io, 3, 1)


def test_predictions_are_not_shuffled_unasked(io):
    model = Model()
    model.predict_step = lambda batch: batch[0]["id"]
    with pytest.raises(ValueError, match="shuffle=False"):
        make_trainer().predict(model, make_loader(io))
    ids = torch.cat(make_trainer().predict(model, make_loader(io, shuffle=False)))
    assert ids.ravel().tolist() == list(range(22))


def test_the_older_package_of_lightning_has_the_callback_too():
    older = pytest.importorskip("pytorch_lightning")
    callbacks = pickle.loads(pickle.dumps(older.Trainer(accelerator="cpu", **QUIET).callbacks))
    assert all(isinstance(each, older.Callback) for each in callbacks)
    assert "LoaderCallback" in [type(each).__name__ for each in callbacks]


DDP = """
import json, os, sys
from pathlib import Path

os.environ.update(GLOO_SOCKET_IFNAME="lo", MASTER_ADDR="127.0.0.1")
sys.path.insert(0, sys.argv[1])
import tfxio_lite as tl
from support.shaped import SCHEMA
from test_lightning import Model, fit

folder = Path(sys.argv[2])
Model.on_train_end = lambda self: (folder / f"{self.global_rank}.json").write_text(
    json.dumps(self.steps)
)
io, start = tl.open(folder / "rows", SCHEMA), folder / "2-step.ckpt"
fit(io, start=start, batch_size=4, max_epochs=2, strategy="ddp_fork", devices=2)
"""


def test_two_ranks_go_on_from_the_checkpoint_of_one(io, tmp_path):
    expected = fit(io, tmp_path, max_epochs=2)[2:]
    run_python(DDP, Path(__file__).parent, tmp_path)
    ranks = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2)]
    assert [sorted(a + b) for a, b in zip(*ranks, strict=True)] == list(map(sorted, expected))
