"""The core's FarmHash, against TensorFlow's."""

import numpy as np
import pyarrow as pa
import pytest

from tfxio_lite._native import _core
from tfxio_lite.formats.records.record_chunk import Records


def test_strings_of_every_length_have_tensorflows_fingerprints():
    tf = pytest.importorskip("tensorflow")
    random = np.random.default_rng(0)
    strings = [random.bytes(size) for size in [*range(301), 4096, 100_001] for _ in range(3)]
    records = Records.of(pa.array(strings, pa.large_binary()))
    found = _core.fingerprint_strings(records.spans)
    assert found.dtype == np.uint64
    assert found.tolist() == tf.fingerprint(strings).numpy().view(np.uint64).ravel().tolist()
