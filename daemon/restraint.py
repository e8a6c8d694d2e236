"""Pausing before an allocation is burnt, and avoiding nodes on which everything fails."""

from collections import Counter, defaultdict

from tuiplan.actions.machines import hosts_to_avoid
from tuiplan.daemon.context import Context
from tuiplan.model.job import Job
from tuiplan.store import outcomes, submission, tasks
from tuiplan.store.outcomes import Verdict

_FRUITLESS_ROUNDS = 4
_JUDGED_ON = 20
_NEARLY_ALL = 0.9
_FAILURES_OF_A_HOST = 8
_DEPTH = 2000
_FAILURES = ("failed", "timeout")


def note_fruitless(context: Context, job: Job, reason: str, *, on_arrival: bool = False) -> None:
    """Jobs that were out at the same time, and ended alike, are one round."""
    store = context.store
    if on_arrival:
        submission.pause(
            store,
            context.now,
            f"job {job.id} died on arrival ({reason}). Compute nodes must be able to write "
            f"{context.home.path} and run this Python: choose a shared home with --home, or set "
            "`python` or `prologue` in the machine file. `tuiplan doctor --job` tests that; "
            "then `tuiplan resume`",
        )
        return
    rounds, last = store.get("fruitless") or (0, None)
    if last is None or (job.submitted or 0) >= last:
        store.set("fruitless", [rounds + 1, context.now])
        if rounds + 1 >= _FRUITLESS_ROUNDS:
            submission.pause(
                store,
                context.now,
                f"{rounds + 1} jobs in a row ended with no task finished; the last, job {job.id}: "
                f"{reason}. `tuiplan resume` tries again",
            )


def judge_failures(context: Context) -> bool:
    """True if it has paused submission."""
    verdicts = outcomes.latest(context.store, _DEPTH)
    if not any(each.outcome in _FAILURES for each in verdicts):
        return False
    bad = _avoid_bad_hosts(context, verdicts)
    latest: dict[int, Verdict] = {}
    for verdict in verdicts:
        if verdict.host not in bad and verdict.outcome in (None, "done", *_FAILURES):
            latest.setdefault(verdict.task, verdict)
    running = [each for each in latest.values() if each.outcome is None]
    ended = [each for each in latest.values() if each.outcome][: 5 * _JUDGED_ON]
    failed = [each for each in ended if each.outcome != "done"]
    hosts = {each.host for each in failed}
    # Failures come sooner than successes, so tasks that still run count in their favour.
    if len(ended) < _JUDGED_ON or len(failed) < _NEARLY_ALL * (len(ended) + len(running)):
        return False
    counts = tasks.counts(context.store)
    one_host_in_doubt = len(hosts) == 1 and any(each.host not in hosts for each in running)
    if (
        one_host_in_doubt
        or not counts["pending"] + counts["queued"]
        or submission.paused(context.store)
    ):
        return False
    cause, _ = Counter(each.cause for each in failed).most_common(1)[0]
    submission.pause(
        context.store,
        context.now,
        f"{len(failed)} of the last {len(ended)} tasks failed, mostly with {cause}. See `tuiplan "
        f"logs {failed[0].task} --stderr`, then `tuiplan resubmit --failed` or `tuiplan resume`",
    )
    return True


def _avoid_bad_hosts(context: Context, verdicts: list[Verdict]) -> set[str]:
    """A host is bad if its latest tasks all failed, while their like succeed elsewhere."""
    store = context.store
    by_host = defaultdict(list)
    for verdict in verdicts:
        if verdict.host and verdict.outcome in ("done", "failed"):
            by_host[verdict.host].append(verdict)
    bad = set(hosts_to_avoid(store, context.now))
    for host, own in by_host.items():
        recent = own[: 4 * _FAILURES_OF_A_HOST]
        if host in bad or len({each.task for each in recent}) < _FAILURES_OF_A_HOST:
            continue
        if any(each.outcome == "done" for each in recent):
            continue
        groups = {each.group for each in recent}
        others = [
            each
            for other in by_host.keys() - bad - {host}
            for each in by_host[other]
            if each.group in groups
        ]
        if sum(each.outcome == "done" for each in others) >= max(3, 0.75 * len(others)):
            bad.add(host)
            store.set("bad_hosts", store.get("bad_hosts", {}) | {host: context.now})
            submission.ask_for_plan(store)
            context.event(
                f"Every task fails on {host} ({recent[0].cause}), so it is avoided for a day",
                "warning",
            )
    if context.machine.scheduler in (
        "slurm",
        "sge",
        "simulated",
    ):  # PBS cannot be told to avoid one
        for host in bad & by_host.keys():
            outcomes.forgive_host(store, host, outcomes.failing_since(store, host, 10 * _DEPTH))
    return bad
