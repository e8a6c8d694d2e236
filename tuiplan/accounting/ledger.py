"""Each job's work, energy, CO2 and price, from what it reserved and what was measured."""

import math
from array import array
from collections.abc import Iterable
from functools import lru_cache
from itertools import filterfalse
from typing import NamedTuple

from tuiplan.accounting import formulas, uncertainty
from tuiplan.accounting.intensity import Series
from tuiplan.accounting.power import Power, Source, as_counted, at_load
from tuiplan.accounting.rates import Figure, Rates, rates
from tuiplan.accounting.uncertainty import Spread
from tuiplan.accounting.yearly import world_average
from tuiplan.model.plan import PlannedJob
from tuiplan.model.site.machine import Machine, Node
from tuiplan.model.units import format_number, format_scaled, two_digits

MEASURES = ("core_hours", "hs06_seconds", "kwh", "co2_g", "co2_global_g", "gpu_hours", "cost")
# What only reports need: the range of the CO2, each source's kWh before the PUE, and the parts of
# the energy that go to tasks by their CPU time and for their GPUs.
DETAILS = ("co2_low_g", "co2_high_g", *map(str, Source), "for_work", "for_gpus")
FIRST_EDITION = 1
_NO_KWH = dict.fromkeys(Source, 0.0)
_CAR_METRE, _TREE_YEAR, _FLIGHT = 0.175, 11_000, 50_000  # grams, by the Green Algorithms calculator


class Reservation(NamedTuple):
    """What a job reserved, in all, and when, with whatever was measured of its use."""

    started: float | None
    ended: float | None
    cores: int | None
    nodes: int | None
    gpus: int | None
    memory: int | None
    queue: str | None
    kind: int | None  # of node, where it is known
    part: float = 1  # of all that, on average: less if it gave nodes back
    busy_cores: float | None = None  # its CPU time over its length
    scheduler_watts: float | None = None  # these three are means, as if it had kept every node
    cpu_watts: float | None = None
    gpu_watts: float | None = None
    edition: int = FIRST_EDITION + 1


class Ledger(NamedTuple):
    """Each measure of each job, with NaN where it cannot be known."""

    measures: "dict[str, array[float]]"
    figures: set[tuple[str, Figure]]  # the rates that were used

    def total(self, measure: str) -> float | None:
        values = self.measures[measure]
        known_values = list(filterfalse(math.isnan, values))
        return math.fsum(known_values) if known_values or not values else None

    def totals(self) -> dict[str, float | None]:
        return {name: self.total(name) for name in MEASURES}

    def of(self, index: int) -> dict[str, float | None]:
        return {name: known(self.measures[name][index]) for name in MEASURES}


def known(value: float) -> float | None:
    return None if math.isnan(value) else float(value)


def _kinds_in(machine: Machine, queue: str | None) -> tuple[Node, ...]:
    """Return a queue's kinds of node. A queue that is gone or unnamed has the usual ones."""
    first = next(iter(machine.queues.values()), None)
    usual = machine.queues.get(machine.default_queue or "", first)
    named = machine.queues.get(queue or "")
    return (named and named.nodes) or (usual and usual.nodes) or (machine.node,)


def node_of(machine: Machine, queue: str | None, kind: int | None, gpus: bool) -> Node:
    """Return a job's kind of node."""
    kinds = _kinds_in(machine, queue)
    if kind is not None and kind < len(kinds):
        return kinds[kind]
    return next((node for node in kinds if bool(node.gpus) == gpus), kinds[0])


def has_its_nodes_to_itself(job: Reservation, machine: Machine) -> bool:
    """Tell whether no other job can have run on its nodes. In doubt, the answer is no."""
    if job.queue not in machine.queues:
        return False
    kinds = _kinds_in(machine, job.queue)
    if job.kind is not None and job.kind < len(kinds) and kinds[job.kind].constraint:
        kinds = (kinds[job.kind],)
    elif job.gpus:
        kinds = tuple(node for node in kinds if node.gpus) or kinds
    largest = max(node.cores * node.cpus_per_core for node in kinds)
    return machine.queues[job.queue].exclusive or (job.cores or 0) >= (job.nodes or 1) * largest


