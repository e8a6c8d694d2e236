"""Asking the scheduler about the user's jobs. A failed poll changes none of them."""

import logging
from typing import Any

from tuiplan.daemon import learning
from tuiplan.daemon.context import Context
from tuiplan.daemon.following import withdraw
from tuiplan.model.errors import SchedulerError
from tuiplan.model.job import ENDED, Job, JobReport, JobState
from tuiplan.store import changes, jobs

log = logging.getLogger(__name__)

# When there is something to gain by it, a poll may come early: but only a few times in a row.
_EARLY_GAP = 2
_EARLY_POLLS, _EARLY_WITHIN = 15, 300
_FRESH = 5
_LONGEST_BACK_OFF = 900
_RECORD_PATIENCE = 600


def state(context: Context) -> dict[str, Any]:
    return context.store.get("poll") or {}


def is_due(context: Context, *, early: bool) -> bool:
    last, interval = state(context), context.machine.poll
    if failures := last.get("failures", 0):
        interval = min(
            max(interval, _LONGEST_BACK_OFF), max(1, interval) * 2 ** min(20, failures - 1)
        )
    elif early and context.machine.scheduler == "local":
        interval = 0
    elif early:
        spent = len(_recent(context, last)) >= _EARLY_POLLS
        interval = min(interval, _EARLY_WITHIN / _EARLY_POLLS if spent else _EARLY_GAP)
    return context.since(last.get("at")) >= interval


def _recent(context: Context, last: dict[str, Any]) -> list[float]:
    return [at for at in last.get("recent", []) if context.since(at) < _EARLY_WITHIN][
        -_EARLY_POLLS:
    ]


def is_fresh(context: Context) -> bool:
    last = state(context)
    return not last.get("failures") and context.since(last.get("ok")) <= min(
        context.machine.poll, _FRESH
    )


def poll(context: Context) -> bool:
    store, now, last = context.store, context.now, state(context)
    watched = jobs.watched(store)
    try:
        reports = context.scheduler.poll([job.ref for job in watched if job.managed and job.live])
    except SchedulerError as error:
        if not last.get("failures"):
            context.event(f"The scheduler does not answer: {error}", "warning")
        failed = {"at": now, "failures": last.get("failures", 0) + 1, "error": str(error)}
        store.set("poll", last | failed)
        return False
    if last.get("failures"):
        context.event("The scheduler answers again")
    shown = {_take_report(context, report) for report in reports}
    for job in watched:
        if job.live and job.id not in shown:
            _note_absence(context, job)
    store.set(
        "poll",
        {"at": now, "ok": now, "recent": [*_recent(context, last), now]},
        notable=bool(last.get("failures")),
    )
    _get_last_records(context)
    return True


def _take_report(context: Context, report: JobReport) -> int:
    store, ended = context.store, report.state in ENDED
    job = jobs.find(store, report)
    if job is None:
        if ended and "[" in report.scheduler_id and not report.started:
            return 0  # what was left of an array
        with store.transaction():
            return jobs.insert(
                store,
                report,
                live=not ended,
                unrecorded=ended,
                seen=context.now,
                gone=context.now if ended else None,
            )
    if ended and not job.live:
        return job.id
    if (
        job.managed
        and job.scheduler_id
        and jobs.number_of(job.scheduler_id) != jobs.number_of(report.scheduler_id)
    ):
        return 0  # a twin, from a wrapper that submitted twice; the claim lets only one run
    fields = jobs.differences(job, report)
    if job.seen is None:
        fields["seen"] = context.now
    if ended:
        fields |= {"live": False, "unrecorded": True, "gone": context.now}
    elif not job.live or job.gone is not None:
        fields |= {"live": True, "unrecorded": False, "gone": None, "ended": None}
    if job.withdrawn:
        fields.pop("reason", None)
    if fields:
        jobs.update(store, job.id, notable=fields.keys() != {"expected_start"}, **fields)
    if job.managed and job.withdrawn and not ended and not job.live:
        with store.transaction():  # given up as never submitted, and here after all
            changes.post_for_scheduler(store, job.id)
    if (
        job.managed
        and job.open
        and report.stuck
        and withdraw(context, job, report.reason or "it can never start")
    ):
        learning.learn_or_pause(context, job, report.limit, report.reason or "")
    return job.id


def _note_absence(context: Context, job: Job) -> None:
    """Absence is not an end. A job that has never been seen may yet appear."""
    store = context.store
    if not job.managed and job.array and not job.started:
        jobs.delete(store, job.id)  # the waiting rest of an array has a new id as it shrinks
    elif (
        job.seen is not None or job.claimed or context.since(job.submitted) >= context.machine.grace
    ):
        jobs.update(store, job.id, live=False, unrecorded=True, gone=job.gone or context.now)
    elif job.gone is None:
        jobs.update(store, job.id, notable=False, gone=context.now)


def _get_last_records(context: Context) -> None:
    store = context.store
    lacking = [
        job for job in jobs.watched(store) if job.gone is not None and (job.unrecorded or job.live)
    ]
    if not lacking:
        return
    try:
        records = context.scheduler.outcomes([job.ref for job in lacking])
    except SchedulerError as error:
        log.info("no accounting records: %s", error)
        records = []
    wanted, got = {job.id for job in lacking}, set()
    for record in (record for record in records if record.state in ENDED):
        job = jobs.find(store, record)
        if job and job.id in wanted:
            fields = jobs.differences(job, record)
            if job.state in ENDED and (job.withdrawn or not record.reason):
                fields.pop("reason", None)
            jobs.update(store, job.id, **fields, live=False, unrecorded=False)  # type: ignore[arg-type]
            got.add(job.id)
        elif job is None and _is_earlier_run(record, lacking):
            with store.transaction():
                jobs.insert(store, record)
    for job in lacking:
        if (
            job.id not in got
            and not job.live
            and context.since(job.gone) >= max(_RECORD_PATIENCE, context.machine.grace)
        ):
            _without_record(context, job)


def _is_earlier_run(record: JobReport, lacking: list[Job]) -> bool:
    """Of a job that was requeued, or an array's element that no poll saw. Not an older job's id."""
    return any(
        not job.managed
        and job.name == record.name
        and (record.ended or 0) >= (job.submitted or job.seen or 0)
        for job in lacking
    )


def _without_record(context: Context, job: Job) -> None:
    fields: dict[str, object] = {"unrecorded": False}
    if job.state not in ENDED and not job.managed:
        fields |= {
            "state": JobState.UNKNOWN,
            "reason": "it left the queue, and the scheduler has no record of it",
        }
    if job.ended is None and not job.open:
        fields["ended"] = job.gone
    jobs.update(context.store, job.id, **fields)  # type: ignore[arg-type]
