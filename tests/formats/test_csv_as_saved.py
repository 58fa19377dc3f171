"""CSV and TSV as people really save them give the clean file's rows, or an error with a remedy."""

import csv
import io

import pandas as pd
import pytest

import tfxio_lite as tl

from support.records import schema_of

PEOPLE = {"id": [1, 2, 3], "city": ["Oslo", "Rome", "Bern"]}
BODY = "1,Oslo\n2,Rome\n3,Bern\n"
TOWNS = {"name": ["Ann", "Bob"], "city": ["Oslo", "Rome"]}


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content.encode())
        source = tl.open(tmp_path / name, **options)
        columns = source.ToTable().to_pydict()
        shuffled = source.RecordBatches(shuffle=True, shuffle_buffer_bytes=2**21)
        assert sum(map(len, shuffled)) == source.NumRows() == len(next(iter(columns.values())))
        return {name: list(map(unwrap, column)) for name, column in columns.items()}

    return read


def unwrap(values):
    return values and (values[0].decode() if isinstance(values[0], bytes) else values[0])


@pytest.mark.parametrize("schema", [None, schema_of({"id": "INT", "city": "BYTES"})])
@pytest.mark.parametrize(
    "content",
    [
        "id, city\n1, Oslo\n2, Rome\n3, Bern\n",
        'id , city\n1 , "Oslo"\n2 , Rome \n3 ,  Bern\n',
        "id, city\n" + BODY,
        'id, city\n1, Oslo\n2,"Rome"\n3, Bern\n',
        "id,city\n" + BODY + ",\n,\n\n,",
        "id,city\n" + BODY + ",\r\n" * 800_000,
        ",id,city\n0,1,Oslo\n7,2,Rome\n2,3,Bern\n",
        '"","id","city"\n"1",1,"Oslo"\n"2",2,"Rome"\n"3",3,"Bern"\n',
        "id,city\n1,Oslo\nid,city\n2,Rome\n\ufeffid,city\n3,Bern\n",
        "id,city\nid,city\n" + BODY,
        "# made by us\n# in May, 2024\nid,city\n" + BODY,
        "# a, b, c\nid,city\n" + BODY,
        "People\nid,city\n" + BODY,
        "People,\n,\nid,city\n" + BODY,
        "People, May\nid;city\n" + BODY.replace(",", ";"),
        "# note\n" * 99 + "id,city\n" + BODY,
        'id,city\r\n1,Oslo\r\nid,city\n2,Rome\n"id","city"\n3,Bern\n',
        ("id,city\n" + BODY).replace(",", "::"),
        'id   city\n  1  Oslo \n 2\t"Rome"\n3     Bern\n',
        "\n" * 99 + "id,city\n" + BODY,
    ],
    ids=lambda content: content[:30],
)
def test_these_read_as_the_clean_file(read, content, schema):
    assert read(content, schema=schema) == PEOPLE


