"""Clauses: the filters and the derived columns of a source, and how they run on one batch."""
