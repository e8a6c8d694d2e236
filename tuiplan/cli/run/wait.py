"""`tuiplan wait`, and the progress that `run` shows too."""

import contextlib
import math
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence

import click

from tuiplan.cli.common import home_option, json_option, print_json, say, warn
from tuiplan.cli.options.selection import selection_options
from tuiplan.cli.show.status import full_document
from tuiplan.client import Client
from tuiplan.home.output import last_words
from tuiplan.home.paths import Home
from tuiplan.model.errors import InputError, TuiplanError
from tuiplan.model.notes import EventKind
from tuiplan.model.requests.selection import Selection
from tuiplan.model.task import UNFINISHED, TaskState
from tuiplan.model.text import plural, printable, tally
from tuiplan.model.units import format_duration, parse_duration
from tuiplan.protocol import jobdir
from tuiplan.views.home_view import HomeView
from tuiplan.views.status import Status

_LINE_EVERY = 60  # seconds between lines of progress, where they go to a file
_RUNNER_GONE = 20
_WHOLE_HOME = Selection()

_Show = Callable[[Status, list[str]], None]


@contextlib.contextmanager
def _display() -> Iterator[_Show]:
    if not sys.stderr.isatty():
        shown = time.monotonic()

        def in_lines(now: Status, news: list[str]) -> None:
            nonlocal shown
            if time.monotonic() - shown > _LINE_EVERY:
                shown, news = time.monotonic(), [*news, tally(now.tasks)]
            for line in news:
                warn(line)

        yield in_lines
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    columns = (
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    with Progress(*columns, console=console, transient=True, refresh_per_second=4) as progress:
        bar = progress.add_task("")

        def in_a_bar(now: Status, news: list[str]) -> None:
            total = sum(now.tasks.values())
            progress.update(
                bar, total=total, completed=total - now.unfinished, description=tally(now.tasks)
            )
            for line in news:
                console.print(printable(line), style="dim")

        yield in_a_bar


@contextlib.contextmanager
def _stopping_between_ticks() -> Iterator[list[int]]:
    """The first signal is only noted, so that no submission is left in doubt.

    A second is obeyed.
    """
    caught: list[int] = []

    def note(number: int, _: object) -> None:
        caught.append(number)
        signal.signal(number, before[signal.Signals(number)])

    before = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class _News:
    """What to say as the work goes on, each thing once."""

    def __init__(self, view: HomeView, which: Selection, inside: bool) -> None:
        self._seen = max((event.id for event in view.events(1)), default=0)
        self._reason: str | None = None
        self._inside = inside
        self._own = None if which else view.current_campaign()

    def since_last(self, now: Status, view: HomeView) -> list[str]:
        events = view.events(50, self._seen)[::-1]
        self._seen = events[-1].id if events else self._seen
        if now.paused:  # the last lines say that
            events = [event for event in events if event.kind != EventKind.PAUSE]
        news = [event.text for event in events]
        if now.waiting_because not in (None, self._reason) and not now.paused and not self._inside:
            news.append(f"Waiting: {now.waiting_because}")
        self._reason = now.waiting_because
        if self._own and now.unfinished and (others := _others(view, self._own, UNFINISHED)):
            news.append(f"Waiting only for {others}. {_keeping_to(self._own)}")
            self._own = None
        return news


def _others(view: HomeView, own: str, states: Sequence[str]) -> str | None:
    """The campaigns with tasks in these states, if this one is there and has none."""
    found = {each.name: any(each.tasks[state] for state in states) for each in view.campaigns()}
    names = [name for name, has_any in found.items() if has_any]
    if found.get(own) is not False or not names:
        return None
    return f"{'another campaign' if len(names) == 1 else 'other campaigns'}: {', '.join(names[:5])}"


def _keeping_to(campaign: str) -> str:
    return f"`--campaign {shlex.quote(campaign)}` keeps to this one."


def follow(
    home: Home,
    as_json: bool,
    which: Selection = _WHOLE_HOME,
    inside: tuple[str, subprocess.Popen[bytes]] | None = None,
    *,
    timeout: float = math.inf,
    remedy: str | None = None,
) -> None:
    """Exits with 0 only if every selected task is done. `remedy` is for those that fail."""
    client, deadline = Client(home), time.monotonic() + timeout
    with client.view() as view:
        news = _News(view, which, bool(inside))
    runner_gone, caught, began = None, list[int](), time.time()
    if client.has_been_used():
        with (
            _stopping_between_ticks() as caught,
            _display() as show,
            contextlib.closing(client.drive(inside[0] if inside else None, which)) as views,
        ):
            for now, view in views:
                show(now, news.since_last(now, view))
                if caught and not inside:
                    break
                if now.unfinished and time.monotonic() >= deadline:
                    warn(f"The timeout of {format_duration(timeout)} has passed.")
                    break
                if inside and _has_died(
                    home,
                    *inside,
                    bool(caught),
                    runner_gone := runner_gone
                    or (inside[1].poll() is not None and time.monotonic()),
                ):
                    break
    if not _conclude(home, as_json, which, remedy, began, inside=bool(inside)):
        sys.exit(128 + caught[0] if caught else 1)


def _has_died(
    home: Home, name: str, runner: subprocess.Popen[bytes], stop: bool, gone: float
) -> bool:
    """Whether to stop following the runners of `run --here`. Their journals stay in the home."""
    if stop and runner.poll() is None:
        runner.terminate()
    if gone and runner.returncode and not stop and not jobdir.read_claim(str(home.job(name))):
        said = "\n".join(last_words(home.job(name) / jobdir.OUTPUT))
        raise TuiplanError(f"the runner could not start: {said}")
    return bool(gone) and time.monotonic() - gone > _RUNNER_GONE


def _advice(view: HomeView, now: Status, which: Selection, remedy: str | None) -> Iterator[str]:
    causes, replaced = view.causes(5, which), view.replaced_failures(which)
    for cause, said in causes:
        example = f"task {cause.example}" + f": {said}" * bool(said)
        yield f"  {cause.tasks:,} {cause.state}: {cause.reason} ({example})"
    if replaced:
        ids = " ".join(map(str, replaced)) if len(replaced) <= 10 else "ID..."
        yield (
            f"{plural(len(replaced), 'task')} of those had been replaced by a later version. "
            f"`tuiplan forget {ids}` or `tuiplan make` clears that away."
        )
    if now.tasks["failed"] > len(replaced):
        task = next((cause.example for cause, _ in causes if cause.state == "failed"), "TASK")
        flags = "".join(f" --campaign {shlex.quote(name)}" for name in which.campaigns)
        remedy = remedy or f"and run them again with `tuiplan resubmit --failed{flags}`"
        yield f"See `tuiplan logs {task} --stderr`, {remedy}."
    own, not_done = view.current_campaign(), [state for state in TaskState if state != "done"]
    if not which and (others := _others(view, own, not_done)):
        yield f"All that is not done is in {others}. {_keeping_to(own)}"


def _conclude(
    home: Home, as_json: bool, which: Selection, remedy: str | None, began: float, *, inside: bool
) -> bool:
    """Tells whether all are done."""
    with Client(home).view() as view:
        now = view.status(which=which)
        advice = [
            f"  {cause.tasks:,} done, but {cause.reason} (task {cause.example})"
            for cause in view.remarks(which, began, 3)
        ]
        advice += _advice(view, now, which, remedy)
        alone = view.count_alone(which) if inside else 0
        if as_json:
            print_json(full_document(view, now, which))
    total = sum(now.tasks.values())
    say(
        f"{plural(total, 'task')}: {tally(now.tasks)}." if total else "There are no tasks.",
        err=as_json,
    )
    for line in advice:
        warn(line)
    if now.paused and now.unfinished and not inside:
        warn(f"Stopped, as {now.waiting_because}")
    elif alone:
        warn(f"{plural(alone, 'task')} cannot share a job. `tuiplan wait` submits one for each.")
    elif now.unfinished and inside:
        warn("The same command carries on with the rest, in this job or in another.")
    elif now.unfinished:
        warn(
            "Jobs that are out go on. "
            "`tuiplan wait` carries on, and `tuiplan cancel --all` stops them."
        )
    return now.tasks["done"] == total


@click.command()
@selection_options
@click.option("--timeout", metavar="DURATION", help="Give up after this long. Jobs go on.")
@home_option
@json_option
def wait(home: Home, as_json: bool, selection: Selection, timeout: str | None) -> None:
    """Drive the work until no task is pending, queued or running, or submission has paused.

    It exits with 0 only if every task of the home is done, or every task of a selection.

    \b
    Examples:
      tuiplan wait && echo finished
      tuiplan wait --campaign rnaseq --timeout 2h
    """
    seconds = math.inf if timeout is None else parse_duration(timeout, need_unit=True)
    with Client(home).view() as view:
        view.check_groups(selection.groups)
        if selection.only_states:  # it follows those tasks out of that state
            selection = Selection(tasks=view.task_ids(selection))
            if not selection:
                raise InputError("no task is in that selection")
    follow(home, as_json, selection, timeout=seconds)
