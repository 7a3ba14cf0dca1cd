"""Files as people, Windows and spreadsheets save them give the clean table, or name the cause."""

import csv
import gzip
import io
import json
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from sklearn.datasets import dump_svmlight_file

from separatrix_server.cli.files.delimited.dialect import BadQuotes
from separatrix_server.cli.files.inputs import Expectations
from separatrix_server.cli.files.options import FileOptions, LabelOptions
from separatrix_server.cli.files.reading import read_labelled
from separatrix_server.errors import InvalidInput
from tests.cli.files.conftest import ask, read, read_queries

CLEAN = "mass,city,kind\n0.125,Zürich,a\n2.5,Oslo,b\n-3,Oslo,a\n"
TABLE = {"mass": [0.125, 2.5, -3.0], "city": ["Zürich", "Oslo", "Oslo"]}
LABELS = ["a", "b", "a"]
MARCH_31 = datetime(2024, 3, 31, tzinfo=UTC).timestamp()


SAME = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": "\ufeff" + CLEAN.replace(",", ";").replace(".", ","),
    "excel's separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "title": "Weights, March\n\n" + CLEAN,
    "padded title": "Weights,,\n,,\n" + CLEAN,
    "title that is a column's name": "kind,,\n" + CLEAN,
    "group names": "Measures,,Label\n" + CLEAN,
    "empty rows": CLEAN.replace("a\n2", "a\n\n  \n,,\n2") + ",,\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators under the header": CLEAN.replace("a\n", "a,\n").replace("b\n", "b,\n"),
    "one trailing separator": CLEAN.replace("b\n", "b,\n"),
    "spaces and quotes": CLEAN.replace(",Oslo", ', "Oslo"').replace(",kind", ", KIND "),
}


@pytest.mark.parametrize("form", SAME)
def test_a_file_gives_the_clean_table_however_it_was_saved(save, form):
    assert read(save(SAME[form])) == (TABLE, LABELS)


def test_every_format_gives_the_same_table(save, tmp_path):
    frame = pd.read_csv(io.StringIO(CLEAN)).set_axis([7, 3, 5])
    frame.to_parquet(tmp_path / "rows.parquet")
    paths = [
        tmp_path / "rows.parquet",
        save(gzip.compress(CLEAN.encode()), "ROWS.CSV.GZ"),
        save(frame.to_json(orient="records", lines=True), "rows.jsonl"),
        save(frame.to_json(orient="records"), "rows.json"),
        save({"data": [["A title"], [], list(frame), *map(list, frame.itertuples(index=False))]}),
    ]
    assert [read(path) for path in paths] == [(TABLE, LABELS)] * len(paths)


@pytest.mark.parametrize("word", ["邻背枯混", "−2 ℃", "São Tomé"])
def test_valid_utf8_is_never_taken_for_another_encoding(save, word):
    assert read(save(CLEAN.replace("Zürich", word)))[0]["city"][0] == word


def test_another_encoding_is_read_when_it_is_named(save):
    path = save(CLEAN.replace("Zürich", "北京").encode("gbk"))
    assert read(path, encoding="gbk")[0]["city"][0] == "北京"
    with pytest.raises(InvalidInput, match="not text in utf-8"):
        read(path, encoding="utf-8")
    with pytest.raises(InvalidInput, match="not text in klingon"):
        read(save(CLEAN), encoding="klingon")


def test_bytes_of_no_expected_encoding_are_not_guessed_at(save):
    with pytest.raises(InvalidInput, match="--encoding"):
        read(save(CLEAN.replace("Zürich", "あ、").encode("shift_jis")))


def test_a_byte_order_mark_outranks_the_named_encoding(save):
    assert read(save("\ufeff" + CLEAN), encoding="cp1252") == (TABLE, LABELS)


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("1,5;2,5;a\n3,5;4,5;b\n", 1.5),
        ("say\tkind\nwell, no\ta\nyes, I do, too\tb\n", "well, no"),
        ("Drama|War\tx\tCrime|War|Comedy\ta\n", "Drama|War"),
    ],
)
def test_marks_within_cells_are_not_taken_for_the_separator(save, text, first):
    table, labels = read(save(text), "last", header=text.startswith("say"))
    assert (next(iter(table.values()))[0], labels[0]) == (first, "a")


