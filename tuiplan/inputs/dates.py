"""Dates and times as people and spreadsheets spell them."""

import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta, timezone, tzinfo

from tuiplan.model.errors import InputError
from tuiplan.model.units import parse_duration

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_TIME = re.compile(
    r"[t ,]*(\d{1,2}):(\d\d)(?::(\d\d(?:[.,]\d{1,9})?))? ?([ap]m)?"
    r" ?(z|utc|gmt|[+-]\d\d(?::?\d\d)?(?!\d))?"
)
_NUMERIC = re.compile(r"(\d{1,4})([-/.]) ?(\d{1,2})[-/.] ?(\d{1,4})")


def moment_reader(
    column: Iterable[str], zone: tzinfo | None = UTC, fold: int = 0
) -> Callable[[str], float]:
    """A reader for a column's cells. Whether the day or the month comes first is told from all.

    `zone` is for times that name none; None is this machine's. With a `fold` of 1, a time in
    the hour that is repeated when the clocks go back is taken as the later.
    """
    orders = set()
    for cell in column:
        if (match := _NUMERIC.match(cell.strip())) and len(match[1]) <= 2:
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
            at = _spelt_otherwise(spelt[:100].lower(), day_first)
        if not 1970 <= at.year <= 2500:
            raise ValueError(at.year)
        return (at if at.tzinfo else at.replace(tzinfo=zone, fold=fold)).timestamp()
    except InputError:
        raise
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"{text[:60]!r} is not a date: write 2026-01-31 or 2026-01-31 14:00"
        ) from error


def _spelt_otherwise(text: str, day_first: bool | None) -> datetime:
    clock = _TIME.search(text)
    date = (text[: clock.start()] + " " + text[clock.end() :] if clock else text).strip(" ,")
    year, month, day = _date(date, day_first)
    at = datetime(year + 2000 * (year < 100), month, day)
    if not clock:
        return at
    hour = int(clock[1]) % 12 + 12 * (clock[4] == "pm") if clock[4] else int(clock[1])
    if hour > 24 or int(clock[2]) > 59:
        raise ValueError(clock[0])
    at += timedelta(
        hours=hour, minutes=int(clock[2]), seconds=float((clock[3] or "0").replace(",", "."))
    )
    if not clock[5]:
        return at
    digits = re.sub(r"\D", "", clock[5]).ljust(4, "0")
    offset = timedelta(hours=int(digits[:2]), minutes=int(digits[2:]))
    return at.replace(tzinfo=timezone(-offset if clock[5][0] == "-" else offset))


def _date(text: str, day_first: bool | None) -> tuple[int, int, int]:
    if match := _NUMERIC.fullmatch(text):
        first, second, third = int(match[1]), int(match[3]), int(match[4])
        if len(match[1]) == 4:
            return first, second, third
        if day_first is None and match[2] != "." and first != second and max(first, second) <= 12:
            raise InputError(
                f"{text!r} could have the day or the month first: write it as YYYY-MM-DD"
            )
        if day_first is None:
            day_first = match[2] == "." or first > 12
        return (third, second, first) if day_first else (third, first, second)
    (month,) = [
        at + 1
        for word in re.findall("[a-z]+", text)
        for at, name in enumerate(_MONTHS)
        if word[:3] == name
    ]
    first, second = map(int, re.findall(r"\d+", text))
    return (first, month, second) if first > 31 else (second, month, first)


def parse_since(text: str, now: float) -> float:
    """A date, or a duration back from now such as `30d`."""
    if re.fullmatch(r"(\d+(\.\d+)? ?[a-zA-Z]{1,7} ?)+", text.strip()) and not re.search(
        "|".join(_MONTHS), text.lower()
    ):
        return now - parse_duration(text)
    padding = (
        {4: "-01-01", 7: "-01"}.get(len(text), "") if re.fullmatch(r"\d{4}(-\d\d)?", text) else ""
    )
    return parse_moment(text + padding, UTC)
