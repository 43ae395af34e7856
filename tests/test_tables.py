"""Tables and text files as people save them, against pandas."""

import numpy as np
import pandas as pd
import pytest

from samples import assert_same, written
from test_data_files import COLUMNS, MATRIX, TABLE

ANY = {"x": ("f", ["rows", "columns"])}
TEXT = {"text": (object, ["n"])}

TABLES = {
    "plain": "1.5,-2,1234.25\n0.125,5,6\n",
    "header": "a,b,c\r\n1.5,-2,1234.25\r\n\r\n0.125,5,6",
    "title": "Measurements,,\n\na,b,c\n1.5,-2,1234.25\n0.125,5,6\n\n",
    "pandas": ",0,1,2\n0,1.5,-2.0,1234.25\n1,0.125,5.0,6.0\n",
    "savetxt": "# a b c\n1.5e+00 -2.0e+00 1.23425e+03\n1.25e-01 5.0e+00 6.0e+00\n",
    "german": "\ufeffa;b;c\n1,5;-2;1.234,25\n0,125;5;6\n",
    "grouped": '1.5, -2,"1,234.25"\n0.125, 5, 6\n',
    "utf16": "a\tb\tc\r\n1.5\t\u22122\t1234.25\r\n0.125\t5\t6\r\n".encode("utf-16"),
}


@pytest.mark.parametrize("style", TABLES)
def test_tables_as_people_save_them(read, style):
    assert_same(read(MATRIX, written("x.csv", TABLES[style]))["x"], TABLE)


def test_a_header_that_names_inputs_fills_them_by_column(read):
    got = read(COLUMNS, written("x.csv", 'id,Net income,city,age\n1,2.5,"Paris, TX",30\n2,NaN,007,41\n'))
    assert_same(got["age"], np.array([[30], [41]]))
    assert_same(got["net_income"], np.float32([2.5, np.nan]))
    assert got["city"].tolist() == [["Paris, TX"], ["007"]]


def test_spaces_after_the_delimiter_are_no_part_of_a_string(read):
    got = read(COLUMNS, written("x.csv", '"age", "city", "net_income"\n30, "a, b", 1\n41,  Köln, 2\n'))
    assert got["city"].tolist() == [["a, b"], ["Köln"]]


def test_a_text_file_has_a_string_on_each_line(read):
    lines = ['Well, "no".', "", "x; y, z"]
    assert read({"x": (object, ["n"])}, written("x.txt", "\r\n".join([*lines, ""])))["x"].tolist() == lines


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2,3\n4,5", "row 2 has 2 values, but row 1 has 3"),
        ("a,b,c\nlow,low,high\n4,5,6\n", 'row 2, column 1: "low" is not a number'),
        ("low,,3\n4,5,6\n", 'row 1, column 1: "low" is not a number'),
        ("1,2,3\n,,\n,,\n", "from row 2 on the cells are empty"),
        ("?,?,?\n4,5,6\n", 'row 1, column 1: "?" is not a number'),
        ("1,2,3O\n4,5,6\n", 'row 1, column 3: "3O" is not a number'),
        ("a,b,c\n#DIV/0!,2,3\n4,5,6\n", 'row 2, column 1: "#DIV/0!" is not a number'),
        ("1,2,3\n4,5,6,7\n", "row 2 has 4 values, but row 1 has 3"),
        ('1,2,"3,456"\n', "may mark decimals or thousands"),
        ("1,2,1e60\n", "outside the range of float32"),
        ("a,b,c\n", "no rows of data"),
        ("<!DOCTYPE html><html></html>", "an HTML page"),
    ],
)
def test_a_table_that_is_unclear_is_refused(refused, text, message):
    assert message in refused(MATRIX, written("x.csv", text))


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize(
    "style", [{}, {"na_rep": "NA"}, {"na_rep": "null"}, {"sep": ";", "decimal": ","}, {"sep": "\t"}]
)
def test_missing_values_are_nan_wherever_pandas_leaves_them(read, style, index):
    rng = np.random.default_rng(0)
    for width in 1, 2, 3, 3, 3:
        x = np.where(rng.random((4, width)) < 0.5, np.nan, rng.integers(1, 9, (4, width)) + 0.25).astype("f")
        x[-1, -1] = 0.5
        flags = ["--decimal-mark", ","] if width == 1 and "decimal" in style else []
        for header in [list("abc")[:width], False][: 2 - index]:
            pd.DataFrame(x).to_csv("x.csv", index=index, header=header, **style)
            assert_same(read({"x": ("f", ["n", width])}, "x.csv", *flags)["x"], x)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,b\n1,1\n,\n3,3\n", [[1, 1], [np.nan] * 2, [3, 3]]),
        ("NA,,3\n4,5,6\n", [[np.nan, np.nan, 3], [4, 5, 6]]),
        (",\n4,5\n", [[np.nan] * 2, [4, 5]]),
        ("a,b\n,1\n,2\n", [[np.nan, 1], [np.nan, 2]]),
        ("5,\n3,4\n", [[5, np.nan], [3, 4]]),
        ("a\n\n1\n\n3\n\n", [[np.nan], [1], [np.nan], [3]]),
        ("a\r\r\n1\r\r\n3\r\r\n", [[1], [3]]),
    ],
)
def test_no_row_or_column_vanishes(read, text, expected):
    assert_same(read(ANY, written("x.csv", text))["x"], np.float32(expected))


@pytest.mark.parametrize("marker", ["", "NA", "null"])
@pytest.mark.parametrize("dtype", ["q", "?", object])
def test_a_missing_value_is_an_error_for_any_other_type(refused, dtype, marker):
    path = written("x.csv", f"id,x\n1,1\n2,{marker}\n")
    assert "row 3, column 2: the value is missing" in refused({"x": (dtype, ["n"])}, path)


