"""The format "tfxio" for `spark.read`. It needs the `spark` extra."""

from __future__ import annotations

import ast
import dataclasses
import json
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from tfxio_lite.api import opening
from tfxio_lite.api.record_tfxios import ProtoTFXIO
from tfxio_lite.frameworks.engine_rows import prepare_rows
from tfxio_lite.limits import Limits
from tfxio_lite.scan.tasks import EngineRows

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

__all__ = ["register"]


def register(spark: SparkSession) -> None:
    """Lets a session read with `spark.read.format("tfxio")`.

    The format's options are the arguments of `open` and of `FileTFXIO.SparkDataFrame`, the fields
    of `Limits`, and for protos `message_type` and `descriptor_set`.

    Args:
        spark: A session of PySpark 4.

    Raises:
        ModuleNotFoundError: If PySpark is not installed.

    Example:
        tfxio_lite.spark.register(spark)
        trips = spark.read.format("tfxio").option("plain", True).load("examples/Split-train")
    """
    from tfxio_lite.frameworks.spark_source import register_format

    register_format(spark, "tfxio", _open_rows)


def _open_rows(texts: Mapping[str, str]) -> EngineRows:
    options = {name: _parse_option(name, text) for name, text in texts.items()}
    files = options.pop("paths", [])
    if "path" in options:
        files.append(options.pop("path"))
    if not files:
        raise ValueError('the format "tfxio" needs files: call load(path)')
    columns = options.pop("columns", None)
    plain = options.pop("plain", False)
    if limits := {name: options.pop(name) for name in _LIMITS if name in options}:
        options["limits"] = Limits(**limits)
    open_files: Callable[..., Any] = ProtoTFXIO if "message_type" in options else opening.open
    return prepare_rows(open_files(files, **options), columns, plain)


def _parse_option(name: str, text: str) -> Any:
    """Returns an option's value. Spark hands over each as text."""
    try:
        return _PARSERS.get(name, str)(text)
    except (ValueError, SyntaxError) as error:
        raise ValueError(f"the option {name} cannot be {text!r}: {error}") from None


def _parse_flag(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise ValueError("it is true or false")
    return text.lower() == "true"


def _parse_names(text: str) -> list[Any]:
    if text.startswith(("[", "(")):
        return list(ast.literal_eval(text))
    return [name.strip() for name in text.split(",")]


_LIMITS = [field.name for field in dataclasses.fields(Limits)]
_PARSERS: dict[str, Callable[[str], Any]] = {
    "paths": json.loads,
    **dict.fromkeys(["plain", "validate", "skip_blank_lines"], _parse_flag),
    **dict.fromkeys(["skip_header_lines", "max_recursion", "min_bundle_size", *_LIMITS], int),
    **dict.fromkeys(["columns", "column_names", "multivalent_columns"], _parse_names),
    **dict.fromkeys(["null_values", "telemetry_descriptors"], _parse_names),
}
