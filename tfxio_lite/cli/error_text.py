"""Errors as the command shows them: on one line, and advising flags in place of keywords."""

import re
import sys

from tfxio_lite.errors import escape_text

_READER_OPTIONS = "delimiter|encoding|decimal|thousands|null_values|column_names|skip_header_lines"
# The keywords that messages advise, and their flags. Advice always follows one of a few words.
_ADVICE_STARTS = r"(?:(?<=pass )|(?<=, )|(?<=or )|(?<=and )|(?<=with )|(?<= in )|(?<=another ))"
_FLAGS = {
    r"overwrite=True": "--overwrite",
    r"allow_loss=True": "--allow-loss",
    r'format="elwc"(?: to open)?': "--format elwc",
    r'(split|schema)="([^"]*)"': r"--\1 \2",
    r"limits=tfxio_lite\.Limits\((\w+)=\.\.\.\)": r"-o \1=N",
    rf'({_READER_OPTIONS})=("[^"]*"|\d*(?![\w/]))': r"-o \1=\2",
}
# Names and values stand in quotes, and paths start with a slash or a scheme.
_USERS_WORDS = r"""(?<!\w)b?(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')|(?<!\S)(?:\w+:/)?/\S*"""


def describe_error(error: BaseException) -> str:
    """Returns an error's message on one line, with flags in place of the keywords it advises."""
    message = str(error)
    if isinstance(error, OSError) and error.strerror:
        message = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    paths = [getattr(error, "file", None), getattr(error, "filename", None)]
    kept = [re.escape(escape_text(path)) for path in paths if isinstance(path, str) and path]
    advice = f"{_ADVICE_STARTS}(?P<advice>{'|'.join(_FLAGS)})"
    message = escape_text(message.replace("\n", " "))
    return re.sub("|".join([*kept, _USERS_WORDS, advice]), _to_flag, message)


def _to_flag(found: re.Match[str]) -> str:
    """Returns the flag for a piece of advice. Anything else is the user's, and stays as it is."""
    for keyword, flag in _FLAGS.items():
        if advice := re.fullmatch(keyword, found["advice"] or ""):
            return advice.expand(flag)
    return found[0]


def complain(message: str) -> None:
    """Prints a message to standard error."""
    print(f"tfxio: {escape_text(message)}", file=sys.stderr)
