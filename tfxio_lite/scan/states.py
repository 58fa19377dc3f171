"""A state: a position as the dict that users store, and the check that it names the same rows.

tests/stored has the states of each release, which must all go on.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from tfxio_lite.scan.geometry import Geometry, check_geometry
from tfxio_lite.scan.last_steps import EpochSteps
from tfxio_lite.scan.orders import ORDERS
from tfxio_lite.scan.read import Geometries, Position, Read
from tfxio_lite.scan.released_orders import Released

_VERSION = 2
_DATA_IN_WORDS = {
    "files": "the files",
    "format": "the format or its options",
    "kept": "the rows that the filters, splits or mix weights keep",
    # Only version 1 has these.
    "schema": "the schema",
    "tensors": "the tensors",
    "steps": "the filters, splits, derived columns or weights",
}


class RowsIdentity(Protocol):
    """What must be the same for a saved position to name the same rows."""

    @property
    def fingerprint(self) -> Sequence[str]:
        """Digests of all that decides the batches."""

    def find_released(self) -> Sequence[str]:
        """Returns what earlier releases compared. Raises a ValueError if they had other rows."""

    def describe(self, *, must_test_all: bool, num_threads: int | None) -> dict[str, object]:
        """Returns digests of the files, the format and the kept rows. Filters may be sampled."""


class States:
    """Saves and loads the states of one output.

    Args:
        find_read: Returns the output's read, with the ranks that there are now.
        own_seed: If there is one, a state with another seed is refused.
    """

    def __init__(
        self, find_read: Callable[[], Read], identity: RowsIdentity, own_seed: int | None
    ) -> None:
        self.find_read = find_read
        self.identity = identity
        self._own_seed = own_seed
        self._data: dict[bool, dict[str, object]] = {}  # by whether filters test all rows

    def save(self, position: Position) -> dict[str, Any]:
        """Returns a position that has its seed as a small dict that JSON can hold."""
        read, geometry = self.find_read(), position.geometry
        place = {"epoch": position.epoch, "step": position.step, "shuffle_seed": position.seed}
        if read.shares_steps:
            place |= _save_shared_step(position, read.find_epoch_steps())
        if isinstance(geometry, Released):
            return {"version": 1, **place, **(geometry.state or {})}
        geometry = geometry or read.find_geometry()
        return {
            "version": _VERSION,
            **place,
            "options": self.describe_options(position.epoch),
            "data": self.describe_data(geometry[0].rule),
            "geometry": [each._asdict() for each in geometry],
        }

    def load(self, state: Mapping[str, Any]) -> Position:
        """Returns the position in what `save` returned. Raises a ValueError for other rows."""
        read = self.find_read()
        _check_version(state)
        seed, epoch, step = _get_numbers(state, "shuffle_seed", "epoch", "step")
        for name in "options", "data":
            if not isinstance(state.get(name), Mapping):
                raise ValueError(f"the state is damaged: it has no {name}")
        geometry: Geometries
        if state["version"] == 1:
            geometry = Released(state={name: dict(state[name]) for name in ("options", "data")})
            data = self.describe_released_data()
        else:
            geometry = _get_geometry(state)
            data = self.describe_data(geometry[0].rule)
        faults = _compare_data(state["data"], data)
        faults += self._compare_options({"shuffle_seed": seed, **state["options"]}, epoch)
        if not faults and not _fits_rows(geometry, read):
            faults = ["the files' rows have other sizes"]
        if faults:
            raise ValueError(f"this state would repeat or lose rows: {'; '.join(faults)}")
        if not read.shares_steps:
            return Position(seed, epoch, step, geometry)
        steps = read.find_epoch_steps()
        (cut_by,) = _get_numbers({"ranks": 1, **state}, "ranks")
        if not cut_by or steps.batch_size * steps.num_ranks % cut_by:
            raise ValueError(f"the state is damaged: its ranks are {cut_by}")
        cut_by = cut_by if steps.is_last(step) else 0
        return Position(seed, epoch, steps.from_saved(step), geometry, cut_by)

    def _compare_options(self, saved: Mapping[str, Any], epoch: int) -> list[str]:
        """Returns each option that differs from the saved one, in words."""
        own = self.find_read().options
        options = self.describe_options(epoch)
        if self._own_seed is not None and own.shuffle:
            options = {"shuffle_seed": self._own_seed, **options}
        faults = []
        for name, value in options.items():
            if (before := saved.get(name)) != value:
                faults.append(f"{name} was {before!r}, not {value!r}")
                if name == "global_batch_size" and isinstance(before, int):
                    faults[-1] += _advise_batch_size(before, own.num_shards)
        return faults

    def describe_options(self, epoch: int) -> dict[str, object]:
        """Returns the options that decide the rows of an iteration's steps, but for the seed."""
        read = self.find_read()
        options = read.options
        if read.shares_steps:
            return {
                "global_batch_size": options.batch_size * options.num_shards,
                "drop_final_batch": bool(options.drop_final_batch),
                "num_epochs": options.num_epochs,
                "shuffle": bool(options.shuffle),
            }
        return {
            "batch_size": options.batch_size,
            "start_batch": options.start_batch,
            "num_shards": options.num_shards,
            "shard_index": options.shard_index,
            "drop_final_batch": bool(options.drop_final_batch) and options.num_shards > 1,
            "num_epochs": options.num_epochs if read.is_mix or (options.shuffle and epoch) else 0,
            "shuffle": bool(options.shuffle),
        }

    def describe_data(self, rule: str) -> dict[str, object]:
        """Returns digests of the rows. Filters test all of them, if a geometry's rule does."""
        read = self.find_read()
        threads = read.options.num_threads
        is_exact = read.is_counted or rule not in ("in order", "uncounted files")
        if is_exact not in self._data:
            data = self.identity.describe(must_test_all=is_exact, num_threads=threads)
            if read.shares_steps:
                data["rows"] = read.rows.count_rows(threads)
            self._data[is_exact] = data
        return dict(self._data[is_exact])

    def describe_released_data(self) -> dict[str, object]:
        """Returns the `data` of version 1 of a Loader's state."""
        names = "files", "format", "schema", "tensors", "steps", "rows"
        values = *self.identity.find_released(), self.find_read().rows.count_rows()
        return dict(zip(names, values, strict=True))


