"""Asks a shared file system when files were last changed, a directory at a time."""

import os
from collections import defaultdict
from collections.abc import Iterable

from tuiplan.model.errors import InputError


def modified(paths: Iterable[str]) -> dict[str, float]:
    """Return the time of each of these absolute paths that exists.

    A listing makes this host forget its earlier misses, answers for all that is absent, and on
    NFS brings the attributes of the rest along.
    """
    by_directory = defaultdict(list)
    for path in paths:
        directory, _, name = path.rpartition("/")
        by_directory[directory].append(name)
    times = {}
    for directory, names in by_directory.items():
        try:
            present = _listed(directory or "/", names)
            for name in present.intersection(names):
                path = f"{directory}/{name}"
                try:  # noqa: SIM105
                    times[path] = os.stat(path).st_mtime  # noqa: PTH116
                except FileNotFoundError:  # a link that leads nowhere
                    pass
        except OSError as error:
            raise InputError(f"cannot look at {error.filename}: {error.strerror}") from error
    return times


def _listed(directory: str, names: list[str]) -> set[str]:
    try:
        return set(os.listdir(directory))  # noqa: PTH208
    except (FileNotFoundError, NotADirectoryError):
        return set()
    except PermissionError:  # it may still be passed through
        return set(names)
