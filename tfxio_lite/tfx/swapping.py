"""Makes TFX's own executors read through our sources. TFX has no hook for this."""

import contextlib
import importlib.util
import threading
from collections.abc import Iterator

from tfxio_lite.api.pcollections import BeamRecordTFXIO
from tfxio_lite.api.raw_tfxio import RawFileTFXIO
from tfxio_lite.errors import require
from tfxio_lite.tfx.readers import make_tfxio
from tfxio_lite.tfx.release import import_tfx

# One entry for each open `swap_readers`; the first is TFX's function. Threads may leave in any
# order, and only the last one to leave puts it back.
_replaced: list[object] = []
_lock = threading.Lock()


@contextlib.contextmanager
def swap_readers() -> Iterator[None]:
    """Replaces TFX's `tfxio_utils.make_tfxio` with ours inside a `with` block.

    The function is no part of TFX's public API, and the swap holds for all threads of this
    process. The original is put back when the block ends, also by an error.

    Raises:
        RuntimeError: If TFX is not release 1.21.

    Example:
        with swap_readers():  # BulkInferrer, ExampleDiff and Trainer's DataAccessor too
            LocalDagRunner().run(pipeline)
    """
    tfxio_utils = import_tfx("components.util.tfxio_utils")
    with _lock:
        _replaced.append(tfxio_utils.make_tfxio)
        vars(tfxio_utils)["make_tfxio"] = make_tfxio
    try:
        yield
    finally:
        with _lock:
            vars(tfxio_utils)["make_tfxio"] = _replaced.pop()


def register_record_sources() -> None:
    """Lets our sources of records pass the `isinstance` tests of BulkInferrer and ExampleDiff."""
    if importlib.util.find_spec("tfx_bsl") is None:
        return
    record_based = require("tfx_bsl.tfxio.record_based_tfxio", "tfx").RecordBasedTFXIO
    record_based.register(RawFileTFXIO)
    record_based.register(BeamRecordTFXIO)
