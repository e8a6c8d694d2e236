"""Dealing with what earlier runs of a program have left, before anything is submitted."""

import time
from collections.abc import Callable

from tuiplan.client import Client
from tuiplan.home import leases
from tuiplan.model.selection import Selection
from tuiplan.model.task import UNFINISHED, TaskState
from tuiplan.views.following import Following

_PATIENCE = 90  # seconds; another host may show its work a minute late
_PAUSE = 0.2


def clear(
    client: Client, campaign: str, tick: Callable[[], None], note: Callable[[str], None]
) -> None:
    """`tick` submits nothing."""

    def wait_until(condition: Callable[[Following], bool]) -> None:
        deadline = time.monotonic() + _PATIENCE
        while time.monotonic() < deadline:
            tick()
            with client.following(campaign) as look:
                if condition(look):
                    return
            time.sleep(_PAUSE)

    if not client.has_been_used():
        return
    wait_until(lambda look: not look.is_behind())
    if running := _cancel_orphans(client, campaign, note):
        # A Snakemake that is stopped deletes its outputs, which by then might be its successor's.
        wait_until(lambda look: all(look.attempts(task)[-1].outcome for task in running))
    with client.following(campaign) as look:
        counts = look.counts(Selection(campaigns=[campaign], may_be_new=True))
        holds_nothing = look.is_braked() and not any(counts[state] for state in UNFINISHED)
    if holds_nothing:  # running the program again is trying again
        client.resume([campaign])
        wait_until(lambda look: not look.is_braked())


def _cancel_orphans(client: Client, campaign: str, note: Callable[[str], None]) -> list[int]:
    """Returns those that were running."""
    running = []
    for orphans in leases.abandoned(client.home, campaign):
        with client.look() as look:
            found = look.tasks_among(orphans)
        if left := [each.id for each in found if each.state in (*UNFINISHED, TaskState.BLOCKED)]:
            client.cancel(Selection(tasks=left))
            note(f"cancelled {len(left):,} tasks of an earlier run that was killed")
        running += [each.id for each in found if each.state is TaskState.RUNNING]
    return running
