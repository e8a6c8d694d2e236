"""Applying the actions that change tasks in place, or set them aside."""

from msgspec.structs import replace

from tuiplan.home.access import Owned
from tuiplan.model.campaign import Controls
from tuiplan.model.requests.actions import Action, ActionResult, Forget, Revise
from tuiplan.model.text import plural
from tuiplan.store.campaigns import campaigns, submission
from tuiplan.store.editing import changes, revising
from tuiplan.store.graph import gates
from tuiplan.store.graph.memberships import Memberships
from tuiplan.store.pools import pilots


def note_work(placing: Memberships, *, is_new: bool) -> None:
    """After tasks were added or revised."""
    store, action, own = placing.store, placing.action, list(placing.campaigns.values())
    campaigns.note_edit(store, own, action.at if is_new else None)
    if action.controls != Controls():
        campaigns.control(store, own, placing.file, action.controls, action.origin)
    for name in {setup.pilot for _, setup in action.variants if setup.pilot}:
        pilots.note_added(store, name)
    submission.ask_for_plan(store)


def revise(store: Owned, action: Revise, replay: bool) -> tuple[ActionResult, Action]:
    ending = [*action.redo, *action.retire]
    if replay:
        serials = dict(zip(ending, action.serials, strict=True))
    elif campaigns.edits(store, action.seen) != action.seen:
        return ActionResult(overtaken=True), Forget(at=action.at, tasks=[])
    else:
        serials = changes.select(store, changes.ANY, tasks=ending)
    placing = revising.memberships_of(store, action)
    result = revising.revise(placing, action, serials, check=not replay)
    note_work(placing, is_new=bool(action.redo) or action.ids.count(0) > len(action.made))
    own = list(placing.campaigns.values())
    submission.resume(store, even_by_user=False, only=own)
    campaigns.note_resumed(store, own, action.at)
    if result.count or action.retire:
        counts = (result.count - result.changed, result.changed, len(action.retire))
        said = [
            f"{n:,} {how}"
            for n, how in zip(counts, ("new", "to run again", "retired"), strict=True)
            if n
        ]
        store.event(action.at, f"Tasks from {action.tasks.source}: {', '.join(said)}")
    return result, replace(action, serials=[serials[task] for task in ending])


def forget(store: Owned, action: Forget, replay: bool) -> tuple[ActionResult, Action]:
    if replay:
        serials = dict(zip(action.tasks, action.serials, strict=True))
    else:
        serials = changes.select(store, changes.ENDED, tasks=action.tasks)
    if serials:
        revising.forget(store, serials)
        gates.reopen_if_any_blocked(store)
        campaigns.note_edit(store, campaigns.of_tasks(store, list(serials)))
        submission.ask_for_plan(store)
        store.event(action.at, f"Forgot {plural(len(serials), 'task')}")
    resolved = Forget(at=action.at, tasks=list(serials), serials=list(serials.values()))
    return ActionResult(count=len(serials)), resolved
