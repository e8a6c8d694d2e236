"""Where a home is, and what is in it."""

import errno
import os
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from tuiplan.model.errors import InputError
from tuiplan.protocol.files import listed, sync_directory

_READS = 5


def _pointer() -> Path:
    return platformdirs.user_config_path("tuiplan") / "home"


def default_home() -> Path:
    if named := os.environ.get("TUIPLAN_HOME"):
        return Path(named)
    try:
        return Path(os.fsdecode(_pointer().read_bytes()).removesuffix("\n"))
    except FileNotFoundError:
        return platformdirs.user_state_path("tuiplan")


def make_default(home: Path) -> None:
    _pointer().parent.mkdir(parents=True, exist_ok=True)
    replace_file(_pointer(), os.fsencode(home) + b"\n")


def replace_file(path: Path, content: bytes) -> None:
    """Readers see the old content or the new, never a part."""
    temporary = path.with_name(f".{path.name}.{os.urandom(6).hex()}.tmp")
    try:
        with temporary.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
    sync_directory(str(path.parent))


def read_file(path: Path) -> bytes:
    """Of one that another host replaces, which NFS 3 takes away from under a reader."""
    for _ in range(_READS - 1):
        try:
            return path.read_bytes()
        except OSError as error:
            if error.errno != errno.ESTALE:
                raise
    return path.read_bytes()


@dataclass(frozen=True)
class Home:
    """The paths of a home. Only `create` touches the disk."""

    path: Path

    @property
    def machine_file(self) -> Path:
        return self.path / "machine.toml"

    @property
    def detected(self) -> Path:
        return self.path / "detected.json"

    @property
    def daemon_log(self) -> Path:
        """A link to the log of the host that ticked last."""
        return self.path / "daemon.log"

    @property
    def logs(self) -> Path:
        return self.path / "logs"

    @property
    def owners(self) -> Path:
        return self.path / "owners"

    @property
    def databases(self) -> Path:
        return self.path / "db"

    @property
    def backups(self) -> Path:
        return self.path / "backups"

    @property
    def inbox(self) -> Path:
        return self.path / "inbox"

    @property
    def applied(self) -> Path:
        return self.path / "applied"

    @property
    def jobs(self) -> Path:
        return self.path / "jobs"

    @property
    def pools(self) -> Path:
        return self.path / "pools"

    @property
    def notices(self) -> Path:
        return self.path / "notices"

    @property
    def runners(self) -> Path:
        return self.path / "runners"

    @property
    def sandboxes(self) -> Path:
        return self.path / "sandboxes"

    @property
    def calls(self) -> Path:
        return self.path / "calls"

    @property
    def leases(self) -> Path:
        return self.path / "leases"

    @property
    def scripts(self) -> Path:
        return self.path / "scripts"

    def job(self, name: str) -> Path:
        return self.jobs / name

    def create(self) -> None:
        """Make what is missing of the home. It is private, since it holds the environment."""
        present = listed(self.path)
        parts = (self.owners, self.databases, self.backups, self.inbox, self.applied, self.jobs)
        missing = [part for part in (*parts, self.runners) if part.name not in present]
        if not missing:
            return
        if "\n" in str(self.path):
            raise InputError("a job's script cannot name a home with a line break in its path")
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            if self.runners in missing:  # it is made last, so the home is new
                self.path.chmod(0o700)
            for directory in missing:
                directory.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"cannot make the home {self.path}: {error.strerror}. Choose another with --home"
            ) from error
