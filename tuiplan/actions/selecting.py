"""A selection as an action, with its names checked.

Groups and failures are left for the owner to look up, since another host's copy may be behind.
"""

import json
import os
import shlex

from msgspec.structs import replace

from tuiplan.model.actions import Cancel, Forget, Resubmit
from tuiplan.model.errors import InputError
from tuiplan.model.job import Changes
from tuiplan.model.selection import UNSUCCESSFUL, Selection
from tuiplan.runner.env.environment import outside_any_job
from tuiplan.store import changes as stored_changes
from tuiplan.store import ordinary, selecting, tasks
from tuiplan.store.database import Store


def cancelling(store: Store, selection: Selection) -> Cancel:
    if selection.is_narrowed:
        return Cancel(at=store.now(), tasks=_narrowed(store, selection))
    by_group = not replace(selection.filters, groups=())
    return Cancel(
        at=store.now(),
        tasks=_task_ids(store, selection, with_filtered=not by_group),
        groups=list(selection.groups) if by_group else [],
        jobs=selecting.resolve_jobs(store, selection.jobs),
        everything=selection.everything,
    )


def resubmitting(store: Store, selection: Selection, changes: Changes) -> Resubmit:
    if selection.is_narrowed:
        return Resubmit(at=store.now(), tasks=to_resubmit(store, selection), changes=changes)
    by_other = replace(selection.filters, groups=(), states=())
    failed = set(selection.states) == set(UNSUCCESSFUL) and not by_other
    by_group = failed or not replace(selection.filters, groups=())
    ids = _task_ids(store, selection, with_filtered=not by_group)
    return Resubmit(
        at=store.now(),
        tasks=list(tasks.matching(store, selection)) if selection.everything else ids,
        groups=list(selection.groups) if by_group else [],
        jobs=selecting.resolve_jobs(store, selection.jobs),
        failed=failed,
        changes=changes,
    )


def with_ordinary_jobs(store: Store, action: Resubmit, line: str | None) -> Resubmit:
    """They run in the environment of this process. `line` is the command for one of them."""
    found = ordinary.repeats(store, action.jobs)
    if line is not None and (len(found) != 1 or not found[0].job.scheduler_id):
        raise InputError("a command to submit with needs one ordinary job, or one array")
    if not found:
        return action
    environment = json.dumps(outside_any_job(os.environ))
    return replace(action, environment=environment, line=[] if line is None else _words_of(line))


def _words_of(line: str) -> list[str]:
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise InputError(f"the command cannot be read: {str(error).lower()}") from error
    if words[:1] != ["sbatch"] or len(words) < 2:
        raise InputError("the command must be sbatch, with its options and its script")
    return words


def forgetting(store: Store, selection: Selection) -> Forget:
    return Forget(at=store.now(), tasks=_narrowed(store, selection))


def to_resubmit(store: Store, selection: Selection) -> list[int]:
    """Among failures, a task that only a parent blocks is freed with it, and keeps its fields."""
    found = _narrowed(store, selection)
    if set(selection.states) != set(UNSUCCESSFUL):
        return found
    wanted = stored_changes.select(store, stored_changes.FAILED, tasks=found).keys()
    return sorted(wanted | set(selecting.resolve(store, selection.tasks)).intersection(found))


def _narrowed(store: Store, selection: Selection) -> list[int]:
    selecting.check_groups(store, selection.groups)
    return list(tasks.matching(store, selection))


def _task_ids(store: Store, selection: Selection, *, with_filtered: bool) -> list[int]:
    selecting.check_groups(store, selection.groups)
    named = selecting.resolve(store, selection.tasks)
    if with_filtered and selection.filters:
        return list(dict.fromkeys([*named, *tasks.matching(store, selection.filters)]))
    return named
