"""The ops, which change each value of a tensor. Every builder takes a list of them as `ops=`."""

from tfxio_lite.tensors.ops.buckets import bucketize
from tfxio_lite.tensors.ops.ids import vocabulary
from tfxio_lite.tensors.ops.scaling import clip, log1p, normalize
from tfxio_lite.tensors.proto_form import list_ops

__all__ = ["bucketize", "clip", "list_ops", "log1p", "normalize", "vocabulary"]
