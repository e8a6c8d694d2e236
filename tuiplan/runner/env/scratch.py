"""Scratch directories of an attempt's own, beneath each of those that its job has.

A *root* is a directory of the job's, such as its TMPDIR. A directory that an attempt leaves empty
serves the next one, so short tasks pay nothing for theirs.
"""

import contextlib
import itertools
import os
from collections.abc import Callable, Mapping
from functools import partial

from tuiplan.runner.env.job_places import JobPlaces
from tuiplan.runner.node import removal
from tuiplan.runner.node.descendants import Descendants, ProcessTree

_PREFIX = "tuiplan-"
_OTHER_NAMES_OF_TMPDIR = ("TMP", "TEMP", "TEMPDIR")
_MOST_LINKS = 100  # each costs a task that gets a new directory one call


class Root:
    def __init__(self, path: str, *, is_the_jobs_own: bool, is_temporary: bool) -> None:
        self.path = path
        self.is_the_jobs_own = is_the_jobs_own
        self.is_temporary = is_temporary  # what a task leaves there is deleted
        self.spare: list[str] = []
        # What the site or the prologue has put there is for all tasks, so each gets links to it.
        names = os.listdir(path) if is_the_jobs_own and is_temporary else []
        shared = sorted(name for name in names if not name.lstrip(".").startswith(_PREFIX))
        self.links = set(shared[:_MOST_LINKS])

    def is_untouched(self, directory: str) -> bool:
        try:
            names = os.listdir(directory)
        except OSError:
            return False
        if not self.links:
            return not names
        return set(names) == self.links and all(os.path.islink(f"{directory}/{n}") for n in names)


class AttemptScratch:
    """The directories of one attempt."""

    def __init__(self, remove: Callable[[list[str]], ProcessTree], *, is_reusable: bool) -> None:
        self.variables: dict[str, str] = {}
        self.roots: dict[str, Root] = {}  # by directory
        self._remove = remove
        self._is_reusable = is_reusable
        self._removal: ProcessTree | None = None

    @property
    def is_untouched(self) -> bool:
        return all(root.is_untouched(directory) for directory, root in self.roots.items())

    def clear(self) -> bool:
        """Give the directories back, and return True once what was in them has gone."""
        filled = []
        while self.roots:
            directory, root = self.roots.popitem()
            if root.is_temporary and self._is_reusable and root.is_untouched(directory):
                root.spare.append(directory)
            elif not removal.remove_if_empty(directory) and root.is_temporary:
                filled.append(directory)
        if filled:
            with contextlib.suppress(OSError):  # they then go when the runner ends
                self._removal = self._remove(filled)
        return not self._removal or self._removal.is_gone


class Scratch:
    """Leases directories: in `fallbacks` if TMPDIR fails. `on_used` hears of their prefixes."""

    def __init__(
        self,
        places: JobPlaces,
        descendants: Descendants,
        fallbacks: list[str],
        on_used: Callable[[str], None],
    ) -> None:
        self._places, self._descendants = places, descendants
        self._fallbacks = fallbacks
        self._on_used = on_used
        self._name = f"{_PREFIX}{os.urandom(4).hex()}-"  # short, as a socket's path must be
        self._numbers = itertools.count(1)
        self._roots: dict[str, Root] = {}

    def roots_named_in(
        self, environment: Mapping[str, str], added_with: Mapping[str, str]
    ) -> dict[str, Root]:
        """Return the root of each variable that names scratch. TMPDIR is always among them."""
        tmpdir = environment.get("TMPDIR", "")
        roots = {"TMPDIR": self._temporary_root(tmpdir)}
        for name, value in environment.items():
            if name in _OTHER_NAMES_OF_TMPDIR and value == tmpdir:
                roots[name] = roots["TMPDIR"]
            elif value != added_with.get(name) and self._is_scratch(value):
                roots.setdefault(name, self.root_at(value))
        return roots

    def _is_scratch(self, path: str) -> bool:
        """Tell whether it is the job's, and empty. A full one holds data or a scheduler's files."""
        if not self._places.is_the_jobs_own(path):
            return False
        if os.path.normpath(path) in self._roots:
            return True
        with contextlib.suppress(OSError):
            return all(name.lstrip(".").startswith(_PREFIX) for name in os.listdir(path))
        return False

    def _temporary_root(self, tmpdir: str) -> Root:
        usable = (path for path in (tmpdir, *self._fallbacks) if os.access(path, os.R_OK | os.W_OK))
        return self.root_at(next(usable, self._fallbacks[-1]), is_tmpdir=True)

    def root_at(self, path: str, *, is_tmpdir: bool = False) -> Root:
        if (path := os.path.abspath(path)) not in self._roots:
            self._roots[path] = Root(
                path,
                is_the_jobs_own=self._places.is_the_jobs_own(path),
                is_temporary=is_tmpdir or self._places.is_on_this_node(path),
            )
            self._on_used(os.path.join(path, self._name))
        return self._roots[path]

    def lease(self, roots: Mapping[str, Root], job_id: str, *, is_reusable: bool) -> AttemptScratch:
        """Give each variable a directory beneath its root. Raises OSError if none can be made."""
        lease = AttemptScratch(self._start_removing, is_reusable=is_reusable)
        directories: dict[Root, str] = {}
        try:
            for name, root in roots.items():
                if root not in directories:
                    directories[root], used = self._directory_in(root, job_id)
                    lease.roots[directories[root]] = used
                lease.variables[name] = directories[root]
        except OSError:
            lease.clear()
            raise
        return lease

    def _directory_in(self, root: Root, job_id: str) -> tuple[str, Root]:
        """Return a directory and its root, which is another one if this root's disk is full."""
        if not root.is_temporary:  # its results may be looked for later, by the task's id
            os.makedirs(directory := os.path.join(root.path, job_id), exist_ok=True)
            return directory, root
        for fallback in self._fallbacks:
            try:
                return self._temporary_directory_in(root), root
            except OSError:
                root = self._temporary_root(fallback)
        return self._temporary_directory_in(root), root

    def _temporary_directory_in(self, root: Root) -> str:
        while root.spare:
            if os.access(directory := root.spare.pop(), os.W_OK):  # unless a task has emptied /tmp
                return directory
        os.mkdir(directory := os.path.join(root.path, f"{self._name}{next(self._numbers)}"), 0o700)
        for name in root.links:
            os.symlink(os.path.join(root.path, name), os.path.join(directory, name))
        return directory

    def _start_removing(self, directories: list[str]) -> ProcessTree:
        tree = self._descendants.start(partial(removal.start_removing, directories))
        self._descendants.forget(tree)
        return tree

    def remove(self) -> None:
        for path in self._roots:
            removal.remove_all_named(os.path.join(path, self._name))
