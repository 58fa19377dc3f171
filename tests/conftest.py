import os
from pathlib import Path

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public test files that other projects' tools wrote."""
    folder = os.environ.get("TFXIO_TEST_DATA")
    if not folder:
        pytest.skip("TFXIO_TEST_DATA does not name the folder of real test files")
    return Path(folder).resolve()
