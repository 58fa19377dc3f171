"""`Cache`. Start at `row_cache`."""
