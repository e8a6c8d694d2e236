"""Records that are read again after a take-over, when their runner holds a later bundle."""

import pytest

from tuiplan.store.attempts import attempts
from tuiplan.store.attempts.attempts import Line
from tuiplan.store.pools import bundled_tasks

LATER_BUNDLE = 99


@pytest.mark.parametrize(
    "record",
    [{"e": "end", "outcome": outcome} for outcome in ("done", "failed", "cancelled", "memory")]
    + [{"e": "drop"}],
    ids=lambda record: record.get("outcome", "drop"),
)
def test_an_earlier_attempt_leaves_its_task_in_the_later_bundle(cluster, record):
    site = cluster()
    site.add(1)
    while not site.counts().get("running"):
        site.tick()
    (job,), store = site.jobs(), site.store
    with store.transaction():
        bundled_tasks.adopt(store, LATER_BUNDLE, [{"task": 1, "attempt": 2}])
        bundled_tasks.note_holder(store, LATER_BUNDLE, [1], job.id, 0)
        attempts.take_in(store, job, 0, [Line(t=site.backend.now, task=1, attempt=1, **record)])
    assert store.value("SELECT bundle FROM tasks") == LATER_BUNDLE
