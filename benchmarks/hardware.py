"""The suites `threads` and `gpu`. They run on other machines, so they need no TensorFlow."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import tfxio_lite as tl

from .fingerprints import hash_rows
from .formats import scan_parquet
from .harness import Comparison, Contender, take_all
from .workloads import (
    CLICKS,
    NUMERIC_CLICKS,
    PARTS,
    SPARSE,
    WIDE,
    Data,
    Workload,
    read_arrays,
    read_batches,
    write_as_peers_do,
    write_own_examples,
)

_FILES = 16
_GPU_ROWS = Workload("gpu", 2_000_000, features=())


def list_threads(scale: float) -> Iterator[Comparison]:
    cores = len(os.sched_getaffinity(0))
    counts = [2**power for power in range(1, cores.bit_length()) if 2**power < cores] + [cores]
    for name, label, workload, form, read, targets in [
        ("clicks", "clicks", CLICKS, "plain", read_batches, {2: 1.7}),
        ("gzip", "clicks, gzip", CLICKS, "gzip", read_batches, {2: 1.7, 16: 10}),
        ("parquet", "clicks, Parquet", CLICKS, "parquet", read_batches, {2: 1.7}),
        ("numeric-clicks", "numeric clicks", NUMERIC_CLICKS, "plain", read_arrays, {16: 11}),
        ("sparse", "sparse", SPARSE, "plain", read_arrays, {}),
        ("wide", "wide", WIDE, "plain", read_arrays, {2: 1.7}),
    ]:
        own = replace(workload, name=f"sweep-{workload.name}")
        write = write_as_peers_do if form == "parquet" else _write_records
        data = Data(own, form, PARTS * scale, files=1, laps=_FILES, write=write)
        ours = [
            Contender(f"{n} threads", partial(read, num_threads=n), target=targets.get(n))
            for n in counts
        ]
        one = Contender("1 thread", partial(read, num_threads=1))
        yield Comparison(f"threads/{name}", label, data, ours, [one])
        if form == "parquet":
            peer = Contender("`pyarrow.dataset`", scan_parquet)
            yield Comparison(
                "threads/pyarrow", label, data, [replace(ours[-1], target=0.9)], [peer]
            )


def _write_records(data: Data, seed: int, path: Path) -> None:
    table = data.workload.make_table(data.file_rows, seed)
    write_own_examples(table, path, compression="gzip" if data.form == "gzip" else "none")


def list_gpu(scale: float) -> Iterator[Comparison]:
    import torch

    device = torch.device(os.environ.get("BENCH_DEVICE", "cuda"))
    is_gpu = device.type == "cuda"
    if is_gpu and not torch.cuda.is_available():
        raise SystemExit("PyTorch finds no GPU. With BENCH_DEVICE=cpu, gpu runs without one.")
    size = _GPU_ROWS.batch_size

    def read_loader(data: Data) -> Iterable[dict[str, Any]]:
        io = tl.open(data.paths())
        return io.Loader(batch_size=size, framework="torch", device=device, shuffle=False)

    def read_dataset(data: Data) -> Iterator[dict[str, Any]]:
        dataset = tl.open(data.paths()).TorchDataset(batch_size=size)
        for batch in torch.utils.data.DataLoader(dataset, batch_size=None, pin_memory=is_gpu):
            yield {name: tensor.to(device, non_blocking=True) for name, tensor in batch.items()}

    def take_and_wait(batches: Iterator[Any]) -> None:
        take_all(batches)
        if is_gpu:
            torch.cuda.synchronize(device)

    data = Data(_GPU_ROWS, "parquet", PARTS * scale, files=1, write=_write_numbers)
    ours = Contender("`Loader`", read_loader, take_and_wait)
    peer = Contender("`TorchDataset`", read_dataset, take_and_wait)
    label = f"Onto {torch.cuda.get_device_name(device) if is_gpu else device}"
    yield Comparison("gpu/loader", label, data, [ours], [peer], _hash_on_host)


def _write_numbers(data: Data, seed: int, path: Path) -> None:
    rng, rows = np.random.default_rng(seed), data.file_rows
    floats = {f"float_{i}": rng.standard_normal(rows, np.float32) for i in range(20)}
    integers = {f"int_{i}": rng.integers(0, 1000, rows) for i in range(20)}
    pq.write_table(pa.table(floats | integers), path, row_group_size=65536)


def _hash_on_host(batches: Iterable[dict[str, Any]]) -> np.ndarray:
    return hash_rows({name: tensor.cpu() for name, tensor in batch.items()} for batch in batches)
