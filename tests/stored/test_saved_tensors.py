"""The file of `save_tensors`. tensors-v1.tensors was written from `make_tensors`."""

import json
import pickle
import zipfile
from pathlib import Path

import pyarrow as pa
import pytest
from tensorflow_metadata.proto.v0 import schema_pb2

import tfxio_lite as tl
from tfxio_lite import ops

from support.features import read_all

SAMPLE = Path(__file__).with_name("tensors-v1.tensors")
ROWS = pa.table({"n": [1, 3, None], "s": [[b"\xff", b"b\n"], [b"\xff"], []]})


def make_tensors():
    words = ops.vocabulary(oov_buckets=2)
    numbers = tl.dense("n", default=0, ops=[ops.clip(None, 9), ops.normalize()])
    tensors = {
        "numbers": tl.stack([numbers, tl.dense("n", default=0, ops=[ops.log1p()])]),
        "words": tl.padded("s", max_length=2, side="left", fill=-1, mask="mask", ops=[words]),
        "known": tl.ragged("n", ops=[ops.vocabulary([3, 1])]),
        "crossed": tl.cross([tl.ragged("n", ops=[ops.bucketize(2)]), "s"], 1000),
        "pair": tl.dense("n", [1], [7], hash_buckets=10),
        "plain": tl.ragged("s"),
    }
    return tl.open(ROWS).WithTensors(tensors).Fit().TensorRepresentations()


def test_the_sample_gives_its_tensors():
    tensors = read_all(tl.open(ROWS).WithTensors(tl.load_tensors(SAMPLE)))
    assert list(tensors) == ["numbers", "words", "mask", "known", "crossed", "pair", "plain"]
    assert tensors["numbers"].ravel() == pytest.approx([-1, 0.693147, 1, 1.386294, -2, 0])
    assert tensors["words"].tolist() == [[0, 1], [-1, 0], [-1, -1]]
    assert tensors["mask"].sum() == 3
    assert tensors["known"].to_list() == [[1], [0], []]
    assert tensors["crossed"].values.tolist() == [79, 77, 256]
    assert tensors["pair"].tolist() == [[9], [1], [8]]
    assert tensors["plain"].to_list() == ROWS["s"].to_pylist()


def test_tensors_survive_a_file_a_pickle_and_a_binary_schema(tmp_path):
    tensors = make_tensors()
    tl.save_tensors(tensors, tmp_path / "new folder" / "a")
    assert tl.load_tensors(tmp_path / "new folder" / "a") == tensors
    assert pickle.loads(pickle.dumps(tensors)) == tensors
    group = schema_pb2.TensorRepresentationGroup(tensor_representation=tensors)
    assert dict(group.FromString(group.SerializeToString()).tensor_representation) == tensors


def test_damage_is_an_error_or_changes_nothing(tmp_path):
    content, expected = SAMPLE.read_bytes(), tl.load_tensors(SAMPLE)
    refused = 0
    for at in range(len(content)):
        flipped = content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]
        for damaged in flipped, content[:at]:
            (tmp_path / "a").write_bytes(damaged)
            try:
                assert tl.load_tensors(tmp_path / "a") == expected
            except tl.SchemaError as error:
                refused += f"{tmp_path / 'a'} is damaged" in str(error)
    assert refused > 1.9 * len(content)


def test_a_later_version_says_to_upgrade(tmp_path):
    with zipfile.ZipFile(tmp_path / "a", "w") as archive:
        archive.writestr("tensors.json", json.dumps({"version": 2}))
    with pytest.raises(tl.SchemaError, match=r"version 2 .* upgrade"):
        tl.load_tensors(tmp_path / "a")


def test_open_ops_and_other_things_are_not_saved(tmp_path):
    with pytest.raises(tl.SchemaError, match="Fit"):
        tl.save_tensors({"t": tl.dense("n", ops=[ops.normalize()])}, tmp_path / "a")
    with pytest.raises(TypeError, match="dict of tensors"):
        tl.save_tensors(tl.open(ROWS), tmp_path / "a")
    with pytest.raises(FileNotFoundError):
        tl.load_tensors(tmp_path / "a")
