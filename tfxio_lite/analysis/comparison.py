"""The result of comparing data sets."""

import os
from collections.abc import Collection, Mapping
from typing import Any

from tfxio_lite.analysis.distributions import Bins
from tfxio_lite.analysis.drift import FeatureDrift, Overlay, overlay_features, rank_overlays
from tfxio_lite.analysis.figures import figures_to_json
from tfxio_lite.analysis.page import render_comparison
from tfxio_lite.analysis.statistics import Statistics, to_side


class Comparison:
    """What `compare` returns. It shows in a notebook, pickles, and does not change.

    Example:
        comparison = tfxio_lite.compare({"train": train, "eval": evaluation})
        comparison.features["company"].only_in["eval"]
        comparison.to_html("drift.html")
    """

    def __init__(self, statistics: Mapping[str, Statistics], categorical: Collection[str]) -> None:
        sides = {name: to_side(each) for name, each in statistics.items()}
        self._num_rows = {name: side.num_rows for name, side in sides.items()}
        self._overlays = rank_overlays(overlay_features(sides, categorical))
        self._features = {overlay.drift.name: overlay.drift for overlay in self._overlays}

    @property
    def num_rows(self) -> dict[str, int]:
        """The number of rows of each data set."""
        return self._num_rows

    @property
    def features(self) -> dict[str, FeatureDrift]:
        """Each feature by name: first those with a `mismatch`, then from the greatest drift."""
        return self._features

    def to_dict(self) -> dict[str, Any]:
        """Converts the comparison to a form that `json.dumps` takes.

        Returns:
            `{"num_rows": ..., "features": {name: ...}}`, ranked as `features` is. Each has the
            same fields, and numbers also have `bins`: the shared `edges`, and each data set's
            `counts`, `infinities` and `nans`.
        """
        features = {
            overlay.drift.name: {**figures_to_json(overlay.drift), "bins": _bins_to_json(overlay)}
            for overlay in self._overlays
        }
        return {"num_rows": dict(self._num_rows), "features": features}

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """Makes a page that needs no other file and no network.

        Args:
            path: A local file to write the page to.

        Returns:
            The page.

        Raises:
            OSError: If the file cannot be written.
        """
        return render_comparison(self._num_rows, self._overlays, whole_page=True, path=path)

    def _repr_html_(self) -> str:
        return render_comparison(self._num_rows, self._overlays, whole_page=False)

    def __repr__(self) -> str:
        return f"<Comparison of {len(self._features):,} features in {list(self._num_rows)}>"


def _bins_to_json(overlay: Overlay) -> dict[str, Any] | None:
    bins = overlay.distribution
    if not isinstance(bins, Bins):
        return None
    return {
        "edges": list(bins.edges),
        "counts": {side: counts[:-2] for side, counts in bins.counts.items()},
        "infinities": {side: counts[-2] for side, counts in bins.counts.items()},
        "nans": {side: counts[-1] for side, counts in bins.counts.items()},
    }
