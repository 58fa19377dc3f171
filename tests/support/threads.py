"""Spare threads, for tests of formats that run without a scan."""

from tfxio_lite.formats.threads import SpareThreads
from tfxio_lite.pool import Pool

_POOL = Pool(3)


class PoolThreads(SpareThreads):
    def __init__(self, count: int = 3) -> None:
        super().__init__(_POOL.readers, count)
        self.calls = 0

    def map(self, function, items):
        def call(item):
            self.calls += self.count > 1
            return function(item)

        return super().map(call, items)
