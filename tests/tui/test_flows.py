"""Keys pressed through each flow, on a simulated cluster whose clock the test moves."""

import asyncio
import contextlib
import gc
import subprocess
import sys
import weakref

import pytest

from tests.daemon.simulated import Cluster
from tests.tui.homes import press, screen_text, shows, typed, until
from tuiplan.actions import requests
from tuiplan.client import Client
from tuiplan.daemon import service
from tuiplan.demo.campaign import add_tasks
from tuiplan.demo.scenario import Demo
from tuiplan.home.owning import trouble
from tuiplan.home.paths import Home
from tuiplan.model.job import JobReport, JobState
from tuiplan.model.requests.actions import Record, Refresh
from tuiplan.model.requests.selection import Selection
from tuiplan.model.task import Needs, Task
from tuiplan.schedulers.simulated.runners import SimOutcome
from tuiplan.store.campaigns import submission
from tuiplan.store.db import settings
from tuiplan.store.queries import tasks
from tuiplan.tui.app import Dashboard
from tuiplan.tui.panes.pane import Pane
from tuiplan.tui.widgets.table import VirtualTable

HOSTILE = "[/ x [b + [link=x]\x1b[2J\x1b]0;title\x07\u202e计算"


def behaviour(entry, _):
    failing = entry["task"] % 50 == 0 and entry["attempt"] == 1
    return SimOutcome(
        60,
        int(failing),
        "".join(f"line {n}\n" for n in range(500)) + HOSTILE,
        f"complaint {HOSTILE}\n" * failing,
    )


@pytest.fixture
def site():
    """Of 200 tasks, every fiftieth has failed."""
    with contextlib.ExitStack() as held:
        cluster = Cluster(held, behaviour=behaviour)
        cluster.add(200, 60)
        cluster.finish()
        yield cluster


def opened(site, size=(100, 30)):
    return Dashboard(site.home).run_test(size=size, notifications=True)


def table(pilot):
    return next(each for each in pilot.app.screen.query(VirtualTable) if each.has_focus)


async def test_r_on_the_first_bar_resubmits_all_failed_tasks(site):
    async with opened(site) as pilot:
        await press(pilot, "r")
        await shows(pilot, "Resubmit 4 tasks of campaign demo (4 failed)?")
        await press(pilot, "y")
        await shows(pilot, "Resubmitted 4 tasks")
        assert site.finish() == {"done": 200}
        await shows(pilot, "200 done")


@pytest.mark.sweep
async def test_a_selection_is_resubmitted_with_changes_and_all_else_kept(site):
    async with opened(site) as pilot:
        await press(pilot, "5", "slash")
        await typed(pilot, "state:failed")
        await press(pilot, "space", "j", "space", "R")
        await shows(pilot, "Resubmit 2 tasks")
        await pilot.press("down")
        await typed(pilot, "lots")
        await shows(pilot, "is not a size")
        await typed(pilot, "3G")
        await until(pilot, lambda: site.counts() == {"done": 196, "failed": 2, "pending": 2})
    given = [tasks.as_given(site.store, number) for number in (50, 100, 150)]
    assert [(task.needs.mem, task.time) for task in given] == [(3072, 60), (None, 60), (3072, 60)]


@pytest.mark.sweep
async def test_a_task_gets_a_new_command_and_any_field_and_another_is_forgotten(site):
    async with opened(site) as pilot:
        await press(pilot, "5", "x")
        await shows(pilot, "Forget task 1: work 0?")
        await press(pilot, "y")
        await shows(pilot, "199 tasks")
        await press(pilot, "space", "R")
        await shows(pilot, "Resubmit task 2 (done)?")
        await pilot.press("ctrl+u", *"new", *["down"] * 5)
        await typed(pilot, "retries=2")
        await until(pilot, lambda: site.counts().get("pending") == 1)
    given = tasks.as_given(site.store, 2)
    assert given.command == "new"
    assert given.setup.retries == 2


