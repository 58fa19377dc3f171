"""The Loader, which gives a trainer epochs on any number of ranks, and rows by their numbers."""