NUMBERS = "".join(f"{i}.5,a\n" for i in range(300))
REFUSED = {
    "line 3: this repeats the header": "city,kind\nOslo,a\ncity,kind\nRome,b\n",
    "read as one column; see --separator": "h:w:kind\n1:2:a\n3:4:b\n",
    "line 3: 4 field": "h,w,kind\n3,8,a\n4,9,b,x\n",
    "line 2: 4 field": "h,w,kind\n3,8,a,x\n4,9,b,\n",
    "line 4: 2 field": "h,w,kind\n3,8,a\n\n4,b\n5,6,a\n",
    "line 2: a quoted field is not closed": 'h,kind\n1,"a\n2,b\n3,a\n',
    "line 302, column 'h': '12kg' is not a number": f"h,kind\n{NUMBERS}12kg,b\n",
    "line 302, column 'h': 'inf'": f"h,kind\n{NUMBERS}inf,b\n",
    "line 305, column 'h': '12kg'": f'h,kind\n1,"two\nlines"\n\n{NUMBERS}12kg,b\n',
    "line 2, column 'h': '1,250' is ambiguous.*--decimal": "h;kind\n1,250;a\n2,500;b\n",
    "column 'w': '1.250' is ambiguous.*--decimal": "h;w;kind\n1,5;1.250;a\n2,5;700;b\n",
    "'01/02/2024' is ambiguous.*--dates": "day,kind\n01/02/2024,a\n03/04/2024,b\n",
    "line 3.*'yes' differs from the label 'Yes'.*--label-case": "h,kind\n1,Yes\n2,yes\n3,Yes\n",
    "line 3.*label is missing.*--skip-unlabelled": "h,kind\n1,a\n2,\n",
    "line 4.*label is missing": "h,kind\n1,0\n2,1\n3,NA\n",
    "'0.37' is not a whole number": "h,kind\n1,1\n2,0.37\n",
    "line 4: 'Total' begins a row of totals": "name,h,kind\nx,1,1\ny,2,1\nTotal,3,2\n",
    "2 columns named 'kind'": "kind,h,kind\na,1,b\n",
    "no column 'kind'. Did you mean 'kinds'": "h,kinds\n1,a\n",
    "header but no rows": "h,kind\n,\n",
    "is empty": "",
    "is not text": b"PK\3\4\x14\0\0\0",
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_doubtful_file_is_refused_with_its_cause(save, message):
    with pytest.raises(InvalidInput, match=message):
        read(save(REFUSED[message]))


@pytest.mark.parametrize("name", ["x.csv.gz", "x.xlsx", "x.parquet", "x.jsonl", "x.libsvm"])
def test_a_file_that_is_not_what_its_name_says_is_refused(save, name):
    with pytest.raises(InvalidInput, match=name):
        read(save("just some words\n", name))


def test_options_settle_what_is_ambiguous(save):
    path = save("h;day;kind\n1,250;01/02/2024;Yes\n2,500;01/02/2024;yes\n3,000;;Yes\n4,000;;\n")
    fold = {"label_case": "fold", "skip_unlabelled": True}
    table, labels = read(path, labelling=fold, decimal="comma", dates="day-first")
    assert (table["h"], labels) == ([1.25, 2.5, 3], ["Yes"] * 3)
    assert datetime.fromtimestamp(table["day"][0], UTC).month == 2
    keep = fold | {"label_case": "keep"}
    table, labels = read(path, labelling=keep, decimal="point", dates="month-first")
    assert (table["h"], labels) == ([1250, 2500, 3000], ["Yes", "yes", "Yes"])
    assert datetime.fromtimestamp(table["day"][0], UTC).month == 1


def test_missing_words_are_gaps_only_among_numbers(save):
    path = save("h,word,kind\nNA,NA,None\nN/A,,Mild\n?,null,NA\n4,x,NA\n")
    expected = {"h": [None, None, None, 4], "word": ["NA", None, "null", "x"]}
    assert read(path) == (expected, ["None", "Mild", "NA", "NA"])


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["07", "7"], ["07", "7"]),
        (["FALSE", "true"], [False, True]),
        ([2**53, 2**53 + 1], [2**53, 2**53 + 1]),
        (["0.0", "1.0"], [0, 1]),
        (["+1", "-1"], [1, -1]),
        (["e\u0301 ", "é"], ["é", "é"]),
    ],
)
def test_labels_keep_their_identity(save, cells, labels):
    _, found = read(save(f"h,kind\n1,{cells[0]}\n2,{cells[1]}\n"))
    assert repr(found) == repr(labels)


def test_json_labels_that_are_strings_stay_strings(save):
    lines = [json.dumps({"h": 1, "kind": "1"}), "", json.dumps({"Kind": "2"})]
    assert read(save("\n".join(lines), "rows.jsonl")) == ({"h": [1, None]}, ["1", "2"])


