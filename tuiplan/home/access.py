"""Opening a home's database: the live one on the owner's host, and a published copy elsewhere."""

import contextlib
import os
import shutil
import time
from pathlib import Path

from tuiplan.home import ownership
from tuiplan.home.ownership import Claim
from tuiplan.home.paths import Home
from tuiplan.model.errors import TuiplanError
from tuiplan.protocol.files import sync_directory
from tuiplan.store.database import Damaged, Store, StoreError

BACKUPS_KEPT = 3
_LOOKING_LASTS = 90  # longer than NFS may take to show it
_PUBLISHING_TAKES = 3
_WRITERS_CACHE_KB = 32_000


class OwnedElsewhere(TuiplanError):
    def __init__(self, host: str) -> None:
        super().__init__(
            f"tuiplan runs for this home on {host}. Commands work from here all the same; "
            "to move the daemon here, use --take-over"
        )


class Owned(Store):
    """The live database."""

    def __init__(self, home: Home, claim: Claim) -> None:
        super().__init__(home.databases / claim.database)
        self.home, self.claim = home, claim

    def check_claim(self) -> None:
        ownership.check_claim(self.home, self.claim)

    def is_published(self) -> bool:
        try:
            with contextlib.closing(
                Store(_published(self.home, self.claim.number), frozen=True)
            ) as copy:
                return copy.revision == self.revision
        except TuiplanError:
            return False

    def publish(self) -> None:
        """Make the copy that other hosts read, and that a new owner starts from."""
        with ownership.lock(self.home, "publish", wait=600):
            if self.is_published():
                _published(self.home, self.claim.number).touch()  # tells readers that it is current
            else:
                _write_copy(self, _published(self.home, self.claim.number))

    def publish_unless_ticking(self) -> None:
        """What ticks on this host publishes by itself. A copy that cannot be written can wait."""
        if not any(ownership.is_locked(self.home, kind) for kind in ("daemon", "command")):
            with contextlib.suppress(StoreError, OSError):
                self.publish()

    def back_up(self, label: str) -> None:
        """Keeps the last few, and all made before a migration."""
        self.check()
        _write_copy(
            self, self.home.backups / f"{self.claim.number:06}-{self.revision:012}-{label}.sqlite"
        )
        for old in [each for each in backups(self.home) if "before" not in each.name][
            BACKUPS_KEPT:
        ]:
            old.unlink()


def _published(home: Home, number: int) -> Path:
    return home.databases / f"{number}.published"


def _write_copy(store: Store, path: Path) -> None:
    temporary = path.with_name(f".{path.name}.tmp")
    try:
        temporary.unlink(missing_ok=True)
        store.copy_to(temporary)
        temporary.replace(path)
        sync_directory(str(path.parent))
    finally:
        temporary.unlink(missing_ok=True)


def backups(home: Home) -> list[Path]:
    """Newest first."""
    return sorted(home.backups.glob("[0-9]*.sqlite"), reverse=True)


def _copies(home: Home) -> list[Path]:
    """The best to start from first."""
    published = sorted(home.databases.glob("[0-9]*.published"), key=lambda path: -int(path.stem))
    return [*published, *backups(home)]


def somebody_looks(home: Home) -> bool:
    with contextlib.suppress(FileNotFoundError):
        return time.time() - (home.owners / "looking").stat().st_mtime < _LOOKING_LASTS
    return False


def _ask_for_copy(home: Home, claim: Claim) -> None:
    """The first look in a while gives the owner a moment to publish."""
    expected, path = somebody_looks(home), _published(home, claim.number)
    (home.owners / "looking").touch()
    beat, before = ownership.heartbeat(home, claim), path.stat().st_mtime_ns
    deadline = time.monotonic() + _PUBLISHING_TAKES
    while not expected and beat and beat.running and time.monotonic() < deadline:
        if path.stat().st_mtime_ns != before:
            return
        time.sleep(0.05)


def is_ours(home: Home) -> bool:
    """Whether this host owns the home, or none does yet."""
    claim = ownership.current_claim(home)
    return claim is None or claim.host == ownership.this_host()


def read(home: Home) -> Store:
    """For looking, which makes no home and takes nothing over."""
    claim = ownership.current_claim(home)
    if claim and claim.host == ownership.this_host():
        if (home.databases / claim.database).exists():
            store = Owned(home, claim)
            if not store.missing_migrations():
                return store
            store.close()
            return own(home)
        if _published(home, claim.number).exists():
            raise Damaged(home.databases / claim.database, "it is missing")
    elif claim:
        with contextlib.suppress(OSError):
            _ask_for_copy(home, claim)
    for path in _copies(home) if claim else ():
        copy = Store(path, frozen=True)
        if copy.missing_migrations():
            copy = copy.in_memory()
            copy.migrate()
        return copy
    return Store(None)


def own(home: Home, *, take_over: bool = False, start_afresh: bool = False) -> Owned:
    """The live database, taken over if nothing runs on its owner's host.

    `start_afresh` leaves a damaged one behind. A database that was rebuilt has the setting
    `recovering` until its actions have been replayed.
    """
    home.create()
    with ownership.lock(home, "open", wait=600):
        while True:
            claim = ownership.current_claim(home)
            foreign = claim is not None and claim.host != ownership.this_host()
            if claim and foreign and not take_over:
                last = ownership.heartbeat(home, claim)
                if last and last.running:
                    raise OwnedElsewhere(claim.host)
            if claim is None or foreign or start_afresh:
                _refuse_newer(home, claim, foreign)
                if not (claim := ownership.take_claim(home, claim)):
                    continue
            if not (home.databases / claim.database).exists():
                _rebuild(home, claim)
            store = Owned(home, claim)
            if missing := store.missing_migrations():
                store.back_up(f"before-{missing[0]}")
                store.migrate()
            # A job's tasks lie all over the table, and a cache that spills costs a sync.
            store.change(f"PRAGMA cache_size = -{_WRITERS_CACHE_KB}")
            return store


def _refuse_newer(home: Home, claim: Claim | None, foreign: bool) -> None:
    """Before claiming, so that an older tuiplan cannot shut a newer one out."""
    if claim:
        path = _published(home, claim.number) if foreign else home.databases / claim.database
        with contextlib.suppress(StoreError), contextlib.closing(Store(path, frozen=True)) as store:
            store.missing_migrations()


def _rebuild(home: Home, claim: Claim) -> None:
    """Each owner works on a new file, so that a stale one can only damage what nobody reads."""
    target = home.databases / claim.database
    temporary = target.with_name(f".{target.name}.tmp")
    for source in [*_copies(home), None]:
        for stale in home.databases.glob(f"*{target.name}*"):
            stale.unlink()
        if source:
            shutil.copyfile(source, temporary)
        with contextlib.closing(Store(temporary, create=True)) as store:
            try:
                store.check()
                if source:
                    store.missing_migrations()
                else:
                    store.migrate()
            except Damaged:
                continue
            if source is None:
                store.set("home", os.urandom(8).hex())
            store.set("recovering", True)
        break
    temporary.replace(target)
    sync_directory(str(home.databases))
    for old in [*home.databases.iterdir(), *home.owners.glob("*.heartbeat")]:
        number = old.name.partition(".")[0]
        if number.isdecimal() and int(number) < claim.number - 1 and old != source:
            old.unlink(missing_ok=True)
