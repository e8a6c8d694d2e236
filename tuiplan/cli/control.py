"""`tuiplan resubmit`, `cancel`, `pause` and `resume`."""

import contextlib
from typing import Any

import click

from tuiplan.actions import requests
from tuiplan.cli.common import DURATION, SIZE, home_option, json_option, print_json, say, warn
from tuiplan.daemon.service.driving import deliver
from tuiplan.home import access
from tuiplan.home.paths import Home
from tuiplan.model.actions import Cancel, Pause, Resubmit, Result, Resume
from tuiplan.model.errors import InputError
from tuiplan.model.job import Changes
from tuiplan.model.text import plural
from tuiplan.model.units import parse_duration
from tuiplan.store import jobs, tasks
from tuiplan.views.status import status

_WAITING = "Accepted; the host that owns this home will carry it out."

job_option = click.option(
    "--job", "job_words", metavar="ID", multiple=True, help="A job, by its id in `tuiplan jobs`."
)
group_option = click.option(
    "--group", "groups", metavar="NAME", multiple=True, help="The tasks of a group."
)


def _targets(
    home: Home, words: tuple[str, ...], groups: tuple[str, ...], job_words: tuple[str, ...]
) -> dict[str, Any]:
    with contextlib.closing(access.read(home)) as store:
        tasks.check_groups(store, groups)
        found = [jobs.resolve(store, word).id for word in job_words]
        return {
            "at": store.now(),
            "tasks": tasks.resolve(store, words),
            "groups": list(groups),
            "jobs": found,
        }


def _tell(result: Result, verb: str, as_json: bool) -> None:
    if as_json:
        print_json({"tasks": result.count, "jobs": result.jobs, "waiting": result.waiting})
    elif result.waiting:
        say(_WAITING)
    else:
        say(
            f"{verb} {plural(result.count, 'task')}"
            + (f" and {plural(result.jobs, 'job')}." if result.jobs else ".")
        )


def _hint_if_unattended(home: Home) -> None:
    with contextlib.closing(access.read(home)) as store:
        now = status(home, store)
    if now.tasks["pending"] and (now.paused or not now.driven):
        unattended = "no daemon runs. Use `tuiplan-daemon start` or `tuiplan wait`"
        warn(f"Note: {now.waiting_because if now.paused else unattended}.")


@click.command()
@click.argument("words", metavar="[TASK]...", nargs=-1)
@click.option("--failed", is_flag=True, help="All tasks that have failed or are blocked.")
@group_option
@job_option
@click.option("--time", type=DURATION, help="A new estimate; for an ordinary job, a new limit.")
@click.option("--timeout", metavar="DURATION", help="A new timeout; 0s for none.")
@click.option("--mem", type=SIZE, help="New memory.")
@click.option("--queue", help="Another queue.")
@click.option("--account", help="Another account.")
@home_option
@json_option
def resubmit(
    home: Home,
    as_json: bool,
    words: tuple[str, ...],
    failed: bool,
    groups: tuple[str, ...],
    job_words: tuple[str, ...],
    timeout: str | None,
    **changes: Any,
) -> None:
    """Run tasks again, with all else as first given. TASK is an id, a range or a name.

    It lifts a pause that failures caused. With --job, it runs again what did not succeed in a
    job of tuiplan's, or submits one of your ordinary Slurm jobs again.

    \b
    Examples:
      tuiplan resubmit --failed --mem 8G
      tuiplan resubmit 17 20-25
    """
    if not (words or failed or groups or job_words):
        raise InputError("say what to resubmit: tasks, --failed, --group or --job")
    wanted = Changes(
        **changes, timeout=None if timeout is None else parse_duration(timeout, need_unit=True)
    )
    action = Resubmit(**_targets(home, words, groups, job_words), failed=failed, changes=wanted)
    result = requests.perform(home, requests.checked_changes(home, action))
    if not result.jobs:
        _tell(result, "Resubmitted", as_json)
    else:
        _see_jobs_out(home, result, as_json)
    if not result.waiting and result.count < len(action.tasks):
        warn("Note: tasks that are queued or running were left as they are. Cancel them first.")
    _hint_if_unattended(home)


def _see_jobs_out(home: Home, result: Result, as_json: bool) -> None:
    """Only a tick can tell whether an ordinary job could be submitted again."""
    outcomes = requests.outcomes_of_jobs(home, result.jobs, lambda: deliver(home))
    if as_json or result.count:
        _tell(result, "Resubmitted", as_json)
    for level, text in outcomes:
        say(text, err=as_json or level != "info")
    if any(level != "info" for level, _ in outcomes):
        click.get_current_context().exit(1)


@click.command()
@click.argument("words", metavar="[TASK]...", nargs=-1)
@click.option(
    "--all",
    "everything",
    is_flag=True,
    help="Every unfinished task. Your other jobs are left alone.",
)
@group_option
@job_option
@home_option
@json_option
def cancel(
    home: Home,
    as_json: bool,
    words: tuple[str, ...],
    everything: bool,
    groups: tuple[str, ...],
    job_words: tuple[str, ...],
) -> None:
    """Stop tasks, or a job with its tasks. TASK is an id, a range or a name.

    \b
    Examples:
      tuiplan cancel 17
      tuiplan cancel --all
    """
    if not (words or everything or groups or job_words):
        raise InputError("say what to cancel: tasks, --group, --job or --all")
    result = requests.perform(
        home, Cancel(**_targets(home, words, groups, job_words), everything=everything)
    )
    if result.count or result.jobs:
        deliver(home)
    _tell(result, "Cancelled", as_json)


@click.command()
@home_option
def pause(home: Home) -> None:
    """Submit no more jobs. Those that are out go on.

    \b
    Example:
      tuiplan pause
    """
    result = requests.perform(home, Pause(at=requests.now_in(home)))
    say(_WAITING if result.waiting else "Submission is paused. `tuiplan resume` goes on.")


@click.command()
@home_option
def resume(home: Home) -> None:
    """Submit jobs again, whatever paused it.

    \b
    Example:
      tuiplan resume
    """
    result = requests.perform(home, Resume(at=requests.now_in(home)))
    say(_WAITING if result.waiting else "Submission resumes.")
    _hint_if_unattended(home)
