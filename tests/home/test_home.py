"""Keeping a home healthy, and opening those of every released format."""

import contextlib
import json
import shutil
import sqlite3
import tarfile

import pytest

from tests.support import ROOT, each_ran_once, marking, until
from tuiplan.home import journals
from tuiplan.home.owning import access
from tuiplan.home.paths import Home
from tuiplan.model.job import JobReport, JobState
from tuiplan.store.db import database
from tuiplan.store.jobs import jobs


def live_database(user):
    return max(user.home.glob("db/*.sqlite"))


@pytest.mark.parametrize(
    "lost",
    [
        pytest.param([], id="from the published copy", marks=pytest.mark.sweep),
        pytest.param(["db/*.published"], id="from a backup"),
        pytest.param(["db/*.published", "backups/*"], id="from no copy", marks=pytest.mark.sweep),
    ],
)
def test_a_damaged_database_is_recovered_from_copies_actions_and_journals(user, lost):
    user.write("t.sh", marking(4) + "exit 1\n")
    user.tuiplan("run", "t.sh", status=1)
    user.tuiplan("resubmit", "--failed")
    user.tuiplan("add", "--name", "gone", "--", "true")
    user.tuiplan("cancel", "gone")
    user.tuiplan("wait", status=1)
    before = user.json("tasks")
    with live_database(user).open("r+b") as file:
        file.write(b"rubbish" * 2000)
    for pattern in lost:
        for path in user.home.glob(pattern):
            path.unlink()
    assert "tuiplan recover" in user.tuiplan("status", status=1).stderr
    user.tuiplan("recover")
    user.tuiplan("wait", status=1)
    assert user.json("tasks") == before
    assert each_ran_once(user, 4)


def test_a_newer_format_is_refused_and_left_alone(user):
    user.tuiplan("add", "--", "true")
    with contextlib.closing(sqlite3.connect(live_database(user))) as connection, connection:
        connection.execute(
            "INSERT INTO _sqlite_migrations (migration_set, name, applied_at) "
            "VALUES ('tuiplan', '999_later', '')"
        )
    before = live_database(user).read_bytes()
    for command in (["status"], ["add", "--", "false"], ["recover"]):
        assert "newer tuiplan" in user.tuiplan(*command, status=1).stderr
    assert live_database(user).read_bytes() == before
    assert list(user.home.glob("inbox/*")) == []


def test_a_migration_is_preceded_by_a_backup(user, monkeypatch):
    user.tuiplan("add", "--", "true")
    later = database.schema() | {"900_next": "CREATE TABLE next (a);"}
    monkeypatch.setattr(database, "schema", lambda: later)
    with contextlib.closing(access.read(Home(user.home))) as store:
        assert store.rows("SELECT count(*) FROM tasks, (SELECT count(*) FROM next)") == [(1,)]
    assert len(list(user.home.glob("backups/*before-900_next.sqlite"))) == 1


@pytest.mark.sweep
def test_prune_drops_old_logs_and_keeps_the_accounts(user):
    user.tuiplan("run", "--", "echo hello; sleep 1")
    # The command may return before the scheduler has shown its job as ended.
    dry_run = ("prune", "--older-than", "0s", "--dry-run")
    until(lambda: user.daemon("tick") and user.json(*dry_run)["jobs"] == 1)
    report, tasks = user.json("report"), user.json("tasks")
    assert user.json("prune")["jobs"] == 0
    assert user.tuiplan("logs", 1).stdout == "hello\n"
    user.tuiplan("prune", "--older-than", "0s")
    assert "no longer kept" in user.tuiplan("logs", 1).stderr
    user.tuiplan("recover")
    assert user.json("report") == report
    assert user.json("tasks") == tasks
    assert list(user.home.glob("jobs/*")) == []


@pytest.mark.parametrize(
    "archive",
    sorted((ROOT / "tests/releases/formats").glob("*.tar.gz")),
    ids=lambda path: path.name,
)
def test_a_home_of_each_released_format_opens_whole(user, archive):
    """Each has a home with an unread journal and a waiting action, its export, and its tasks."""
    with tarfile.open(archive) as file:
        file.extractall(user.directory)
    shown = json.loads((user.directory / "tasks.json").read_text())

    def as_released(*words):
        return [{key: task[key] for key in shown[0]} for task in user.json("tasks", *words)]

    assert as_released() == shown
    assert user.tuiplan("logs", "hello").stdout == "hello\n"
    user.tuiplan("import", "export.json", "--home", "restored")
    assert as_released("--home", "restored")[:3] == shown[:3]
    shutil.copytree(
        user.home, user.directory / "bare", ignore=shutil.ignore_patterns("*.sqlite", "*.published")
    )
    for home in ("home", "bare"):  # the second has only its actions and journals
        user.tuiplan("recover", "--home", home)
        states = [task["state"] for task in user.json("tasks", "--home", home)]
        assert states == ["done", "failed", "blocked", "done", "pending"]


def test_a_journal_is_read_to_its_last_whole_line(tmp_path):
    path, line = tmp_path / "journal", b'{"e":"alive","t":1}\n'
    path.write_bytes(line + b"not json\n" + b'{"e":"en' + line + b"\0\0\0\n" + line + line[:-1])
    lines, position = journals.parse(str(path), 0, last=False)
    assert len(lines) == 2
    assert path.read_bytes()[position:].startswith(b"\0")
    assert len(journals.parse(str(path), position, last=True)[0]) == 1


def test_an_older_job_with_the_same_id_is_another_job():
    def report(scheduler_id, state, **times):
        return JobReport(scheduler_id=scheduler_id, name="a", state=state, **times)

    store = database.Store(None)
    waiting = report("1234.head.example.org", JobState.PENDING, submitted=5000)
    live = jobs.insert(store, waiting, live=True)
    old = report("1234.head", JobState.COMPLETED, submitted=100, started=200, ended=300)
    started = report("1234.hea*", JobState.RUNNING, submitted=5000, started=5001)
    assert jobs.find(store, old) is None
    assert jobs.find(store, started).id == live
