"""`tuiplan logs`."""

import contextlib
import json
import sys
from contextlib import AbstractContextManager
from typing import NamedTuple

import click

from tuiplan.cli import task_output
from tuiplan.cli.common import home_option, warn
from tuiplan.cli.options.selection import selection_options
from tuiplan.client import Client
from tuiplan.home.output import Output
from tuiplan.home.paths import Home
from tuiplan.model.errors import InputError
from tuiplan.model.requests.selection import Selection
from tuiplan.model.task import SLICES, UNFINISHED, Attempt, TaskStatus
from tuiplan.model.text import printable
from tuiplan.views.home_view import HomeView
from tuiplan.views.jobs.job_files import output_of_job
from tuiplan.views.jobs.output import file_of_script, last_run, runs_a_script, what_is_missing

_AT_ONE_LOOK = 500  # tasks; opening the home takes longer than printing one


class _Printing(NamedTuple):
    client: Client
    shared: HomeView | None
    write: task_output.Write
    errors: bool
    follow: bool
    gaps: list[str]  # it adds a sentence for each output that is not whole

    def view(self) -> AbstractContextManager[HomeView]:
        return contextlib.nullcontext(self.shared) if self.shared else self.client.view()


@click.command()
@selection_options
@click.option("--stderr", "errors", is_flag=True, help="Show standard error instead.")
@click.option("--follow", "-f", is_flag=True, help="Go on until the attempt ends.")
@click.option(
    "--attempt", "number", type=click.IntRange(1), help="An earlier attempt, counted from 1."
)
@click.option("--job", metavar="ID", help="A job's own log, by its id in `tuiplan jobs`.")
@click.option("--tag", is_flag=True, help="Begin each line with its task's name, values or id.")
@home_option
def logs(
    home: Home,
    selection: Selection,
    errors: bool,
    follow: bool,
    number: int | None,
    job: str | None,
    tag: bool,
) -> None:
    """Print the output of a task's last attempt. TASK is its id or its name.

    A selection of several is printed in the order of its ids, with headings on standard error,
    so that it can be piped. A name that several campaigns have means the one of this directory.
    It exits with 1 if what it prints is not all that a task wrote.

    \b
    Examples:
      tuiplan logs 17 --stderr
      tuiplan logs --group fits --state done --tag | sort -k2 -g
    """
    client = Client(home)
    if job:
        if selection or number:
            raise InputError("--job goes with --stderr and --follow, and not with tasks")
        _print_job(client, job, errors, follow)
        return
    with client.view() as view:
        found = _chosen(view, selection)
    if len(found) > 1 and number:
        raise InputError(f"--attempt needs one task, such as {found[0].id}")
    is_piped_by_hand = sys.stderr.isatty() and not sys.stdout.isatty()
    has_headings = len(found) > 1 and not tag and not is_piped_by_hand
    gaps: list[str] = []
    for start in range(0, len(found), _AT_ONE_LOOK):
        with client.view() as view:
            for task in found[start : start + _AT_ONE_LOOK]:
                if has_headings:
                    warn(f"==> task {task.id}{f' ({task.name})' if task.name else ''} <==")
                write = task_output.Tagging(
                    task_output.writer(sys.stdout), _tag(view, task) if tag else None
                )
                _print(
                    _Printing(client, None if follow else view, write, errors, follow, gaps),
                    task.id,
                    number,
                )
                if tag and write.is_in_a_line:
                    write(b"\n")
    for gap in gaps:
        warn(gap)
    if gaps:
        sys.exit(1)


def _tag(view: HomeView, task: TaskStatus) -> str:
    parameters = None if task.name else view.as_given(task.id).parameters
    return printable(task.name or " ".join(json.loads(parameters or "{}").values()) or str(task.id))


def _chosen(view: HomeView, selection: Selection) -> list[TaskStatus]:
    if not selection:
        raise InputError("say whose output to print: a task, --group, --campaign or --state")
    found = list(view.tasks(selection))
    word = str(selection.tasks[0]) if selection == Selection(tasks=selection.tasks[:1]) else None
    if word and all(task.name == word for task in found):
        here = view.current_campaign()
        found = [task for task in found if task.campaign == here] or found
        if len(found) > 1:
            raise InputError(
                f"{word} is several tasks: give one id, such as {found[0].id} or {found[1].id}"
            )
    if not found:
        raise InputError("no task is in that selection")
    return found


def _print(how: _Printing, task_id: int, number: int | None) -> None:
    """With no `number`, the last attempt and the slices that it goes on from."""
    if number:
        _print_attempt(how, task_id, number)
        return
    with how.view() as view:
        (task,), attempts = view.tasks_among([task_id]), view.attempts(task_id)
    has_one_file = runs_a_script(task)
    earlier_slices = [] if has_one_file else last_run(attempts)[:-1]
    number = max(1, len(attempts) - len(earlier_slices))
    while _print_attempt(how, task_id, number, asked=False) in SLICES:
        if not how.follow and number >= len(attempts):
            return
        number += 1


def _print_attempt(how: _Printing, task_id: int, number: int, *, asked: bool = True) -> str | None:
    """Returns its outcome."""
    (client, _, write, errors, follow, gaps), written = how, 0
    output: Output | None = None
    for _ in client.watching(pause=0.5):
        with how.view() as view:
            (now,), attempts = view.tasks_among([task_id]), view.attempts(task_id)
            if asked and number > len(attempts) and not follow:
                raise InputError(f"task {task_id} has had {len(attempts)} attempts")
            attempt = next(iter(attempts[number - 1 : number]), None)
            if attempt:
                output = view.output(attempt, stderr=errors, known=output)
            over = not follow or (attempt.outcome if attempt else now.state not in UNFINISHED)
            is_last = asked or number == max(1, len(attempts))
            if over and is_last and not (output and output.size):
                _explain_silence(view, now, attempt, errors)
        shown = output and (file_of_script(now, output) or output)
        for block in shown.blocks(written) if shown else ():
            write(block)
            written += len(block)
        sys.stdout.flush()
        if over:
            if attempt and attempt.outcome and shown and (gap := what_is_missing(attempt, shown)):
                gaps.append(gap)
            break
    return attempt.outcome if attempt else None


def _print_job(client: Client, word: str, errors: bool, follow: bool) -> None:
    write, written = task_output.writer(sys.stdout), 0
    for _ in client.watching(pause=1):
        with client.view() as view:
            job = view.find_job(word)
        output = output_of_job(client.home, job, errors=errors)
        for block in () if isinstance(output, str) else output.blocks(written):
            write(block)
            written += len(block)
        sys.stdout.flush()
        if not (follow and job.live):
            if isinstance(output, str):
                warn(output)
            return


def _explain_silence(
    view: HomeView, task: TaskStatus, attempt: Attempt | None, errors: bool
) -> None:
    setup = view.as_given(task.id).setup
    if not attempt:
        warn(
            f"Task {task.id} has not run: it is {task.state}"
            + (f" ({task.reason})." if task.reason else ".")
        )
    elif not view.output_is_kept(attempt):
        warn(f"The output of task {task.id} is no longer kept.")
    elif path := setup.stderr if errors else setup.stdout:
        warn(f"Task {task.id} writes that to {path}.")
    elif attempt.reason:
        warn(f"Task {task.id} wrote nothing there: {attempt.reason}.")
