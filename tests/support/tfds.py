"""Writes folders in the layout of TensorFlow Datasets, without that library."""

import json

from support.records import example, write_tfrecord

_MODULE = "tensorflow_datasets.core.features"


def _shape(sizes):
    return {"dimensions": [str(-1 if size is None else size) for size in sizes]}


def tensor(dtype, *shape, **more):
    content = {"dtype": dtype, "shape": _shape(shape), "encoding": "none"} | more
    return {"pythonClassName": f"{_MODULE}.tensor_feature.Tensor", "tensor": content}


def image(*shape, dtype="uint8"):
    content = {"dtype": dtype, "shape": _shape(shape)}
    return {"pythonClassName": f"{_MODULE}.image_feature.Image", "image": content}


def label(count):
    name = f"{_MODULE}.class_label_feature.ClassLabel"
    return {"pythonClassName": name, "classLabel": {"numClasses": str(count)}}


def record(**features):
    name = f"{_MODULE}.features_dict.FeaturesDict"
    return {"pythonClassName": name, "featuresDict": {"features": features}}


def sequence(feature, length=-1):
    content = {"feature": feature, "length": str(length)}
    return {"pythonClassName": f"{_MODULE}.dataset_feature.Dataset", "sequence": content}


def write_folder(folder, features, **splits):
    """Each split is a list of shards, and each shard a list of rows of stored features."""
    infos = []
    for split, shards in splits.items():
        for number, rows in enumerate(shards):
            name = f"sample-{split}.tfrecord-{number:05}-of-{len(shards):05}"
            write_tfrecord(folder / name, [example(**row) for row in rows])
        infos.append({"name": split, "shardLengths": [str(len(rows)) for rows in shards]})
    (folder / "dataset_info.json").write_text(json.dumps({"name": "sample", "splits": infos}))
    (folder / "features.json").write_text(json.dumps(features))
    return folder
