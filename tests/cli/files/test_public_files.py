"""Files as R, Weka, Kaggle and old archives publish them are read whole, or refused by cause."""

import bz2
import csv
import io
import lzma
import random

import pytest
import xlsxwriter
from scipy.io import arff

from separatrix_server.cli.files.inputs import Expectations
from separatrix_server.cli.files.options import FileOptions
from separatrix_server.errors import InvalidInput
from tests.cli.files.conftest import ask, read, read_queries

TABLE, LABELS = {"mass": [0.5, 2.5, -3], "city": ["New York", "Oslo", "Oslo"]}, ["a", "b", "a"]
ARFF = """% A comment
@RELATION 'the towns'
@attribute mass real
@attribute 'city' {'New York',Oslo}
@attribute kind {a, b}

@data
0.5,'New York',a
% Another
2.5,Oslo,b
-3,Oslo,a
"""
CLEAN = "mass,city,kind\n0.5,New York,a\n2.5,Oslo,b\n-3,Oslo,a\n"
SAME = {
    "write.table": '"mass" "city" "kind"\n"1" 0.5 "New York" "a"\n"2" 2.5 Oslo b\n"7" -3 Oslo a',
    "write.csv2": '"";"mass";"city";"kind"\n"Fiat X";0,5;New York;a\nVW;2,5;Oslo;b\nKia;-3;Oslo;a',
    "short header": "mass,city,kind\nr1,0.5,New York,a\nr2,2.5,Oslo,b\nr3,-3,Oslo,a\n",
    "aligned": ' mass  city     kind\n   0.5  "New York"  a\n   2.5  Oslo\t\tb\n  -3  Oslo  a\n',
    "remarks": "mass,city,kind,,\n0.5,New York,a,,\n2.5,Oslo,b,see,this\n-3,Oslo,a\n",
    "comments": "# Towns, by mass, as weighed, twice\n#\n" + CLEAN,
    "end-of-file mark": CLEAN + "\x1a",
    "arff": ARFF,
    "sparse arff": ARFF.split("0.5,")[0] + "{0 0.5}\n{0 2.5, 1 'Oslo', 2 b}\n{0 -3, 1 Oslo}\n",
    "json": '[{"mass": 0.5, "city": "New York", "kind": "a"}, {"mass": 2.5, "City": "Oslo",'
    '"kind": "b"}, {"mass": -3, "city": "Oslo", "kind": "a"}]',
}


@pytest.mark.parametrize("form", SAME)
def test_a_public_file_needs_no_option_and_no_suffix(save, form):
    assert read(save(SAME[form], "rows")) == (TABLE, LABELS)


@pytest.mark.parametrize(("suffix", "library"), [("bz2", bz2), ("xz", lzma)])
def test_other_compressions_are_read(save, suffix, library):
    assert read(save(library.compress(CLEAN.encode()), f"rows.csv.{suffix}")) == (TABLE, LABELS)


def test_arff_agrees_with_scipy(save):
    text = ARFF.replace("2.5,", "?,")
    reference, _ = arff.loadarff(io.StringIO(text))
    table, labels = read(save(text, "rows.arff"))
    assert table["mass"] == [None if mass != mass else mass for mass in reference["mass"]]
    assert table["city"] == [city.decode() for city in reference["city"]]
    assert labels == [kind.decode() for kind in reference["kind"]]
    with pytest.raises(InvalidInput, match="line 12: this is not a row of 3 ARFF"):
        read(save(ARFF + "1,Oslo\n"))


def test_a_repeated_name_is_numbered_as_pandas_numbers_it(save):
    path = save("h,h,kind\n1,2,a\n")
    assert read(path)[0] == ask(path, {"h": "number", "h.1": "number"}) == {"h": [1], "h.1": [2]}
    with pytest.raises(InvalidInput, match="2 columns named 'h'"):
        ask(path, {"h": "number"})


def test_a_backslash_may_escape_a_quote(save):
    path = save('"say" "kind"\n"1" "a \\"b\\" c" "a"\n"2" "d" "b"\n')
    assert read(path)[0] == {"say": ['a "b" c', "d"]}


