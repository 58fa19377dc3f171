"""Reads every byte of a data set, and lists what is wrong with it."""

import functools
import math
import operator
import warnings
from collections.abc import Callable, Iterator

from tfxio_lite.analysis.anomalies import Finding
from tfxio_lite.cli.report import Report
from tfxio_lite.errors import DataError, SchemaError, translate_rows
from tfxio_lite.formats.records.example import KindLedger
from tfxio_lite.options import ONE_PASS
from tfxio_lite.scan.catalog import Catalog
from tfxio_lite.scan.read import choose_batch_size, scan
from tfxio_lite.scan.traced_chunks import TracedChunk
from tfxio_lite.sources.files import FileTFXIO, get_file_source
from tfxio_lite.sources.skips import get_skips
from tfxio_lite.sources.source import Source
from tfxio_lite.sources.validating import validate_source
from tfxio_lite.storage.sidecar import LostRows, StaleCountWarning
from tfxio_lite.tensors.adapter import TensorAdapter


def check_source(io: FileTFXIO, environment: str | None, progress: Callable[[int], None]) -> Report:
    """Returns the first fault of each file, and with a schema the findings of all rows.

    Args:
        environment: The schema's environment to validate in.
        progress: Is told the number of rows so far, in each of the two passes.
    """
    source = get_file_source(io)
    catalog, stale_counts = _open_catalog(source)
    report = Report(len(catalog.files), faults=stale_counts, schema=io.schema)
    if get_skips(source):
        raise ValueError("check looks for damage, so it cannot skip it")
    adapter = None
    try:
        adapter = None if io.schema is None else io.TensorAdapter()
    except SchemaError as error:
        report.faults.append(error)

    misshapen: dict[str | None, DataError] = {}
    unvalidated: dict[str, Exception] = {}  # why validation, which reads all columns, left a file
    if report.schema is not None:
        validator = validate_source(
            source,
            report.schema,
            environment,
            on_error=lambda file, error: unvalidated.update({file.path: error}),
            progress=progress,
        )
        if validator.num_rows or not unvalidated:
            report.findings = validator.list_findings()
        misshapen = validator.misshapen

    ledger = KindLedger()
    for index, file in enumerate(catalog.files):
        faults: list[Exception] = [misshapen[file.path]] if file.path in misshapen else []
        try:
            for rows in _read_as_training_does(catalog.of_file(index), ledger, adapter):
                report.rows += rows
                progress(report.rows)
        except (DataError, OSError) as error:
            faults.append(error.with_traceback(None))
        else:
            if file.path in unvalidated:
                reason = f"not every row was validated: {unvalidated[file.path]}"
                report.findings.append(Finding((), "STATS_NOT_AVAILABLE", DataError(reason)))
        if faults:
            report.faults.append(min(faults, key=_get_record))
    return report


def _open_catalog(source: Source) -> tuple[Catalog, list[Exception]]:
    """Returns a source's catalog, and what shows that its stored row counts are stale."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", StaleCountWarning)
        stale_counts: list[Exception] = []
        try:
            catalog = source.catalog
        except LostRows as error:  # the files that are left are checked all the same
            assert source.files is not None
            catalog = Catalog.of(source.files.files, source.shaping)
            stale_counts += [error, *error.others]
    for warning in caught:
        if isinstance(warning.message, StaleCountWarning):
            stale_counts.append(warning.message)
        else:
            warnings.warn(warning.message, stacklevel=1)
    return catalog, stale_counts


def _read_as_training_does(
    catalog: Catalog, ledger: KindLedger, adapter: TensorAdapter | None
) -> Iterator[int]:
    """Decodes the rows and makes their tensors. Yields the number of rows in each batch."""

    def check_chunk(chunk: TracedChunk, batch_size: int) -> list[int]:
        batches = catalog.decoder.decode(chunk, batch_size)
        for index, batch in enumerate(batches):
            with translate_rows(functools.partial(operator.add, index * batch_size)):
                ledger.check(batch)
                if adapter is not None:
                    adapter.ToNumpy(batch)
        return [len(batch) for batch in batches]

    options = ONE_PASS._replace(batch_size=choose_batch_size(catalog), num_threads=1)
    return scan(catalog, options, check_chunk)


def _get_record(fault: Exception) -> float:
    return fault.record if isinstance(fault, DataError) and fault.record is not None else math.inf
