"""What `tfxio check` found, and its forms as text and as JSON."""

from dataclasses import dataclass, field

from google.protobuf import json_format
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.analysis.anomalies import Finding, make_anomalies
from tfxio_lite.analysis.short_text import format_count
from tfxio_lite.cli.error_text import complain, describe_error
from tfxio_lite.errors import DataError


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
    for fault in report.faults:
        is_finding_too = (
            isinstance(fault, DataError) and (fault.file, fault.record, fault.feature) in places
        )
        if not is_finding_too:
            complain(describe_error(fault))
    for finding in report.findings:
        complain(describe_error(finding.to_error()))
    if not report.faults:
        read = f"{format_count(report.rows, 'row')} in {format_count(report.files, 'file')}"
        verdict = format_count(len(report.findings), "finding") if report.findings else "ok"
        print(f"{verdict}: {read}")


def report_to_json(report: Report, passed: bool) -> dict[str, object]:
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
