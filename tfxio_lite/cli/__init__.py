"""The `tfxio` command."""
