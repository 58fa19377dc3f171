"""A fast input layer for ML training data: files, through Arrow, to tensors."""

from .errors import DataError, SchemaError
from .limits import Limits
from .options import RecordBatchesOptions, TensorFlowDatasetOptions
from .tensors.adapter import TensorAdapter, TensorAdapterConfig
from .tensors.representations import TensorRepresentations, dense, ragged, sparse
from .tensors.values import RaggedValue, SparseValue
from .tfxio.base import TFXIO
from .tfxio.opening import open
from .tfxio.raw import RawTfRecordTFXIO
from .tfxio.records import TFExampleRecord, TFSequenceExampleRecord
from .tfxio.tables import ParquetTFXIO

__all__ = [
    "TFXIO",
    "DataError",
    "Limits",
    "ParquetTFXIO",
    "RaggedValue",
    "RawTfRecordTFXIO",
    "RecordBatchesOptions",
    "SchemaError",
    "SparseValue",
    "TFExampleRecord",
    "TFSequenceExampleRecord",
    "TensorAdapter",
    "TensorAdapterConfig",
    "TensorFlowDatasetOptions",
    "TensorRepresentations",
    "dense",
    "open",
    "ragged",
    "sparse",
]
