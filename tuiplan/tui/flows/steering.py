"""Changes what runs when: it pauses and resumes work, puts it first, and chooses the objective."""

from collections.abc import Sequence
from typing import Any

from rich.text import Text

from tuiplan.client import Client
from tuiplan.model.requests.actions import ACCEPTED
from tuiplan.model.requests.selection import Selection
from tuiplan.model.text import plural, printable, sentence
from tuiplan.model.units import format_duration, format_grams, format_number
from tuiplan.tui.base_app import BaseApp
from tuiplan.tui.target import Target
from tuiplan.tui.widgets import marks
from tuiplan.tui.widgets.dialogs import Pick
from tuiplan.views.home_view import HomeView

_AIMS = {
    "cost": "the fewest node-hours",
    "balanced": "an early finish, at little more cost",
    "time": "the earliest finish",
}


async def pause_or_resume(app: BaseApp, target: Target) -> None:
    if not (bar := target.bar):
        app.tell(
            "In the Overview, p pauses the campaign or group under the cursor. P pauses all "
            "submission."
        )
    elif not (campaign := bar.campaign):
        await pause_or_resume_all(app)
    elif bar.group and bar.is_paused and not bar.group.is_paused:
        app.tell(f"All of campaign {campaign.name} is paused. Resume it on the bar above.")
    elif not (bar.is_unfinished or bar.is_paused):
        app.tell(sentence(f"{bar.in_words} has nothing left to pause"))
    else:
        change, group = (
            Client.resume if bar.is_paused else Client.pause,
            bar.group and bar.group.name,
        )
        await app.act(lambda client: change(client, [campaign.name], group))
        outcome = "is resumed" if bar.is_paused else "is paused. Its running tasks will finish"
        app.tell(sentence(f"{bar.in_words} {outcome}"))


async def pause_or_resume_all(app: BaseApp) -> None:
    if await app.source.read(HomeView.is_home_paused):
        await app.act(Client.resume_the_home)
        app.tell("Submission resumes.")
    elif await app.source.read(lambda view: view.status().paused):  # each campaign is, by itself
        await resume(app, [])
    else:
        await app.act(Client.pause)
        app.tell("Submission is paused. Submitted jobs keep running.")


async def resume(app: BaseApp, campaigns: Sequence[str]) -> None:
    await app.act(lambda client: client.resume(campaigns))
    app.tell(f"{', '.join(campaigns) or 'Submission'} is resumed.")


async def put_first(app: BaseApp, target: Target) -> None:
    if target.jobs or target.selection.everything:
        app.tell("! puts a campaign, a group or some tasks before the rest of your work.")
        return
    result = await app.act(lambda client: client.put_first(target.selection))
    app.acted()
    if result.waiting:
        app.tell(ACCEPTED)
    elif result.count:
        app.tell(
            f"Put {plural(result.count, 'task')}{target.whose} first. Running tasks are not "
            "interrupted."
        )
    else:
        app.tell("None of those tasks is still waiting to start.")


async def choose_campaign(app: BaseApp) -> None:
    campaigns = await app.source.read(HomeView.campaigns)
    if not campaigns:
        app.tell("There are no campaigns yet.")
        return
    width = min(24, max(len(campaign.name) for campaign in campaigns))
    options = [
        Text.assemble(
            marks.plain(f"{campaign.name[:width]:<{width}}  ", "bold"),
            ("paused  " if campaign.paused else "", "yellow"),
            marks.tally(campaign.tasks),
        )
        for campaign in campaigns
    ]
    if (at := await app.push_screen_wait(Pick("Campaigns", options))) is None:
        return
    name, paused = campaigns[at].name, campaigns[at].paused
    choices = [Text("Show its tasks"), Text("Resume it" if paused else "Pause it")]
    header = f"{name}, from {campaigns[at].directory}" + (f". Paused: {paused}" if paused else "")
    choice = await app.push_screen_wait(Pick("Campaign", choices, header=printable(header)))
    if choice == 0:
        await app.show_tasks(Selection(campaigns=[name]))
    elif choice == 1:
        await app.act(lambda client: (client.resume if paused else client.pause)([name]))
        app.tell(
            f"{name} is resumed." if paused else f"{name} is paused. Its running tasks will finish."
        )


def _figures(plan: dict[str, Any]) -> str:
    return (
        f"{plan['jobs'] or '-':>9}{format_number(plan['node_hours']):>12}"
        f"{format_duration(plan['seconds']):>10}{format_grams(plan['co2_g']):>11}"
    )


async def choose_objective(app: BaseApp) -> None:
    from tuiplan.views.plans.comparison import compare

    app.tell("Planning the waiting tasks for each objective...")
    plans, current = await app.source.read(
        lambda view: (compare(view.home), view.objective), slow=True
    )
    app.clear_notifications()
    header = "No task needs a new job now, so your choice will apply only to later work."
    rows = [_AIMS[plan["objective"]] for plan in plans]
    if any(plan["node_hours"] for plan in plans):
        header = (
            "The figures are for the work that submitted jobs do not cover.\n"
            "The finish allows for recent waits in the queue.\n"
            f"  {'objective':<10}{'jobs now':>9}{'node-hours':>12}{'finish':>10}{'CO2':>11}"
        )
        rows = [*map(_figures, plans)]
    names = [plan["objective"] for plan in plans]
    options = [
        Text(f"{'●' if name == current else ' '} {name:<10}{row}")
        for name, row in zip(names, rows, strict=True)
    ]
    pick = Pick("Objectives", options, header=header, first=names.index(current))
    if (at := await app.push_screen_wait(pick)) is not None:
        await app.act(lambda client: client.choose(names[at]))
        app.tell(f"What is not yet submitted will be planned for {names[at]}.")
