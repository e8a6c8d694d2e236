import collections

import pytest

from tests.faults import world
from tests.faults.world import Violation, simulate
from tuiplan.daemon.steps.jobs import submit, withdraw
from tuiplan.home import claims, inbox, journals, recovery
from tuiplan.protocol import files, shelves
from tuiplan.rules import admission


@pytest.mark.parametrize("seed", [2168, 2176])
def test_no_invariant_breaks_where_one_once_did(seed):
    """In both, a journal is read again after a take-over, and its runner holds a later bundle."""
    assert simulate(seed), "no fault happened"


@pytest.mark.sweep
@pytest.mark.parametrize("first", range(0, 75, 25))
def test_no_invariant_breaks_under_any_kind_of_fault(first):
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
        lambda job, live, machine: check(job, [ours for ours in live if ours.managed], machine),
    )


@pytest.mark.parametrize(
    ("remove", "known_seed"),
    [
        (without_the_claim_on_a_bundle, 0),
        (without_finding_claims_that_no_journal_has, 1),
        (without_listing_before_a_read, 0),
        (without_claims, 5),
        (without_grace, 1),
        (without_replay, 4),
        (without_adoption, 1),
        (without_the_users_jobs, 1),
    ],
)
def test_removing_a_safeguard_is_caught(remove, known_seed, monkeypatch):
    """A change to the planner may move the seed that shows it, so later ones are tried too."""
    remove(monkeypatch)
    with pytest.raises(Violation):
        for seed in range(known_seed, known_seed + 200):
            simulate(seed)