@pytest.mark.sweep
async def test_a_campaign_is_shown_paused_and_filtered_by(site):
    site.add(3, campaign="other")
    async with opened(site) as pilot:
        await shows(pilot, "other ")
        for deed in (["j", "enter"], ["enter"]):
            await press(pilot, "C")
            await shows(pilot, "Campaigns")
            await press(pilot, "j", "enter")
            await shows(pilot, "Show its tasks")
            await press(pilot, *deed)
            await shows(pilot, "other is paused")
        await shows(pilot, "3 tasks")
        assert list(table(pilot).keys) == [201, 202, 203]


@pytest.mark.sweep
async def test_done_tasks_run_again_and_tasks_are_cancelled_only_after_asking(site):
    async with opened(site) as pilot:
        await press(pilot, "5", "ctrl+a", "r")
        await shows(pilot, "Resubmit 200 tasks (196 done, 4 failed)?")
        await press(pilot, "y")
        await until(pilot, lambda: site.counts() == {"pending": 200})
        for answer in "ny":
            assert site.counts() == {"pending": 200}
            await press(pilot, "c")
            await shows(pilot, "Cancel task 1: work 0?")
            await press(pilot, answer)
        await until(pilot, lambda: site.counts() == {"pending": 199, "cancelled": 1})


@pytest.mark.sweep
async def test_pause_resume_and_the_choice_of_an_objective(site):
    site.add(30)
    async with opened(site) as pilot:
        await press(pilot, "P")
        await shows(pilot, "! Submission is paused")
        await press(pilot, "P")
        await until(pilot, lambda: not submission.paused(site.store))
        await press(pilot, "o")
        await shows(pilot, "● balanced")
        await press(pilot, "j", "enter")
        await until(pilot, lambda: settings.OBJECTIVE.read(site.store) == "time")


@pytest.mark.sweep
async def test_a_refresh_keeps_the_cursor_the_selection_and_the_scroll(site):
    async with opened(site) as pilot:
        await press(pilot, "5", "S", "pagedown", "pagedown", "space")
        before = [line for line in screen_text(pilot.app).split("\n") if "work" in line]
        site.add(7)
        await shows(pilot, "207 tasks")
        assert [line[:-1] for line in screen_text(pilot.app).split("\n") if "work" in line] == [
            line[:-1] for line in before
        ]
        assert table(pilot).selected_count == 1


@pytest.mark.sweep
async def test_the_mouse_changes_view_sorts_selects_and_opens(site):
    async with opened(site) as pilot:
        await press(pilot)
        await pilot.click(".tabs", offset=(43, 0))
        await press(pilot)
        for _ in range(2):
            await pilot.click(table(pilot), offset=(12, 0))
            await press(pilot)
        await pilot.click(table(pilot), offset=(1, 2))
        assert table(pilot).selection == [100]
        await pilot.double_click(table(pilot), offset=(20, 1))
        await shows(pilot, "Task 50")
        await pilot.click(
            offset=(
                screen_text(pilot.app).rstrip().split("\n")[-1].index("Help"),
                pilot.app.size.height - 1,
            )
        )
        await shows(pilot, "change view")


@pytest.mark.sweep
async def test_a_log_follows_scrolls_and_is_searched(site):
    async with opened(site) as pilot:
        await press(pilot, "5", "f")
        await shows(pilot, "4 failed  exit code 1")
        await press(pilot, "enter")
        await shows(pilot, "4 tasks")
        await press(pilot, "enter")
        await shows(pilot, "complaint")
        await press(pilot, "e")
        await shows(pilot, "line 499")
        await press(pilot, "g", "j")
        assert "line 0 " not in screen_text(pilot.app)
        assert "line 1 " in screen_text(pilot.app)
        await press(pilot, "slash")
        await typed(pilot, "line 25")
        await press(pilot, "n")
        await shows(pilot, "line 250")
        await press(pilot, "G")
        await shows(pilot, "following")


