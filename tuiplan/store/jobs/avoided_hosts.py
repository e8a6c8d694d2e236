"""The hosts that our jobs are kept off."""

from tuiplan.rules import brakes, timing
from tuiplan.store.db import settings
from tuiplan.store.db.database import Store


def banned(store: Store, now: float) -> list[str]:
    """Return the hosts on which tasks failed that then succeeded elsewhere."""
    since = settings.BANNED_HOSTS.read(store)
    return [host for host, at in since.items() if timing.since(now, at) < brakes.BAN_LASTS]


def to_avoid(store: Store, now: float) -> list[str]:
    """Return the banned hosts, and those that are in doubt."""
    doubted = [
        host
        for host, doubt in settings.DOUBTED_HOSTS.read(store).items()
        if doubt.cleared is None and timing.since(now, doubt.at) < brakes.DOUBT_LASTS
    ]
    return [*banned(store, now), *doubted]
