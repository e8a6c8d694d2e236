"""The timeline of a job with thousands of attempts, from a simulated cluster."""

import contextlib
import math
import re
from itertools import combinations

import numpy as np
import pytest
from rich.color import Color
from rich.terminal_theme import MONOKAI

from tests.daemon.simulated import Cluster
from tests.tui.homes import press, screen_text, shows
from tuiplan.model.task import Setup
from tuiplan.schedulers.simulated.runners import SimOutcome
from tuiplan.store.queries import tasks
from tuiplan.tui.app import Dashboard
from tuiplan.tui.widgets import lanes
from tuiplan.views.home_view import HomeView
from tuiplan.views.jobs.workers import busy_cores

FAILS = 1234  # at its first attempt


def behaviour(entry, _):
    is_failing = (entry["task"], entry["attempt"]) == (FAILS, 1)
    return SimOutcome(0.01 if is_failing else entry["time"], int(is_failing))


@pytest.fixture(scope="module")
def site():
    with contextlib.ExitStack() as held:
        site = Cluster(held, "planning.objective = 'time'", "submit_limit = 1", behaviour)
        site.add(3000, 5, Setup(retries=1))
        site.add(4, 100, threads=4, group="wide")
        assert site.finish() == {"done": 3004}
        yield site


@pytest.fixture(scope="module")
def workers(site):
    (job,) = [job for job in site.jobs() if job.started]
    return HomeView(site.home, site.store).workers(job)


@pytest.mark.sweep
def test_every_attempt_is_there_and_the_busy_cores_add_up_to_their_time(workers):
    edges = np.linspace(0, workers.seconds, 50)
    assert len(workers.spans) == 3005
    assert busy_cores(workers.spans, edges) @ np.diff(edges) == pytest.approx(
        3000 * 5 + 4 * 4 * 100 + 0.01
    )


@pytest.mark.sweep
def test_a_node_that_one_wide_task_fills_is_drawn_full(workers):
    wide = workers.spans[workers.spans["cores"] == 4][0]
    window = lanes.TimeWindow(wide["start"] + 1, 98, 10)
    top, bottom = lanes.load(workers, [wide["node"]], window, 2)
    assert top.plain == "▆" * 10
    assert bottom.plain == "█" * 10


@pytest.mark.sweep
async def test_the_cursor_finds_the_one_failure_and_says_where_each_attempt_ran(site):
    failed, retried = tasks.attempts(site.store, FAILS)
    async with Dashboard(site.home).run_test(size=(80, 24)) as pilot:
        await press(pilot, "4", "tab")
        await shows(pilot, "4 tasks: ")
        (row,) = [
            line for line in screen_text(pilot.app).split("\n") if re.search("[▆█]✗[▆█]", line)
        ]
        assert failed.host in row
        await press(pilot, "f")
        await shows(pilot, f"Task {FAILS} ✗ failed")
        await shows(pilot, f"work {FAILS - 1}")
        assert f"›{failed.host}/{failed.worker} " in screen_text(pilot.app)
        assert screen_text(pilot.app).count("┣") > 20
        await press(pilot, "enter")
        await shows(pilot, f"job {site.jobs()[0].scheduler_id} on {retried.host}")


def test_each_slice_of_a_task_is_drawn_in_its_job():
    with contextlib.ExitStack() as held:
        site = Cluster(held)
        site.add(1, 9000, checkpoint=60)
        assert site.finish() == {"done": 1}
        ran = [HomeView(site.home, site.store).workers(job) for job in site.jobs() if job.started]
    lines = [lanes.attempts(each, 0, lanes.TimeWindow(0, each.seconds, 20), None) for each in ran]
    assert [line.plain[10] for line in lines] == ["»", "»", "━"]


def test_cores_that_memory_keeps_idle_are_counted_and_groups_differ_in_colour():
    with contextlib.ExitStack() as held:
        site = Cluster(held, queue="max_nodes = 1\nsubmit_limit = 1\nexclusive = true")
        for group in "abcd":
            site.add(6, 100, mem=2500, group=group)  # three fit in a node of four cores
        site.finish()
        (job,) = [job for job in site.jobs() if job.started]
        workers = HomeView(site.home, site.store).workers(job)
    assert workers.idle == pytest.approx(0.25, abs=0.05)
    assert workers.idle_for == "memory"
    colours = [Color.parse(colour).triplet for colour in lanes.colours(workers).values()]
    failure = MONOKAI.ansi_colors[1]
    assert len(colours) == 4
    assert all(math.dist(*pair) > 90 for pair in combinations([*colours, failure], 2))
