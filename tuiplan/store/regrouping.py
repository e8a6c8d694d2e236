"""Giving campaigns to tasks from a release that had none: each joins that of its directory."""

from functools import cache

from tuiplan.model.campaign import file_path, real_directory
from tuiplan.model.task import TaskState
from tuiplan.store import campaigns, gates, parents, placing, settings
from tuiplan.store.database import Store


def regroup(store: Store) -> None:
    batches = store.rows(
        "SELECT id, at, source, origin FROM batches WHERE file IS NULL ORDER BY id"
    )
    if not batches:
        return
    for batch, at, source, origin in batches:
        directory = real_directory(origin)
        campaign = campaigns.ensure(store, campaigns.implied_name(store, directory), directory)
        file = campaigns.ensure_file(store, campaign, file_path(directory, source))
        store.change("UPDATE batches SET file = ? WHERE id = ?", file, batch)
        campaigns.note_edit(store, [campaign], at)
    _split_groups(store)
    recount(store)
    _scope_waits(store)
    gates.judge_all(store)  # some waited for tasks that are now another campaign's
    store.change("UPDATE campaigns SET forgiven = ?", settings.FORGIVEN.read(store))
    note_ended(store)


def note_ended(store: Store) -> None:
    """Campaigns that ended before they came here have no end to announce."""
    store.change(
        """
        UPDATE campaigns SET began = NULL WHERE id NOT IN (
            SELECT g.campaign FROM groups g JOIN counts c ON c.grp = g.id
            WHERE c.n AND c.state IN ('pending', 'queued', 'running')
        )
        """
    )


def recount(store: Store) -> None:
    rows = ((state,) for state in TaskState)
    store.change_each("REPLACE INTO counts SELECT id, ?, 0, 0 FROM groups", rows)
    store.change(
        """
        REPLACE INTO counts SELECT grp, state, sum(aside IS NOT 2), sum(aside IS 1)
        FROM tasks GROUP BY 1, 2
        """
    )


def _split_groups(store: Store) -> None:
    """The first campaign to have used a group keeps its row, and its needs. Others get copies."""
    shares = store.rows(
        """
        SELECT t.grp, f.campaign, t.needs, min(t.id), max(t.id)
        FROM tasks t JOIN batches b ON b.id = t.batch JOIN files f ON f.id = b.file
        GROUP BY 1, 2, 3 ORDER BY 4
        """
    )
    store.change_each(
        "UPDATE groups SET campaign = ? WHERE id = ? AND campaign IS NULL",
        ((campaign, group) for group, campaign, *_ in shares),
    )
    group_at = cache(lambda at: store.rows("SELECT name, campaign FROM groups WHERE id = ?", at)[0])
    for group, campaign, needs, first, last in shares:
        name, keeper = group_at(group)
        if campaign != keeper:
            own = placing.group_id(store, name, campaign, first, last)
            _move(store, needs, own, campaign, (first, last))


def _move(store: Store, needs: int, group: int, campaign: int, span: tuple[int, int]) -> None:
    """The campaign's tasks with these needs go to its own group, and take their accounts along."""
    theirs = """
        SELECT id FROM tasks WHERE id BETWEEN ? AND ? AND needs = ? AND batch IN (
            SELECT b.id FROM files f JOIN batches b ON b.file = f.id WHERE f.campaign = ?
        )
    """
    values, new = (*span, needs, campaign), needs
    if store.value("SELECT gate IS NULL FROM needs WHERE id = ?", needs):  # a gate has one `add`
        new = store.value("SELECT 1 + max(id) FROM needs")
        copy = """
            INSERT INTO needs SELECT ?, grp, label, spec, gate, start_by, held_until, saving
            FROM needs WHERE id = ?
        """
        store.change(copy, new, needs)
        used = f"""
            INSERT INTO usage SELECT job, {new}, total((ended - started) * cores) FROM attempts
            WHERE task IN ({theirs}) GROUP BY job
        """
        store.change(used, *values)
        store.change_each(
            "UPDATE usage SET core_seconds = max(0, core_seconds - ?) WHERE job = ? AND needs = ?",
            store.rows("SELECT core_seconds, job, ? FROM usage WHERE needs = ?", needs, new),
        )
    store.change("UPDATE needs SET grp = ? WHERE id = ?", group, new)
    store.change(f"UPDATE attempts SET grp = {group} WHERE task IN ({theirs})", *values)
    store.change(f"UPDATE tasks SET grp = {group}, needs = {new} WHERE id IN ({theirs})", *values)


def _scope_waits(store: Store) -> None:
    rows = store.rows(
        """
        SELECT w.needs, w.name, g.campaign FROM waits w
        JOIN needs n ON n.id = w.needs JOIN groups g ON g.id = n.grp
        """
    )
    known = parents.scopes(store, list({name for _, name, _ in rows}))
    store.change_each(
        "UPDATE waits SET scope = ? WHERE needs = ? AND name = ?",
        (
            (campaign if (name, campaign) in known else parents.IN_THE_HOME, needs, name)
            for needs, name, campaign in rows
        ),
    )
