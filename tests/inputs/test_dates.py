"""Dates are read as people mean them, or are refused."""

import time
from datetime import UTC, datetime

import pytest

from tuiplan.inputs.text.dates import moment_reader, parse_moment, parse_since
from tuiplan.model.errors import InputError


def in_utc(at):
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M}"


@pytest.fixture
def in_berlin(monkeypatch):
    monkeypatch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize(
    "text",
    [
        "1 Mar 2026 2:00 p.m.",
        "1 Mar 2026 2:00 P.M.",
        "March 1st, 2026 at 2pm",
        "Sun, 01 Mar 2026 14:00:00 GMT",
        "01-MAR-26 14:00",
        "1.3.2026 14:00",
        "1. 3. 2026 14:00",
        "2026/03/01 14:00 utc",
        "2026/03/01 09:00 -05:00",
        "2026-03-01 16:00 GMT+2",
        "2026-03-01 16:00 UTC+02:00",
    ],
)
def test_each_spelling_means_the_same_moment(text):
    assert in_utc(parse_since(text, 0)) == "2026-03-01 14:00"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 Mar 2026 14:00 EST", "the time zone EST is not known"),
        ("2026-03-01 14:00 PST", "the time zone PST is not known"),
        ("1 Mar 2026 14:00 Europe/Paris", "not a date"),
        ("1 Mar 2026 14:00 or so", "not a date"),
        ("01/03/2026", "the day or the month first"),
        ("1 3 2026", "not a date"),
        ("1 March", "not a date"),
        ("March 2026", "not a date"),
        ("14:00", "not a date"),
    ],
)
def test_what_would_need_a_guess_is_refused(in_berlin, text, cause):
    with pytest.raises(InputError, match=cause):
        parse_moment(text, UTC)


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("Sun Mar  1 15:00:00 CET 2026", "2026-03-01 14:00"),
        ("Wed Jul  1 16:00:00 CEST 2026", "2026-07-01 14:00"),
    ],
)
def test_this_machines_own_zone_is_known(in_berlin, text, meant):
    assert in_utc(parse_since(text, 0)) == meant


def test_24_o_clock_is_the_end_of_the_day():
    assert in_utc(parse_moment("28.02.2026 24:00", UTC)) == "2026-03-01 00:00"


@pytest.mark.parametrize(
    ("other", "meant"), [("13/03/2026", "2026-03-01 00:00"), ("03/13/2026", "2026-01-03 00:00")]
)
def test_a_column_shows_whether_its_days_come_first(other, meant):
    assert in_utc(moment_reader([other, "01/03/2026"])("01/03/2026")) == meant


def test_a_year_that_comes_first_is_followed_by_its_month_in_any_column():
    assert in_utc(moment_reader(["13/03/2026"])("2026/03/01")) == "2026-03-01 00:00"
