"""Opening a home's database: the live one on the owner's host, and a published copy elsewhere."""

import errno
import os
import shutil
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from tuiplan.home import clock, inbox, polling
from tuiplan.home.owning import ownership
from tuiplan.home.owning.ownership import BadFile, Heartbeat, OwnerClaim
from tuiplan.home.paths import BeyondRepair, Home
from tuiplan.model.errors import TuiplanError
from tuiplan.protocol.files import exists, listed, stir, sync_directory
from tuiplan.store.db import settings
from tuiplan.store.db.database import Damaged, Store, StoreError

BACKUPS_KEPT = 3
_LOOKING_LASTS = 90  # seconds for which a reader wants copies; NFS may show its mark a minute late
_PUBLISHING_TAKES = 3  # seconds for which a new reader waits for a fresh copy
_TRIES = 5  # to get hold of a copy that its owner keeps replacing
_WRITERS_CACHE_KB = 32_000


class OwnedElsewhere(TuiplanError):
    def __init__(self, host: str) -> None:
        super().__init__(
            f"this home is managed from {host}. Commands work from here all the same; to move the "
            "daemon here, use --take-over"
        )


class Owned(Store):
    """The live database."""

    def __init__(self, home: Home, claim: OwnerClaim) -> None:
        super().__init__(home.databases / claim.database)
        self.home, self.claim = home, claim

    def check_claim(self) -> None:
        ownership.check_claim(self.home, self.claim)

    def check_file(self) -> None:
        """Raise if the database has been deleted, which its open connection would not notice."""
        if not _has_database(self.home, self.claim):
            raise Damaged(self.path, "it is missing")

    @property
    def has_a_copy(self) -> bool:
        return exists(_published(self.home, self.claim.number))

    def _is_published(self, path: Path) -> bool:
        try:
            with closing(Store(path, frozen=True)) as copy:
                return copy.revision == self.revision
        except TuiplanError:
            return False

    def publish(self) -> None:
        """Make the copy that other hosts read, and that a new owner starts from."""
        path = _published(self.home, self.claim.number)
        with ownership.holding(self.home, "publish"):
            if self._is_published(path):
                path.touch()  # tells readers that it is current
            else:
                _write_copy(self, path)
            for older, number in _published_copies(self.home).items():
                if number < self.claim.number:  # or it would be read, if this one were deleted
                    older.unlink(missing_ok=True)

    def publish_unless_ticking(self) -> None:
        """Publish, unless a tick on this host will. A copy that cannot be written can wait."""
        if not any(ownership.is_locked(self.home, kind) for kind in ("daemon", "command")):
            with suppress(StoreError, OSError):
                self.publish()

    def back_up(self, label: str) -> None:
        """Write a backup. It keeps the last few, and all that were made before a migration."""
        self.check()
        self.publish()  # a recovery tries that copy first, so it must not be the older
        name = f"{self.claim.number:06}-{self.revision:012}-{label}.sqlite"
        with ownership.holding(self.home, "publish"):
            _write_copy(self, self.home.backups / name)
            for old in routine_backups(self.home)[BACKUPS_KEPT:]:
                old.unlink()


def _has_database(home: Home, claim: OwnerClaim) -> bool:
    return (home.databases / claim.database).exists()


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


def _backups(home: Home) -> list[Path]:
    return sorted(home.backups.glob("[0-9]*.sqlite"), reverse=True)


def routine_backups(home: Home) -> list[Path]:
    """Return the backups, newest first, but for those that were made before a migration."""
    return [path for path in _backups(home) if "before" not in path.name]


def _published_copies(home: Home) -> dict[Path, int]:
    databases = ownership.numbered(home.databases)
    return {path: number for path, number in databases.items() if path.suffix == ".published"}


def _copies(home: Home) -> list[Path]:
    """Return all copies of the database: the latest owner's first, and its published one first."""
    copies = _published_copies(home)
    copies |= {path: int(path.name.partition("-")[0]) for path in _backups(home)}
    return sorted(copies, key=lambda path: -copies[path])


def _has_had_work(home: Home) -> bool:
    return bool(listed(home.applied) or inbox.has_shelves(home) or _backups(home))


def _looking(home: Home) -> Path:
    return home.owners / "looking"


