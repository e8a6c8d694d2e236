"""`tuiplan wait`, and the progress that `run` shows too."""

import contextlib
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator

import click

from tuiplan.cli.common import home_option, json_option, print_json, say, warn
from tuiplan.cli.status import full_document, tally
from tuiplan.client import Client
from tuiplan.home.paths import Home
from tuiplan.model.errors import TuiplanError
from tuiplan.model.text import plural, printable
from tuiplan.protocol import jobdir
from tuiplan.views.status import Status

_LINE_EVERY = 60  # seconds between lines of progress, where they go to a file
_RUNNER_GONE = 20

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


def follow(
    home: Home, as_json: bool, inside: tuple[str, subprocess.Popen[bytes]] | None = None
) -> None:
    """Exits with 0 only if every task is done."""
    client = Client(home)
    with client.look() as look:
        seen = max((event.id for event in look.events(1)), default=0)
    reason, runner_gone, caught = None, None, list[int]()
    if client.has_been_used():
        with (
            _stopping_between_ticks() as caught,
            _display() as show,
            contextlib.closing(client.drive(inside[0] if inside else None)) as looks,
        ):
            for now, look in looks:
                events = look.events(50, seen)[::-1]
                seen = events[-1].id if events else seen
                news = [
                    event.text
                    for event in events
                    if not event.text.startswith("Submission is paused")
                ]
                if now.waiting_because not in (None, reason) and not now.paused and not inside:
                    news.append(f"Waiting: {now.waiting_because}")
                reason = now.waiting_because
                show(now, news)
                if caught and not inside:
                    break
                if inside and _has_died(
                    home,
                    *inside,
                    bool(caught),
                    runner_gone := runner_gone
                    or (inside[1].poll() is not None and time.monotonic()),
                ):
                    break
    _conclude(home, as_json, stopped_by=caught[0] if caught else None, inside=bool(inside))


def _has_died(
    home: Home, name: str, runner: subprocess.Popen[bytes], stop: bool, gone: float
) -> bool:
    """Whether to stop following the runners of `run --here`. Their journals stay in the home."""
    if stop and runner.poll() is None:
        runner.terminate()
    if gone and runner.returncode and not stop and not jobdir.read_claim(str(home.job(name))):
        said = (home.job(name) / jobdir.OUTPUT).read_text(errors="replace").strip()
        raise TuiplanError(f"the runner could not start: {said}")
    return bool(gone) and time.monotonic() - gone > _RUNNER_GONE


def _conclude(home: Home, as_json: bool, *, stopped_by: int | None, inside: bool) -> None:
    with Client(home).look() as look:
        now, causes = look.status(), look.causes(5)
        if as_json:
            print_json(full_document(look, now))
    total = sum(now.tasks.values())
    say(
        f"{plural(total, 'task')}: {tally(now.tasks)}." if total else "There are no tasks.",
        err=as_json,
    )
    for cause, said in causes:
        example = f"task {cause.example}" + f": {said}" * bool(said)
        warn(f"  {cause.tasks:,} {cause.state}: {cause.reason} ({example})")
    if now.tasks["failed"]:
        task = next((cause.example for cause, _ in causes if cause.state == "failed"), "TASK")
        warn(
            f"See `tuiplan logs {task} --stderr`, "
            "and run them again with `tuiplan resubmit --failed`."
        )
    if now.paused and now.unfinished and not inside:
        warn(f"Stopped, as {now.waiting_because}")
    elif now.unfinished and inside:
        warn("The same command carries on with the rest, in this job or in another.")
    elif now.unfinished:
        warn(
            "Jobs that are out go on. "
            "`tuiplan wait` carries on, and `tuiplan cancel --all` stops them."
        )
    if now.tasks["done"] < total:
        sys.exit(128 + stopped_by if stopped_by else 1)


@click.command()
@home_option
@json_option
def wait(home: Home, as_json: bool) -> None:
    """Drive the work until no task is pending, queued or running, or submission has paused.

    It exits with 0 only if every task of the home is done.

    \b
    Example:
      tuiplan wait && echo finished
    """
    follow(home, as_json)
