"""Files that other projects wrote, against protobuf and tfx-bsl."""

import gzip

import pytest

import tfxio_lite as tl
from tfxio_lite.api.schemas import load_schema

from support.records import assert_same, protobuf_batch, unframe

BATCH_SIZE = 700
EXAMPLES = {
    "example_other/**/*.tfrecord*": None,
    "tfx_penguin/data/*/*.gz": "tfx_penguin/schema/schema.pbtxt",
    "tfx_taxi/csv_example_gen/*/*.gz": "tfx_taxi/schema_gen/schema.pbtxt",
    "tfx_taxi/external/tfrecord/*.gz": None,
    "tfx_taxi/transform/transformed_examples/*/*.gz": (
        "tfx_taxi/transform/transform_graph/transformed_metadata/schema.pbtxt"
    ),
}
SEQUENCES = {"sequence_example/**/*.gz": "sequence_example/tfx/schema_gen_sequence/schema.pbtxt"}


def cases(patterns):
    with_schemas = [(pattern, schema) for pattern, schema in patterns.items() if schema]
    return [(pattern, None) for pattern in patterns] + with_schemas


def batches_and_payloads(data_dir, pattern, schema):
    paths = sorted(data_dir.glob(pattern))
    assert paths
    for path in paths:
        data = path.read_bytes()
        payloads = unframe(gzip.decompress(data) if path.suffix == ".gz" else data)
        batches = tl.open(path, schema).RecordBatches(batch_size=BATCH_SIZE)
        for at, batch in zip(range(0, len(payloads), BATCH_SIZE), batches, strict=True):
            yield batch, payloads[at : at + BATCH_SIZE]


@pytest.mark.parametrize("pattern, schema_file", cases(EXAMPLES | SEQUENCES))
def test_batches_equal_what_protobuf_parses(data_dir, pattern, schema_file):
    schema = load_schema(schema_file and data_dir / schema_file)
    for batch, payloads in batches_and_payloads(data_dir, pattern, schema):
        assert_same(batch, protobuf_batch(payloads, schema, sequences=pattern in SEQUENCES))


@pytest.mark.parametrize("pattern, schema_file", cases(EXAMPLES))
def test_batches_equal_what_tfx_bsl_decodes(data_dir, pattern, schema_file):
    coder = pytest.importorskip("tfx_bsl.coders.example_coder")
    schema = load_schema(schema_file and data_dir / schema_file)
    arguments = [] if schema is None else [schema.SerializeToString()]
    decoder = coder.ExamplesToRecordBatchDecoder(*arguments)
    for batch, payloads in batches_and_payloads(data_dir, pattern, schema):
        assert_same(batch, decoder.DecodeBatch(payloads))


def test_the_patterns_cover_every_file(data_dir):
    records = {*data_dir.glob("**/*tfrecord*"), *data_dir.glob("**/*examples*.gz")}
    other_messages = set(data_dir.glob("proto_records/*"))
    covered = {path for pattern in EXAMPLES | SEQUENCES for path in data_dir.glob(pattern)}
    assert {path for path in records if path.is_file()} - other_messages == covered
