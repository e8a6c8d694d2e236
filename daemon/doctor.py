"""What goes wrong on a first day, and the remedy for each."""

import contextlib
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from functools import partial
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

_SHARED = re.compile("nfs|lustre|gpfs|beegfs|ceph|panfs|wekafs|cifs|fuse|dvs|virtiofs|9p")
_LITTLE_ROOM = 200 << 20  # bytes
_ELSEWHERE = (
    "Put the home on a file system that compute nodes share: `tuiplan init --home DIR --default`"
)
_on_nodes = partial(Finding, "compute nodes")


def examine(home: Home, *, job_within: float | None = None) -> Iterator[Finding]:
    """Yield a finding for each check. `job_within` also waits so many seconds for a tiny job."""
    writable = _home(home)
    yield writable
    if writable.verdict == "problem":
        return
    yield _database(home)
    try:
        machine = machines.detect(home, machines.machine_file(home))
        open_scheduler(machine, home.jobs).poll()
    except TuiplanError as error:
        remedy = "Check that its commands work in this shell, and the machine file"
        yield Finding("scheduler", "problem", str(error), remedy)
        return
    yield Finding("scheduler", "ok", f"{machine.description or machine.scheduler} answers")
    yield _file_system(home, machine)
    yield from site_checks.examine_site(home, machine)
    yield _daemon(home)
    if job_within is not None and not machine.traits.virtual_clock:
        yield _tiny_job(home, machine, job_within)
    elif machine.traits.has_site:
        remedy = "`tuiplan doctor --job` tests the home and Python there, with a tiny job"
        yield _on_nodes("warning", "not tried", remedy)


def _home(home: Home) -> Finding:
    try:
        home.create()
        with tempfile.TemporaryDirectory(dir=home.path) as scratch:
            jobdir.take_claim(scratch, {"by": "daemon", "at": 0})
        with ownership.lock(home, "doctor"):
            free = shutil.disk_usage(home.path).free
    except (TuiplanError, OSError) as error:
        remedy = "It needs writing, hard links and file locks. Choose another with --home"
        return Finding("home", "problem", str(error), remedy)
    if free < _LITTLE_ROOM:
        room = f"only {free >> 20} MB are free at {home.path}"
        return Finding("home", "warning", room, "Make room, perhaps with `tuiplan prune`")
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
        return Finding("database", "warning", paused, "`tuiplan resume` goes on")
    return Finding("database", "ok", "it is sound")


def _kind_of_file_system(path: Path) -> str:
    mounts, kind, longest = Path("/proc/self/mounts"), "unknown", 0
    text = mounts.read_text(errors="replace") if mounts.exists() else ""
    for point, mounted in re.findall(r"^\S* (\S+) (\S+)", text, re.MULTILINE):
        if len(point) >= longest and path.is_relative_to(point.replace(r"\040", " ")):
            kind, longest = mounted, len(point)
    return kind


def _file_system(home: Home, machine: Machine) -> Finding:
    kind = _kind_of_file_system(home.path.resolve())
    if kind == "tmpfs":
        danger = "the home is in memory, and a reboot would lose it"
        return Finding("file system", "warning", danger, _ELSEWHERE)
    if not machine.traits.has_site or _SHARED.match(kind):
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
        return _on_nodes("problem", "no job can be made", "Mend the queues first")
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
        runner = manifests.runner_command(home, machine)
        reply = scheduler.submit(
            JobRequest(name=job.name, shape=shape, directory=directory, runner=runner)
        )
        if not isinstance(reply, Accepted):
            refusal = f"the job was not accepted: {reply.reason}"
            return _on_nodes("problem", refusal, "Mend that, and try again")
        submitted = JobRef(job.name, reply.scheduler_id, reply.cluster, job.submitted)
        return _await(scheduler, submitted, directory, within)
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
            return _on_nodes("ok", f"job {job.scheduler_id} ran Python, and wrote to the home")
        if waited > 3 * (polls + 1) ** 1.5:  # ever more seldom, to spare the scheduler
            if ended:  # a poll ago, so its files have had time to show
                return _why_it_died(directory / jobdir.OUTPUT)
            polls += 1
            reports = scheduler.poll([job])
            ended = all(report.state in ENDED for report in reports if report.name == job.name)
    scheduler.cancel([job])
    late = "the job did not start in time, and was cancelled"
    return _on_nodes("warning", late, "Try again with a longer --wait")


def _why_it_died(output: Path) -> Finding:
    if not files.exists(output):
        return _on_nodes("problem", "the job ended, and wrote nothing to the home", _ELSEWHERE)
    remedy = "Set `python` (3.11 or later) or `prologue` in the machine file"
    return _on_nodes("problem", f"the runner did not start: {' '.join(last_words(output))}", remedy)
