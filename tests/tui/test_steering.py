"""What the views answer, and what their keys do to the work, in a home with three campaigns."""

import contextlib
import re
from pathlib import Path

import pytest
from rich.segment import Segment
from rich.style import Style
from textual.color import Color

from tests.daemon.simulated import Cluster
from tests.support import until as until_true
from tests.support import until_exists
from tests.tui import worlds
from tests.tui.homes import press, screen_text, shows, typed, until
from tests.tui.worlds import HUNG
from tuiplan.client import Client
from tuiplan.demo.campaign import add_tasks
from tuiplan.home import watchers
from tuiplan.home.owning import ownership
from tuiplan.home.paths import Home
from tuiplan.model.job import JobReport, JobState
from tuiplan.model.requests.actions import Record
from tuiplan.model.requests.selection import Selection
from tuiplan.model.task import Needs, Task
from tuiplan.store.queries import tasks
from tuiplan.tui.app import Dashboard
from tuiplan.tui.panes.overview.room import Box, share_out
from tuiplan.tui.panes.tasks.filters import TaskFilter, filter_for
from tuiplan.views.home_view import HomeView, JobFilter


@pytest.fixture
def site():
    with contextlib.ExitStack() as held:
        yield worlds.three_campaigns(held)


def opened(site, size=(80, 24)):
    return Dashboard(site.home).run_test(size=size, notifications=True)


def line_with(pilot, text):
    return next(line for line in screen_text(pilot.app).split("\n") if text in line)


@pytest.mark.sweep
async def test_five_questions_are_each_answered_by_one_key_on_a_small_screen(site):
    watchers.mark(site.home)
    site.tick(60)
    (attempt,) = tasks.attempts(site.store, HUNG)
    async with opened(site) as pilot:
        await shows(pilot, f"1 task looks stuck ({HUNG})")
        await shows(pilot, f"Straggler task {HUNG} on worker {attempt.host}/{attempt.worker}:")
        await press(pilot, "2")
        await shows(pilot, "1 × it is next, and waits for nodes to come free")
        used = 16 - len(site.backend.cluster.machine.free)
        assert f" {used} of 16 in use" in line_with(pilot, "Cores")
        await press(pilot, "6")
        await shows(pilot, "By campaign")
        for campaign in ("alpha", "beta", "gamma"):
            assert re.search(rf"│ {campaign} +[\d.]+ +[\d.]+ m?g", screen_text(pilot.app))


@pytest.mark.sweep
async def test_top_puts_the_hung_task_first_and_why_starts_it_afresh(site):
    async with opened(site, (100, 30)) as pilot:
        await press(pilot, "5", "t")
        await shows(pilot, "2 running tasks")
        assert re.search(r"3 ! stuck hang 3 .* 0\.0 .* 50M/200M", line_with(pilot, "›"))
        await press(pilot, "s")
        await until(pilot, lambda: re.search(r"long 6 .* 0\.9 .* 120M/200M", line_with(pilot, "›")))
        await press(pilot, "j", "w")
        await shows(pilot, "Enter stops and resubmits")
        await press(pilot, "enter")
        await shows(pilot, "Stopped and resubmitted 1 task")
    site.tick(times=6)
    assert [past.outcome for past in tasks.attempts(site.store, HUNG)][:1] == ["cancelled"]
    assert site.task(HUNG).state in ("pending", "queued", "running")
    assert site.task(6).attempts == 1


@pytest.mark.sweep
async def test_a_bar_opens_its_tasks_whose_log_and_page_follow_the_cursor(site):
    async with opened(site, (150, 30)) as pilot:
        await press(pilot, "j", "j", "enter")
        await shows(pilot, "campaign:alpha group:align")
        await shows(pilot, "no such sample")
        assert "Errors of task 1" in line_with(pilot, "state"), "the log is beside the list"
        await press(pilot, "j")
        await shows(pilot, "loss=0.1")
        await press(pilot, "y")
        await until(pilot, lambda: pilot.app.clipboard == "ok 2")
        await press(pilot, "Y")
        await until(pilot, lambda: pilot.app.clipboard == "loss=0.1")
        await press(pilot, "enter", "2")
        await shows(pilot, "2, of group align in campaign alpha")


@pytest.mark.sweep
async def test_a_command_is_filled_in_and_changed_only_for_the_row(site):
    async with opened(site) as pilot:
        await press(pilot, "5", "slash")
        await typed(pilot, "campaign:beta")
        await press(pilot, "R")
        await shows(pilot, "command   fail 5")
        await typed(pilot, "ok 5")
        await until(pilot, lambda: site.task(5).state == "pending")
    assert [site.task(task).command for task in (1, 4, 5)] == ["fail 1", "crash 4", "ok 5"]


