"""What every built-in source class has, whether it reads files or a PCollection."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import pyarrow as pa
from tensorflow_metadata.proto.v0 import schema_pb2
from typing_extensions import Self

from tfxio_lite.api.tfxio import TFXIO
from tfxio_lite.errors import SchemaError, quote
from tfxio_lite.sources.source import Source, require_schema
from tfxio_lite.tensors import adapter
from tfxio_lite.tensors.compiling import CompiledTensor
from tfxio_lite.tensors.mapping import MappedPlan, MapTrial
from tfxio_lite.tensors.plan import TensorPlan, share_plan
from tfxio_lite.tensors.proto_form import Representation, get_column_paths
from tfxio_lite.tensors.representations import match_default
from tfxio_lite.tensors.values import Tensors
from tfxio_lite.transforms.choosing import choose_group, choose_tensors
from tfxio_lite.transforms.map_trial import try_map

if TYPE_CHECKING:
    import tensorflow as tf


class BuiltInTFXIO(TFXIO):
    """Gives a Source the methods that tfx-bsl's classes have."""

    _source: Source
    _map_trial: MapTrial | None = None  # once the functions of `Map` have been tried

    def _set_source(self, source: Source, telemetry_descriptors: Sequence[str] | None) -> None:
        """Stores the Source and the attributes that tfx-bsl has. Every constructor calls it."""
        self._source = source
        self.telemetry_descriptors = telemetry_descriptors and list(telemetry_descriptors)
        self.raw_record_column_name = source.config.raw_column

    @property
    def schema(self) -> schema_pb2.Schema | None:
        """The TFMD schema, if there is one."""
        return self._source.schema

    def ArrowSchema(self) -> pa.Schema:
        """Returns the schema of every batch.

        Raises:
            SchemaError: For tf.Examples without a TFMD schema, where each batch has its own.
        """
        return require_schema(self._source.batch_schema)

    def TensorRepresentations(self) -> dict[str, Representation]:
        """Returns how each tensor is made from columns, by the tensor's name.

        Raises:
            SchemaError: If the columns are not known, or the schema leaves a tensor in doubt.
        """
        source = self._source
        tensors = copy.deepcopy(source.tensors)
        for name in source.chosen_tensors.keys() & tensors.keys():
            match_default(tensors[name], source.whole_schema)
        return tensors

    def WithTensors(self, tensors: Mapping[str, Representation] | str) -> Self:
        """Returns the same source with these tensors, in place of those of their columns.

        Args:
            tensors: By name, what `dense`, `padded`, `sparse`, `ragged`, `image`, `stack` or
                `cross` made. Or the name of one of the schema's groups of representations, which
                then takes the place of its default group.

        Raises:
            SchemaError: If padding, a cast, a hash, an op or a path does not fit its column, a
                mask has another tensor's name, or the schema has no such group. A tensor without
                any of those opens no file here, and is checked when it is first used.
            TypeError: If a value is something else.

        Example:
            io.WithTensors({"fare": dense("fare", default=0.0), "tags": ragged("tags")})
        """
        self._refuse_map("WithTensors")
        if isinstance(tensors, str):
            return self._with_source(choose_group(self._source, tensors))
        return self._with_source(choose_tensors(self._source, tensors))

    def TensorAdapterConfig(self) -> adapter.TensorAdapterConfig:
        """Returns what a TensorAdapter for these batches is made from. It pickles.

        Raises:
            SchemaError: If the columns are not known, or this follows `Map`.
        """
        self._refuse_map("TensorAdapter")
        return super().TensorAdapterConfig()

    def NumIds(self) -> dict[str, int | list[int | None]]:
        """Returns the number that all ids of a tensor are below, by name, for embedding tables.

        It has the tensors of a vocabulary, buckets, a hash or a cross. A dense stack has a list
        with an entry for each of its columns, and a ragged one for each of its tensors. An entry
        is None where those are not ids.

        Raises:
            SchemaError: If the tensors are not known, or an op needs `Fit`.

        Example:
            table = torch.nn.Embedding(io.NumIds()["city"], 16)
        """
        return self._make_plan().count_ids()

    def DecodeFunction(self) -> Callable[["tf.Tensor"], Tensors]:
        """Returns a tf.function from serialized tf.Examples to the tensors that TFDataset gives.

        It takes tf.SequenceExamples if there are sequence features, and follows `Project` and
        `WithTensors`. It has only TensorFlow's own operations, so a SavedModel with it loads
        without this library. What reading refuses, it refuses with an InvalidArgumentError.

        Raises:
            SchemaError: If the columns are not known, or an Example cannot hold one exactly,
                or one comes from `WithColumns` or `WithOrigin`, or this follows `Map`.

        Example:
            tensors = io.Project(["fare", "tags"]).DecodeFunction()(records)
        """
        from tfxio_lite.frameworks.tensorflow.serving.decode_function import make_decode_function

        return make_decode_function(self._compile_for_serving(), self._source.config)

    def _compile_for_serving(self) -> Sequence[CompiledTensor]:
        self._refuse_map("DecodeFunction")
        tensors = self.TensorRepresentations()
        source = self._source
        derived = set().union(*(part.derived_names for part in source.list_parts()))
        for name, tensor in tensors.items():
            if any(path[0] in derived for path in get_column_paths(tensor)):
                raise SchemaError(
                    f"the tensor {quote(name)} is made from a derived column, which TensorFlow "
                    "cannot compute; leave it out with Project, and compute it in the model"
                )
        return self._make_plan().tensors

    def _make_plan(self) -> TensorPlan:
        tensors = self.TensorRepresentations()
        plan = share_plan(self.ArrowSchema(), tensors, self._source.limits)
        if (row_map := self._source.row_map) is None:
            return plan
        if self._map_trial is None:
            self._map_trial = try_map(self._source, plan, row_map)
        return MappedPlan(plan, row_map, self._map_trial)

    def _refuse_map(self, call: str) -> None:
        if self._source.row_map is not None:
            raise SchemaError(f"{call} cannot follow Map; call it on the source from before Map")

    def _ProjectImpl(self, tensor_names: list[str]) -> Self:
        return self._with_source(self._source.project(tensor_names))

    def _with_source(self, source: Source, map_trial: MapTrial | None = None) -> Self:
        """Returns a copy with another Source. Its `Map` is tried anew, unless a trial is given."""
        whole = None if source.projection is None else self._with_source(source.project(None))
        other: Self = copy.copy(self)
        other._source = source
        other._unprojected = whole
        other._map_trial = map_trial
        return other
