"""How many cores this process may use."""

import joblib


def available_threads() -> int:
    """Returns the default for `num_threads`: the process's cores, within its container's quota."""
    return int(joblib.cpu_count())
