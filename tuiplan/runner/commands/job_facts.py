"""A task as Slurm's commands would describe it, if it were a job."""

import os
import time
from collections.abc import Mapping, Sequence
from typing import NotRequired, TypedDict

from tuiplan.protocol import scripts
from tuiplan.protocol.jobdir import Entry, Origin
from tuiplan.runner.choose import Place

_LONGEST_COMMAND = 500


class JobFacts(TypedDict):
    """Times are seconds since 1970."""

    id: str
    array: NotRequired[tuple[int, int]]  # the array's id, and the index
    task: int
    attempt: int
    name: str
    state: str  # in Slurm's words, such as RUNNING
    reason: NotRequired[str]  # why it is PENDING
    exit_code: NotRequired[int]
    restarts: int
    may_requeue: bool
    partition: str
    account: NotRequired[str]
    qos: NotRequired[str]
    hosts: list[str]
    cpus: int
    ranks: int
    mem: int  # MB
    submitted: float
    started: NotRequired[float]
    ended: NotRequired[float]
    limit: NotRequired[float]  # seconds
    command: str
    directory: str
    stdout: NotRequired[str]
    stderr: NotRequired[str]


def of_attempt(
    entry: Entry,
    job_id: str,
    environment: Mapping[str, str],
    places: Sequence[Place],
    hosts: list[str],
    origin: Origin,
) -> JobFacts:
    """Return the facts of an attempt that starts now."""
    setup, now = entry.get("setup", {}), int(time.time())
    facts: JobFacts = {
        "id": job_id,
        "task": entry["task"],
        "attempt": entry["attempt"],
        "name": environment.get("SLURM_JOB_NAME") or entry.get("name") or entry["group"],
        "state": "RUNNING",
        "restarts": entry.get("restarts", 0),
        "may_requeue": setup.get("restartable", True),
        "partition": environment.get("SLURM_JOB_PARTITION", ""),
        "account": environment.get("SLURM_JOB_ACCOUNT", ""),
        "qos": environment.get("SLURM_JOB_QOS", ""),
        "hosts": [hosts[place.node] for place in places],
        "cpus": sum(place.demand.cores for place in places),
        "ranks": sum(place.demand.ranks for place in places),
        "mem": places[0].demand.mem,
        "submitted": now,
        "started": now,
        "limit": int(environment["TUIPLAN_DEADLINE"]) - now,
        "command": entry["command"][:_LONGEST_COMMAND],
        "directory": os.path.normpath(os.path.join(origin["cwd"], setup.get("cwd", ""))),
        "stdout": setup.get("stdout", ""),
        "stderr": setup.get("stderr", ""),
    }
    if (element := scripts.element_of(entry["command"])) and element.array_index is not None:
        facts["array"] = element.array_id, element.array_index
    return facts
