"""A selection as an action, with its names checked.

Groups and failures are left for the owner to look up, since another host's copy may be behind.
"""

from msgspec.structs import replace

from tuiplan.model.requests.actions import Cancel, Forget
from tuiplan.model.requests.selection import Selection
from tuiplan.store.db.database import Store
from tuiplan.store.queries import selections, tasks


def cancelling(store: Store, selection: Selection) -> Cancel:
    if selection.is_narrowed:
        return Cancel(at=store.now(), tasks=matching(store, selection))
    by_group = not replace(selection.filters, groups=())
    return Cancel(
        at=store.now(),
        tasks=task_ids(store, selection, with_filtered=not by_group),
        groups=list(selection.groups) if by_group else [],
        jobs=selections.resolve_jobs(store, selection.jobs),
        everything=selection.everything,
    )


def forgetting(store: Store, selection: Selection) -> Forget:
    return Forget(at=store.now(), tasks=matching(store, selection))


def matching(store: Store, selection: Selection) -> list[int]:
    selections.check_groups(store, selection.groups)
    return list(tasks.matching(store, selection))


def task_ids(store: Store, selection: Selection, *, with_filtered: bool) -> list[int]:
    selections.check_groups(store, selection.groups)
    named = selections.resolve(store, selection.tasks)
    if with_filtered and selection.filters:
        return list(dict.fromkeys([*named, *tasks.matching(store, selection.filters)]))
    return named
