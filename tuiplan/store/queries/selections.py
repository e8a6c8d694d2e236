"""A selection as the ids that it names, and as a condition in SQL."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from tuiplan.model.campaign import Aside
from tuiplan.model.errors import InputError
from tuiplan.model.requests.selection import Selection
from tuiplan.model.text import suggestion
from tuiplan.store.campaigns import campaigns
from tuiplan.store.db.database import Store
from tuiplan.store.jobs import jobs, ordinary

LAST_ATTEMPT = "(SELECT max(id) FROM attempts WHERE task = t.id)"
LISTED = f"+t.aside IS NOT {Aside.FORGOTTEN}"
_LONGEST_PATTERN = 10_000
_HAS_WORD = r"""
    t.command || ' ' || coalesce(t.name, '') || ' ' || coalesce(t.reason, '') LIKE ? ESCAPE '\'
"""
_NAMES_COMPARED = 5000  # to suggest the nearest


def highest_id(store: Store) -> int:
    return store.value("SELECT max(id) FROM tasks") or 0


def resolve(store: Store, words: Sequence[str | int]) -> list[int]:
    """Ids, ranges of ids (`5-9`), names and patterns. Raises if one of them is no task's."""
    highest, found = highest_id(store), list[int]()
    for word in words:
        if type(word) is int and 1 <= word <= highest:  # the dashboard may give a million
            found.append(word)
        else:
            found += _meant_by(store, str(word), highest)
    return list(dict.fromkeys(found))


def _meant_by(store: Store, word: str, highest: int) -> Sequence[int]:
    listed = f"SELECT id FROM tasks t WHERE {LISTED} AND "
    span = re.fullmatch(r"([0-9]{1,12})(?:-([0-9]{1,12}))?", word)
    if span and 1 <= int(span[1]) <= int(span[2] or span[1]) <= highest:
        if found := store.column(listed + "id BETWEEN ? AND ?", span[1], span[2] or span[1]):
            return found
        raise InputError(f"there is no task {word}: it was forgotten")
    name = word.encode(errors="replace").decode()
    if named := store.column(listed + "name = ?", name):
        return named
    if span and (elements := store.column(listed + "name GLOB ?", f"{word}_[0-9]*")):
        return elements  # of an array that `tuiplan sbatch` gave this id
    if span:
        known = f"ids go from 1 to {highest}" if highest else "none was added"
        raise InputError(f"there is no task {word}: {known}")
    if re.search(r"[*?[]", name):
        if found := store.column(listed + "name GLOB ?", _as_glob(name)):
            return found
        raise InputError(f"no task has a name that matches {word!r}")
    names = store.column("SELECT name FROM tasks WHERE name IS NOT NULL LIMIT ?", _NAMES_COMPARED)
    raise InputError(f"no task is named {word!r}{suggestion(word, names)}")


def _as_glob(pattern: str) -> str:
    return pattern.replace("[!", "[^")[:_LONGEST_PATTERN]


def resolve_jobs(store: Store, words: Sequence[str | int]) -> list[int]:
    """A number is our id, and is not checked: a new plan may have replaced that job."""
    return [job for word in words for job in _jobs_of(store, word)]


def _jobs_of(store: Store, word: str | int) -> list[int]:
    """An array's id, or that with `_*` after it, stands for all its elements."""
    if isinstance(word, int):
        return [word]
    try:
        return [jobs.resolve(store, word).id]
    except InputError:
        if not (elements := ordinary.elements_of(store, word.removesuffix("_*"))):
            raise
        return [job.id for job in elements]


def check_groups(store: Store, names: Sequence[str]) -> None:
    known = store.column("SELECT name FROM groups") if names else []
    for name in names:
        if name not in known:
            nearest = suggestion(name, known[-_NAMES_COMPARED:])
            raise InputError(f"there is no group {name!r}{nearest}")


def condition(store: Store, selection: Selection) -> tuple[str, list[object]]:
    """For a query of `tasks t`, with the values of its parameters."""
    chosen, values = _chosen(store, selection)
    parts = [chosen, LISTED]
    if selection.campaigns:
        parts.append(f"t.grp IN ({groups_of_campaigns(store, selection)})")
    if selection.only_states:
        parts.append(f"t.state IN ({','.join('?' * len(selection.only_states))})")
    return " AND ".join(parts), [*values, *selection.only_states]


def paid_for(store: Store, selection: Selection) -> tuple[str, list[object]]:
    """As `condition`, but whole campaigns and groups keep their forgotten tasks."""
    found, values = condition(store, selection)
    is_whole = not replace(selection, campaigns=(), groups=())
    return found.replace(LISTED, "1") if is_whole else found, values


def groups_of_campaigns(store: Store, selection: Selection) -> str:
    """As a query."""
    names = [n for n in selection.campaigns if not selection.may_be_new or campaigns.find(store, n)]
    numbers = ",".join(map(str, campaigns.resolve(store, names)))
    return f"SELECT id FROM groups WHERE campaign IN ({numbers})"


def _chosen(store: Store, selection: Selection) -> tuple[str, list[object]]:
    filtered, values = _filtered(selection)
    either = [filtered] if filtered else []
    # Ids are written out, since there may be more of them than SQLite takes parameters.
    if selection.tasks:
        either.append(f"t.id IN ({','.join(map(str, resolve(store, selection.tasks)))})")
    if selection.jobs:
        either.append(f"t.job IN ({','.join(map(str, resolve_jobs(store, selection.jobs)))})")
    if selection.everything or not either:
        return "1", []
    return f"({' OR '.join(either)})", values


def _filtered(selection: Selection) -> tuple[str, list[object]]:
    last_host = f"(SELECT host FROM attempts WHERE id = {LAST_ATTEMPT})"
    parts, values = [], list[object]()
    for given, clause in (
        (selection.states, "t.state IN ({})"),
        (selection.groups, "t.grp IN (SELECT id FROM groups WHERE name IN ({}))"),
        (selection.in_jobs, "t.job IN ({})"),
        (selection.hosts, "t.attempts AND " + last_host + " IN ({})"),
        (selection.exit_codes, "t.exit_code IN ({})"),
        (selection.reasons, "t.reason IN ({})"),
    ):
        if given:
            parts.append(clause.format(",".join("?" * len(given))))
            values += given
    if selection.names:
        parts.append(f"({' OR '.join(['t.name GLOB ?'] * len(selection.names))})")
        values += map(_as_glob, selection.names)
    for word in selection.words:
        parts.append(_HAS_WORD)
        values.append("%" + re.sub(r"([%_\\])", r"\\\1", word) + "%")
    return " AND ".join(parts), values
