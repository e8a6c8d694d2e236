"""Users' text, made fit to show."""

import re

# Control characters, line separators, direction overrides and undecodable bytes.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out whatever a terminal would obey, so that the text stays on one line and inert."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def plural(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}" + ("" if count == 1 else "s")