def somebody_looks(home: Home) -> bool:
    with suppress(FileNotFoundError):
        return clock.age(_looking(home)) < _LOOKING_LASTS
    return False


def forget_looks(home: Home) -> None:
    """Delete the readers' mark. NFS shows a new name at once, but a new time a minute late."""
    _looking(home).unlink(missing_ok=True)


def _changed_at(path: Path) -> int | None:
    """Return a file's time. Opening it makes NFS ask the server, which `stat` does not."""
    with suppress(OSError), path.open("rb") as file:
        return os.fstat(file.fileno()).st_mtime_ns
    return None


def _ask_for_copy(home: Home, claim: OwnerClaim) -> None:
    """Mark that somebody reads. The first reader in a while waits for the owner to publish."""
    if somebody_looks(home):
        _looking(home).touch()
        return
    path = _published(home, claim.number)
    before = _changed_at(path) if exists(path) else None
    forget_looks(home)
    _looking(home).touch()
    beat = ownership.heartbeat(home, claim)
    if beat and beat.running:
        polling.until(lambda: _changed_at(path) != before, patience=_PUBLISHING_TAKES, pause=0.1)


def is_ours(home: Home) -> bool:
    """Tell whether this host owns the home, or none does yet."""
    claim = ownership.current_claim(home)
    return claim is None or claim.host == ownership.this_host()


def running_elsewhere(home: Home, claim: OwnerClaim | None) -> Heartbeat | None:
    """Return the heartbeat of an owner on another host, if that keeps this one from taking over."""
    if claim is None or claim.host == ownership.this_host():
        return None
    beat = ownership.heartbeat(home, claim)
    return beat if beat and beat.running else None


def read(home: Home) -> Store:
    """Open the database for looking. This makes no home, and takes nothing over."""
    claim = ownership.current_claim(home)
    if claim and claim.host != ownership.this_host():
        with suppress(OSError):
            _ask_for_copy(home, claim)
    elif claim and _has_database(home, claim):
        return _read_live(home, claim)
    elif claim and _published(home, claim.number).exists():
        raise Damaged(home.databases / claim.database, "it is missing")
    for _ in range(_TRIES - 1):
        with suppress(StoreError):
            return _read_copy(home)
    return _read_copy(home)


def glance(home: Home) -> Store:
    """Open the database as it is. Unlike `read`, this waits for no fresh copy and upgrades none."""
    claim = ownership.current_claim(home)
    if not (claim and claim.host == ownership.this_host() and _has_database(home, claim)):
        return _read_copy(home)
    store = Owned(home, claim)
    return _migrated_in_memory(store) if store.missing_migrations() else store


def _read_live(home: Home, claim: OwnerClaim) -> Store:
    store = Owned(home, claim)
    if not store.missing_migrations():
        return store
    if not os.access(home.databases, os.W_OK):
        return _migrated_in_memory(store)
    store.close()
    return own(home)


def _read_copy(home: Home) -> Store:
    """Open the latest published copy. A backup will not do, as it may be a day old."""
    if copies := _published_copies(home):
        copy = _held_open(max(copies, key=lambda path: copies[path]))
        return _migrated_in_memory(copy) if copy.missing_migrations() else copy
    if _has_had_work(home):
        raise BadFile(home.databases, "holds the database", "missing files")
    return Store(None)


def _held_open(path: Path) -> Store:
    """Open a copy so that it stays readable when its owner replaces it.

    NFS 3 frees a file that another host deletes, even if it is open here. But one that is deleted
    here is kept until it is closed. So it is opened through a link of our own, which then goes.
    """
    link = path.with_suffix(f".{os.urandom(6).hex()}.reading")
    try:
        os.link(path, link)
    except OSError:  # the home is read-only or full, or the copy has just gone
        return Store(path, frozen=True)
    try:
        copy = Store(link, frozen=True)
    finally:
        link.unlink(missing_ok=True)
    copy.path = path
    return copy


def _migrated_in_memory(store: Store) -> Store:
    with closing(store):
        copy = store.in_memory()
    _migrate(copy)
    return copy


def _migrate(store: Store) -> None:
    from tuiplan.home.owning import upgrade  # seldom needed, and it loads most of the store

    upgrade.migrate(store)


