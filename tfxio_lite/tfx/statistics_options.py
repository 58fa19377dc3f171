"""Which of TFDV's options, and which parts of a schema, our StatisticsGen can honour."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.errors import quote

if TYPE_CHECKING:
    from tensorflow_data_validation import StatsOptions

_HONOURED = {"schema", "feature_allowlist", "sample_rate", "desired_batch_size"}


def check_stats_options(options: StatsOptions) -> None:
    """Raises ValueError if the options ask for what we do not compute."""
    defaults = vars(type(options)())
    changed = {name.lstrip("_") for name, value in vars(options).items() if value != defaults[name]}
    refused = sorted(changed - _HONOURED)
    if any(len(steps) > 1 for steps in _list_allowed_paths(options)):
        refused.append("a nested path in feature_allowlist")
    if options.schema is not None:
        refused += _list_refused(options.schema)
    if refused:
        raise ValueError(
            f"tfxio_lite's StatisticsGen cannot honour {', '.join(refused)}; "
            "use tfx.components.StatisticsGen for that"
        )


def list_allowed_columns(options: StatsOptions) -> list[str]:
    """Returns the columns of `feature_allowlist`. As in TFDV, none means all."""
    return [steps[0] for steps in _list_allowed_paths(options)]


def _list_allowed_paths(options: StatsOptions) -> list[tuple[str, ...]]:
    entries = options.feature_allowlist or []
    return [(entry,) if isinstance(entry, str) else entry.steps() for entry in entries]


def _list_refused(schema: schema_pb2.Schema) -> list[str]:
    refused = [f"the sparse feature {quote(each.name)}" for each in schema.sparse_feature]
    refused += [f"the weighted feature {quote(each.name)}" for each in schema.weighted_feature]
    return refused + _list_refused_features(schema.feature)


def _list_refused_features(features: Iterable[schema_pb2.Feature]) -> list[str]:
    refused = []
    for feature in features:
        name = quote(feature.name)
        domain = feature.WhichOneof("domain_info")
        if domain == "natural_language_domain":
            refused.append(f"the {domain} of {name}")
        elif (
            feature.float_domain.is_categorical
            or feature.string_domain.is_categorical == schema_pb2.StringDomain.CATEGORICAL_NO
        ):
            refused.append(f"the {domain} of {name}, which changes its kind of statistics")
        if feature.HasField("validation_derived_source"):
            refused.append(f"the derived feature {name}")
        if feature.struct_domain.sparse_feature:
            refused.append(f"the sparse features in {name}")
        refused += _list_refused_features(feature.struct_domain.feature)
    return refused
