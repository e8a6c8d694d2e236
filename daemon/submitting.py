"""Submitting planned jobs: the intent is recorded first, and a reply has three outcomes."""

import contextlib
import shutil

from tuiplan.actions.machines import hosts_to_avoid
from tuiplan.daemon import learning, manifests, polling, room
from tuiplan.daemon.context import Context
from tuiplan.daemon.following import take_claim, withdraw
from tuiplan.model.job import Job, JobState
from tuiplan.model.task import URGENT
from tuiplan.model.text import plural
from tuiplan.model.units import format_duration
from tuiplan.schedulers.protocol import Accepted, JobRequest, Rejected, Submission
from tuiplan.store import jobs, submission, work
from tuiplan.views.queues import counted_in

_JOBS_IN_A_TICK = 25
_LONGEST_BACK_OFF = 900


def submit_jobs(context: Context) -> str | None:
    """Returns why planned jobs are left waiting, if they are."""
    store = context.store
    planned = jobs.planned_first(store, _JOBS_IN_A_TICK)
    if not planned or submission.paused(store):
        return None
    retry = store.get("retry_submission")
    if retry and context.since(retry["at"]) < retry["after"]:
        return f"{retry['reason']}. It will be tried again"
    reason = None
    live = [job for job in jobs.watched(store) if job.live]
    for job in planned[: 4 * _JOBS_IN_A_TICK]:
        full = room.why_not(job, live, context.machine)
        if not full and not polling.is_fresh(context):
            # The user may have submitted jobs of their own since the last poll.
            if not (polling.is_due(context, early=True) and polling.poll(context)):
                return None
            live = [job for job in jobs.watched(store) if job.live]
            full = room.why_not(job, live, context.machine)
        if full:
            reason = reason or full.reason
            if job.priority >= URGENT:
                _make_way(context, full)
        elif over := _over_budget(context, job, live):
            return over
        elif not _submit(context, job):
            return (store.get("retry_submission") or {}).get("reason")
        else:
            live += [each for each in jobs.among(store, [job.id]) if each.live]
    return reason


def _make_way(context: Context, full: room.Full) -> None:
    """For urgent work, the newest waiting job of ours gives up its place."""
    if not any(job.withdrawn for job in full.holders):
        waiting = [
            job for job in full.holders if job.open and not job.claimed and job.priority < URGENT
        ]
        if waiting and waiting[-1].state is JobState.PENDING:
            withdraw(context, waiting[-1], "urgent tasks needed its place")


def _most_it_costs(job: Job) -> float:
    return (job.share or 0) * (job.walltime or job.seconds or 0) / 3600


def _over_budget(context: Context, job: Job, live: list[Job]) -> str | None:
    if (budget := context.machine.budget) is None:
        return None
    spent, committed = jobs.spent_node_hours(context.store)
    if spent + committed + _most_it_costs(job) <= budget + 1e-9:
        return None
    reason = (
        f"the next job could cost {_most_it_costs(job):,.3g} node-hours, and {spent:,.3g} of the "
        f"budget of {budget:,.6g} are spent"
    )
    if committed or any(each.managed for each in live):
        return f"{reason}; jobs that are out may cost {committed:,.3g} more"
    submission.pause(
        context.store, context.now, f"{reason}. Raise `budget` in {context.home.machine_file}"
    )
    return reason


def _submit(context: Context, planned: Job) -> bool:
    """False if no more should be tried just now."""
    store, machine = context.store, context.machine
    assert planned.shape
    node = machine.queues[planned.shape.queue].nodes[planned.shape.kind]
    with store.transaction():
        if store.get("replan") != store.get("planned_with")["asked"]:
            return False  # its tasks may have changed
        entries, origins = work.entries(
            store, jobs.layout(store, planned.id), planned.shape.launched
        )
        if not entries:
            jobs.delete(store, planned.id)
            return True
        work.hand_over(store, planned.id, entries)
        jobs.update(
            store,
            planned.id,
            name=manifests.new_name(planned.id),
            state=JobState.UNKNOWN,
            live=True,
            open=True,
            submitted=context.now,
            tasks=len(entries),
            node_hours=_most_it_costs(planned),
            time_factor=node.time_factor,
        )
    (job,) = jobs.among(store, [planned.id])
    reply: Submission
    try:
        header = manifests.header_of(job, context.home, machine, store.claim.number, origins)
        request = JobRequest(
            name=job.name,
            shape=planned.shape,
            runner=manifests.runner_command(context.home, machine),
            directory=manifests.write(context.home, header, entries),
            avoid=tuple(hosts_to_avoid(store, context.now)),
        )
        store.check_claim()
        reply = context.scheduler.submit(request)
    except OSError as error:
        reply = Rejected(f"its files cannot be written: {error}", retry=True)
    return _take_reply(context, planned, job, reply)


def _take_reply(context: Context, planned: Job, job: Job, reply: Submission) -> bool:
    store = context.store
    if isinstance(reply, Accepted):
        with store.transaction():
            jobs.update(
                store,
                job.id,
                state=JobState.PENDING,
                scheduler_id=reply.scheduler_id,
                cluster=reply.cluster,
            )
            store.set("retry_submission", None)
            size = f"{plural(job.tasks or 0, 'task')} on {plural(job.cores or 0, 'core')}"
            time = f" for up to {format_duration(job.walltime)}" if job.walltime else ""
            context.event(
                f"Submitted job {job.id} to {job.queue} as {reply.scheduler_id}: {size}{time}"
            )
        return True
    if not isinstance(reply, Rejected):
        jobs.update(store, job.id, reason=reply.reason)
        context.event(f"Job {job.id} may or may not have been submitted: {reply.reason}", "warning")
        _back_off(context, f"a submission got no clear answer ({reply.reason})")
        return False
    if reply.retry:
        _back_off(context, f"queue {job.queue} refused a job: {reply.reason}")
    # A site's wrapper may say no and submit all the same, so even this goes through the claim.
    if take_claim(context, job):
        with store.transaction():
            work.release(store, job.id)
            fields = {"name": planned.name, "node_hours": planned.node_hours, "submitted": None}
            jobs.update(store, job.id, state=JobState.PLANNED, live=False, open=False, **fields)  # type: ignore[arg-type]
            _learn_from(context, job, reply)
        with contextlib.suppress(OSError):
            shutil.rmtree(context.home.job(job.name))
    return False


def _learn_from(context: Context, job: Job, reply: Rejected) -> None:
    queue = context.machine.queues[job.queue or ""]
    if not reply.retry:
        learning.learn_or_pause(context, job, reply.limit, reply.reason)
    elif reply.limit == "submit_limit":
        live = counted_in(queue, [each for each in jobs.watched(context.store) if each.live])
        # With none of the user's own in it, the queue is full of other people's.
        if count := sum(each.elements for each in live):
            learning.note_limit(context, queue.name, "submit_limit", count)


def _back_off(context: Context, reason: str) -> None:
    last = context.store.get("retry_submission")
    after = min(_LONGEST_BACK_OFF, 2 * last["after"]) if last else max(1, context.machine.poll)
    context.store.set("retry_submission", {"at": context.now, "after": after, "reason": reason})
