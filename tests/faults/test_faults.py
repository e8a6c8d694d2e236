"""The fault simulation: some seeds, and proof that it notices when a safeguard is removed."""

import collections
import re
from unittest import mock

import pytest

from tests.faults import losses, world
from tests.faults.dice import Dice
from tests.faults.oracle import Violation
from tests.faults.user import User
from tests.faults.world import simulate
from tuiplan.actions import editing
from tuiplan.actions.making.disk import Disk
from tuiplan.daemon.steps.jobs import submit, withdraw
from tuiplan.daemon.steps.outcomes import settle
from tuiplan.daemon.steps.pools import mend
from tuiplan.home import inbox, journals
from tuiplan.home.owning import access, claims, freshness, recovery
from tuiplan.model.requests.actions import ActionResult
from tuiplan.protocol import files, shelves
from tuiplan.rules import admission, timing
from tuiplan.runner.dispatch.places import Places
from tuiplan.store.attempts.entries import Entries
from tuiplan.store.editing import revising
from tuiplan.store.graph import writers
from tuiplan.store.pools import bundled_tasks


@pytest.mark.sweep
@pytest.mark.parametrize("first", range(0, 150, 50))
def test_no_invariant_breaks_under_any_kind_of_fault(first):
    faults = sum(map(simulate, range(first, first + 50)), collections.Counter())
    assert len(faults) >= 25, "some kinds of fault never happened"


def violation_in(seed):
    try:
        simulate(seed)
    except Violation as violation:
        return str(violation)
    return ""


def often(monkeypatch, *faults):
    """Make frequent the faults that a safeguard is for, so that a few seeds are enough."""
    happens = Dice.happens
    monkeypatch.setattr(
        Dice,
        "happens",
        lambda dice, fault, chance: happens(dice, fault, 0.6 if fault in faults else chance),
    )


