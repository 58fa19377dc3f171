"""The options of a read.

TensorFlowDatasetOptions declares every option, with its default and its valid values. Once
`check_options` has passed it, it is also the form that the rest of the package takes.
"""

import operator
from collections import namedtuple
from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, NamedTuple, SupportsIndex, TypeAlias, TypedDict, get_type_hints

from tfxio_lite.errors import describe_unknown

AUTOTUNE = -1
# These must fit an int64. For other counts, a larger number only means "all".
_SIZES = (
    "batch_size",
    "prefetch_buffer_size",
    "num_threads",
    "reader_num_threads",
    "parser_num_threads",
)
_LARGEST = 2**62


class _Integer(NamedTuple):
    """The rule for an option that is an integer."""

    least: int | None
    optional: bool = False  # whether it may be None
    automatic: bool = False  # whether it may be None or AUTOTUNE, which mean the same


class TensorFlowDatasetOptions(NamedTuple):
    """The options of the tensor outputs, with tfx-bsl's defaults: shuffled and endless.

    `FileTFXIO.TFDataset` describes each option. Every output also takes them as keywords.

    Example:
        io.TFDataset(TensorFlowDatasetOptions(batch_size=256, label_key="tips"))
    """

    batch_size: Annotated[int, _Integer(1)]
    drop_final_batch: bool = False
    num_epochs: Annotated[int | None, _Integer(1, optional=True)] = None
    shuffle: bool = True
    shuffle_buffer_size: Annotated[int, _Integer(1)] = 10_000
    shuffle_seed: Annotated[int | None, _Integer(None, optional=True)] = None
    prefetch_buffer_size: Annotated[int, _Integer(0, automatic=True)] = AUTOTUNE
    reader_num_threads: Annotated[int, _Integer(1, automatic=True)] = AUTOTUNE
    parser_num_threads: Annotated[int, _Integer(1, automatic=True)] = AUTOTUNE
    sloppy_ordering: bool = False
    label_key: str | Sequence[str] | None = None
    weight_key: str | None = None
    num_shards: Annotated[int, _Integer(1)] = 1
    shard_index: Annotated[int, _Integer(0)] = 0
    start_batch: Annotated[int, _Integer(0)] = 0
    num_threads: Annotated[int | None, _Integer(1, optional=True)] = None
    shuffle_buffer_bytes: Annotated[int, _Integer(1)] = 256 * 2**20


ReadOptions: TypeAlias = TensorFlowDatasetOptions
ONE_PASS = ReadOptions(batch_size=1024, num_epochs=1, shuffle=False)  # the keywords' defaults
_HINTS = get_type_hints(ReadOptions, include_extras=True)


class BatchKeywords(TypedDict, total=False):
    """The options that `RecordBatches` takes as keywords, for editors and type checkers."""

    batch_size: int
    drop_final_batch: bool
    num_epochs: int | None
    shuffle: bool
    shuffle_buffer_size: int
    shuffle_seed: int | None
    num_shards: int
    shard_index: int
    start_batch: int
    num_threads: int | None
    shuffle_buffer_bytes: int


class TensorKeywords(BatchKeywords, total=False):
    """The options that the tensor outputs take as keywords."""

    prefetch_buffer_size: int
    reader_num_threads: int
    parser_num_threads: int
    sloppy_ordering: bool
    label_key: str | Sequence[str] | None
    weight_key: str | None


_BATCH_OPTIONS = list(BatchKeywords.__annotations__)
_BATCH_DEFAULTS = [ReadOptions._field_defaults[name] for name in _BATCH_OPTIONS[1:]]


class RecordBatchesOptions(
    namedtuple("BatchOptions", _BATCH_OPTIONS, defaults=_BATCH_DEFAULTS)  # type: ignore[misc]
):
    """The options of `RecordBatches`, with tfx-bsl's defaults: shuffled and endless.

    They are those of TensorFlowDatasetOptions that do not concern tensors.

    Example:
        io.RecordBatches(RecordBatchesOptions(batch_size=256, num_epochs=1))
    """

    __slots__ = ()


AnyOptions: TypeAlias = RecordBatchesOptions | TensorFlowDatasetOptions


def check_integer(name: str, value: object, least: int | None) -> int:
    """Returns `value` as an int, or raises an error that says what `name` may be."""
    rule = f"{name} must be an integer" + ("" if least is None else f" of {least} or more")
    if isinstance(value, bool) or not isinstance(value, SupportsIndex):
        raise TypeError(f"{rule}, not {value!r}")
    number = operator.index(value)
    if name in _SIZES and number > _LARGEST:
        raise ValueError(f"{name} must be at most 2**62, not {value!r}")
    if least is not None and number < least:
        raise ValueError(f"{rule}, not {value!r}")
    return number


def check_options(
    options: AnyOptions | None,
    keywords: Mapping[str, object],
    kind: type[AnyOptions] = TensorFlowDatasetOptions,
) -> ReadOptions:
    """Merges and checks the options of one call.

    Args:
        options: An options object, ours or tfx-bsl's, if the caller gave one.
        keywords: Options that override the object's.
        kind: The class whose options the output takes as keywords.
    """
    for name in keywords:
        if name not in kind._fields:
            raise TypeError(describe_unknown("option", name, kind._fields))
    if options is not None and not hasattr(options, "batch_size"):
        raise TypeError(
            f"expected a {kind.__name__} or keywords such as batch_size=..., not {options!r}"
        )
    values = ONE_PASS._asdict()
    for name, default in values.items():
        values[name] = _check_value(name, keywords.get(name, getattr(options, name, default)))
    checked = ReadOptions(**values)
    _check_together(checked)
    return checked


def _check_value(name: str, value: object) -> object:
    if _HINTS[name] is bool and value not in (True, False):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    if name == "num_epochs" and isinstance(value, SupportsIndex) and operator.index(value) == -1:
        return None  # endless, as in Dataset.repeat
    if name == "shuffle_seed" and value is not None:
        return check_integer(name, value, None) % 2**63  # a checkpoint holds it in an int64
    for rule in getattr(_HINTS[name], "__metadata__", ()):
        if rule.automatic and value in (None, AUTOTUNE):
            return AUTOTUNE
        if value is not None or not rule.optional:
            return check_integer(name, value, rule.least)
    return value


def _check_together(options: ReadOptions) -> None:
    labels = () if options.label_key is None else options.label_key
    if not isinstance(labels, Collection) or not all(isinstance(name, str) for name in labels):
        raise TypeError(f"label_key must be a name or a list of names, not {labels!r}")
    if not isinstance(options.weight_key, str | None):
        raise TypeError(f"weight_key must be a name, not {options.weight_key!r}")
    if options.shuffle and options.start_batch and options.shuffle_seed is None:
        raise ValueError(
            "start_batch needs the shuffle_seed of the read that it resumes; in a new order, "
            "some rows would repeat and others be lost"
        )
    if options.shard_index >= options.num_shards:
        raise ValueError(
            f"shard_index must be from 0 to {options.num_shards - 1} when num_shards is "
            f"{options.num_shards}, not {options.shard_index}"
        )
