"""How far a read has come, and how that is saved and checked."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, Protocol, TypeVar

from tfxio_lite.scan.geometry import Geometry, check_geometry
from tfxio_lite.scan.orders import ORDERS
from tfxio_lite.scan.read import Position, Read
from tfxio_lite.scan.released_orders import Released

T = TypeVar("T")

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


class Reads:
    """Gives an output's read, which may change, as ranks can be set up at any time."""

    def __init__(self, find_read: Callable[[], Read]) -> None:
        self._find_read = find_read

    def find_read(self) -> Read:
        return self._find_read()

    def find_seed(self) -> int:
        return self.find_read().options.shuffle_seed or 0

    def check_start(self, progress: "Progress", start: Position) -> None:
        """Raises a ValueError if an iteration does not fit those of other ranks."""

    def check_end(self) -> None:
        """Likewise, at its end."""


class Consumer(Protocol):
    """Takes batches from beyond a queue, so that only it knows how far it has come."""

    @property
    def is_running(self) -> bool: ...

    def find_reached(self) -> Position: ...


class Progress:
    """The position of an output. It is the one thing about a read that changes.

    An iteration is a look, which moves nothing, until it is committed: when it is asked for a
    second batch, or a trainer takes a step.

    Args:
        first: Where to start. If it has a seed, a state with another one is refused.

    Attributes:
        reached: The position after the last batch that was handed out. A `consumer` knows better.
        next: Where the next iteration starts.
        loaded: A state that was loaded, until an iteration from it is committed.
        is_chosen: Whether `next` was set by a move.
        moves: Counts them. An iteration from before the last still yields, but no longer counts.
    """

    def __init__(self, reads: Reads, identity: RowsIdentity, first: Position) -> None:
        self.reads = reads
        self.find_read = reads.find_read
        self.identity = identity
        self.reached = self.next = first
        self.consumer: Consumer | None = None
        self.loaded: Mapping[str, Any] | None = None
        self.is_chosen = False
        self.moves = 0
        self._own_seed = first.seed
        self._loaded_for: Read | None = None
        self._data: dict[bool, dict[str, object]] = {}

    def __getstate__(self) -> dict[str, object]:
        reached = self.next
        with suppress(ValueError):
            reached = self.find_reached()
        return {**vars(self), "reached": reached, "consumer": None}

    def move_to(self, position: Position) -> None:
        """Sets where the next iteration starts, and detaches any that is running."""
        self.reached = self.next = position
        self.consumer, self.is_chosen = None, True
        self.moves += 1

    def set_epoch(self, epoch: int) -> None:
        self.move_to(self.next if epoch == self.next.epoch else Position(self.next.seed, epoch))

    def find_reached(self) -> Position:
        if self.loaded is not None:
            self.find_next()
        return self.consumer.find_reached() if self.consumer else self.reached

    def find_next(self) -> Position:
        """Returns `next` with its seed. It reads a loaded state again if the ranks have changed."""
        if self.loaded is not None and self._loaded_for is not self.find_read():
            epoch = self.next.epoch
            self.load(self.loaded)
            self.set_epoch(epoch)
        return self._with_seed(self.next)

    def find_start(self) -> Position:
        """Like `find_next`, but past an epoch that has no batch left. Keras fails on that."""
        position = self.find_next()
        steps = self.find_read().count_steps()
        return position.next_epoch() if steps and position.step >= steps else position

    def commit(self, start: Position) -> None:
        """Has an iteration count, so that the next one is another epoch."""
        self.reads.check_start(self, start)
        self.loaded, self.is_chosen = None, False
        if self.next.epoch <= start.epoch:
            self.next = start.next_epoch()

    def commit_look(self) -> None:
        """Commits the iteration that has handed out one batch, if there is one."""
        if self.reached.epoch == self.next.epoch and self.reached.step > self.next.step:
            self.commit(self._with_seed(self.next))

    def follow(self, start: Position, batches: Iterable[T], *, moves_on: bool) -> Iterator[T]:
        """Counts the batches of an iteration from `next`. With `moves_on`, it ends at the next."""
        moves, before = self.moves, (self.reached, self.consumer)

        def is_current() -> bool:
            return moves == self.moves and self.next.epoch <= start.epoch + 1

        def commit() -> None:
            if moves == self.moves and self.next.epoch <= start.epoch:
                self.commit(start)

        for count, batch in enumerate(batches, 1):
            reached = start.advance(count)
            if is_current():
                self.reached, self.consumer = reached, None
            try:
                yield batch
            except GeneratorExit:
                if self.reached is reached and self.next.epoch <= start.epoch:
                    self.reached, self.consumer = before
                raise
            commit()
        commit()
        if moves_on and is_current():
            self.reached, self.consumer = self.next, None
        self.reads.check_end()

    def _with_seed(self, position: Position) -> Position:
        if position.seed is not None:
            return position
        return position._replace(seed=self.reads.find_seed())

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

    def save(self, position: Position) -> dict[str, Any]:
        """Returns a position as a small dict that JSON can hold."""
        seed, epoch, step, geometry, cut_by = self._with_seed(position)
        place = {"epoch": epoch, "step": step, "shuffle_seed": seed}
        if self.find_read().shares_steps:
            steps = self.find_read().find_epoch_steps()
            is_inside_merged = bool(cut_by) and steps.is_merged
            place["step"] = step = steps.to_saved(step) + int(is_inside_merged)
            cut = steps.on_ranks(cut_by or steps.num_ranks)
            if cut.is_recut and cut.is_last(step) and not isinstance(geometry, Released):
                place["ranks"] = cut.num_ranks
        if isinstance(geometry, Released):
            return {"version": 1, **place, **(geometry.state or {})}
        geometry = geometry or self.find_read().find_geometry()
        return {
            "version": _VERSION,
            **place,
            "options": self.describe_options(epoch),
            "data": self.describe_data(geometry[0].rule),
            "geometry": [each._asdict() for each in geometry],
        }

    def load(self, state: Mapping[str, Any]) -> None:
        """Moves to what `save` returned. Raises a ValueError if that names other rows."""
        self.move_to(self._read_state(state))
        self.loaded, self._loaded_for = state, self.find_read()

    def _read_state(self, state: Mapping[str, Any]) -> Position:
        read = self.find_read()
        if not isinstance(state, Mapping) or "version" not in state:
            raise ValueError("this is not what state_dict() returned")
        if state["version"] not in (1, _VERSION):
            raise ValueError(
                f"the state has version {state['version']!r}, and this release reads up to "
                f"{_VERSION}; upgrade tfxio_lite"
            )
        seed, epoch, step = _get_numbers(state, "shuffle_seed", "epoch", "step")
        for name in "options", "data":
            if not isinstance(state.get(name), Mapping):
                raise ValueError(f"the state is damaged: it has no {name}")
        geometry: tuple[Geometry, ...] | Released
        if state["version"] == 1:
            geometry = Released(state={name: dict(state[name]) for name in ("options", "data")})
            data = self.describe_released_data()
        else:
            geometry = _get_geometry(state)
            data = self.describe_data(geometry[0].rule)
        options = self.describe_options(epoch)
        if self._own_seed is not None and read.options.shuffle:
            options = {"shuffle_seed": self._own_seed, **options}
        saved_options = {"shuffle_seed": seed, **state["options"]}
        faults = []
        for name, value in data.items():
            if (before := state["data"].get(name)) != value:
                words = _DATA_IN_WORDS.get(name)
                faults.append(f"{words} changed" if words else f"it had {before} rows, not {value}")
        for name, value in options.items():
            if (before := saved_options.get(name)) != value:
                faults.append(f"{name} was {before!r}, not {value!r}")
                if name == "global_batch_size" and isinstance(before, int):
                    faults[-1] += _advise_batch_size(before, read.options.num_shards)
        if not faults and not isinstance(geometry, Released):
            pairs = zip(read.rows.parts, geometry, strict=False)
            if len(geometry) != len(read.rows.parts) or not all(
                check_geometry(*pair, read.options.num_threads) for pair in pairs
            ):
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
