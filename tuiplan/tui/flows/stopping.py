"""Cancels and forgets, after a question that counts just what would be touched."""

from collections.abc import Sequence

from msgspec.structs import replace

from tuiplan.model.job import JobState
from tuiplan.model.requests.selection import Selection
from tuiplan.model.task import UNFINISHED, TaskState
from tuiplan.model.text import plural, tally
from tuiplan.protocol.scripts import as_listed
from tuiplan.tui.base_app import BaseApp
from tuiplan.tui.flows.outcome import report
from tuiplan.tui.target import Target
from tuiplan.tui.widgets import marks
from tuiplan.tui.widgets.dialogs import Confirm
from tuiplan.views.home_view import HomeView

_CANCELLABLE = (*UNFINISHED, TaskState.BLOCKED)
_ENDED = [state for state in TaskState if state not in UNFINISHED]

_Question = tuple[str, Selection]  # with an empty selection, the text says why there is none


def _of_tasks(view: HomeView, target: Target, verb: str, states: Sequence[str]) -> _Question:
    which, counts = target.selection, view.counts(target.selection)
    touched = {state: counts[state] for state in states}
    if not (count := sum(touched.values())):
        return f"There is nothing to {verb.lower()} here: {tally(counts)}.", Selection()
    if target.task:
        (task,) = view.tasks_among([target.task])
        return f"{verb} task {task.id}: {as_listed(task.command)[:200]}?", which
    text = f"{verb} {plural(count, 'task')}{target.whose} ({tally(touched)})?"
    if others := {state: alike for state, alike in counts.items() if alike and state not in states}:
        text += f" The rest stay as they are: {tally(others)}."
    wanted = [state for state in states if state in (which.only_states or states)]
    return text, replace(which, only_states=wanted)


def _of_jobs(view: HomeView, target: Target) -> _Question:
    named = view.jobs_among(target.jobs)
    live, tasks = [job for job in named if job.live], view.count_cancelled_with(named)
    if not live and tasks:
        return (
            f"Cancel the {plural(tasks, 'task')} that this job is planned for?",
            target.selection,
        )
    if not live and any(job.state is JobState.PLANNED for job in named):
        return "That job is only planned, so there is nothing to cancel yet.", Selection()
    if not live:
        return "There is nothing to cancel, as that has ended.", Selection()
    count = sum(job.elements for job in live)
    what = plural(count, "job") if count > 1 else f"{marks.called(live[0])} ({live[0].name})"
    text = f"Cancel {what}, and {plural(tasks, 'task')} as well?" if tasks else f"Cancel {what}?"
    if others := sum(job.elements for job in live if not job.managed):
        which = f"{others:,} of those" if count > 1 else "It"
        text += f" {which} {'are' if others > 1 else 'is'} not tuiplan's."
    return text, target.selection


async def _agreed(app: BaseApp, question: _Question) -> bool:
    text, selection = question
    if not selection:
        app.tell(text)
    return bool(selection) and await app.push_screen_wait(Confirm(text))


async def cancel(app: BaseApp, target: Target) -> None:
    def ask(view: HomeView) -> _Question:
        if target.jobs:
            return _of_jobs(view, target)
        text, selection = _of_tasks(view, target, "Cancel", _CANCELLABLE)
        if selection.everything:  # which the owner looks up, however many that is
            return (
                f"{text} That is all of tuiplan's work. Your other jobs are left alone.",
                target.selection,
            )
        return text, selection

    if await _agreed(app, question := await app.source.read(ask)):
        report(app, await app.act(lambda client: client.cancel(question[1])), "Cancelled")


async def forget(app: BaseApp, target: Target) -> None:
    if target.jobs:
        app.tell("Only tasks can be forgotten, and not jobs.")
        return
    text, selection = await app.source.read(lambda view: _of_tasks(view, target, "Forget", _ENDED))
    if selection:
        text += " Forgotten tasks no longer appear in any list."
    if await _agreed(app, (text, selection)):
        report(app, await app.act(lambda client: client.forget(selection)), "Forgot")
