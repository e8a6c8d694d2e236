"""What an export says of campaigns, unless the directory of its tasks says it all."""

from typing import Any

from tuiplan.store import regrouping
from tuiplan.store.database import Store

KEY = "campaigns"

# Whole tables; and columns of other tables, after those that name a row. Hooks are left out, as
# they would run with another environment. Never take anything from these.
_TABLES = {
    "campaigns": "id name directory implied max_failures",
    "files": "id campaign path max_running",
    "outputs": "path task claimed",
}
_COLUMNS = {
    "groups": ("id", "campaign"),
    "batches": ("id", "file"),
    "tasks": ("id", "aside"),
    "waits": ("needs name", "scope any_end"),
}


def is_needed(store: Store) -> bool:
    query = """
        SELECT 1 FROM campaigns WHERE id > 1 OR NOT implied OR max_failures IS NOT NULL
        UNION ALL SELECT 1 FROM files WHERE max_running IS NOT NULL
        UNION ALL SELECT 1 FROM tasks WHERE aside IS NOT NULL
        UNION ALL SELECT 1 FROM outputs LIMIT 1
    """
    return bool(store.value(query))


def section(store: Store) -> dict[str, list[dict[str, Any]]]:
    wanted = {table: (names.split(), "1") for table, names in _TABLES.items()}
    for table, (keys, columns) in _COLUMNS.items():
        wanted[table] = f"{keys} {columns}".split(), f"{columns.split()[0]} IS NOT NULL"
    return {
        table: [
            dict(zip(names, row, strict=True))
            for row in store.rows(f"SELECT {', '.join(names)} FROM {table} WHERE {condition}")
        ]
        for table, (names, condition) in wanted.items()
    }


def restore(store: Store, given: dict[str, list[dict[str, Any]]] | None, now: float) -> None:
    """After all else, into a home that had no tasks."""
    if given is None:
        regrouping.regroup(store)
        return
    for table, spelt in _TABLES.items():
        names = spelt.split()
        query = f"REPLACE INTO {table} ({', '.join(names)}) VALUES (:{', :'.join(names)})"
        store.change_each(query, given[table])  # type: ignore[arg-type]
    for table, (keys, columns) in _COLUMNS.items():
        change = ", ".join(f"{name} = :{name}" for name in columns.split())
        where = " AND ".join(f"{name} = :{name}" for name in keys.split())
        store.change_each(f"UPDATE {table} SET {change} WHERE {where}", given[table])  # type: ignore[arg-type]
    regrouping.recount(store)
    store.change("UPDATE campaigns SET began = ?", now)
    regrouping.note_ended(store)


def keep_only(copy: Store, campaigns: list[int]) -> None:
    """Delete all else from a copy that is to be exported. Tasks keep their ids."""
    kept = ",".join(map(str, campaigns))
    for table, condition in (
        ("campaigns", f"id IN ({kept})"),
        ("groups", f"campaign IN ({kept})"),
        *((table, "grp IN (SELECT id FROM groups)") for table in ("tasks", "needs")),
        *((table, "task IN (SELECT id FROM tasks)") for table in ("attempts", "outputs")),
        *((table, "needs IN (SELECT id FROM needs)") for table in ("waits", "usage")),
        ("setups", "id IN (SELECT setup FROM tasks)"),
        ("batches", "id IN (SELECT batch FROM tasks)"),
        ("files", "id IN (SELECT file FROM batches)"),
        ("seen_jobs", "id IN (SELECT job FROM attempts)"),
    ):
        copy.change(f"DELETE FROM {table} WHERE NOT ({condition})")
