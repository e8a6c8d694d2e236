"""Putting tasks on offer by hand, for tests of runners and backends."""

import itertools

from tuiplan.protocol import shelves

_NUMBERS = itertools.count(1)


def entry(task, given):
    """`given` is a command, or any fields."""
    fields = given if isinstance(given, dict) else {"command": given}
    return {"task": task, "attempt": 1, "seconds": 1, "origin": "1", "group": "g", **fields}


def offer(home, pool, origin, *bundles, gated=None):
    """Each bundle is a list of entries. `gated` gives a bundle's number its gate."""
    name = f"shelf{next(_NUMBERS):04}"
    summaries = [
        {
            "tasks": len(entries),
            "longest": max(each["seconds"] for each in entries),
            "work": sum(each["seconds"] for each in entries),
            "priority": max(each.get("priority", 0) for each in entries),
            "bookings": [each.get("booking", {}) for each in entries],
            **({"gate": gated[number]} if number in (gated or {}) else {}),
        }
        for number, entries in enumerate(bundles)
    ]
    label = {"version": 1, "pool": pool, "queue": None, "runners": 1, "bundles": summaries}
    label["feeders"] = {
        str(gate): [
            number
            for number, entries in enumerate(bundles)
            if any(gate in each.get("marks", ()) for each in entries)
        ]
        for gate in (gated or {}).values()
    }
    shelves.write(str(home.pools / name), label, {"1": origin}, bundles)
    (home.pools / shelves.OPEN).mkdir(exist_ok=True)
    priority = max(each["priority"] for each in summaries)
    shelves.mark(
        str(home.pools / shelves.OPEN), shelves.Offer(pool, priority, name, len(bundles)).name
    )
    return name