@pytest.mark.sweep
async def test_arrays_fold_and_a_job_that_cannot_be_repeated_is_refused_before_any_form(site):
    now = site.backend.now
    elements = [
        JobReport(
            scheduler_id=f"9_{n}",
            array="9",
            name="sweep",
            state=JobState.FAILED,
            cores=1,
            started=now,
            ended=now + 9,
        )
        for n in range(3)
    ]
    requests.perform(site.home, Record(at=now, jobs=elements))
    async with opened(site) as pilot:
        await press(pilot, "3")
        await shows(pilot, "▸3× sweep")
        await press(pilot, "enter")
        assert screen_text(pilot.app).count("sweep*") == 3
        await pilot.press("r")
        await until(pilot, lambda: settings.INQUIRY.read(site.store))
        site.tick()
        await shows(pilot, "it cannot be submitted again")


@pytest.mark.sweep
async def test_selecting_all_jobs_takes_the_whole_of_arrays_that_were_never_on_screen(site):
    now = site.backend.now
    elements = [
        JobReport(scheduler_id=f"{array}_{n}", array=str(array), name="a", state=JobState.PENDING)
        for array in range(1000, 1200)
        for n in range(2)
    ]
    site.backend.poll = lambda ours=(): elements
    site.ticker.tick(now + 600)
    async with opened(site) as pilot:
        await press(pilot, "3", "ctrl+a", "c")
        await shows(pilot, "Cancel 400 jobs?")


@pytest.mark.sweep
async def test_cancelling_a_job_that_has_just_left_the_plan_does_not_widen_to_all_tasks(site):
    submission.pause(site.store, 0, "for the test")
    site.add(1)
    site.tick()
    async with opened(site) as pilot:
        await press(pilot, "4")
        await shows(pilot, "as planned")
        shown, aim = table(pilot).current, pilot.app._tabs.aim()
        Client(site.home).cancel(Selection(tasks=[201]))
        site.tick(600)
        assert shown not in [job.id for job in site.jobs()]
        assert not (await pilot.app.source.read(aim)).selection


@pytest.mark.sweep
async def test_the_queue_datas_true_age_is_shown_and_a_key_asks_for_a_poll(site):
    site.tick(600)
    site.backend.submit_own("notebook", "q", 1, 1, 600, 600)
    site.tick(50)
    async with opened(site) as pilot:
        await shows(pilot, "queue data 50s old")
        await press(pilot, "3", "u")
        await until(pilot, lambda: settings.POLL_ASKED.read(site.store))
        site.tick(1)
        await shows(pilot, "queue data 0s old")
        await shows(pilot, "notebook")


@pytest.mark.sweep
def test_asking_for_polls_keeps_within_the_limits_on_polling(site):
    polls = set()
    for _ in range(100):
        site.act(Refresh)
        site.tick(1)
        polls.add(settings.POLLS.read(site.store).at)
    assert 15 <= len(polls) <= 20


@pytest.mark.sweep
async def test_thousands_of_workers_fit_and_can_be_zoomed_into():
    with contextlib.ExitStack() as held:
        queue = "submit_limit = 1\nnode = {count = 32, cores = 128}"
        site = Cluster(held, "planning.objective = 'time'", queue)
        submission.pause(site.store, 0, "for the test")
        site.add(4096, 3000)
        site.tick()
        async with opened(site, (80, 24)) as pilot:
            await press(pilot, "4")
            await shows(pilot, "4,096 workers, as planned")
            await shows(pilot, "node 29 +3")
            await press(pilot, "z")
            await shows(pilot, "node 1/0")
            await press(pilot, "enter")
            await shows(pilot, "4 Script")
            await press(pilot, "4")
            await shows(pilot, "--nodes=32")


@pytest.mark.parametrize("colour", ["", pytest.param("1", marks=pytest.mark.sweep)])
async def test_no_text_of_the_users_is_markup_or_a_control_sequence(site, monkeypatch, colour):
    monkeypatch.setenv("NO_COLOR", colour)
    add_tasks(
        site.home, [Task(HOSTILE, HOSTILE, 1e6, Needs(group=HOSTILE))], HOSTILE, site.backend.now
    )
    site.backend.submit_own(HOSTILE, "q", 1, 1, 600, 600)
    site.tick(60)
    async with opened(site, (160, 40)) as pilot:
        for key in ["1", "2", "3", "enter", "escape", "4", "6", "5", "G", "enter", "c"]:
            await press(pilot, key)
            assert not set(screen_text(pilot.app)) & set("\x1b\x07\u202e")
        await shows(pilot, "Cancel task 201: [/ x [b +")


