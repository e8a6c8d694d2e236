"""Giving idle nodes back, and what such a job is charged. The Slurm lab has the real call."""

import contextlib

import pytest
from msgspec.structs import replace

from tests.daemon.simulated import Cluster
from tuiplan.accounting.intensity import Series
from tuiplan.accounting.ledger import ledger
from tuiplan.actions import machines
from tuiplan.daemon.service.ticker import Ticker
from tuiplan.demo.campaign import throw_away_home
from tuiplan.model.errors import SchedulerError
from tuiplan.model.site.machine import Machine
from tuiplan.schedulers.simulated.runners import SimOutcome
from tuiplan.schedulers.simulated.traits import SIMULATED
from tuiplan.store.export import exports
from tuiplan.store.jobs import jobs
from tuiplan.store.queries import accounts


@pytest.fixture
def site(monkeypatch):
    """One job of four nodes, whose tasks take a minute but for one that takes 20."""
    able = replace(SIMULATED, gives_nodes_back=True)
    monkeypatch.setattr(Machine, "traits", able)
    with contextlib.ExitStack() as held:
        site = Cluster(
            held,
            top="planning.objective = 'time'",
            queue="submit_limit = 1",
            behaviour=lambda entry, *_: SimOutcome(1200 if entry["task"] == 4 else 60),
        )
        site.kept = []
        site.backend.shrink = lambda _job, keep: site.kept.append(keep)
        site.add(4, 1200, threads=4)
        yield site


def test_only_the_stragglers_node_and_the_scripts_are_kept(site):
    site.tick(times=20)
    (job,) = site.jobs()
    assert site.kept == [list(dict.fromkeys([job.hosts.split(",")[0], site.task(4).host]))]


@pytest.mark.sweep
def test_the_budget_and_the_accounts_charge_what_was_held(site):
    site.tick(times=20)
    (job,) = site.jobs()
    assert jobs.spent_node_hours(site.store)[1] < 0.6 * 4 * job.walltime / 3600
    site.tick(times=130)
    (job,) = site.jobs()
    kept = len(site.kept[0])
    held = kept * (job.ended - job.started) + (4 - kept) * (job.given_back_at - job.started)
    assert jobs.spent_node_hours(site.store)[0] == pytest.approx(held / 3600)
    charged = ledger(
        accounts.held(site.store, job.ended), machines.known(site.home), Series([(0, 100)])
    )
    assert charged.total("core_hours") == pytest.approx(4 * held / 3600)


@pytest.mark.sweep
def test_a_refusal_is_told_once_and_tried_again_ever_more_seldom(site):
    def refuse(_job, keep):
        site.kept.append(keep)
        raise SchedulerError("not allowed here")

    site.backend.shrink = refuse
    site.tick(times=100)
    assert 2 <= len(site.kept) <= 5
    assert sum("not allowed here" in event[-1] for event in site.store.events(100)) == 1
    assert site.jobs()[0].given_back == 0


def test_an_export_keeps_what_was_given_back(site):
    site.finish()
    data = b"".join(exports.export(site.store))
    with throw_away_home() as home, Ticker(home) as other:
        with other.store.transaction():
            exports.restore(other.store, data, "{}", 0)
        assert accounts.held(other.store, 0)[0].part == pytest.approx(
            accounts.held(site.store, 0)[0].part
        )
