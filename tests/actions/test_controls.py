"""Limits on what runs and fails, `after_any`, and announcing the end."""

import contextlib
import http.server
import json
import threading

import pytest

from tests.actions.project import Project
from tests.actions.test_campaigns import lines
from tests.daemon.simulated import Cluster
from tests.daemon.test_verdicts import runners
from tests.support import until, until_exists
from tuiplan.actions import upkeep
from tuiplan.schedulers.simulated.runners import SimOutcome
from tuiplan.store.campaigns import notices

HOOK = "echo $TUIPLAN_CAMPAIGN $TUIPLAN_EVENT $TUIPLAN_DONE $TUIPLAN_FAILED >> told"


@pytest.mark.sweep
def test_max_running_holds_over_all_jobs_and_asks_for_no_more_than_it_can_use(project):
    project.add(lines(30), "--max-running", 3, "--time", "30s")
    for _ in range(150):
        project.site.tick(3)
    assert len(project.finish()) == 30
    assert project.most_at_once() == 3
    assert [job["cores"] for job in project.json("jobs")] == [3]


def test_max_running_counts_children_and_leaves_other_files_alone(project):
    children = [each | {"name": f"tc{n}", "after": "t0"} for n, each in enumerate(lines(6))]
    project.add([*lines(3), *children], "--max-running", 2)
    project.add(lines(8, prefix="free"), cwd="B")
    assert len(project.finish()) == 17
    assert project.most_at_once("t") == 2
    assert project.most_at_once("free") > 2


def test_a_limit_ends_with_the_work_that_it_was_given_for(project):
    project.add(lines(2), "--max-running", 1)
    project.finish()
    project.add(lines(4, prefix="later"))
    project.finish()
    assert project.most_at_once("later") == 4


def test_max_failures_pauses_the_campaign_at_that_failure_and_resuming_counts_afresh(project):
    project.add(lines(9, "false"), "--max-failures", 3, "--max-running", 1)
    assert len(project.finish()) == 3
    assert "--max-failures is 3" in project.json("status")["waiting_because"]
    project.tuiplan("resume")
    assert len(project.finish()) == 3


def test_after_any_runs_once_its_parents_have_ended_however_they_did(project):
    records = [
        {"name": "a", "command": "false"},
        {"name": "b", "command": "b", "after": "a"},
        {"name": "c", "command": "c"},
        {"name": "d", "command": "d", "after": "c"},
        {"name": "tidy", "command": "tidy", "after_any": "a, b, d"},
    ]
    project.add(records)
    assert project.finish() == ["a", "c", "d", "tidy"]
    *others, (began, _, _) = project.spans
    assert began >= max(end for _, end, _ in others)


def announced(project):
    """What the hook has written, once all that were started have ended."""

    def is_quiet():
        project.site.tick(0)
        return not notices.under_way(project.site.store)

    project.finish()
    until(is_quiet)
    told = project.directory / "told"
    return told.read_text().splitlines() if told.exists() else []


def test_each_pause_and_end_is_announced_once_whatever_becomes_of_the_database(project):
    records = [{"command": "false"}, {"command": "one"}, {"command": "two"}]
    project.add(records, "--on-end", HOOK, "--max-failures", 1, "--max-running", 1)
    assert announced(project) == ["rna paused 0 1"]
    upkeep.recover(project.site.home).close()
    assert announced(project) == ["rna paused 0 1"]
    project.tuiplan("resume")
    assert announced(project)[1:] == ["rna failed 2 1"]
    project.tuiplan("resubmit", "--failed", "--command", "mended")
    assert announced(project)[2:] == ["rna done 3 0"]
    upkeep.recover(project.site.home).close()
    assert len(announced(project)) == 3


def test_a_hook_that_fails_is_shown(project):
    project.add(lines(1), "--on-end", "echo no mail today >&2; exit 7")
    announced(project)
    assert "exited with 7 (no mail today)" in project.tuiplan("status").stdout


def test_a_hook_that_hangs_is_shown_and_stops_nothing(project):
    project.add(lines(1), "--on-end", until_exists("go"))
    try:
        project.finish()
        project.add(lines(2), cwd="B")
        assert len(project.finish()) == 2
        assert "is still running" in project.json("campaigns")[0]["trouble"]
    finally:
        (project.directory / "go").touch()
        announced(project)
    assert project.json("campaigns")[0]["trouble"] is None


@pytest.fixture
def service():
    """A web hook on this host: its address, and the messages that it has got."""
    got = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            got.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"json://127.0.0.1:{server.server_port}/", got
        server.shutdown()


@pytest.mark.sweep
def test_tasks_that_hang_together_are_one_notification(service, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    url, got = service
    with contextlib.ExitStack() as held:
        hangs = SimOutcome(10**5, busy_cores=0)
        cluster = Cluster(held, f"notify.urls = ['{url}']", behaviour=lambda *_: hangs)
        cluster.add(3, seconds=10)
        cluster.tick(after=15, times=20)
        until(lambda: cluster.tick(after=1) or not notices.under_way(cluster.store))
        assert [message["title"].partition(", ")[2] for message in got] == ["3 tasks look stuck"]


def test_the_end_is_sent_through_apprise_and_a_bad_address_is_shown(tmp_path, service, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    url, got = service
    with contextlib.ExitStack() as held:
        project = Project(held, tmp_path / "rna", f"notify.urls = ['{url}', 'nonsense']")
        project.add(lines(2))
        announced(project)
        assert [(each["title"], each["message"]) for each in got] == [
            ("tuiplan: rna is done", "Tasks: 2 done.")
        ]
        assert "does not understand URL number 2" in project.json("campaigns")[0]["trouble"]


def test_max_running_keeps_the_order_from_job_to_job(project):
    project.add(lines(300), "--max-running", 1, "--time", "30s")
    project.site.finish()
    assert len(project.site.jobs()) > 1
    assert project.ran == [f"t{n}" for n in range(300)]


def test_one_at_a_time_a_retry_comes_before_the_next_task(project):
    project.add([{"name": "a", "command": "false", "retries": 1}, *lines(2)], "--max-running", 1)
    project.site.finish()
    assert project.ran == ["a", "a", "t0", "t1"]


def test_one_at_a_time_a_task_that_needs_more_memory_keeps_its_turn(project):
    project.add(lines(40), "--max-running", 1, "--mem", "100M", "--time", "30s")
    project.site.tick(times=2)
    (runner,) = runners(project.site)
    (running,) = runner.running.values()
    runner._end(running, project.site.backend.now, {"outcome": "memory", "mem": 100})
    project.site.finish()
    assert project.ran == ["t0"] + [f"t{n}" for n in range(40)]


@pytest.mark.sweep
def test_a_limit_that_comes_in_mid_run_counts_the_running_tasks_and_stalls_nothing(project):
    site, records = project.site, lines(200)
    project.add(records, "--time", "30s")
    site.tick(times=3)
    for limit in (3, 0, 2):
        project.add(records, "--time", "30s", "--max-running", limit)
        site.tick(5)
        began = site.backend.now
        site.tick(5, times=24)
        query = """
            SELECT count(*) FROM attempts a, attempts b WHERE a.started > ?
            AND b.started <= a.started AND coalesce(b.ended, 1e12) > a.started GROUP BY a.id
        """
        company = max(site.store.column(query, began))
        assert company == limit if limit else company > 3
