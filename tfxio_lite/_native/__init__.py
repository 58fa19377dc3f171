"""The C++ core: loops over bytes. `_core.pyi` describes what it offers."""
