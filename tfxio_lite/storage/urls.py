"""Takes a URL apart, and gives a path its one printable form, which holds no secret."""

import re
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import quote

_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]+"  # one letter is a Windows drive
# pathlib drops one of the slashes. An apostrophe ends a URL only if it also ends the word.
_URL_IN_TEXT = re.compile(rf"""({_SCHEME})://?([^\s"]+?)(?='[,.:;)\]]*(?:\s|$)|[\s"]|$)""")
_OPTIONS = re.compile(r"\?[^?/=]*=[^?]*$")  # a question mark without them is a wildcard

# A password may hold any character, even a slash or an "@".
_USER_AND_PASSWORD = re.compile(r"[^/:?\[]*:(?P<password>[^@]*)@(?:[^/?]*@)?")
_TOKEN = re.compile(r"[^/?]*@")
_PORT = re.compile(r"\d*[/?]")
_SCHEMES_WITHOUT_PORTS = ("s3", "s3a", "gs", "gcs")
# In these, "a@b" names a place, as in abfs://container@account or hf://model@revision.
_SCHEMES_WITHOUT_TOKENS = re.compile("abfss?|wasbs?|az|adl|oci|hf|file|local|memory|zip|tar")


class Url(NamedTuple):
    """The parts of `scheme://login@host/path?query`, each with its punctuation or empty."""

    scheme: str  # without "://"
    login: str
    host: str
    path: str
    query: str

    @property
    def is_http(self) -> bool:
        return self.scheme.lower() in ("http", "https")

    @property
    def shown(self) -> str:
        """The URL without its login and its query."""
        return f"{self.scheme}://{self.host}{self.path}"

    @property
    def whole(self) -> str:
        """The URL as a client needs it."""
        return f"{self.scheme}://{self.login}{self.host}{self.path}{self.query}"


def is_url(pattern: str) -> bool:
    """Returns whether a path starts with a scheme."""
    return bool(re.match(f"{_SCHEME}://", pattern))


def parse_url(text: str) -> Url:
    """Splits a URL that may be a glob, whose "?" and brackets a URL parser would misread."""
    scheme, _, rest = text.partition("://")
    login = _find_login(scheme.lower(), rest)
    rest = rest.removeprefix(login)
    if scheme.lower() in ("http", "https"):
        rest, mark, query = rest.partition("?")
        query = mark + query
    else:
        query = options[0] if (options := _OPTIONS.search(rest)) else ""
        rest = rest.removesuffix(query)
    host, slash, path = rest.partition("/")
    login = login and quote(login.removesuffix("@"), safe="%:") + "@"
    return Url(scheme, login, host, slash + path, query)


def _find_login(scheme: str, rest: str) -> str:
    """Returns the login, with its "@", at the start of what follows "://"."""
    found = _USER_AND_PASSWORD.match(rest)
    if found and (scheme in _SCHEMES_WITHOUT_PORTS or not _PORT.match(found["password"])):
        return found[0]
    found = _TOKEN.match(rest)
    return found[0] if found and not _SCHEMES_WITHOUT_TOKENS.fullmatch(scheme) else ""


def show_path(path: str) -> str:
    """Returns a path as the user gave it, but for a URL's login and options.

    The paths of a FileSet and of its files have this form already.
    """
    return parse_url(path).shown if is_url(path) else hide_secrets(path)


def show_paths(paths: Iterable[str]) -> list[str]:
    """Returns the printable form of each path. One that looks like an earlier one gets a number."""
    names: list[str] = []
    for shown in map(show_path, paths):
        name, number = shown, 1
        while name in names:
            number += 1
            name = f"{shown}#{number}"
        names.append(name)
    return names


def hide_secrets(message: str) -> str:
    """Returns a text, such as a library's message, with each URL in its printable form."""

    def show(found: re.Match[str]) -> str:
        url = parse_url(f"{found[1]}://{found[2]}")
        return url.shown if url.login or url.query else found[0]

    return _URL_IN_TEXT.sub(show, message)