def test_an_ambiguous_column_follows_the_others(save):
    assert read(save("h;w;kind\n1,250;0,5;a\n"))[0] == {"h": [1.25], "w": [0.5]}
    assert read(save('h,w,kind\n"1,250",0.5,a\n'))[0] == {"h": [1250], "w": [0.5]}
    table, _ = read(save("from,to,kind\n01/02/2024,13/02/2024,a\n"))
    assert table["to"][0] - table["from"][0] == 12 * 86400


@pytest.mark.parametrize("between", [0, 1, 5])
@pytest.mark.parametrize("order", ["n say", "say n"])
def test_stray_quotes_swallow_no_rows(save, between, order):
    says = ["plain", '"so I said', *["more"] * between, 'a screen of 15"', "last"]
    rows = [{"n": "n", "say": "say"}, *({"n": str(n), "say": say} for n, say in enumerate(says))]
    tsv = "".join("\t".join(row[key] for key in order.split()) + "\n" for row in rows)
    columns = {"n": "number", "say": "text"}
    assert ask(save(tsv), columns)["say"] == says
    with pytest.raises(InvalidInput, match=r"line 3: a quote opens here.*--no-quotes"):
        ask(path := save(tsv.replace("\t", ",")), columns)
    assert ask(path, columns, quotes=False)["say"] == says
    assert len(ask(path, columns, quotes=True)["say"]) == 3


@pytest.mark.parametrize("say", ["a\n\tindented", "list:\n\tone\n\ttwo\n\tthree", "a\nname\tvalue"])
@pytest.mark.parametrize("kinds", ["1 2 3 4 5", "ham spam ham ham spam"])
def test_a_quoted_tsv_cell_may_hold_a_line_break_and_then_a_tab(save, say, kinds):
    says, buffer = ["w", "x", say, "y", "z"], io.StringIO()
    rows = zip(kinds.split(), says, strict=True)
    csv.writer(buffer, delimiter="\t").writerows([("kind", "say"), *rows])
    assert ask(save(buffer.getvalue()), {"kind": "category", "say": "text"})["say"] == says


@pytest.mark.parametrize("kinds", ["ham spam", "new new", "ham new ham"])
def test_stray_quotes_in_a_tsv_of_words_swallow_no_rows(save, kinds):
    says = ["plain"] * 4 + ['"so I said', *["more"] * (kinds.count(" ") - 1), 'the end"']
    rows = zip(["ham", "spam"] * 2 + kinds.split(), says, strict=True)
    path = save("\n".join(map("\t".join, [("kind", "say"), *rows])))
    assert ask(path, {"kind": "category", "say": "text"})["say"] == says


def test_one_column_keeps_its_line_breaks_but_not_between_stray_quotes(save):
    assert ask(save('say\n"one\ntwo"\n""\n'), {"say": "text"}) == {"say": ["one\ntwo", None]}
    with pytest.raises(InvalidInput, match="line 2: a quote opens here and closes on line 4"):
        ask(save('say\n"one\ntwo\nof 15"\n'), {"say": "text"})


@pytest.mark.parametrize("text", ['"one\ntwo\nthe end"\nlast', '"one\ntwo"\na "so" b'])
def test_one_column_from_a_writer_that_does_not_quote_loses_no_row(save, text):
    with pytest.raises(InvalidInput, match="line 2: a quote opens here"):
        ask(path := save(f"say\n{text}\n"), {"say": "text"})
    assert ask(path, {"say": "text"}, quotes=False)["say"] == text.split("\n")
    written = save('say\n"one\ntwo\nthe end"\n"a, b"\n')
    assert ask(written, {"say": "text"})["say"] == ["one\ntwo\nthe end", "a, b"]


def test_bare_separators_that_end_a_file_are_rows_if_every_column_has_gaps(save):
    columns = {"h": "number", "w": "number"}
    assert ask(save("h,w\n1,\n,2\n,\n,\n\n"), columns)["h"] == [1, None, None, None]
    assert ask(save("h,w\n1,\n3,2\n,\n,\n\n"), columns)["h"] == [1, 3]
    with pytest.raises(InvalidInput, match="line 3: 'Total' begins a row of totals"):
        ask(save("id,h,w\na,1,2\nTotal,1,2\n,,\n,,\n"), columns)


def test_the_repeated_row_numbers_of_joined_frames_are_left_out(save):
    assert list(read(save(",h,kind\n0,5,a\n1,6,a\n1,7,b\n"))[0]) == ["h"]


