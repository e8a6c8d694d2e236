"""Where a home is, and what is in it."""

import os
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from tuiplan.model.errors import InputError
from tuiplan.protocol.files import sync_directory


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
        return self.path / "daemon.log"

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
    def runners(self) -> Path:
        return self.path / "runners"

    @property
    def sandboxes(self) -> Path:
        return self.path / "sandboxes"

    def job(self, name: str) -> Path:
        return self.jobs / name

    def create(self) -> None:
        """Make the home, private since it holds the user's environment."""
        if self.runners.is_dir():
            return
        if "\n" in str(self.path):
            raise InputError("a job's script cannot name a home with a line break in its path")
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.chmod(0o700)
            for directory in (self.owners, self.databases, self.backups, self.inbox, self.applied):
                directory.mkdir(mode=0o700, exist_ok=True)
            self.jobs.mkdir(mode=0o700, exist_ok=True)
            self.runners.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"cannot make the home {self.path}: {error.strerror}. Choose another with --home"
            ) from error
