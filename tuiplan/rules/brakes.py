"""Pausing before an allocation is burnt, and telling a bad host from bad tasks."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from tuiplan.model.job import Job
from tuiplan.model.notes import Doubt, FruitlessRounds

FRUITLESS_ROUNDS = 4
DEPTH = 2000  # the latest attempts that are looked at
BAN_LASTS = 24 * 3600
DOUBT_LASTS = 3600
PROBES = 2  # tasks that must succeed elsewhere before a host is blamed
_JUDGED_ON = 20
_NEARLY_ALL = 0.9
_FAILURES_OF_A_HOST = 8
_FAILURES = ("failed", "timeout")


class AttemptOutcome(NamedTuple):
    """An attempt, as far as the brakes care."""

    id: int
    task: int
    group: int
    host: str | None
    outcome: str | None
    cause: str


class Failing(NamedTuple):
    failed: int
    ended: int
    cause: str
    example: int


def after_fruitless_job(last: FruitlessRounds | None, job: Job, now: float) -> FruitlessRounds:
    """Jobs that were out at the same time, and ended alike, are one round."""
    if last and (job.submitted or 0) < last.at:
        return last
    return FruitlessRounds(1 + (last.rounds if last else 0), now)


def nearly_all_fail(verdicts: Sequence[AttemptOutcome], avoided: Collection[str]) -> Failing | None:
    """`verdicts` are the latest first."""
    latest: dict[int, AttemptOutcome] = {}
    for verdict in verdicts:
        if verdict.host not in avoided and verdict.outcome in (None, "done", *_FAILURES):
            latest.setdefault(verdict.task, verdict)
    running = [each for each in latest.values() if each.outcome is None]
    ended = [each for each in latest.values() if each.outcome][: 5 * _JUDGED_ON]
    failed = [each for each in ended if each.outcome != "done"]
    # Failures come sooner than successes, so tasks that still run count in their favour.
    if len(ended) < _JUDGED_ON or len(failed) < _NEARLY_ALL * (len(ended) + len(running)):
        return None
    hosts = {each.host for each in failed}
    if len(hosts) == 1 and any(each.host not in hosts for each in running):
        return None
    cause, _ = Counter(each.cause for each in failed).most_common(1)[0]
    return Failing(len(failed), len(ended), cause, failed[0].task)


class Streak(NamedTuple):
    """The failures with which a host's record ends."""

    failures: list[AttemptOutcome]
    is_all: bool  # it has no success at all


def streaks(verdicts: Sequence[AttemptOutcome], doubts: Mapping[str, Doubt]) -> dict[str, Streak]:
    """Those that are long enough to doubt a host by."""
    failures: dict[str, list[AttemptOutcome]] = defaultdict(list)
    succeeded = set()
    for each in verdicts:
        host = each.host or ""
        cleared = doubts[host].cleared if host in doubts else None
        if each.outcome == "done":
            succeeded.add(host)
        elif each.outcome == "failed" and host not in succeeded and each.id > (cleared or 0):
            failures[host].append(each)
    return {
        host: Streak(own, host not in succeeded)
        for host, own in failures.items()
        if len({each.task for each in own}) >= _FAILURES_OF_A_HOST
    }


def their_like(
    verdicts: Sequence[AttemptOutcome], host: str, tasks: Collection[int]
) -> Counter[str | None]:
    """How tasks of the same groups fare on other hosts, by outcome."""
    groups = {each.group for each in verdicts if each.task in tasks}
    return Counter(each.outcome for each in verdicts if each.host != host and each.group in groups)


def is_suspect(streak: Streak, blown: bool, elsewhere: Counter[str | None]) -> bool:
    """Of a host whose runner has left. `blown` if it gave up by itself."""
    hopeful = elsewhere["done"] + elsewhere[None]
    return (blown or streak.is_all) and hopeful >= max(1, 3 * elsewhere["failed"])


def is_worth_probing(elsewhere: Counter[str | None]) -> bool:
    return elsewhere["done"] >= max(3, 3 * elsewhere["failed"])


class Blame(Enum):
    HOST = auto()
    TASKS = auto()
    UNKNOWN = auto()


def blame(host: str, attempts: Sequence[AttemptOutcome]) -> Blame:
    """By all attempts of the tasks that failed there. Only their success elsewhere convicts it."""
    done = {each.task for each in attempts if each.host != host and each.outcome == "done"}
    failed = {each.task for each in attempts if each.host != host and each.outcome in _FAILURES}
    if any(each.host == host and each.outcome == "done" for each in attempts):
        return Blame.TASKS
    if len(done) >= PROBES and len(done) > len(failed - done):
        return Blame.HOST
    return Blame.TASKS if len(failed - done) >= PROBES else Blame.UNKNOWN
