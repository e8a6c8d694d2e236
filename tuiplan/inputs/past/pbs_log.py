"""Splits PBS-style accounting logs into entries: Qsim's, OpenPBS's and Torque's."""

import re
from collections.abc import Iterator
from typing import NamedTuple

LINE = re.compile(
    r"^\s*(\d\d?/\d\d?/\d{4} \d\d?:\d\d:\d\d)(?:\.\d+)?;([A-Za-z]);([^;\n]*);(.*)$", re.MULTILINE
)
_PAIR = re.compile(r"""(?:^|\s)([\w.]+)=("[^"]*"|'[^']*'|\S*)""")


class LogEntry(NamedTuple):
    line: int
    stamp: str
    kind: str  # Q for queued, S for started, E for ended, R for run again, and so on
    job: str
    fields: dict[str, str]


def entries(text: str) -> Iterator[LogEntry | None]:
    """Yield each entry, and None for a line that is not one."""
    for number, line in enumerate(text.split("\n"), 1):
        if match := LINE.match(line):
            fields = {key: value.strip("\"'") for key, value in _PAIR.findall(match[4])}
            yield LogEntry(number, match[1], match[2].upper(), match[3], fields)
        elif line.strip() and not line.lstrip().startswith(("#", ";")):
            yield None
