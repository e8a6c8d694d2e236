"""Bringing a database that was rebuilt from a copy up to date with the jobs' directories."""

import json
import math
from collections.abc import Iterator
from pathlib import Path

import msgspec

from tuiplan.home.access import Owned
from tuiplan.model.job import Job, Shape
from tuiplan.protocol import files, jobdir
from tuiplan.protocol.jobdir import Entry, Header
from tuiplan.store import dependencies, jobs, journals, work


def adopt_jobs(store: Owned) -> int:
    """Take in every job that the copy does not know, or did not know to the end, oldest first."""
    work.drop_plan(store)
    since = store.get("owner", 0)
    known = set(store.column("SELECT name FROM jobs WHERE managed AND NOT open"))
    headers = []
    for directory in store.home.jobs.iterdir():
        if directory.name not in known and (directory / jobdir.MANIFEST).exists():
            try:
                headers.append(jobdir.read_header(str(directory)))
            except ValueError:
                store.event(0, f"The manifest in {directory} cannot be read", "warning")
    adopted = 0
    for header in sorted(headers, key=lambda each: (each["owner"], each["job"], each["created"])):
        directory = store.home.job(header["name"])
        claim = jobdir.read_claim(str(directory))
        job = jobs.named(store, header["name"])
        given_up = claim is not None and claim["by"] == "daemon"
        # An owner that had been replaced may have written a manifest, but it submitted nothing.
        if job is None and (given_up or (header["owner"] < since and claim is None)):
            continue
        if job is None:
            job, adopted = insert_job(store, header), adopted + 1
        if not given_up:
            _take_entries(store, job, directory)
        if claim and not given_up:
            jobs.update(
                store,
                job.id,
                claimed=claim["at"],
                scheduler_id=job.scheduler_id or claim.get("scheduler_id"),
            )
            journals.read(store, store.home, job)
    dependencies.reopen_gates(store)
    return adopted


def insert_job(store: Owned, header: Header) -> Job:
    fields = {**header["shape"], "walltime": header["shape"]["walltime"] or math.inf}
    shape = msgspec.convert(fields, Shape)
    free = header["job"] and not jobs.get(store, header["job"])
    number = store.insert(
        "jobs",
        id=header["job"] if free else None,
        **work.shape_fields(shape),
        name=header["name"],
        state="unknown",
        managed=True,
        live=not header["stay"],
        open=True,
        attached=header["stay"],
        submitted=header["created"],
        own_wait=True,
        **header["plan"],
    )
    return jobs.among(store, [number])[0]


def _entries(directory: Path) -> Iterator[Entry]:
    yield from jobdir.read_entries(str(directory))
    for line, _ in files.read_lines(str(directory / jobdir.CONTROL), 0):
        try:
            control = json.loads(line)
        except ValueError:
            continue
        if control["do"] == "add":
            yield control["entry"]


def _take_entries(store: Owned, job: Job, directory: Path) -> None:
    latest = {entry["task"]: entry for entry in _entries(directory)}
    left, _, _ = journals.runners(store, job)
    rows = [
        (entry["node"], entry["attempt"], task)
        for task, entry in latest.items()
        if entry["node"] not in left
    ]
    store.change_each(
        f"INSERT INTO outbox (job, task, attempt) SELECT {job.id}, id, ?2 FROM tasks "
        "WHERE id = ?3 AND ?1 >= 0 AND (state = 'cancelled' OR floor >= ?2)",
        rows,
    )
    store.change_each(
        f"UPDATE tasks SET state = 'queued', blocked_by = NULL, job = {job.id}, node = ?1, "
        "serial = ?2 - 1 WHERE id = ?3 AND serial < ?2 AND state NOT IN ('done', 'cancelled')",
        rows,
    )
