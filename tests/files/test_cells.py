from datetime import UTC, datetime

import pytest

MORNING = datetime(2024, 3, 15, 9, 30, tzinfo=UTC)
MIDNIGHT = datetime(2024, 3, 15, tzinfo=UTC)


def table(column, *cells):
    return f"topic\ttext\t{column}\n" + "".join(f"t\tx\t{cell}\n" for cell in cells)


@pytest.mark.parametrize(
    ("column", "cell", "value"),
    [
        *(("confidence", cell, 0.7) for cell in ["0.7", "0,7", ".7", "70 %", "7E-1", "０．７"]),
        ("confidence", "n/a", None),
        ("valid_for", "3\xa0600", 3600),
        ("value", "007", "007"),
        *(("tags", cell, ["a", "b"]) for cell in ["a, b", "a;b;", '["a", "b"]', "['a', 'b']"]),
        ("data", "plain", {"data": "plain"}),
    ],
)
def test_a_cell_becomes_a_value(items, column, cell, value):
    assert items(table(column, cell))[0].get(column) == value


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-15T09:30:00Z",
        "2024-03-15 09:30",
        "2024-03-15 11:30:00+02:00",
        "2024-03-15 11:30 GMT+2",
        "2024-03-15 09.30",
        "2024/3/15 10:30 CET",
        "15.03.2024, 09:30",
        "3/15/24 9:30 AM",
        "March 15, 2024 at 9:30am",
        "Fri, 15 Mar 2024 09:30:00 GMT",
        "Fri Mar 15 2024 10:30:00 GMT+0100 (Central European Standard Time)",
        "20240315T093000Z",
        "20240315093000",
        "1710495000",
        "1710495000000",
        "45366.3958333",
    ],
)
def test_spellings_of_one_time(items, cell):
    assert items(table("Observed At", cell))[0]["observed_at"] == MORNING


@pytest.mark.parametrize(
    "cell", ["2024-03-15", "2024-03-15+00:00", "20240315", "15-Mar-24", "2024年3月15日"]
)
def test_a_date_alone_is_midnight(items, cell):
    assert items(table("observed_at", cell))[0]["observed_at"] == MIDNIGHT


@pytest.mark.parametrize(
    ("last", "options", "month"),
    [("13/02/2024", {}, 2), ("02/13/2024", {}, 1), ("", {"dates": "day-first"}, 2)],
)
def test_the_whole_column_settles_day_and_month(items, last, options, month):
    assert (
        items(table("observed_at", "01/02/2024", last), **options)[0]["observed_at"].month == month
    )


@pytest.mark.parametrize(
    ("column", "cells", "expected"),
    [
        ("observed_at", ["01/02/2024", "03/04/2024"], "--dates day-first"),
        ("observed_at", ["13/02/2024", "02/13/2024"], "on line 2 is day-first"),
        ("observed_at", ["March 2024"], "lacks a year, a month or a day"),
        ("observed_at", ["2024-03-15 09:30 IST"], "unclear zone IST"),
        *(
            ("observed_at", [cell], "is not a date")
            for cell in ["2024-02-30", "09:30", "1/2-2024", "2024", "soon"]
        ),
        ("confidence", ["0.5", "high"], "Line 3: 'high' in column 'confidence' is not a number"),
        ("confidence", ["\x1b[2J"], r"'\x1b[2J'"),
        ("valid_for", ["3,600"], "thousands or a fraction"),
        ("data", ["{oops"], "not a usable JSON object"),
    ],
)
def test_an_unclear_cell_is_refused(refusal, column, cells, expected):
    assert expected in refusal(table(column, *cells))
