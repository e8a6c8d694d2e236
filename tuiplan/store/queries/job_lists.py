"""Jobs in the order in which a screen lists them, with arrays folded."""

from collections.abc import Collection, Sequence

from tuiplan.store.db.database import Store

_RANK = (
    "CASE state WHEN 'running' THEN 0 "
    "WHEN 'pending' THEN 1 WHEN 'planned' THEN 3 ELSE 4 - 2 * live END"
)
_ORDER = "rank, CASE rank WHEN 4 THEN -recent ELSE 0 END, CASE rank WHEN 4 THEN -key ELSE key END"
_RECENT = "coalesce(ended, gone, submitted, 0)"


def job_ids(
    store: Store,
    *,
    states: Sequence[str] = (),
    queues: Sequence[str] = (),
    words: Sequence[str] = (),
    unfolded: Collection[str] = (),
    ours: bool = False,
) -> Sequence[int]:
    """Running, waiting, planned, and then ended, the latest first. An array is its first row."""
    conditions, values = ["managed" if ours else "1"], list[object]()
    for column, given in (("state", states), ("queue", queues)):
        conditions += [f"{column} IN ({','.join('?' * len(given))})"] if given else []
        values += given
    conditions += ["instr(lower(name || ' ' || coalesce(scheduler_id, '')), lower(?))"] * len(words)
    where, marks = " AND ".join(conditions), ",".join("?" * len(unfolded))
    return store.packed(
        f"SELECT key FROM (SELECT id AS key, {_RANK} AS rank, {_RECENT} AS recent "
        f"FROM jobs WHERE {where} AND (array IS NULL OR array IN ({marks})) "
        f"UNION ALL SELECT min(id), min({_RANK}), max({_RECENT}) FROM jobs WHERE {where} "
        f"AND array IS NOT NULL AND array NOT IN ({marks}) GROUP BY array) ORDER BY {_ORDER}",
        *[*values, *words, *unfolded] * 2,
    )


def array_elements(store: Store, arrays: Sequence[str]) -> list[tuple[str, int, str, int]]:
    """Each row of these arrays: its array, id and state, and the elements that it stands for."""
    return store.rows_among(
        "SELECT array, id, state, elements FROM jobs WHERE array IN ({})", arrays
    )
