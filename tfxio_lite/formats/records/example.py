"""tf.Example, tf.SequenceExample and ExampleListWithContext, on the native decoder."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import pyarrow as pa

from tfxio_lite._native import Fault, Kind, _core
from tfxio_lite.encoding.columns import (
    SEQUENCE,
    Path,
    find_leaves,
    find_row,
    null_mask,
    prune_fields,
    split_lists,
    strip_list_types,
    wrap_in_lists,
)
from tfxio_lite.encoding.native import import_batch
from tfxio_lite.errors import DamagedDataError, DataError, SchemaError, quote
from tfxio_lite.formats.records.messages import (
    OTHER_READERS,
    Message,
    Specs,
    describe_mix_up,
    make_decoder,
)
from tfxio_lite.formats.records.record_chunk import Records
from tfxio_lite.limits import Limits, describe_limit

TYPES = {Kind.BYTES: pa.large_binary(), Kind.FLOAT: pa.float32(), Kind.INT: pa.int64()}
KINDS = {type_: kind for kind, type_ in TYPES.items()}
_IN_WORDS = {Kind.BYTES: "a bytes_list", Kind.FLOAT: "a float_list", Kind.INT: "an int64_list"}


class ExampleColumns:
    """The RecordDecoder of tf.Examples, tf.SequenceExamples and lists of tf.Examples.

    Without a `schema`, each batch has the features that its records have, or those of `paths`.
    """

    def __init__(
        self,
        schema: pa.Schema | None,
        message: Message,
        limits: Limits,
        paths: Sequence[Path] | None = None,
    ) -> None:
        self.schema = schema
        self.message = message
        self._limits = limits
        self._paths = paths
        self._features, self._sequences = self._make_specs()
        self._idle: list[_core.Decoder] = []  # each serves one thread at a time

    def __reduce__(self) -> tuple[object, ...]:
        return ExampleColumns, (self.schema, self.message, self._limits, self._paths)

    def select(self, paths: Sequence[Path]) -> "ExampleColumns":
        """Returns a decoder of only these features."""
        if self.schema is None:
            return ExampleColumns(None, self.message, self._limits, paths)
        schema = pa.schema(prune_fields(self.schema, paths))
        return ExampleColumns(schema, self.message, self._limits)

    def decode(self, records: Records, batch_size: int) -> list[pa.RecordBatch]:
        """Decodes the records into batches of `batch_size` rows; the last may be shorter."""
        return [
            import_batch(result, self._find_schema(result, records, index, batch_size))
            for index, result in enumerate(self.decode_natively(records, batch_size))
        ]

    def decode_natively(self, records: Records, batch_size: int) -> list[_core.Decoded]:
        """Like `decode`, but the batches stay in the core."""
        try:
            decoder = self._idle.pop()
        except IndexError:
            decoder = make_decoder(self.message, self._features, self._sequences, self._limits)
        results = decoder.decode(records.spans, batch_size)
        if isinstance(results, _core.Failure):
            self._refuse_mix_up(records, results.row)
            raise self._make_error(results)
        self._idle.append(decoder)
        takes_all = self.schema is None and self._paths is None
        if takes_all and any(result.stray_sequences for result in results):
            row = batch_size * [result.stray_sequences for result in results].index(True)
            self._refuse_mix_up(records, row)
            raise DataError(
                "records from here on include tf.SequenceExamples, whose feature lists the "
                'tf.Example reader would leave out; pass format="sequence_example" to open, or '
                "use TFSequenceExampleRecord",
                row=row,
            )
        return results

    def _make_specs(self) -> tuple[Specs | None, Specs | None]:
        """Returns the features and sequences to decode. None stands for all that are found."""
        if self.schema is not None:
            struct = self.schema.field(SEQUENCE).type if SEQUENCE in self.schema.names else None
            if struct is None or not pa.types.is_struct(struct):
                return _make_declared_specs(self.schema, depth=1), []
            if self.message is Message.EXAMPLE:
                raise SchemaError(
                    f"the schema has sequence features under {quote(SEQUENCE)}, which a "
                    "tf.Example cannot hold; use TFSequenceExampleRecord, or "
                    'open ranking lists with format="elwc"'
                )
            features = _make_declared_specs(list(self.schema)[:-1], depth=1)
            return features, _make_declared_specs(struct, depth=2)
        if self._paths is None:
            return None, None
        features = _make_untyped_specs(path[0] for path in self._paths if path[0] != SEQUENCE)
        if (SEQUENCE,) in self._paths:
            return features, None
        return features, _make_untyped_specs(path[1] for path in self._paths if path[0] == SEQUENCE)

    def _find_schema(
        self, result: _core.Decoded, records: Records, index: int, batch_size: int
    ) -> pa.Schema:
        if self.schema is not None:
            return self.schema
        sequences = tuple(result.sequences) if result.with_sequences else None
        try:
            return _make_schema(tuple(result.features), sequences)
        except _BadName as bad:
            name, reason = bad.args
            payloads = records.to_arrow().to_pylist()
            rows = range(index * batch_size, len(payloads))
            row = next(row for row in rows if name in payloads[row])
            self._refuse_mix_up(records, row)
            feature = name.decode(errors="backslashreplace")
            kind = DataError if feature == SEQUENCE else DamagedDataError
            raise kind(reason, row=row, feature=feature) from None

    def _refuse_mix_up(self, records: Records, row: int) -> None:
        """Raises a DataError if a record at fault is another message. That is no damage to skip."""
        if reason := describe_mix_up(records.slice(row, row + 1), self.message):
            raise DataError(reason, row=row) from None

    def _make_error(self, failure: _core.Failure) -> DataError:
        name = None
        if failure.feature is not None:
            name = failure.feature.decode(errors="backslashreplace")
        if failure.fault == Fault.KIND_CLASH:
            reason = _describe_clash(
                name or "", failure.found, failure.expected, declared=self.schema is not None
            )
        elif failure.fault == Fault.MALFORMED:
            where = f"; {OTHER_READERS}" if name is None else f" in feature {quote(name)}"
            reason = f"the record is not a valid {self.message.value}: {failure.reason}{where}"
            return DamagedDataError(reason, row=failure.row, feature=name)
        elif failure.fault == Fault.TOO_MANY_NULL_STEPS:
            reason = (
                "this batch needs more nulls for the features that its documents lack than "
                f"{describe_limit(self._limits, 'max_cells')}"
            )
        else:
            too_many_cells = failure.fault == Fault.TOO_MANY_CELLS
            rows = "rows or documents" if self.message is Message.EXAMPLE_LIST else "rows"
            what = f"{rows} times features" if too_many_cells else "features"
            limit = "max_cells" if too_many_cells else "max_features"
            reason = (
                f"without a schema to select from them, this batch has more {what} than "
                f"{describe_limit(self._limits, limit)}"
            )
        return DataError(reason, row=failure.row, feature=name)


def _make_declared_specs(fields: Iterable[pa.Field], depth: int) -> Specs:
    specs = []
    for field in fields:
        item, found_depth = strip_list_types(field.type)
        if item not in KINDS or found_depth != depth:
            raise SchemaError(
                f"feature {quote(field.name)} is a struct or a nested list, which tf.Example and "
                f"tf.SequenceExample cannot hold; sequence features go under {quote(SEQUENCE)}"
            )
        specs.append((field.name.encode(), KINDS[item]))
    return specs


def _make_untyped_specs(names: Iterable[str]) -> Specs:
    return [(name, Kind.NONE) for name in sorted({name.encode() for name in names})]


def _describe_clash(name: str, found: Kind, expected: Kind, *, declared: bool) -> str:
    other = f"the schema says {expected.name}" if declared else "it was seen before as"
    wanted = f"({_IN_WORDS[expected]})" if declared else _IN_WORDS[expected]
    return f"feature {quote(name)} is {_IN_WORDS[found]}, but {other} {wanted}"


class _BadName(Exception):
    """A feature's name cannot be a column's. The arguments are the name and the reason."""


@lru_cache(maxsize=16)
def _make_schema(
    features: tuple[tuple[bytes, Kind], ...], sequences: tuple[tuple[bytes, Kind], ...] | None
) -> pa.Schema:
    fields = [_make_field(name, kind, 1) for name, kind in features]
    if sequences is not None:
        if any(field.name == SEQUENCE for field in fields):
            reason = f"a context feature is named {quote(SEQUENCE)}, like the column of sequences"
            raise _BadName(SEQUENCE.encode(), reason)
        children = [_make_field(name, kind, 2) for name, kind in sequences]
        fields.append(pa.field(SEQUENCE, pa.struct(children)))
    return pa.schema(fields)


def _make_field(name: bytes, kind: Kind, depth: int) -> pa.Field:
    if kind in TYPES:
        type_ = wrap_in_lists(TYPES[kind], depth)
    else:
        type_ = wrap_in_lists(pa.null(), depth - 1)
    try:
        return pa.field(name.decode(), type_)
    except UnicodeDecodeError:
        raise _BadName(name, f"the feature name {name!r} is not UTF-8") from None


class KindLedger:
    """Checks that a feature keeps its kind from batch to batch, where there is no schema."""

    def __init__(self) -> None:
        self._kinds: dict[Path, Kind] = {}
        self._last: pa.Schema | None = None

    def check(self, batch: pa.RecordBatch) -> None:
        """Raises a DataError if a feature had another kind in an earlier batch."""
        if self._last is not None and batch.schema.equals(self._last):
            return
        for path, field in find_leaves(batch.schema):
            kind = KINDS.get(strip_list_types(field.type)[0])
            if kind is not None and self._kinds.setdefault(path, kind) != kind:
                column, levels = batch.column(path[0]), []
                if len(path) > 1:
                    splits, column = split_lists(column.field(path[1]))
                    levels.append(splits)
                row = find_row(int(null_mask(column).argmin()), levels)
                reason = _describe_clash(path[-1], kind, self._kinds[path], declared=False)
                raise DataError(reason, row=row, feature=path[-1])
        self._last = batch.schema
