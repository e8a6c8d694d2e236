"""Accounts: each job's totals, shared out over groups, queues, labels, classes or days."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tuiplan.accounting.intensity import Series
from tuiplan.accounting.ledger import MEASURES, Held, Ledger, known, ledger
from tuiplan.actions.grid import ON_THE_WORLD_AVERAGE
from tuiplan.model.machine import FROM_FILE, Machine
from tuiplan.model.selection import Selection
from tuiplan.model.units import iso_time
from tuiplan.planning.routing import resource_class
from tuiplan.store import accounts
from tuiplan.store.accounts import Ran
from tuiplan.store.database import Store

BY = ("job", "group", "queue", "label", "class", "day")
OTHER_JOBS, NO_TASK, NONE = "(other jobs)", "(no task ran)", "(none)"
_DAY = 86400

_Part = tuple[int, str, float, float | None]  # a piece's index, a key, its part, core-seconds used


@dataclass(frozen=True)
class Report:
    by: str
    rows: list[dict[str, Any]]
    total: dict[str, Any]
    unknown: list[dict[str, Any]]  # jobs that are left out of a total, with the reason
    estimates: list[str]
    notes: list[str]


def totals(store: Store, machine: Machine, grid: Series) -> dict[str, float | None]:
    book = ledger(accounts.held(store, store.now()), machine, grid)
    return {measure: book.total(measure) for measure in MEASURES}


def by_job(
    store: Store, machine: Machine, grid: Series, ids: list[int]
) -> dict[int, dict[str, float | None]]:
    held = accounts.held_by(store, store.now(), ids)
    book = ledger(list(held.values()), machine, grid)
    return {job: book.of(index) for index, job in enumerate(held)}


def report(
    store: Store,
    machine: Machine,
    grid: Series,
    by: str,
    since: float = -math.inf,
    until: float = math.inf,
    which: Selection | None = None,
) -> Report:
    """A job that reaches past the range, or past midnight UTC, counts with the part within.

    Selected tasks bear their part of each job that ran them.
    """
    if not which:
        return several(store, machine, grid, [by], since, until)[by]
    now = store.now()
    with store.snapshot():
        jobs = zip(accounts.held(store, now), accounts.ran(store, named=by == "job"), strict=True)
        used, parts = accounts.usage_of(store, now, which)
    own = [pair for pair in jobs if pair[1].id in parts]
    held, ran = [each for each, _ in own], [each for _, each in own]
    return _report(held, ran, used, machine, grid, by, since, until, [parts[job.id] for job in ran])


def several(
    store: Store,
    machine: Machine,
    grid: Series,
    keys: Sequence[str],
    since: float,
    until: float = math.inf,
) -> dict[str, Report]:
    now = store.now()
    with store.snapshot():
        read = (
            accounts.held(store, now),
            accounts.ran(store, named="job" in keys),
            accounts.usage(store, now),
        )
    return {by: _report(*read, machine, grid, by, since, until) for by in keys}


def _report(
    held: list[Held],
    ran: list[Ran],
    used: list[tuple[int, str, str | None, float]],
    machine: Machine,
    grid: Series,
    by: str,
    since: float,
    until: float,
    borne: Sequence[float] = (),
) -> Report:
    owners, pieces, fractions = _pieces(held, since, until, by == "day")
    book = ledger(pieces, machine, grid)
    if pieces != held:  # the base walltime is taken off once for a job, not for each piece
        whole = ledger(held, machine, grid).measures["hs06_seconds"]
        book.measures["hs06_seconds"] = whole[np.array(owners)] * fractions
    for name in book.measures if borne else ():
        book.measures[name] = book.measures[name] * np.array([borne[at] for at in owners])
    tasks_of = defaultdict(list)
    for job, group, label, core_seconds in used:
        tasks_of[job].append((group if by == "group" else label or NONE, core_seconds))
    parts = (
        part
        for index, (owner, piece, share) in enumerate(zip(owners, pieces, fractions, strict=True))
        for part in _parts(
            index, by, ran[owner], piece, tasks_of.get(ran[owner].id, []), share, machine
        )
    )
    rows = _rows(parts, book, owners, by)
    if by == "job":
        for row, owner in zip(rows, owners, strict=True):
            row |= _job_facts(ran[owner], held[owner])
    else:
        rows.sort(key=lambda row: row[by] if by == "day" else -(row["core_hours"] or 0))
    counted = np.unique(owners)
    in_use = [row["used_core_hours"] for row in rows if row["used_core_hours"] is not None]
    total = {measure: book.total(measure) for measure in MEASURES}
    total |= {"used_core_hours": sum(in_use) if in_use else None, "jobs": len(counted)}
    lacking = dict.fromkeys(
        owners[index] for index in np.flatnonzero(np.isnan(book.measures["co2_g"])).tolist()
    )
    unknown = [
        {
            "job": ran[at].id,
            "scheduler_id": ran[at].scheduler_id,
            "reason": grid.source if None not in held[at][:2] else "its start or end is not known",
        }
        for at in lacking
    ]
    estimates = sorted(
        {
            f"{name} = {figure.value:.4g}: {figure.source}"
            for name, figure in book.figures
            if figure.estimated
        }
    )
    if len(grid) == 1 and grid.source != FROM_FILE:
        estimates.append(f"intensity = {grid.values[0]:g} g/kWh: {grid.source}")
    return Report(
        by,
        rows,
        total,
        unknown,
        estimates,
        list(
            _notes(pieces, [ran[at] for at in counted], [held[at] for at in counted], machine, grid)
        ),
    )


def _pieces(
    held: list[Held], since: float, until: float, by_day: bool
) -> tuple[Sequence[int], list[Held], Sequence[float]]:
    """The stretches of jobs within the range, each with its job's index and its part of it."""
    owners, pieces, fractions = array("i"), [], array("d")
    for index, job in enumerate(held):
        if job.started is None or job.ended is None:
            moment = job.started or job.ended
            spans = [(job.started, job.ended)] if moment is None or since <= moment < until else []
        else:
            first, last = max(job.started, since), min(max(job.started, job.ended), until)
            cuts = range(int(first // _DAY + 1) * _DAY, math.ceil(last), _DAY) if by_day else ()
            inside = first < last or since <= job.started < until
            spans = list(zip([first, *cuts], [*cuts, last], strict=True)) if inside else []
        for start, end in spans:
            length = (job.ended or 0) - (job.started or 0)
            owners.append(index)
            pieces.append(
                job if (start, end) == job[:2] else job._replace(started=start, ended=end)
            )
            fractions.append((end - start) / length if start and end and length > 0 else 1.0)
    return owners, pieces, fractions


def _parts(
    index: int,
    by: str,
    job: Ran,
    piece: Held,
    tasks: list[tuple[str, float]],
    fraction: float,
    machine: Machine,
) -> Iterator[_Part]:
    busy = sum(core_seconds for _, core_seconds in tasks)
    if by in ("group", "label") and tasks:
        for key, core_seconds in tasks:
            yield (
                index,
                key,
                core_seconds / busy if busy else 1 / len(tasks),
                core_seconds * fraction,
            )
        return
    if by in ("group", "label"):
        key = NO_TASK if job.managed else OTHER_JOBS
    elif by == "class":
        key = job.resource_class or resource_class(machine.classes, piece.cores or 1, piece.memory)
    elif by == "day":
        key = (iso_time(piece.started or piece.ended) or NONE)[:10]
    else:
        key = (piece.queue or NONE) if by == "queue" else str(job.id)
    used = busy if job.managed or tasks else _credible_cpu(job, piece, fraction)
    yield index, key, 1.0, None if used is None else used * fraction


def _credible_cpu(job: Ran, piece: Held, fraction: float = 1) -> float | None:
    """A scheduler's CPU time can be zero, or more than the job's cores could have given."""
    reserved = (
        (piece.cores or 1) * ((piece.ended or 0) - (piece.started or 0) + 1) / (fraction or 1)
    )
    return job.cpu_seconds if job.cpu_seconds and job.cpu_seconds <= 2.05 * reserved else None


def _rows(
    parts: Iterable[_Part], book: Ledger, owners: Sequence[int], by: str
) -> list[dict[str, Any]]:
    keys: dict[str, int] = {}
    table = np.fromiter(
        ((at, keys.setdefault(key, len(keys)), part, used) for at, key, part, used in parts),
        [("at", int), ("row", int), ("part", float), ("used", float)],
    )
    row_of = table["row"]

    def summed(column: np.ndarray) -> list[float]:
        any_known = np.bincount(row_of, ~np.isnan(column)) > 0
        return np.where(any_known, np.bincount(row_of, np.nan_to_num(column)), np.nan).tolist()

    sums = {name: summed(book.measures[name][table["at"]] * table["part"]) for name in MEASURES}
    sums["used_core_hours"] = summed(table["used"] / 3600)
    jobs = np.unique(np.array(owners, dtype=int)[table["at"]] * len(keys) + row_of)
    counts = np.bincount(jobs % max(1, len(keys))).tolist()
    return [
        {
            by: key,
            "jobs": counts[row],
            **{name: known(column[row]) for name, column in sums.items()},
        }
        for key, row in keys.items()
    ]


def _job_facts(job: Ran, held: Held) -> dict[str, Any]:
    return {
        "job": job.id,
        "scheduler_id": job.scheduler_id,
        "name": job.name,
        "queue": held.queue,
        "state": job.state,
        "cores": held.cores,
        "started": iso_time(held.started),
        "ended": iso_time(held.ended),
    }


def _notes(
    pieces: list[Held], ran: list[Ran], jobs: list[Held], machine: Machine, grid: Series
) -> Iterator[str]:
    if grid.source == ON_THE_WORLD_AVERAGE:
        yield (
            "CO2 is on the world's average, and regions differ tenfold. "
            "Give yours with --region FR, or set `region` under [carbon] in the machine file."
        )
    if len(grid) > 1 and (
        outside := sum(
            (each.started or math.inf) < grid.times[0] or (each.ended or 0) > grid.end
            for each in pieces
        )
    ):
        span = f"{(iso_time(grid.times[0]) or '')[:10]} to {(iso_time(grid.end) or '')[:10]}"
        yield (
            f"The samples of {grid.source} cover {span}. "
            f"Jobs outside that ({outside:,}) take the nearest one."
        )
    if gone := (
        sorted({held.queue or NONE for held in jobs if held.queue not in machine.queues})
        if machine.queues
        else None
    ):
        yield (
            f"The machine has no queue {', '.join(gone[:8])}, "
            "so jobs there are counted as on its usual nodes."
        )
    if count := sum(held.cores is None for held in jobs):
        yield f"Jobs with no count of cores ({count:,}) are counted as one core for each node."
    if count := sum(
        bool(job.cpu_seconds) and not job.managed and _credible_cpu(job, held) is None
        for job, held in zip(ran, jobs, strict=True)
    ):
        yield (
            "Jobs whose CPU time is more than "
            f"their cores could give ({count:,}) have their use shown as unknown."
        )
