"""Reads past jobs from saved output of sacct or qacct, or from an accounting log."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tuiplan.inputs.past import pbs, pbs_log, sacct, sge
from tuiplan.inputs.past.remarks import Remarks
from tuiplan.model.job import JobReport

_TOLD_BY = 1_000_000  # the characters at a file's start that are searched to tell its kind


class History(NamedTuple):
    jobs: list[JobReport]
    skipped: Counter[str]
    users: set[str]
    notes: Sequence[str] = ()


def parse_history(
    text: str, place: str, user: str | None = None, requests: Mapping[str, str] | None = None
) -> History:
    """Read any of those kinds. `user` keeps only that user's jobs, if the file names users.

    `requests` has a Grid Engine site's names for memory and GPUs, as `Machine.requests` does.
    """
    remarks = Remarks()
    if pbs_log.LINE.search(text, 0, _TOLD_BY):
        rows = pbs.jobs(text, remarks)
    elif sge.QACCT.search(text, 0, _TOLD_BY) or sge.LINE.search(text, 0, _TOLD_BY):
        rows = sge.jobs(text, place, remarks, requests or {})
    else:
        rows = sacct.jobs(text, place, remarks)
    jobs, users = [], set()
    for owner, report in rows:
        if owner:
            users.add(owner)
        if user and owner and owner != user:
            remarks.skipped["another user's"] += 1
        else:
            jobs.append(report)
    return History(jobs, remarks.skipped, users, remarks.notes())
