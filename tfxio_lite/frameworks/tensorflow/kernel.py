"""Our two TensorFlow operations, whose kernels are in _native/tensors/kernels.h."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from tfxio_lite._native import _core
from tfxio_lite.encoding.columns import Int64s
from tfxio_lite.errors import require

if TYPE_CHECKING:
    import tensorflow as tf
else:
    tf = require("tensorflow", "tensorflow")

__all__ = ["step", "tf", "unpack"]

_STEP = "TfxioLiteStep"
_UNPACK = "TfxioLiteUnpackPacket"
_SIGNATURES = {  # in the order of _core.make_kernels
    _STEP: {
        "Input": [b"dataset: int64", b"state: int64"],
        "Output": [b"next_state: int64", b"has_batch: bool"],
    },
    _UNPACK: {"Input": [b"state: int64"], "Output": [b"parts: T"], "Attr": [b"T: list(type)"]},
}
_KERNEL_CALLS = (  # in the order of TensorFlowApi in kernels.h
    "TF_NewStatus TF_DeleteStatus TF_GetCode TF_SetStatus TF_OpKernelContext_Failure TF_GetInput "
    "TF_NumOutputs TF_ExpectedOutputDataType TF_AllocateOutput TF_SetOutput TF_NewTensor "
    "TF_TensorData TF_TensorByteSize TF_DeleteTensor TF_StringCopy "
    "TF_StringAssignView TF_StringDealloc"
)

_lock = threading.Lock()  # TensorFlow aborts the process if an operation is registered twice


def step(dataset: int, state: tf.Tensor) -> list[tf.Tensor]:
    """In a graph, takes a batch: returns an iterator's next state, and whether there was one."""
    inputs = [tf.constant(dataset, tf.int64), state]
    dtypes = [tf.int64, tf.bool]
    if not _has_kernels():
        # Only a function that is declared stateless can be part of a checkpoint.
        take = partial(_core.step, dataset)
        return list(tf.numpy_function(take, [state], dtypes, stateful=False))
    return list(tf.compat.v1.get_default_graph().create_op(_STEP, inputs, dtypes).outputs)


def unpack(state: tf.Tensor, dtypes: Sequence[tf.DType]) -> list[tf.Tensor]:
    """Returns the parts of the packet that a state stands for, eagerly or in a graph."""
    if not dtypes:
        return []
    if not _has_kernels():
        parts = tf.numpy_function(_copy_parts, [state], dtypes, stateful=False)
        return list(tf.nest.flatten(parts))
    types = [dtype.as_datatype_enum for dtype in dtypes]
    if tf.executing_eagerly():
        # What the wrappers that tf.load_op_library generates call.
        from tensorflow.python.eager import context, execute

        name = _UNPACK.encode()
        return list(execute.execute(name, len(types), [state], ("T", types), context.context()))
    attributes = {"T": tf.compat.v1.AttrValue(list={"type": types})}
    graph = tf.compat.v1.get_default_graph()
    return list(graph.create_op(_UNPACK, [state], dtypes, attrs=attributes).outputs)


def _copy_parts(state: Int64s) -> list[object]:
    return [array.copy() for array in _core.take_packet(state[1].item()).to_arrays()]


def _has_kernels() -> bool:
    with _lock:
        return _register()


@cache
def _register() -> bool:
    """Adds the operations through TensorFlow's C API. Returns False where that is not exported."""
    folder = Path(tf.sysconfig.get_lib())
    paths = [*folder.glob("libtensorflow_framework.*2*"), *folder.glob("libtensorflow_cc.*2*")]

    def find(name: str) -> int:
        library = next(library for library in libraries if hasattr(library, name))
        return ctypes.cast(getattr(library, name), ctypes.c_void_p).value or 0

    def call(name: str, *arguments: int | bytes | None) -> int:
        signature = ctypes.CFUNCTYPE(ctypes.c_void_p, *[ctypes.c_void_p] * len(arguments))
        return signature(find(name))(*arguments) or 0

    try:
        by_name = {path.name.partition(".")[0]: path for path in sorted(paths, reverse=True)}
        libraries = [ctypes.CDLL(str(path)) for path in by_name.values()]
        kernels = _core.make_kernels([find(name) for name in _KERNEL_CALLS.split()])
        status = call("TF_NewStatus")
        for (name, signature), compute in zip(_SIGNATURES.items(), kernels, strict=True):
            operation = call("TF_NewOpDefinitionBuilder", name.encode())
            for kind, declarations in signature.items():
                for declaration in declarations:
                    call(f"TF_OpDefinitionBuilderAdd{kind}", operation, declaration)
            unknown_shapes = find("TF_ShapeInferenceContextSetUnknownShape")
            call("TF_OpDefinitionBuilderSetShapeInferenceFunction", operation, unknown_shapes)
            call("TF_RegisterOpDefinition", operation, status)
            kernel = call("TF_NewKernelBuilder", name.encode(), b"CPU", None, compute, None)
            call("TF_RegisterKernelBuilder", name.encode(), kernel, status)
        failed = call("TF_GetCode", status) & 0xFF
        call("TF_DeleteStatus", status)
    except (OSError, StopIteration):
        return False
    return not failed
