"""TFXIO, the interface of every source."""

from __future__ import annotations

import abc
import copy
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import pyarrow as pa
from tensorflow_metadata.proto.v0 import anomalies_pb2, schema_pb2
from typing_extensions import Self, Unpack

from tfxio_lite.analysis.anomalies import make_anomalies
from tfxio_lite.analysis.arrow_stream import export_stream
from tfxio_lite.analysis.file_validation import number_rows, validate_source
from tfxio_lite.analysis.inference import infer_schema
from tfxio_lite.analysis.plain_columns import find_plain_columns
from tfxio_lite.analysis.statistics import Statistics
from tfxio_lite.analysis.validation import Validator
from tfxio_lite.api.schemas import SchemaLike, load_schema
from tfxio_lite.encoding.joining import cast_to_schema
from tfxio_lite.encoding.unify import unify_schemas
from tfxio_lite.errors import SchemaError
from tfxio_lite.options import (
    AnyOptions,
    ReadOptions,
    RecordBatchesOptions,
    TensorKeywords,
    check_options,
)
from tfxio_lite.sources.access import (
    get_limits,
    get_source,
    get_unified_schema,
    read_once,
    select_columns,
    to_batch_options,
)
from tfxio_lite.sources.selection import Columns
from tfxio_lite.tensors import adapter
from tfxio_lite.tensors.labels import Labels, TensorBatch
from tfxio_lite.tensors.representations import TensorRepresentations

if TYPE_CHECKING:
    import apache_beam as beam
    import tensorflow as tf

    from tfxio_lite.analysis.plain_rows import PlainRows


