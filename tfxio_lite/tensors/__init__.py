"""Turns RecordBatches into dense, sparse and ragged tensors."""
