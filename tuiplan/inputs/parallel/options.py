"""The options that `tuiplan parallel` shares with GNU parallel."""

import math
import re
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from tuiplan.getopt.scanner import Grammar, Option, by_name, names, pairs
from tuiplan.inputs.text import values
from tuiplan.model.errors import InputError, located
from tuiplan.model.units import parse_duration

_T = TypeVar("_T")

GRAMMAR = Grammar(
    valued=names("arg-file colsep halt header joblog jobs replace retries tagstring timeout"),
    # The last three ask for what is so in any case.
    flags=names("dry-run keep-order link no-run-if-empty null quote tag group no-notice will-cite"),
    short=pairs(
        "a=arg-file C=colsep j=jobs P=jobs I=replace k=keep-order r=no-run-if-empty 0=null q=quote"
    ),
    aliases=pairs(
        """col-sep=colsep dryrun=dry-run halt-on-error=halt keeporder=keep-order max-procs=jobs
        tag-string=tagstring xapply=link"""
    ),
    ends_at_a_word=True,
)
_OLD_HALTS = {"0": "never", "1": "soon,fail=1", "2": "now,fail=1"}
_MOST_COUNTED = 101  # failures, in the exit status


class Halt(NamedTuple):
    at_once: bool  # running tasks are cancelled too
    on: str  # fail, success or done
    amount: float
    is_percentage: bool

    def counts(self, succeeded: bool) -> bool:
        return self.on == "done" or succeeded == (self.on == "success")

    def is_reached(self, counted: int, total: int) -> bool:
        return counted >= (
            math.ceil(total * self.amount / 100) if self.is_percentage else self.amount
        )

    def status(self, last: int, failed: int, total: int) -> int:
        """Return the exit status. `last` is that of the task that brought the halt."""
        if self.on == "success":
            return 0
        if self.is_percentage:
            return math.ceil(100 * failed / total)
        return last if self.amount == 1 else usual_status(failed)


def usual_status(failed: int) -> int:
    return min(failed, _MOST_COUNTED)


class ParallelOptions:
    def __init__(self, options: list[Option]) -> None:
        self.given = given = by_name(options)
        self.files = [option.value or "" for option in options if option.name == "arg-file"]
        self.jobs, self.halt = self._read("jobs", _jobs), self._read("halt", _halt)
        self.never_halts = "halt" in given and not self.halt
        if given.get("header", ":") != ":":
            raise InputError("--header: only `--header :` is supported")
        # GNU parallel counts the first try among the retries.
        tries, seconds = self._read("retries", values.whole()), self._read("timeout", _timeout)
        self.fields = {"retries": tries and tries - 1, "timeout": seconds and f"{seconds:f}s"}

    def _read(self, name: str, convert: Callable[[str], _T]) -> _T | None:
        with located(f"--{name}"):
            return convert(self.given[name]) if name in self.given else None


def _jobs(text: str) -> int | None:
    if text in ("+0", "100%"):  # one for each core, of however many there are
        return None
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise InputError(f"{values.shown(text)} is not supported: give a number, over all nodes")
    return int(text) or None


def _timeout(text: str) -> float | None:
    if text.endswith("%"):
        raise InputError("a percentage is not supported: give seconds")
    return parse_duration(f"{text}s" if text[-1:].isdigit() else text)


def _halt(text: str) -> Halt | None:
    if (text := _OLD_HALTS.get(text, text)) == "never":
        return None
    match = re.fullmatch(r"(now|soon),(fail|success|done)=([0-9]{1,9}(?:\.[0-9]+)?)(%?)", text)
    if not match or not float(match[3]):
        raise InputError(f"{values.shown(text)} is not like now,fail=1 or soon,fail=20% or never")
    return Halt(match[1] == "now", match[2], float(match[3]), bool(match[4]))
