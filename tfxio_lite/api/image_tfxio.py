"""The source of a folder of images, and which listings are one."""

import errno
import os
import re
from collections.abc import Collection, Sequence
from functools import partial

from tfxio_lite.api.file_tfxio import FileTFXIO
from tfxio_lite.api.schemas import SchemaLike, make_source
from tfxio_lite.errors import DataError
from tfxio_lite.formats.detection import DataScreen, is_companion
from tfxio_lite.formats.registry import find_by_suffix, register_built_in
from tfxio_lite.formats.tables.image_folders import ImageConfig, ImageFormat
from tfxio_lite.hashing import digest
from tfxio_lite.limits import Limits
from tfxio_lite.storage.class_folders import find_labels
from tfxio_lite.storage.files import File, get_folders
from tfxio_lite.storage.listing import FileSet, Match
from tfxio_lite.storage.walking import is_image

_STRAY_IMAGES = 8  # so many in one folder may be a table's logo and charts
_ABOUT_IMAGES = re.compile(r"(?i)(metadata|labels|annotations|captions)\.(csv|tsv|jsonl|parquet)")
_OTHER_IMAGES = (".tif", ".tiff", ".ppm", ".pgm", ".heic", ".avif", ".jp2", ".jxl")


@register_built_in(ImageFormat.name)
class ImagesTFXIO(FileTFXIO):
    """What `open` returns for images."""

    def __init__(
        self,
        files: FileSet,
        schema: SchemaLike = None,
        *,
        classes: Sequence[str] | None = None,
        telemetry_descriptors: Sequence[str] | None = None,
        limits: Limits | None = None,
    ) -> None:
        if classes is not None and (isinstance(classes, str) or len(set(classes)) < len(classes)):
            raise ValueError(f"classes must be a list of different folder names, not {classes!r}")
        screen = files.screen
        assert isinstance(screen, DataScreen)
        matches = [match._replace(files=_list_images(match)) for match in files.matches]
        splits = [None if m.pattern in screen.split_folders else screen.split for m in matches]
        format = ImageFormat(find_labels(matches, splits, classes), limits or Limits())
        by_folder = format.labels.by_folder
        files.screen = partial(_screen_images, by_folder)
        labels = [by_folder[os.path.dirname(file.path)] for file in files.files]
        config = ImageConfig(format, format.name, digest(labels))
        self._set_source(make_source(files, config, schema, limits), telemetry_descriptors)


def holds_images(matches: Sequence[Match]) -> bool:
    """Returns whether the data are images. Raises a DataError if other data are with them."""
    images = [file for match in matches for file in match.files if is_image(file.path)]
    if not images or find_by_suffix(images[0].name):
        return False
    others = [
        file
        for match in matches
        for file in match.files
        if not is_image(file.path) and (match.is_named or not is_companion(file))
    ]
    if not others:
        return True
    is_spread = len(images) > 2 and len(set(map(get_folders, images))) > 1
    stems = {os.path.splitext(file.path)[0] for file in images}
    unpaired = sum(os.path.splitext(file.path)[0] not in stems for file in others)  # no captions
    are_many = len(images) >= unpaired and (is_spread or len(images) > _STRAY_IMAGES)
    if are_many or all(_ABOUT_IMAGES.fullmatch(file.name) for file in others):
        raise DataError(
            f"this file lies among images, such as {images[0].path}, and they cannot be read as "
            'one; pass format="images" for the images alone, or open this file by its name',
            file=others[0].path,
        )
    return False


def _screen_images(folders: Collection[str], matches: Sequence[Match]) -> list[File]:
    images = (file for match in matches for file in _list_images(match))
    return [file for file in images if os.path.dirname(file.path) in folders]


def _list_images(match: Match) -> Sequence[File]:
    if match.is_named:
        return match.files
    for file in match.files:
        if file.path.lower().endswith(_OTHER_IMAGES):
            reason = "only JPEG, PNG, WebP, GIF and BMP are read; convert this image, or choose"
            raise DataError(f"{reason} the others with a glob", file=file.path)
    if images := [file for file in match.files if is_image(file.path)]:
        return images
    raise FileNotFoundError(errno.ENOENT, "no image is in", match.pattern)
