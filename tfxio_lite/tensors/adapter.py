"""TensorAdapter and its config."""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from types import MappingProxyType, ModuleType
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa
from typing_extensions import Self

from tfxio_lite.clauses.recipe import Recipe
from tfxio_lite.errors import SchemaError, describe_unknown, quote
from tfxio_lite.limits import Limits
from tfxio_lite.tensors.converter import BatchConverter
from tfxio_lite.tensors.inputs import Rows
from tfxio_lite.tensors.paths import resolve_dotted_names
from tfxio_lite.tensors.proto_form import Representation, describe, list_extensions
from tfxio_lite.tensors.representations import expand_masks
from tfxio_lite.tensors.values import Tensors
from tfxio_lite.wrapping import Method, wrap_method

if TYPE_CHECKING:
    import tensorflow as tf

    from tfxio_lite.frameworks.tensorflow.tf_tensors import Unpacker

_TFX_BSL_ADAPTER = "tfx_bsl.tfxio.tensor_adapter"


class _AlsoTfxBslConfig:
    """Makes each new config an instance of tfx-bsl's class too, if tfx-bsl is imported.

    `__new__` is in a base class so that `help` and editors show the config's own arguments.
    """

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        theirs = sys.modules.get(_TFX_BSL_ADAPTER)
        if theirs and cls is TensorAdapterConfig:
            return object.__new__(_derive_from_both(theirs))
        return object.__new__(cls)


@cache
def _derive_from_both(theirs: ModuleType) -> type:
    wrap_method(theirs.TensorAdapter, "__init__", _make_their_adapter)
    bases = TensorAdapterConfig, theirs.TensorAdapterConfig
    return type("TensorAdapterConfig", bases, {"__module__": __name__})


def _make_their_adapter(method: Method, adapter: object, config: object) -> None:
    """tfx-bsl's adapter calls nothing of this package, and its own error gives no reason."""
    if isinstance(config, TensorAdapterConfig):
        _refuse_extensions(resolve_dotted_names(config.tensor_representations, config.arrow_schema))
    method(adapter, config)


class _FromSource(NamedTuple):
    """What a source adds to its config: its limits, its config before `Project`, its recipe."""

    limits: Limits = Limits()
    unprojected: TensorAdapterConfig | None = None
    recipe: Recipe | None = None


class TensorAdapterConfig(_AlsoTfxBslConfig):
    """What a TensorAdapter is made from. It pickles.

    tf.Transform accepts only tfx-bsl's class of this name. So once tfx-bsl is imported, as it is
    by tf.Transform, new configs are instances of that class too.

    Args:
        arrow_schema: The schema of the batches.
        tensor_representations: How each tensor is made from columns, by the tensor's name.
        original_type_specs: The `tf.TypeSpec`s of the tensors from before a projection.
    """

    tensor_representations: Mapping[str, Representation] = MappingProxyType({})
    _from_source = _FromSource()

    def __init__(
        self,
        arrow_schema: pa.Schema,
        tensor_representations: Mapping[str, Representation],
        original_type_specs: Mapping[str, tf.TypeSpec] | None = None,
    ) -> None:
        self.arrow_schema = arrow_schema
        self.tensor_representations = dict(tensor_representations)
        self._original_type_specs = original_type_specs

    @property
    def original_type_specs(self) -> dict[str, tf.TypeSpec] | None:
        """The TypeSpecs from before `Project`, or None if there was no projection."""
        if self._from_source.unprojected is not None:
            return TensorAdapter(self._from_source.unprojected).TypeSpecs()
        return None if self._original_type_specs is None else dict(self._original_type_specs)

    def __reduce__(self) -> tuple[object, ...]:
        return TensorAdapterConfig, (self.arrow_schema, {}), self.__dict__

    def __setstate__(self, state: dict[str, object]) -> None:
        self.__dict__.update(state)


def _refuse_extensions(tensors: Mapping[str, Representation]) -> None:
    for name, representation in tensors.items():
        if used := list_extensions(describe(representation)):
            raise SchemaError(
                f"tensor {quote(name)} uses {' and '.join(used)}, which tfx-bsl's TensorAdapter, "
                "and so tf.Transform, cannot express. Give it a plain dense, sparse or ragged "
                "tensor and do that work in preprocessing_fn, or leave the tensor out with Project"
            )


def make_config(
    schema: pa.Schema,
    tensors: Mapping[str, Representation],
    unprojected: TensorAdapterConfig | None,
    limits: Limits,
    recipe: Recipe | None,
) -> TensorAdapterConfig:
    """Returns a source's config. It needs no TensorFlow until its TypeSpecs are asked for."""
    config = TensorAdapterConfig(schema, tensors)
    config._from_source = _FromSource(limits, unprojected, recipe)  # noqa: SLF001
    return config


