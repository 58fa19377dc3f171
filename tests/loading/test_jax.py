"""A Loader of JAX arrays: values, narrowing, devices, shardings and processes."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl

from support.processes import run_python

jax = pytest.importorskip("jax")


def write(tmp_path, **columns):
    pq.write_table(pa.table(columns), tmp_path / "rows.parquet")
    return tl.open(tmp_path / "rows.parquet")


def read_first(io, **options):
    return next(iter(io.Loader(framework="jax", shuffle=False, **options)))


@pytest.mark.parametrize("device", [None, "cpu", "cpu:0", "object"])
def test_numbers_become_jax_arrays_and_strings_stay_numpy(tmp_path, device):
    io = write(tmp_path, x=[0.5, 1.5], ids=[[1, 2], [3]], words=[["a"], ["b", "c"]])
    io = io.WithTensors({"x": tl.dense("x"), "sparse": tl.sparse("ids"), "ids": tl.ragged("ids")})
    io = io.WithTensors({"words": tl.ragged("words")})
    batch = read_first(io, device=jax.devices()[0] if device == "object" else device)
    words = batch.pop("words")
    assert isinstance(words.values, np.ndarray) and isinstance(words.row_splits, jax.Array)
    assert words.to_list() == [[b"a"], [b"b", b"c"]]
    assert all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(batch))
    batch = jax.jit(lambda batch: batch)(batch)
    assert batch["x"].tolist() == [[0.5], [1.5]]
    assert batch["ids"].to_list() == [[1, 2], [3]]
    assert batch["sparse"].indices.tolist() == [[0, 0], [0, 1], [1, 0]]


@pytest.mark.parametrize(
    "value, type_",
    [(2**31, "int64"), (-(2**31) - 1, "int64"), (2**32, "uint64"), (1e300, "float64")],
)
def test_a_value_that_32_bits_cannot_hold_is_refused_unless_x64_is_on(tmp_path, value, type_):
    io = write(tmp_path, big=pa.array([1, value], type_))
    io = io.WithTensors({"big": tl.dense("big", [], dtype=type_)})
    with pytest.raises(tl.DataError, match=r'"big".*dtype=.*hash_buckets=.*jax_enable_x64'):
        read_first(io)
    jax.config.update("jax_enable_x64", True)
    try:
        assert read_first(io)["big"].tolist() == [1, value]
    finally:
        jax.config.update("jax_enable_x64", False)


def test_the_ends_of_int32_and_infinities_fit(tmp_path):
    batch = read_first(write(tmp_path, n=[-(2**31), 2**31 - 1], x=[np.inf, 0.25]))
    assert batch["n"].ravel().tolist() == [-(2**31), 2**31 - 1]
    assert batch["x"].ravel().tolist() == [np.inf, 0.25]


def test_a_fixed_length_compiles_once(tmp_path):
    io = write(tmp_path, ids=[[1] * (row % 7) for row in range(50)])
    io = io.WithTensors({"ids": tl.padded("ids", 8, mask="mask")})
    traces = []
    count = jax.jit(lambda batch: traces.append(1) or (batch["ids"] * batch["mask"]).sum())
    loader = io.Loader(batch_size=5, framework="jax")
    assert sum(int(count(batch)) for _ in range(2) for batch in loader) == 2 * 147
    assert traces == [1]


def test_working_ahead_keeps_the_position_and_an_errors_place(tmp_path, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    loader = write(tmp_path, n=[0, 1, 2**40]).Loader(batch_size=1, framework="jax", shuffle=False)
    batches = iter(loader)
    assert (next(batches)["n"].item(), loader.state_dict()["step"]) == (0, 1)
    assert next(batches)["n"].item() == 1
    with pytest.raises(tl.DataError):
        next(batches)


@pytest.mark.parametrize(
    "device, error", [("abacus", ValueError), ("cpu:99", ValueError), (1.5, TypeError)]
)
def test_an_unknown_device_is_refused_at_once(tmp_path, device, error):
    with pytest.raises(error, match="device"):
        write(tmp_path, n=[1]).Loader(framework="jax", device=device)


SHARDED = """
    import os, sys

    os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"
    import jax, pytest
    from jax.sharding import Mesh, NamedSharding, PartitionSpec
    import tfxio_lite as tl

    jax.config.update("jax_platforms", "cpu")
    if jax.__version_info__ >= (0, 5, 1):  # no socket but the coordinator's, as before that
        jax.config.update("jax_cpu_collectives_implementation", None)
    io = tl.open(sys.argv[1])
"""


def test_a_sharding_splits_dense_tensors_and_tensorflow_stays_out(tmp_path):
    write(tmp_path, n=range(7), ids=[[row] * row for row in range(7)])
    program = """
    sharding = NamedSharding(Mesh(jax.devices(), "data"), PartitionSpec("data"))
    batches = iter(io.Loader(batch_size=4, shuffle=False, framework="jax", device=sharding))
    batch = next(batches)
    assert [s.data.ravel().tolist() for s in batch["n"].addressable_shards] == [[0, 1], [2, 3]]
    assert batch["ids"].to_list() == [[], [1], [2, 2], [3, 3, 3]]
    with pytest.raises(ValueError, match="drop_final_batch"):
        next(batches)
    assert "tensorflow" not in sys.modules
    """
    run_python(SHARDED + program, tmp_path)


def test_two_processes_make_global_arrays_of_the_steps_of_one(tmp_path):
    io = write(tmp_path, n=range(42), ids=[[1]] * 42)
    program = """
    address = f"127.0.0.1:{sys.argv[2]}"
    jax.distributed.initialize(
        address, 2, int(sys.argv[3]), cluster_detection_method="deactivate",
        coordinator_bind_address=address,
    )
    mesh = Mesh(jax.devices(), "data")
    options = dict(batch_size=4, shuffle_seed=1, framework="jax", drop_final_batch=True)
    sharding = NamedSharding(mesh, PartitionSpec("data"))
    with pytest.raises(tl.SchemaError, match="padded"):
        io.Loader(device=sharding, **options)
    io = io.Project(["n"])
    with pytest.raises(ValueError, match="split the batch"):
        list(io.Loader(device=NamedSharding(mesh, PartitionSpec()), **options))
    steps = [batch["n"] for batch in io.Loader(device=sharding, **options)]
    assert {step.shape[0] for step in steps} == {8}
    print([[n.item() for s in step.addressable_shards for n in s.data] for step in steps])
    """
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    with ThreadPoolExecutor() as pool:
        outputs = pool.map(lambda rank: run_python(SHARDED + program, tmp_path, port, rank), [0, 1])
    first, second = (json.loads(output.splitlines()[-1]) for output in outputs)
    whole = io.Loader(batch_size=8, shuffle_seed=1, drop_final_batch=True)
    assert [sorted(a + b) for a, b in zip(first, second, strict=True)] == [
        sorted(batch["n"].ravel().tolist()) for batch in whole
    ]
