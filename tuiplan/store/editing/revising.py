"""Changing stored tasks in place, and setting them aside. A task keeps its id and its attempts."""

from collections.abc import Sequence
from functools import cache

from tuiplan.model.campaign import Aside, real_directory
from tuiplan.model.job import Changes
from tuiplan.model.requests.actions import ActionResult, Revise
from tuiplan.model.task import TaskCause
from tuiplan.store.db.database import Store
from tuiplan.store.editing import adding, changes
from tuiplan.store.graph import dependencies, gates, output_files
from tuiplan.store.graph.memberships import Memberships, refuse_unknown_names
from tuiplan.store.queries import selections
from tuiplan.store.tasks import states


def placing_for(store: Store, action: Revise) -> Memberships:
    """Tasks that keep their origins have their files there, and each is a variant of its own."""
    if not action.keep_origins:
        return Memberships(store, action.tasks, also=list(action.seen))
    directory = cache(
        lambda batch: real_directory(store.value("SELECT origin FROM batches WHERE id = ?", batch))
    )
    batches = dict(store.rows_among("SELECT id, batch FROM tasks WHERE id IN ({})", action.ids))
    kinds = action.tasks.kinds or [0] * len(action.ids)
    own = {kind: directory(batches[task]) for kind, task in zip(kinds, action.ids, strict=True)}
    return Memberships(store, action.tasks, own, list(action.seen))


def revise(
    placing: Memberships, action: Revise, serials: dict[int, int], *, check: bool
) -> ActionResult:
    """`serials` has the last attempt that no longer counts, for each task to redo or retire."""
    store, given = placing.store, action.tasks
    if check:
        refuse_unknown_names(store, given)
    forget(store, {task: serials[task] for task in action.retire})
    adding.set_aside(store, action.drop, Aside.REPLACED)
    output_files.release(store, [*action.retire, *action.drop, *action.ids])
    first = 1 + selections.highest_id(store)
    new = [at for at, task in enumerate(action.ids) if not task]
    ids = list(action.ids)
    for task, at in enumerate(new, first):
        ids[at] = task
    placing.claim_outputs(ids, check=check)
    adding.insert(placing, new)
    reason = "reason = 'its outputs were there already'"
    states.move(
        store, TaskCause.FOUND_MADE, "id = ?", ((ids[at],) for at in action.made), also=reason
    )
    old = [at for at, task in enumerate(action.ids) if task]
    pilots = _rewrite(placing, action, old)
    adding.note_parameters(store, given, ((at, ids[at]) for at in old))
    changes.resubmit(store, {task: serials[task] for task in action.redo}, Changes())
    store.change_each("UPDATE tasks SET pilot = ? WHERE id = ?", pilots)
    gates.after_new_parents(store, [ids[at] for at in new])
    if check:
        dependencies.check_stored(store, given.source)
    return ActionResult(
        count=len(new) + len(action.redo),
        changed=len(action.redo),
        first=first if new else None,
        last=first + len(new) - 1 if new else None,
    )


def _rewrite(placing: Memberships, action: Revise, old: Sequence[int]) -> list[tuple[object, int]]:
    """Returns the pilots of those that have one, since a resubmission clears that."""
    if not old:
        return []
    given, ids = action.tasks, [action.ids[at] for at in old]
    shared = placing.rows(dict.fromkeys(map(placing.kind, old)), min(ids), max(ids))
    batch = "batch" if action.keep_origins else placing.batch
    placing.store.change_each(
        f"""
        UPDATE tasks
        SET command = ?1, name = ?, time = ?, grp = ?, needs = ?, setup = ?, pilot = ?, gated = ?,
            batch = {batch}, aside = NULL, outgrew = NULL,
            alone = CASE WHEN command = ?1 THEN alone END,
            cohort = CASE WHEN command = ?1 THEN cohort END
        WHERE id = ?
        """,
        (
            (
                given.commands[at],
                given.names[at] if given.names else None,
                given.times[at] if given.times else None,
                *shared[placing.kind(at)],
                action.ids[at],
            )
            for at in old
        ),
    )
    return [(pilot, action.ids[at]) for at in old if (pilot := shared[placing.kind(at)][3])]


def forget(store: Store, serials: dict[int, int]) -> None:
    """They are cancelled too, so that nothing which frees or retries tasks can wake them."""
    adding.set_aside(store, list(serials), Aside.FORGOTTEN)
    changes.cancel(store, serials)
    store.change_each("DELETE FROM chunks WHERE task = ?", zip(serials))


def jobs_with_no_log_in_use(store: Store, tasks: Sequence[int]) -> list[str]:
    """The names of the ended jobs that ran these tasks, and only tasks that are forgotten."""
    ran = store.rows_among("SELECT DISTINCT job FROM attempts WHERE task IN ({})", tasks)
    query = f"""
        SELECT name FROM jobs WHERE id IN ({{}}) AND NOT open AND NOT EXISTS (
            SELECT 1 FROM attempts a CROSS JOIN tasks t ON t.id = a.task
            WHERE a.job = jobs.id AND t.aside IS NOT {Aside.FORGOTTEN}
        )
    """
    return [name for (name,) in store.rows_among(query, list({job for (job,) in ran}))]
