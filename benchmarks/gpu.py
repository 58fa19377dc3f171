"""Times batches of 40 numeric features on their way to a GPU: python -m benchmarks.gpu."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

import tfxio_lite as tl
from tfxio_lite.api.file_tfxio import FileTFXIO

Batches = Iterable[dict[str, Any]]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--device", default="cuda", type=torch.device)
    parser.add_argument("--rows", default=2_000_000, type=int)
    parser.add_argument("--batch-size", default=1024, type=int)
    parser.add_argument("--repeats", default=3, type=int)
    arguments = parser.parse_args()
    device, size = arguments.device, arguments.batch_size
    is_gpu = device.type == "cuda"
    if is_gpu and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU; --device cpu runs without one")

    print(torch.cuda.get_device_name(device) if is_gpu else device, f"batch_size={size}")
    with tempfile.TemporaryDirectory() as folder:
        io = _write_rows(Path(folder) / "rows.parquet", arguments.rows)
        loader = io.Loader(batch_size=size, framework="torch", device=device, shuffle=False)
        dataset = io.TorchDataset(batch_size=size)
        pinned = torch.utils.data.DataLoader(dataset, batch_size=None, pin_memory=is_gpu)
        contenders: dict[str, Callable[[], Batches]] = {
            "Loader, one copy a batch": lambda: loader,
            "TorchDataset, one copy a tensor": lambda: _move_each_tensor(pinned, device),
        }
        for name, start in contenders.items():
            _time_epoch(start(), device)  # to warm up
            seconds = [_time_epoch(start(), device) for _ in range(arguments.repeats)]
            speed = arguments.rows / statistics.median(seconds) / 1000
            print(f"{name}: {speed:,.0f} thousand rows/s")


def _write_rows(path: Path, rows: int) -> FileTFXIO:
    rng = np.random.default_rng(0)
    floats = {f"float_{i}": rng.standard_normal(rows, np.float32) for i in range(20)}
    integers = {f"int_{i}": rng.integers(0, 1000, rows) for i in range(20)}
    pq.write_table(pa.table(floats | integers), path, row_group_size=65536)
    return tl.open(path)


def _move_each_tensor(batches: Batches, device: torch.device) -> Batches:
    for batch in batches:
        yield {name: tensor.to(device, non_blocking=True) for name, tensor in batch.items()}


def _time_epoch(batches: Batches, device: torch.device) -> float:
    start = time.perf_counter()
    for _ in batches:
        pass
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter() - start


if __name__ == "__main__":
    main()
