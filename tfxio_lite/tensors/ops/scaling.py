"""The ops that turn numbers into numbers: log1p, clip and normalize."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa

from tfxio_lite.errors import DataError, SchemaError
from tfxio_lite.limits import Limits
from tfxio_lite.tensors.ops.op import (
    Code,
    FittedOp,
    Instruction,
    Op,
    ValueType,
    WrongType,
    check_number,
    require_numbers,
)

NUM_LEVELS = 256  # of an image's channel

_FLOAT64 = np.dtype(np.float64)
_KEPT_DIGITS = 10  # of a fitted deviation; later ones depend on how the rows were batched


def log1p() -> Op:
    """Gives the logarithm of one more than each number, as float32.

    As in NumPy, -1 gives minus infinity, and a lower number NaN. `clip(0, None)` first avoids that.
    """
    return Log1p()


def clip(low: float | None, high: float | None) -> Op:
    """Moves each number that is out of bounds to the nearer bound. NaN stays.

    Args:
        low: The least result, or None for no bound.
        high: The greatest result, or None. Integers stay integers if both bounds are whole.

    Raises:
        SchemaError: If `low` is above `high`.
    """
    least = -math.inf if low is None else check_number("low", low)
    most = math.inf if high is None else check_number("high", high)
    if least > most or least == math.inf or most == -math.inf:
        raise SchemaError(f"clip needs numbers between low and high, but has {low} and {high}")
    return Clip(least, most)


def normalize(
    mean: float | Iterable[float] | None = None, std: float | Iterable[float] | None = None
) -> Op:
    """Gives `(x - mean) / std` as float32, as `tft.scale_to_z_score` does.

    Args:
        mean: By default `Fit` finds it, from all finite values of the tensor's column.
        std: By default `Fit` finds the population's. If it is 0, the values are only centred.
            For an `image`, either may be a list with a figure for each channel, from 0 to 255.

    Raises:
        SchemaError: If a figure is not finite, or `std` is negative.

    Example:
        io.WithTensors({"fare": dense("fare", ops=[ops.log1p(), ops.normalize()])}).Fit()
    """
    return Normalize(_check_figures("mean", mean, -math.inf), _check_figures("std", std, 0))


def _check_figures(name: str, given: Any, least: float) -> float | tuple[float, ...] | None:
    if given is None:
        return None
    is_list = np.iterable(given) and not isinstance(given, str)
    figures = tuple(float(check_number(name, each)) for each in (given if is_list else [given]))
    if not figures or not all(math.isfinite(each) and each >= least for each in figures):
        raise SchemaError(f"normalize needs a finite mean and a std from 0 up, not {name}={given}")
    return figures if is_list else figures[0]


@dataclass(frozen=True)
class Log1p(Op):
    """See `log1p`."""

    name = "log1p"

    def compile(self, values: ValueType) -> tuple[list[Instruction], ValueType]:
        require_numbers(self, values)
        instructions = _widen_to_floats(values)
        if values.dtype == _FLOAT64 != values.floats:  # as a request will hold the value
            instructions.append(Instruction(Code.ROUND_IF_FITS, _FLOAT64))
        instructions.append(Instruction(Code.LOG1P, _FLOAT64))
        return instructions + _round_result(values), values.to_floats()


@dataclass(frozen=True)
class Clip(Op):
    """See `clip`."""

    low: float
    high: float
    name = "clip"

    def compile(self, values: ValueType) -> tuple[list[Instruction], ValueType]:
        require_numbers(self, values)
        bounds = self.low, self.high
        if values.dtype.kind == "f":
            rounded = round_like(values, bounds)
            return [Instruction(Code.CLIP, _FLOAT64, rounded)], values
        held = np.iinfo(values.wide.name)
        low, high = max(self.low, held.min), min(self.high, held.max)
        if low > high or low != int(low) or high != int(high):
            instructions = [*_widen_to_floats(values), Instruction(Code.CLIP, _FLOAT64, bounds)]
            return instructions + _round_result(values), values.to_floats()
        if values.num_ids is not None:
            values = values.to_ids(int(min(max(values.num_ids - 1, low), high)) + 1)
        return [Instruction(Code.CLIP, values.wide, (int(low), int(high)))], values


@dataclass(frozen=True)
class Normalize(FittedOp):
    """See `normalize`."""

    mean: float | tuple[float, ...] | None
    std: float | tuple[float, ...] | None
    name = "normalize"

    @property
    def is_open(self) -> bool:
        return self.mean is None or self.std is None

    def compile(self, values: ValueType) -> tuple[list[Instruction], ValueType]:
        require_numbers(self, values)
        if isinstance(self.mean, tuple) or isinstance(self.std, tuple):
            raise WrongType("normalize takes lists of figures only for the channels of an image")
        scale = Instruction(Code.NORMALIZE, _FLOAT64, (self.mean or 0.0, self.std or 1.0))
        return [*_widen_to_floats(values), scale, *_round_result(values)], values.to_floats()

    def make_tally(self, limits: Limits) -> "_Moments":
        return _Moments(self)


def round_like(values: ValueType, numbers: tuple[float, ...]) -> tuple[float, ...]:
    """Rounds bounds as the values were rounded, so that the float32 0.7 is not below 0.7."""
    with np.errstate(over="ignore"):
        return tuple(np.array(numbers, np.float64).astype(values.dtype).tolist())


def _widen_to_floats(values: ValueType) -> list[Instruction]:
    return [] if values.dtype.kind == "f" else [Instruction(Code.TO_FLOAT, values.wide)]


def _round_result(values: ValueType) -> list[Instruction]:
    """Rounding hides the last bits in which the core's arithmetic may differ from TensorFlow's."""
    return [] if values.floats == _FLOAT64 else [Instruction(Code.ROUND, _FLOAT64)]


class _Moments:
    """Adds up each batch's count, sum and sum of squares as fractions, which no order changes."""

    def __init__(self, op: Normalize) -> None:
        self._op = op
        self.count = 0
        self.total = Fraction()
        self.squares = Fraction()

    def add(self, values: pa.Array) -> None:
        numbers = values.to_numpy().astype(np.float64)
        numbers = numbers[np.isfinite(numbers)]
        if not len(numbers):
            return
        first = numbers[0]
        with np.errstate(over="ignore", invalid="ignore"):
            numbers -= first  # which keeps the digits of a small spread about a large mean
            offset = numbers.mean()
            spread = np.square(numbers - offset).sum()
        if not np.isfinite(spread):
            raise DataError("the numbers are too large to normalize; clip them, or take log1p")
        count, mean = len(numbers), Fraction(first) + Fraction(offset)
        self.count += count
        self.total += count * mean
        self.squares += Fraction(spread) + count * mean**2

    def merge(self, other: "_Moments") -> None:
        self.count += other.count
        self.total += other.total
        self.squares += other.squares

    def finish(self) -> Normalize:
        count = self.count or 1
        mean = self.total / count
        std = math.sqrt(self.squares / count - mean**2)
        if std:
            places = _KEPT_DIGITS - math.ceil(math.log10(std))
            mean, std = round(mean, places), round(std, places)
        given = self._op
        return Normalize(
            float(mean) if given.mean is None else given.mean,
            std if given.std is None else given.std,
        )


class ChannelMoments:
    """The tally of a `normalize` on images. It takes what an ImageStage gives for fitting."""

    def __init__(self, op: Normalize) -> None:
        self._op = op
        self.levels = np.zeros(0)
        self.counts: Any = 0  # whole numbers, which add up exactly

    def add(self, values: pa.Array) -> None:
        self.levels, counts = values.to_numpy().reshape(2, -1, NUM_LEVELS)
        self.counts = self.counts + counts

    def merge(self, other: "ChannelMoments") -> None:
        self.levels = other.levels if other.levels.size else self.levels
        self.counts = self.counts + other.counts

    def finish(self) -> Normalize:
        given = self._op
        if not np.any(self.counts):
            return Normalize(given.mean or 0.0, 1.0 if given.std is None else given.std)
        weights = self.counts / self.counts.sum(axis=1, keepdims=True)
        means = (weights * self.levels).sum(axis=1)
        stds = np.sqrt((weights * (self.levels - means[:, None]) ** 2).sum(axis=1))
        return Normalize(
            tuple(means.tolist()) if given.mean is None else given.mean,
            tuple(stds.tolist()) if given.std is None else given.std,
        )
