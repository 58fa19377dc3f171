from support.namespace import require_only_loopback


def pytest_collection(session):
    require_only_loopback("make engines")