def _save_shared_step(position: Position, steps: EpochSteps) -> dict[str, int]:
    """Returns the step as if none were merged, and any number of ranks that have cut it anew."""
    is_inside_merged = bool(position.cut_by) and steps.is_merged
    step = steps.to_saved(position.step) + int(is_inside_merged)
    cut = steps.on_ranks(position.cut_by or steps.num_ranks)
    if cut.is_recut and cut.is_last(step) and not isinstance(position.geometry, Released):
        return {"step": step, "ranks": cut.num_ranks}
    return {"step": step}


def _check_version(state: Mapping[str, Any]) -> None:
    if not isinstance(state, Mapping) or "version" not in state:
        raise ValueError("this is not what state_dict() returned, which is a dict with a version")
    if state["version"] not in (1, _VERSION):
        raise ValueError(
            f"the state has version {state['version']!r}, and this release reads up to "
            f"{_VERSION}; upgrade tfxio_lite"
        )


def _compare_data(saved: Mapping[str, Any], data: Mapping[str, object]) -> list[str]:
    """Returns each part of the data that differs from the saved one, in words."""
    faults = []
    for name, value in data.items():
        if (before := saved.get(name)) != value:
            words = _DATA_IN_WORDS.get(name)
            faults.append(f"{words} changed" if words else f"it had {before} rows, not {value}")
    return faults


def _fits_rows(geometry: Geometries, read: Read) -> bool:
    if isinstance(geometry, Released):
        return True
    parts = read.rows.parts
    return len(geometry) == len(parts) and all(
        check_geometry(part, each, read.options.num_threads)
        for part, each in zip(parts, geometry, strict=True)
    )


def _get_numbers(state: Mapping[str, Any], *names: str) -> list[int]:
    for name in names:
        if type(state.get(name)) is not int or state[name] < 0:
            raise ValueError(f"the state is damaged: its {name} is {state.get(name)!r}")
    return [state[name] for name in names]


def _get_geometry(state: Mapping[str, Any]) -> tuple[Geometry, ...]:
    found = state.get("geometry")
    if not (found and isinstance(found, list | tuple)) or not all(
        isinstance(each, Mapping) and str(each.get("rule")) in ORDERS for each in found
    ):
        raise ValueError(f"the state is damaged: its geometry is {found!r}")
    return tuple(Geometry(g["rule"], *_get_numbers(g, *Geometry._fields[1:])) for g in found)


def _advise_batch_size(size: int, num_ranks: int) -> str:
    ranks = f"{num_ranks} rank{'s' if num_ranks > 1 else ''}"
    if size % num_ranks:
        return f" ({ranks} cannot share {size} rows evenly; use a number that divides it)"
    return f" (on {ranks}, pass batch_size={size // num_ranks})"
