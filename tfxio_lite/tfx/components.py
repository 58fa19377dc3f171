"""TFX's components with other executors. Their arguments and artifacts stay as they are."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tfxio_lite.tfx.release import import_tfx
from tfxio_lite.tfx.statistics_executor import Artifacts, StatisticsExecutor
from tfxio_lite.tfx.statistics_options import check_stats_options
from tfxio_lite.tfx.swapping import swap_readers

if TYPE_CHECKING:
    from tensorflow_data_validation import StatsOptions
    from tfx.types import BaseChannel

_stock = import_tfx("components")
_transform = import_tfx("components.transform.executor")
_evaluator = import_tfx("components.evaluator.executor")
_BeamExecutorSpec = import_tfx("dsl.components.base.executor_spec").BeamExecutorSpec


# A compiled pipeline names its executors by their paths, so these must not move.
class TransformExecutor(_transform.Executor):  # type: ignore[misc, name-defined]
    """Runs TFX's executor inside `swap_readers`."""

    def Do(
        self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]
    ) -> Any:
        with swap_readers():
            return super().Do(input_dict, output_dict, exec_properties)


class EvaluatorExecutor(_evaluator.Executor):  # type: ignore[misc, name-defined]
    """Runs TFX's executor inside `swap_readers`."""

    def Do(
        self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]
    ) -> Any:
        with swap_readers():
            return super().Do(input_dict, output_dict, exec_properties)


class Transform(_stock.Transform):  # type: ignore[misc, name-defined]
    """TFX's Transform, with all its arguments, reading through this library.

    While it runs, TFX's `tfxio_utils.make_tfxio` is replaced; see `swap_readers`.

    Example:
        Transform(examples=examples, schema=schema, module_file="preprocessing.py")
    """

    EXECUTOR_SPEC = _BeamExecutorSpec(TransformExecutor)


class Evaluator(_stock.Evaluator):  # type: ignore[misc, name-defined]
    """TFX's Evaluator, with all its arguments, reading through this library.

    While it runs, TFX's `tfxio_utils.make_tfxio` is replaced; see `swap_readers`.

    Example:
        Evaluator(examples=examples, model=trainer.outputs["model"], eval_config=config)
    """

    EXECUTOR_SPEC = _BeamExecutorSpec(EvaluatorExecutor)


class StatisticsGen(_stock.StatisticsGen):  # type: ignore[misc, name-defined]
    """TFX's StatisticsGen, on this library's readers and statistics.

    Args:
        examples: A channel of Examples.
        schema: A channel of a Schema. Its categorical integers get the statistics of strings.
        stats_options: TFDV's StatsOptions, of which `schema`, `feature_allowlist`, `sample_rate`
            and `desired_batch_size` may be set.
        exclude_splits: The splits that get no statistics.

    Raises:
        ValueError: If another option is set, or the schema asks for statistics that only TFDV
            has. A schema from a channel is checked when the component runs.

    Example:
        statistics = StatisticsGen(examples=example_gen.outputs["examples"])
    """

    EXECUTOR_SPEC = _BeamExecutorSpec(StatisticsExecutor)

    def __init__(
        self,
        examples: BaseChannel,
        schema: BaseChannel | None = None,
        stats_options: StatsOptions | None = None,
        exclude_splits: list[str] | None = None,
    ) -> None:
        if stats_options is not None:
            check_stats_options(stats_options)
        super().__init__(examples, schema, stats_options, exclude_splits)
