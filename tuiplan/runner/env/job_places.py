"""The directories that a site gives to one job alone, which that job's tasks must not share."""

import os
import re
from functools import cached_property
from typing import NamedTuple

from tuiplan.runner.node import processes

_LOCAL_FILE_SYSTEMS = {"ext3", "ext4", "xfs", "btrfs", "zfs", "tmpfs", "overlay"}
_OF_THE_KERNEL = ("/sys/", "/proc/", "/run/")


class _Mount(NamedTuple):
    point: str
    root: str  # the directory of its file system that is shown there
    kind: str

    def holds(self, path: str) -> bool:
        return f"{path}/".startswith(f"{self.point.rstrip('/')}/")


class JobPlaces:
    """Tells a job's own directories by its real id. `shared` is a directory of the home."""

    def __init__(self, job_id: str | None, shared: str) -> None:
        self.job_id = job_id
        self._shared = os.path.realpath(shared)
        number = re.match(r"\d+", job_id or "")  # PBS's ids go on with the name of a server
        self._names_the_job = re.compile(rf"(?<![^\W_]){number[0]}(?![^\W_])") if number else None

    @cached_property
    def _mounts(self) -> list[_Mount]:
        lines = os.fsdecode(processes.read("/proc/self/mountinfo")).splitlines()
        rows = [line.split() for line in lines]
        return [
            _Mount(point, root, rest[rest.index("-") + 1]) for _, _, _, root, point, *rest in rows
        ]

    @cached_property
    def private_mounts(self) -> list[str]:
        """Return the places, such as /tmp, at which the job sees a directory of its own."""
        points = [
            mount.point
            for mount in self._mounts
            if self._names_the_job
            and self._names_the_job.search(mount.root)
            and not mount.point.startswith(_OF_THE_KERNEL)
            and not mount.holds(self._shared)
            and _is_usable(mount.point)
        ]
        # Slurm's job_container plug-in then mounts a new /dev/shm, which nothing gives away.
        return sorted({*points, "/dev/shm"}) if "/tmp" in points else points

    def is_the_jobs_own(self, path: str) -> bool:
        if not (self._names_the_job and os.path.isabs(path)):
            return False
        is_private = os.path.normpath(path) in self.private_mounts
        return (is_private or bool(self._names_the_job.search(path))) and _is_usable(path)

    def is_on_this_node(self, path: str) -> bool:
        """Whether it is on a local disk that is not the home's, where no result is kept."""
        mount = self._mount_of(os.path.realpath(path))
        return bool(mount and mount.kind in _LOCAL_FILE_SYSTEMS) and (
            os.stat(path).st_dev != os.stat(self._shared).st_dev
        )

    def _mount_of(self, path: str) -> _Mount | None:
        holding = [mount for mount in reversed(self._mounts) if mount.holds(path)]
        return max(holding, key=lambda mount: len(mount.point), default=None)


def _is_usable(path: str) -> bool:
    return os.access(path, os.W_OK) and os.path.isdir(path)
