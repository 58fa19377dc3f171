"""`python -m tfxio_lite` is the `tfxio` command."""

from .cli.main import main

main()
