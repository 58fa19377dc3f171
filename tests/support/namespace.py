"""Stops tests of libraries that look for a cloud, unless there is no network to find one on."""

import pytest


def require_only_loopback(command: str) -> None:
    """Reads the kernel's table of routes, so nothing is sent."""
    with open("/proc/self/net/route") as table:
        if any(not line.startswith(("Iface", "lo\t")) for line in table):
            pytest.exit(f"these tests run only in a network namespace; use `{command}`", 1)
