"""Which host may open the live database, and whether anything runs there.

A claim is a numbered file, taken with link(). Locks are trusted only within one host.
"""

import errno
import fcntl
import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from tuiplan.home import clock, polling
from tuiplan.home.paths import Home, read_file, replace_file
from tuiplan.locking import holders, stops
from tuiplan.locking.holders import Holder
from tuiplan.model.errors import TuiplanError
from tuiplan.protocol import files
from tuiplan.store.db.database import Damaged, StoreError

SILENT_FOR_DEAD = 600  # seconds; NFS may show a file a minute late
_LOCK_WAIT = 600  # seconds for which a lock's holder may be copying a large database
_TRY_EVERY = 0.02  # seconds
_EXCLUSIVE = ("tick", "open", "publish")  # the locks for which processes wait

# A look is one tick that submits nothing, for a dashboard. It takes a command's lock.
Kind = Literal["daemon", "command", "look"]


class OwnerClaim(NamedTuple):
    number: int
    host: str
    database: str


class Heartbeat(NamedTuple):
    host: str
    pid: int
    kind: Kind
    at: float  # by our clock; in the file, by the file server's
    running: bool

    @property
    def lock(self) -> str:
        return "daemon" if self.kind == "daemon" else "command"

    @property
    def drives(self) -> bool:
        return self.running and self.kind != "look"


class Deposed(TuiplanError):
    def __init__(self, claim: OwnerClaim | None) -> None:
        super().__init__(
            f"{claim.host} has taken over the management of this home"
            if claim
            else "this home has been deleted"
        )


class RecoveredMeanwhile(Deposed):
    """The newer claim is this host's too, so the work can go on in the new database."""

    def __init__(self) -> None:
        TuiplanError.__init__(
            self, "another tuiplan on this host has just recovered the database. Try again"
        )


class BadFile(Damaged):
    """A file is damaged or missing that a recovery replaces."""

    def __init__(self, path: Path, role: str, fault: str) -> None:
        TuiplanError.__init__(self, f"{path}, which {role}, is {fault}. Run `tuiplan recover`")


def this_host() -> str:
    return os.uname().nodename


def numbered(directory: Path) -> dict[Path, int]:
    """Return the files in a directory that belong to a claim, each with that claim's number."""
    starts = {name: re.match(r"\d+", name) for name in files.listed(directory)}
    return {directory / name: int(start[0]) for name, start in starts.items() if start}


def _latest_number(home: Home) -> int | None:
    """Return the number of the latest claim. Its databases show that, even if it was deleted."""
    known = numbered(home.databases) or numbered(home.backups)
    claims = [int(name) for name in files.listed(home.owners) if name.isdecimal()]
    return max([*known.values(), *claims], default=None)