def only(monkeypatch, chances):
    """Let only these faults happen, for a safeguard that needs several to meet in peace."""
    happens = Dice.happens
    monkeypatch.setattr(
        Dice, "happens", lambda dice, fault, _: happens(dice, fault, chances.get(fault, 0))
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
    often(monkeypatch, "the user's own job")


def without_resuming_slices(monkeypatch):
    monkeypatch.setattr(Entries, "_note_restarts", lambda *_: None)


def without_remaking_what_is_stale(monkeypatch):
    monkeypatch.setattr(Disk, "holds", lambda *_: True)
    often(monkeypatch, "file edited")


def without_waiting_for_other_writers(monkeypatch):
    monkeypatch.setattr(writers, "awaited", lambda *_: {})
    only(monkeypatch, {"file edited": 0.5})


def without_keeping_the_logs_of_neighbours(monkeypatch):
    def all_jobs(store, _tasks):
        return store.column("SELECT name FROM jobs WHERE managed")

    monkeypatch.setattr(revising, "jobs_with_no_log_in_use", all_jobs)


def without_replaying_a_forget(monkeypatch):
    forget = editing.forget

    def unless_replayed(store, action, replay):
        return (ActionResult(), action) if replay else forget(store, action, replay)

    monkeypatch.setattr(editing, "forget", unless_replayed)
    often(monkeypatch, "task changed")


def without_claiming_places(monkeypatch):
    monkeypatch.setattr(Places, "can_have", lambda places, uses: all(map(places._fresh, uses)))
    only(monkeypatch, {"limit set": 1, "task changed": 1})


def without_touching_the_files_of_jobs(monkeypatch):
    needed = freshness._needed

    def all_but_those(store):
        return [path for path in needed(store) if not path.is_relative_to(store.home.jobs)]

    monkeypatch.setattr(freshness, "_needed", all_but_those)
    often(monkeypatch, "old files purged")


def without_doubting_what_a_deleted_journal_held(monkeypatch):
    monkeypatch.setattr(settle, "_doubt_unrecorded", lambda *_: False)
    only(monkeypatch, {"file deleted": 0.3})


# Faults that the simulation has found. Each has the weather that shows it, and its mend undone.


def resubmissions_and_take_overs(monkeypatch):
    chances = {"task changed": 1, "copy not published": 1, "claim shown late": 0.6}
    only(monkeypatch, chances | {"take-over": 0.1})


def purges_and_take_overs(monkeypatch):
    chances = dict.fromkeys(("tasks added", "old files purged", "take-over"), 0.2)
    only(monkeypatch, chances | {"copy not published": 1})


def take_overs_of_an_empty_home(monkeypatch):
    monkeypatch.setattr(User, "add", lambda _: None)
    only(monkeypatch, {"take-over": 0.5})


def deleted_shelves_and_late_journals(monkeypatch):
    monkeypatch.setattr(losses, "_folders_at_risk", lambda home, _: [home.pools])
    only(monkeypatch, {"file deleted": 0.3, "file shown late": 1})


def without_waiting_for_the_claims_of_a_deleted_shelf(monkeypatch):
    monkeypatch.setattr(mend, "jobs", mock.Mock(out=lambda _: []))
    deleted_shelves_and_late_journals(monkeypatch)


def without_telling_bundles_apart(monkeypatch):
    def still_held(store, job, node, attempts):
        held = store.column(f"SELECT id FROM tasks WHERE {bundled_tasks.held_by(job, node)}")
        return {(task, number) for task, number in attempts if task in held}

    monkeypatch.setattr(bundled_tasks, "still_held", still_held)
    resubmissions_and_take_overs(monkeypatch)


def without_publishing_with_a_backup(monkeypatch):
    back_up = access.Owned.back_up

    def alone(store, label):
        with mock.patch.object(store, "publish"):
            back_up(store, label)

    monkeypatch.setattr(access.Owned, "back_up", alone)
    purges_and_take_overs(monkeypatch)


def without_telling_offers_from_shelves(monkeypatch):
    monkeypatch.setattr(inbox, "has_shelves", lambda home: bool(files.listed(home.pools)))
    take_overs_of_an_empty_home(monkeypatch)


@pytest.mark.parametrize(
    ("weather", "seed"),
    [
        (resubmissions_and_take_overs, 38),
        (purges_and_take_overs, 3),
        (take_overs_of_an_empty_home, 0),
        (deleted_shelves_and_late_journals, 10),
    ],
)
def test_no_invariant_breaks_where_one_once_did(weather, seed, monkeypatch):
    weather(monkeypatch)
    assert simulate(seed), "no fault happened"


def test_a_purge_spares_a_home_whose_first_commands_all_crashed():
    assert simulate(1588)["old files purged"]


def test_a_job_with_no_claim_and_an_empty_journal_is_settled():
    assert simulate(8311)["file deleted"]


def test_a_bundle_whose_claim_was_deleted_stays_claimed_once_its_shelf_is_spent():
    assert simulate(2133)["file deleted"]


def test_a_job_in_doubt_keeps_its_places_though_its_files_were_deleted():
    assert simulate(7941)["reply lost"]


@pytest.mark.sweep
def test_runners_do_not_keep_trying_to_mark_a_shelf_that_was_deleted():
    assert simulate(7324)["file deleted"]


def test_a_clock_that_jumps_ahead_and_back_does_not_make_a_silence():
    silence = None
    for now in (0, 86400, 30):
        silence = timing.watched_on(silence, size=1, now=now, needed=600)
    assert silence.watched < 600


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("remove", "known_seed", "words"),
    [
        (without_the_claim_on_a_bundle, 4, "two live attempts"),
        (without_finding_claims_that_no_journal_has, 2, "does not end"),
        (without_listing_before_a_read, 2, "ran again"),
        (without_claims, 33, "two live attempts|ran again|record of attempts is missing"),
        (without_grace, 23, "ran again"),
        (without_replay, 9, "are lost"),
        (without_adoption, 4, "ran again|two live attempts"),
        (without_the_users_jobs, 5, "a limit was exceeded"),
        (without_resuming_slices, 2, "repeats the steps"),
        (without_remaking_what_is_stale, 27, "make is content"),
        (without_waiting_for_other_writers, 2, "was writing its output"),
        (without_keeping_the_logs_of_neighbours, 11, "was deleted"),
        (without_replaying_a_forget, 0, "forgotten tasks are listed"),
        (without_claiming_places, 11, "limit of"),
        (without_touching_the_files_of_jobs, 0, "record of attempts is missing"),
        (without_doubting_what_a_deleted_journal_held, 38, "ran again"),
        (without_waiting_for_the_claims_of_a_deleted_shelf, 10, "two live attempts|ran again"),
        (without_telling_bundles_apart, 38, "is in a bundle"),
        (without_publishing_with_a_backup, 3, "are lost|ran again"),
        (without_telling_offers_from_shelves, 0, "BeyondRepair"),
    ],
)
def test_removing_a_safeguard_is_caught(remove, known_seed, words, monkeypatch):
    """Any change may move the seed that shows it, so later ones are tried too."""
    remove(monkeypatch)
    assert any(re.search(words, violation_in(known_seed + later)) for later in range(200))
