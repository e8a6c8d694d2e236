"""`tuiplan plan` against the real tick, on a simulated cluster."""

import contextlib
import json

import pytest
from click.testing import CliRunner

from tests.daemon.simulated import Cluster, full_for
from tuiplan.cli.main import main

SWEEP = [{"command": f"work {number}", "time": "10m"} for number in range(100)]
CHAINS = [
    *({"command": f"a {n}", "name": f"a{n}", "time": "10m"} for n in range(6)),
    *({"command": f"b {n}", "after": f"a{n}", "time": "20m"} for n in range(6)),
]


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, tasks in {"sweep": SWEEP, "chains": CHAINS}.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(tasks))
    with contextlib.ExitStack() as held:
        yield lambda **options: Cluster(held, **options)


def tuiplan(site, *words):
    result = CliRunner().invoke(main, ["--home", str(site.home.path), *words])
    assert result.exit_code == 0, result.output or repr(result.exception)
    return result.stdout


def plan(site, *words):
    return json.loads(tuiplan(site, "plan", "--json", *words))


def check_the_next_tick_submits(site, shown):
    before = len(site.jobs())
    site.tick(0)
    new = [(job.nodes, job.cores, job.walltime / 60) for job in site.jobs()[before:]]
    assert new
    assert new == [(job["nodes"], job["cores"], job["walltime_minutes"]) for job in shown["jobs"]]


@pytest.mark.parametrize("file", ["sweep.json", "chains.json"])
def test_the_jobs_shown_for_a_file_are_submitted(cluster, file):
    site = cluster()
    shown = plan(site, file)
    tuiplan(site, "add", file)
    check_the_next_tick_submits(site, shown)


def test_the_jobs_shown_allow_for_those_that_wait_in_a_busy_queue(cluster):
    site = cluster(others=full_for(5000))
    site.add(4)
    site.tick(times=3)
    shown = plan(site, "sweep.json")
    tuiplan(site, "add", "sweep.json")
    check_the_next_tick_submits(site, shown)


def test_tasks_beyond_max_running_get_no_job_and_count_for_the_cost(cluster):
    site = cluster()
    tuiplan(site, "add", "sweep.json", "--max-running", "20")
    shown = plan(site)
    assert shown["later"] == 80
    assert shown["node_hours"] == pytest.approx(100 / 4 / 6, rel=0.05)
    check_the_next_tick_submits(site, shown)


def test_the_finish_is_no_sooner_than_the_longest_chain(cluster):
    assert plan(cluster(), "chains.json")["minutes"] >= 30


def test_planning_a_file_stores_nothing(cluster):
    site = cluster()
    site.add(1)
    plan(site, "chains.json")
    assert site.counts() == {"pending": 1}
