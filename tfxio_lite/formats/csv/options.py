"""What the user states of how CSV text is written."""

from dataclasses import dataclass

from tfxio_lite.formats.csv.dialect import QUOTINGS
from tfxio_lite.formats.text_files import is_transcoded


@dataclass(frozen=True, kw_only=True)
class CsvOptions:
    """`CsvTFXIO` describes each option."""

    column_names: tuple[str, ...] | None = None
    delimiter: str | None = None
    skip_blank_lines: bool = True
    multivalent_columns: tuple[str, ...] = ()
    secondary_delimiter: str | None = None
    skip_header_lines: int = 0
    skip_footer_lines: int | None = None
    encoding: str | None = None
    quoting: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    null_values: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        delimiter, names = self.delimiter, self.column_names
        if delimiter is not None and not (delimiter and set(delimiter).isdisjoint('"\r\n')):
            raise ValueError(
                f"delimiter must be text with no quote or line break, not {delimiter!r}"
            )
        if bool(self.multivalent_columns) != bool(self.secondary_delimiter):
            raise ValueError("multivalent_columns and secondary_delimiter must be given together")
        for end, count in (
            ("header", self.skip_header_lines),
            ("footer", self.skip_footer_lines or 0),
        ):
            if not isinstance(count, int) or count < 0:
                raise ValueError(f"skip_{end}_lines must be 0 or more, not {count!r}")
        if self.quoting not in (None, *QUOTINGS):
            raise ValueError(f"quoting must be one of {', '.join(QUOTINGS)}, not {self.quoting!r}")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f'decimal must be "." or ",", not {self.decimal!r}')
        if self.thousands is not None and self.thousands in ("", self.decimal):
            raise ValueError("thousands must be a mark other than the decimal one")
        if names is not None and not 0 < len(names) == len(set(names)):
            raise ValueError(f"column_names must be one or more different names, not {names!r}")
        is_transcoded(self.encoding)

    @property
    def stated_mark(self) -> str | None:
        """The decimal mark, if these options leave only one."""
        if "," in (self.thousands, self.secondary_delimiter):
            return self.decimal or "."
        return self.decimal or ("," if self.thousands == "." else None)
