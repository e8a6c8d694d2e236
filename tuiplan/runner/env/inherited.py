"""What a process hands down beside its variables: its umask and its soft limits."""

import os
import resource
from collections.abc import Collection

from tuiplan.protocol.jobdir import Origin

LIMITS = ("as", "core", "cpu", "data", "fsize", "memlock", "nofile", "nproc", "rss", "stack")


def _number(name: str) -> int:
    return getattr(resource, f"RLIMIT_{name.upper()}")


def own_limits() -> dict[str, int]:
    """Return this process's soft limits, where -1 is unlimited."""
    return {name: resource.getrlimit(_number(name))[0] for name in LIMITS}


def own_umask() -> int:
    """Return the umask. Only setting it reads it portably, so it is strict for that moment."""
    mask = os.umask(0o077)
    os.umask(mask)
    return mask


def allow_files(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard))


class Inherited:
    """While this is entered, a process that is started gets those of the origin.

    posix_spawn cannot set them, so the runner takes them on itself for that moment. `job_limits`
    are what the job began with, and hold for all but the `propagated`. The runner hands on
    descriptors up to `least_files`, so no task can have a lower limit than that.
    """

    def __init__(
        self,
        origin: Origin,
        propagated: Collection[str],
        job_limits: dict[str, int],
        least_files: int,
    ) -> None:
        umask = own_umask()
        self._umasks = origin.get("umask", umask), umask
        added_with = origin.get("limits", {})
        self._limits = []
        for name, wanted in job_limits.items():
            wanted = added_with.get(name, wanted) if name in propagated else wanted
            if name == "nofile":
                wanted = max(wanted, least_files)
            soft, hard = resource.getrlimit(_number(name))
            if hard >= 0 and not 0 <= wanted <= hard:
                wanted = hard
            if wanted != soft:
                self._limits.append((_number(name), (wanted, hard), (soft, hard)))

    def __enter__(self) -> None:
        os.umask(self._umasks[0])
        for number, theirs, _ in self._limits:
            resource.setrlimit(number, theirs)

    def __exit__(self, *_: object) -> None:
        os.umask(self._umasks[1])
        for number, _theirs, ours in self._limits:
            resource.setrlimit(number, ours)