class _Place:
    """A kind of node in a queue, and all that is the same for each job there."""

    def __init__(self, machine: Machine, grid: Series, job: Reservation) -> None:
        self._machine, self._grid = machine, grid
        self._node = node_of(machine, job.queue, job.kind, bool(job.gpus))
        self.rates: Rates = rates(self._node, machine.carbon)
        self._prices = machine.cost.in_queue(job.queue)  # of a core-hour and of a GPU-hour
        is_exclusive = job.queue in machine.queues and machine.queues[job.queue].exclusive
        # It holds whole nodes, although the scheduler reports only what a job asked for.
        self._rounds_up = is_exclusive and machine.traits.reports_asked_size
        world = world_average()
        self._world_grams = world.grams
        self._is_first_edition = job.edition == FIRST_EDITION
        if self._is_first_edition:
            self._world_grams = world.in_the_first_edition().grams
            if grid.average:
                self._grid = Series.of_a_year(grid.average.in_the_first_edition())
        self._rated = lru_cache(1024)(self._at_its_rating)  # many jobs have one size
        self._spreads: dict[tuple[Source, Source], tuple[Spread, Spread]] = {}

    def row(self, job: Reservation, detailed: bool) -> tuple[float, ...]:
        """Return a job's `MEASURES` in their order, and then its `DETAILS` if they are wanted."""
        if job.started is None or job.ended is None:
            return (math.nan,) * (len(MEASURES) + (len(DETAILS) if detailed else 0))
        seconds, carbon = max(job.ended - job.started, 0), self._machine.carbon
        cores, gpus, power = self._rated(job.cores, job.nodes, job.gpus, job.memory, job.part)
        score, pue = self.rates.hs06_per_core, self.rates.pue
        if not self._is_first_edition:
            power = self._as_used(power, job, cores)
        kilowatts = power.watts * pue.value / 1000
        kwh, (core_price, gpu_price) = kilowatts * seconds / 3600, self._prices
        grams_per_kw = self._grid.grams_per_kw(job.started, job.ended)
        measures = (
            cores * seconds / 3600,
            formulas.hs06_seconds(
                seconds, score.value, cores, carbon.base_walltime, carbon.cpu_efficiency
            ),
            kwh,
            kilowatts * grams_per_kw,
            kwh * self._world_grams,
            gpus * seconds / 3600,
            (cores * core_price + gpus * gpu_price) * seconds / 3600,
        )
        if not detailed:
            return measures
        return measures + self._details(power, seconds, grams_per_kw * pue.value / 1000)

    def _at_its_rating(
        self,
        asked: int | None,
        nodes: int | None,
        gpus: int | None,
        memory: int | None,
        part: float,
    ) -> tuple[float, float, Power]:
        """Return the cores and GPUs that a job held on average, and the power of all it held."""
        node, cores, gpus = self._node, formulas.core_count(asked, nodes), gpus or 0
        if self._rounds_up:
            nodes = nodes or 1
            cores, gpus = max(cores, nodes * node.cores), max(gpus, nodes * node.gpus)
            memory = max(memory or 0, nodes * node.memory) if node.memory else memory
        # Where the scheduler does not book memory, a job has its cores' share of it.
        held_memory = (node.memory or 0) / node.cores * cores if memory is None else memory
        _, per_core, per_gpu, per_gb, _ = self.rates
        power = Power(
            cores * part * per_core.value,
            gpus * part * per_gpu.value,
            held_memory * part * per_gb.value / 1024,
        )
        return cores * part, gpus * part, power

    def _as_used(self, power: Power, job: Reservation, cores: float) -> Power:
        """Correct a job's rated power by its CPU load, and then by the counters that hold."""
        busy = job.busy_cores
        if busy is not None and cores and formulas.is_credible_load(busy, cores):
            power = at_load(power, busy / cores)
        if not (job.scheduler_watts or job.cpu_watts or job.gpu_watts):
            return power
        counted = {"node": None, "cpu": job.cpu_watts, "gpu": job.gpu_watts}
        if job.scheduler_watts and has_its_nodes_to_itself(job, self._machine):
            counted[self._machine.energy_counter or "node"] = job.scheduler_watts
        return as_counted(power, *(watts and watts * job.part for watts in counted.values()))

    def _details(self, power: Power, seconds: float, grams_per_watt: float) -> tuple[float, ...]:
        cores, gpus, memory, working, host_source, gpu_source = power
        if (sources := (host_source, gpu_source)) not in self._spreads:
            self._spreads[sources] = (
                uncertainty.of_the_host(host_source, self.rates, self._grid),
                uncertainty.of_the_gpus(gpu_source, self.rates, self._grid),
            )
        of_host, of_gpus = self._spreads[sources]
        host, kwh = cores + memory, _NO_KWH.copy()
        kwh[host_source] = host * seconds / 3.6e6
        kwh[gpu_source] += gpus * seconds / 3.6e6
        # In the first edition, tasks share all of a job's energy by the cores that they held.
        whole = math.inf if self._is_first_edition else host + gpus or math.inf
        return (
            (host * of_host.low + gpus * of_gpus.low) * grams_per_watt,
            (host * of_host.high + gpus * of_gpus.high) * grams_per_watt,
            *kwh.values(),
            working / whole,
            gpus / whole,
        )


