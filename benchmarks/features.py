"""Ready features: read against tuned tf.data, fitted against tf.Transform, and served."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any

import apache_beam as beam
import numpy as np
import tensorflow as tf
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from tfx_bsl.public import tfxio as bsl

import tfxio_lite as tl
from tfxio_lite import ops

from .contenders import tuned_dataset
from .files import Data
from .graph import consume_in_graph
from .harness import Comparison
from .readers import open_ours
from .timing import Contender, time_job, time_whole_pass
from .workloads import CLICKS, TOKENS

_NUMBERS = [feature.name for feature in CLICKS.features if feature.type == "FLOAT"]
_CATEGORIES = [feature.name for feature in CLICKS.features if feature.type == "BYTES"]
_IDS = 100_000


def comparisons(scale: float) -> Iterator[Comparison]:
    compare_passes = partial(Comparison, timer=time_whole_pass, warm_up=True)
    in_graph = partial(Contender, consume=consume_in_graph)
    clicks = Data(CLICKS, "plain", scale, copies=3, laps=4)  # about 1 GB
    for name, looks_up, batch_size, target in [
        ("hashed", False, 1024, 8),
        ("vocabularies", True, 1024, 6),
        ("hashed-128", False, 128, 5),
    ]:
        ours = in_graph("TFDataset", partial(_read_ours, looks_up, batch_size), _view)
        peer = in_graph("tuned tf.data", partial(_read_theirs, looks_up, batch_size), _view)
        yield compare_passes(f"trainer/features/{name}", clicks, ours, (peer,), target)

    tokens = Data(TOKENS, "plain", scale, copies=5, laps=4)
    ours = in_graph("TFDataset", _read_our_sparse_tokens)
    peer = in_graph("tuned tf.data", partial(tuned_dataset, ragged=False))
    yield compare_passes("trainer/features/sparse-tokens", tokens, ours, (peer,), 3)

    few = Data(CLICKS, "plain", scale)
    ours, peer = Contender("Fit", _fit_ours, None), Contender("tf.Transform", _fit_theirs, None)
    yield Comparison("library/fit/clicks", few, ours, (peer,), 20, time_job)

    for job in "plain", "hashed", "vocabularies":
        for size in 1, 256:
            ours = Contender("DecodeFunction", partial(_serve, _make_our_parser, job, size), None)
            peer = Contender("by hand", partial(_serve, _make_their_parser, job, size), None)
            yield Comparison(f"library/serving/{job}-{size}", few, ours, (peer,), 1 / 1.5)


def _view(batch: dict[str, tf.Tensor]) -> dict[str, Any]:
    """TensorFlow's log1p in float32 differs in its last bits, so only its sign is compared."""
    return batch | {"numbers": np.greater(batch["numbers"], 0).astype(np.int64)}


@cache
def _list_known(scale: float) -> dict[str, list[bytes]]:
    """Returns each category's values in the files, and then others, up to `_IDS` in all."""
    tensors = {name: tl.dense(name, ops=[ops.vocabulary(top_k=_IDS)]) for name in _CATEGORIES}
    fitted = open_ours(Data(CLICKS, "plain", scale)).WithTensors(tensors).Fit()
    others = [b"_%07d" % number for number in range(_IDS)]
    return {
        name: (ops.list_ops(tensor)[0].values + others)[:_IDS]
        for name, tensor in fitted.TensorRepresentations().items()
        if name in tensors
    }


@cache
def _make_tensors(looks_up: bool, scale: float) -> tl.TensorRepresentations:
    if looks_up:
        known = _list_known(scale)
        ids = [tl.dense(name, ops=[ops.vocabulary(known[name])]) for name in _CATEGORIES]
    else:
        ids = [tl.dense(name, hash_buckets=_IDS) for name in _CATEGORIES]
    return {"numbers": tl.stack(_NUMBERS, ops=[ops.log1p()]), "ids": tl.stack(ids)}


