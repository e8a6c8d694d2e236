"""Reads dates as people and spreadsheets spell them. dateutil does so, but may not guess."""

import re
import time
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta, timezone, tzinfo

from tuiplan.model.errors import InputError
from tuiplan.model.units import parse_duration

_MONTH = re.compile("jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)
_NUMERIC = re.compile(r"(?<![\d:])(\d{1,4})([-/.]) ?(\d{1,2})[-/.] ?(\d{1,4})")
_END_OF_DAY = re.compile(r"(?<![\d:])24:00(?!:(?!00))")
_BEFORE_AN_OFFSET = re.compile(r"(UTC|GMT)(?=[+-]\d)")
_HALF_OF_DAY = re.compile(r"(?<![A-Z])([AP])\. ?M\b\.?")


def moment_reader(
    column: Iterable[str], zone: tzinfo | None = UTC, fold: int = 0
) -> Callable[[str], float]:
    """Return a reader for a column, whose cells together show if the day or month is first.

    `zone` is for times that name none; None is this machine's. With a `fold` of 1, a time in
    the hour that is repeated when the clocks go back is taken as the later.
    """
    orders = set()
    for cell in column:
        if (match := _NUMERIC.search(cell)) and len(match[1]) <= 2:
            if match[2] == "." or int(match[1]) > 12:
                orders.add("day")
            elif int(match[3]) > 12:
                orders.add("month")
    day_first = None if len(orders) != 1 else orders == {"day"}
    return lambda text: parse_moment(text, zone, day_first, fold)


def parse_moment(
    text: str, zone: tzinfo | None = None, day_first: bool | None = None, fold: int = 0
) -> float:
    spelt = text.strip()
    try:
        if re.fullmatch(r"[0-9]{9,13}(\.[0-9]{1,9})?", spelt):
            return float(spelt) / (1000 if float(spelt) > 1e11 else 1)
        try:
            at = datetime.fromisoformat(spelt)
        except ValueError:
            at = _spelt_otherwise(spelt[:100].upper(), day_first)
        if not 1970 <= at.year <= 2500:
            raise ValueError(at.year)
        return (at if at.tzinfo else at.replace(tzinfo=zone, fold=fold)).timestamp()
    except InputError:
        raise
    except (ValueError, ArithmeticError) as error:
        raise InputError(
            f"{text[:60]!r} is not a date: write 2026-01-31 or 2026-01-31 14:00"
        ) from error


def _spelt_otherwise(text: str, day_first: bool | None) -> datetime:
    from dateutil import parser  # slow to import, and most dates are ISO 8601

    is_day_first = _is_day_first(text, day_first)
    text = _BEFORE_AN_OFFSET.sub("", text)  # dateutil would take GMT+2 for two hours behind
    text = _HALF_OF_DAY.sub(r"\1M", text)  # and the M of P.M. for a zone
    text, days = _END_OF_DAY.subn("00:00", text)

    def read(default: datetime) -> datetime:
        return parser.parse(text, default=default, dayfirst=is_day_first, tzinfos=_zone)

    at = read(datetime(1, 1, 1))
    if 1 in (at.month, at.day) and at != read(datetime(1, 3, 3)):
        raise ValueError("the day or the month is missing")
    return at + timedelta(days=days)


def _is_day_first(text: str, day_first: bool | None) -> bool:
    """Return whether a day comes before its month. `day_first` is what the column has shown."""
    if _MONTH.search(text):
        return True
    if not (match := _NUMERIC.search(text)):
        raise ValueError("it has neither a month's name nor three numbers")
    if len(match[1]) > 2:  # the year, and then always the month
        return False
    if day_first is not None:
        return day_first
    first, second = int(match[1]), int(match[3])
    if match[2] != "." and first != second and max(first, second) <= 12:
        raise InputError(
            f"{match[0]!r} could have the day or the month first: write it as YYYY-MM-DD"
        )
    return match[2] == "." or first > 12


def _zone(name: str | None, offset: int | None) -> tzinfo | None:
    """Return the zone of a time. A name may mean several, so only UTC and ours are known."""
    if name in (None, "UTC", "GMT"):
        return None if offset is None else timezone(timedelta(seconds=offset))
    if name in time.tzname and offset is None:
        behind = time.timezone if name == time.tzname[0] else time.altzone
        return timezone(timedelta(seconds=-behind))
    raise InputError(f"the time zone {name} is not known: write its offset, as in 14:00-05:00")


def parse_since(text: str, now: float) -> float:
    """Read a date, or a duration back from now such as `30d`."""
    if re.fullmatch(r"(\d+(\.\d+)? ?[a-zA-Z]{1,7} ?)+", text.strip()) and not _MONTH.search(text):
        return now - parse_duration(text)
    if re.fullmatch(r"\d{4}(-\d\d)?", text):  # a year or a month stands for its first day
        text += "-01" if "-" in text else "-01-01"
    return parse_moment(text, UTC)
