"""Stores tensors, with all that was fitted, in one file.

The file is a ZIP archive, whose checksums show damage. Its `tensors.json` has the format's version
and each tensor's stored form, in order. Each vocabulary's packed values are `values/<digest>`.
"""

import io
import json
import os
import zipfile
from collections.abc import Mapping

from tfxio_lite.errors import SchemaError
from tfxio_lite.storage.files import Store, replace_file, stat_file
from tfxio_lite.storage.listing import PathLike
from tfxio_lite.storage.routing import Router
from tfxio_lite.tensors.proto_form import (
    Representation,
    check_representations,
    describe,
    to_representation,
)
from tfxio_lite.tensors.stored_form import from_fields, to_fields

_VERSION = 1
_INDEX = "tensors.json"
_VALUES = "values/"


def save_tensors(tensors: Mapping[str, Representation], path: PathLike) -> None:
    """Writes tensors to a file, from which `load_tensors` gives them back in any later release.

    Args:
        tensors: By name, as `TensorRepresentations()` gives them.
        path: A path or URL. A file that is there is replaced in one step.

    Raises:
        SchemaError: If an op is still open, and needs `Fit`.
        TypeError: If `tensors` is something else.

    Example:
        save_tensors(io.Fit().TensorRepresentations(), "model/features.tensors")
    """
    check_representations(tensors)
    packed: dict[str, bytes] = {}
    stored = {}
    for name, representation in tensors.items():
        tensor = describe(representation)
        tensor.require_fitted(name)
        stored[name] = to_fields(tensor, packed)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        # A ZipInfo has a fixed date, so that equal tensors give equal files.
        index = json.dumps({"version": _VERSION, "tensors": stored})
        archive.writestr(zipfile.ZipInfo(_INDEX), index)
        for digest, values in packed.items():
            archive.writestr(zipfile.ZipInfo(_VALUES + digest), values)
    replace_file(*_find_store(path), content.getvalue())


def load_tensors(path: PathLike) -> dict[str, Representation]:
    """Returns the tensors that `save_tensors` wrote. The file holds no code, and none is run.

    Args:
        path: A path or URL.

    Raises:
        FileNotFoundError: If there is no such file.
        SchemaError: If it is damaged, of another kind, or from a later release.

    Example:
        evaluation = tfxio_lite.open("eval").WithTensors(load_tensors("model/features.tensors"))
    """
    store, shown = _find_store(path)
    with stat_file(store, shown).open() as stream:
        content = io.BytesIO(stream.read())
    try:
        archive = zipfile.ZipFile(content)
        index = json.loads(archive.read(_INDEX))
        if index["version"] == _VERSION:
            names = [name for name in archive.namelist() if name.startswith(_VALUES)]
            packed = {name.removeprefix(_VALUES): archive.read(name) for name in names}
            stored = index["tensors"].items()
            return {name: to_representation(from_fields(fields, packed)) for name, fields in stored}
    except MemoryError:
        raise
    except Exception as error:  # zipfile has a dozen kinds for damage
        raise SchemaError(
            f"{shown} is damaged, or is not a file that save_tensors wrote: {error!r}"
        ) from error
    raise SchemaError(
        f"{shown} has version {index['version']!r} of the format, and this release reads version "
        f"{_VERSION}; upgrade tfxio-lite"
    )


def _find_store(path: PathLike) -> tuple[Store, str]:
    router = Router(None)
    shown = router.add(os.fspath(path))
    return router.get_store(shown), shown
