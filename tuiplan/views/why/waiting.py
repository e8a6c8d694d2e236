"""Why a task whose parents are done has not started."""

import shlex

from tuiplan.model.job import Job, Phase
from tuiplan.model.text import plural, sentence
from tuiplan.model.units import local_time
from tuiplan.protocol import counts
from tuiplan.store.attempts import attempts
from tuiplan.store.db import settings
from tuiplan.store.graph import writers
from tuiplan.store.jobs import jobs
from tuiplan.store.planning import counted
from tuiplan.store.queries import root_causes
from tuiplan.store.queries.root_causes import TaskStanding
from tuiplan.store.tasks import specs
from tuiplan.views.why import holdups, of_job
from tuiplan.views.why.answer import Answer, Fix, Remedy, Sources
from tuiplan.views.why.failures import AS_BEFORE
from tuiplan.views.why.holdups import WAIT, job_name


def obstacle(sources: Sources, task: TaskStanding) -> Answer:
    """Say what holds a task, in sentences that go on from the one that names it."""
    if task.paused:
        return holdups.paused(task.paused, task.campaign)
    if task.state == "pending" and task.bundle is not None:
        if task.job:
            return Answer(
                task.state, [f"Job {task.job} has taken it, and must first hand it back."], WAIT
            )
        return Answer(
            task.state,
            ["It was offered to the submitted jobs, and must first be taken back."],
            WAIT,
        )
    if stray := writers.awaited(sources.store, task.id).get(task.id):
        return _behind(sources, stray)
    if specs.stored_needs(sources.store, task.needs).fans_out:
        text = "It is a template, and is about to be expanded into tasks."
        return Answer(task.state, [text], WAIT) if sources.status.driven else holdups.NO_DAEMON
    if task.held_until and task.held_until > sources.now:
        text = (
            f"It waits until {local_time(task.held_until)} for cleaner electricity, "
            f"which should save {task.saving or 0:.0%} of its CO2."
        )
        fix = Fix("You allowed that delay with --green. To run it now:", fields={"green": ""})
        return Answer(task.state, [text], fix.for_task(task.id))
    if full := _full_count(sources, task):
        return full
    if task.state == "queued" and task.job and (job := jobs.get(sources.store, task.job)):
        return _taken_by(sources, job)
    return _for_a_job(sources, task)


def _full_count(sources: Sources, task: TaskStanding) -> Answer | None:
    store = sources.store
    held = settings.PLACES_HELD.read(store).by_count
    limits = sources.machine.counts | counted.limits_of_files(store)
    for name, places in counted.of_task(store, task.id).items():
        if (taken := held.get(name, 0)) + places <= limits.get(name, counts.LIFTED):
            continue
        if not counts.is_of_a_file(name):
            text = (
                f"It uses {places:,} of {name}, and other tasks hold {taken:,} of {limits[name]:,}."
            )
            advice = (
                f"It will start when those tasks end. To allow more at once, raise `{name}` under "
                "[counts] in the machine file:"
            )
            edit = f"${{EDITOR:-vi}} {shlex.quote(str(sources.home.machine_file))}"
            return Answer(task.state, [text], Remedy(advice, edit))
        if not task.file:
            text = f"You let only {limits[name]:,} of the tasks added with it run at once."
            return Answer(task.state, [text], WAIT)
        text = f"--max-running lets only {limits[name]:,} of its file's tasks run at once."
        advice = f"It starts as others end. To lift the limit, add its file again, {AS_BEFORE}:"
        again = shlex.join(["tuiplan", "add", task.file, "--max-running", "0"])
        return Answer(task.state, [text], Remedy(advice, again))
    return None


def _behind(sources: Sources, stray: writers.Writer) -> Answer:
    which = f"task {stray.task}, in job {stray.job}," if stray.job else f"task {stray.task}"
    text = f"It waits because {which} may still write {stray.path}."
    if root_causes.standing(sources.store, stray.task).state in ("queued", "running"):
        advice = "That is an earlier version, which will run to its end. To stop it:"
        return Answer("pending", [text], Remedy(advice, f"tuiplan cancel {stray.task}"))
    return Answer("pending", [text, "That attempt is being stopped."], WAIT)


def _taken_by(sources: Sources, job: Job) -> Answer:
    if job.phase is not Phase.STARTED:
        return of_job.explained(sources, job)
    held = root_causes.holdings(sources.store, job.id)
    text = (
        f"{job_name(job)} has taken it, and will start it once there is room: that job is running "
        f"{plural(held.get('running', 0), 'task')}, and has {held.get('queued', 0):,} waiting"
    )
    return Answer("queued", [sentence(text)], WAIT, job=job.id)


def _for_a_job(sources: Sources, task: TaskStanding) -> Answer:
    """Explain a task whose jobs are full, or wait, or are still to be submitted."""
    store, pool = sources.store, root_causes.pool_of(sources.store, task.id)
    out = [
        job for job in jobs.out(store) if pool in (job.pool, job.name) or not (pool or job.attached)
    ]
    started = [job for job in out if job.phase is Phase.STARTED]
    for job in started:
        if trouble := attempts.claim_trouble(store, job):
            remedy = Remedy("Test the home from a compute node.", "tuiplan doctor --job")
            return Answer(task.state, [f"In {job_name(job)}, {trouble}."], remedy, job=job.id)
    running = [job for job in started if not (job.shape and job.shape.alone)]
    waiting = [job for job in out if job.phase is not Phase.STARTED]
    planned = [job for job in jobs.planned_first(store, 1) if pool in (None, job.pool)]
    turn = ""
    if running:
        busy = sum(root_causes.holdings(store, job.id).get("running", 0) for job in running)
        which = job_name(running[0]) if len(running) == 1 else plural(len(running), "job")
        turn = (
            f"It waits for its turn in {which}, where {plural(busy, 'task')} "
            f"{'is' if busy == 1 else 'are'} running."
        )
    # A task that is on offer goes to the jobs that are out. Any other waits for more jobs.
    if planned and (task.state == "pending" or not waiting):
        more = "More jobs are planned" if out else "A job is planned for it"
        return holdups.unsubmitted(sources, planned[0]).after(
            turn, f"{more}, and not yet submitted."
        )
    if waiting:
        first = min(waiting, key=lambda job: (job.own_wait, job.expected_start or float("inf")))
        start = "" if running else "No job that can take it has started."
        return of_job.explained(sources, first).after(turn, start)
    if running:
        return Answer(task.state, [turn], WAIT, job=running[0].id)
    if stopped := holdups.standstill(sources):
        return stopped
    if not sources.status.driven:
        return holdups.NO_DAEMON
    is_planned = settings.LAST_PLAN.read(store) is not None
    reason = None if is_planned else settings.WAITING_BECAUSE.read(store)
    reason = reason or "tuiplan will plan a job for it in a moment"
    return Answer(task.state, [sentence(reason)], WAIT)
