"""The outputs of files whose rows can also be read undecoded."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from typing_extensions import Unpack

from tfxio_lite.api.file_listing import read_on_beam
from tfxio_lite.api.file_tfxio import FileTFXIO
from tfxio_lite.api.row_identity import SourceIdentity
from tfxio_lite.clauses.shaping import Shaping
from tfxio_lite.options import AnyOptions, TensorKeywords, check_options
from tfxio_lite.scan.catalog import Catalog
from tfxio_lite.scan.mixture import Scannable
from tfxio_lite.sources.access import get_file_source
from tfxio_lite.sources.source import Source
from tfxio_lite.transforms.damage import skip_damage
from tfxio_lite.transforms.tfds.stored_features import StoredFeature
from tfxio_lite.transforms.windows.window_source import get_episodes

if TYPE_CHECKING:
    import apache_beam as beam
    import tensorflow as tf


class RawFileTFXIO(FileTFXIO):
    """Files whose rows can also be read undecoded: as serialized records, or as lines of CSV."""

    def SupportAttachingRawRecords(self) -> bool:
        """Returns whether `raw_record_column_name` works, which it does."""
        return True

    def RawRecordBeamSource(self) -> beam.PTransform:
        """Returns a PTransform that reads the raw records, as one element of bytes each.

        Raises:
            TypeError: After `Filter`, `Split`, `WithColumns`, `WithOrigin`, `Windows` or a slice.
        """
        from tfxio_lite.frameworks.beam.read_transforms import ReadRecords

        def make_read(source: Source) -> ReadRecords:
            descriptors = [*(self.telemetry_descriptors or ()), "raw"]
            shaping = Shaping.of(source.raw_reader)
            return ReadRecords(source.catalog.files, shaping, None, descriptors, 0)

        return read_on_beam(get_source_for_raw(self), make_read)

    def RawRecordToRecordBatch(self, batch_size: int | None = None) -> beam.PTransform:
        """Returns a PTransform from raw records to RecordBatches.

        Args:
            batch_size: The most rows in a batch. By default, 1,024 rows or 16 MiB.

        Raises:
            TypeError: After `Filter`, `Split`, `WithColumns`, `WithOrigin`, `Windows` or a slice.
        """
        from tfxio_lite.frameworks.beam.decode_transforms import DecodeRecords

        shaping = get_source_for_raw(self).shaping
        return DecodeRecords(shaping, batch_size, self.telemetry_descriptors)

    def RawRecordTensorFlowDataset(
        self, options: AnyOptions | None = None, **keywords: Unpack[TensorKeywords]
    ) -> tf.data.Dataset:
        """Returns a dataset that holds one dataset of single raw records, as tfx-bsl defines it.

        Flatten it with `.flat_map(lambda records: records)`.

        Args:
            options: A TensorFlowDatasetOptions, ours or tfx-bsl's. It gives the records' order.
            **keywords: The options of `TFDataset`; `label_key` and `weight_key` do not apply.

        Raises:
            TypeError: After `Filter`, `Split`, `WithColumns`, `WithOrigin`, `Windows` or a slice.
        """
        from tfxio_lite.frameworks.tensorflow import tf_dataset

        source = get_source_for_raw(self)
        checked = check_options(options, keywords)
        identity = SourceIdentity(source, tensors="raw records")
        skipping = partial(skip_damage, source, _get_raw_rows)
        return tf_dataset.make_raw_dataset(_get_raw_rows(source), checked, identity, skipping)


def get_source_for_raw(io: FileTFXIO) -> Source:
    """Returns the Source for reading raw records, or raises a TypeError if it has clauses."""
    source = get_file_source(io)
    has_clauses = not all(isinstance(clause.formula, StoredFeature) for clause in source.clauses)
    if has_clauses or get_episodes(source):
        raise TypeError(
            "raw records cannot follow Filter, Split, WithColumns, WithOrigin, Windows or a slice; "
            "open the files with raw_record_column_name= to have them in a column"
        )
    return source.without_cache()


def _get_raw_rows(source: Source) -> Scannable:
    return Catalog(source.catalog.index, Shaping.of(source.raw_reader))
