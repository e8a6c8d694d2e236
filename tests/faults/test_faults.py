import collections
import os

import pytest

from tests.faults import world
from tests.faults.world import Violation, simulate
from tuiplan.daemon.steps.jobs import submit, withdraw
from tuiplan.home import claims, inbox, journals, recovery
from tuiplan.protocol import files, shelves
from tuiplan.rules import admission

SEEDS = 75 if os.environ.get("CI") else 25


@pytest.mark.parametrize("first", range(0, SEEDS, 25))
def test_no_invariant_breaks_under_faults(first):
    faults = sum(map(simulate, range(first, first + 25)), collections.Counter())
    assert len(faults) >= 14, "some kinds of fault never happened"


def often(monkeypatch, *faults):
    """Those that a safeguard is for, so that a few seeds are enough."""
    happens = world.World.happens
    monkeypatch.setattr(
        world.World,
        "happens",
        lambda self, fault, chance: happens(self, fault, 0.6 if fault in faults else chance),
    )


def without_claims(monkeypatch):
    monkeypatch.setattr(withdraw, "take_claim", lambda *_: True)
    monkeypatch.setattr(submit, "take_claim", lambda *_: True)
    often(monkeypatch, "submission delayed")


def without_the_claim_on_a_bundle(monkeypatch):
    claim = shelves.claim
    monkeypatch.setattr(shelves, "claim", lambda *given: claim(*given) or True)


def without_finding_claims_that_no_journal_has(monkeypatch):
    monkeypatch.setattr(claims, "reconcile", lambda *_: None)


def without_listing_before_a_read(monkeypatch):
    class Unlisted:
        stir = staticmethod(files.stir)
        read_lines = staticmethod(lambda path, offset: files.read_lines(path, offset))
        listed = staticmethod(lambda _: {f"journal-{node}.jsonl" for node in range(4)})

    monkeypatch.setattr(journals, "files", Unlisted)


def without_grace(monkeypatch):
    monkeypatch.setattr(world, "MACHINE", world.MACHINE.replace("{grace}", "0"))
    often(monkeypatch, "file shown late")


def without_replay(monkeypatch):
    monkeypatch.setattr(inbox, "filed", lambda _: [])


def without_adoption(monkeypatch):
    monkeypatch.setattr(recovery, "adopt_jobs", lambda _: 0)


def without_the_users_jobs(monkeypatch):
    check = admission.why_not
    monkeypatch.setattr(
        admission,
        "why_not",
        lambda job, live, machine: check(job, [each for each in live if each.managed], machine),
    )


@pytest.mark.parametrize(
    "remove",
    [
        without_the_claim_on_a_bundle,
        without_finding_claims_that_no_journal_has,
        without_listing_before_a_read,
        without_claims,
        without_grace,
        without_replay,
        without_adoption,
        without_the_users_jobs,
    ],
)
def test_removing_a_safeguard_is_caught(remove, monkeypatch):
    remove(monkeypatch)
    with pytest.raises(Violation):
        for seed in range(200):
            simulate(seed)
