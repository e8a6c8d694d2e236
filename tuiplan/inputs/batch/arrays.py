"""Reads the indices of an array, such as `1-99:2,200%10`."""

import re
from typing import NamedTuple

from tuiplan.inputs.text import values
from tuiplan.model.errors import InputError
from tuiplan.model.task import MAX_TASKS

_RANGE = re.compile(r"([0-9]{1,10})(?:-([0-9]{1,10})(?::([0-9]{1,10}))?)?")


class Array(NamedTuple):
    indices: list[int]
    throttle: int | None

    @property
    def step(self) -> int:
        """The distance between indices if they are evenly spaced, and otherwise 1."""
        first, last, count = self.indices[0], self.indices[-1], len(self.indices)
        step = (last - first) // (count - 1) if count > 1 else 1
        return step if self.indices == list(range(first, last + 1, step)) else 1


def parse(text: str) -> Array:
    listing, percent, throttle = text.strip().partition("%")
    ranges = []
    for part in listing.removeprefix("[").removesuffix("]").split(","):
        match = _RANGE.fullmatch(part)
        if not match or int(match[2] or match[1]) < int(match[1]) or not int(match[3] or 1):
            raise InputError(
                f"{values.shown(part)} is not an index or a rising range: "
                "write 1-100, 1,5,7, 0-90:10 or 1-100%5"
            )
        ranges.append(range(int(match[1]), int(match[2] or match[1]) + 1, int(match[3] or 1)))
    if sum(map(len, ranges)) > MAX_TASKS:
        raise InputError(f"it has more than the limit of {MAX_TASKS:,} elements: add it in parts")
    indices = list(ranges[0]) if len(ranges) == 1 else sorted(set[int]().union(*ranges))
    most_at_once = values.whole()(throttle) if percent else 0
    return Array(indices, most_at_once or None)
