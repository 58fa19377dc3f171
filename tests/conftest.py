import gc
import importlib.util
import os
import shutil
import tempfile
from pathlib import Path

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

_NEEDS = {
    "frameworks/test_beam.py": "apache_beam",
    "frameworks/test_beam_portable.py": "apache_beam",
    "frameworks/test_beam_stores.py": "apache_beam",
    "frameworks/test_beam_runners.py": "apache_beam",
    "frameworks/test_transform.py": "tensorflow_transform",
    "sources/test_compatibility.py": "tfx_bsl",
    "sources/test_like_tfx_bsl.py": "tfx_bsl",
    "tfx": "ml_metadata",  # only TFX brings it; `make tfx` runs these
}
collect_ignore = [path for path, module in _NEEDS.items() if not importlib.util.find_spec(module)]
collect_ignore += ["engines", "tfds"]  # `make engines` and `make tfds` run these, without a network


def pytest_configure(config):
    """Keeps the tests, and the processes that they start, out of the user's own cache."""
    folder = tempfile.mkdtemp(prefix="tfxio-cache-")
    config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
    os.environ["XDG_CACHE_HOME"] = folder


def pytest_collection_finish():
    """Spares the garbage collector the objects of TensorFlow and of the other imports."""
    gc.freeze()


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public test files that other projects' tools wrote."""
    folder = os.environ.get("TFXIO_TEST_DATA")
    if not folder:
        pytest.skip("TFXIO_TEST_DATA does not name the folder of real test files")
    return Path(folder).resolve()


@pytest.fixture(scope="module")
def s3_port():
    """That of an S3 server on loopback, which the environment points every client to."""
    from moto.server import ThreadedMotoServer

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ACCESS_KEY_ID", "test")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "test")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        _, port = server.get_host_and_port()
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        yield port
        server.stop()
