"""A time to finish, in words and as a document."""

import math
from typing import Any, NamedTuple

from tuiplan.model.units import format_duration, iso_time, local_time

# A time below the first of a pair is rounded to a multiple of the second.
_STEPS = ((120, 1), (7200, 60), (86400, 600), (864_000, 3600), (math.inf, 86400))


class Finish(NamedTuple):
    """Either end is None where it is not known, and then `unknown` says why."""

    earliest: float | None = None
    latest: float | None = None
    unknown: str | None = None

    def left(self, now: float) -> str:
        """Format the time left, such as `35m to 1h10m`."""
        if self.earliest is None:
            return "unknown"
        least = _rounded(self.earliest - now, up=False)
        if self.latest is None:
            return f"over {format_duration(least)}" if least else "unknown"
        most = format_duration(_rounded(self.latest - now, up=True))
        return f"{format_duration(least)} to {most}" if least else f"under {most}"

    def in_words(self, now: float) -> str:
        if self.earliest is None or self.latest is None:
            bound = f" ({left})" if (left := self.left(now)) != "unknown" else ""
            return f"cannot be known{bound}: {self.unknown}"
        today = local_time(now)[:10]
        first, last = (
            local_time(at).removeprefix(f"{today} ").removeprefix(today[:5])
            for at in (self.earliest, self.latest + 59)
        )
        return f"in {self.left(now)}, between {first} and {last}"


def _rounded(seconds: float, *, up: bool) -> int:
    """Round outwards, so that the range that is shown holds the one that was found."""
    step = next(by for limit, by in _STEPS if seconds < limit)
    return max(int(up), step * (math.ceil if up else math.floor)(seconds / step))


def finish_document(finish: Finish | None) -> dict[str, Any] | None:
    return finish and {
        "earliest": iso_time(finish.earliest),
        "latest": iso_time(finish.latest),
        "unknown_because": finish.unknown,
    }
