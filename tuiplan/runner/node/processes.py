"""What /proc says of one process. A process that has gone gives None or nothing, and no error."""

import os
import re
import signal
from collections.abc import Iterable
from typing import NamedTuple

from tuiplan.runner.node import kcmp

PAGE_MB = os.sysconf("SC_PAGE_SIZE") / 2**20
_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")


class Process(NamedTuple):
    pid: int
    name: str
    parent: int
    group: int
    resident_mb: float
    stack_address: int  # it changes as the process starts another program
    cpu: float  # seconds, with those of the children that it has waited for
    faults: int  # of pages; its own
    children_faults: int  # those of the children that it has waited for
    ignored_signals: int  # these two are bit masks
    handled_signals: int  # caught, or blocked for a thread that waits for them

    def handles(self, number: int) -> bool:
        return bool(self.handled_signals >> (number - 1) & 1)

    @property
    def is_in_background(self) -> bool:
        """Whether a script started it with `&`, which makes it ignore Ctrl-C."""
        return bool(self.ignored_signals >> (signal.SIGINT - 1) & 1)


Members = dict[int, Process]  # by pid, with each parent before its children


def read(path: str) -> bytes:
    """Return a file's content, with a third of the system calls that `open` makes."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return b""
    try:
        return b"".join(iter(lambda: os.read(descriptor, 1 << 14), b""))
    except OSError:
        return b""
    finally:
        os.close(descriptor)


def look_at(pid: int) -> Process | None:
    head, _, tail = read(f"/proc/{pid}/stat").rpartition(b")")
    fields = dict(enumerate(tail.split(), 3))  # numbered as in `man 5 proc`
    if not fields or (fields[3] == b"Z" and fields[20] == b"1"):  # no thread of it lives
        return None
    return Process(
        pid=pid,
        name=head.partition(b"(")[2].decode(errors="replace"),
        parent=int(fields[4]),
        group=int(fields[5]),
        resident_mb=int(fields[24]) * PAGE_MB,
        stack_address=int(fields[28]),
        cpu=sum(int(fields[at]) for at in range(14, 18)) / _TICKS_PER_SECOND,
        faults=int(fields[10]),
        children_faults=int(fields[11]),
        ignored_signals=int(fields[33]),
        handled_signals=int(fields[32]) | int(fields[34]),
    )


def children_of(pid: int) -> list[int]:
    """Return the children of all threads of a process, those that wait to be reaped too."""
    try:
        threads = os.listdir(f"/proc/{pid}/task")
    except OSError:
        return []
    listed = b" ".join(read(f"/proc/{pid}/task/{thread}/children") for thread in threads)
    return [int(child) for child in listed.split()]


def with_descendants(roots: Iterable[int]) -> Members:
    """Return these processes and all below them. The last of the roots comes first.

    A child of `vfork`, as `system` and `subprocess` make it, lives in its parent's memory until it
    starts its program. /proc gives that whole size for both, so here the child's is 0.
    """
    members: Members = {}
    waiting: list[tuple[int | None, int]] = [(None, root) for root in roots]
    while waiting:
        parent, pid = waiting.pop()
        # Asked before the size is read, as the child may start its program between the two.
        borrows_memory = parent and kcmp.have_one_address_space(parent, pid)
        if process := look_at(pid):
            members[pid] = process._replace(resident_mb=0) if borrows_memory else process
            waiting += [(pid, child) for child in children_of(pid)]
    return members


def position(pid: int, descriptor: int) -> int:
    """Return how far a process has got in a file that it has open. For a pipe that is 0."""
    words = read(f"/proc/{pid}/fdinfo/{descriptor}").split(maxsplit=2)
    return int(words[1]) if words else 0


def program_of(pid: int) -> str:
    """Return the name of the executable. For a script that is its interpreter's."""
    try:
        return os.path.basename(os.readlink(f"/proc/{pid}/exe"))
    except OSError:
        return ""


def is_being_killed(pid: int) -> bool:
    """Whether it has been sent KILL, which shows until it has gone."""
    pending = re.search(rb"^ShdPnd:\s*(\w+)", read(f"/proc/{pid}/status"), re.M)
    return bool(pending and int(pending[1], 16) >> (signal.SIGKILL - 1) & 1)
