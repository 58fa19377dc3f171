"""The columns and tensors of TensorFlow Datasets' features. Start at `tfds_source`."""
