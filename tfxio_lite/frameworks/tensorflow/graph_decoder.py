"""Traces, saves, loads and runs record decoders that are TensorFlow graphs."""

import hashlib
import os
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfxio_lite.errors import DataError, SchemaError, describe_unknown, quote
from tfxio_lite.formats.records.record_chunk import Records
from tfxio_lite.frameworks.tensorflow.kernel import tf
from tfxio_lite.storage.urls import show_path

# tfx-bsl's SavedModels hold the record index's name in the name of a signature.
_INDEX_PREFIX = "__record_index_tensor_name__:"


def trace(decode: Callable[[Any], object]) -> Any:
    """Returns the concrete function of `decode` for a string tensor `[records]`."""
    function = tf.function(lambda records: decode(records))
    return function.get_concrete_function(tf.TensorSpec([None], tf.string))


def get_type_specs(function: Any) -> dict[str, Any]:
    """Returns the `tf.TypeSpec` of each tensor that a concrete function gives, by name."""
    outputs = function.structured_outputs
    if not isinstance(outputs, dict) or not outputs or not all(isinstance(k, str) for k in outputs):
        raise SchemaError(f"decode_record must return a dict of tensors by name, not {outputs!r}")
    return {name: _get_spec(value) for name, value in outputs.items()}


def _get_spec(output: Any) -> Any:
    if isinstance(output, tf.TensorSpec):  # loading gives it a name, which tracing does not
        return tf.TensorSpec(output.shape, output.dtype)
    return output if isinstance(output, tf.TypeSpec) else tf.type_spec_from_value(output)


def save(decoder: Any, path: str) -> None:
    """Writes a TFGraphRecordDecoder as a SavedModel."""
    module, signatures = tf.Module(), {}
    module.decode_fun = trace(decoder.decode_record)
    # Tables and variables are saved only if the module reaches them.
    module.resources = [
        value
        for value in tf.nest.flatten(list(vars(decoder).values()))
        if isinstance(value, tf.__internal__.tracking.Trackable)
    ]
    specs = get_type_specs(module.decode_fun)
    if (index := decoder.record_index_tensor_name) is not None:
        if index not in specs:
            raise SchemaError(describe_unknown("record_index_tensor_name", index, specs))
        spec = specs[index]
        if isinstance(spec, tf.TensorSpec) or spec.shape.rank != 2 or not spec.dtype.is_integer:
            raise SchemaError(
                f"the record index {quote(index)} must be a sparse or ragged tensor of integers "
                f"with two dimensions, not {spec}"
            )
        marker = tf.function(lambda: tf.constant(index), autograph=False)
        signatures[_INDEX_PREFIX + index] = marker.get_concrete_function()
    tf.saved_model.save(module, path, signatures=signatures)


def digest_saved_decoder(path: str) -> str:
    """Returns what stands for a saved decoder's graph, assets and variables, wherever it is."""
    digest = hashlib.sha256()
    for folder, _, names in sorted(tf.io.gfile.walk(path)):
        for name in sorted(names):
            if not name.startswith("variables.data"):  # variables.index holds their checksums
                with tf.io.gfile.GFile(os.path.join(folder, name), "rb") as stream:
                    digest.update(stream.read())
    return digest.hexdigest()


class SavedDecoder:
    """A saved decoder. The function needs its module alive, which owns tables and variables."""

    def __init__(self, path: str) -> None:
        if not tf.io.gfile.exists(os.path.join(path, "saved_model.pb")):
            raise FileNotFoundError(f"no saved decoder in {show_path(path)}")
        with tf.init_scope():
            self.module = tf.saved_model.load(path)
        if not hasattr(self.module, "decode_fun"):
            raise SchemaError(
                f"{show_path(path)} holds a SavedModel that save_decoder did not write"
            )
        self.function = self.module.decode_fun
        self.specs = get_type_specs(self.function)
        marked = (name for name in self.module.signatures if name.startswith(_INDEX_PREFIX))
        self.index: str | None = next((name.removeprefix(_INDEX_PREFIX) for name in marked), None)

    def run(self, records: Records) -> dict[str, Any]:
        """Returns the records' tensors. A DataError has the `row` of the record at fault."""
        strings = records.to_arrow().to_numpy(zero_copy_only=False)
        try:
            return dict(self.function(tf.constant(strings, tf.string)))
        except tf.errors.InvalidArgumentError as error:
            reason = f"the decoder failed: {error.message}"
            raise DataError(reason, row=self._find_failing_row(strings)) from error

    def _find_failing_row(self, strings: NDArray[np.object_]) -> int | None:
        """Returns the first record that also fails alone, if there is one."""
        for row in range(len(strings)):
            try:
                self.function(tf.constant(strings[row : row + 1], tf.string))
            except tf.errors.InvalidArgumentError:
                return row
        return None