@pytest.mark.parametrize(
    "above", ["Our people\n", "People\n\n", "People\n", "# people\n", "Our people,\n"]
)
def test_a_title_above_a_table_of_text_is_skipped(read, above):
    assert read(above + "name,city\nAnn,Oslo\nBob,Rome\n") == TOWNS


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("name\nSmith, John\nDoe, Jane\n", {"name": ["Smith, John", "Doe, Jane"]}),
        ("text\nHello, you\nHi\nBye\n", {"text": ["Hello, you", "Hi", "Bye"]}),
        ("name,,\nAnn,,\nBob,,\n", {"name": ["Ann", "Bob"]}),
        ("name,,\nAnn,1,x\n", {"name": ["Ann"], "unnamed_1": [1], "unnamed_2": ["x"]}),
        ("name,\nAnn,x\nBob,y\n", {"name": ["Ann", "Bob"], "unnamed_1": ["x", "y"]}),
        ("#,Name\n1,Ann\n", {"#": [1], "Name": ["Ann"]}),
        ("land,2019,2020\nNO,1.5,2\n", {"land": ["NO"], "2019": [1.5], "2020": [2]}),
        ("word\nthe\nword\n", None),
        ("# x,y\n1,2\n", {"# x": [1], "y": [2]}),
        ("#OTU ID,site\ns1,gut\nS2,Skin\n", {"#OTU ID": ["s1", "S2"], "site": ["gut", "Skin"]}),
        ("#tag,n\n#fun,4\nplain,5\n", {"#tag": ["#fun", "plain"], "n": [4, 5]}),
        ("genres\nWar|Crime\nFun|Drama\n", {"genres": ["War|Crime", "Fun|Drama"]}),
        ("image.path,kind\na.jpg,cat\n", {"image.path": ["a.jpg"], "kind": ["cat"]}),
        ("land,2020\nNO,1.5\n", {"land": ["NO"], "2020": [1.5]}),
        (",0,1\n0,0.5,7\n", {"0": [0.5], "1": [7]}),
        ("word,n\nthe,9\ntotal,5\nof,3\n", {"word": ["the", "total", "of"], "n": [9, 5, 3]}),
        (
            'id,text\n1,a\n2,b\n3,"Hi\nBye,\nBob"\n',
            {"id": [1, 2, 3], "text": ["a", "b", "Hi\nBye,\nBob"]},
        ),
        (",mpg\nMazda,21\n", {"unnamed_0": ["Mazda"], "mpg": [21]}),
        ("a,b\n1,x\n,\n2,y\n", {"a": [1, None, 2], "b": ["x", None, "y"]}),
        ("col1,col2\nval1,val2\n", {"col1": ["val1"], "col2": ["val2"]}),
    ],
)
def test_a_header_is_no_title(read, content, expected):
    if expected is None:
        assert read(content, schema=schema_of({"word": "BYTES"})) == {"word": ["the", "word"]}
    else:
        assert read(content) == expected


@pytest.mark.parametrize(
    "content",
    [
        "a1.jpg,0\na2.jpg,1\n",
        "a1.jpg,cat\na2.jpg,dog\n",
        "5.1,3.5,setosa\n4.9,3.0,setosa\n",
        "1,1,0\n0,1,1\n",
        "1,2,3\n",
        "ham\tGo on\nspam\tWin now\nham\tOk\n",
        "2024-01-01,rain\n2024-01-02,sun\n",
        "39, State-gov, 77516\n50, Private, 83311\n",
        "1::1193::5\n1::661::3\n",
        " 0.00632  18.00   2.310\n 0.02731   0.00   7.070\n",
        "NA,1\n2,3\n",
        "NA,cat\n1,dog\n2,eel\n",
        "7\n8\n",
    ],
)
def test_a_file_without_a_header_loses_no_row(read, content):
    with pytest.raises(tl.DataError, match="column_names=") as caught:
        read(content)
    assert "skip_header_lines" not in str(caught.value)
    rows = pd.read_csv(
        io.StringIO(content), header=None, sep=r"::|, ?|\t|(?<=\d) +", engine="python"
    )
    found = read(content, column_names=list("abc"[: rows.shape[1]]))
    assert pd.DataFrame(found).set_axis(rows.columns, axis=1).equals(rows)


@pytest.mark.parametrize("above", ["id,city\n", " ID , City\n", "People\nid,city\n", "# note\n"])
def test_a_header_that_equals_column_names_is_no_row(read, above):
    assert read(above + BODY, column_names=["id", "city"]) == PEOPLE


@pytest.mark.parametrize(
    ("content", "options", "message", "remedy"),
    [
        ("id,city\n" + BODY + "Total,3\n", {}, "skip_footer_lines=1", {"skip_footer_lines": 1}),
        ("id,city\n" + BODY + "Total:,\n,\n", {}, "skip_footer_lines=1", {"skip_footer_lines": 1}),
        (
            "id,city\n" + BODY + "\nSource: us,\n",
            {},
            "skip_footer_lines=1",
            {"skip_footer_lines": 1},
        ),
        ("id,city\n" + BODY + "(3 rows)\n", {}, "skip_footer_lines=", {"skip_footer_lines": 1}),
        ("a,b\n" + BODY, {"column_names": ["id", "city"]}, "skip_header", {"skip_header_lines": 1}),
        (
            "id,city\n#,name\n".replace("#", "no.") + BODY,
            {},
            "skip_header_lines=",
            {"column_names": ["id", "city"], "skip_header_lines": 2},
        ),
    ],
)
def test_a_line_that_is_no_row_is_an_error_with_its_remedy(read, content, options, message, remedy):
    with pytest.raises(tl.DataError, match=message):
        read(content, **options)
    assert read(content, **options, **remedy) == PEOPLE


