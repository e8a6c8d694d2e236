"""Past jobs from a file: saved sacct output, or a PBS accounting log."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from tuiplan.inputs import pbs_log
from tuiplan.inputs.dates import moment_reader
from tuiplan.inputs.tables import read_table
from tuiplan.model.errors import InputError
from tuiplan.model.job import JobReport, JobState
from tuiplan.schedulers import quantities
from tuiplan.schedulers.pbs import jobs as pbs_jobs
from tuiplan.schedulers.slurm import jobs as slurm_jobs

_IDS = ("jobid", "jobidraw")
_TIMES = ("submit", "start", "end")
_SIZES = ("alloccpus", "ncpus", "alloctres", "reqcpus")
_NO_TIME = ("", "unknown", "none", "n/a")
_FREE_TEXT = ("jobname", "submitline", "comment", "workdir", "constraints")


class History(NamedTuple):
    jobs: list[JobReport]
    skipped: Counter[str]
    users: set[str]


def parse_history(text: str, place: str, user: str | None = None) -> History:
    """`user` keeps only that user's jobs, from a file that names users."""
    history = History([], Counter(), set())
    rows = (
        _from_log(text, history)
        if pbs_log.LINE.search(text, 0, 1_000_000)
        else _from_sacct(text, place, history)
    )
    for owner, report in rows:
        history.users.update([owner] if owner else [])
        if user and owner and owner != user:
            history.skipped["another user's"] += 1
        else:
            history.jobs.append(report)
    return history


def _from_log(text: str, history: History) -> Iterator[tuple[str, JobReport]]:
    for entry in pbs_log.entries(text):
        if entry is None:
            history.skipped["not a line of the log"] += 1
        elif entry.kind in "ER" and "[]" not in entry.job and "start" in entry.fields:
            torque = "owner" in entry.fields or "total_execution_slots" in entry.fields
            report = pbs_jobs.job_report(entry.job, {"Exit_status": "0"} | entry.fields, torque)
            if entry.kind == "R":
                report = replace(report, state=JobState.CANCELLED, reason="it was requeued")
            yield entry.fields.get("user", ""), report


def _from_sacct(text: str, place: str, history: History) -> Iterator[tuple[str, JobReport]]:
    if re.search(r"^-{4,}( -{4,})+ *$", text[:5000], re.MULTILINE):
        raise InputError(f"{place}: these columns are cut to fit. Save them with `sacct -P`")
    table = read_table(
        text,
        place,
        lambda names: any(name.replace("_", "") in _IDS for name in names),
        "a JobID column. "
        "Save `sacct -P -D -o JobID,Start,End,AllocTRES,Partition,State`, with its header",
    )
    columns = [name.replace("_", "") for name in table.columns]
    timed = sum(
        bool({*names} & {*columns}) for names in (("start",), ("end",), ("elapsed", "elapsedraw"))
    )
    if timed < 2 or not {*_SIZES} & {*columns}:
        lacking = "two of Start, End and Elapsed" if timed < 2 else "AllocCPUS, NCPUS or AllocTRES"
        raise InputError(
            f"{place}, line {table.header_line}: the columns do not suffice: it needs {lacking}"
        )
    cells = (
        _piped(table.body, columns, table.header_line, history)
        if table.separator == "|"
        else table.rows()
    )
    rows = [(line, dict(zip(columns, map(str.strip, row), strict=True))) for line, row in cells]
    # sacct prints local time and names no zone.
    reader = moment_reader((row.get(name, "") for _, row in rows for name in _TIMES), None)

    def moment(cell: str | None) -> float | None:
        return None if (cell or "").lower() in _NO_TIME else reader(cell or "")

    for _, row in rows:
        row.setdefault("jobid", row.get("jobidraw", ""))
    ids = {row["jobid"] for _, row in rows}
    lines = {id(row): line for line, row in rows}
    for run in slurm_jobs.runs(row for _, row in rows):
        last = run[-1]
        if slurm_jobs.is_job_id(last["jobid"]):
            try:
                report = slurm_jobs.run_report(run, moment=moment)
            except InputError as error:
                raise InputError(f"{place}, line {lines[id(last)]}: {error}") from error
            if report.state is not JobState.PENDING:
                yield last.get("user", ""), _with_elapsed(report, run)
        elif "." not in last["jobid"]:
            history.skipped["not a job's row"] += 1
        elif last["jobid"].partition(".")[0] not in ids:  # else it is part of its job
            history.skipped["a step, such as 123.0, whose job has no row"] += 1


def _piped(
    body: str, columns: list[str], header_line: int, history: History
) -> Iterator[tuple[int, list[str]]]:
    """sacct escapes nothing, so a name may hold the separator, or go on in the next line."""
    free = next((columns.index(name) for name in _FREE_TEXT if name in columns), None)
    lines, width, at = body.split("\n"), len(columns), 0
    while at < len(lines):
        first, cells = at, lines[at].split("|")
        at += 1
        if not "".join(cells).strip():
            continue
        while (
            len(cells) < width
            and free is not None
            and at < min(len(lines), first + 200)
            and lines[at].count("|") + len(cells) <= width
        ):
            cells, at = ("|".join(cells) + "\n" + lines[at]).split("|"), at + 1
        if (extra := len(cells) - width) > 0 and free is not None:
            cells[free : free + extra + 1] = ["|".join(cells[free : free + extra + 1])]
        if len(cells) == width:
            yield header_line + 1 + first, [cell.strip('"') for cell in cells]
        else:
            history.skipped["not as many cells as the header"] += 1


def _elapsed(row: Mapping[str, str]) -> float | None:
    if (seconds := quantities.count(row.get("elapsedraw"))) is not None:
        return seconds
    return quantities.finite(quantities.slurm_duration(row.get("elapsed")))


def _with_elapsed(report: JobReport, run: Sequence[Mapping[str, str]]) -> JobReport:
    """Elapsed is what was charged, and unlike local times it is sure across a change of clocks."""
    row = run[-1]
    # In a job that changed size, releases differ on where a row's Elapsed begins.
    seconds = None if len(run) > 1 and report.started and report.ended else _elapsed(row)
    started, ended = report.started, report.ended
    if report.state is JobState.UNKNOWN and not row.get("state"):
        report = replace(report, reason="the file gives no state")
    if seconds is not None and started is not None:
        ended = started + seconds
    elif seconds and ended is not None:
        started = ended - seconds
    state = JobState.UNKNOWN if report.state is JobState.RUNNING else report.state
    return replace(report, started=started, ended=ended, state=state)
