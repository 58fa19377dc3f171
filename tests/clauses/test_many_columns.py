"""The work for derived columns grows as their number does."""

import cProfile
import pstats

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import tfxio_lite as tl


def add_at_once(io, count):
    return io.WithColumns({f"c{i}": pc.field("x") + i for i in range(count)})


def add_in_turn(io, count):
    for i in range(count):
        io = io.WithColumns({f"c{i}": pc.field(f"c{i - 1}" if i else "x") + min(i, 1)})
    return io


@pytest.mark.parametrize("is_projected", [False, True])
@pytest.mark.parametrize("add", [add_at_once, add_in_turn])
def test_four_times_the_columns_take_four_times_the_calls(add, is_projected):
    def count_calls(count):
        io = tl.open(pa.table({"x": [1, 2], "y": [3, 4]}))
        with cProfile.Profile() as profile:
            io = add(io.Project(["y"]) if is_projected else io, count)
            (tensors,) = io.NumpyBatches(num_threads=1)
        assert tensors[f"c{count - 1}"].tolist() == [[count], [count + 1]]
        return pstats.Stats(profile).total_calls

    count_calls(1)  # which imports modules
    assert count_calls(200) < 4.2 * count_calls(50)


def test_a_projection_follows_columns_that_change_their_tensors():
    io = tl.open(pa.table({"x": [1], "y": [2], "s": [{"a": 3}]})).Project(["y", "s.a"])
    pairs = pc.make_struct(pc.field("x"), pc.field("x"), field_names=["p", "q"])
    io = io.WithColumns({"x": pc.field("x") + 1, "t": pairs, "s": pc.field("y"), "u.v": pairs})
    assert list(io.TensorRepresentations()) == ["y", "t.p", "t.q", "s", "u.v.p", "u.v.q"]
    with pytest.raises(tl.SchemaError, match=r'both give the tensor "t\.p"'):
        io.WithColumns({"t.p": pc.field("x")})
