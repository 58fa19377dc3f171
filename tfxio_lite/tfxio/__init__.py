"""The TFXIO classes, which tie formats, the scan, tensors and frameworks together."""
