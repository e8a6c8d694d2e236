"""What goes wrong on a first day, and the remedy for each."""

import contextlib
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from tuiplan.actions import machines
from tuiplan.daemon import manifests, service, site_checks
from tuiplan.daemon.finding import Finding as Finding
from tuiplan.home import access, ownership, polling
from tuiplan.home.output import last_words
from tuiplan.home.paths import Home
from tuiplan.model.errors import TuiplanError
from tuiplan.model.job import ENDED, Job, JobRef, JobState
from tuiplan.model.site.machine import Machine
from tuiplan.protocol import files, jobdir
from tuiplan.schedulers.choose import open_scheduler
from tuiplan.schedulers.commands import user_name
from tuiplan.schedulers.protocol import Accepted, JobRequest, Scheduler
from tuiplan.store.campaigns import submission

_SHARED = (
    "nfs",
    "lustre",
    "gpfs",
    "beegfs",
    "ceph",
    "panfs",
    "wekafs",
    "cifs",
    "fuse",
    "dvs",
    "virtiofs",
    "9p",
)
_ELSEWHERE = (
    "Put the home on a file system that compute nodes share: `tuiplan init --home DIR --default`"
)


def examine(home: Home, *, job_within: float | None = None) -> Iterator[Finding]:
    """`job_within` also submits a tiny job, and waits so many seconds for it."""
    writable = _home(home)
    yield writable
    if writable.verdict == "problem":
        return
    yield _database(home)
    try:
        machine = machines.detect(home, machines.machine_file(home))
        open_scheduler(machine, home.jobs).poll()
    except TuiplanError as error:
        yield Finding(
            "scheduler",
            "problem",
            str(error),
            "Check that its commands work in this shell, and the machine file",
        )
        return
    yield Finding("scheduler", "ok", f"{machine.description or machine.scheduler} answers")
    yield _file_system(home, machine)
    yield from site_checks.examine_site(home, machine)
    yield _daemon(home)
    if job_within is not None and not machine.traits.virtual_clock:
        yield _tiny_job(home, machine, job_within)
    elif machine.traits.has_site:
        yield Finding(
            "compute nodes",
            "warning",
            "not tried",
            "`tuiplan doctor --job` tests the home and Python there, with a tiny job",
        )


def _home(home: Home) -> Finding:
    try:
        home.create()
        with tempfile.TemporaryDirectory(dir=home.path) as scratch:
            jobdir.take_claim(scratch, {"by": "daemon", "at": 0})
        with ownership.lock(home, "doctor"):
            free = shutil.disk_usage(home.path).free
    except (TuiplanError, OSError) as error:
        return Finding(
            "home",
            "problem",
            str(error),
            "It needs writing, hard links and file locks. Choose another with --home",
        )
    if free < 200 << 20:
        return Finding(
            "home",
            "warning",
            f"only {free >> 20} MB are free at {home.path}",
            "Make room, perhaps with `tuiplan prune`",
        )
    return Finding("home", "ok", f"{home.path} is writable, with hard links and locks")


def _database(home: Home) -> Finding:
    try:
        with contextlib.closing(access.read(home)) as store:
            store.check()
            paused = submission.is_at_a_standstill(store) and submission.waiting_because(store)
    except TuiplanError as error:
        return Finding(
            "database", "problem", str(error), "Do as that says; tasks and results are kept"
        )
    if paused:
        return Finding(
            "database",
            "warning",
            paused,
            "`tuiplan resume` goes on",
        )
    return Finding("database", "ok", "it is sound")


def mount_of(path: Path, mounts: str) -> tuple[str, list[str]]:
    """The kind and the options of the file system that holds a path."""
    found = [
        (len(point), at, fields[2], fields[3].split(","))
        for at, fields in enumerate(line.split() for line in mounts.splitlines())
        if len(fields) > 3 and path.is_relative_to(point := fields[1].replace(r"\040", " "))
    ]
    return max(found)[2:] if found else ("unknown", [])


