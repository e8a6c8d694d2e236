"""The tick: one pass that reads, polls, settles, plans and submits."""

from tuiplan.daemon import feeding, following, outbox, polling, replanning, restraint, submitting
from tuiplan.daemon.context import Context
from tuiplan.model.job import JobState
from tuiplan.model.text import plural
from tuiplan.model.units import format_duration, local_time
from tuiplan.store import dependencies, jobs, submission, tasks, work


def tick(context: Context, *, turn: int = 0, submit: bool = True, ask: bool = True) -> None:
    """`submit` lets it plan and submit jobs, and `ask` lets it poll the scheduler."""
    store = context.store
    following.read_journals(context, turn)
    following.settle(context)
    if ask and _is_poll_due(context) and polling.poll(context):
        following.read_journals(context, turn)  # afresh, before any job is given up as ended
        following.settle(context)
    _judge_what_ended(context)
    outbox.withdraw_needless(context)
    feeding.feed(context)
    if submit:
        replanning.reshape(context)
    outbox.send(context)
    if submit:
        replanning.replan_if_due(context)
        held = submitting.submit_jobs(context)
        outbox.send(context)
        store.set("waiting_because", _silence(context) or held or _other_reason(context))


def _is_poll_due(context: Context) -> bool:
    if context.machine.scheduler == "local" and not jobs.watched(context.store):
        return False
    return polling.is_due(
        context, early=following.has_news_due(context, polling.state(context).get("at"))
    )


def _judge_what_ended(context: Context) -> None:
    store = context.store
    if (ended := store.get("ended", 0)) == store.get("judged", 0):
        return
    if restraint.judge_failures(context):
        for job in jobs.watched(store):
            if job.open and job.state is JobState.PENDING:
                following.withdraw(context, job, "nearly all tasks fail")
    with store.transaction(notable=False):
        if opened := dependencies.update_gates(store):
            work.note_returned(store, opened)
        store.set("judged", ended)


def _silence(context: Context) -> str | None:
    poll = polling.state(context)
    if not poll.get("failures"):
        return None
    age = (
        f" for {format_duration(context.since(poll['ok']) // 60 * 60 or 60)}"
        if "ok" in poll
        else ""
    )
    return f"the scheduler has not answered{age}, and will be asked again ({poll['error']})"


def _other_reason(context: Context) -> str | None:
    """Why tasks are pending though no planned job is held up."""
    store = context.store
    if not tasks.counts(store)["pending"] or jobs.planned(store, 1) or submission.paused(store):
        return None
    if hold := work.next_hold(store, context.now):
        return (
            f"tasks wait until {local_time(hold[0])} for cleaner electricity, "
            f"which should save {hold[1]:.0%} of their CO2"
        )
    if deferred := (store.get("planned_with") or {}).get("deferred"):
        return (
            "a scouting job is finding out how long tasks take, "
            f"before {plural(deferred, 'more task')} can be planned"
        )
    if store.get("returned"):
        return "tasks that are to run next are being gathered into a job"
    return "the pending tasks come after others that have not finished"