def _read_claim(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:  # NFS may show a new owner's database before its claim
        files.stir(path.parent)
        files.listed(path.parent)
        return path.read_bytes()


def current_claim(home: Home, *, guess: bool = False) -> OwnerClaim | None:
    """Return the latest claim. `guess` makes do with a damaged or missing one, for a recovery."""
    if (number := _latest_number(home)) is None:
        return None
    path = home.owners / str(number)
    try:
        fields = json.loads(_read_claim(path))
        return OwnerClaim(number, fields["host"], fields["database"])
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        if not guess:
            fault = "missing" if isinstance(error, FileNotFoundError) else "damaged"
            raise BadFile(path, "says who owns this home", fault) from None
    claim = OwnerClaim(number, this_host(), f"{number}.sqlite")
    last = heartbeat(home, claim)
    return claim._replace(host=last.host) if last else claim


def take_claim(home: Home, after: OwnerClaim | None) -> OwnerClaim | None:
    """Claim the home for this host. Return None if another took the next number first."""
    number = after.number + 1 if after else 1
    claim = OwnerClaim(number, this_host(), f"{number}.sqlite")
    is_won = files.create(str(home.owners / str(number)), [files.encode(claim._asdict())])
    return claim if is_won else None


def check_claim(home: Home, claim: OwnerClaim) -> None:
    """Raise if deposed. Call it after committing, before any side effect or acknowledgement."""
    if (current := current_claim(home)) != claim:
        raise RecoveredMeanwhile() if current and current.host == claim.host else Deposed(current)


def _heartbeat_file(home: Home, claim: OwnerClaim) -> Path:
    return home.owners / f"{claim.number}.heartbeat"


def earlier_heartbeat_files(home: Home, claim: OwnerClaim) -> list[Path]:
    """Return the heartbeats of the claims before this one, the latest first."""
    numbers = numbered(home.owners) if claim.number > 1 else {}
    paths = [path for path in numbers if path.suffix == ".heartbeat"]
    return sorted(
        (path for path in paths if numbers[path] < claim.number), key=lambda path: -numbers[path]
    )


def beat(
    home: Home, claim: OwnerClaim, kind: Kind, *, running: bool = True, at: float | None = None
) -> None:
    now = (at or time.time()) + clock.offset(home.owners)
    heartbeat = Heartbeat(claim.host, os.getpid(), kind, now, running)
    replace_file(_heartbeat_file(home, claim), files.encode(heartbeat._asdict()))


def release(home: Home, claim: OwnerClaim, kind: Kind, at: float | None = None) -> None:
    """Let another host take over without waiting. `at` is when it last ticked, if not now."""
    try:
        beat(home, claim, kind, running=False, at=at)
    except OSError:  # no heartbeat says the same, and needs no room
        for path in [*earlier_heartbeat_files(home, claim), _heartbeat_file(home, claim)]:
            path.unlink(missing_ok=True)


def _read_heartbeat(path: Path) -> Heartbeat | None:
    try:
        return Heartbeat(**json.loads(read_file(path)))
    except (FileNotFoundError, ValueError, TypeError):
        return None


def _last_heartbeat(home: Home, claim: OwnerClaim) -> Heartbeat | None:
    if last := _read_heartbeat(_heartbeat_file(home, claim)):
        return last
    # After a recovery, what runs on that host beats for the new claim only from its next tick.
    earlier = next(map(_read_heartbeat, earlier_heartbeat_files(home, claim)), None)
    return earlier if earlier and earlier.host == claim.host else None


def heartbeat(home: Home, claim: OwnerClaim | None) -> Heartbeat | None:
    """Return the owner's last heartbeat, with `running` as far as this host can tell."""
    if claim is None or (last := _last_heartbeat(home, claim)) is None:
        return None
    last = last._replace(at=last.at - clock.offset(home.owners))
    if not last.running:
        return last
    if last.host == this_host():
        return last._replace(running=is_locked(home, last.lock))
    return last._replace(running=abs(time.time() - last.at) < SILENT_FOR_DEAD)


def lock_file(home: Home, name: str) -> Path:
    return home.owners / f"{name}@{this_host()}.lock"


@contextmanager
def lock(home: Home, name: str, *, wait: float = 0, shared: bool = False) -> Iterator[bool]:
    """Hold this host's lock of that name, and yield whether it came within `wait` seconds.

    A process can be stopped while it holds this. Any lock that others wait for is `exclusive`.
    """
    with lock_file(home, name).open("a+") as file:

        def take() -> bool:
            try:
                fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            return True

        yield bool(polling.until(take, patience=wait, pause=_TRY_EVERY))
        fcntl.flock(file, fcntl.LOCK_UN)  # a child that was forked has the file open too


@contextmanager
def exclusive(home: Home, name: str, *, patience: float) -> Iterator[bool]:
    """Hold a lock with Ctrl-Z put off, and yield whether it came. It says for whom it waits."""
    wait = wait_for(home, name)
    for _ in polling.turns(patience=patience, pause=_TRY_EVERY):
        with stops.deferred(), lock(home, name) as is_held:
            if is_held:
                yield True
                return
        wait.goes_on()
    yield False


@contextmanager
def holding(home: Home, name: str) -> Iterator[None]:
    """Hold this host's lock of that name. Raises StoreError if another keeps it for too long."""
    with exclusive(home, name, patience=_LOCK_WAIT) as is_held:
        if not is_held:
            holder = wait_for(home, name).culprit()
            raise StoreError(
                f"another tuiplan on this host keeps holding the lock {lock_file(home, name)}"
                + (f". The cause is {holder}" if holder else "")
            )
        yield


def _contended_files(home: Home) -> list[Path]:
    return [*(lock_file(home, name) for name in _EXCLUSIVE), *home.databases.glob("*.sqlite")]


def wait_for(home: Home, name: str) -> holders.Wait:
    return holders.Wait(lock_file(home, name), lambda: _contended_files(home))


def stopped_holder(home: Home) -> Holder | None:
    """Return a process on this host that is stopped, and holds a lock that others need."""
    return holders.first_stopped(_contended_files(home))


@stops.deferred()  # as it holds the lock for a moment
def is_locked(home: Home, name: str) -> bool:
    """Tell whether a lock is held. It writes nothing, so it works in a read-only home."""
    path = lock_file(home, name)
    # Any number of commands share their lock, and any number of readers may look at the daemon's.
    probe = fcntl.LOCK_SH if name == "daemon" else fcntl.LOCK_EX
    try:
        with path.open("r+" if os.access(path, os.W_OK) else "r") as file:
            fcntl.flock(file, probe | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError as error:
        # NFS gives an exclusive lock only to a writer.
        if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.EBADF):
            raise
    return False