def ledger(
    jobs: Iterable[Reservation], machine: Machine, grid: Series, *, detailed: bool = False
) -> Ledger:
    places: dict[tuple[str | None, int | None, bool, int], _Place] = {}
    table = array("d")  # a row for each job
    for job in jobs:
        if (where := (job.queue, job.kind, bool(job.gpus), job.edition)) not in places:
            places[where] = _Place(machine, grid, job)
        table.extend(places[where].row(job, detailed))
    names = MEASURES + DETAILS if detailed else MEASURES
    measures = {name: table[column :: len(names)] for column, name in enumerate(names)}
    figures = {
        (name, figure)
        for (_, _, has_gpus, _), place in places.items()
        for name, figure in place.rates._asdict().items()
        if name != "watts_per_gpu" or has_gpus
    }
    return Ledger(measures, figures)


def predicted(jobs: Iterable[PlannedJob], machine: Machine, grid: Series, now: float) -> Ledger:
    """Return the ledger that planned jobs would have if each started now, and kept busy."""
    held = []
    for job in jobs:
        shape = job.shape
        node = node_of(machine, shape.queue, shape.kind, bool(shape.gpus))
        cores, gpus = (node.cores, node.gpus) if shape.exclusive else (shape.cores, shape.gpus)
        sizes = (cores * shape.nodes, shape.nodes, gpus * shape.nodes)
        memory = shape.memory and shape.memory * shape.nodes
        held.append(Reservation(now, now + job.seconds, *sizes, memory, shape.queue, shape.kind))
    return ledger(held, machine, grid)


def equivalents(grams: float) -> str:
    """Compare an amount of CO2 with everyday things."""
    drive = format_scaled(two_digits(grams / _CAR_METRE), (" m", " km"))
    spans = (("years", _TREE_YEAR), ("days", _TREE_YEAR / 365), ("hours", _TREE_YEAR / 365 / 24))
    unit, uptake = next(((unit, least) for unit, least in spans if grams >= least), spans[-1])
    flights = f", or {format_number(two_digits(grams / _FLIGHT))} flights from Paris to London"
    tree = f"what a tree absorbs in {format_number(two_digits(grams / uptake))} {unit}"
    return f"{drive} in a European car, or {tree}{flights if grams > _FLIGHT / 2 else ''}"
