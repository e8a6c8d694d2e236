"""How much memory tasks use, from /proc. Elsewhere than on Linux nothing is seen."""

import re
from collections.abc import Collection

from tuiplan.runner.groups import members, read


def resident(groups: Collection[int]) -> dict[int, dict[int, float]]:
    """The MB of each process of each process group."""
    return {
        group: {pid: each.resident_mb for pid, each in processes.items()}
        for group, processes in members(groups).items()
    }


def own_share(pid: int, resident_mb: float) -> float:
    """Memory that the kernel cannot drop, with shared pages counted in part. Slow to read."""
    parts = re.findall(rb"^Pss_(?:Anon|Shmem): +(\d+)", read(f"/proc/{pid}/smaps_rollup"), re.M)
    return sum(map(int, parts)) / 1024 if parts else resident_mb


def kills_for_memory() -> int:
    """How many processes the kernel has killed for memory on this host, in any cgroup."""
    match = re.search(rb"^oom_kill (\d+)", read("/proc/vmstat"), re.M)
    return int(match[1]) if match else 0
