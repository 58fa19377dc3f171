"""The only modules that import TensorFlow, Beam or PyTorch. Each is loaded on first use."""
