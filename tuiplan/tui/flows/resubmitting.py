"""Runs tasks or jobs again, as they were or with changes."""

from collections.abc import Mapping

from tuiplan.inputs.records.fields import environment, parse_fields
from tuiplan.inputs.text import values
from tuiplan.model.job import Changes
from tuiplan.model.requests.selection import Selection
from tuiplan.model.text import plural, printable, tally
from tuiplan.tui.base_app import BaseApp
from tuiplan.tui.flows import ordinary_jobs
from tuiplan.tui.flows.outcome import report
from tuiplan.tui.target import Target
from tuiplan.tui.widgets.dialogs import CHANGES, Confirm, Form
from tuiplan.views.home_view import HomeView
from tuiplan.views.progress.reach import Extent

_OF_TASKS = {
    "priority": "as before; higher goes first",
    "set": "any other fields: retries=2 threads=4",
    "children": "yes also reruns the tasks that depend on it",
}


async def _reach(
    app: BaseApp, target: Target, extent: Extent
) -> tuple[Selection, dict[str, int]] | None:
    """Return the tasks to run again, with their counts. Where there are none, deal with that."""

    def read(view: HomeView) -> tuple[list[int], dict[str, int]]:
        ids = view.to_run_again(target.selection, "failures" if target.bar else extent)
        return ids, view.counts(Target.of_tasks(ids).selection or target.selection)

    ids, counts = await app.source.read(read, slow=not target.task)
    if repeats := await app.source.read(lambda view: view.repeats(target.jobs)):
        await ordinary_jobs.submit_again(app, target.selection, repeats, Changes(), len(ids))
    elif ids:
        return Selection(tasks=ids), counts
    elif target.bar or target.jobs:
        app.tell(
            f"No task{target.whose} has failed." if target.bar else "None of its tasks has failed."
        )
    elif counts["running"] == sum(counts.values()) and extent == "ended":
        what = f"task {target.task}" if target.task else plural(counts["running"], "running task")
        if await app.push_screen_wait(Confirm(f"Stop {what}, and restart from the beginning?")):
            await restart(app, target.selection, Changes())
    else:
        app.tell(f"There is nothing to resubmit here: {tally(counts)}. Press w to see why.")
    return None


def _in_words(selection: Selection, counts: dict[str, int], whose: str) -> str:
    if len(selection.tasks) == 1:
        return f"task {selection.tasks[0]}{whose} ({next(filter(counts.get, counts), 'hidden')})"
    return f"{plural(len(selection.tasks), 'task')}{whose} ({tally(counts)})"


async def resubmit(app: BaseApp, target: Target) -> None:
    """Ask first, unless the user has pointed at the very rows, and none of those is done."""
    if reach := await _reach(app, target, "ended"):
        selection, counts = reach
        question = Confirm(f"Resubmit {_in_words(selection, counts, target.whose)}?")
        if not (target.bar or target.jobs or counts["done"]) or await app.push_screen_wait(
            question
        ):
            await run_again(app, selection, Changes())


async def resubmit_with_changes(app: BaseApp, target: Target) -> None:
    if reach := await _reach(app, target, "idle"):
        await _ask_for_changes(app, *reach, target.whose)


async def _ask_for_changes(
    app: BaseApp, selection: Selection, counts: dict[str, int], whose: str
) -> None:
    hints, filled = {**CHANGES, **_OF_TASKS}, {}
    if len(selection.tasks) == 1:  # several tasks that were given one command would all be the same
        task = await app.source.read(lambda view: view.as_given(int(selection.tasks[0])))
        hints = {"command": "as before", **hints}
        filled = {"command": task.command} if printable(task.command) == task.command else {}

    async def send(typed: dict[str, str]) -> None:
        if typed.get("command") == filled.get("command", "").strip():
            del typed["command"]
        descendants = values.truth(typed.pop("children", "no"))
        fields = environment(typed.pop("set", {}))
        fields |= {name: typed.pop(name) for name in ("command", "priority") if name in typed}
        changes = Changes(**parse_fields(typed))
        await run_again(app, selection, changes, fields, descendants=descendants)

    notes = [f"Resubmit {_in_words(selection, counts, whose)}?"]
    await app.push_screen(Form("Resubmit with changes", hints, send, filled=filled, notes=notes))


async def run_again(
    app: BaseApp,
    selection: Selection,
    changes: Changes,
    fields: Mapping[str, object] = {},
    *,
    descendants: bool = False,
) -> None:
    result = await app.act(
        lambda client: client.resubmit(selection, changes, fields, descendants=descendants)
    )
    report(app, result, "Resubmitted", needs_jobs=True)


async def restart(
    app: BaseApp, selection: Selection, changes: Changes, fields: Mapping[str, object] = {}
) -> None:
    result = await app.act(lambda client: client.restart(selection, changes, fields))
    report(app, result, "Stopped and resubmitted", needs_jobs=True)
