"""A fast input layer for ML training data: files, through Arrow, to tensors."""

from importlib import metadata as _metadata

from tfxio_lite import ops
from tfxio_lite.analysis.figures import FeatureStatistics
from tfxio_lite.analysis.slices import slice_by
from tfxio_lite.analysis.statistics import Statistics
from tfxio_lite.api.compare import compare
from tfxio_lite.api.csv_tfxios import BeamRecordCsvTFXIO, CsvTFXIO
from tfxio_lite.api.factories import record_batch_factory, tf_dataset_factory
from tfxio_lite.api.file_tfxio import FileTFXIO
from tfxio_lite.api.graph_tfxios import (
    BeamRecordToTensorTFXIO,
    TFGraphRecordDecoder,
    TFRecordToTensorTFXIO,
    load_decoder,
    save_decoder,
)
from tfxio_lite.api.mixed_tfxio import mix
from tfxio_lite.api.opening import open
from tfxio_lite.api.pcollections import (
    RawBeamRecordTFXIO,
    TFExampleBeamRecord,
    TFSequenceExampleBeamRecord,
)
from tfxio_lite.api.record_codecs import (
    ExamplesToRecordBatchDecoder,
    RecordBatchToExamplesEncoder,
    SequenceExamplesToRecordBatchDecoder,
)
from tfxio_lite.api.record_tfxios import (
    ProtoTFXIO,
    RawTfRecordTFXIO,
    TFExampleRecord,
    TFSequenceExampleRecord,
)
from tfxio_lite.api.table_tfxios import AvroTFXIO, ParquetTFXIO
from tfxio_lite.api.tfxio import TFXIO
from tfxio_lite.api.write import write
from tfxio_lite.encoding.joining import concat
from tfxio_lite.encoding.unwrapping import unwrap
from tfxio_lite.errors import DataError, SchemaError
from tfxio_lite.formats.interface import Fragment
from tfxio_lite.formats.records.skipping import Skipped
from tfxio_lite.formats.registry import register_format
from tfxio_lite.formats.tables.format import Format
from tfxio_lite.limits import Limits
from tfxio_lite.options import RecordBatchesOptions, TensorFlowDatasetOptions
from tfxio_lite.storage.files import File
from tfxio_lite.tensors.adapter import TensorAdapter, TensorAdapterConfig
from tfxio_lite.tensors.builders import dense, padded, ragged, sparse
from tfxio_lite.tensors.composites import cross, stack
from tfxio_lite.tensors.images.builder import image
from tfxio_lite.tensors.representations import TensorRepresentations
from tfxio_lite.tensors.saving import load_tensors, save_tensors
from tfxio_lite.tensors.to_arrow import TensorsToRecordBatchConverter
from tfxio_lite.tensors.values import RaggedValue, SparseValue
from tfxio_lite.writing.output import Written

__version__ = _metadata.version("tfxio-lite")

__all__ = [
    "TFXIO",
    "AvroTFXIO",
    "BeamRecordCsvTFXIO",
    "BeamRecordToTensorTFXIO",
    "CsvTFXIO",
    "DataError",
    "ExamplesToRecordBatchDecoder",
    "FeatureStatistics",
    "File",
    "FileTFXIO",
    "Format",
    "Fragment",
    "Limits",
    "ParquetTFXIO",
    "ProtoTFXIO",
    "RaggedValue",
    "RawBeamRecordTFXIO",
    "RawTfRecordTFXIO",
    "RecordBatchToExamplesEncoder",
    "RecordBatchesOptions",
    "SchemaError",
    "SequenceExamplesToRecordBatchDecoder",
    "Skipped",
    "SparseValue",
    "Statistics",
    "TFExampleBeamRecord",
    "TFExampleRecord",
    "TFGraphRecordDecoder",
    "TFRecordToTensorTFXIO",
    "TFSequenceExampleBeamRecord",
    "TFSequenceExampleRecord",
    "TensorAdapter",
    "TensorAdapterConfig",
    "TensorFlowDatasetOptions",
    "TensorRepresentations",
    "TensorsToRecordBatchConverter",
    "Written",
    "compare",
    "concat",
    "cross",
    "dense",
    "image",
    "load_decoder",
    "load_tensors",
    "mix",
    "open",
    "ops",
    "padded",
    "ragged",
    "record_batch_factory",
    "register_format",
    "save_decoder",
    "save_tensors",
    "slice_by",
    "sparse",
    "stack",
    "tf_dataset_factory",
    "unwrap",
    "write",
]
