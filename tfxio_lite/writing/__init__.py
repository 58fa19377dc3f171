"""Writes batches to a folder of TFRecord or Parquet files."""
