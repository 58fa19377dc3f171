"""The key-value store of each framework's world. Unlike a collective, it waits for no rank."""

import os
import sys
from contextlib import suppress
from typing import Any

from tfxio_lite.frameworks.ranks import World

_WAIT_MILLISECONDS = 20


class WorldStore:
    """Holds the first value that any process of a world gives to each key.

    A store that is gone, as after its host has ended, holds nothing. That is no reason to fail.
    """

    def __init__(self, world: World) -> None:
        self._framework = world.framework

    def offer(self, key: str, value: str) -> str | None:
        """Sets a key, unless it is set. Returns its value, or None if the store is gone."""
        name = _qualify(key)
        with suppress(Exception):  # JAX and TensorFlow also raise if the key is set
            if self._framework == "torch":
                _get_torch_store().compare_set(name, "", value)
            elif self._framework == "jax":
                _get_jax_client().key_value_set(name, value)
            else:
                _get_tensorflow_context().set_config_key_value(name, value)
        return self.get(key)

    def get(self, key: str) -> str | None:
        name = _qualify(key)
        with suppress(Exception):  # JAX and TensorFlow also raise if the key is not set
            if self._framework == "jax":
                return str(_get_jax_client().blocking_key_value_get(name, _WAIT_MILLISECONDS))
            if self._framework == "tensorflow":
                return str(_get_tensorflow_context().get_config_key_value(name, _WAIT_MILLISECONDS))
            if (store := _get_torch_store()).check([name]):
                return str(store.get(name).decode())
        return None


def _qualify(key: str) -> str:
    """torchrun keeps its store when it restarts the processes."""
    return f"tfxio_lite/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}/{key}"


def is_in_worker() -> bool:
    """Returns whether this is a DataLoader's worker, which must not use its parent's connection."""
    data = sys.modules.get("torch.utils.data")
    return bool(data and data.get_worker_info())


def _get_torch_store() -> Any:
    return sys.modules["torch.distributed.distributed_c10d"]._get_default_store()  # noqa: SLF001


def _get_jax_client() -> Any:
    return sys.modules["jax._src.distributed"].global_state.client


def _get_tensorflow_context() -> Any:
    return sys.modules["tensorflow.python.eager.context"].context()
