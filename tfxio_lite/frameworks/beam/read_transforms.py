"""The PTransforms that read files, or a mix, in batches on Beam's workers.

Files are read in bundles, each some fragments of one file. A mix is read in runs of its batches.
"""

import math
import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

import pyarrow as pa

from tfxio_lite.clauses.shaping import Shaping
from tfxio_lite.encoding.unwrapping import restore_source_types
from tfxio_lite.formats.interface import Fragment, Reader
from tfxio_lite.formats.tables.table_reader import TableReader
from tfxio_lite.frameworks.beam.decode_transforms import check_batch_size, make_batching
from tfxio_lite.frameworks.beam.metrics import Counters
from tfxio_lite.frameworks.beam.store import BeamStore, beam
from tfxio_lite.options import check_integer
from tfxio_lite.scan.driver import DEFAULT_ROWS
from tfxio_lite.scan.mixture import Mixture
from tfxio_lite.scan.read import choose_batch_size
from tfxio_lite.scan.tasks import MixtureTask, open_fragment
from tfxio_lite.storage.files import File, LocalStore, get_store

if TYPE_CHECKING:
    from apache_beam.pvalue import PCollection, PValue

_BUNDLES_PER_FILE = 64
_Bundle: TypeAlias = tuple[Fragment, ...]

# A run of a mix may start inside a file that must be read from its start, so runs are not small.
_RUN_BYTES = 2**26
_MOST_RUNS = 4096


class ReadBatches(beam.PTransform):  # type: ignore[misc, name-defined]
    """Gives a PCollection of the RecordBatches in files."""

    def __init__(
        self,
        files: Sequence[File],
        shaping: Shaping,
        batch_size: int | None,
        descriptors: Sequence[str] | None,
        min_bundle_bytes: int,
    ) -> None:
        super().__init__()
        self._files = [
            replace(file, _store=BeamStore()) if isinstance(get_store(file), LocalStore) else file
            for file in files
        ]
        self._reader = shaping.scanner
        self._min_bundle_bytes = min_bundle_bytes
        self._read = _Read(shaping, check_batch_size(batch_size), Counters(descriptors))

    def set_default_rows(self, rows: int) -> None:
        """Without a batch size, lets a batch have so many rows. Its bound in bytes stays."""
        self._read.default_rows = rows

    def expand(self, begin: "PValue") -> "PCollection":
        runner = type(begin.pipeline.runner).__name__
        arguments = self._reader, self._min_bundle_bytes
        if runner == "DaskRunner":  # its Reshuffle does nothing, so only Create spreads work
            divided = [bundle for file in self._files for bundle in _make_bundles(file, *arguments)]
            bundles = begin | "Bundles" >> beam.Create(divided).with_output_types(Any)
        else:
            divide = beam.FlatMap(_make_bundles, *arguments).with_input_types(Any, Any, Any)
            bundles = (
                begin
                | "Files" >> beam.Create(self._files).with_output_types(Any)
                | "Divide" >> divide.with_output_types(Any)
                | "Spread" >> beam.Reshuffle()
            )
        # Dask runs a splittable DoFn in one process, and the bundle-based runner fails on it.
        if runner in ("DaskRunner", "BundleBasedDirectRunner"):
            read = self._read.read
            transform = beam.FlatMap(lambda bundle: (b for each in bundle for b in read(each)))
        else:
            transform = beam.ParDo(self._read).with_input_types(Any)
        return bundles | "Read" >> transform.with_output_types(pa.RecordBatch)


