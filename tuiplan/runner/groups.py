"""The live processes of tasks, from /proc. Elsewhere than on Linux none is seen."""

import contextlib
import os
from collections.abc import Collection
from typing import NamedTuple

_PAGE_MB = os.sysconf("SC_PAGE_SIZE") / 2**20
_TICKS = os.sysconf("SC_CLK_TCK")


class Process(NamedTuple):
    name: str
    resident_mb: float
    cpu: float  # seconds, with the children that it has waited for


Members = dict[int, Process]  # by pid


def read(path: str) -> bytes:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read()
    return b""


def members(groups: Collection[int]) -> dict[int, Members]:
    found: dict[int, Members] = {group: {} for group in groups}
    for pid in filter(str.isdigit, os.listdir("/proc") if os.path.isdir("/proc/self") else ()):
        head, _, tail = read(f"/proc/{pid}/stat").rpartition(b")")
        if (fields := tail.split()) and int(fields[2]) in found and fields[0] != b"Z":
            found[int(fields[2])][int(pid)] = Process(
                head.partition(b"(")[2].decode(errors="replace"),
                int(fields[21]) * _PAGE_MB,
                sum(map(int, fields[11:15])) / _TICKS,
            )
    return found


def send(group: int, number: int) -> bool:
    """False if no process is left in it, not even one that has died and waits to be reaped."""
    try:
        os.killpg(group, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True
