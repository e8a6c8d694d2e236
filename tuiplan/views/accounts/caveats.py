"""What a reader of the accounts should know: what is estimated, unknown or left out."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tuiplan.accounting.formulas import is_credible_load
from tuiplan.accounting.intensity import Series
from tuiplan.accounting.ledger import FIRST_EDITION, Ledger, Reservation, has_its_nodes_to_itself
from tuiplan.model.site.limits import FROM_FILE
from tuiplan.model.site.machine import Machine, Prices
from tuiplan.model.text import plural
from tuiplan.model.units import format_fraction, iso_time
from tuiplan.store.queries.accounts import JobThatRan
from tuiplan.views.accounts.history import times_of

_QUEUES_NAMED = 8


def credible_cpu(job: JobThatRan, held: Reservation) -> float | None:
    """Return the scheduler's CPU time, unless it is zero or more than the cores could give."""
    if not (cpu := job.cpu_seconds):
        return None
    seconds = max(1, (held.ended or 0) - (held.started or 0) + 1)
    return cpu if is_credible_load(cpu / seconds, held.cores or 1) else None


def left_out(job: JobThatRan, held: Reservation, grid: Series) -> dict[str, Any]:
    """Describe a job that some total lacks, with the reason."""
    timed = held.started is not None and held.ended is not None
    return {
        "job": job.id,
        "scheduler_id": job.scheduler_id,
        "reason": grid.source if timed else "its start or end is not known",
    }


def estimates(book: Ledger, grid: Series) -> list[str]:
    lines = sorted(
        f"{name} = {figure.value:.4g}: {figure.source}"
        for name, figure in book.figures
        if figure.estimated
    )
    if len(grid) == 1 and grid.source != FROM_FILE:
        credit = f", from {grid.average.credit}" if grid.average else ""
        lines.append(f"intensity = {grid.values[0]:g} g/kWh: {grid.source}{credit}")
    return list(dict.fromkeys(lines))


def of_the_grid(pieces: Sequence[Reservation], grid: Series) -> Iterator[str]:
    if grid.is_the_world_average:
        yield (
            "CO2 is based on the world's average electricity, and regions differ tenfold. Give "
            "your region with --region FR, or set `region` under [carbon] in the machine file."
        )
    if len(grid) < 2:
        return
    started, ended = times_of(pieces)
    if outside := int(((started < grid.times[0]) | (ended > grid.end)).sum()):
        yield (
            f"The samples of {grid.source} cover {utc_minute(grid.times[0])[:10]} to "
            f"{utc_minute(grid.end)[:10]}. The nearest sample's carbon intensity is used for "
            f"{plural(outside, 'job')} outside that period."
        )
    gaps = np.reshape(grid.gaps(), (-1, 2))
    first, past = np.searchsorted(gaps[:, 1], started, "right"), np.searchsorted(gaps[:, 0], ended)
    if (within := (first < past) & ~np.isnan(ended)).any():
        met = gaps[np.unique(first[within])]
        start, end = met[np.argmax(met[:, 1] - met[:, 0])]
        others = f", nor in {plural(len(met) - 1, 'shorter gap')}" if len(met) > 1 else ""
        yield (
            f"There are no samples of {grid.source} from {utc_minute(start)} to {utc_minute(end)} "
            f"UTC{others}. For {plural(int(within.sum()), 'job')} in such a gap, the last sample "
            "before the gap is used."
        )


def utc_minute(at: float) -> str:
    return (iso_time(at) or "")[:16].replace("T", " ")


def of_the_jobs(jobs: Sequence[tuple[JobThatRan, Reservation]], machine: Machine) -> Iterator[str]:
    gone = sorted({held.queue or "(none)" for _, held in jobs if held.queue not in machine.queues})
    if gone and machine.queues:
        yield (
            f"The machine has no queue {', '.join(gone[:_QUEUES_NAMED])}, "
            "so jobs there are counted as if they ran on the machine's usual nodes."
        )
    if count := sum(held.cores is None for _, held in jobs):
        yield f"For {plural(count, 'job')} with no count of cores, each node counts as one core."
    if count := sum(
        bool(job.cpu_seconds) and not job.managed and credible_cpu(job, held) is None
        for job, held in jobs
    ):
        yield (
            f"CPU efficiency is shown as unknown for {plural(count, 'job')} whose recorded "
            "CPU time is more than the cores could give."
        )


def of_the_counters(
    jobs: Sequence[tuple[JobThatRan, Reservation]], machine: Machine
) -> Iterator[str]:
    """Say where Slurm's figure for energy is not used, or has not yet come."""
    metered = (held for _, held in jobs if held.scheduler_watts and held.edition != FIRST_EDITION)
    if count := sum(not has_its_nodes_to_itself(held, machine) for held in metered):
        yield (
            "Slurm measures the energy of whole nodes, so its figure is not used for "
            f"{plural(count, 'job')} that may have shared a node."
        )
    lacking = (held for job, held in jobs if job.lacks_record and machine.energy_counter)
    if count := sum(
        has_its_nodes_to_itself(held, machine) and not held.scheduler_watts for held in lacking
    ):
        yield (
            f"Slurm has not yet recorded the energy of {plural(count, 'job')}, "
            "so an estimate is used for now."
        )


def of_the_first_edition(jobs: int, grid: Series) -> Iterator[str]:
    if jobs:
        average = grid.average and grid.average.in_the_first_edition()
        intensity = f", at {average.grams:g} g/kWh" if average else ""
        yield (
            f"For {plural(jobs, 'job')} that an earlier release recorded, energy is still "
            f"counted as the rated power of all that was reserved{intensity}."
        )


def of_the_prices(pieces: Sequence[Reservation], book: Ledger, machine: Machine) -> Iterator[str]:
    if machine.cost == Prices():
        return
    lacking = np.isnan(book.measures["cost"]) & ~np.isnan(book.measures["core_hours"])
    if queues := sorted({pieces[at].queue or "(none)" for at in np.flatnonzero(lacking).tolist()}):
        yield f"The cost leaves out the queues with no price: {', '.join(queues[:_QUEUES_NAMED])}."
    with_gpus = {piece.queue for piece in pieces if piece.gpus}
    if machine.cost.per_gpu_hour is None and any(
        machine.cost.in_queue(queue)[1] == 0 for queue in with_gpus
    ):
        yield "GPUs add nothing to the cost. Give their price as `per_gpu_hour` under [cost]."
    unknown = sorted(machine.cost.queues.keys() - machine.queues.keys())
    if unknown and machine.queues:
        names = ", ".join(unknown[:_QUEUES_NAMED])
        yield f"[cost] has a price for {names}, but the machine has no such queue."


def of_the_fractions(total: Mapping[str, Any]) -> Iterator[str]:
    for name, title, rest in (
        ("occupancy", "Occupancy", "in jobs that ran none of tuiplan's tasks"),
        ("cpu_efficiency", "CPU efficiency", "work that still runs, or whose CPU time is unknown"),
    ):
        if total[name] is None:
            continue
        if (part := total[f"{name}_basis"] / total["core_hours"]) < 0.99:
            yield (
                f"{title} is based on {format_fraction(part)} of the core-hours. The rest is "
                f"{rest}."
            )
