"""Parquet files. Start at `parquet_format`."""
