"""`tuiplan resubmit`, `cancel`, `pause` and `resume`."""

from typing import Any

import click

from tuiplan.cli.common import DURATION, SIZE, home_option, json_option, note, print_json, say, warn
from tuiplan.client import Client
from tuiplan.home.paths import Home
from tuiplan.model.actions import Result
from tuiplan.model.errors import InputError
from tuiplan.model.job import Changes
from tuiplan.model.selection import UNSUCCESSFUL, Selection
from tuiplan.model.text import plural
from tuiplan.model.units import parse_duration

_WAITING = "Accepted; the host that owns this home will carry it out."

job_option = click.option(
    "--job", "job_words", metavar="ID", multiple=True, help="A job, by its id in `tuiplan jobs`."
)
group_option = click.option(
    "--group", "groups", metavar="NAME", multiple=True, help="The tasks of a group."
)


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


def _hint_if_unattended(client: Client) -> None:
    now = client.status()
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
    selection = Selection(
        tasks=words, jobs=job_words, groups=groups, states=UNSUCCESSFUL if failed else ()
    )
    client = Client(home, note)
    result = client.resubmit(selection, wanted)
    if not result.jobs:
        _tell(result, "Resubmitted", as_json)
    else:
        _see_jobs_out(client, result, as_json)
    _hint_if_unattended(client)


def _see_jobs_out(client: Client, result: Result, as_json: bool) -> None:
    outcomes = client.outcomes_of_jobs(result.jobs)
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
    selection = Selection(tasks=words, jobs=job_words, groups=groups, everything=everything)
    if not selection:
        raise InputError("say what to cancel: tasks, --group, --job or --all")
    client = Client(home)
    result = client.cancel(selection)
    if result.count or result.jobs:
        client.deliver()
    _tell(result, "Cancelled", as_json)


@click.command()
@home_option
def pause(home: Home) -> None:
    """Submit no more jobs. Those that are out go on.

    \b
    Example:
      tuiplan pause
    """
    result = Client(home).pause()
    say(_WAITING if result.waiting else "Submission is paused. `tuiplan resume` goes on.")


@click.command()
@home_option
def resume(home: Home) -> None:
    """Submit jobs again, whatever paused it.

    \b
    Example:
      tuiplan resume
    """
    client = Client(home)
    result = client.resume()
    say(_WAITING if result.waiting else "Submission resumes.")
    _hint_if_unattended(client)
