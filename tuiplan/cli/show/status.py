"""`tuiplan status`."""

import time
from typing import Any

import click
from msgspec.structs import replace

from tuiplan.cli.common import (
    home_option,
    json_option,
    price_first,
    print_json,
    print_table,
    say,
    warn,
)
from tuiplan.cli.options.selection import selection_options
from tuiplan.client import Client
from tuiplan.home.paths import Home
from tuiplan.model.errors import InputError
from tuiplan.model.requests.selection import Selection
from tuiplan.model.task import TaskState
from tuiplan.model.text import plural, tally
from tuiplan.model.units import format_duration, format_grams, format_number, format_scaled
from tuiplan.views.finish.answer import Finish, finish_document
from tuiplan.views.home_view import HomeView
from tuiplan.views.status import Status, status_document

_GROUPS_SHOWN = 20


def _totals(view: HomeView, which: Selection | None) -> dict[str, float | None]:
    try:
        return view.accounts().totals(which)
    except InputError as error:
        from tuiplan.accounting.ledger import MEASURES  # `make` would wait for numpy

        warn(f"Note: work and CO2 are unknown: {error}")
        return dict.fromkeys(MEASURES)


def _finish(view: HomeView, which: Selection) -> Finish | None:
    """Only whole groups have one."""
    if replace(which, campaigns=(), groups=(), may_be_new=False):
        return None
    try:
        forecast = view.forecast()
    except InputError:
        return Finish(unknown="the machine file cannot be read")
    return forecast.finish(
        lambda group: (
            group.campaign in (which.campaigns or [group.campaign])
            and group.name in (which.groups or [group.name])
        )
    )


def full_document(view: HomeView, now: Status, which: Selection | None = None) -> dict[str, Any]:
    return status_document(now) | _totals(view, which) | {"home": str(view.home.path)}


@click.command("status")
@selection_options
@home_option
@json_option
def show_status(home: Home, as_json: bool, selection: Selection) -> None:
    """Show how far the work is, when it will end, what it has cost, and what holds it up.

    \b
    Example:
      tuiplan status --json
    """
    with Client(home).view() as view:
        now = view.status(which=selection)
        finish = _finish(view, selection) if now.unfinished else None
        if as_json:
            print_json(full_document(view, now, selection) | {"finish": finish_document(finish)})
            return
        cost, groups = _totals(view, selection), view.counts_by_group(_GROUPS_SHOWN, selection)
        named = selection.campaigns
        campaigns = [each for each in view.campaigns() if each.name in named or not named]
    polled = (
        f"; the scheduler answered {format_duration(round(max(0, now.now - now.polled)))} ago"
        if now.polled
        else ""
    )
    say(f"Home     {home.path}")
    say(f"Daemon   {now.driver(time.time())}{polled}")
    say(f"Tasks    {tally(now.tasks)}")
    say(f"Jobs     {tally(now.jobs)}")
    say(
        f"Cost     {price_first(cost['cost'], view.machine.cost.currency)}"
        f"{format_number(cost['core_hours'])} core-hours, "
        f"{format_scaled(cost['hs06_seconds'])} HS06-seconds, "
        f"{format_grams(cost['co2_g'])} CO2 (`tuiplan report` gives the basis)"
    )
    if finish:
        say(f"Finish   {finish.in_words(now.now)}")
    if now.trouble:
        say(f"Trouble  {now.trouble}")
    if now.waiting_because not in (None, now.trouble):
        say(f"Waiting  {now.waiting_because}")
    for each in campaigns:
        if each.paused and each.paused not in (now.waiting_because or ""):
            say(f"Paused   {each.name}: {each.paused}")
        if each.trouble:
            say(f"Trouble  {each.trouble}")
    if now.avoided:
        say(f"Avoided  {', '.join(now.avoided)}, where tasks failed. `tuiplan resume` lifts that")
    if now.in_inbox:
        say(f"Inbox    {plural(now.in_inbox, 'action')} accepted, and not yet shown here")
    if not now.driven and now.tasks["queued"] + now.tasks["running"]:
        say("Note     jobs go on, but nothing follows them. `tuiplan wait` brings this up to date")
    if len(groups) > 1:
        say()
        print_table(
            ["group", *TaskState],
            ([name, *(counts[state] for state in TaskState)] for name, counts in groups.items()),
        )
