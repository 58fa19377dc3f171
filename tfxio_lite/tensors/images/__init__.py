"""Image tensors. The core gives their bytes, and libraries decode and resize those."""
