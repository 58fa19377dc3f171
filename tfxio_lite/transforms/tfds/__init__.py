"""The columns and tensors of TensorFlow Datasets' features.

`tfds_source` gives them to a Source. `feature_layout` says how each feature is stored, and
`stored_features` derives the columns that are not stored as they are.
"""