@pytest.mark.parametrize(
    ("text", "flags", "expected"),
    [
        ("a;b\n1.234;950\n12.500;12\n", "--decimal-mark ,", [[1234, 950], [12500, 12]]),
        ("a;b\n1.234;950\n12.500;12\n", "--decimal-mark .", [[1.234, 950], [12.5, 12]]),
        ("a\tb\n1.234\t950\n", "--decimal-mark ,", [[1234, 950]]),
        ("a\tb\n1,234\t950\n", "--decimal-mark ,", [[1.234, 950]]),
        ("a\n1,5\n2,25\n", "--decimal-mark ,", [[1.5], [2.25]]),
        ("a\n1,5\n2,25\n", "--delimiter ,", [[1, 5], [2, 25]]),
        ("a\n1 500\n12 250\n", "--delimiter tab", [[1500], [12250]]),
        ("0,1\n0.5,0.6\n", "--header", [[0.5, 0.6]]),
        ("0,1\n0.5,0.6\n", "--no-header", [[0, 1], [0.5, 0.6]]),
        ("0,1,2\n7,7,7\n", "--header", [[7, 7, 7]]),
        ("0\n0.5\n", "--header", [[0.5]]),
        ("2020,2021\n5,6\n", "--header", [[5, 6]]),
        ("400,450\n0.5,0.6\n", "--header", [[0.5, 0.6]]),
        (",10,5\n0,1,2\n1,3,4\n", "--header", [[1, 2], [3, 4]]),
        ("a,2nd\n5,6\n", "--header", [[5, 6]]),
        ("größe,b\n1,2\n".encode("cp1252"), "--encoding windows-1252", [[1, 2]]),
        ("a,b\n1,2\n".encode("utf-16-le"), "--encoding utf-16le", [[1, 2]]),
    ],
)
def test_a_doubt_names_the_flag_that_settles_it(read, refused, text, flags, expected):
    assert flags.split()[0] in refused(ANY, written("x.csv", text))
    assert_same(read(ANY, "x.csv", *flags.split())["x"], np.float32(expected))


@pytest.mark.parametrize("mark", [".", "--", "\\N", "#NV", "-nan(ind)", "n.a.", "∞"])
def test_a_first_row_of_placeholders_is_not_taken_for_a_header(read, refused, mark):
    for first in f"{mark},{mark}", f"{mark},":
        assert "row 1, column 1" in refused(ANY, written("x.csv", f"{first}\n1.5,2\n2.5,3\n"))
    assert_same(read(ANY, written("x.csv", f"a,{mark}\n1.5,2\n"))["x"], np.float32([[1.5, 2]]))


def test_a_header_over_text_must_name_an_input_or_be_declared(read, refused):
    written("x.csv", "review\ngood\ntext\n")
    assert "--header or --no-header" in refused(TEXT, "x.csv")
    assert read(TEXT, "x.csv", "--header")["text"].tolist() == ["good", "text"]
    assert read(TEXT, "x.csv", "--no-header")["text"].tolist() == ["review", "good", "text"]
    assert "--header or --no-header" in refused(TEXT, written("x.csv", "a,b\nc,d\ntext,e\nf,g\n"))


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize("columns", [["text"], ["id", "text"]])
def test_text_keeps_its_quotes_delimiters_and_line_breaks(read, delimiter, columns):
    texts = ["a; b", "c; d|e", 'say "no"; then', "f;\ng, h", "i; j"]
    path = "x.tsv" if delimiter == "\t" else "x.csv"
    pd.DataFrame({"id": range(5), "text": texts})[columns].to_csv(path, sep=delimiter, index=False)
    flags = ["--delimiter", ";"] if (delimiter, columns) == (";", ["text"]) else []
    assert read(TEXT, path, *flags)["text"].tolist() == texts
    assert read(TEXT, written("x.csv", 'text\n"NA"\n""\n'))["text"].tolist() == ["NA", ""]


@pytest.mark.parametrize(
    "rows",
    [
        '"So so\t1\nbad\t2\n',
        '"So" so\t1\nbad\t2\n',
        '"So so\t1\nbad\t2\na "b" c\t3\n',
        '"So so\t1\n5 ft 2"\t2\n',
    ],
)
def test_a_stray_quote_merges_no_rows(refused, rows):
    assert "row 2, column 1: the quote" in refused(TEXT, written("x.tsv", f"text\tid\n{rows}"))


@pytest.mark.parametrize("name", ["x.txt", "x.csv", "x.jsonl"])
def test_a_byte_that_does_not_decode_is_named_by_its_line(refused, name):
    message = refused(TEXT, written(name, '"café 日本語"\n'.encode() * 20 + b'"cut \xe6\x97"\n'))
    assert "line 21 is not UTF-8" in message
    assert "--encoding" in message


def test_a_byte_order_mark_overrides_the_encoding(read):
    written("x.txt", "café\n".encode("utf-16"))
    assert read(TEXT, "x.txt", "--encoding", "latin1")["text"].tolist() == ["café"]


def test_an_integer_that_a_float_has_rounded_is_refused(refused):
    assert "may have lost digits" in refused({"x": ("q", ["n"])}, written("x.csv", "x\n9007199254740993.0\n"))


def test_a_named_column_is_not_split_into_further_samples(read, refused):
    assert "row 2 has 1 value" in refused(TEXT, written("x.csv", "text,id\nfirst half\nsecond half,1\n"))
    inputs = {"price": ("f", ["n"])}
    assert "--decimal-mark" in refused(inputs, written("x.csv", "price\n1,5\n2\n"))
    assert_same(read(inputs, "x.csv", "--decimal-mark", ",")["price"], np.float32([1.5, 2]))
