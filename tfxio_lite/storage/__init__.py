"""Finds, opens and decompresses files. It knows nothing of what they hold."""
