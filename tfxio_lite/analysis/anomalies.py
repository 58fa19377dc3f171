"""What validation finds, and its form as TFMD's Anomalies."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from tensorflow_metadata.proto.v0 import anomalies_pb2, schema_pb2

from tfxio_lite.encoding.columns import Path
from tfxio_lite.errors import DataError, quote

_SHOWN_BYTES = 60


@dataclass
class Finding:
    """One rule that one feature breaks, however often.

    Attributes:
        path: The feature's path, or () for the data set.
        type: The name of an `AnomalyInfo.Type`.
        first: What is wrong where it was first seen, with that place if there is one.
        count: How often it was seen, or 0 if that is not counted.
        is_merely_new: Whether it is only a feature that the schema does not mention.
    """

    path: Path
    type: str
    first: DataError
    count: int = 0
    is_merely_new: bool = False

    def to_error(self) -> DataError:
        """Returns the first error, with the count added to its message."""
        first = self.first
        reason = f"{first.reason} ({self.count:,} times)" if self.count > 1 else first.reason
        return DataError(reason, file=first.file, record=first.record, feature=first.feature)


def make_anomalies(
    findings: Iterable[Finding], schema: schema_pb2.Schema | None
) -> anomalies_pb2.Anomalies:
    """Returns the findings by feature, under the keys that TFDV uses."""
    result = anomalies_pb2.Anomalies(
        baseline=schema, anomaly_name_format=anomalies_pb2.Anomalies.SERIALIZED_PATH
    )
    for finding in findings:
        if finding.type == "NO_DATA_IN_SPAN":
            result.data_missing = True
        info = result.dataset_anomaly_info
        if finding.path:
            info = result.anomaly_info[".".join(map(_serialize_step, finding.path))]
            info.path.step[:] = finding.path
        title = finding.type.replace("_", " ").capitalize()
        info.reason.add(
            type=finding.type, short_description=title, description=str(finding.to_error())
        )
        info.severity = anomalies_pb2.AnomalyInfo.ERROR
        info.short_description = "Multiple errors" if len(info.reason) > 1 else title
        info.description = "; ".join(reason.description for reason in info.reason)
    return result


def format_wrong_value(value: bytes | float) -> str:
    """Returns a value as a finding shows it."""
    if isinstance(value, bytes):
        more = "..." if len(value) > _SHOWN_BYTES else ""
        return quote(value[:_SHOWN_BYTES].decode(errors="backslashreplace") + more)
    return f"{value:.7g}" if isinstance(value, float) else str(value)


def _serialize_step(step: str) -> str:
    """Quotes a step of a path where TFDV does: if it could be taken for more than one step."""
    if re.fullmatch(r"[^().']+|\([^()]*\)", step):
        return step
    return "'" + step.replace("'", "''") + "'"
