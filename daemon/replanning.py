"""Planning what is not yet in a job, when something has changed enough to be worth it."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from typing import Any

from tuiplan.daemon.context import Context
from tuiplan.daemon.following import withdraw
from tuiplan.model.errors import InputError, SchedulerError
from tuiplan.model.job import JobState
from tuiplan.model.plan import Observation
from tuiplan.planning.estimates import learn
from tuiplan.planning.planner import plan
from tuiplan.store import dependencies, jobs, submission, tasks, work
from tuiplan.views.plans import situation

_WORTH_REPLANNING = 0.1  # of the tasks planned, or of a group's expected time
_GATHER_POLLS = 5
_STALE = 1800
_IDLE_NODES_LAST = 300
_PATIENCE = 1800


def replan_if_due(context: Context) -> None:
    store = context.store
    last = store.get("planned_with") or {}
    if not _is_due(context, last):
        return
    asked, ended = store.get("replan"), store.get("ended", 0)
    ready = work.ready(store, context.now)
    if ready.ids:
        _refresh_idle_nodes(context)
    now = situation(store, ready, context.now)
    try:
        made = plan(ready, context.machine, now)
    except InputError as error:
        submission.pause(
            store, context.now, f"the machine file's [planning] cannot be met: {error}"
        )
        made = plan(work.NOTHING, context.machine)
    with store.transaction():
        if store.get("replan") != asked:  # tasks changed meanwhile; the next tick plans them
            return
        work.save_plan(store, made)
        store.set("returned", None)
        store.set("returned_since", None)
        store.set(
            "planned_with",
            {
                "asked": asked,
                "at": context.now,
                "ended": ended,
                "deferred": len(made.deferred),
                "blocked": len(made.blocked),
                "groups": sorted({needs.group for needs in ready.needs.values()})[:200],
                "learnt": _summary(now.history),
                "hold": (work.next_hold(store, context.now) or [None])[0],
                "seconds": made.seconds,
            },
        )
        if len(made.blocked) > last.get("blocked", 0):
            task, reason = next(iter(made.blocked.items()))
            context.event(
                f"Blocked: {len(made.blocked):,}, such as task {task}: {reason}", "warning"
            )
    dependencies.update_gates(store)


def _is_due(context: Context, last: dict[str, Any]) -> bool:
    store = context.store
    if (
        not last
        or store.get("replan") != last["asked"]
        or context.now >= (last["hold"] or math.inf)
    ):
        return True
    planned = jobs.planned_tasks(store)
    if (
        (returned := store.get("returned", 0))
        and returned >= _WORTH_REPLANNING * planned
        and _gathered(context)
    ):
        return True
    if not (planned or last["deferred"] or last["blocked"]):
        return False
    if last["deferred"]:
        scouting = sum(bool(job.scouts) for job in jobs.watched(store) if job.open) + bool(planned)
        if not scouting or context.since(last["at"]) >= 300:
            return True
    elif planned and planned < 50_000 and context.since(last["at"]) >= _STALE:
        return True  # waits have been seen since
    return _has_learnt(context, last)


def _gathered(context: Context) -> bool:
    """Tasks come back one by one. While others run, wait a little, so that they share a job."""
    store = context.store
    if context.machine.scheduler == "local" or not tasks.counts(store)["running"]:
        return True
    if (since := store.get("returned_since")) is None:
        store.set("returned_since", since := context.now, notable=False)
    return context.since(since) >= _GATHER_POLLS * context.machine.poll


def _has_learnt(context: Context, last: dict[str, Any]) -> bool:
    store = context.store
    ended, looked = store.get("ended", 0), last.get("looked", last["ended"])
    if ended - looked < max(1, min(looked - last["ended"], 2000)):
        return False
    store.set("planned_with", last | {"looked": ended}, notable=False)
    learnt = _summary(work.history(store, last["groups"], context.now))
    return any(
        abs(new - old) > worth * max(new, old)
        for group, figures in learnt.items()
        for new, old, worth in zip(
            figures, last["learnt"].get(group, (1, 0, 0, 0)), (0.15, 0.15, 0.3, 0), strict=True
        )
    )


def _summary(history: Mapping[str, Sequence[Observation]]) -> dict[str, list[float]]:
    learnt = {group: learn(observations) for group, observations in history.items()}
    return {
        group: [each.factor, each.seconds or 0, each.memory, each.complete >= 8]
        for group, each in learnt.items()
    }


def _refresh_idle_nodes(context: Context) -> None:
    store = context.store
    if context.since(store.get("idle_nodes", {}).get("at")) >= _IDLE_NODES_LAST and not store.get(
        "poll", {}
    ).get("failures"):
        idle = {}
        with contextlib.suppress(SchedulerError):
            idle = context.scheduler.idle_nodes()
        store.set("idle_nodes", {"at": context.now, "queues": idle}, notable=False)


def reshape(context: Context) -> None:
    """Split a job that has waited too long, when there is room to submit its parts.

    A place in the queue is worth keeping, so this is only for the last work, and one job at a time.
    """
    store, machine = context.store, context.machine
    ours = [job for job in jobs.watched(store) if job.open and not job.attached]
    if machine.planning.objective == "cost" or store.get("returned") or submission.paused(store):
        return
    for job in sorted(ours, key=lambda job: -(job.node_hours or 0)):
        queue = machine.queues.get(job.queue or "")
        waited = context.since(job.submitted)
        if (
            not queue
            or job.state is not JobState.PENDING
            or job.scouts
            or waited < max(_PATIENCE, job.seconds or 0)
        ):
            continue
        soon = job.expected_start is not None and job.expected_start - context.now < max(
            _PATIENCE, (job.seconds or 0) / 2
        )
        parts = min(
            (job.tasks or 0) / (job.workers or 1) * (job.nodes or 1) / queue.min_nodes,
            _room(context, queue.name),
        )
        if (
            parts >= 4
            and not soon
            and not jobs.waits_for_own_reason(store, job.id)
            and not jobs.planned(store, 1)
        ):
            withdraw(context, job, "it had waited long, and smaller jobs should start sooner")
            submission.ask_for_plan(store)
            return


def _room(context: Context, name: str) -> float:
    queue, machine = context.machine.queues[name], context.machine
    limits = (queue.submit_limit, queue.run_limit, machine.submit_limit, machine.run_limit)
    most = min((limit for limit in limits if limit is not None), default=math.inf)
    return most + 1 - sum(job.elements for job in jobs.watched(context.store) if job.live)
