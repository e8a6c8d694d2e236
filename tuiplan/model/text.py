"""Users' text, made fit to show."""

import difflib
import re
from collections.abc import Iterable

# Control characters, line separators, direction overrides and undecodable bytes.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out whatever a terminal would obey, so that the text stays on one line and inert."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def plural(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}" + ("" if count == 1 else "s")


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message about a name that is not known, if a known one is near."""
    near = difflib.get_close_matches(name[:100], list(known), 1)
    return f": did you mean {near[0]!r}?" if near else ""
