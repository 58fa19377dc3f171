"""The ops: how each is checked, compiled to the core's instructions, and fitted."""
