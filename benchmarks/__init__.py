"""Times tfxio_lite against its peers. Run `python -m benchmarks --help`."""
