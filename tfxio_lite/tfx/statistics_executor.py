"""The executor of our StatisticsGen: one Beam combiner for each split."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pyarrow as pa

from tfxio_lite.analysis.statistics import Statistics
from tfxio_lite.api.schemas import load_schema
from tfxio_lite.errors import require
from tfxio_lite.frameworks.beam.statistics_combiner import StatisticsFn
from tfxio_lite.frameworks.beam.store import beam
from tfxio_lite.limits import Limits
from tfxio_lite.tfx.readers import list_splits, open_examples
from tfxio_lite.tfx.release import import_tfx
from tfxio_lite.tfx.statistics_options import check_stats_options, list_allowed_columns

if TYPE_CHECKING:
    from tensorflow_data_validation import StatsOptions
    from tfx.types import Artifact

Artifacts: TypeAlias = "dict[str, list[Artifact]]"

_BATCH_ROWS = 65_536  # with small batches, much of the time goes to Beam and to Python

_base = import_tfx("dsl.components.base.base_beam_executor")
_stock = import_tfx("components.statistics_gen.executor")
_artifact_utils = import_tfx("types.artifact_utils")
_tfdv = require("tensorflow_data_validation", "tfx-components")


class StatisticsExecutor(_base.BaseBeamExecutor):  # type: ignore[misc, name-defined]
    """Writes the artifact that TFX's executor writes, from our `Statistics`."""

    def Do(
        self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]
    ) -> None:
        examples = _artifact_utils.get_single_instance(input_dict["examples"])
        output = _artifact_utils.get_single_instance(output_dict["statistics"])
        options = _read_options(input_dict, exec_properties)
        excluded = json.loads(exec_properties.get("exclude_splits") or "null") or []
        splits = [split for split in list_splits(examples) if split not in excluded]
        if not splits:
            raise ValueError(f"{examples.uri} has no split that is not excluded")
        _set_properties(output, splits, examples.span, options.sample_rate)
        with self._make_beam_pipeline() as pipeline:
            for split in splits:
                io = open_examples(examples, split, telemetry_descriptors=["StatisticsGen"])
                folder = _artifact_utils.get_split_uri([output], split)
                path = os.path.join(folder, _stock.DEFAULT_FILE_NAME)
                read = io.BeamSource(options.desired_batch_size)
                read.set_default_rows(_BATCH_ROWS)
                _write_statistics(pipeline | f"Read[{split}]" >> read, options, split, path)


def _read_options(inputs: Artifacts, properties: dict[str, Any]) -> StatsOptions:
    # The component has no arguments for these two, but its spec has.
    if json.loads(properties.get("sample_rate_by_split") or "null"):
        raise ValueError("tfxio_lite's StatisticsGen cannot honour sample_rate_by_split")
    if properties.get("sharded_stats_output"):
        raise ValueError("tfxio_lite's StatisticsGen cannot honour sharded_stats_output")
    text = properties.get("stats_options_json")
    options = _tfdv.StatsOptions.from_json(text) if text else _tfdv.StatsOptions()
    if inputs.get("schema"):
        if options.schema is not None:
            raise ValueError("give StatisticsGen a schema as an input or in its options, not both")
        options.schema = load_schema(_artifact_utils.get_single_uri(inputs["schema"]), Limits())
    check_stats_options(options)
    return options


def _set_properties(output: Artifact, splits: list[str], span: int, rate: float | None) -> None:
    output.split_names = _artifact_utils.encode_split_names(splits)
    output.span = span
    rates = json.dumps(dict.fromkeys(splits, rate or 1.0), sort_keys=True)
    output.set_json_value_custom_property(_stock.SAMPLE_RATE_BY_SPLIT_PROPERTY_NAME, rates)
    output.set_string_custom_property(_stock.STATS_DASHBOARD_LINK, "")  # open-source TFX has none


def _write_statistics(batches: Any, options: StatsOptions, split: str, path: str) -> None:
    """Adds the transforms from a PCollection of batches to the file of their statistics."""
    if columns := list_allowed_columns(options):
        batches |= f"Select[{split}]" >> beam.Map(_select_columns, columns)
    if options.sample_rate is not None:
        batches |= f"Sample[{split}]" >> beam.Map(_sample_rows, options.sample_rate)
    _ = (
        batches
        | f"Combine[{split}]" >> beam.CombineGlobally(StatisticsFn())
        | f"ToProto[{split}]" >> beam.Map(Statistics.to_proto, options.schema)
        | f"Write[{split}]" >> _tfdv.WriteStatisticsToBinaryFile(path)
    )


def _select_columns(batch: pa.RecordBatch, names: Sequence[str]) -> pa.RecordBatch:
    return batch.select([name for name in batch.schema.names if name in names])


def _sample_rows(batch: pa.RecordBatch, rate: float) -> pa.RecordBatch:
    return batch.filter(np.random.default_rng().random(batch.num_rows) < rate)
