"""The sources whose records are decoded by the user's TensorFlow graph."""

from __future__ import annotations

import abc
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

from typing_extensions import Self, Unpack

from tfxio_lite.api.file_listing import to_file_set
from tfxio_lite.api.file_tfxio import FileTFXIO
from tfxio_lite.api.pcollections import BeamRecordTFXIO
from tfxio_lite.api.raw_tfxio import RawFileTFXIO
from tfxio_lite.formats.records.record_config import RecordConfig
from tfxio_lite.formats.records.skipping import SkipLedger
from tfxio_lite.limits import Limits
from tfxio_lite.loading.indexed_rows import IndexedRows
from tfxio_lite.loading.loader import Loader
from tfxio_lite.options import AnyOptions, TensorKeywords, check_options
from tfxio_lite.sources.source import Source
from tfxio_lite.storage.listing import Files, FileSet, PathLike
from tfxio_lite.storage.remote import Filesystem

if TYPE_CHECKING:
    import tensorflow as tf

    from tfxio_lite.frameworks.tensorflow.graph_columns import GraphColumns
    from tfxio_lite.frameworks.tensorflow.graph_decoder import SavedDecoder

Tensors: TypeAlias = "dict[str, tf.Tensor | tf.SparseTensor | tf.RaggedTensor]"


class TFGraphRecordDecoder(abc.ABC):
    """Decodes records with TensorFlow operations. Subclass it, and then `save` an instance.

    Example:
        class Lengths(TFGraphRecordDecoder):
            def decode_record(self, records):
                return {"length": tf.strings.length(records)}

        Lengths().save("decoder")
        io = TFRecordToTensorTFXIO("data/*", "decoder")
    """

    @abc.abstractmethod
    def decode_record(self, records: tf.Tensor) -> Tensors:
        """Turns a string tensor `[records]` into tensors that all have the same number of rows.

        Args:
            records: Serialized records.

        Returns:
            Dense, sparse or ragged tensors, by name.
        """

    @property
    def record_index_tensor_name(self) -> str | None:
        """If rows are not one to a record, the tensor that gives each row's place in `records`.

        It is sparse or ragged, with exactly one integer in each row.
        """
        return None

    def output_type_specs(self) -> dict[str, tf.TypeSpec]:
        """Returns the `tf.TypeSpec` of each tensor that `decode_record` gives."""
        from tfxio_lite.frameworks.tensorflow import graph_decoder

        return graph_decoder.get_type_specs(graph_decoder.trace(self.decode_record))

    def save(self, path: PathLike) -> None:
        """Writes this decoder to the folder `path`, as `save_decoder` does.

        Args:
            path: The folder to write.

        Raises:
            SchemaError: If it does not return a dict of tensors, or its record index is not valid.
        """
        save_decoder(self, path)


class _LoadedDecoder(TFGraphRecordDecoder):
    def __init__(self, saved: SavedDecoder) -> None:
        self._saved = saved
        self._module = saved.module  # `save` looks for resources among the attributes

    def decode_record(self, records: tf.Tensor) -> Tensors:
        return dict(self._saved.function(records))

    @property
    def record_index_tensor_name(self) -> str | None:
        return self._saved.index

    def output_type_specs(self) -> dict[str, tf.TypeSpec]:
        return dict(self._saved.specs)


def save_decoder(decoder: TFGraphRecordDecoder, path: PathLike) -> None:
    """Writes a decoder as a SavedModel, which needs no Python class, and which tfx-bsl can load.

    Args:
        decoder: The decoder. Tables and variables among its attributes are saved with it.
        path: The folder to write.

    Raises:
        SchemaError: If it does not return a dict of tensors, or its record index is not valid.
    """
    from tfxio_lite.frameworks.tensorflow.graph_decoder import save

    save(decoder, os.fspath(path))


def load_decoder(path: PathLike) -> TFGraphRecordDecoder:
    """Returns the decoder that this library or tfx-bsl saved.

    Args:
        path: The folder of its SavedModel.

    Raises:
        FileNotFoundError: If there is no SavedModel.
        SchemaError: If it is not a decoder.
    """
    from tfxio_lite.frameworks.tensorflow.graph_decoder import SavedDecoder

    return _LoadedDecoder(SavedDecoder(os.fspath(path)))


