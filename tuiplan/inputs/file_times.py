"""When files were last changed, asked of a shared file system a directory at a time."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterable

from tuiplan.model.errors import InputError


def modified(paths: Iterable[str]) -> dict[str, float]:
    """For those of these absolute paths that are there.

    A listing makes this host forget its earlier misses, answers for all that is absent, and on
    NFS brings the attributes of the rest along.
    """
    by_directory = defaultdict(list)
    for path in paths:
        directory, _, name = path.rpartition("/")
        by_directory[directory].append(name)
    found = {}
    for directory, names in by_directory.items():
        try:
            present = _listed(directory or "/", names)
            for name in present.intersection(names):
                path = f"{directory}/{name}"
                try:  # noqa: SIM105
                    found[path] = os.stat(path).st_mtime  # noqa: PTH116
                except FileNotFoundError:  # a link that leads nowhere
                    pass
        except OSError as error:
            raise InputError(f"cannot look at {error.filename}: {error.strerror}") from error
    return found


def _listed(directory: str, names: list[str]) -> set[str]:
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        try:
            return set(os.listdir(directory))  # noqa: PTH208
        except PermissionError:  # it may still be passed through
            return set(names)
    return set()
