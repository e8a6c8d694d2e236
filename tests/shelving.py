"""Putting tasks on offer by hand, for tests of runners and backends."""

import itertools

from tuiplan.protocol import shelves

_NUMBERS = itertools.count(1)


def entry(task, command):
    """Return a bundle's entry. `command` may also be a dictionary of any fields."""
    fields = command if isinstance(command, dict) else {"command": command}
    return {"task": task, "attempt": 1, "seconds": 1, "origin": "1", "group": "g", **fields}


def offer(home, pool, origin, *bundles, gated=None):
    """Each bundle is a list of entries. `gated` gives a bundle's number its gate."""
    name = f"shelf{next(_NUMBERS):04}"
    summaries = [
        {
            "tasks": len(entries),
            "longest": max(entry["seconds"] for entry in entries),
            "work": sum(entry["seconds"] for entry in entries),
            "priority": max(entry.get("priority", 0) for entry in entries),
            "bookings": [entry.get("booking", {}) for entry in entries],
            **({"gate": gated[number]} if number in (gated or {}) else {}),
        }
        for number, entries in enumerate(bundles)
    ]
    label = {"version": 1, "pool": pool, "queue": None, "runners": 1, "bundles": summaries}
    label["feeders"] = {
        str(gate): [
            number
            for number, entries in enumerate(bundles)
            if any(gate in entry.get("marks", ()) for entry in entries)
        ]
        for gate in (gated or {}).values()
    }
    shelves.write(str(home.pools / name), label, {"1": origin}, bundles)
    (home.pools / shelves.OPEN).mkdir(exist_ok=True)
    priority = max(entry["priority"] for entry in summaries)
    shelves.mark(
        str(home.pools / shelves.OPEN), shelves.Offer(pool, priority, name, len(bundles)).name
    )
    return name
