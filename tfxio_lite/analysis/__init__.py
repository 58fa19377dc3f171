"""Batch helpers, statistics and schema inference. None of it needs TensorFlow or Beam."""
