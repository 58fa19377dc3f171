"""Serialized records in TFRecord files and other containers, and their decoders."""
