"""Packages that some environments lack. A test that touches a missing one is skipped."""

import pytest


class Optional:
    def __init__(self, module):
        self._module = module

    def __getattr__(self, name):
        if name.startswith("_"):  # pytest and pickle probe for these
            raise AttributeError(name)
        return getattr(pytest.importorskip(self._module), name)


beam = Optional("apache_beam")
beam_testing = Optional("apache_beam.testing.util")
our_beam = Optional("tfxio_lite.beam")
tfx_bsl = Optional("tfx_bsl.public.tfxio")