def test_a_total_under_names_is_an_error_unless_it_is_a_row(read):
    content = "firm,sales\nShell,5\nBP,4\nTotal,9\n"
    with pytest.raises(tl.DataError, match=r"record 2.*skip_footer_lines=0"):
        read(content)
    assert read(content, skip_footer_lines=0)["firm"] == ["Shell", "BP", "Total"]
    assert read("text,label\nFine,1\nTotal disaster,0\n")["label"] == [1, 0]


@pytest.mark.parametrize("schema", [None, schema_of({"x": "FLOAT", "land": "BYTES"})])
@pytest.mark.parametrize("missing", ["NA", "n/a", "NULL", "#N/A", "\\N", "None", "?", " NA"])
def test_a_missing_number_is_null_and_the_same_text_stays(read, missing, schema):
    found = read(f"x,land\n{missing},NO\n1.5,{missing}\n", schema=schema)
    assert found == {"x": [None, 1.5], "land": ["NO", missing]}


@pytest.mark.parametrize("schema", [None, schema_of({"id": "INT", "x": "FLOAT"})])
@pytest.mark.parametrize(
    ("delimiter", "cells", "expected"),
    [
        (",", ['"1,234.5"', "2"], [1234.5, 2]),
        (",", ['"1,234"', '"-1,234,567"'], [1234, -1234567]),
        (",", ['"(1,234.50)"', "3.75-"], [-1234.5, -3.75]),
        (";", ["1.234,5", "2"], [1234.5, 2]),
        (";", ["1.234", "2,5"], [1234, 2.5]),
        (";", ["1 234,5", "3,50"], [1234.5, 3.5]),
        (";", ["1'234.5", "NA"], [1234.5, None]),
        (";", ["1.125", "2.5"], [1.125, 2.5]),
        ("\t", ["1,234.5", "2"], [1234.5, 2]),
        ("\t", ["1,5", "20,25"], [1.5, 20.25]),
        ("\t", ["1.125", "2.250"], [1.125, 2.25]),
    ],
)
def test_grouped_numbers_are_numbers(read, delimiter, cells, expected, schema):
    content = f"id{delimiter}x\n" + "".join(f"1{delimiter}{cell}\n" for cell in cells)
    assert read(content, schema=schema)["x"] == expected


@pytest.mark.parametrize(
    "cells",
    [
        ["3,10", "3,1"],
        ["1,2,3", "4"],
        ["555 123 456"],
        ["1.2.3"],
        ["10.100.200.123"],
        ["10-", "20-"],
        ["007", "8"],
        ["NA"],
    ],
)
def test_lists_and_codes_stay_text(read, cells):
    assert read("id\tx\n" + "".join(f"1\t{cell}\n" for cell in cells))["x"] == cells


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id;x\n1;1.234\n", "decimal="),
        ("id\tx\n1\t1,234\n", "thousands="),
        ('id,x\n1,"1,5"\n', "decimal="),
        ("id,x\n1,2\n2,-\n", "null_values="),
        ("id,x\n,%\n1,2\n", "skip_header_lines="),
        ("# by us, in May\nName,City\nAnn,Oslo\n", "may be a title"),
        ("a,b\n1,2,\n3,4,\n", "has 3 cells, but there are 2 columns"),
        ("a,b\nx,1\nTotal,1\n\nSource: us,\n", "skip_footer_lines=3"),
        ('text\n"Dear Sir,\nhello"\n"Dear Sir,\nby', "never closed"),
        ('id\ttext\n1\t"say ""hi"" now"\n2\t"say ""ho', "never closed"),
        ('"id"\t"text"\n1\t"a"b"\n', "quoting="),
    ],
)
def test_a_doubtful_file_is_an_error(read, content, message):
    with pytest.raises(tl.DataError, match=message):
        read(content)


