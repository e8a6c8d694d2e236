"""What each runner of a job holds, and how it is getting on."""

import statistics
from collections import defaultdict

from tuiplan.model.job import Job
from tuiplan.rules.balance import RunnerLoad
from tuiplan.store.db.database import Store

_SEEN_FOR_A_WORKER = 4  # ended attempts, from which the usual length is taken


def of(store: Store, job: Job, now: float) -> list[RunnerLoad]:
    """Return the load of each runner with unstarted tasks that could move. Tagged ones cannot."""
    waiting = defaultdict(list)
    query = """
        SELECT t.node, t.id FROM tasks t CROSS JOIN needs n ON n.id = t.needs
        WHERE t.state = 'queued' AND +t.job = ? AND coalesce(n.gate, 'open') = 'open'
          AND n.spec NOT LIKE '%"tag":%'
    """
    for node, task in store.rows(query, job.id):
        waiting[node].append(task)
    if not waiting:
        return []
    query = """
        SELECT node, started, ended FROM attempts WHERE job = ?1 AND outcome IS NULL
        UNION ALL
        SELECT * FROM (
            SELECT node, started, ended FROM attempts WHERE job = ?1 AND outcome IS NOT NULL
            ORDER BY id DESC LIMIT ?2
        )
    """
    seen = defaultdict(list)
    for node, *times in store.rows(query, job.id, _SEEN_FOR_A_WORKER * (job.workers or 1)):
        seen[node].append(times)
    return [
        RunnerLoad(
            waiting=tasks,
            running=sum(ended is None for _, ended in spans),
            usual=max(0.001, statistics.median((ended or now) - began for began, ended in spans)),
            stalled=now - max(began for began, _ in spans),
        )
        for node, tasks in waiting.items()
        if (spans := seen.get(node))
    ]
