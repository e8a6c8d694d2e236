"""One line of what `doctor` says."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    check: str
    verdict: Literal["ok", "warning", "problem"]
    found: str
    remedy: str | None = None
