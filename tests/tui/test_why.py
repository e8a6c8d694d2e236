"""`w` in the dashboard: the answer is shown, and Enter carries out its remedy."""

import contextlib

import pytest

from tests.daemon.simulated import Cluster
from tests.tui.homes import press, screen_text, shows, until
from tests.views.test_why import add, behaviour, task
from tuiplan.client import Client
from tuiplan.demo.scenario import Demo
from tuiplan.model.requests.actions import Pause
from tuiplan.model.requests.selection import Selection
from tuiplan.store.campaigns import submission
from tuiplan.store.queries import tasks
from tuiplan.tui import tour
from tuiplan.tui.app import Dashboard


@pytest.fixture
def site():
    with contextlib.ExitStack() as held:
        site = Cluster(held, behaviour=behaviour)
        add(
            site,
            task("fail 1 MemoryError: [b]\x1b[2J", "big", mem=1024),
            task("sleep 5", after=("big",)),
            task("fail 127 bash: fti: command not found"),
        )
        site.finish()
        yield site


def opened(site):
    return Dashboard(site.home).run_test(size=(80, 24), notifications=True)


@pytest.mark.sweep
async def test_the_causes_of_all_trouble_are_shown_and_enter_mends_one(site):
    async with opened(site) as pilot:
        await press(pilot, "w")
        await shows(pilot, "1 task failed, which blocks 1 more (cause 1 of 2)")
        assert "MemoryError: [b]" in screen_text(pilot.app)
        assert "\x1b" not in screen_text(pilot.app)
        await press(pilot, "right")
        await shows(pilot, "command not found")
        await press(pilot, "left")
        await shows(pilot, "tuiplan resubmit 1 --mem 2G")
        await press(pilot, "enter")
        await shows(pilot, "Resubmitted 1 task")
    assert site.finish() == {"done": 2, "failed": 1}
    assert tasks.as_given(site.store, 1).needs.mem == 2048


@pytest.mark.sweep
async def test_a_row_is_followed_to_its_root_and_a_wrong_command_is_edited(site):
    async with opened(site) as pilot:
        await press(pilot, "5", "j", "w")
        await shows(pilot, "Task 2 is blocked: it comes after task 1 (big)")
        await press(pilot, "t")
        await shows(pilot, "Task 1  big")
        await press(pilot, "escape", "j", "w")
        await shows(pilot, "Enter asks for the change")
        await press(pilot, "enter")
        await shows(pilot, "command   fail 127")
        await press(pilot, "ctrl+u", *"fit", "enter")
        await until(pilot, lambda: tasks.as_given(site.store, 3).command == "fit")


@pytest.mark.sweep
async def test_a_planned_job_says_that_submission_is_paused_and_enter_resumes(site):
    site.act(Pause)
    site.add(3)
    site.tick()
    async with opened(site) as pilot:
        await press(pilot, "3", "w")
        await shows(pilot, "is planned for about 3 tasks")
        await press(pilot, "enter")
        await until(pilot, lambda: not submission.paused(site.store))


@pytest.mark.sweep
async def test_the_demo_mends_a_failure_and_a_hung_task_and_leads_to_the_timeline(monkeypatch):
    """The test moves the cluster's clock, by as much as the captions would have let it run."""
    reading, said, say = tour.READING, [], tour.Tour._say
    monkeypatch.setattr(tour, "READING", 0.2)
    monkeypatch.setattr(tour.Tour, "_say", lambda it, text: said.append(text) or say(it, text))
    with Demo() as demo:
        app = Dashboard(demo.home, demo, guided=True)
        async with app.run_test(size=(80, 24)) as pilot:
            await until(pilot, lambda: said)
            demo.advance(reading * demo.speed)
            await until(pilot, lambda: any("Each bar" in text for text in said))
            assert "blocks 901 others" in said[1]
            demo.advance(4 * reading * demo.speed)
            await until(pilot, lambda: any("The tour is over" in text for text in said))
            await shows(pilot, " workers.")
        with Client(demo.home).view() as view:
            assert view.as_given(17).needs.mem == 8192
            assert view.tasks_among([17])[0].state == "done"
            assert [task.state for task in view.tasks(Selection(names=["preview-0001"]))] == [
                "pending"
            ]
    assert max(map(len, said)) <= 78
