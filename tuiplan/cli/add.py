"""`tuiplan add` and `tuiplan run`."""

import contextlib
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any, Literal

import click

from tuiplan.cli.common import (
    home_option,
    json_option,
    note,
    print_json,
    say,
    stopped_as_by_ctrl_c,
    warn,
)
from tuiplan.cli.reading import TakesCommand, task_options, tasks_from
from tuiplan.client import Client, Progress
from tuiplan.home.paths import Home
from tuiplan.model.actions import Add, Result
from tuiplan.model.text import plural

_WORTH_A_BAR = 50_000

again_option = click.option(
    "--again", is_flag=True, help="Add tasks even if they were added before."
)


@contextlib.contextmanager
def _bar(total: int) -> Iterator[Progress | None]:
    if total < _WORTH_A_BAR or not sys.stderr.isatty():
        yield None
        return
    with click.progressbar(length=total, label="Adding", file=sys.stderr, show_pos=True) as bar:
        yield bar.update


def _add(client: Client, action: Add) -> Result:
    with stopped_as_by_ctrl_c(), _bar(len(action.commands)) as progress:
        return client.add(action, progress)


def _tell(action: Add, result: Result, *, err: bool) -> None:
    if result.waiting:
        say(
            f"Accepted {plural(len(action.commands), 'task')}; "
            "the host that owns this home will add them.",
            err=err,
        )
    elif result.count:
        ids = f"id {result.first}" if result.count == 1 else f"ids {result.first} to {result.last}"
        say(f"Added {plural(result.count, 'task')} from {action.source} ({ids}).", err=err)
    elif not result.known:
        say(f"There are no tasks in {action.source}.", err=err)
    if result.known:
        changed = f" ({result.changed:,} of them take the new settings)" if result.changed else ""
        say(
            f"Skipped {plural(result.known, 'task')} already added from here{changed}. "
            "--again adds them anew.",
            err=err,
        )


@click.command(cls=TakesCommand)
@task_options
@again_option
@home_option
@json_option
def add(home: Home, as_json: bool, again: bool, **options: Any) -> None:
    """Add the tasks of FILE (- for standard input), or one after --: all of them or none.

    \b
    Examples:
      tuiplan add tasks.sh --time 5m
      tuiplan add samples.csv --template 'fit {sample}' --time '{minutes}'
      tuiplan add --each seed=1..1000 --template 'simulate {seed}'
      tuiplan add -- python train.py --epochs 3
    """
    client = Client(home, note)
    action = client.adding(partial(tasks_from, options), again=again)
    result = _add(client, action)
    if as_json:
        print_json(
            {
                "added": result.count,
                "first": result.first,
                "last": result.last,
                "known": result.known,
                "waiting": result.waiting,
            }
        )
    else:
        _tell(action, result, err=False)
    if action.commands and not client.is_driven():
        warn(
            "No daemon runs. Start one with `tuiplan-daemon start`, "
            "or drive the work with `tuiplan wait`."
        )


@click.command(cls=TakesCommand)
@task_options
@again_option
@click.option(
    "--here",
    is_flag=True,
    help="Use the batch or interactive job that this runs in, and submit nothing.",
)
@home_option
@json_option
def run(home: Home, as_json: bool, again: bool, here: bool, **options: Any) -> None:
    """Add tasks, as `add` does, and drive the work to its end.

    If it is interrupted, jobs go on, and the same command carries on where it was.

    \b
    Example:
      tuiplan run tasks.sh --time 5m --retries 1
    """
    from tuiplan.cli.wait import follow

    client = Client(home, note)
    queues: Literal["unchecked", "asked"] = "unchecked" if here else "asked"
    action = client.adding(partial(tasks_from, options), again=again, queues=queues)
    if not here:
        _tell(action, _add(client, action), err=True)
        del action
        follow(home, as_json)
        return
    with client.attached(action) as (name, result, runner):
        _tell(action, result, err=True)
        follow(home, as_json, inside=(name, runner))
