"""Small tables, and their tensors."""

import pyarrow as pa

import tfxio_lite as tl


def open_columns(tensors, limits=None, **columns):
    io = tl.open(pa.table(columns), limits=limits).WithTensors(tensors)
    return io.Project([n for n in io.TensorRepresentations() if n in tensors or n == "mask"])


def read_all(io):
    (tensors,) = io.NumpyBatches(batch_size=10**6)
    return tensors


def make(tensor, **columns):
    """One tensor of all rows, fitted to them."""
    return read_all(open_columns({"t": tensor}, **columns).Fit())["t"]


def to_plain(tensor):
    """Any framework's tensor as nested lists, with the dtype of its values."""
    if hasattr(tensor, "dense_shape"):
        return [to_plain(part) for part in (tensor.values, tensor.indices, tensor.dense_shape)]
    if hasattr(tensor, "row_splits"):
        return [to_plain(tensor.values), to_plain(tensor.row_splits)]
    array = tensor.numpy() if hasattr(tensor, "numpy") else tensor
    if array.dtype.kind == "f":
        array = array + array.dtype.type(0)  # which makes -0.0 positive
    return str(array.dtype), array.shape, repr(array.tolist())


def to_plain_batch(tensors):
    return {name: to_plain(tensor) for name, tensor in tensors.items()}
