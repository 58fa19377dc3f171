"""The PTransform that writes RecordBatches to a folder."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from tfxio_lite.frameworks.beam.store import BeamStore, beam, should_list
from tfxio_lite.storage.listing import FileSet, PathLike
from tfxio_lite.storage.remote import Filesystem
from tfxio_lite.writing.job import finish, release
from tfxio_lite.writing.journal import Journal, StagedFile
from tfxio_lite.writing.output import Output, Written
from tfxio_lite.writing.settings import FILE_BYTES, Settings
from tfxio_lite.writing.staging import make_writer, slice_batch

_PIPELINE = "a Beam pipeline"  # the source in a journal


class Write(beam.PTransform):  # type: ignore[misc, name-defined]
    """Writes a bounded PCollection of RecordBatches, and gives a PCollection of one `Written`.

    Each bundle writes its own files, so rows have no order. The files of failed or repeated bundles
    are dropped, and the folder can be read only once all bundles are done.

    Args:
        path: The folder's path or URL. It may hold nothing but an earlier output.
        format: "parquet", or "tfrecord": SequenceExamples if there are sequences, else Examples.
        compression: For TFRecord, "none" (the default) or "gzip". For Parquet, "snappy" (the
            default), "zstd", "gzip", "brotli", "lz4" or "none".
        file_bytes: The size at which a file ends. A bundle's last file may be smaller.
        overwrite: Whether to replace an earlier output.
        allow_loss: Whether to round or flatten what tf.Example cannot hold, or to refuse it.
        filesystem: A pyarrow or fsspec filesystem that holds the folder. It is sent to the workers.

    Raises:
        ValueError: The format or the compression is unknown, or `file_bytes` is below 1.

    Example:
        written = pipeline | io.BeamSource() | Write("train-parquet", format="parquet")
    """

    def __init__(
        self,
        path: PathLike,
        format: str,
        *,
        compression: str | None = None,
        file_bytes: int = FILE_BYTES,
        overwrite: bool = False,
        allow_loss: bool = False,
        filesystem: "Filesystem | None" = None,
    ) -> None:
        super().__init__()
        self._settings = Settings.of(format, compression, file_bytes, allow_loss)
        target = FileSet([path], filesystem)
        self._output = Output.at(target, BeamStore() if should_list(target) else None)
        self._overwrite = overwrite

    def expand(self, batches: Any) -> Any:
        """Claims the folder, and adds the transforms that write it. Beam calls this for `|`.

        Args:
            batches: A bounded PCollection of RecordBatches.

        Returns:
            A PCollection of one `Written`.

        Raises:
            FileExistsError: The folder holds other files, or an output and `overwrite` is False.
        """
        output = self._output.for_new_job()  # the transform may be used again
        settings = self._settings
        # Here and not on a worker, where a late repeat of it would clear staged files.
        with output.explain_full_disk():
            earlier = output.load_journal()
            if earlier and earlier.files and earlier.source != _PIPELINE and not self._overwrite:
                raise output.make_refusal("the folder holds the unfinished output of another job")
            output.begin(Journal(settings, _PIPELINE), self._overwrite)
        return (
            batches
            | "Window" >> beam.WindowInto(beam.window.GlobalWindows())
            | "Stage" >> beam.ParDo(_Stage(output, settings)).with_output_types(Any)
            | "Gather" >> beam.combiners.ToList()
            | "Publish" >> beam.Map(_publish, output, settings).with_input_types(Any, Any, Any)
            # A runner repeats nothing before this, so "Publish" always finds the job's claim.
            | "Commit" >> beam.Reshuffle()
            | "Release" >> beam.Map(_release, output).with_input_types(Any, Any)
        )


class _Stage(beam.DoFn):  # type: ignore[misc, name-defined]
    """Writes a bundle's batches into the staging folder.

    A bundle with batches outputs None as it begins, and the list of its files as it ends. Some
    runners lose the lists, and `_publish` notices that by counting the Nones.
    """

    def __init__(self, output: Output, settings: Settings) -> None:
        self._output = output
        self._settings = settings

    def start_bundle(self) -> None:
        self._begun = False
        self._writer = make_writer(self._output, self._settings, [])

    def process(self, batch: pa.RecordBatch) -> Iterator[list[StagedFile] | None]:
        with self._output.explain_full_disk(), self._writer.drop_file_on_error():
            for small in slice_batch(batch, self._settings):
                self._writer.write(small)
        if not self._begun:
            self._begun = True
            yield None

    def finish_bundle(self) -> Iterator[object]:
        with self._output.explain_full_disk():
            self._writer.close()
        if self._begun:
            yield beam.window.GlobalWindows.windowed_value(self._writer.files)


def _publish(
    reports: list[list[StagedFile] | None], output: Output, settings: Settings
) -> tuple[Written, list[str]]:
    """Publishes all bundles' files. A runner may repeat this after some of it, or all of it."""
    ended = [report for report in reports if report is not None]
    if 2 * len(ended) != len(reports):
        raise RuntimeError(
            "nothing was published, as rows would be missing: this runner drops the output of "
            "finish_bundle. Upgrade apache-beam, or use another runner"
        )
    files = [file for report in ended for file in report]
    with output.explain_full_disk(), output.explain_takeover():
        output.check_claim()
        journal = output.load_journal()
        if journal and journal.job == output.job and journal.renaming:
            return output.publish(journal)
        journal = Journal(settings, _PIPELINE, sorted(files), job=output.job)
        return finish(output, journal, pa.schema([]))


def _release(published: tuple[Written, list[str]], output: Output) -> Written:
    written, failures = published
    release(output, failures)
    return written
