"""Draws seeds for shuffles that were given none. It asks only frameworks that are loaded."""

import random
import sys

from tfxio_lite.options import ReadOptions


def draw_seed(framework: str | None = None) -> int:
    """Returns a new seed below 2**63. Setting a framework's seed again repeats the same series.

    It follows `tf.random.set_seed` if that was called, or else `torch.manual_seed` if PyTorch is
    in use, or else `random.seed`. `keras.utils.set_random_seed` sets all that its backend needs.

    Args:
        framework: What the batches are for. With "torch", TensorFlow's seed is not looked at.
    """
    seed = None if framework == "torch" else draw_tensorflow_seed()
    if seed is not None:
        return seed
    keras = getattr(sys.modules.get("keras"), "backend", None)
    is_for_jax = framework != "torch" and keras and keras.backend() == "jax"
    if (torch := sys.modules.get("torch")) and not is_for_jax:
        return int(torch.randint(2**63 - 1, (), device="cpu"))
    return random.getrandbits(63)


def draw_tensorflow_seed() -> int | None:
    """Returns the next seed that follows from `tf.random.set_seed`, or None if none was set."""
    tf = sys.modules.get("tensorflow")
    if tf is None:
        return None
    try:
        program_seed, operation_seed = tf.compat.v1.random.get_seed(None)
    except RuntimeError:  # how it says that there is none, under enable_op_determinism
        return None
    if program_seed is None:
        return None
    return (int(program_seed) << 31) | int(operation_seed)


def with_drawn_seed(options: ReadOptions, framework: str | None = None) -> ReadOptions:
    """Returns the options with a seed from `draw_seed`, if they shuffle and have none."""
    if options.shuffle and options.shuffle_seed is None:
        return options._replace(shuffle_seed=draw_seed(framework))
    return options
