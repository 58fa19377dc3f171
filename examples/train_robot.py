"""Trains a PyTorch policy on windows of robot episodes, stops, and resumes on more processes.

The episodes are in the RLDS layout of TensorFlow Datasets, which this writes. A dot drifts over the
camera's image, and the actions follow it. So a policy needs two frames to foresee the next actions.
It needs neither TensorFlow nor tensorflow-datasets. `--only-write FOLDER` just writes the episodes.
"""

import io
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from PIL import Image
from torch import distributed, nn

import tfxio_lite as tl

SIDE, HISTORY, HORIZON = 16, 2, 4
BATCH_SIZE = 48  # of all processes together
EPOCHS = 6
STOP_AT_STEP = 130  # in the second epoch


def make_episode(rng: np.random.Generator) -> dict[str, list[bytes] | list[float]]:
    start, speed = rng.uniform(-0.4, 0.4, 2), rng.uniform(-0.06, 0.06, 2)
    places = start + speed * np.arange(rng.integers(6, 12))[:, None]
    grid = np.stack(np.meshgrid(*[np.linspace(-1.2, 1.2, SIDE)] * 2), axis=2)
    frames = []
    for place in places:
        glow = 255 * np.exp(-8 * np.square(grid - place).sum(axis=2))
        Image.fromarray(glow.astype(np.uint8)).save(png := io.BytesIO(), "PNG")
        frames.append(png.getvalue())
    actions = places.astype(np.float32).ravel()
    return {"steps/observation/image": frames, "steps/action": list(actions)}


def write_episodes(folder: Path) -> None:
    def connector(name: str, key: str, **content: object) -> dict[str, object]:
        return {"pythonClassName": f"tensorflow_datasets.core.features.{name}", key: content}

    def record(**features: object) -> dict[str, object]:
        return connector("features_dict.FeaturesDict", "featuresDict", features=features)

    shapes = {"dimensions": [SIDE, SIDE, 1]}, {"dimensions": [2]}
    image = connector("image_feature.Image", "image", dtype="uint8", shape=shapes[0])
    action = connector("tensor_feature.Tensor", "tensor", dtype="float32", shape=shapes[1])
    step = record(observation=record(image=image), action=action)
    steps = connector("dataset_feature.Dataset", "sequence", feature=step, length=-1)
    rng = np.random.default_rng(0)
    episodes = pa.Table.from_pylist([make_episode(rng) for _ in range(500)])
    tl.write(episodes, folder / "train", "tfrecord")
    (folder / "train/features.json").write_text(json.dumps(record(steps=steps)))


def train(rank: int, size: int, folder: Path, last_step: int | None) -> None:
    """Goes on from the checkpoint, if there is one, and saves another."""
    torch.set_num_threads(1)
    store = distributed.FileStore(str(folder / f"store-{size}"), size)
    distributed.init_process_group("gloo", store=store, rank=rank, world_size=size)
    windows = tl.open(folder / "episodes").Windows(
        "steps", {"steps/observation": HISTORY, "steps/action": HORIZON}, pad=True
    )
    loader = windows.Loader(batch_size=BATCH_SIZE // size, shuffle_seed=0, framework="torch")

    torch.manual_seed(0)
    layers = nn.Flatten(), nn.Linear(HISTORY * SIDE**2, 64), nn.ReLU(), nn.Linear(64, HORIZON * 2)
    policy = nn.parallel.DistributedDataParallel(nn.Sequential(*layers))
    optimizer = torch.optim.Adam(policy.parameters(), lr=0.003)
    parts = {"policy": policy, "optimizer": optimizer, "loader": loader}
    log: dict[str, list[float]] = {"losses": [], "rows": []}
    if (checkpoint := folder / "checkpoint.pt").exists():
        saved = torch.load(checkpoint)
        log = saved["log"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])

    def take_batches() -> Iterator[dict[str, torch.Tensor]]:
        while len(log["losses"]) < EPOCHS * len(loader):
            yield from loader  # the rest of an epoch

    for batch in take_batches():
        actions = policy(batch["steps/observation/image"] / 255).reshape(-1, HORIZON, 2)
        loss = (actions - batch["steps/action"])[batch["window_mask"]].square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        distributed.all_reduce(rows := torch.tensor(len(actions)))
        log["losses"].append(loss.item())
        log["rows"].append(rows.item())
        if len(log["losses"]) == last_step:
            break
    if rank == 0:
        states = {name: part.state_dict() for name, part in parts.items()}
        torch.save({**states, "log": log}, checkpoint)
    distributed.destroy_process_group()


def main(folder: Path) -> None:
    write_episodes(folder / "episodes")
    for size, last_step in (2, STOP_AT_STEP), (3, None):
        torch.multiprocessing.spawn(train, (size, folder, last_step), size)
    log = torch.load(folder / "checkpoint.pt")["log"]
    num_windows = tl.open(folder / "episodes").Windows("steps", HORIZON, pad=True).NumRows()
    first, last = log["losses"][0], np.mean(log["losses"][-20:])
    if sum(log["rows"]) != EPOCHS * num_windows or last > first / 20:
        sys.exit(f"It took {sum(log['rows'])} windows, and the loss went from {first} to {last}.")
    print(f"2 and then 3 processes took {EPOCHS} times {num_windows} windows.")
    print(f"The loss fell from {first:.4f} to {last:.4f}.")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--only-write"]:
        write_episodes(Path(sys.argv[2]))
    else:
        with tempfile.TemporaryDirectory() as data:
            main(Path(data))