class TFRecordToTensorTFXIO(RawFileTFXIO):
    """TFRecord files, decoded by a saved TFGraphRecordDecoder. `batch_size` counts records.

    Args:
        file_pattern: A path, folder or glob, or a list of them.
        saved_decoder_path: The folder that `save_decoder` wrote.
        telemetry_descriptors: They name the namespace of BeamSource's metrics.
        raw_record_column_name: If given, a last column of this name holds the serialized records.
        limits: Size limits on the input; past one, reading raises DataError. See Limits.
        filesystem: A pyarrow or fsspec filesystem that holds the files.
        on_corrupt: "skip" leaves records with damaged frames out, with a warning; see `Skipped`.

    Raises:
        FileNotFoundError: If the folder holds no SavedModel.
        SchemaError: If it is not a decoder, or its tensors have no Arrow form.
    """

    def __init__(
        self,
        file_pattern: Files | FileSet,
        saved_decoder_path: PathLike,
        telemetry_descriptors: Sequence[str] | None = None,
        raw_record_column_name: str | None = None,
        *,
        limits: Limits | None = None,
        filesystem: Filesystem | None = None,
        on_corrupt: str = "error",
    ) -> None:
        self._columns = _load_columns(saved_decoder_path, raw_record_column_name)
        files = to_file_set(file_pattern, filesystem)
        source = _make_source(files, self._columns, limits, on_corrupt)
        self._set_source(source, telemetry_descriptors)
        self.raw_record_column_name = raw_record_column_name

    def DecodeFunction(self) -> Callable[[tf.Tensor], Tensors]:
        """Returns the decoder for use in a graph, as in serving. It gives this source's tensors."""
        return self._columns.make_function(self._compile_for_serving())

    def Loader(self, options: AnyOptions | None = None, **keywords: Any) -> Loader:
        """As `FileTFXIO.Loader`. The decoder must make one row of each record."""
        return FileTFXIO.Loader(self._with_row_per_record(), options, **keywords)

    def Rows(self, **keywords: Any) -> IndexedRows:
        """As `FileTFXIO.Rows`. The decoder must make one row of each record."""
        return FileTFXIO.Rows(self._with_row_per_record(), **keywords)

    def _with_row_per_record(self) -> Self:
        config = self._source.config
        assert isinstance(config, RecordConfig)
        record_type = replace(self._columns, row_per_record=True).to_record_type()
        return self._with_source(self._source.with_config(replace(config, record_type=record_type)))

    def NumRows(self) -> int:
        """Returns the number of rows. Only the decoder knows it, so this decodes every record."""
        return sum(batch.num_rows for batch in self.RecordBatches())

    def TFDataset(
        self,
        options: AnyOptions | None = None,
        *,
        input_context: tf.distribute.InputContext | None = None,
        **keywords: Unpack[TensorKeywords],
    ) -> tf.data.Dataset:
        """As `FileTFXIO.TFDataset`, but `drop_final_batch` needs one row for each record."""
        drops = check_options(options, keywords).drop_final_batch
        io = self._with_row_per_record() if drops else self
        return FileTFXIO.TFDataset(io, options, input_context=input_context, **keywords)


class BeamRecordToTensorTFXIO(BeamRecordTFXIO):
    """A PCollection of bytes, decoded by a saved TFGraphRecordDecoder.

    Args:
        saved_decoder_path: The folder that `save_decoder` wrote.
        telemetry_descriptors: They name the namespace of BeamSource's metrics.
        physical_format: Says where the records come from. It is a label, with no effect.
        raw_record_column_name: If given, a last column of this name holds the serialized records.
        experimental_use_singleton_decoder: Ignored, since a process always shares one graph.

    Raises:
        FileNotFoundError: If the folder holds no SavedModel.
        SchemaError: If it is not a decoder, or its tensors have no Arrow form.
    """

    def __init__(
        self,
        saved_decoder_path: PathLike,
        telemetry_descriptors: Sequence[str] | None = None,
        physical_format: str = "unknown",
        raw_record_column_name: str | None = None,
        experimental_use_singleton_decoder: bool = False,
    ) -> None:
        self._columns = _load_columns(saved_decoder_path, raw_record_column_name)
        self._set_source(_make_source(None, self._columns), telemetry_descriptors)
        self.physical_format = physical_format
        self.raw_record_column_name = raw_record_column_name

    def DecodeFunction(self) -> Callable[[tf.Tensor], Tensors]:
        """Returns the decoder for use in a graph, as in serving. It gives this source's tensors."""
        return self._columns.make_function(self._compile_for_serving())


def _load_columns(path: PathLike, raw_column: str | None) -> GraphColumns:
    from tfxio_lite.frameworks.tensorflow.graph_columns import GraphColumns
    from tfxio_lite.frameworks.tensorflow.graph_decoder import digest_saved_decoder

    return GraphColumns(os.fspath(path), digest_saved_decoder(os.fspath(path)), raw_column)


def _make_source(
    files: FileSet | None,
    columns: GraphColumns,
    limits: Limits | None = None,
    on_corrupt: str = "error",
) -> Source:
    config = RecordConfig(columns.to_record_type(), skips=SkipLedger.of(on_corrupt))
    tensors = columns.load()[1].tensor_representations()
    source = Source(files, config, limits=limits or Limits(), stated_tensors=tensors)
    _ = source.whole_reader  # a raw column with a tensor's name fails here, not later
    return source