@pytest.mark.sweep
async def test_a_selected_row_that_leaves_the_filter_is_left_alone(site):
    async with opened(site) as pilot:
        await press(pilot, "5", "slash")
        await typed(pilot, "state:pending")
        await press(pilot, "space", "space")
        Client(site.home).cancel(Selection(tasks=[8]))
        pilot.app.action_target("resubmit")  # a key would give the table time to catch up
        await shows(pilot, "nothing to resubmit here: 1 pending")
        await shows(pilot, "1 selected")


def test_the_row_of_an_array_stands_only_for_the_elements_that_pass(site):
    states = [JobState.FAILED, JobState.COMPLETED, JobState.FAILED]
    elements = [
        JobReport(scheduler_id=f"9_{at}", array="9", name="sweep", state=state)
        for at, state in enumerate(states)
    ]
    site.act(Record, jobs=elements)
    view, which = (
        HomeView(site.home, site.store),
        JobFilter(without=[JobFilter(["completed"])], words=["sweep"]),
    )
    (row,) = view.job_ids(which, ())
    behind = view.jobs_among(view.jobs_behind([row], which, ()))
    assert sorted(job.scheduler_id for job in behind) == ["9_0", "9_2"]


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("state:failed !campaign:beta", [1, 4]),
        ("-state:done,pending,running -exit:2", [1, 5]),
        ("!ok !group:align", [4]),
        ("id:2-4,9 !id:3", [2, 4, 9]),
        ("!reason:'exit code 1' state:failed,done", [2, 4, 7]),
        ("job:1001 state:running", [3]),
        ("--fail", []),
    ],
)
def test_filters_negate(site, text, ids):
    view = HomeView(site.home, site.store)
    assert list(view.task_ids(TaskFilter(text).selection(view))) == ids


def test_a_misspelt_key_gets_a_hint_and_any_name_survives_a_filter(site):
    assert "did you mean 'state'" in TaskFilter("stat:failed").hint
    worlds.add(site, [("a,b 'c", "!x:y", "ok"), ("a", "z", "ok")], 11)
    view = HomeView(site.home, site.store)
    text = filter_for(Selection(campaigns=["a,b 'c"], groups=["!x:y"]))
    assert list(view.task_ids(TaskFilter(text).selection(view))) == [11]


def test_sorting_by_time_takes_running_tasks_in(site):
    longest = HomeView(site.home, site.store).task_ids(Selection(), "time", True)
    assert set(longest[:2]) == {3, 6}


def test_stuck_tasks_and_root_causes_lead_and_the_groups_follow_their_pipeline(site):
    children = [
        Task("ok", f"child-{at}", 40, Needs(campaign="alpha", group=group, after=after))
        for at, (group, after) in enumerate([("plot", ("child-1",)), ("merge", ("align", "count"))])
    ]
    add_tasks(site.home, children, "test", site.backend.now)
    view = HomeView(site.home, site.store)
    assert [(row.state, row.tasks, row.said) for row in view.troubles()] == [
        ("running", 1, ""),
        ("failed", 2, "no such sample"),
        ("failed", 1, "the index is damaged"),
        ("blocked", 2, ""),
    ]
    blocked = TaskFilter(filter_for(view.troubles()[-1].selection)).selection(view)
    assert list(view.task_ids(blocked)) == [11, 12]
    assert [(bar.name, bar.after) for bar in view.bars(view.feeders()) if bar.group] == [
        ("align", []),
        ("count", []),
        ("merge", ["align", "count"]),
        ("plot", ["merge"]),
    ]


def test_room_goes_where_there_are_rows():
    assert share_out(30, [Box(2, 17), Box(2, 4)], [Box(3, 0), Box(2, 2)]) == [19, 6, 0, 4]
    assert share_out(14, [Box(2, 17), Box(2, 4)], [Box(3, 9), Box(2, 2)]) == [8, 6, 0, 0]


async def test_a_job_goes_by_the_schedulers_id_and_by_what_it_has_run(site):
    async with opened(site, (100, 24)) as pilot:
        await press(pilot, "3")
        await shows(pilot, "notebook")
        assert re.match(r"› +1001 align_alpha \+1 +q +▶ running +4 +4 ", line_with(pilot, "›"))


async def test_the_theme_is_remembered_and_ctrl_c_quits(tmp_path):
    async with Dashboard(Home(tmp_path / "home")).run_test() as pilot:
        pilot.app.theme = "nord"
        await until(pilot, lambda: Dashboard(Home(tmp_path / "home")).theme == "nord")
        await pilot.press("ctrl+c")
    assert pilot.app.return_code == 0
    assert pilot.app._exit


