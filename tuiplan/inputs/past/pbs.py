"""Reads the runs of jobs in an accounting log of PBS or Torque."""

from collections.abc import Iterator

from msgspec.structs import replace

from tuiplan.inputs.past import pbs_log
from tuiplan.inputs.past.pbs_log import LogEntry
from tuiplan.inputs.past.remarks import Remarks
from tuiplan.model.job import JobReport, JobState
from tuiplan.schedulers import quantities
from tuiplan.schedulers.pbs import jobs as pbs_jobs


def jobs(text: str, remarks: Remarks) -> Iterator[tuple[str, JobReport]]:
    """Yield each run with its user's name. An array is counted by its elements."""
    running: dict[str, LogEntry] = {}
    for entry in pbs_log.entries(text):
        if entry is None:
            remarks.skipped["not a line of the log"] += 1
        elif "[]" in entry.job:
            continue
        elif entry.kind == "S" and "start" in entry.fields:
            before = running.get(entry.job)
            if before and before.fields["start"] != entry.fields["start"]:
                yield _unended(before)
            running[entry.job] = entry
        elif entry.kind in "ER":
            began = running.pop(entry.job, None)
            fields = (_fields_at_start(began, entry) if began else {}) | entry.fields
            if "start" in fields:
                yield fields.get("user", ""), _ended(entry, fields, remarks)
    yield from map(_unended, running.values())


def _report(job: str, fields: dict[str, str]) -> JobReport:
    is_torque = "owner" in fields or "total_execution_slots" in fields
    return pbs_jobs.job_report(job, {"Exit_status": "0"} | fields, is_torque)


def _ended(entry: LogEntry, fields: dict[str, str], remarks: Remarks) -> JobReport:
    if "excl" in fields.get("Resource_List.place", ""):
        remarks.doubt(
            "it held whole nodes, but the log has only the cores that it asked for. "
            "It is charged whole nodes only if its queue is `exclusive` in the machine file",
            f"line {entry.line}",
        )
    report = _report(entry.job, fields)
    if entry.kind == "R":
        return replace(report, state=JobState.CANCELLED, reason="it was requeued")
    return report


def _fields_at_start(began: LogEntry, ended: LogEntry) -> dict[str, str]:
    """Return the fields of a run's start, with an end if Torque's record of a requeue has none."""
    if "end" in ended.fields or "resources_used.walltime" in ended.fields:
        return began.fields
    start, first, last = map(quantities.moment, (began.fields["start"], began.stamp, ended.stamp))
    if not (start and first and last):
        return began.fields
    # Stamps are in the server's time zone, which the log does not name.
    return began.fields | {"end": str(round(start + last - first))}


def _unended(began: LogEntry) -> tuple[str, JobReport]:
    report = replace(
        _report(began.job, began.fields),
        state=JobState.UNKNOWN,
        reason="the log does not hold its end",
        exit_code=None,
    )
    return began.fields.get("user", ""), report