@pytest.mark.parametrize("first", ["red,,", ",,", "NA,NA,NA", ",,1"])
@pytest.mark.parametrize("header", [False, None])
def test_a_first_row_that_is_mostly_gaps_is_no_title(save, first, header):
    path = save(f"{first}\nred,1,2\nblue,3,4\n")
    table = ask(path, {"colour": "category", "h": "number", "w": "number"}, header=header)
    assert table["h"] == [None, 1, 3]


def test_rows_above_the_header_are_not_skipped_as_titles(save):
    with pytest.raises(InvalidInput, match="line 1 looks like a row of the table"):
        ask(save("1,2\n3,4\nh,w\n5,6\n"), {"h": "number", "w": "number"})
    with pytest.raises(InvalidInput, match="line 1 looks like a row of the table"):
        ask(save("hello\nsay\nbye\n"), {"say": "text"})


def test_the_separator_of_generated_tables_is_found(save):
    draw = random.Random(0)
    cells = [
        lambda: f"{draw.uniform(0, 99):.2f}",
        lambda: f"{draw.uniform(0, 99):.2f}".replace(".", ","),
        lambda: f"Smith, {draw.choice('ABC')}",
        lambda: "|".join(draw.choices(["war", "drama"], k=2)),
        lambda: " ".join(draw.choices(["well,", "no;", "yes", '"so"'], k=4)),
        lambda: draw.choice(["", "two\nlines"]),
    ]
    for _ in range(150):
        makers, buffer = draw.choices(cells, k=draw.randint(1, 4)), io.StringIO()
        names = [f"c{at}{draw.choice(['', ', kg'])}" for at in range(len(makers))]
        rows = [[*(make() for make in makers), "ab"[row % 2]] for row in range(8)]
        csv.writer(buffer, delimiter=draw.choice(",;\t|")).writerows([[*names, "kind"], *rows])
        table, labels = read(save(buffer.getvalue()))
        assert (list(table), labels) == (names, ["a", "b"] * 4)


def test_formulas_that_were_never_calculated_are_refused_only_where_used(save, tmp_path):
    with xlsxwriter.Workbook(zeros := tmp_path / "zeros.xlsx") as workbook:
        sheet = workbook.add_worksheet("data")
        sheet.write_row(0, 0, ["h", "twice"])
        sheet.write_row(1, 0, [1, "=A2*2"])
    for path in (zeros, save({"data": [["h", "twice"], [1, "=A2*2"]]})):
        assert ask(path, {"h": "number"}) == {"h": [1]}
        with pytest.raises(InvalidInput, match="row 2, column 'twice': this formula has no stored"):
            ask(path, {"twice": "number"})
    with xlsxwriter.Workbook(stored := tmp_path / "stored.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write(0, 0, "twice")
        sheet.write_formula(1, 0, "=1*2", value=2)
    assert ask(stored, {"twice": "number"}) == {"twice": [2]}


def test_an_empty_cell_of_a_sheet_of_one_column_is_a_row(save):
    assert ask(save({"data": [["h"], [1], [None], [3]]}), {"h": "number"}) == {"h": [1, None, 3]}


def test_a_null_object_is_a_gap_in_each_of_its_columns(save):
    path = save('{"size": {"h": 1}}\n{"size": null}\n', "rows.jsonl")
    assert ask(path, {"size.h": "number"}) == {"size.h": [1, None]}
    assert ask(path, {"size": "category"}) == {"size": ['{"h": 1}', None]}
    path = save('{"size": {"h": 1}}\n{"x": 1}\n{"size": null}\n', "rows.jsonl")
    with pytest.raises(InvalidInput, match=r"line 2, column 'size\.h': the record lacks this key"):
        ask(path, {"size.h": "number"})


def test_a_json_object_of_columns_is_not_taken_for_one_row(save):
    path = save('{"say": {"0": "yes", "1": "no"}}', "rows.json")
    with pytest.raises(InvalidInput, match='orient="records"'):
        read_queries(path, FileOptions(), Expectations({"say": "text"}, 1))


def test_a_tab_among_columns_that_are_aligned_with_spaces_is_more_space(save):
    path = save('18.0   8   307.0\t"ford torino"\n15.0   4    97.5\t"fiat 128"\n', "cars.data")
    table, labels = read(path, target="2")
    assert (table["column_3"], labels) == ([307, 97.5], [8, 4])
