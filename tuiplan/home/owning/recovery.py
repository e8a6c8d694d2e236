"""Bringing a database that was rebuilt from a copy up to date with the jobs and pools on disk."""

import json
import math

import msgspec

from tuiplan.home import journals
from tuiplan.home.owning import claims, upgrade
from tuiplan.home.owning.access import Owned
from tuiplan.home.paths import BeyondRepair
from tuiplan.model.job import Job, JobCause, JobState, Phase, Shape
from tuiplan.protocol import files, jobdir, shelves
from tuiplan.protocol.jobdir import Header
from tuiplan.store.campaigns import campaigns
from tuiplan.store.db import settings
from tuiplan.store.db.database import TooNew
from tuiplan.store.graph import gates
from tuiplan.store.jobs import jobs
from tuiplan.store.planning import plans
from tuiplan.store.pools import bundled_tasks, bundles
from tuiplan.store.pools.bundles import ShelfState


def adopt_jobs(store: Owned) -> int:
    """Take in every job and shelf that the copy does not know, or did not know to the end."""
    plans.drop(store)
    adopted, started = 0, []
    for header in _headers(store):
        claim = jobdir.read_claim(str(store.home.job(header["name"])))
        job = jobs.named(store, header["name"])
        given_up = claim is not None and claim["by"] == "daemon"
        # An owner that had been replaced may have written a manifest, but it submitted nothing.
        stale = header["owner"] < settings.OWNER.read(store) and claim is None
        if job is None and (given_up or stale):
            continue
        if job is None:
            job, adopted = insert_job(store, header, fed=True), adopted + 1
        if given_up:
            continue
        if claim:
            job = journals.note_claim(store, job, claim)
            started.append(job)
        upgrade.adopt_manifest(store, store.home, job)
    _adopt_shelves(store)
    for job in started:
        journals.read(store, store.home, job)
    claims.reconcile(store, bundles.unclaimed(store))
    gates.reopen(store)
    campaigns.recall_paused(store)
    return adopted


def _headers(store: Owned) -> list[Header]:
    """Return the manifests' headers of the jobs that may have written more, oldest first."""
    headers = []
    for name in files.listed(store.home.jobs) - jobs.closed_names(store):
        directory = store.home.job(name)
        if files.exists(directory / jobdir.MANIFEST):
            try:
                headers.append(jobdir.read_header(str(directory)))
            except ValueError:
                store.event(
                    0,
                    f"The job in {directory} is not recovered, as its description is unreadable",
                    "warning",
                )
    return sorted(headers, key=lambda header: (header["owner"], header["job"], header["created"]))


def insert_job(store: Owned, header: Header, *, fed: bool = False) -> Job:
    fields = {**header["shape"], "walltime": header["shape"]["walltime"] or math.inf}
    free = header["job"] and not jobs.get(store, header["job"])
    number = jobs.insert_own(
        store,
        Phase.IN_DOUBT,
        cause=JobCause.SUBMITTING,
        id=header["job"] if free else None,
        **jobs.shape_fields(msgspec.convert(fields, Shape)),
        name=header["name"],
        version=header["version"],
        state=JobState.UNKNOWN,
        live=not header["stay"],
        pool=header.get("pools", [None])[-1],
        attached=header["stay"],
        fed=fed,
        submitted=header["created"],
        own_wait=True,
        **header["plan"],
    )
    return jobs.among(store, [number])[0]


def _adopt_shelves(store: Owned) -> None:
    """Take in unknown shelves, oldest first, so that each task ends up in its last bundle."""
    root, last_task = store.home.pools, store.last_id("tasks")
    offered = {offer.shelf for offer in shelves.offers_among(files.listed(root / shelves.OPEN))}
    for name in sorted(files.listed(root) - bundles.known_shelves(store) - {shelves.OPEN}):
        directory = str(root / name)
        if shelves.BUNDLES not in files.listed(directory):
            continue
        label = shelves.read_label(directory)
        if label["version"] > shelves.VERSION:
            raise TooNew(f"{directory} was written by a newer tuiplan. Upgrade tuiplan")
        numbers = list(range(len(label["bundles"])))
        if name not in offered:
            # It is spent, or its owner was replaced before it could offer it.
            claims.win(root / name, numbers)
            names = files.listed(directory)
            numbers = [number for number in numbers if shelves.holder(directory, number, names)]
        shelf = bundles.add_shelf(store, name, label, store.now(), ShelfState.OPEN)
        for number in numbers:
            _, lines = shelves.read_bundle(directory, label, number)
            entries = [json.loads(line) for line in lines]
            if any(entry["task"] > last_task for entry in entries):  # new tasks would get their ids
                raise BeyondRepair(store.home, "the request that added some of its tasks")
            bundle = bundles.add(store, shelf, number, label["bundles"][number], entries)
            bundled_tasks.adopt(store, bundle, entries)