class TensorAdapter:
    """Turns RecordBatches and requests into tensors. Threads may share one, and it pickles.

    A source's adapter computes the columns of `WithColumns` for rows that the source did not give.

    Args:
        config: A TensorAdapterConfig, ours or tfx-bsl's, or the Arrow schema of the batches.
        tensor_representations: With a schema, how each tensor is made, by the tensor's name.

    Raises:
        SchemaError: If a tensor needs a column that the schema lacks or has in another type, or
            has an op that needs `Fit`.
        TypeError: If a schema comes without representations, or a config with them.

    Example:
        adapter = TensorAdapter(batch.schema, {"fare": dense("fare", default=0.0)})
        adapter.ToBatchTensors(batch)["fare"]
    """

    def __init__(
        self,
        config: TensorAdapterConfig | pa.Schema,
        tensor_representations: Mapping[str, Representation] | None = None,
    ) -> None:
        has_both = isinstance(config, pa.Schema) and tensor_representations is not None
        has_config = hasattr(config, "arrow_schema") and tensor_representations is None
        if not (has_both or has_config):
            raise TypeError("pass a TensorAdapterConfig, or an Arrow schema and representations")
        if tensor_representations is not None:
            config = TensorAdapterConfig(config, tensor_representations)
        elif not isinstance(config, TensorAdapterConfig):  # tfx-bsl's
            config = TensorAdapterConfig(
                config.arrow_schema, config.tensor_representations, config.original_type_specs
            )
        self._config = config
        self._limits, _, self._recipe = config._from_source  # noqa: SLF001
        tensors = expand_masks(config.tensor_representations)
        self._tensors = resolve_dotted_names(tensors, config.arrow_schema)
        self._converter = BatchConverter(
            config.arrow_schema, self._tensors, self._limits, self._recipe
        )
        # For ToBatchTensors, by the names of the tensors that it was asked for.
        self._projected: dict[tuple[str, ...], tuple[BatchConverter, Unpacker]] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return TensorAdapter, (self._config,)

    def TypeSpecs(self) -> dict[str, tf.TypeSpec]:
        """Returns the `tf.TypeSpec` of each tensor, by name."""
        from tfxio_lite.frameworks.tensorflow.tf_tensors import to_type_spec

        return {name: to_type_spec(spec) for name, spec in self._converter.plan.specs.items()}

    def OriginalTypeSpecs(self) -> dict[str, tf.TypeSpec]:
        """Returns the TypeSpecs of the tensors that there were before `Project`."""
        return self._config.original_type_specs or self.TypeSpecs()

    def ToNumpy(self, record_batch: Rows) -> Tensors:
        """Returns a batch's tensors as arrays, SparseValues and RaggedValues, by name.

        A dict is one request: each feature's values in one row, as in a tf.Example. None or no key
        is a missing feature, and a struct's field is in a nested dict or has a dotted name. The
        dict holds columns of several rows if all its lists have one length, and either their items
        are whole rows, or one of them is of a feature that has one value in a row.

        Args:
            record_batch: A RecordBatch or a dict. Columns are found by name; others are ignored.
                The arrays may share a batch's memory.

        Returns:
            A dict with one entry for each representation, and for each mask.

        Raises:
            DataError: With the `row` that does not fit a tensor, or whose value does not fit its
                column.
            SchemaError: If the batch lacks a column or has it in another type, or if a derived
                column cannot be computed for these rows.

        Example:
            adapter.ToNumpy({"fare": [1.5], "tags": ["a", "b"]})
        """
        arrays = self._converter.convert_to_arrays(record_batch)
        return self._converter.plan.assembler.assemble(arrays)

    def ToBatchTensors(
        self,
        record_batch: Rows,
        produce_eager_tensors: bool | None = None,
        *,
        projections: Iterable[str] | None = None,
    ) -> Tensors:
        """Returns a batch's tensors as TensorFlow's, by name.

        Args:
            record_batch: A RecordBatch or a dict, as for `ToNumpy`.
            produce_eager_tensors: False gives arrays, `SparseTensorValue`s and
                `RaggedTensorValue`s. None follows `tf.executing_eagerly()`.
            projections: The names of the tensors to make; by default, all.

        Returns:
            A dict of `tf.Tensor`s, `tf.SparseTensor`s and `tf.RaggedTensor`s, if they are eager.

        Raises:
            DataError: With the `row` that does not fit a tensor.
            SchemaError: If a name is unknown, or a column is missing or has another type.
        """
        specs = self._converter.plan.specs
        names = tuple(specs if projections is None else check_tensor_names(projections, specs))
        if names not in self._projected:
            self._projected[names] = self._project(names)
        converter, unpacker = self._projected[names]
        return unpacker.unpack(converter.convert(record_batch), produce_eager_tensors)

    def _project(self, names: tuple[str, ...]) -> tuple[BatchConverter, Unpacker]:
        from tfxio_lite.frameworks.tensorflow.tf_tensors import Unpacker

        converter = self._converter
        if names != tuple(converter.plan.specs):
            tensors = {name: self._tensors[name] for name in names}
            converter = BatchConverter(
                self._config.arrow_schema, tensors, self._limits, self._recipe
            )
        return converter, Unpacker(converter.plan)


def check_tensor_names(names: Iterable[str], valid: Collection[str]) -> list[str]:
    """Returns the names without repeats, or raises a SchemaError for one that is not valid."""
    unique = [names] if isinstance(names, str) else list(dict.fromkeys(names))
    for name in unique:
        if name not in valid:
            raise SchemaError(describe_unknown("tensor", name, valid))
    return unique
