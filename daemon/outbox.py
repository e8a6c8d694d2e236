"""Telling runners and the scheduler what was decided. Each message may go twice."""

from collections import defaultdict

from tuiplan.daemon.context import Context
from tuiplan.daemon.following import withdraw
from tuiplan.model.errors import SchedulerError
from tuiplan.model.job import Changes, Job
from tuiplan.protocol import jobdir
from tuiplan.schedulers.protocol import Accepted, Rejected
from tuiplan.store import changes, jobs, work

_RETRY_AFTER = 30


def withdraw_needless(context: Context) -> None:
    for job in jobs.watched(context.store):
        if (
            job.open
            and not job.claimed
            and not job.attached
            and not work.has_live_tasks(context.store, job.id)
        ):
            withdraw(context, job, "no task needs it any more")


def send(context: Context) -> None:
    store = context.store
    if not (messages := changes.outbox(store)):
        return
    store.check_claim()
    known = {job.id: job for job in jobs.among(store, list({message[1] for message in messages}))}
    for_runners = defaultdict(list)
    to_cancel = []
    for message in messages:
        number, job, task, _, again = message
        if task is not None:
            for_runners[job].append(message)
        elif again is not None:
            changes.sent(store, [number])  # first: this one must not go twice
            _submit_again(context, known[job], again)
        else:
            to_cancel.append(message)
    for job, own in for_runners.items():
        if job in known and known[job].open:
            lines: list[jobdir.Control] = [
                {"do": "cancel", "task": task or 0, "attempt": attempt or 0}
                for _, _, task, attempt, _ in own
            ]
            jobdir.append_control(str(context.home.job(known[job].name)), lines)
        changes.sent(store, [message[0] for message in own])
    if to_cancel and context.since(store.get("cancel_failed")) >= _RETRY_AFTER:
        try:
            context.scheduler.cancel(
                [known[job].ref for _, job, *_ in to_cancel if known[job].live]
            )
        except SchedulerError as error:
            store.set("cancel_failed", context.now)
            context.event(
                f"Jobs could not be cancelled, and will be tried again: {error}", "warning"
            )
        else:
            changes.sent(store, [message[0] for message in to_cancel])


def _submit_again(context: Context, job: Job, wanted: Changes) -> None:
    reply = context.scheduler.resubmit(job.ref, wanted)
    what = f"Job {job.scheduler_id} ({job.name})"
    if isinstance(reply, Accepted):
        context.event(f"{what} was submitted again, as {reply.scheduler_id}")
    elif isinstance(reply, Rejected):
        context.event(f"{what} was not submitted again: {reply.reason}", "error")
    else:
        context.event(f"{what} may or may not have been submitted again: {reply.reason}", "error")
