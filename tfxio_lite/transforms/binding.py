"""Checks a user's expression against what a source knows of its columns."""

from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from tfxio_lite.clauses.expressions import Expression, bind
from tfxio_lite.encoding.columns import SOURCE_TYPE
from tfxio_lite.errors import SchemaError
from tfxio_lite.sources.source import Source


def bind_expression(source: Source, expression: pc.Expression) -> Expression:
    """Returns the expression as the formula of a next clause, or raises a SchemaError."""
    fields = source.find_fields()
    stated = {} if source.features is None else source.features.by_name
    features = {name: each for name, each in stated.items() if name not in source.derived_names}

    def is_single(name: str) -> bool:
        if name in features:
            return not (features[name].lengths or features[name].shape)
        return name in source.singles and name not in source.derived_names

    # An Example holds the bools of a features.json as integers. An expression may mean either.
    bools = {
        name: _as_bool(fields[name])
        for name, feature in features.items()
        if name in fields and feature.dtype == "bool" and feature.encoding == "none"
    }
    if bools:
        with suppress(SchemaError):
            return bind(expression, {**fields, **bools}, is_single)
    return bind(expression, fields, is_single)


def _as_bool(field: pa.Field) -> pa.Field:
    return field.with_metadata({**(field.metadata or {}), SOURCE_TYPE: "bool"})
