"""Statistics of RecordBatches, in one pass and bounded memory. See figures.py for their shape."""

from .figures import FeatureStatistics

__all__ = ["FeatureStatistics"]
