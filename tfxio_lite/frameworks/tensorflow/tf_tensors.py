"""Takes packets into TensorFlow."""

from functools import partial
from typing import TypeAlias

from tfxio_lite._native import _core
from tfxio_lite.frameworks.tensorflow import kernel
from tfxio_lite.frameworks.tensorflow.kernel import tf
from tfxio_lite.tensors.plan import TensorPlan
from tfxio_lite.tensors.values import Spec, Tensors

Shape: TypeAlias = tuple[int | None, ...]

_make_ragged = partial(tf.RaggedTensor.from_row_splits, validate=False)


def to_type_spec(spec: Spec) -> tf.TypeSpec:
    """Returns the TypeSpec of a tensor, with an unknown batch size."""
    shape = (None, *spec.shape)
    if spec.kind == "dense":
        return tf.TensorSpec(shape, _get_dtype(spec))
    if spec.kind == "sparse":
        return tf.SparseTensorSpec(shape, _get_dtype(spec))
    splits_dtype = tf.as_dtype(spec.splits_dtype)
    return tf.RaggedTensorSpec(shape, _get_dtype(spec), spec.ragged_rank, splits_dtype)


class Unpacker:
    """Makes tensors of one plan's packets.

    Args:
        batch_size: The rows in every batch, if shapes are to state it.
    """

    def __init__(self, plan: TensorPlan, batch_size: int | None = None) -> None:
        self._plan = plan
        self._batch_size = batch_size
        self._parts = [p for spec in plan.specs.values() for p in _list_parts(spec, batch_size)]
        self._dtypes = [dtype for dtype, _ in self._parts]

    def unpack_in_graph(self, state: tf.Tensor) -> Tensors:
        """Returns the tensors of the batch that `kernel.step` took."""
        parts = kernel.unpack(state, self._dtypes)
        for part, (_, shape) in zip(parts, self._parts, strict=True):
            part.set_shape(shape)
        tensors = self._plan.assembler.assemble(parts, tf.SparseTensor, _make_ragged)
        for name, spec in self._plan.specs.items():
            if spec.kind == "sparse":  # its parts' shapes do not show its own
                tensors[name].set_shape((self._batch_size, *spec.shape))
        return tensors

    def unpack(self, packet: _core.Packet, eager: bool | None) -> Tensors:
        """Returns eager tensors, or values to feed a graph. None follows TensorFlow's mode."""
        if eager and not tf.executing_eagerly():
            raise RuntimeError(
                "eager tensors were asked for, but TensorFlow is not executing eagerly"
            )
        assemble = self._plan.assembler.assemble
        if not (tf.executing_eagerly() if eager is None else eager):
            v1 = tf.compat.v1
            return assemble(packet.to_arrays(), v1.SparseTensorValue, v1.ragged.RaggedTensorValue)
        state = _core.lend(packet)  # the kernel finds the packet only while this lives
        parts = kernel.unpack(tf.constant(state), self._dtypes)
        return assemble(parts, tf.SparseTensor, _make_ragged)


def _get_dtype(spec: Spec) -> tf.DType:
    return tf.string if spec.dtype == object else tf.as_dtype(spec.dtype)


def _list_parts(spec: Spec, rows: int | None) -> list[tuple[tf.DType, Shape]]:
    dtype = _get_dtype(spec)
    if spec.kind == "dense":
        return [(dtype, (rows, *spec.shape))]
    if spec.kind == "sparse":
        rank = len(spec.shape) + 1
        return [(dtype, (None,)), (tf.int64, (None, rank)), (tf.int64, (rank,))]
    splits = tf.as_dtype(spec.splits_dtype)
    return [
        (dtype, (None, *spec.shape[spec.ragged_rank :])),
        (splits, (None if rows is None else rows * spec.rows_per_row + 1,)),
        *[(splits, (None,))] * (spec.ragged_rank - 1),
    ]
