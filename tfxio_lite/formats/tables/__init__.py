"""Files that are tables: the `Format` interface, its reader, and the smaller formats."""
