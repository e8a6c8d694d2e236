"""An export restores the same home, and what an earlier release lost is repaired."""

import json

import pytest

from tests.actions.project import step
from tests.support import ROOT
from tuiplan.model.requests.selection import Selection
from tuiplan.store import upgrades
from tuiplan.store.db import database
from tuiplan.store.export import exports
from tuiplan.store.graph import gates
from tuiplan.store.queries import tasks

SWEEP = [
    {"name": "first", "command": "false"},
    {"name": "sweep", "command": "true", "after_any": "first"},
]


def restored(text):
    store = database.Store(None)
    exports.restore(store, text.encode(), "{}", 1)
    return store


def states(store):
    return [task.state for task in tasks.listed(store, Selection())]


def test_a_home_of_one_campaign_keeps_after_any(project):
    project.add(SWEEP)
    assert restored(project.tuiplan("export").stdout).column("SELECT any_end FROM waits") == [1]


def test_a_restored_home_exports_the_same_work(project):
    project.add([*SWEEP, {"command": "true", "after": "first"}], "--max-running", 2, cwd="A")
    project.add([step("file", "v1", "x")], "--max-failures", 3, cwd="B")
    project.finish()
    text = project.tuiplan("export").stdout
    before, after = json.loads(text), json.loads(b"".join(exports.export(restored(text))))
    differing = {table for table in before if before[table] != after[table]}
    assert differing == {"home", "jobs"}  # jobs are no longer followed


@pytest.fixture
def lossy():
    """The export of SWEEP by the second release, after `first` was cancelled."""
    return (ROOT / "tests/releases/formats/after-any.json").read_text()


def test_an_export_that_lost_after_any_is_repaired(lossy):
    store = restored(lossy)
    gates.reopen(store)
    assert states(store) == ["cancelled", "pending"]


def test_a_home_that_was_restored_without_after_any_is_repaired(lossy):
    store = restored(lossy)
    store.change("UPDATE waits SET any_end = 0")
    gates.reopen(store)
    assert states(store) == ["cancelled", "blocked"]
    upgrades.fill_in(store)
    assert states(store) == ["cancelled", "pending"]