def _file_system(home: Home, machine: Machine) -> Finding:
    mounts = Path("/proc/self/mounts")
    kind, _ = mount_of(
        home.path.resolve(), mounts.read_text(errors="replace") if mounts.exists() else ""
    )
    if kind == "tmpfs":
        return Finding(
            "file system",
            "warning",
            "the home is in memory, and a reboot would lose it",
            _ELSEWHERE,
        )
    if not machine.traits.has_site or kind.startswith(_SHARED):
        return Finding("file system", "ok", kind)
    return Finding("file system", "warning", f"{kind} is usually local to one host", _ELSEWHERE)


def _daemon(home: Home) -> Finding:
    settings = [
        Path("/etc/systemd/logind.conf"),
        *Path("/etc/systemd/logind.conf.d").glob("*.conf"),
    ]
    text = "\n".join(
        path.read_text(errors="replace") for path in settings if os.access(path, os.R_OK)
    )
    kills = re.findall(r"^KillUserProcesses=(\w+)", text, re.MULTILINE)[-1:] in (["yes"], ["true"])
    beat = service.running(home)
    state = f"it runs on {beat.host}" if beat else "none runs; `tuiplan-daemon start` starts one"
    if kills:
        lingers = Path("/var/lib/systemd/linger", user_name()).exists()
        remedy = "Use `tuiplan-daemon install`" + (
            "" if lingers else " with `loginctl enable-linger`, or `install --cron`"
        )
        return Finding(
            "daemon", "warning", f"{state}. This host ends your processes when you log out", remedy
        )
    return Finding(
        "daemon",
        "ok",
        f"{state}. A logout will not end it; if the site does, use `tuiplan-daemon install --cron`",
    )


def _tiny_job(home: Home, machine: Machine, within: float) -> Finding:
    trial = site_checks.smallest_plan(machine)  # which fits any gap
    if not trial.jobs:
        return Finding("compute nodes", "problem", "no job can be made", "Mend the queues first")
    scratch = Home(Path(tempfile.mkdtemp(prefix="doctor-", dir=home.path)))
    scratch.jobs.mkdir()
    shape = trial.jobs[0].shape
    job = Job(
        id=0,
        name=manifests.new_name("test"),
        state=JobState.UNKNOWN,
        managed=True,
        live=True,
        shape=shape,
        submitted=time.time(),
    )
    directory = manifests.write(scratch, manifests.header_of(job, home, machine, 0))
    scheduler = open_scheduler(machine, scratch.jobs)
    try:
        reply = scheduler.submit(
            JobRequest(
                name=job.name,
                shape=shape,
                directory=directory,
                runner=manifests.runner_command(home, machine),
            )
        )
        if not isinstance(reply, Accepted):
            return Finding(
                "compute nodes",
                "problem",
                f"the job was not accepted: {reply.reason}",
                "Mend that, and try again",
            )
        return _await(
            scheduler,
            JobRef(job.name, reply.scheduler_id, reply.cluster, job.submitted),
            directory,
            within,
        )
    finally:
        shutil.rmtree(scratch.path, ignore_errors=True)


def _has_said_bye(directory: Path) -> bool:
    journal = jobdir.journal_path(str(directory), 0)
    if not files.exists(journal):
        return False
    return any(b'"bye"' in line for line, _ in files.read_lines(journal, 0))


def _await(scheduler: Scheduler, job: JobRef, directory: Path, within: float) -> Finding:
    polls, ended = 0, False
    for waited in polling.turns(patience=within):
        if _has_said_bye(directory):
            return Finding(
                "compute nodes", "ok", f"job {job.scheduler_id} ran Python, and wrote to the home"
            )
        if waited > 3 * (polls + 1) ** 1.5:
            if ended:  # a poll ago, so its files have had time to show
                output = directory / jobdir.OUTPUT
                if not files.exists(output):
                    return Finding(
                        "compute nodes",
                        "problem",
                        "the job ended, and wrote nothing to the home",
                        _ELSEWHERE,
                    )
                said = " ".join(last_words(output))
                return Finding(
                    "compute nodes",
                    "problem",
                    f"the runner did not start: {said}",
                    "Set `python` (3.11 or later) or `prologue` in the machine file",
                )
            polls += 1
            ended = not any(
                each.name == job.name and each.state not in ENDED for each in scheduler.poll([job])
            )
    scheduler.cancel([job])
    return Finding(
        "compute nodes",
        "warning",
        "the job did not start in time, and was cancelled",
        "Try again with a longer --wait",
    )