def test_with_no_color_all_text_has_the_terminals_own_colours(tmp_path, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    segments = [Segment("✗", Style.parse("red on white"))]
    for line_filter in Dashboard(Home(tmp_path / "home")).get_line_filters():
        segments = line_filter.apply(segments, Color(0, 0, 0))
    assert segments[0].style.color.is_default
    assert segments[0].style.bgcolor.is_default


@pytest.mark.sweep
async def test_with_no_daemon_the_plan_is_shown_and_nothing_is_submitted(user, monkeypatch):
    user.sh("tuiplan", "init", "--machine", "laptop")
    (user.directory / "tasks.sh").write_text("touch ran\n")
    user.sh("tuiplan", "add", "tasks.sh")
    home, edited = Home(user.home), user.directory / "edited"
    monkeypatch.setenv("VISUAL", f"echo >{edited}")
    async with Dashboard(home, looks=True).run_test(size=(80, 24)) as pilot:
        await shows(pilot, "1 planned")
        await until(pilot, lambda: not ownership.is_locked(home, "command"))
        await press(pilot, "4")
        await shows(pilot, "1 worker, as planned")
        assert "No daemon runs" in screen_text(pilot.app)
        await press(pilot, "5", "E")
        await until(pilot, lambda: edited.exists() and edited.read_text())
    assert edited.read_text() == f"{user.directory / 'tasks.sh'}\n"
    status = Client(home).status()
    assert status.tasks["pending"] == 1
    assert not status.ticked_lately
    assert not list(home.jobs.iterdir())


@pytest.mark.sweep
async def test_an_arrays_element_is_listed_by_its_name_and_index_and_e_opens_its_script(
    user, monkeypatch
):
    user.init("scheduler = 'local'")
    script = user.directory / "fit.sbatch"
    script.write_text("#!/bin/bash\n#SBATCH --array=7\ntrue\n")
    number = user.sh("tuiplan", "sbatch", "--parsable", "fit.sbatch").stdout.strip()
    assert "(batch script, element 7)" in user.sh("tuiplan", "tasks").stdout
    monkeypatch.setenv("VISUAL", "echo false >>")
    async with Dashboard(Home(user.home)).run_test(size=(80, 24)) as pilot:
        await press(pilot, "5")
        await shows(pilot, f"{number}_7  (batch script, elem")
        await press(pilot, "E")
        await shows(pilot, "keep the old script")
    assert script.read_text().endswith("true\nfalse\n")


@pytest.mark.sweep
async def test_with_no_daemon_a_cancel_reaches_its_job_however_soon_the_user_quits(user):
    user.init("scheduler = 'local'")
    user.tuiplan("add", "--", f"echo $$ > pid; {until_exists('never')}")
    user.daemon("tick")
    (pid,) = until_true(lambda: user.lines("pid"))
    async with Dashboard(Home(user.home), looks=True).run_test(size=(80, 24)) as pilot:
        await press(pilot, "5", "c", "y")
    until_true(lambda: not Path("/proc", pid).exists())


def test_looking_does_not_tie_a_new_home_to_a_host_that_shows_no_scheduler(user):
    assert Client(Home(user.home)).start_a_look(take_over=True) is None
    assert not user.home.exists()


@pytest.mark.sweep
async def test_p_on_the_only_bar_stops_tasks_from_starting():
    with contextlib.ExitStack() as held:
        site = Cluster(held)
        site.add(400, 60)
        site.tick(times=3)
        async with opened(site) as pilot:
            await press(pilot, "p")
        site.tick(60, times=3)
        done = site.counts()["done"]
        site.tick(60, times=5)
        assert site.counts()["done"] == done


@pytest.mark.sweep
async def test_resuming_submission_leaves_paused_campaigns_paused(site):
    client = Client(site.home)
    client.pause(["beta"])
    async with opened(site) as pilot:
        await press(pilot, "P", "P")
    with client.view() as view:
        assert not view.is_home_paused()
        assert [campaign.name for campaign in view.campaigns() if campaign.paused] == ["beta"]


@pytest.mark.sweep
async def test_if_every_campaign_is_paused_the_key_that_the_banner_names_resumes_them(site):
    client = Client(site.home)
    with client.view() as view:
        client.pause([campaign.name for campaign in view.campaigns()])
    async with opened(site) as pilot:
        await shows(pilot, "press P")
        await press(pilot, "P")
    assert not client.status().paused


@pytest.mark.sweep
async def test_control_codes_in_a_cause_of_failure_stay_inert_in_the_filter(site):
    site.store.change("UPDATE tasks SET reason = ? WHERE state = 'failed'", "Error: \x1b[2J")
    async with opened(site) as pilot:
        await press(pilot, "5", "f", "enter")
        assert "reason:" in screen_text(pilot.app)
        assert "\x1b" not in screen_text(pilot.app)
