"""A runner's own small files, on its node's disk, where they cost the shared one nothing."""

import os
from collections.abc import Callable, Mapping

from tuiplan.runner.node import removal

PREFIX = ".tuiplan-"  # hidden, as a task may clear /tmp/* in the belief that it is its own


def _can_hold_programs(directory: str) -> bool:
    no_programs = getattr(os, "ST_NOEXEC", 0)
    return os.access(directory, os.W_OK) and not os.statvfs(directory).f_flag & no_programs


class RunnerFiles:
    """Writes to the first of `parents` that has room. `on_made` hears of each new directory."""

    def __init__(self, parents: list[str], on_made: Callable[[str], None]) -> None:
        name = f"{PREFIX}{os.urandom(6).hex()}"
        self._unused = [os.path.abspath(os.path.join(parent, name)) for parent in parents if parent]
        self._made: list[str] = []
        self._on_made = on_made
        self._kept: dict[str, str] = {}

    def write(self, texts: Mapping[str, str], mode: int = 0o600) -> str:
        """Write files, given by name, and return the one directory that holds them all."""
        is_usable = bool(self._made)
        if is_usable:
            os.makedirs(self._made[-1], 0o700, exist_ok=True)  # a task may have emptied all of /tmp
        while True:
            try:
                directory = self._made[-1] if is_usable else self._make_directory()
                for name, text in texts.items():
                    with open(os.path.join(directory, name), "wb") as file:
                        file.write(os.fsencode(text))
                    os.chmod(file.name, mode)
            except OSError:
                if not self._unused:
                    raise
                is_usable = False
            else:
                return directory

    def _make_directory(self) -> str:
        while len(self._unused) > 1 and not _can_hold_programs(os.path.dirname(self._unused[0])):
            del self._unused[0]
        os.mkdir(directory := self._unused.pop(0), 0o700)
        self._made.append(directory)
        self._on_made(directory)
        return directory

    def new(self, text: str) -> str:
        """Write a file under a new name, and return its path."""
        name = os.urandom(6).hex()
        return os.path.join(self.write({name: text}), name)

    def keep(self, text: str) -> str:
        """Return the path of one file that serves all tasks that need this text."""
        if not os.path.exists(self._kept.get(text, "")):
            self._kept[text] = self.new(text)
        return self._kept[text]

    def remove(self) -> None:
        for directory in self._made:
            removal.remove_all_named(directory)
