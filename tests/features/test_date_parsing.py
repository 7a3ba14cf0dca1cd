"""Each usual spelling of a time is read as its ISO form is, or else the caller is told why not."""

import math
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from separatrix_server.errors import InvalidInput
from separatrix_server.features.parsing import Spelling, Unreadable, read_cell
from tests.features.frames import fit, read, table, types

SPELLINGS = {
    "2024-03-31T00:00Z": [
        *("2024-03-31", "31.03.2024", "3/31/2024", "31/3/24", "2024/3/31", "31. 3. 2024"),
        *("2024年3月31日", "2024년 3월 31일", "2024. 3. 31.", "2024-Mar-31", "31MAR2024"),
        *("31 Mar 2024", "31-Mar-24", "31/Mar/2024", "31 March, 2024", "31st of March 2024"),
        *("March 31, 2024", "March 31st, 2024", "Mar-31-2024", "Sunday, March 31, 2024"),
        *("3/31/2024 12:00 AM", "2024-03-31T00:00:00.000Z", "2024-03-31 02:00+02:00"),
        *("30.03.2024 19:00:00 -0500", "Sun, 31 Mar 2024 00:00:00 GMT", "3/31/2024 12 AM"),
    ],
    "2024-03-31T14:30Z": [
        "3/31/2024, 2:30\u202fp.m.",
        "March 31, 2024 at 2:30 PM",
        "3/31/2024 8pm UTC+5:30",
        "2024-03-31 10:30 EDT",
        "2024-03-31T16:30+02:00[Europe/Paris]",  # Java
        "2024-03-31 16:30:00 +0200 CEST",  # Go
        "Sun Mar 31 2024 16:30:00 GMT+0200 (Central European Summer Time)",  # JavaScript
        "31/Mar/2024:14:30:00 +0000",  # Apache
        "[31/Mar/2024:07:30:00 -0700]",
        "31MAR24:14:30:00",  # SAS
        "Sun Mar 31 14:30:00 2024",  # ctime
        "Sun Mar 31 16:30:00 CEST 2024",  # date
        "Sun Mar 31 16:30:00 +0200 2024",
        "Sun Mar 31 16:30:00 2024 +0200",  # git
        "Sun 31 Mar 14:30:00 UTC 2024",
        "20240331T143000Z",
        "20240331-14:30:00",  # FIX
        "2024-03-31_14-30-00",
        "2024:03:31 14:30:00",  # Exif
    ],
    "2024-03-31T14:30:05.25Z": [
        "2024-03-31 14:30:05,250",  # Python's logging
        "2024-03-31 14:30:05.25+00",  # PostgreSQL
        "2024-03-31 15:30:05.2500000 +01:00",  # SQL Server
        "Mar 31 2024  2:30:05:250PM",
        "31-MAR-24 03.30.05.250000 PM +01:00",  # Oracle
        "2024-03-31-14.30.05.250000",  # Db2
        "Mar 31, 2024 @ 14:30:05.250",  # Kibana
        "[Sun Mar 31 14:30:05.250000 2024]",
    ],
}


@pytest.mark.parametrize(("iso", "text"), [(iso, t) for iso in SPELLINGS for t in SPELLINGS[iso]])
def test_every_spelling_of_a_time_is_a_date_and_the_same_number(iso, text):
    assert read([text], "date") == [datetime.fromisoformat(iso).timestamp()]
    assert types(fit(table(at=[text]))[0]) == {"at": "date"}


@pytest.mark.parametrize("text", ["20240331", "20240331000000"])
def test_bare_digits_are_a_date_only_in_a_column_of_dates(text):
    assert read([text], "date") == read(["2024-03-31"], "date")
    assert types(fit(table(at=[text]))[0]) == {"at": "number"}


def test_one_plain_date_settles_the_order_of_its_column():
    assert read(["1/4/2024", "31/3/2024"], "date")[:1] == read(["2024-04-01"], "date")
    for clock in ", 9:00 PM", " 9 PM", " 21.00.00":
        found = read(["4/1/2024", f"3/31/2024{clock}"], "date")
        assert found == read(["2024-04-01", "2024-03-31 21:00"], "date")
    with pytest.raises(Unreadable, match="ambiguous"):
        read(["4/1/2024", "3/31/2024", "31/3/2024"], "date")


@pytest.mark.parametrize("text", ["2023-02-29", "31/31/2024", "5 Foo 2024", "2024-03-31 25:00"])
def test_a_day_that_does_not_exist_is_refused(text):
    with pytest.raises(Unreadable, match="is not a date"):
        read([text], "date")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("2024-03-31 14:30:00 IST", "time zone's offset"),
        ("Sun Mar 31 14:30:00 CST 2024", "time zone's offset"),
        ("2024-03-31 14:30:00 America/New_York", "time zone's offset"),
        ("31-03-24", "year first or last"),
        ("Mar 31 14:30:00", "lacks its year"),
        ("Mar-24", "lacks its year or its day"),
    ],
)
def test_the_cause_is_named_where_a_cell_does_not_say_which_time_it_is(text, cause):
    rows = table(at=[None, text], size=[1.0, 2.0])
    with pytest.raises(InvalidInput, match=f"row 1, column 'at'.*{cause}"):
        fit(rows, columns={"at": "date"})
    (note,) = fit(rows)[2]
    assert note.startswith("Column 'at' is not read as dates") and cause in note


@given(st.datetimes(), st.sampled_from(["minutes", "seconds", "milliseconds"]), st.booleans())
def test_a_column_of_dates_reads_as_its_cells_do(moment, precision, zulu):
    text = moment.isoformat(timespec=precision) + "Z" * zulu
    gap, seconds = read(["", text], "date")
    assert math.isnan(gap) and seconds == read_cell(text, "date", Spelling())