@pytest.mark.parametrize("rows", [1, 300])
@pytest.mark.parametrize("text", ["2024-03-31", "31.03.2024", "3/31/2024"])
def test_a_date_is_one_number_however_it_is_spelled(save, text, rows):
    assert read(save("day,kind\n" + f"{text},a\n" * rows))[0] == {"day": [MARCH_31] * rows}


def test_long_columns_read_as_short_ones_do(save):
    cells = ["0,5", "NA", "-12,25", "", "3"]
    path = save("h;zip;kind\n" + "".join(f"{cell};00417;a\n" for cell in cells) * 100)
    assert read(path)[0] == {"h": [0.5, None, -12.25, None, 3] * 100, "zip": ["00417"] * 500}


def test_the_model_decides_how_cells_and_labels_are_read(save):
    path = save("extra, CODE ,Age,kind\n?,004,07,7\n")
    columns = {"age": "number", "code": "category", "id": "ignore"}
    assert ask(path, columns) == {"age": [7], "code": ["004"]}
    assert read(path, expected=Expectations(columns, 3, ["7", "x"]))[1] == ["7"]
    assert read(path, expected=Expectations(columns, 3, [7, 8]))[1] == [7]
    with pytest.raises(InvalidInput, match="line 2, column 'kind': '7' is not like"):
        read(path, expected=Expectations(columns, 3, [False, True]))


def test_a_row_of_gaps_keeps_its_place_among_rows_to_predict(save):
    numbers = {"h": "number", "w": "number"}
    assert ask(save("h,w\n,\n1,2\n,\n\n3,4\n"), numbers)["h"] == [None, 1, None, 3]
    assert ask(save("h,w\n1,2\n,\n"), numbers)["h"] == [1, None]
    assert ask(save("h,w\n1,2\n,\n,\n"), numbers)["h"] == [1]
    assert ask(save("h\n1\n\n3\n"), {"h": "number"}) == {"h": [1, None, 3]}


def test_a_single_column_may_hold_commas(save):
    assert ask(save("h\n0,125\n2,5\n"), {"h": "number"}) == {"h": [0.125, 2.5]}
    assert ask(save('say\n"no, thanks"\nyes, do\n'), {"say": "text"})["say"][0] == "no, thanks"


def test_tsv_may_use_a_quote_as_a_plain_character(save):
    path = save('say\tkind\n"so I said\ta\nno\tb\n', "rows.tsv")
    assert read(path) == ({"say": ['"so I said', "no"]}, ["a", "b"])


@pytest.mark.parametrize("target", ["3", "last", "column_3"])
def test_a_file_with_no_header_loses_no_row(save, target):
    expected = {"column_1": [3, 1], "column_2": [0.5, 2]}
    assert read(save("3,0.5,a\n1,2,b\n"), target) == (expected, ["a", "b"])


def test_columns_with_no_header_are_taken_in_the_models_order(save):
    columns = {"column_2": "number", "column_3": "number"}
    expected = {"column_2": [5, 7], "column_3": [6, 8]}
    assert ask(save("5,6\n7,8\n"), columns) == ask(save("a,5,6\nb,7,8\n"), columns) == expected
    with pytest.raises(InvalidInput, match=r"3 feature column.*takes 2"):
        ask(save("4,5,6\n"), {"h": "number", "w": "number"})


def test_a_doubtful_first_row_is_not_dropped_as_a_header(save):
    with pytest.raises(InvalidInput, match="line 1, column 'column_1': '12kg'"):
        read(save("12kg,3,a\n" + "4,5,b\n" * 9), "last")
    with pytest.raises(InvalidInput, match="--header or --no-header"):
        read(save("0,1,2\n4,5,0\n"), "2")


@pytest.mark.parametrize("header", ["0,1,2,kind", "name,2023,2024,kind"])
def test_a_header_may_hold_numbers(save, header):
    assert list(read(save(f"{header}\n5,6,7,a\n"))[0]) == header.split(",")[:3]


def test_a_workbook_is_read_by_sheet_and_refused_by_row(save):
    rows = [[], [None, "day", "h", "kind"], [None, date(2024, 3, 31), "2.5", 1.0], []]
    rows += [[None, datetime(2024, 3, 31, 0, 1), 4, 2]]
    broken = [["h", "kind"], *[[n, "a"] for n in range(9)], ["12kg", "b"]]
    path = save({"Broken": broken, "Data": rows})
    assert read(path, sheet="data") == ({"day": [MARCH_31, MARCH_31 + 60], "h": [2.5, 4]}, [1, 2])
    with pytest.raises(InvalidInput, match="sheet 'Broken', row 11, column 'h': '12kg'"):
        read(path)
    with pytest.raises(InvalidInput, match=r"no sheet 'other'\. Its sheets: 'Broken', 'Data'"):
        read(path, sheet="other")


