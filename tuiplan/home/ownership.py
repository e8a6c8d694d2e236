"""Which host may open the live database, and whether anything runs there.

A claim is a numbered file, taken with link(). Locks are trusted only within one host.
"""

import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple

from tuiplan.home.paths import Home, replace_file
from tuiplan.model.errors import TuiplanError
from tuiplan.protocol import files

SILENT_FOR_DEAD = 600  # NFS may show a file a minute late

Kind = Literal["daemon", "command"]


class Claim(NamedTuple):
    number: int
    host: str
    database: str


class Heartbeat(NamedTuple):
    host: str
    pid: int
    kind: Kind
    at: float
    running: bool


class Deposed(TuiplanError):
    def __init__(self, claim: Claim | None) -> None:
        super().__init__(f"{claim.host if claim else 'another host'} has taken this home over")


def this_host() -> str:
    return os.uname().nodename


def current_claim(home: Home) -> Claim | None:
    try:
        numbers = [int(name) for name in os.listdir(home.owners) if name.isdecimal()]  # noqa: PTH208
    except (FileNotFoundError, NotADirectoryError):
        return None
    if not numbers:
        return None
    fields = json.loads((home.owners / str(max(numbers))).read_bytes())
    return Claim(max(numbers), fields["host"], fields["database"])


def take_claim(home: Home, after: Claim | None) -> Claim | None:
    """None if another took the next number first."""
    number = after.number + 1 if after else 1
    claim = Claim(number, this_host(), f"{number}.sqlite")
    return (
        claim
        if files.create(str(home.owners / str(number)), [files.encode(claim._asdict())])
        else None
    )


def check_claim(home: Home, claim: Claim) -> None:
    """To be called after committing, and before any side effect or acknowledgement."""
    if (current := current_claim(home)) != claim:
        raise Deposed(current)


def _heartbeat_file(home: Home, claim: Claim) -> Path:
    return home.owners / f"{claim.number}.heartbeat"


def beat(home: Home, claim: Claim, kind: Kind, *, running: bool = True) -> None:
    heartbeat = Heartbeat(claim.host, os.getpid(), kind, time.time(), running)
    replace_file(_heartbeat_file(home, claim), files.encode(heartbeat._asdict()))


def heartbeat(home: Home, claim: Claim | None) -> Heartbeat | None:
    """The owner's last, with `running` as far as this host can tell."""
    try:
        last = claim and Heartbeat(**json.loads(_heartbeat_file(home, claim).read_bytes()))
    except (FileNotFoundError, ValueError):
        return None
    if not last:
        return None
    if last.host == this_host():
        return last._replace(running=is_locked(home, last.kind))
    return last._replace(running=last.running and time.time() - last.at < SILENT_FOR_DEAD)


def _lock_file(home: Home, name: str) -> Path:
    return home.owners / f"{name}@{this_host()}.lock"


@contextmanager
def lock(home: Home, name: str, *, wait: float = 0, shared: bool = False) -> Iterator[bool]:
    """Whether this host's lock of that name was got within so many seconds."""
    deadline = time.monotonic() + wait
    with _lock_file(home, name).open("a+") as file:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
                break
            if time.monotonic() >= deadline:
                yield False
                return
            time.sleep(0.02)
        yield True


def is_locked(home: Home, name: str) -> bool:
    if not _lock_file(home, name).exists():
        return False
    # Any number of commands share their lock, and any number of readers may look at the daemon's.
    with lock(home, name, shared=name == "daemon") as got:
        return not got
