"""Finds this process's place in a training job. It asks only frameworks that are already loaded."""

import sys
from typing import Literal, NamedTuple


class Rank(NamedTuple):
    """A number, from 0, and how many there are."""

    number: int
    size: int

    def in_groups_of(self, count: int) -> "Rank":
        """Returns the rank of this one's group, if so many neighbours hold one model together."""
        return Rank(self.number // count, self.size // count)


class World(NamedTuple):
    """Processes that train together.

    Attributes:
        process: This one, among all of them.
        rank: Its share of each step. Processes that hold parts of one model have the same.
    """

    framework: Literal["torch", "jax", "tensorflow"]
    process: Rank
    rank: Rank


_trainer_world: World | None = None


def set_trainer_world(world: World | None) -> None:
    """Notes how a trainer uses torch.distributed's processes."""
    global _trainer_world
    _trainer_world = world


def find_rank() -> Rank | None:
    world = find_world()
    return world.rank if world else None


def find_world() -> World | None:
    """Returns the world of torch.distributed, or else of JAX or tf.distribute, or else None."""
    world = find_torch_world() or _find_jax_world() or _find_tensorflow_world()
    keras = getattr(sys.modules.get("keras"), "distribution", None)
    if not (world and keras and (distribution := keras.distribution())):
        return world
    mesh, (batch_axis,) = distribution.device_mesh, distribution.get_data_layout((1,)).axes
    num_models = mesh.shape[mesh.axis_names.index(batch_axis)]
    return world._replace(rank=world.process.in_groups_of(max(world.process.size // num_models, 1)))


def find_torch_world() -> World | None:
    """Returns the world of torch.distributed's default group, or None if there is no group."""
    distributed = sys.modules.get("torch.distributed")
    if not (distributed and distributed.is_available() and distributed.is_initialized()):
        return None
    process = Rank(distributed.get_rank(), distributed.get_world_size())
    if _trainer_world and _trainer_world.process in (process, Rank(0, 1)):
        return _trainer_world
    return World("torch", process, process.in_groups_of(_count_accelerates_group()))


def _count_accelerates_group() -> int:
    """Returns how many processes Accelerate gives the same rows."""
    accelerate = sys.modules.get("accelerate.state")
    if not (accelerate and accelerate.is_initialized()):
        return 1
    config = getattr(accelerate.AcceleratorState(), "parallelism_config", None)
    return int(config.tp_size * config.cp_size) if config else 1


def _find_jax_world() -> World | None:
    distributed = sys.modules.get("jax._src.distributed")  # older releases have no public test
    if not (distributed and distributed.global_state.client):
        return None
    jax = sys.modules["jax"]
    process = Rank(jax.process_index(), jax.process_count())
    return World("jax", process, process)


def _find_tensorflow_world() -> World | None:
    """Finds the cluster of a MultiWorkerMirroredStrategy, which is public only within its scope."""
    context = sys.modules.get("tensorflow.python.eager.context")
    server = context and getattr(context.context_safe(), "_collective_ops_server_def", None)
    if not server:
        return None
    jobs = (job for job in server.cluster.job if job.name in ("chief", "worker"))
    tasks = sorted((job.name, index) for job in jobs for index in job.tasks)
    if (task := (server.job_name, server.task_index)) not in tasks:
        return None
    process = Rank(tasks.index(task), len(tasks))
    return World("tensorflow", process, process)
