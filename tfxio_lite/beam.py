"""Transforms for Beam pipelines. Importing this needs the `beam` extra."""

from typing import Any

from tfxio_lite.api.file_tfxio import FileTFXIO, with_source
from tfxio_lite.api.tfxio import TFXIO
from tfxio_lite.frameworks.beam.fit_transforms import fit_batches, list_passes
from tfxio_lite.frameworks.beam.statistics_combiner import StatisticsFn
from tfxio_lite.frameworks.beam.store import beam
from tfxio_lite.frameworks.beam.write_transform import Write
from tfxio_lite.sources.access import get_file_source, get_limits
from tfxio_lite.transforms.windows.padding import PaddedTracks, with_mask
from tfxio_lite.transforms.windows.step_columns import MASK

__all__ = ["Fit", "StatisticsFn", "Write"]


class Fit(beam.PTransform):  # type: ignore[misc, name-defined]
    """Fills in a source's open ops on a cluster, as `io.Fit()` does on one machine.

    Apply it to the pipeline, to read the source's files, or to a PCollection of its RecordBatches.
    It gives a PCollection of one dict of tensors, for `save_tensors` or `WithTensors`.

    Args:
        io: The source whose tensors are fitted.

    Example:
        pipeline | Fit(io) | beam.Map(tfxio_lite.save_tensors, "features.tensors")
    """

    def __init__(self, io: TFXIO) -> None:
        super().__init__()
        self._io = io

    def expand(self, start: Any) -> Any:
        """Adds the transforms that count the values. Beam calls this for `|`.

        Args:
            start: The pipeline, or a bounded PCollection of RecordBatches.

        Returns:
            A PCollection of one dict, with all of the source's tensors.

        Raises:
            SchemaError: If the tensors are not known, or cannot share a vocabulary.
        """
        io = self._io
        schema, tensors, limits = io.ArrowSchema(), io.TensorRepresentations(), get_limits(io)
        if isinstance(start, beam.pvalue.PCollection):
            batches = start
        elif isinstance(io, FileTFXIO):
            passes = list_passes(schema, tensors, limits)
            columns = {path[0] for fitting in passes for path in fitting.list_paths()}
            batches = start | _read_columns(io, columns)
        else:
            batches = start | io.BeamSource()
        return fit_batches(batches, schema, tensors, limits)


def _read_columns(io: FileTFXIO, columns: set[str]) -> Any:
    """Returns the PTransform that reads some columns, without the padding of windows."""
    if not columns:
        return beam.Create([])
    source = get_file_source(io)
    padded = PaddedTracks.of(source)
    if padded is None:
        return io.BeamSource(projections=sorted(columns))
    read = with_source(io, with_mask(source)).BeamSource(projections=sorted(columns | {MASK}))
    return read | beam.Map(lambda batch: padded.drop_padding(batch))
