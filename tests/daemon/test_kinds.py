"""Decisions rest on the kinds of ends and events, and not on their words."""

import json
import sqlite3

import pytest

from tests.daemon.simulated import full_for
from tuiplan.client import Client
from tuiplan.home import journals
from tuiplan.model.notes import EventKind
from tuiplan.model.requests.actions import Cancel, Pause, Resubmit
from tuiplan.runner.task.verdict import CANCELLED_ITSELF
from tuiplan.store.db import database

EARLIER_ENDS = [
    ("failed", "killed by signal 11 (Segmentation fault)", "signalled"),
    ("interrupted", "the job was ended", "job_ended"),
    ("interrupted", "the job's time was up", None),
    ("sliced", "the job was ended", None),
]


@pytest.mark.parametrize(("outcome", "reason", "how"), EARLIER_ENDS)
def test_the_words_of_an_earlier_runner_give_the_kind(tmp_path, outcome, reason, how):
    path = tmp_path / "journal"
    path.write_text(json.dumps({"e": "end", "t": 1, "outcome": outcome, "reason": reason}) + "\n")
    (line,), _ = journals.parse(str(path), 0, last=True)
    assert line.how == how


@pytest.mark.parametrize(("outcome", "reason", "how"), EARLIER_ENDS)
def test_the_words_of_an_earlier_database_give_the_kind(outcome, reason, how):
    steps, db = list(database.schema().values()), sqlite3.connect(":memory:")
    db.executescript("".join(steps[:5]))
    db.execute(
        "INSERT INTO attempts "
        "(task, number, job, grp, node, worker, cores, started, outcome, reason) "
        "VALUES (1, 1, 1, 1, 0, 0, 1, 0, ?, ?)",
        (outcome, reason),
    )
    db.executescript(steps[5])
    assert db.execute("SELECT how FROM attempts").fetchall() == [(how,)]
    db.close()


def test_a_pause_is_an_event_of_its_kind_and_a_name_that_sounds_like_one_is_not(cluster):
    site = cluster(others=full_for(600))
    site.store.event(0, "Campaign x is paused, says a file's name")
    site.act(Pause)
    assert [event.kind for event in site.store.events(2)] == [EventKind.PAUSE, None]


def why(site):
    with Client(site.home).view() as view:
        return view.why_task(1).chain[0]


def test_a_task_is_said_to_have_cancelled_itself_only_until_it_is_resubmitted(cluster):
    site = cluster()
    site.add(1)
    site.tick(times=3)
    (job,) = site.backend.live.values()
    job.runners[0].leave(site.backend.now, CANCELLED_ITSELF)
    site.tick(times=3)
    assert "cancelled itself" in why(site)
    site.act(Resubmit, tasks=[1])
    site.act(Cancel, tasks=[1])
    assert "cancelled by you" in why(site)