class TFXIO(abc.ABC):
    """A source of RecordBatches, and the way from them to tensors.

    `open` returns one. To add a file format, write a `Format`, which gets every output for free.
    Subclass this only for code that was written to tfx-bsl's abstract methods.
    """

    _unprojected: TFXIO | None = None  # what this was projected from

    @abc.abstractmethod
    def ArrowSchema(self) -> pa.Schema:
        """Returns the schema of every batch."""

    @abc.abstractmethod
    def TensorRepresentations(self) -> TensorRepresentations:
        """Returns how each tensor is made from columns, by the tensor's name."""

    @abc.abstractmethod
    def BeamSource(self, batch_size: int | None = None) -> beam.PTransform:
        """Returns a PTransform that gives RecordBatches of at most `batch_size` rows.

        Args:
            batch_size: The most rows in a batch. None leaves that to the source.
        """

    @abc.abstractmethod
    def RecordBatches(self, options: RecordBatchesOptions) -> Iterator[pa.RecordBatch]:
        """Returns the rows as Arrow batches, in the order that `options` asks for.

        Args:
            options: The batch size, the epochs, the shuffling and the shard.
        """

    @abc.abstractmethod
    def TensorFlowDataset(self, options: ReadOptions) -> tf.data.Dataset:
        """Returns a dataset of batches of tensors. This is tfx-bsl's name for `TFDataset`.

        Args:
            options: A TensorFlowDatasetOptions.
        """

    @abc.abstractmethod
    def _ProjectImpl(self, tensor_names: list[str]) -> Self:
        """Returns the same source with only these tensors, whose names have been checked."""

    def TFDataset(
        self, options: AnyOptions | None = None, **keywords: Unpack[TensorKeywords]
    ) -> tf.data.Dataset:
        """Returns a dataset of batches of tensors. See `FileTFXIO.TFDataset` for the options.

        Args:
            options: A TensorFlowDatasetOptions, ours or tfx-bsl's.
            **keywords: Options that override the object's.

        Raises:
            TypeError, ValueError: If an option is not valid.
        """
        return self.TensorFlowDataset(check_options(options, keywords))

    def NumpyBatches(
        self, options: AnyOptions | None = None, **keywords: Unpack[TensorKeywords]
    ) -> Iterator[TensorBatch]:
        """Returns batches of NumPy tensors. See `FileTFXIO.TFDataset` for the options.

        Args:
            options: A TensorFlowDatasetOptions, ours or tfx-bsl's.
            **keywords: Options that override the object's.

        Raises:
            SchemaError: If the tensors are not known, or a label is not one of them.
            TypeError, ValueError: If an option is not valid.
        """
        checked = check_options(options, keywords)
        tensors = self.TensorAdapter()
        labels = Labels(checked, self.TensorRepresentations())
        batches = self.RecordBatches(to_batch_options(checked))
        return (labels.split(tensors.ToNumpy(batch)) for batch in batches)

    def Project(self, tensor_names: Sequence[str]) -> Self:
        """Returns the same source with only some tensors. It reads only their columns.

        Args:
            tensor_names: Keys of `TensorRepresentations()`.

        Raises:
            SchemaError: If a name is not a tensor's.

        Example:
            io.Project(["fare", "tips"]).TFDataset(batch_size=256)
        """
        source = get_source(self)
        valid = source.projectable_tensors if source else self.TensorRepresentations()
        projected: Self = copy.copy(
            self._ProjectImpl(adapter.check_tensor_names(tensor_names, valid))
        )
        projected._unprojected = self._unprojected or self
        return projected

    def TensorAdapterConfig(self) -> adapter.TensorAdapterConfig:
        """Returns what a TensorAdapter for these batches is made from. It pickles."""
        whole = self._unprojected.TensorAdapterConfig() if self._unprojected else None
        schema, tensors = self.ArrowSchema(), self.TensorRepresentations()
        source = get_source(self)
        recipe = source.recipe if source else None
        return adapter.make_config(schema, tensors, whole, get_limits(self), recipe)

    def TensorAdapter(self) -> adapter.TensorAdapter:
        """Returns the adapter that turns these batches into tensors.

        For requests and other raw rows, it first computes the columns of `WithColumns`.

        Raises:
            SchemaError: If the columns are not known or do not fit a tensor, an op needs `Fit`, or
                this follows `Map`.
        """
        return adapter.TensorAdapter(self.TensorAdapterConfig())

    def ToTable(self, max_rows: int | None = None, *, columns: Columns | None = None) -> pa.Table:
        """Returns the rows as one table in memory. `unwrap` readies it for pandas.

        Args:
            max_rows: Read only this many of the first rows.
            columns: Read only these, in this order: names, or paths into structs.

        Raises:
            DataError: If the data is damaged, or a feature has two types.
            SchemaError: If a column is unknown.
        """
        io = select_columns(self, columns)
        batches = list(read_once(io, max_rows, joining=True))
        schemas = [batch.schema for batch in batches] or [get_unified_schema(io)]
        schema = unify_schemas(schemas)
        return pa.Table.from_batches([cast_to_schema(batch, schema) for batch in batches], schema)

    def Plain(self, columns: Columns | None = None) -> PlainRows:
        """Returns the rows as a stream of plain columns, for DuckDB, Polars, pandas and pyarrow.

        Single values are scalars, text is strings, and a table's columns have their source types.
        Where neither a schema nor the files say which features those are, this reads them once,
        and the source remembers the answer.

        Args:
            columns: Read only these, in this order: names, or paths into structs.

        Returns:
            A PlainRows, which has `schema` and `__arrow_c_stream__`. It can be read many times.

        Raises:
            DataError: If the data is damaged, or while reading, if a value breaks the schema.
            SchemaError: If a column is unknown.

        Example:
            trips = io.Plain()
            duckdb.sql("select avg(fare) from trips")
        """
        from tfxio_lite.analysis.plain_rows import PlainRows

        return PlainRows(select_columns(self, columns), find_plain_columns(self, columns))

    def Statistics(
        self, max_rows: int | None = None, *, by: str | Sequence[str | Sequence[str]] | None = None
    ) -> Statistics:
        """Returns statistics of every feature, from one pass.

        Args:
            max_rows: Read only this many of the first rows.
            by: One or more columns. Each combination of their values also gets its own statistics,
                in the result's `slices`.

        Raises:
            DataError: If the data is damaged, or a feature has two types.
            SchemaError: If `by` names no column.
        """
        statistics = Statistics(read_once(self, max_rows), by)
        _ = statistics.slices  # refuses an unknown column now
        return statistics

    def Validate(
        self, schema: SchemaLike = None, *, environment: str | None = None
    ) -> anomalies_pb2.Anomalies:
        """Checks every row against a schema, in one pass, and returns what is wrong.

        It checks types, shapes, presence, value counts, domains, and missing and new features.

        Args:
            schema: A TFMD schema or the path of one. None is the source's own.
            environment: One of the schema's environments, such as "SERVING". A feature outside
                it need not be there, and must not be.

        Returns:
            TFMD's Anomalies, with an entry in `anomaly_info` for each feature that breaks a rule.

        Raises:
            SchemaError: If there is no schema, or it does not name the environment.
            DataError: If the data is damaged.

        Example:
            for name, info in io.Validate().anomaly_info.items():
                print(name, info.description)
        """
        source, limits = get_source(self), get_limits(self)
        rules = load_schema(schema, limits) or (source.schema if source else None)
        if rules is None:
            raise SchemaError(
                "Validate needs a schema to check against: pass a TFMD schema or the path of one, "
                "here or to open(); InferSchema() makes one from good data"
            )
        if source and all(part.files for part in source.list_parts()):
            validator = validate_source(source, rules, environment)
        else:
            validator = Validator(rules, environment, limits)
            for rows in number_rows(read_once(self)):
                validator.add(rows)
        return make_anomalies(validator.list_findings(), rules)

    def InferSchema(self, max_rows: int | None = None) -> schema_pb2.Schema:
        """Returns a TFMD schema that the rows fit, and that is ready for tensors.

        Args:
            max_rows: Read only this many of the first rows.

        Raises:
            DataError: If the data is damaged, or a feature has two types.
        """
        raw_column = getattr(self, "raw_record_column_name", None)
        return infer_schema(read_once(self, max_rows), raw_column)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Lets DuckDB, Polars and pyarrow read the rows. Each call starts from the first."""
        schema = get_unified_schema(self)
        batches = (cast_to_schema(batch, schema) for batch in read_once(self))
        return export_stream(schema, batches, requested_schema)