@pytest.mark.sweep
async def test_an_empty_home_takes_a_file_and_starts_its_daemon(tmp_path):
    home = Home(tmp_path / "home")
    (tmp_path / "t.sh").write_text("true\n")
    try:
        async with Dashboard(home).run_test(size=(80, 24)) as pilot:
            await shows(pilot, "no daemon")
            await press(pilot, "a")
            await typed(pilot, "nosuch")
            await shows(pilot, "cannot read nosuch")
            await typed(pilot, str(tmp_path / "t.sh"))
            await shows(pilot, "No daemon runs")
            await until(pilot, lambda: "›" in screen_text(pilot.app))
            await press(pilot, "d")
            await shows(pilot, "1 done")
            assert "No daemon runs" not in screen_text(pilot.app)
    finally:
        service.stop(home)


@pytest.mark.sweep
async def test_the_palette_the_demos_caption_and_speed_and_quitting():
    with Demo() as demo:
        async with Dashboard(demo.home, demo, guided=True).run_test(size=(80, 24)) as pilot:
            await shows(pilot, "A pipeline")
            await press(pilot, "plus")
            await shows(pilot, "SIMULATED")
            await shows(pilot, "240×")
            await press(pilot, "ctrl+p")
            await pilot.press(*"queues")
            await until(
                pilot,
                lambda: (
                    "Show this view" in screen_text(pilot.app)
                    and "Overview\n" not in screen_text(pilot.app)
                    and "Accounting  " not in screen_text(pilot.app).partition("queues")[2]
                ),
            )
            await pilot.press("enter")
            await shows(pilot, "where they came from")
            await pilot.press("q")
        assert pilot.app.return_code == 0


@pytest.mark.sweep
async def test_news_may_come_while_a_view_is_being_made(site):
    early = set()
    async with opened(site) as pilot:
        for key in ("2", "4", "6", "3", "enter", "2", "3", "4", "escape", "5"):
            await press(pilot)
            pilot.app.simulate_key(key)
            for _ in range(200):  # turns of the event loop
                await asyncio.sleep(0)
                for pane in pilot.app.screen.query(Pane):
                    if not pane.is_mounted:
                        early.add(type(pane).__name__)
                        pane.outdate(at_once=True)
        await shows(pilot, "work 0")
    assert {"JobsPane", "TasksPane"} <= early


async def test_what_is_no_longer_shown_is_freed_in_time(site, monkeypatch):
    class Drawing:
        pass

    monkeypatch.setattr("tuiplan.tui.app._TIDY_EVERY", 0.5)
    drawing = Drawing()
    drawing.itself, remains = drawing, weakref.ref(drawing)
    async with opened(site) as pilot:
        await shows(pilot, "Progress")
        gc.disable()
        try:
            del drawing
            await until(pilot, lambda: remains() is None)
        finally:
            gc.enable()


async def test_a_tick_that_keeps_failing_is_shown(site):
    trouble.record(site.home, site.ticker.store.claim, "the file server is away")
    async with opened(site, size=(120, 30)) as pilot:
        await shows(pilot, "the file server is away")


@pytest.mark.sweep
async def test_a_stopped_process_that_holds_the_database_is_named(site):
    freeze = (
        "import os, signal, sqlite3, sys; database = sqlite3.connect(sys.argv[1], timeout=60); "
        "database.execute('BEGIN EXCLUSIVE'); os.kill(os.getpid(), signal.SIGSTOP)"
    )
    async with opened(site, size=(120, 30)) as pilot:
        with subprocess.Popen([sys.executable, "-c", freeze, site.ticker.store.path]) as holder:
            try:
                await until(pilot, lambda: pilot.app._notifications)
            finally:
                holder.kill()
        (notice,) = pilot.app._notifications
    assert f"Waiting for process {holder.pid}" in notice.message
