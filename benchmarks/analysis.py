"""The suite `analysis`: fitting features, statistics, and the parser that serves a model."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import islice
from typing import Any, NamedTuple

import tensorflow as tf

import tfxio_lite as tl
from tfxio_lite import ops

from .fingerprints import hash_rows
from .formats import make_pipeline, open_bsl
from .harness import Comparison, Contender
from .training import describe_features, hash_features, make_our_features, make_their_features
from .workloads import CATEGORIES, CLICKS, NUMBERS, Data, open_ours, read_batches

_Parser = Callable[[tf.Tensor], dict[str, Any]]


def list_analyses(scale: float) -> Iterator[Comparison]:
    clicks = Data(CLICKS, "plain", scale)
    ours, peer = Contender("`Fit`", _fit_ours, target=20), Contender("tf.Transform", _fit_theirs)
    needs = ("tensorflow_transform",)
    yield Comparison("analysis/fit", "clicks", clicks, [ours], [peer], None, needs, rounds=1)

    ours = Contender("`Statistics`", lambda data: [open_ours(data).Statistics()], target=0.2)
    peer = Contender("`RecordBatches` alone", read_batches)
    data = Data(CLICKS, "plain", scale, laps=4)
    yield Comparison("analysis/statistics", "clicks", data, [ours], [peer], _count_rows)

    for job in "plain", "hashed", "vocabularies":
        ours = Contender("`DecodeFunction`", partial(_serve, _make_our_parser, job), target=0.67)
        peer = Contender("a parser written by hand", partial(_serve, _make_their_parser, job))
        digest = hash_rows if job == "plain" else hash_features
        for size, calls in (1, 1000), (256, 250):
            requests = _Requests(clicks, size, max(1, round(calls * scale)))
            name, label = f"analysis/serving/{job}-{size}", f"{job}, {size} a call"
            yield Comparison(name, label, requests, [ours], [peer], digest)


def _fit_ours(data: Data) -> Iterator[object]:
    tensors = {name: tl.dense(name, ops=[ops.normalize()]) for name in NUMBERS}
    tensors |= {name: tl.dense(name, ops=[ops.vocabulary()]) for name in CATEGORIES}
    yield open_ours(data).WithTensors(tensors).Fit()


def _fit_theirs(data: Data) -> Iterator[object]:
    import tensorflow_transform as tft
    import tensorflow_transform.beam as tft_beam

    def preprocess(inputs: dict[str, Any]) -> dict[str, Any]:
        scaled = {name: tft.scale_to_z_score(inputs[name]) for name in NUMBERS}
        return scaled | {n: tft.compute_and_apply_vocabulary(inputs[n]) for n in CATEGORIES}

    io = open_bsl(data)
    pipeline = make_pipeline()
    with tempfile.TemporaryDirectory() as folder, pipeline, tft_beam.Context(folder):
        dataset = pipeline | io.BeamSource(data.workload.batch_size), io.TensorAdapterConfig()
        fitted = dataset | tft_beam.AnalyzeDataset(preprocess)
    yield fitted


def _count_rows(results: Iterable[Any]) -> int:
    return sum(result.num_rows for result in results)


class _Requests(NamedTuple):
    """The first records of some data, which a parser is given again and again."""

    data: Data
    size: int
    calls: int

    @property
    def rows(self) -> int:
        return self.size * self.calls

    def paths(self) -> list[str]:
        return self.data.paths()

    def sample(self) -> "_Requests":
        return self._replace(calls=1)


@cache
def _load(requests: _Requests) -> tf.Tensor:
    return tf.stack(list(islice(tf.data.TFRecordDataset(requests.paths()), requests.size)))


def _serve(
    make_parser: Callable[[str, float], _Parser], job: str, requests: _Requests
) -> Iterator[dict[str, Any]]:
    parse, records = make_parser(job, requests.data.scale), _load(requests)
    return (parse(records) for _ in range(requests.calls))


@cache
def _make_our_parser(job: str, scale: float) -> _Parser:
    io = tl.TFExampleBeamRecord("requests", schema=CLICKS.make_schema())
    tensors = {} if job == "plain" else make_our_features(job, scale)
    return io.WithTensors(tensors).DecodeFunction()


@cache
def _make_their_parser(job: str, scale: float) -> _Parser:
    features = describe_features(CLICKS)
    finish = dict if job == "plain" else make_their_features(job, scale)
    signature = [tf.TensorSpec([None], tf.string)]
    return tf.function(lambda records: finish(tf.io.parse_example(records, features)), signature)
