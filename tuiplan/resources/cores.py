"""How many cores this process may use, and on which hosts."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from tuiplan.resources.allocation import count_in, grants, this_host
from tuiplan.resources.cgroups import cgroup_limits

_HOST_METHODS = ("system", "affinity", "nproc", "cgroups.cpuset", "cgroups.quota")


class Cores(NamedTuple):
    cores: int
    decided_by: str
    methods: dict[str, int | None]  # None where a method has no answer
    hosts: dict[str, int]


def host_methods(system: int, cgroups: Mapping[str, float]) -> dict[str, int | None]:
    """Return the answers of control groups, rounded half up, between 1 and the host's count."""
    return {
        f"cgroups.{kind}": max(1, min(system, int(cgroups[kind] + 0.5)))
        if kind in cgroups
        else None
        for kind in ("cpuset", "quota")
    }


def inspect_cores(
    *,
    fallback: int | None = None,
    minimum: int = 1,
    maximum: int | None = None,
    fraction: float = 1.0,
    omit: int = 0,
    environment: Mapping[str, str] | None = None,
) -> Cores:
    """Ask every method. The smallest answer wins, and the options then apply in their order.

    `fallback` stands in when nothing limits the process at all, as on a shared login node.
    `omit` is a number of cores to leave free.
    """
    environment = os.environ if environment is None else environment
    system = os.cpu_count() or 1
    affinity = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
    granted = grants(environment)
    serial = environment.get("MC_CORES", "").strip() == "0"
    methods: dict[str, int | None] = {
        **{name: grant.cores for name, grant in granted.items()},
        "mc_cores": 1 if serial else count_in(environment, "MC_CORES"),
        "system": system,
        "affinity": affinity,
        "nproc": affinity or system,  # what nproc prints once OpenMP's variables are removed
        **host_methods(system, cgroup_limits()),
    }
    answers = {name: count for name, count in methods.items() if count}
    decided_by = min(answers, key=answers.__getitem__)
    cores = answers[decided_by]
    if fallback and cores == system and all(name in _HOST_METHODS for name in answers):
        cores, decided_by = min(fallback, system), "fallback"
    for option, changed in (
        ("minimum", lambda count: max(count, minimum)),
        ("fraction", lambda count: int(count * fraction)),
        ("omit", lambda count: count - omit),
        ("maximum", lambda count: min(count, maximum or count)),
    ):
        if (count := max(1, changed(cores))) != cores:  # type: ignore[no-untyped-call]
            cores, decided_by = count, option
    hosts = next((grant.hosts for grant in granted.values() if grant.hosts), {})
    if not hosts:
        hosts = {"localhost": cores}
    elif affinity == 1 < system and (here := this_host(hosts, environment)):
        hosts = {**hosts, here: 1}  # pinned: what it starts on this host is pinned too
    return Cores(cores, decided_by, methods, hosts)


def available_cores(
    *,
    fallback: int | None = None,
    minimum: int = 1,
    maximum: int | None = None,
    fraction: float = 1.0,
    omit: int = 0,
) -> int:
    """Return how many cores this process may use on this host. See `inspect_cores`."""
    return inspect_cores(
        fallback=fallback, minimum=minimum, maximum=maximum, fraction=fraction, omit=omit
    ).cores


def available_hosts() -> dict[str, int]:
    """Return the cores on each host of the enclosing job, or else on `localhost`."""
    return inspect_cores().hosts
