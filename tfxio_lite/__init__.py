"""A fast input layer for ML training data: files, through Arrow, to tensors."""

from importlib import metadata as _metadata

from .analysis.figures import FeatureStatistics
from .analysis.joining import concat
from .analysis.slices import slice_by
from .analysis.statistics import Statistics
from .analysis.unwrapping import unwrap
from .errors import DataError, SchemaError
from .formats.format import Format
from .formats.interface import Fragment
from .formats.registry import register_format
from .formats.skipping import Skipped
from .limits import Limits
from .options import RecordBatchesOptions, TensorFlowDatasetOptions
from .storage.files import File
from .tensors.adapter import TensorAdapter, TensorAdapterConfig
from .tensors.representations import TensorRepresentations, dense, ragged, sparse
from .tensors.to_arrow import TensorsToRecordBatchConverter
from .tensors.values import RaggedValue, SparseValue
from .tfxio.avro import AvroTFXIO
from .tfxio.base import TFXIO
from .tfxio.beam_records import TFExampleBeamRecord, TFSequenceExampleBeamRecord
from .tfxio.csv import BeamRecordCsvTFXIO, CsvTFXIO
from .tfxio.decoders import ExamplesToRecordBatchDecoder, SequenceExamplesToRecordBatchDecoder
from .tfxio.encoder import RecordBatchToExamplesEncoder
from .tfxio.files import FileTFXIO
from .tfxio.graph import (
    BeamRecordToTensorTFXIO,
    TFGraphRecordDecoder,
    TFRecordToTensorTFXIO,
    load_decoder,
    save_decoder,
)
from .tfxio.opening import open
from .tfxio.proto import ProtoTFXIO
from .tfxio.raw import RawBeamRecordTFXIO, RawTfRecordTFXIO
from .tfxio.records import TFExampleRecord, TFSequenceExampleRecord
from .tfxio.tables import ParquetTFXIO
from .tfxio.trainer import record_batch_factory, tf_dataset_factory
from .tfxio.writer import write
from .writing.output import Written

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
    "concat",
    "dense",
    "load_decoder",
    "open",
    "ragged",
    "record_batch_factory",
    "register_format",
    "save_decoder",
    "slice_by",
    "sparse",
    "tf_dataset_factory",
    "unwrap",
    "write",
]
