"""Reading options of sbatch, in any of their spellings, as names and values."""

import shlex
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

_SHORT = {
    "A": "account",
    "C": "constraint",
    "c": "cpus-per-task",
    "G": "gpus",
    "J": "job-name",
    "L": "licenses",
    "M": "clusters",
    "N": "nodes",
    "n": "ntasks",
    "o": "output",
    "p": "partition",
    "q": "qos",
    "t": "time",
    "w": "nodelist",
    "x": "exclude",
}


class Directive(NamedTuple):
    flag: str  # with its dashes; the long one, where tuiplan knows it
    value: str | None = None


def parse(lines: Iterable[str]) -> list[Directive]:
    """A line may hold several options, and start with #SBATCH."""
    return [directive for line in lines for directive in _of_line(line)]


@lru_cache(maxsize=1024)
def _of_line(line: str) -> tuple[Directive, ...]:
    try:
        words = shlex.split(line.strip().removeprefix("#SBATCH"), comments=True)
    except ValueError:  # an open quote, of which sbatch will complain in its own words
        words = line.split()
    found: list[Directive] = []
    for word in words:
        if word.startswith("--"):
            flag, equals, value = word.partition("=")
            found.append(Directive(flag, value if equals else None))
        elif word.startswith("-") and len(word) > 1:
            flag = f"--{_SHORT[word[1]]}" if word[1] in _SHORT else word[:2]
            found.append(Directive(flag, word[2:] or None))
        elif found and found[-1].value is None:
            found[-1] = Directive(found[-1].flag, word)
        else:
            found.append(Directive(word))
    return tuple(found)


def values_of(lines: Iterable[str], flag: str) -> list[str]:
    return [each.value for each in parse(lines) if each.flag == flag and each.value]


def value_of(lines: Iterable[str], flag: str) -> str | None:
    """The last one counts, as it does for sbatch."""
    return next(reversed(values_of(lines, flag)), None)
