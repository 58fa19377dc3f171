"""Finds, opens and decompresses files, and reads the layout of their folders. It decodes no row."""
