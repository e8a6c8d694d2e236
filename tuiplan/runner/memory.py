"""How much memory tasks use, from /proc. Elsewhere than on Linux nothing is seen."""

import contextlib
import os
import re
from collections.abc import Collection

_PAGE_MB = os.sysconf("SC_PAGE_SIZE") / 2**20


def _read(path: str) -> bytes:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read()
    return b""


def resident(groups: Collection[int]) -> dict[int, dict[int, float]]:
    """The MB of each process of each process group."""
    found: dict[int, dict[int, float]] = {group: {} for group in groups}
    for name in os.listdir("/proc") if os.path.isdir("/proc/self") else ():
        fields = _read(f"/proc/{name}/stat").rpartition(b")")[2].split() if name.isdigit() else []
        if fields and int(fields[2]) in found:
            found[int(fields[2])][int(name)] = int(fields[21]) * _PAGE_MB
    return found


def own_share(pid: int, resident_mb: float) -> float:
    """Memory that the kernel cannot drop, with shared pages counted in part. Slow to read."""
    parts = re.findall(rb"^Pss_(?:Anon|Shmem): +(\d+)", _read(f"/proc/{pid}/smaps_rollup"), re.M)
    return sum(map(int, parts)) / 1024 if parts else resident_mb


def kills_for_memory() -> int:
    """How many processes the kernel has killed for memory on this host, in any cgroup."""
    match = re.search(rb"^oom_kill (\d+)", _read("/proc/vmstat"), re.M)
    return int(match[1]) if match else 0