@cache
def _make_finish(looks_up: bool, scale: float) -> Callable[[dict[str, Any]], dict[str, Any]]:
    """Returns what tf.data does to parsed tensors, with as few operations as will do."""
    tables = {
        name: tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(values, np.arange(_IDS)), _IDS
        )
        for name, values in (_list_known(scale) if looks_up else {}).items()
    }

    def finish(parsed: dict[str, Any]) -> dict[str, Any]:
        if looks_up:
            ids = tf.concat([tables[name].lookup(parsed[name]) for name in _CATEGORIES], 1)
        else:
            hashed = [tf.strings.to_hash_bucket_fast(parsed[name], _IDS) for name in _CATEGORIES]
            ids = tf.concat(hashed, 1)
        numbers = tf.math.log1p(tf.concat([parsed[name] for name in _NUMBERS], 1))
        return {"label": parsed["label"], "numbers": numbers, "ids": ids}

    return finish


@cache
def _open_features(looks_up: bool, data: Data) -> tl.TFXIO:
    """Like the peer's tables, the vocabularies are given to the source before the clock runs."""
    return open_ours(data).WithTensors(_make_tensors(looks_up, data.scale))


def _read_ours(looks_up: bool, batch_size: int, data: Data) -> tf.data.Dataset:
    return _open_features(looks_up, data).TFDataset(batch_size=batch_size, shuffle=True)


def _read_theirs(looks_up: bool, batch_size: int, data: Data) -> tf.data.Dataset:
    return tuned_dataset(data, batch_size, shuffle=True, finish=_make_finish(looks_up, data.scale))


def _read_our_sparse_tokens(data: Data) -> tf.data.Dataset:
    io = open_ours(data).WithTensors({"ids": tl.sparse("ids")})
    return io.TFDataset(batch_size=data.workload.batch_size)


def _fit_ours(data: Data) -> Iterator[object]:
    tensors = {name: tl.dense(name, ops=[ops.normalize()]) for name in _NUMBERS}
    tensors |= {name: tl.dense(name, ops=[ops.vocabulary()]) for name in _CATEGORIES}
    yield open_ours(data).WithTensors(tensors).Fit()


def _fit_theirs(data: Data) -> Iterator[object]:
    import tensorflow_transform as tft
    import tensorflow_transform.beam as tft_beam

    def preprocess(inputs: dict[str, Any]) -> dict[str, Any]:
        scaled = {name: tft.scale_to_z_score(inputs[name]) for name in _NUMBERS}
        return scaled | {n: tft.compute_and_apply_vocabulary(inputs[n]) for n in _CATEGORIES}

    io = bsl.TFExampleRecord(data.paths(), schema=data.workload.schema())
    pipeline = beam.Pipeline(FnApiRunner(), PipelineOptions([]))
    with tempfile.TemporaryDirectory() as folder, pipeline, tft_beam.Context(folder):
        dataset = pipeline | io.BeamSource(data.workload.batch_size), io.TensorAdapterConfig()
        _ = dataset | tft_beam.AnalyzeDataset(preprocess)
    yield folder


@cache
def _make_our_parser(job: str, scale: float) -> Callable[[tf.Tensor], Any]:
    io = tl.TFExampleBeamRecord("requests", schema=CLICKS.schema())
    tensors = {} if job == "plain" else _make_tensors(job == "vocabularies", scale)
    return io.WithTensors(tensors).DecodeFunction()


@cache
def _make_their_parser(job: str, scale: float) -> Callable[[tf.Tensor], Any]:
    types = {"INT": tf.int64, "FLOAT": tf.float32, "BYTES": tf.string}
    features = {f.name: tf.io.FixedLenFeature([1], types[f.type]) for f in CLICKS.features}
    finish = dict if job == "plain" else _make_finish(job == "vocabularies", scale)
    signature = [tf.TensorSpec([None], tf.string)]
    return tf.function(lambda records: finish(tf.io.parse_example(records, features)), signature)


def _serve(make_parser: Callable[..., Any], job: str, size: int, data: Data) -> Iterator[range]:
    """Calls a parser from Python, on the same requests again and again."""
    parse = make_parser(job, data.scale)
    records = tf.data.TFRecordDataset(replace(data, laps=1).paths()[0])
    requests = next(iter(records.batch(size)))
    for _ in range(data.rows // size):
        parse(requests)
        yield range(size)
