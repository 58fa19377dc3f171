"""Hands a source's tasks to Spark, through PySpark's Python data source API."""

from __future__ import annotations

import math
import uuid
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from tfxio_lite.encoding.spark_types import cast_for_spark, to_spark_schema
from tfxio_lite.errors import SchemaError, require
from tfxio_lite.scan.tasks import EngineRows, plan_tasks

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession
    from pyspark.sql.types import StructType

require("pyspark", "spark")
datasource = require("pyspark.sql.datasource", "spark")
_spark_types = require("pyspark.sql.pandas.types", "spark")

_TASK_BYTES = 2**27  # as in Spark's own readers of files
_CONNECT_CORES = 64  # a guess, as Spark Connect hides the cluster


def make_data_frame(spark: SparkSession, rows: EngineRows) -> DataFrame:
    """Plans the tasks in this process, and returns their rows."""
    reader = _Reader(rows, _count_cores(spark))
    name = f"tfxio_{uuid.uuid4().hex}"  # options hold only text, so each reader gets a format
    _register(spark, name, lambda options: reader)
    return spark.read.format(name).load()


def register_format(
    spark: SparkSession, name: str, open_rows: Callable[[Mapping[str, str]], EngineRows]
) -> None:
    """Adds a format. For each `load`, a process of Spark's calls `open_rows` with the options."""
    cores = _count_cores(spark)
    _register(spark, name, lambda options: _Reader(open_rows(options), cores))


def _count_cores(spark: SparkSession) -> int:
    if type(spark).__module__.startswith("pyspark.sql.connect"):
        return _CONNECT_CORES
    return int(spark.sparkContext.defaultParallelism)


def _register(
    spark: SparkSession, name: str, make_reader: Callable[[Mapping[str, str]], _Reader]
) -> None:
    # Spark pickles a local class by value, and so with `make_reader`.
    class Format(datasource.DataSource):  # type: ignore[misc, name-defined]
        def __init__(self, options: Mapping[str, str]) -> None:
            self.options = options
            self._reader = make_reader(options)

        @classmethod
        def name(cls) -> str:
            return name

        def schema(self) -> StructType:
            return self._reader.describe_columns()

        def reader(self, schema: StructType) -> _Reader:
            if schema.simpleString() != self.schema().simpleString():
                raise SchemaError(
                    f"the files decide the columns, which are {self.schema().simpleString()}; "
                    'in place of .schema(...), use the options "schema" and "columns"'
                )
            return self._reader

    spark.dataSource.register(Format)


class _Reader(datasource.DataSourceReader):  # type: ignore[misc, name-defined]
    """One pass, in enough tasks to keep every core busy and a retry short."""

    def __init__(self, rows: EngineRows, cores: int) -> None:
        scannable, schema, self._convert = rows
        self._schema = to_spark_schema(schema)
        num_bytes = sum(file.size for file in scannable.files)
        self._tasks = plan_tasks(scannable, max(cores, math.ceil(num_bytes / _TASK_BYTES)))

    def describe_columns(self) -> StructType:
        return _spark_types.from_arrow_schema(self._schema, prefer_timestamp_ntz=True)

    def partitions(self) -> list[Any]:
        return [datasource.InputPartition(task) for task in self._tasks]

    def read(self, partition: Any) -> Iterator[pa.RecordBatch]:
        if partition is None or partition.value is None:  # Spark's stand-in for no partitions
            return
        for table in partition.value.read(self._cast):
            yield from table.to_batches()

    def _cast(self, batch: pa.RecordBatch) -> pa.Table:
        """Returns a table, as the rows may need several of Spark's batches."""
        batches = cast_for_spark(self._convert(batch), self._schema)
        return pa.Table.from_batches(batches, self._schema)
