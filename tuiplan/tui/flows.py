"""The keys that change something: each asks where needed, acts, and says how it went."""

import time
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from rich.text import Text

from tuiplan.actions import requests
from tuiplan.daemon import service
from tuiplan.inputs.fields import parse_fields
from tuiplan.inputs.tasks import Reading, read_tasks
from tuiplan.model.actions import AnyAction, Cancel, Choose, Pause, Resubmit, Result, Resume
from tuiplan.model.errors import InputError
from tuiplan.model.job import Changes
from tuiplan.model.text import plural
from tuiplan.model.units import format_duration, format_grams, format_number
from tuiplan.store import jobs, tasks
from tuiplan.tui.dialogs import Confirm, Form, Pick
from tuiplan.tui.pane import NOTHING, Target
from tuiplan.tui.source import Look

if TYPE_CHECKING:
    from tuiplan.tui.app import Dashboard

_NAMED = 1000  # rows looked at, to word a question


def _now(app: "Dashboard") -> float:
    return app.status.now if app.status and app.status.simulated else time.time()


async def _send(app: "Dashboard", action: AnyAction) -> Result:
    result = await app.source.act(lambda: requests.perform(app.source.home, action))
    app.look_again()
    return result


def _report(app: "Dashboard", result: Result, verb: str) -> None:
    parts = [plural(result.count, "task")] * bool(result.count or not result.jobs) + [
        plural(result.jobs, "job")
    ] * bool(result.jobs)
    hint = " Press d to start the daemon, which carries it out." * bool(
        (result.count or result.jobs) and not (app.status and app.status.driven)
    )
    app.tell(
        "Accepted. The host that owns this home will carry it out."
        if result.waiting
        else f"{verb} {' and '.join(parts)}.{hint}"
    )


async def resubmit(app: "Dashboard", target: Target, *, changed: bool) -> None:
    def facts(look: Look) -> tuple[list[str], int]:
        others = [
            job.name for job in jobs.among(look.store, target.jobs[:_NAMED]) if not job.managed
        ]
        return others, sum(
            task.state == "done" for task in tasks.among(look.store, target.tasks[:_NAMED])
        )

    others, done = await app.source.read(facts)
    if not target.chosen and not others:  # the cursor alone means something only on an ordinary job
        target, done = NOTHING, 0
    what = (
        plural(len(target.tasks), "task")
        if target.tasks
        else plural(len(target.jobs), "job")
        if target.jobs
        else "all failed tasks"
    )

    async def send(typed: dict[str, str]) -> None:
        changes = Changes(**parse_fields(typed))
        action = Resubmit(
            at=_now(app),
            tasks=target.tasks,
            jobs=target.jobs,
            failed=target is NOTHING,
            changes=changes,
        )
        await app.source.act(lambda: requests.checked_changes(app.source.home, action))
        result = await _send(app, action)
        app.acted()
        _report(app, result, "Asked to resubmit" if result.jobs else "Resubmitted")

    if changed:
        hints = {"time": "as before; or 2h", "mem": "as before; or 8G", "queue": "as before"}
        await app.push_screen(Form(f"Resubmit {what}", hints, send))
        return
    question = (
        f"Submit {', '.join(others[:3])} again ({what})?"
        if others
        else f"Run {what} again, though some are done?"
    )
    if not (others or done) or await app.push_screen_wait(Confirm(question)):
        await send({})


async def cancel(app: "Dashboard", target: Target) -> None:
    def question(look: Look) -> str:
        if len(target.tasks) == 1:
            return (
                f"Cancel task {target.tasks[0]}: "
                f"{tasks.among(look.store, target.tasks)[0].command[:200]}?"
            )
        if len(target.jobs) == 1 and (job := jobs.get(look.store, target.jobs[0])):
            return f"Cancel job {job.id} ({job.name})" + (
                " and its unfinished tasks?" if job.managed else ", which is not tuiplan's?"
            )
        if target.tasks:
            return f"Cancel {plural(len(target.tasks), 'task')}?"
        if target.jobs:
            return f"Cancel {plural(len(target.jobs), 'job')}?"
        return "Cancel all unfinished tasks? Your other jobs are left alone."

    if await app.push_screen_wait(Confirm(await app.source.read(question))):
        everything = not (target.tasks or target.jobs)
        result = await _send(
            app, Cancel(at=_now(app), tasks=target.tasks, jobs=target.jobs, everything=everything)
        )
        app.acted()
        _report(app, result, "Cancelled")


async def pause_or_resume(app: "Dashboard") -> None:
    paused = bool(app.status and app.status.paused)
    await _send(app, (Resume if paused else Pause)(at=_now(app)))
    app.tell("Submission resumes." if paused else "Submission is paused. Jobs that are out go on.")


async def add(app: "Dashboard") -> None:
    home, machine = app.source.home, await app.source.read(lambda look: look.machine)

    def work(typed: dict[str, str]) -> tuple[Result, list[str]]:
        if (name := typed.pop("file", "-")) == "-":
            raise InputError("give the path of a task file")
        with warnings.catch_warnings(record=True) as notes:
            found = read_tasks(Path(name).expanduser(), Reading(typed, machine.kernels, _now(app)))
        action = requests.checked(
            home, requests.adding_of(found, name, _now(app)), machine if machine.queues else None
        )
        return requests.perform(home, action), [str(note.message) for note in notes]

    async def send(typed: dict[str, str]) -> None:
        result, notes = await app.source.act(lambda: work(typed))
        app.look_again()
        _report(
            app,
            result,
            f"Skipped {result.known:,} added before. Added" if result.known else "Added",
        )
        for note in notes:
            app.complain(note)

    hints = {
        "file": "tasks.sh, .csv, .jsonl or .toml",
        "time": "for each task, if you know: 5m",
        "threads": "1",
        "mem": "its cores' share",
        "queue": "the usual one",
    }
    await app.push_screen(Form("Add a task file", hints, send))


async def start_daemon(app: "Dashboard") -> None:
    app.tell("Starting the daemon...")
    beat = await app.source.act(
        lambda: service.running(app.source.home) or service.start(app.source.home)
    )
    app.look_again()
    app.tell(f"The daemon runs on {beat.host}. It goes on when you quit.")


async def choose_objective(app: "Dashboard") -> None:
    from tuiplan.views.comparison import compare

    app.tell("Planning the pending tasks three ways...")
    plans, current = await app.source.read(
        lambda look: (
            compare(look.home),
            look.store.get("objective") or look.machine.planning.objective,
        ),
        slow=True,
    )
    app.clear_notifications()
    options = [
        Text(
            f"{'●' if each['objective'] == current else ' '}"
            f" {each['objective']:<10}{each['jobs']:>6,}{format_number(each['node_hours']):>12}"
            f"{format_duration(each['seconds']):>10}{format_grams(each['co2_g']):>11}"
        )
        for each in plans
    ]
    header = (
        "The finish allows for the waits seen lately.\n"
        f"  {'objective':<10}{'jobs':>6}{'node-hours':>12}{'finish':>10}{'CO2':>11}"
    )
    first = [each["objective"] for each in plans].index(current)
    if (
        at := await app.push_screen_wait(
            Pick("Objectives for the pending tasks", options, header=header, first=first)
        )
    ) is not None:
        await _send(app, Choose(at=_now(app), objective=plans[at]["objective"]))
        app.tell(f"What is not yet submitted will be planned for {plans[at]['objective']}.")
