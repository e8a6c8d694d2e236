"""Cores in use, and CO2, over time."""

import numpy as np

from tuiplan.accounting.intensity import Series
from tuiplan.accounting.ledger import ledger
from tuiplan.model.machine import Machine
from tuiplan.store import accounts
from tuiplan.store.database import Store


def over_time(
    store: Store, machine: Machine, grid: Series, since: float, now: float, bins: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The edges of so many spans, and for each the mean cores in use and grams in an hour."""
    held = [
        job
        for job in accounts.held(store, now)
        if job.started and job.ended and job.ended > job.started
    ]
    starts, ends = (np.array([job[at] for job in held], dtype=float) for at in (0, 1))
    first = since if np.isfinite(since) else starts.min(initial=now - 60)
    edges = np.linspace(first, max(now, first + 60), bins + 1)
    measures = ledger(held, machine, grid).measures

    def mean_rate(amounts: np.ndarray) -> np.ndarray:
        rates = amounts * 3600 / (ends - starts)
        so_far = [float(rates @ (np.clip(edge, starts, ends) - starts)) for edge in edges]
        return np.diff(so_far) / np.diff(edges)

    intensity = np.nan_to_num(grid.grams_per_kw(edges[:-1], edges[1:])) * 3600 / np.diff(edges)
    return edges, mean_rate(measures["core_hours"]), mean_rate(measures["kwh"]) * intensity
