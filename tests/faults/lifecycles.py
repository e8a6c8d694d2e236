"""Holding a database to the lifecycles: each step as it is taken, and the whole state."""

from tuiplan.rules.lifecycles import JOB, TASK


def _trigger(table, column, arrows):
    steps = ", ".join(
        f"'{source} {cause} {arrow.target}'"
        for cause, arrow in arrows.items()
        for source in arrow.sources
    )
    return f"""
        CREATE TRIGGER {table}_steps BEFORE UPDATE OF {column} ON {table}
        WHEN (old.{column} || ' ' || coalesce(new.cause, '') || ' ' || new.{column})
            NOT IN ({steps})
        BEGIN SELECT raise(ABORT, 'a step that the lifecycle of {table} lacks'); END;
    """


TRIGGERS = _trigger("tasks", "state", TASK) + _trigger("own_jobs", "phase", JOB)


def _heads(arrows):
    return ", ".join(f"'{cause} {arrow.target}'" for cause, arrow in arrows.items())


# Each of these finds the rows of which what it says is false.
_FACTS = {
    "a task is where its last step leads": f"""
        SELECT id FROM tasks
        WHERE coalesce(cause || ' ', '') || state NOT IN ('pending', {_heads(TASK)})
    """,
    "a job is where its last step leads": f"""
        SELECT id FROM own_jobs
        WHERE coalesce(cause || ' ', '') || phase NOT IN ('planned', 'in_doubt', {_heads(JOB)})
    """,
    "a queued or running task is in a bundle": """
        SELECT id FROM tasks WHERE state IN ('queued', 'running') AND bundle IS NULL
    """,
    "a task's bundle is on offer, or a job that has started holds it": """
        SELECT t.id FROM tasks t JOIN bundles b ON b.id = t.bundle
        LEFT JOIN own_jobs j ON j.id = t.job
        WHERE NOT (b.state IN ('offered', 'wanted') AND t.job IS NULL
                   OR b.state = 'claimed' AND j.phase IN ('started', 'waiting', 'in_doubt'))
           OR b.state = 'claimed' AND j.id IS NULL
    """,
    "a running task has one attempt with no end, in the runner that holds it": """
        SELECT id FROM tasks t
        WHERE state = 'running' AND 1 != (
            SELECT count(*) FROM attempts
            WHERE task = t.id AND outcome IS NULL AND job = t.job AND node = t.node
        )
    """,
    "an attempt with no end is in a job that has started": """
        SELECT a.id FROM attempts a JOIN own_jobs j ON j.id = a.job
        WHERE a.outcome IS NULL AND j.phase != 'started'
    """,
    "a task is blocked if, and only if, something blocks it": """
        SELECT id FROM tasks WHERE (state = 'blocked') != (blocked_by IS NOT NULL)
    """,
    "a job has a claim if, and only if, it has started": """
        SELECT id FROM own_jobs WHERE (phase IN ('started', 'settled')) != (claimed IS NOT NULL)
    """,
}
_ALL = " UNION ALL ".join(
    f"SELECT {at}, * FROM ({query})" for at, query in enumerate(_FACTS.values())
)


def broken_facts(store):
    return [f"not so of row {row}: {list(_FACTS)[at]}" for at, row in store.rows(_ALL)]
