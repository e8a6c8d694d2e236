"""Slurm's compressed lists of hosts, counts and indices."""

import re
from collections.abc import Iterator

MAX_ITEMS = 1_000_000  # so that a mistyped range cannot fill the memory
_LONGEST_NAME = 255  # that DNS allows

_HOST = re.compile(r"(?:[^,\s\[\]]|\[[^\[\]]*\])+")
_RANGE = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18})(?::([1-9][0-9]{0,8}))?)?")
_REPEAT = re.compile(r"([0-9]{1,9})(?:\(x([0-9]{1,9})\))?")


def ranges(text: str) -> Iterator[tuple[range, int]]:
    """Yield each part of `1,03-07,9-15:3`, with the width that its numbers are padded to."""
    for part in text.split(","):
        match = _RANGE.fullmatch(part.strip())
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise ValueError(f"{part[:40]!r} is not a number or a rising range")
        last = int(match[2] or match[1])
        yield range(int(match[1]), last + 1, int(match[3] or 1)), len(match[1])


def expand_hosts(text: str) -> list[str]:
    """Return the names in `n[01-03,7],r[1-2]n[1-2]-ib`, in order."""
    if re.search(r"[\[\]]", _HOST.sub("", text)):
        raise ValueError(f"unmatched bracket in the host list {text[:60]!r}")
    hosts: list[str] = []
    for pattern in _HOST.findall(text):
        if len(re.sub(r"\[.*?\]", "0", pattern)) > _LONGEST_NAME:
            raise ValueError(f"{pattern[:40]!r} is too long for a host's name")
        names = [""]
        for position, piece in enumerate(re.split(r"[\[\]]", pattern)):
            parts = [piece]
            if position % 2:
                spans = list(ranges(piece))
                _check(len(hosts) + len(names) * sum(len(span) for span, _ in spans))
                parts = [f"{number:0{width}}" for span, width in spans for number in span]
            names = [name + part for name in names for part in parts]
        hosts += names
    return hosts


def expand_counts(text: str) -> list[int]:
    """Return the numbers in `2(x3),1`."""
    counts: list[int] = []
    for part in text.split(","):
        match = _REPEAT.fullmatch(part.strip())
        if not match:
            raise ValueError(f"{part[:40]!r} is not a count such as 4 or 4(x2)")
        _check(len(counts) + int(match[2] or 1))
        counts += [int(match[1])] * int(match[2] or 1)
    return counts


def _check(length: int) -> None:
    if length > MAX_ITEMS:
        raise ValueError(f"the list has more than {MAX_ITEMS:,} entries")