def own(
    home: Home,
    *,
    take_over: bool = False,
    start_afresh: bool = False,
    up_to: int | None = None,
    on_claim: Callable[[OwnerClaim], None] | None = None,
) -> Owned:
    """Open the live database, and take it over if nothing runs on its owner's host.

    `start_afresh` leaves a damaged one behind. `up_to` is the number of the last claim that may be
    taken over. `on_claim` is called before the database is rebuilt, which may take a while.
    A database that was rebuilt has the setting `recovering` until its actions have been replayed.
    """
    home.create()
    with ownership.holding(home, "open"):
        claim = None
        while claim is None:  # another host was quicker
            claim = _claim(home, take_over, start_afresh, up_to)
        if on_claim:
            on_claim(claim)
        if not _has_database(home, claim):
            _rebuild(home, claim)
            stir(home.owners)  # the old owner must see the claim before anything is replayed
        store = Owned(home, claim)
        if missing := store.missing_migrations():
            store.back_up(f"before-{missing[0]}")
            _migrate(store)
        # A job's tasks lie all over the table, and a cache that spills costs a sync.
        store.change(f"PRAGMA cache_size = -{_WRITERS_CACHE_KB}")
        return store


def _claim(home: Home, take_over: bool, start_afresh: bool, up_to: int | None) -> OwnerClaim | None:
    claim = ownership.current_claim(home, guess=start_afresh)
    if claim is None:
        return ownership.take_claim(home, None)
    if claim.host == ownership.this_host():
        # A deleted database may still be open in another process, which a new claim deposes.
        if not start_afresh and _has_database(home, claim):
            return claim
    elif not take_over and (
        running_elsewhere(home, claim) or (up_to is not None and claim.number > up_to)
    ):
        raise OwnedElsewhere(claim.host)
    refuse_newer(home, claim)
    return ownership.take_claim(home, claim)


def refuse_newer(home: Home, claim: OwnerClaim) -> None:
    """Raise if a newer tuiplan owns the home, lest a claim or a request shut that one out."""
    is_here = claim.host == ownership.this_host()
    path = home.databases / claim.database if is_here else _published(home, claim.number)
    with suppress(StoreError), closing(Store(path, frozen=not is_here)) as store:
        store.missing_migrations()


def _copy_file(source: Path, target: Path) -> None:
    """Copy a file, which an owner that does not yet know of us may replace meanwhile."""
    for _ in range(_TRIES - 1):
        try:
            shutil.copyfile(source, target)
            return
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ESTALE) or not exists(source):
                raise
    shutil.copyfile(source, target)


def _start_from(source: Path | None, home: Home, path: Path) -> bool:
    """Make a database from a copy, or else from nothing. Tell whether it is fit to catch up."""
    try:
        if source:
            _copy_file(source, path)
        with closing(Store(path, create=True)) as store:
            store.check()
            if source:
                store.missing_migrations()
            else:
                store.migrate()
                settings.HOME.write(store, os.urandom(8).hex())
            settings.RECOVERING.write(store, True)
            return inbox.can_catch_up(home, store)
    except (Damaged, FileNotFoundError):
        return False


def _rebuild(home: Home, claim: OwnerClaim) -> None:
    """Make a new owner's own file, so that a stale owner can only damage what nobody reads."""
    target = home.databases / claim.database
    temporary = target.with_name(f".{target.name}.tmp")
    for source in [*_copies(home), None]:
        for stale in home.databases.glob(f"*{target.name}*"):
            stale.unlink()
        if _start_from(source, home, temporary):
            break
    else:
        raise BeyondRepair(home, "its database and the copies of it")
    temporary.replace(target)
    sync_directory(str(home.databases))
    ownership.check_claim(home, claim)  # or a later owner may be starting from what goes next
    # The latest heartbeat stays, as it counts until the new claim has one.
    notes = [*ownership.earlier_heartbeat_files(home, claim)[1:], *home.owners.glob("*.trouble")]
    for old in [*home.databases.iterdir(), *notes]:
        number = old.name.partition(".")[0]
        if number.isdecimal() and int(number) < claim.number - 1 and old != source:
            old.unlink(missing_ok=True)
