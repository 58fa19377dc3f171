"""Turns fragments of files into Arrow. A format never sees a seed, a shard or a framework."""
