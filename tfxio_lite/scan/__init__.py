"""Decides which rows go into which batch, and runs the threads that make the batches."""
