"""Learning a limit that could not be read, from a job that was refused for it."""

import math
from typing import Any

from tuiplan.daemon.context import Context
from tuiplan.model.job import Job
from tuiplan.model.machine import FROM_FILE
from tuiplan.model.units import format_duration
from tuiplan.store import submission

_USUAL_MINUTES = (1, 5, 10, 15, 30, 60, 120, 240, 360, 480, 720, 1440, 2880, 4320, 10080)
_GUESSES = 8  # for one queue, before the user is asked


def learn_or_pause(context: Context, job: Job, limit: str | None, reason: str) -> None:
    queue = context.machine.queues.get(job.queue or "")
    if queue and limit == "size":  # PBS and Grid Engine do not say which
        unknown = [
            name
            for name in ("max_time", "max_nodes")
            if getattr(queue, name) in (None, math.inf) or "learnt" in queue.sources.get(name, "")
        ]
        usable = [name for name in unknown if _just_below(job, name)]
        limit = usable[len(_learnt(context, job)) % len(usable)] if usable else None
    value = _just_below(job, limit)
    stated = queue is None or FROM_FILE in queue.sources.get(limit or "", "")
    known = _learnt(context, job)
    if any(name == limit and held <= (value or 0) for _, name, held, _ in known):
        return  # another job of the same plan has taught it already
    if value and limit and not stated and len(known) < _GUESSES:
        note_limit(context, job.queue or "", limit, value)
    else:
        with context.store.transaction():
            others = [each for each in context.store.get("learnt_limits", []) if each not in known]
            context.store.set("learnt_limits", others)  # those guesses did not help
            submission.pause(
                context.store,
                context.now,
                f"queue {job.queue} refused a job: {reason}. Then `tuiplan resume`",
            )


def _learnt(context: Context, job: Job) -> list[list[Any]]:
    learnt = context.store.get("learnt_limits", [])
    return [each for each in learnt if each[0] == job.queue and context.since(each[3]) < 86400]


def _just_below(job: Job, limit: str | None) -> float | None:
    if limit == "max_time":
        return max(
            (60 * each for each in _USUAL_MINUTES if 60 * each < (job.walltime or 0)), default=None
        )
    asked = {"max_nodes": job.nodes, "max_cores": job.cores, "max_gpus": job.gpus}.get(limit or "")
    return 2 ** math.ceil(math.log2(asked) - 1) if asked and asked > 1 else None


def note_limit(context: Context, queue: str, limit: str, value: float) -> None:
    store = context.store
    with store.transaction():
        kept = [each for each in store.get("learnt_limits", []) if context.since(each[3]) < 86400]
        store.set("learnt_limits", [*kept, [queue, limit, value, context.now]])
        submission.ask_for_plan(store)
        shown = format_duration(value) if limit == "max_time" else f"{value:g}"
        context.event(
            f"Queue {queue} refused a job, so its {limit} is taken to be {shown}", "warning"
        )
