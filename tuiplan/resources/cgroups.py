"""The limits on CPUs that control groups put on this process."""

from collections.abc import Iterator
from pathlib import Path

from tuiplan.resources.hostlist import ranges


def cgroup_limits(proc: Path = Path("/proc/self")) -> dict[str, float]:
    """The tightest `cpuset` and `quota` anywhere from this process's group up to the root."""
    limits: dict[str, float] = {}
    for directory in _groups(proc):
        for kind, cpus in _limits_in(directory):
            limits[kind] = min(cpus, limits.get(kind, cpus))
    return limits


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="surrogateescape").strip()
    except OSError:
        return ""


def _groups(proc: Path) -> Iterator[Path]:
    mounts = [line.split() for line in _read(proc / "mounts").splitlines()]
    for line in _read(proc / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        wanted = set(controllers.split(",")) & {"cpu", "cpuset"}
        for _, point, kind, options, *_ in mounts:
            version_1 = kind == "cgroup" and wanted & set(options.split(","))
            if version_1 or (kind == "cgroup2" and not controllers):
                # In a container the leaf may not exist, and its limits are at the mount's root.
                leaf = Path(path.lstrip("/"))
                yield from (Path(point) / group for group in (leaf, *leaf.parents))


def _limits_in(directory: Path) -> Iterator[tuple[str, float]]:
    for name in ("cpuset.cpus", "cpuset.cpus.effective"):
        if listed := _read(directory / name):
            yield "cpuset", len({cpu for span, _ in ranges(listed) for cpu in span})
    version_1 = [_read(directory / f"cpu.cfs_{name}_us") for name in ("quota", "period")]
    for quota in (_read(directory / "cpu.max").split(), version_1):
        if len(quota) == 2 and all(field.isdecimal() and int(field) for field in quota):
            yield "quota", int(quota[0]) / int(quota[1])
