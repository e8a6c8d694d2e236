"""The limits of a PBS or Torque queue or server, as they apply to one user's jobs."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from tuiplan.model.site.limits import (
    CORES,
    GPUS,
    JOBS,
    MEMORY,
    NODES,
    TIME,
    UNLIMITED,
    Limit,
    Scope,
)
from tuiplan.schedulers import quantities
from tuiplan.schedulers.pbs.listings import Record

DEFAULT_PROJECT = "_pbs_project_default"

_RESOURCES = {
    "": JOBS,
    "walltime": TIME,
    "nodect": NODES,
    "ncpus": CORES,
    "procct": CORES,
    "procs": CORES,
    "mem": MEMORY,
    "ngpus": GPUS,
}
# A setting on several jobs -> whose they are, unless its rules say, and whether waiting ones count.
_SHARED = {
    "max_queued": (Scope.USER, True),
    "max_queued_res": (Scope.USER, True),
    "queued_jobs_threshold": (Scope.USER, True),
    "queued_jobs_threshold_res": (Scope.USER, True),
    "max_user_queuable": (Scope.USER, True),
    "max_queuable": (Scope.QUEUE, True),
    "max_run": (Scope.USER, False),
    "max_run_res": (Scope.USER, False),
    "max_user_run": (Scope.USER, False),
    "max_user_res": (Scope.USER, False),
    "max_group_run": (Scope.ACCOUNT, False),
    "max_group_res": (Scope.ACCOUNT, False),
    "max_running": (Scope.QUEUE, False),
    "resources_available": (Scope.QUEUE, False),
}
_RULE = re.compile(r"""\[\s*([ugpo])\s*:\s*("[^"]*"|'[^']*'|[^=\]\s]+)\s*=\s*([^\]\s]+)\s*\]""")
_NONE_SET = "neither the queue nor the server sets one"
_LOOKED_FOR = (
    *(Limit(name, Scope.JOB, UNLIMITED, _NONE_SET) for name in (TIME, NODES, CORES, GPUS)),
    *(Limit(name, Scope.USER, UNLIMITED, _NONE_SET) for name in (JOBS, NODES, CORES, GPUS)),
    Limit(JOBS, Scope.USER, UNLIMITED, _NONE_SET, queued=True),
)


class Owner(NamedTuple):
    """The names that PBS looks up in a rule. A job has one group, however many its user has."""

    user: str
    group: str
    project: str = DEFAULT_PROJECT


def of_server(server: Record, owner: Owner) -> tuple[Limit, ...]:
    """Return the limits that hold over all queues together."""
    return tuple(_shared(server, "the server", owner))


def of_queue(name: str, queue: Record, server: Record, owner: Owner) -> tuple[Limit, ...]:
    """Return a queue's limits. Its `resources_max` replaces the server's, even if higher."""
    source = f"queue {name}"
    inherited = {key: value for key, value in server.items() if key not in queue}
    limits = [
        *_of_a_job(queue, source),
        *_of_a_job(inherited, "the server"),
        *_shared(queue, source, owner),
    ]
    if not {"resources_default.ngpus", "default_chunk.ngpus"} & {*queue, *server}:
        # PBS holds a job only to the floors of what it names, and every GPU job has one GPU.
        limits = [limit for limit in limits if (limit.name, limit.value) != ("min_gpus", 1)]
    named = {limit.name for limit in limits}
    return (*limits, *(limit for limit in _LOOKED_FOR if limit.name not in named))


def _of_a_job(record: Record, source: str) -> Iterator[Limit]:
    for key, text in record.items():
        setting, _, resource = key.partition(".")
        floor = setting == "resources_min"
        # Our jobs name no other resource, so no floor of one can refuse them.
        if setting == "resources_max" or (floor and resource in _RESOURCES):
            limit = _limit(resource, text, Scope.JOB, source)
            if limit and (limit.value or not floor):
                yield replace(limit, floor=floor, setting=key)


def _shared(record: Record, source: str, owner: Owner) -> Iterator[Limit]:
    for key, text in record.items():
        setting, _, resource = key.partition(".")
        if setting in _SHARED:
            usual, queued = _SHARED[setting]
            for scope, whose, value in _rules(text, owner) if "[" in text else [(usual, "", text)]:
                if limit := _limit(resource, value, scope, source):
                    yield replace(limit, queued=queued, setting=f"{key} {whose}".strip())


def _rules(text: str, owner: Owner) -> Iterator[tuple[Scope, str, str]]:
    """Yield, of each kind, the rule with the owner's name, or failing that the generic one."""
    rules = {(kind, name.strip("\"'")): value for kind, name, value in _RULE.findall(text)}
    for kind, ours, scope in (
        ("u", owner.user, Scope.USER),
        ("g", owner.group, Scope.ACCOUNT),
        ("p", owner.project, Scope.ACCOUNT),
        ("o", "PBS_ALL", Scope.QUEUE),
    ):
        if name := next((who for who in (ours, "PBS_GENERIC") if (kind, who) in rules), None):
            yield scope, "" if kind in "uo" else f"[{kind}:{name}]", rules[kind, name]


def _limit(resource: str, text: str, scope: Scope, source: str) -> Limit | None:
    value: float | None
    if resource == "cput":  # a job is killed at it, so it must hold with every core busy
        value = quantities.seconds(text)
        return None if value is None else Limit(CORES, scope, value / 60, source, timed=True)
    if resource == "walltime":
        value = quantities.seconds(text)
    elif resource == "mem":
        value = quantities.megabytes(text, "b")
    else:
        value = quantities.count(text)
    if value is None or value < 0:
        return None
    return Limit(_RESOURCES.get(resource, resource), scope, value, source)
