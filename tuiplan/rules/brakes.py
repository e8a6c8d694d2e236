"""Decides when to pause before an allocation is burnt, and tells a bad host from bad tasks."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from tuiplan.model.job import Job
from tuiplan.model.notes import Doubt, FruitlessRounds
from tuiplan.rules.attempts import FAILURES

FRUITLESS_ROUNDS = 4
DEPTH = 2000  # the latest attempts that are looked at
BAN_LASTS = 24 * 3600
DOUBT_LASTS = 3600
PROBES = 2  # tasks that must succeed elsewhere before a host is blamed
_JUDGED_ON = 20  # tasks that must have ended before their failures can pause the work
_NEARLY_ALL = 0.9
_FAILURES_OF_A_HOST = 8  # tasks in a row, before it is doubted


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
    """Count a job in which no task ended. Jobs that were out at the same time are one round."""
    if last and (job.submitted or 0) < last.at:
        return last
    return FruitlessRounds(1 + (last.rounds if last else 0), now)


def nearly_all_fail(attempts: Sequence[AttemptOutcome], avoided: Collection[str]) -> Failing | None:
    """Describe the failures, if nearly all attempts fail. These come the latest first."""
    latest: dict[int, AttemptOutcome] = {}
    for attempt in attempts:
        if attempt.host not in avoided and attempt.outcome in (None, "done", *FAILURES):
            latest.setdefault(attempt.task, attempt)
    running = [attempt for attempt in latest.values() if attempt.outcome is None]
    ended = [attempt for attempt in latest.values() if attempt.outcome][: 5 * _JUDGED_ON]
    failed = [attempt for attempt in ended if attempt.outcome != "done"]
    # Failures come sooner than successes, so tasks that still run count in their favour.
    if len(ended) < _JUDGED_ON or len(failed) < _NEARLY_ALL * (len(ended) + len(running)):
        return None
    hosts = {attempt.host for attempt in failed}
    if len(hosts) == 1 and any(attempt.host not in hosts for attempt in running):
        return None
    cause, _ = Counter(attempt.cause for attempt in failed).most_common(1)[0]
    return Failing(len(failed), len(ended), cause, failed[0].task)


class Streak(NamedTuple):
    """The failures with which a host's record ends."""

    failures: list[AttemptOutcome]
    is_all: bool  # it has no success at all


def streaks(attempts: Sequence[AttemptOutcome], doubts: Mapping[str, Doubt]) -> dict[str, Streak]:
    """Return each host's streak of failures, if it is long enough to doubt the host by."""
    failures: dict[str, list[AttemptOutcome]] = defaultdict(list)
    succeeded = set()
    for attempt in attempts:
        host = attempt.host or ""
        cleared = doubts[host].cleared if host in doubts else None
        if attempt.outcome == "done":
            succeeded.add(host)
        elif attempt.outcome == "failed" and host not in succeeded and attempt.id > (cleared or 0):
            failures[host].append(attempt)
    return {
        host: Streak(failed, host not in succeeded)
        for host, failed in failures.items()
        if len({attempt.task for attempt in failed}) >= _FAILURES_OF_A_HOST
    }


def outcomes_elsewhere(
    attempts: Sequence[AttemptOutcome], host: str, tasks: Collection[int]
) -> Counter[str | None]:
    """Count how tasks of the same groups fare on other hosts, by outcome."""
    groups = {attempt.group for attempt in attempts if attempt.task in tasks}
    return Counter(
        attempt.outcome for attempt in attempts if attempt.host != host and attempt.group in groups
    )


def is_suspect(streak: Streak, blown: bool, elsewhere: Counter[str | None]) -> bool:
    """Whether to doubt a host whose runner has left. `blown` means that it gave up by itself."""
    hopeful = elsewhere["done"] + elsewhere[None]
    return (blown or streak.is_all) and hopeful >= max(1, 3 * elsewhere["failed"])


def is_worth_probing(elsewhere: Counter[str | None]) -> bool:
    return elsewhere["done"] >= max(3, 3 * elsewhere["failed"])


class Blame(Enum):
    HOST = auto()
    TASKS = auto()
    UNKNOWN = auto()


def blame(host: str, attempts: Sequence[AttemptOutcome]) -> Blame:
    """Judge by the attempts of the tasks that failed there. Only success elsewhere convicts it."""
    elsewhere = [attempt for attempt in attempts if attempt.host != host]
    done = {attempt.task for attempt in elsewhere if attempt.outcome == "done"}
    failed = {attempt.task for attempt in elsewhere if attempt.outcome in FAILURES}
    if any(attempt.host == host and attempt.outcome == "done" for attempt in attempts):
        return Blame.TASKS
    if len(done) >= PROBES and len(done) > len(failed - done):
        return Blame.HOST
    return Blame.TASKS if len(failed - done) >= PROBES else Blame.UNKNOWN
