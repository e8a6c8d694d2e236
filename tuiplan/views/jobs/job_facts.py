"""Describes stored tasks as the jobs that their ids stand for, to answer Slurm's commands."""

import json
import os
import re
from pathlib import Path

from tuiplan.home.paths import Home
from tuiplan.home.scripts import ScriptCopies
from tuiplan.model.errors import InputError
from tuiplan.model.task import TaskState, TaskStatus
from tuiplan.protocol import job_ids, scripts
from tuiplan.runner.commands.job_facts import JobFacts
from tuiplan.store.db.database import Store
from tuiplan.store.queries import selections, tasks
from tuiplan.store.tasks.task_ids import task_of

_STATES = {
    TaskState.PENDING: "PENDING",
    TaskState.QUEUED: "PENDING",
    TaskState.RUNNING: "RUNNING",
    TaskState.DONE: "COMPLETED",
    TaskState.FAILED: "FAILED",
    TaskState.BLOCKED: "CANCELLED",
    TaskState.CANCELLED: "CANCELLED",
}
_OF_THE_LAST_OUTCOME = {"timeout": "TIMEOUT", "memory": "OUT_OF_MEMORY"}


def tasks_meant_by(home: Home, store: Store, word: str) -> list[int]:
    """Return the tasks of an id such as `N`, `N_3` or `N.batch`; none if it is not this home's."""
    if not (match := re.fullmatch(r"([0-9]{1,10})(_[0-9]{1,10})?(_\*)?(\.\w+)?", word)):
        return []
    number = int(match[1])
    if number in job_ids.OF_TASKS:
        return [task] if (task := task_of(store, number)) else []
    if not (held := ScriptCopies(home, keeps=False).holding(number)):
        return []
    first_id, _ = held
    try:
        elements = selections.resolve(store, [f"{first_id}{match[2] or ''}"])
    except InputError:
        return []
    if number == first_id:
        return elements
    return [task.id for task in tasks.among(store, elements) if _id_of(task) == str(number)]


def _id_of(task: TaskStatus) -> str | None:
    element = scripts.element_of(task.command)
    return str(element.job_id) if element else None


def facts_of(home: Home, store: Store, word: str) -> list[JobFacts]:
    meant = tasks.among(store, tasks_meant_by(home, store, word))
    return [_facts(home, store, task, word.partition(".")[0]) for task in meant]


def _facts(home: Home, store: Store, task: TaskStatus, word: str) -> JobFacts:
    given, attempts = tasks.as_given(store, task.id), tasks.attempts(store, task.id)
    added, origin = tasks.added(store, task.id)
    has_begun = task.state not in (TaskState.PENDING, TaskState.QUEUED)
    facts: JobFacts = {
        "id": _id_of(task) or word,
        "task": task.id,
        "attempt": attempts[-1].number if attempts else 0,
        "name": task.name or task.group,
        "state": _STATES[task.state],
        "restarts": max(0, len(attempts) - 1),
        "may_requeue": given.setup.restartable,
        "partition": given.needs.queue or "",
        "hosts": [task.host] if task.host and has_begun else [],
        "cpus": max(1, given.needs.ranks) * (given.needs.threads or 1),
        "ranks": max(1, given.needs.ranks),
        "mem": given.needs.mem or 0,
        "submitted": added,
        "command": task.command,
        "directory": os.path.normpath(Path(json.loads(origin)["cwd"], given.setup.cwd or "")),
        "exit_code": task.exit_code or 0,
    }
    if not has_begun:
        facts["reason"] = "Dependency" if given.needs.awaited else "Priority"
    if has_begun and task.started:
        facts["started"] = task.started
    if has_begun and task.ended:
        facts["ended"] = task.ended
    if limit := given.setup.timeout:
        facts["limit"] = limit
    if attempts and task.state in (TaskState.FAILED, TaskState.BLOCKED):
        facts["state"] = _OF_THE_LAST_OUTCOME.get(attempts[-1].outcome or "", "FAILED")
    if element := scripts.element_of(task.command):
        held = ScriptCopies(home, keeps=False).holding(element.array_id)
        facts["name"] = held[1].name if held else facts["name"]
        if element.array_index is not None:
            facts["array"] = element.array_id, element.array_index
    return facts