@pytest.mark.parametrize("schema", [None, schema_of({"id": "INT", "text": "BYTES"})])
@pytest.mark.parametrize("before", [0, 3000])
@pytest.mark.parametrize("delimiter", "\t|")
@pytest.mark.parametrize(
    "texts",
    [['"Stop," he said.', '"Why?"'], ['"It opens', "and goes on", 'and ends"'], ['"Never closed']],
)
def test_quotes_in_a_tsv_may_be_plain_text(read, texts, delimiter, before, schema):
    texts = ['"Hello."', *["plain text" * 100] * before, *texts]
    content = f"id{delimiter}text\n" + "".join(f"1{delimiter}{text}\n" for text in texts)
    assert read(content, schema=schema)["text"] == texts


@pytest.mark.parametrize("schema", [None, schema_of({"id": "INT", "text": "BYTES"})])
@pytest.mark.parametrize("before", [0, 3000])
@pytest.mark.parametrize("delimiter", ",\t")
@pytest.mark.parametrize("style", [{}, {"doublequote": False, "escapechar": "\\"}])
def test_cells_that_pythons_csv_has_quoted_are_read_back(read, style, delimiter, before, schema):
    texts = [
        *["plain text" * 100] * before,
        'say "hi", ok',
        "two\nlines",
        "a\tb",
        "C:\\",
        '{"a": "\\""}',
    ]
    content = io.StringIO()
    writer = csv.writer(content, delimiter=delimiter, quoting=csv.QUOTE_NONNUMERIC, **style)
    writer.writerows([("id", "text"), *((1, text) for text in texts)])
    assert read(content.getvalue(), schema=schema)["text"] == texts


@pytest.mark.parametrize("mark", ",\t|")
def test_spark_escapes_nothing_outside_quotes(read, mark):
    content = f'id{mark}text\n1{mark}"say \\"hi\\", ok"\n2{mark}C:\\new\n'
    assert read(content)["text"] == ['say "hi", ok', "C:\\new"]


def test_lists_are_no_fractions_even_with_a_schema(read):
    with pytest.raises(tl.DataError, match="decimal="):
        read("x\tid\n3,10\t1\n3,1\t2\n", schema=schema_of({"x": "FLOAT"}))


def test_a_first_cell_may_be_longer_than_the_sample(read):
    text = "one; two\n" * 20_000
    assert read(f'1,"{text}"\n2,b\n', column_names=["id", "text"])["text"] == [text, "b"]


def test_dotted_ids_stay_text(read):
    assert read("id,n\n12.345.678,1\n9.876.543,2\n")["id"] == ["12.345.678", "9.876.543"]


@pytest.mark.parametrize("delimiter", [None, "::"])
def test_movielens(read, delimiter):
    content = '1::Toy Story (1995)::Animation|Comedy\n2::"Great" Cats, The (1998)::Musical\n'
    found = read(content, "movies.dat", column_names=["id", "title", "genres"], delimiter=delimiter)
    assert found["title"] == ["Toy Story (1995)", '"Great" Cats, The (1998)']


@pytest.mark.parametrize("delimiter", [None, " ", r"\s+"])
def test_runs_of_spaces(read, delimiter):
    content = '18.0   8   "chevy  malibu"\n9.0    4\t"ford"\n'
    found = read(content, column_names=["mpg", "cylinders", "name"], delimiter=delimiter)
    assert found == {"mpg": [18, 9], "cylinders": [8, 4], "name": ["chevy  malibu", "ford"]}


def test_one_space_may_still_part_empty_cells(read):
    assert read("a b c\n1  3\n4 5 6\n", delimiter=" ")["b"] == [None, 5]
