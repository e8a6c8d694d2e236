import collections
import os

import pytest

from tests.faults import world
from tests.faults.world import Violation, simulate
from tuiplan.daemon import following, room
from tuiplan.home import inbox, recovery

SEEDS = 200 if os.environ.get("CI") else 25


@pytest.mark.parametrize("first", range(0, SEEDS, 25))
def test_no_invariant_breaks_under_faults(first):
    faults = sum(map(simulate, range(first, first + 25)), collections.Counter())
    assert len(faults) >= 14, "some kinds of fault never happened"


def without_claims(monkeypatch):
    monkeypatch.setattr(following, "take_claim", lambda *_: True)
    happens = world.World.happens
    monkeypatch.setattr(  # the fault that claims are for, so that a few seeds are enough
        world.World,
        "happens",
        lambda self, fault, chance: happens(self, fault, 0.5 if "delayed" in fault else chance),
    )


def without_grace(monkeypatch):
    monkeypatch.setattr(world, "MACHINE", world.MACHINE.replace("{grace}", "0"))


def without_replay(monkeypatch):
    monkeypatch.setattr(inbox, "filed", lambda _: [])


def without_adoption(monkeypatch):
    monkeypatch.setattr(recovery, "adopt_jobs", lambda _: 0)


def without_the_users_jobs(monkeypatch):
    check = room.why_not
    monkeypatch.setattr(
        room,
        "why_not",
        lambda job, live, machine: check(job, [each for each in live if each.managed], machine),
    )


@pytest.mark.parametrize(
    "remove",
    [without_claims, without_grace, without_replay, without_adoption, without_the_users_jobs],
)
def test_removing_a_safeguard_is_caught(remove, monkeypatch):
    remove(monkeypatch)
    with pytest.raises(Violation):
        for seed in range(200):
            simulate(seed)
