import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from separatrix.names import normal_name
from separatrix_server.features.parsing import (
    Spelling,
    Unreadable,
    guess_kind,
    read_cell,
    read_cells,
)
from tests.features.frames import read


@pytest.mark.parametrize(
    ("one", "other"),
    [(" Age ", "AGE"), ("New  York", "new\xa0york"), ("Café", "CAFE\u0301"), ("Ａ１", "a1")],
)
def test_case_spaces_and_encoding_do_not_tell_names_apart(one, other):
    assert normal_name(one) == normal_name(other)


def test_a_superscript_is_not_a_digit():
    assert normal_name("x²") != normal_name("x2")


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["0,125", "2,5"], [0.125, 2.5]),
        (["1,250", "2,5"], [1.25, 2.5]),
        (["1,250", "2.5"], [1250, 2.5]),
        (["1.250", "2,5"], [1250, 2.5]),
        (["1.250"], [1.25]),
        (["1,250,000", "1 250", " −3e2 ", ".5"], [1_250_000, 1250, -300, 0.5]),
    ],
)
def test_a_column_shows_its_own_decimal_mark(texts, values):
    assert read(texts, "number") == values


@pytest.mark.parametrize(
    ("text", "kind", "setting"), [("1,250", "number", "decimal"), ("1/2/2024", "date", "day_first")]
)
def test_an_ambiguous_cell_names_the_setting_that_settles_it(text, kind, setting):
    with pytest.raises(Unreadable, match="ambiguous") as caught:
        read(["NA", text], kind)
    assert (caught.value.setting, caught.value.index) == (setting, 1)


@pytest.mark.parametrize("text", ["12kg", "inf", "1e999", "1_000", "1,2,3", "0x10", "+", "1e"])
def test_what_is_not_a_finite_number_is_refused(text):
    with pytest.raises(Unreadable, match="is not a number"):
        read(["1", text], "number")


def test_placeholders_are_missing_numbers():
    assert all(map(math.isnan, read(["NA", "n/a", " ? ", ""], "number")))


@pytest.mark.parametrize(
    ("counts", "kind"),
    [
        ({"1": 100, "2": 100, "12kg": 1}, "number"),
        ({**{str(age): 2 for age in range(50)}, "unknown": 40}, "number"),
        ({"1": 1, "NA": 5}, "number"),
        ({"1": 50, "2": 30, "3+": 20}, "string"),
        ({"9": 3000, "10": 3000, "11": 3000, "12": 3000, "other": 20}, "string"),
        ({**{str(age): 100 for age in range(50)}, "old": 20}, "number"),
        ({"004": 1, "x4": 1}, "string"),
        ({"10001": 500, "02134": 1}, "string"),
        ({"NA": 3, "EU": 3}, "string"),
        ({"yes": 3, "no": 3}, "string"),
        ({"TRUE": 3, "false": 3, "": 1}, "boolean"),
        ({"2024-03-31": 9, "soon": 1}, "date"),
        ({"1.2.10": 3, "1.3.11": 3}, "string"),
    ],
)
def test_strays_do_not_change_the_kind_of_a_column(counts, kind):
    assert guess_kind(list(counts), np.array(list(counts.values()))) == kind


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_a_printed_float_reads_back_exactly(value):
    assert read_cell(repr(value), "number", Spelling()) == value
    assert read_cell(repr(value).replace(".", ","), "number", Spelling(decimal=",")) == value


@given(st.text("0123456789.eE+-", max_size=6))
def test_a_column_reads_as_its_cells_do(text):
    def outcome(reader):
        try:
            return repr(float(reader()))
        except Unreadable as error:
            return str(error)

    alone = outcome(lambda: read_cell(text, "number", Spelling()))
    assert outcome(lambda: read_cells([text], "number", Spelling())[0]) == alone
