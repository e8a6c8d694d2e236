"""Booking memory by what like tasks have used, through the real tick on a simulated cluster."""

import re
from contextlib import ExitStack

import pytest
from click.testing import CliRunner

from tests.daemon.simulated import START, Cluster
from tuiplan.cli.main import main
from tuiplan.client import Client
from tuiplan.model.plan import Peak
from tuiplan.model.site.machine import Machine
from tuiplan.model.task import Needs, Setup
from tuiplan.rules import right_size
from tuiplan.schedulers.simulated.runners import SimOutcome
from tuiplan.store.queries import tasks

ASKED = 8192  # all of a node, which has four cores


class Sized(Cluster):
    """Tasks take ten minutes and 300 MB, but for those in `peaks`."""

    def __init__(self, held, top="", queue=""):
        self.peaks, self.bookings = {}, {}
        super().__init__(held, top, queue, behaviour=self._behave)

    def _behave(self, entry, _host):
        self.bookings.setdefault(entry["task"], []).append(entry["booking"])
        return SimOutcome(600, peak_mem=self.peaks.get(entry["task"], 300))

    def booked(self, task):
        return [booking["mem"] for booking in self.bookings[task]]

    def said(self, *words):
        words = [*map(str, words), "--home", str(self.home.path)]
        return " ".join(CliRunner().invoke(main, words, catch_exceptions=False).output.split())


@pytest.fixture
def held():
    with ExitStack() as stack:
        yield stack


@pytest.mark.sweep
def test_tasks_that_use_little_finish_in_under_half_the_time(held):
    took = {}
    for is_on in (None, True):
        cluster = Sized(held, queue="exclusive = true")  # or only cores would be scarce
        cluster.add(96, mem=ASKED, right_size=is_on)
        assert cluster.finish() == {"done": 96}
        took[is_on] = tasks.last_end(cluster.store) - START
    assert took[True] < took[None] / 2
    assert cluster.booked(1) == [ASKED]
    assert cluster.bookings[96][0]["asked_mem"] == ASKED
    assert 300 < cluster.booked(96)[0] < 500


def test_a_task_that_needs_all_gets_just_that_and_spends_no_retry(held):
    cluster = Sized(held, "[planning]\nright_size = true")
    cluster.add(12, mem=ASKED // 2)
    cluster.finish()
    cluster.peaks[15] = 4000
    cluster.add(12, mem=ASKED // 2)
    assert cluster.finish() == {"done": 24}
    first, second = cluster.booked(15)
    assert first < 500
    assert second == ASKED // 2
    assert all(len(cluster.bookings[task]) == 1 for task in cluster.bookings.keys() - {15})


def test_ranks_whose_shares_add_up_to_less_than_their_request_still_get_more(held):
    cluster = Sized(held, "[planning]\nright_size = true")
    cluster.add(1, ranks=7, mpi=True, mem=1000)
    cluster.store.change("UPDATE tasks SET outgrew = 999")
    cluster.finish()
    assert cluster.booked(1) == [1998]


@pytest.mark.sweep
def test_once_the_real_work_outgrows_a_trial_the_rest_is_booked_enough(held):
    cluster = Sized(held)
    cluster.add(40, mem=ASKED // 2, right_size=True)
    cluster.finish()
    cluster.peaks = dict.fromkeys(range(41, 141), 3500)
    cluster.add(100, mem=ASKED // 2, right_size=True)
    assert cluster.finish() == {"done": 140}
    assert sum(len(bookings) > 1 for bookings in cluster.bookings.values()) <= 2 * 16


@pytest.mark.parametrize(
    ("changes", "is_less"),
    [
        ({"campaign": "next", "group": "fit-100000007"}, True),
        ({"group": "fit-2"}, False),
        ({"right_size": False}, False),
        ({"setup": Setup(restartable=False)}, False),
        ({"ranks": 2, "mpi": True}, False),
        ({"alone": True}, False),
    ],
)
def test_a_later_run_is_booked_less_from_its_start_only_where_that_is_safe(held, changes, is_less):
    cluster = Sized(held, "[planning]\nright_size = true")
    cluster.add(4, mem=ASKED, group="fit", right_size=False)
    cluster.finish()
    cluster.add(2, **{"mem": ASKED, "group": "fit"} | changes)
    assert cluster.finish() == {"done": 6}
    assert (cluster.booked(5)[0] < ASKED) == is_less


@pytest.mark.parametrize("restartable", [True, False])
@pytest.mark.sweep
def test_the_time_to_finish_goes_by_what_is_booked(held, restartable):
    cluster = Sized(held, queue="exclusive = true")
    cluster.add(160, mem=ASKED, right_size=True, setup=Setup(restartable=restartable))
    while cluster.counts().get("done", 0) < 20:
        cluster.tick(after=60)
    with Client(cluster.home).view() as view:
        finish = view.forecast().finish()
    cluster.finish()
    assert finish.earliest <= tasks.last_end(cluster.store) <= finish.latest


def test_why_and_the_report_say_what_it_would_save(held):
    cluster = Sized(held)
    cluster.add(60, mem=ASKED)
    while cluster.counts().get("done", 0) < 8:
        cluster.tick(after=60)
    assert "right_size" in cluster.said("why")
    assert "a node would hold 4 of them, and not 1" in cluster.said("why", 60)
    assert re.search(
        r"--right-size would reserve about 3\d\dM", cluster.said("report", "--efficiency")
    )


def test_the_margin_is_pooled_and_a_larger_request_is_believed():
    peaks = [Peak(used, 8000) for used in (700, 1000, 1300, 2500, 500)] * 20
    alone, pooled = (right_size.size_for(peaks, 8000, sharers) for sharers in (1, 64))
    assert alone >= 2500
    assert 1200 < pooled < 0.6 * alone
    assert right_size.size_for(peaks, 16000, 64) == pytest.approx(2 * pooled, abs=2)
    assert right_size.size_for(peaks[:2], 8000) is None


def test_it_is_not_used_where_the_scheduler_limits_address_space():
    for name, is_possible in (("h_vmem", False), ("m_mem_free", True)):
        machine = Machine(name="m", scheduler="sge", requests={"memory_per_slot": name})
        assert right_size.is_possible(Needs(mem=1000), machine) == is_possible