def _make_bundles(file: File, reader: Reader, min_bytes: int) -> Iterator[_Bundle]:
    """Yields a file's bundles. A runner may split one further while it is read."""
    fragments = reader.divide(file)
    count = max(min(_BUNDLES_PER_FILE, file.size // max(min_bytes, 1)), 1)
    size = max(math.ceil(len(fragments) / count), 1)
    for start in range(0, len(fragments), size):
        yield tuple(fragments[start : start + size])


class _FragmentRanges(beam.transforms.core.RestrictionProvider):  # type: ignore[misc, name-defined]
    """Lets a runner split a bundle between any two of its fragments."""

    def initial_restriction(self, bundle: _Bundle) -> Any:
        return beam.io.restriction_trackers.OffsetRange(0, len(bundle))

    def create_tracker(self, restriction: Any) -> Any:
        return beam.io.restriction_trackers.OffsetRestrictionTracker(restriction)

    def restriction_size(self, bundle: _Bundle, restriction: Any) -> int:
        mine = bundle[restriction.start : restriction.stop]
        return sum(f.file.size if f.num_rows is None else f.num_rows for f in mine)


_TRACKER = beam.DoFn.RestrictionParam(_FragmentRanges())


class _Read(beam.DoFn):  # type: ignore[misc, name-defined]
    """Reads bundles. It keeps no state, so a retry gives just what the first try would."""

    def __init__(self, shaping: Shaping, batch_size: int | None, counters: Counters) -> None:
        self._shaping = shaping
        self._batch_size = batch_size
        self._counters = counters
        self.default_rows = DEFAULT_ROWS

    def read(self, fragment: Fragment) -> Iterator[pa.RecordBatch]:
        with self._counters.count_skips(self._shaping.scanner) as scanner:
            shaping = replace(self._shaping, scanner=scanner)
            driver, chunks = open_fragment(shaping, fragment, self._batch_size, self.default_rows)
            yield from self._counters.run(driver, chunks)

    def process(self, bundle: _Bundle, tracker: Any = _TRACKER) -> Iterator[pa.RecordBatch]:
        index = tracker.current_restriction().start
        while tracker.try_claim(index):
            yield from self.read(bundle[index])
            index += 1


class ReadLater(beam.PTransform):  # type: ignore[misc, name-defined]
    """Makes a read once it is applied, when the pipeline's credentials can list the files."""

    def __init__(self, make_read: Callable[[], ReadBatches]) -> None:
        super().__init__()
        self._make_read = make_read

    def expand(self, begin: "PValue") -> "PCollection":
        return self._make_read().expand(begin)


class ReadRecords(ReadBatches):
    """Gives a PCollection of bytes, from a reader whose one column is the records."""

    def expand(self, begin: "PValue") -> "PCollection":
        records = beam.FlatMap(lambda batch: batch.column(0).flatten().to_pylist())
        return super().expand(begin) | "Unbatch" >> records.with_output_types(bytes)


class ReadPickledRows(ReadBatches):
    """Gives a PCollection of bytes: for each row, a dict of its values in their source types."""

    def expand(self, begin: "PValue") -> "PCollection":
        return super().expand(begin) | "Pickle" >> beam.FlatMap(_pickle).with_output_types(bytes)


class DecodePickledRows(beam.PTransform):  # type: ignore[misc, name-defined]
    """Turns pickled rows into `reader`'s RecordBatches. `stored` is the files' encoded schema."""

    def __init__(self, reader: TableReader, stored: pa.Schema, batch_size: int | None) -> None:
        super().__init__()
        types = restore_source_types(pa.RecordBatch.from_pylist([], stored)).schema
        self._batching = make_batching(batch_size)
        self._decode = beam.Map(_unpickle, reader, types).with_output_types(pa.RecordBatch)

    def expand(self, records: "PValue") -> "PCollection":
        return records | "Batch" >> self._batching | "Decode" >> self._decode


def _pickle(batch: Any) -> Any:  # Beam would check real annotations
    return map(pickle.dumps, restore_source_types(batch).to_pylist())


def _unpickle(records: Any, reader: Any, types: Any) -> Any:
    return reader.encode(pa.RecordBatch.from_pylist(list(map(pickle.loads, records)), types))


class ReadMixture(beam.PTransform):  # type: ignore[misc, name-defined]
    """Gives a PCollection of the RecordBatches of one epoch."""

    def __init__(self, mixture: Mixture, batch_size: int | None) -> None:
        super().__init__()
        if batch_size is None:
            batch_size = min(choose_batch_size(mixture), DEFAULT_ROWS)
        self._mixture = mixture
        self._batch_size = check_integer("batch_size", batch_size, 1)

    def expand(self, begin: "PValue") -> "PCollection":
        total = math.ceil(self._mixture.count_rows() / self._batch_size)
        size = sum(file.size for file in self._mixture.files)
        num_runs = min(size // _RUN_BYTES + 1, _MOST_RUNS)
        length = math.ceil(total / num_runs)  # in batches
        read = beam.FlatMap(_read_run, length, self._mixture, self._batch_size)
        return (
            begin
            | "Runs" >> beam.Create(range(0, total, length))
            | "Read" >> read.with_input_types(Any, Any, Any, Any).with_output_types(pa.RecordBatch)
        )


def _read_run(
    start: int, length: int, mixture: Mixture, batch_size: int
) -> Iterator[pa.RecordBatch]:
    yield from MixtureTask(mixture, batch_size, start, length * batch_size).read()
