"""`tuiplan import` and `tuiplan export`."""

import contextlib
import json
import sys
import tempfile
import time
from pathlib import Path

import click
import msgspec

from tuiplan.actions import machines, requests
from tuiplan.cli.common import FILE, home_option, json_option, print_json, say, warn
from tuiplan.home import access
from tuiplan.home.paths import Home
from tuiplan.inputs.dates import parse_since
from tuiplan.inputs.history import parse_history
from tuiplan.inputs.text import place_of, read_text
from tuiplan.model.actions import Record, Restore
from tuiplan.model.errors import InputError, SchedulerError
from tuiplan.model.job import ENDED, JobReport
from tuiplan.model.text import plural
from tuiplan.schedulers.choose import open_scheduler
from tuiplan.store import exports
from tuiplan.store.database import Store


@click.command("import")
@click.argument("file", required=False, type=FILE)
@click.option(
    "--since",
    metavar="DATE",
    help="Only jobs since then: 2026-01-31, 90d. Default: a year, or all of FILE.",
)
@click.option("--user", help="From a file that has several users' jobs, only this one's.")
@home_option
@json_option
def import_(
    home: Home, as_json: bool, file: Path | None, since: str | None, user: str | None
) -> None:
    """Record past jobs from the scheduler, `sacct -P` output or a PBS log, or restore an export.

    Importing twice counts nothing twice.

    \b
    Example:
      tuiplan import --since 2026-01-01 && tuiplan report --by queue
    """
    now = time.time()
    first = parse_since(since, now) if since else None
    text = read_text(file, errors="replace") if file else ""
    action: Record | Restore
    if file and text.lstrip().startswith("{"):
        action = _restoring(text, place_of(file), now)
    elif file:
        action = Record(at=now, jobs=_from_file(home, text, place_of(file), user, first or 0))
    else:
        found = open_scheduler(machines.load(home), home.jobs).history(first or now - 366 * 86400)
        action = Record(at=now, jobs=[job for job in found if job.state in ENDED])
    result = requests.perform(home, action)
    if as_json:
        print_json(
            {
                "jobs": result.jobs,
                "tasks": result.count,
                "known": result.known,
                "waiting": result.waiting,
            }
        )
    elif result.waiting:
        say("Accepted; the host that owns this home will record it.")
    else:
        tasks = f" and {plural(result.count, 'task')}" if result.count else ""
        say(
            f"Recorded {plural(result.jobs, 'job')}{tasks}"
            + (f"; {result.known:,} were known already." if result.known else ".")
        )


def _restoring(text: str, place: str, now: float) -> Restore:
    try:
        raw = msgspec.json.decode(text, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{place} is not a whole export: {error}") from error
    return Restore(
        at=now, export=raw, environment=json.dumps(json.loads(requests.origin())["environment"])
    )


def _from_file(
    home: Home, text: str, place: str, user: str | None, since: float
) -> list[JobReport]:
    history = parse_history(text, place, user)
    for reason, count in history.skipped.items():
        warn(f"Note: {plural(count, 'record')} skipped: {reason}")
    if not user and len(history.users) > 1:
        warn(
            f"Note: these are the jobs of {len(history.users)} users, "
            "and all are counted. --user keeps to one."
        )
    with contextlib.suppress(SchedulerError):  # the nodes' kinds make the figures better
        if not machines.last_detected(home) and not home.machine_file.exists():
            machines.load(home)
    return [job for job in history.jobs if (job.ended or job.started or since) >= since]


@click.command()
@home_option
@json_option
def export(home: Home, as_json: bool) -> None:
    """Print the home's tasks, attempts and jobs as versioned JSON, which `import` restores.

    The environments that tasks inherited are left out, since they may hold secrets.

    \b
    Example:
      tuiplan export > campaign.json
    """
    # From a copy, so that a slow reader of the output never keeps the daemon waiting.
    with tempfile.TemporaryDirectory() as scratch:
        with contextlib.closing(access.read(home)) as store:
            store.copy_to(Path(scratch, "copy"))
        with contextlib.closing(Store(Path(scratch, "copy"), frozen=True)) as copy:
            sys.stdout.buffer.writelines(exports.export(copy))
