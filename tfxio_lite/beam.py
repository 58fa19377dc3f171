"""Transforms for Beam pipelines. Importing this needs the `beam` extra."""

from .frameworks.beam_sink import Write
from .frameworks.beam_statistics import StatisticsFn

__all__ = ["StatisticsFn", "Write"]
