"""Trains a PyTorch model on a folder of JPEGs, which are cropped and flipped anew in each epoch.

With a path as its argument, it also saves a picture of one batch there.
"""

import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw

import tfxio_lite as tl
from tfxio_lite import ops

PATTERNS = "dots", "grid", "rings"
SIZE = 48, 48


def draw(pattern: str, rng: np.random.Generator) -> Image.Image:
    """Returns a light pattern on a dark ground, of any size and colours."""
    width, height = rng.integers(90, 140, 2).tolist()
    picture = Image.new("RGB", (width, height), tuple(rng.integers(0, 110, 3).tolist()))
    pen, ink = ImageDraw.Draw(picture), tuple(rng.integers(150, 256, 3).tolist())
    for x in range(0, width + 24, 24):
        for y in range(0, height + 24, 24):
            if pattern == "dots":
                pen.circle((x, y), 6, fill=ink)
            elif pattern == "grid":
                pen.rectangle((x, y, x + 24, y + 24), outline=ink)
            else:
                pen.circle((x, y), 9, outline=ink, width=2)
    return picture.rotate(rng.uniform(-20, 20), Image.Resampling.BILINEAR)


def write_images(folder: Path) -> None:
    rng = np.random.default_rng(0)
    for split, count in ("train", 200), ("test", 50):
        for pattern in PATTERNS:
            (folder / split / pattern).mkdir(parents=True)
            for number in range(count):
                draw(pattern, rng).save(folder / split / pattern / f"{number}.jpg", quality=90)


def load(folder: Path, *, is_training: bool) -> Iterable[dict[str, torch.Tensor]]:
    pixels = tl.image(
        "image",
        SIZE,
        crop="random" if is_training else "center",
        flip=is_training,
        channels_first=True,
        ops=[ops.normalize(mean=[110, 110, 110], std=[60, 60, 60])],
    )
    io = tl.open(folder).WithTensors({"image": pixels, "label": tl.dense("label", [])})
    return io.Project(["image", "label"]).Loader(
        batch_size=32, shuffle=is_training, shuffle_seed=0, framework="torch"
    )


def train(folder: Path) -> float:
    """Returns the accuracy on the test images."""
    torch.manual_seed(0)
    layers: list[torch.nn.Module] = []
    for inputs, outputs in (3, 16), (16, 32), (32, 32):
        layers += [torch.nn.Conv2d(inputs, outputs, 3, stride=2), torch.nn.ReLU()]
    layers += [torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), torch.nn.Linear(32, 3)]
    model = torch.nn.Sequential(*layers)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.005)
    loader = load(folder / "train", is_training=True)
    for _ in range(12):  # each iteration is an epoch, with a new order and new crops
        for batch in loader:
            loss = torch.nn.functional.cross_entropy(model(batch["image"]), batch["label"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    batches = load(folder / "test", is_training=False)
    are_right = [model(batch["image"]).argmax(1) == batch["label"] for batch in batches]
    return torch.cat(are_right).float().mean().item()


def save_batch(folder: Path, path: str) -> None:
    """Saves 24 crops as one picture, with a white border around each."""
    crops = tl.image("image", (96, 96), crop="random", flip=True)
    io = tl.open(folder / "train").WithTensors({"image": crops})
    batch = next(iter(io.Loader(batch_size=24, shuffle_seed=0)))["image"]
    framed = np.pad(batch, [(0, 0), (2, 2), (2, 2), (0, 0)], constant_values=255)
    Image.fromarray(np.vstack([np.hstack(row) for row in np.split(framed, 3)])).save(path)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as data:
        write_images(Path(data))
        if sys.argv[1:]:
            save_batch(Path(data), sys.argv[1])
        accuracy = train(Path(data))
    if accuracy < 0.9:
        sys.exit(f"The model did not learn: its accuracy is {accuracy:.2f}.")
    print(f"The accuracy reached {accuracy:.2f}.")
