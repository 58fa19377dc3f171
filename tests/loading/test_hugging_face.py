"""Accelerate and Hugging Face's Trainer get each row once, and resume within an epoch."""

import pyarrow as pa
import pytest

import tfxio_lite as tl

from support.jobs import run_job
from support.layouts import join, list_ids

torch = pytest.importorskip("torch", reason="PyTorch is optional: make test TORCH=1")
accelerate = pytest.importorskip("accelerate", reason="Accelerate is optional: make test TORCH=1")
pytestmark = pytest.mark.slow

ROWS = list(range(42))


def open_rows():
    return tl.open(pa.table({"id": ROWS})).WithTensors({"id": tl.dense("id", [])})


def run_trainer(folder, checkpoint=None):
    import transformers

    class Model(torch.nn.Linear):
        def forward(self, id):
            steps.append(id.tolist())
            return {"loss": super().forward(id[:, None].float()).mean()}

    class LoaderTrainer(transformers.Trainer):
        def get_train_dataloader(self):
            return open_rows().Loader(batch_size=4, framework="torch", shuffle_seed=self.args.seed)

    steps = []
    arguments = transformers.TrainingArguments(
        folder, num_train_epochs=3, gradient_accumulation_steps=2, save_steps=1, use_cpu=True
    )
    LoaderTrainer(Model(1, 1), arguments).train(checkpoint and f"{folder}/{checkpoint}")
    return steps


def read_in_each_way(rank, folder):
    accelerator, found = accelerate.Accelerator(cpu=True), {}
    for workers in 0, 2:
        dataset = open_rows().TorchDataset(batch_size=4, shuffle=True)
        plain = torch.utils.data.DataLoader(dataset, batch_size=None, num_workers=workers)
        prepared = accelerator.prepare(plain)
        found[f"{workers} workers"] = [list_ids(prepared), list_ids(prepared), len(prepared)]
    found["not prepared"] = [list_ids(plain), len(plain)]

    loader = accelerator.prepare(open_rows().Loader(batch_size=4, framework="torch"))
    accelerator.register_for_checkpointing(loader)
    batches = iter(loader)
    list_ids(batches, 2)
    accelerator.save_state(f"{folder}/state")
    accelerator.wait_for_everyone()
    found["rests"] = [list_ids(batches)]
    for wrap in iter, lambda each: accelerator.skip_first_batches(each, 2):
        accelerator.load_state(f"{folder}/state")
        found["rests"].append(list_ids(wrap(loader)))

    found["trainer"] = [
        run_trainer(folder, name) for name in (None, "checkpoint-4", "checkpoint-3")
    ]
    return found


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    pytest.importorskip("transformers")
    return run_job(read_in_each_way, tmp_path_factory.mktemp("trainer"))


@pytest.mark.parametrize("name", ["0 workers", "2 workers"])
def test_a_prepared_dataloader_has_every_row_in_a_new_order_each_epoch(results, name):
    (first, second, length), (other_first, other_second, _) = (each[name] for each in results)
    assert sorted(join(first + other_first)) == sorted(join(second + other_second)) == ROWS
    assert first != second and len(first) == length


def test_a_dataloader_that_is_not_prepared_has_the_ranks_own_rows(results):
    (first, length), (other, _) = (each["not prepared"] for each in results)
    assert sorted(join(first + other)) == ROWS and len(first) == length


def test_accelerate_resumes_a_loader(results):
    for unbroken, resumed, skipped in (each["rests"] for each in results):
        assert unbroken == resumed == skipped and len(unbroken) == 4


def test_the_trainer_resumes_within_an_epoch_and_at_its_end(results):
    for unbroken, within, at_end in (each["trainer"] for each in results):
        assert (within, at_end) == (unbroken[8:], unbroken[6:])
    assert sorted(join(join(each["trainer"][0] for each in results))) == sorted(ROWS * 3)


def test_batches_are_not_skipped_in_an_order_that_was_just_drawn():
    with pytest.raises(ValueError, match="shuffle_seed"):
        list(accelerate.skip_first_batches(open_rows().Loader(batch_size=4, framework="torch"), 2))


def test_ragged_batches_are_refused_rather_than_cut():
    dataset = tl.open(pa.table({"words": [[1, 2], [3]]})).TorchDataset()
    loader = torch.utils.data.DataLoader(dataset, batch_size=None)
    with pytest.raises(tl.SchemaError, match='"words" is ragged'):
        list(accelerate.Accelerator(cpu=True).prepare(loader))
