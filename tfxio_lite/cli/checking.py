"""Reads every byte of a data set, and reports what is wrong with it, as text and as JSON."""

import functools
import math
import operator
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from google.protobuf import json_format
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.analysis.anomalies import Finding, make_anomalies
from tfxio_lite.analysis.file_validation import validate_source
from tfxio_lite.analysis.short_text import format_count
from tfxio_lite.api.file_tfxio import FileTFXIO
from tfxio_lite.cli.terminal import describe_error, print_errors
from tfxio_lite.errors import DataError, SchemaError, translate_rows
from tfxio_lite.formats.records.example import KindLedger
from tfxio_lite.options import ONE_PASS
from tfxio_lite.scan.catalog import Catalog
from tfxio_lite.scan.read import choose_batch_size, scan
from tfxio_lite.scan.traced_chunks import TracedChunk
from tfxio_lite.sources.access import get_file_source
from tfxio_lite.sources.source import Source
from tfxio_lite.storage.sidecar import LostRows, StaleCountWarning
from tfxio_lite.tensors.adapter import TensorAdapter
from tfxio_lite.transforms.damage import get_skips


@dataclass
class Report:
    """The result of a check.

    Attributes:
        files: The number of files.
        rows: The number of rows that could be read.
        faults: The errors that would stop training.
        findings: The schema's rules that the rows break.
        schema: The schema that the rows were validated against, if any.
    """

    files: int = 0
    rows: int = 0
    faults: list[Exception] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    schema: schema_pb2.Schema | None = None


def print_report(report: Report) -> None:
    """Prints a line for each fault and finding, and then a summary if there is no fault."""
    places = {
        (finding.first.file, finding.first.record, name)
        for finding in report.findings
        for name in (finding.first.feature, *finding.path[-1:])
    }

    def is_finding_too(fault: Exception) -> bool:
        return isinstance(fault, DataError) and (fault.file, fault.record, fault.feature) in places

    faults = [fault for fault in report.faults if not is_finding_too(fault)]
    print_errors([*faults, *(finding.to_error() for finding in report.findings)])
    if not report.faults:
        read = f"{format_count(report.rows, 'row')} in {format_count(report.files, 'file')}"
        verdict = format_count(len(report.findings), "finding") if report.findings else "ok"
        print(f"{verdict}: {read}")


def report_to_json(report: Report, *, passed: bool) -> dict[str, object]:
    """Returns what `--json` prints. `passed` tells whether the exit status is 0."""
    anomalies = make_anomalies(report.findings, report.schema)
    anomalies.ClearField("baseline")
    return {
        "ok": passed,
        "num_files": report.files,
        "num_rows": report.rows,
        "faults": list(map(_fault_to_json, report.faults)),
        "num_findings": len(report.findings),
        "anomalies": json_format.MessageToDict(anomalies, preserving_proto_field_name=True),
    }


def _fault_to_json(error: Exception) -> dict[str, object]:
    place = {name: getattr(error, name, None) for name in ("file", "record", "offset", "feature")}
    return {"message": describe_error(error), **place}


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
