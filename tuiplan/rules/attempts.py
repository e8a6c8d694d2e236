"""What an attempt that did not succeed makes of its task."""

from typing import NamedTuple

from tuiplan.model.task import TaskCause

MAX_SETBACKS = 20  # beyond what preemption and failing nodes explain
FAILURES = ("failed", "timeout")  # the outcomes that spend a retry


class Ended(NamedTuple):
    outcome: str
    reason: str
    retries: int  # that the task has left
    again: bool  # its runner keeps it for the next of those
    restartable: bool
    setbacks: int  # earlier attempts that ended for no fault of its own


class Verdict(NamedTuple):
    cause: TaskCause
    reason: str
    setbacks: int


def judge(end: Ended) -> Verdict:
    if end.outcome == "cancelled":
        return Verdict(TaskCause.CANCELLED, end.reason, end.setbacks)
    if end.outcome in FAILURES:
        if end.again:
            return Verdict(TaskCause.RETRIED_IN_JOB, end.reason, end.setbacks)
        cause = TaskCause.RETRIED_LATER if end.retries else TaskCause.OUT_OF_RETRIES
        return Verdict(cause, end.reason, end.setbacks)
    if not end.restartable:
        reason = f"{end.reason}, and it is not restartable"
        return Verdict(TaskCause.NOT_RESTARTABLE, reason, end.setbacks)
    setbacks = end.setbacks + 1
    if setbacks >= MAX_SETBACKS:
        reason = f"it was cut off {setbacks} times, the last because {end.reason}"
        return Verdict(TaskCause.CUT_OFF_TOO_OFTEN, reason, setbacks)
    return Verdict(TaskCause.CUT_OFF, end.reason, setbacks)
