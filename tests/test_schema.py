import pyarrow as pa
import pytest
from google.protobuf import json_format, text_format
from tensorflow_metadata.proto.v0 import schema_pb2

import tfxio_lite as tl

from support.records import SEQUENCE, parse_schema, schema_of

TEXT = 'feature { name: "fare" type: FLOAT }\nfeature { name: "café" type: BYTES }\n'
SCHEMA = parse_schema(TEXT)
FORMS = {
    "text": TEXT.encode(),
    "text with a byte order mark": TEXT.encode("utf-8-sig"),
    "utf-16": TEXT.encode("utf-16"),
    "text with a legacy field": f"{TEXT}generate_legacy_feature_spec: false\n".encode(),
    "binary": SCHEMA.SerializeToString(),
    "json": json_format.MessageToJson(SCHEMA).encode(),
}


def source(schema):
    return tl.TFSequenceExampleRecord("never-read", schema=schema)


@pytest.mark.parametrize("data", FORMS.values(), ids=FORMS)
def test_the_form_is_told_from_the_content(tmp_path, data):
    path = tmp_path / "schema"
    path.write_bytes(data)
    assert source(path).schema == source(str(path)).schema == SCHEMA


def test_a_folder_needs_one_file_or_a_schema_pbtxt(tmp_path):
    (tmp_path / "a").write_text('feature { name: "a" type: INT }')
    assert source(tmp_path).schema == schema_of({"a": "INT"})
    (tmp_path / "b").write_text("notes")
    with pytest.raises(tl.SchemaError, match="several files"):
        source(tmp_path)
    (tmp_path / "schema.pbtxt").write_bytes(FORMS["text"])
    assert source(tmp_path).schema == SCHEMA


@pytest.mark.parametrize(
    "data", [b"feature {", b"featur {}", b'{"columns": []}', b"\x80\x81", FORMS["binary"][:-1]]
)
def test_a_file_that_is_no_schema_is_named(tmp_path, data):
    (tmp_path / "wrong").write_bytes(data)
    with pytest.raises(tl.SchemaError, match="wrong is not a TFMD schema"):
        source(tmp_path / "wrong")


def test_a_missing_file_and_a_wrong_type_are_refused(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        source(tmp_path / "absent")
    with pytest.raises(TypeError, match="TFMD Schema"):
        source(pa.schema([]))


def test_the_callers_message_is_copied():
    schema = parse_schema(TEXT)
    io = source(schema)
    schema.Clear()
    assert io.schema == SCHEMA


@pytest.mark.parametrize(
    "wrap", ["%s", f'feature {{ name: "{SEQUENCE}" type: STRUCT struct_domain {{ %s }} }}']
)
def test_a_name_may_repeat_only_for_an_equal_feature(wrap):
    assert source(parse_schema(wrap % (TEXT + TEXT))).schema == parse_schema(wrap % TEXT)
    with pytest.raises(tl.SchemaError, match='two different features named "fare"'):
        source(parse_schema(wrap % (TEXT + 'feature { name: "fare" type: INT }')))


def test_a_feature_needs_a_type():
    with pytest.raises(tl.SchemaError, match='"x" has no type'):
        source(parse_schema('feature { name: "x" }'))


def test_columns_keep_their_order_and_sequences_come_last():
    schema = schema_of({"z": "INT"}, {"s": "FLOAT"})
    schema.feature.add(name="a", type="BYTES", deprecated=True)
    assert source(schema).ArrowSchema() == pa.schema(
        {
            "z": pa.large_list(pa.int64()),
            "a": pa.large_list(pa.large_binary()),
            SEQUENCE: pa.struct({"s": pa.large_list(pa.large_list(pa.float32()))}),
        }
    )
    assert source(schema_of({"z": "INT"}, {})).ArrowSchema().names == ["z"]


def test_real_schemas_load_in_every_form(data_dir, tmp_path):
    paths = [*data_dir.glob("schemas/*.pbtxt"), *data_dir.rglob("schema.pbtxt")]
    assert paths
    for path in paths:
        schema = text_format.Parse(path.read_text(), schema_pb2.Schema(), allow_unknown_field=True)
        (tmp_path / "binary").write_bytes(schema.SerializeToString())
        (tmp_path / "json").write_text(json_format.MessageToJson(schema))
        for form in path, tmp_path / "binary", tmp_path / "json":
            assert source(form).schema == schema, path
