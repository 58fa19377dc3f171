"""`Split`. Start at `splitting`."""