@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_agrees_with_scikit_learns_writer(tmp_path, zero_based):
    X = np.array([[1.5, 0, 2], [0, 0, 0], [0, -3e-7, 0]])
    path = tmp_path / "rows.svm"
    dump_svmlight_file(X, [1, -1, 1], str(path), zero_based=zero_based, comment="a note")
    examples = read_labelled(path, FileOptions(), LabelOptions(), Expectations())
    np.testing.assert_array_equal(examples.X.toarray(), X)
    assert examples.labels.tolist() == [1, -1, 1]


def test_a_number_cell_is_not_reread_by_the_decimal_comma_of_a_text_cell(save):
    sheet = [["mass", "kind"], [1.125, "a"], ["2,5", "b"]]
    assert read(save({"data": sheet}))[0] == {"mass": [1.125, 2.5]}


def test_a_large_number_cell_beside_a_text_cell_is_still_a_number(save):
    sheet = [["mass", "kind"], [1.9e27, "a"], ["NA", "b"], [6e24, "b"]]
    assert read(save({"data": sheet}))[0] == {"mass": [1.9e27, None, 6e24]}


def test_points_between_millions_show_that_the_column_groups_with_them(save):
    path = save("mass;kind\n1.250.000;a\n1.250;b\n900;b\n")
    assert read(path)[0] == {"mass": [1_250_000, 1250, 900]}


def test_only_unnamed_row_numbers_are_left_out(save):
    rows = ",mass,kind\n0,1,a\n1,9,b\n"
    assert list(read(save(rows))[0]) == ["mass"]
    assert list(read(save(rows), expected=Expectations({"column_1": "number"}))[0]) == [
        "column_1",
        "mass",
    ]
    assert list(read(save("column_1" + rows))[0]) == ["column_1", "mass"]


def test_json_labels_of_two_types_are_not_merged(save):
    path = save('{"x": 1, "kind": 1}\n{"x": 2, "kind": "1"}\n', "rows.jsonl")
    with pytest.raises(InvalidInput, match="mix types"):
        read(path)
    assert read(path, labelling={"text_labels": True})[1] == ["1", "1"]


def test_a_nested_record_gives_a_column_for_each_field(save):
    path = save('{"size": {"h": 1, "w": 2}, "kind": "a"}\n', "rows.jsonl")
    assert read(path)[0] == {"size.h": [1], "size.w": [2]}


def test_a_wide_table_is_found_under_its_padded_titles(save):
    frame = pd.DataFrame(np.arange(24_000).reshape(12, 2_000) / 4).add_prefix("g").assign(kind="a")
    table, _ = read(save(("Title" + "," * 2_000 + "\n") * 20 + frame.to_csv(index=False)))
    assert table == frame.drop(columns="kind").to_dict("list")


def test_libsvm_rows_to_predict_take_the_models_width(save):
    matrix, _ = read_queries(
        save("2:4\n1 1:5 9:1\n", "q.svm"), FileOptions(), Expectations(inputs=3, first_index=1)
    )
    assert matrix.toarray().tolist() == [[0, 4, 0], [5, 0, 0]]
    with pytest.raises(InvalidInput, match="line 3: '2:x' is not index:value"):
        read_queries(
            save("1 1:1\n\n1 2:x\n", "q.svm"), FileOptions(first_index=1), Expectations(inputs=3)
        )


@given(
    st.lists(st.text(st.sampled_from('ab,;"\t\n é'), max_size=6), min_size=1, max_size=8),
    st.sampled_from(",;\t"),
)
@example(texts=["\n;"], separator=";")
@example(texts=["\n\t"], separator="\t")
def test_whatever_a_csv_writer_wrote_is_read_back_row_for_row(save, texts, separator):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=separator).writerows([("n", "say"), *enumerate(texts)])
    path, columns = save(buffer.getvalue()), {"n": "number", "say": "text"}
    # A line within quotes may itself look like a row.
    is_ambiguous = separator != "\t" and any(separator in text.partition("\n")[2] for text in texts)
    try:
        table = ask(path, columns)
    except BadQuotes:
        assert is_ambiguous
        table = ask(path, columns, quotes=True)
    assert table["n"] == list(range(len(texts)))
    assert [text or "" for text in table["say"]] == [text.strip() for text in texts]
