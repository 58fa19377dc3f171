import pytest


@pytest.fixture(scope="session")
def samples_root(tmp_path_factory):
    """The folder that `samples.open_source` unpacks its files into."""
    return tmp_path_factory.mktemp("samples")
