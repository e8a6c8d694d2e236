"""The page, the advice and the table of results, for 100,000 tasks that the real tick has run."""

import math
import random
import tempfile
from pathlib import Path

from benchmarks.harness import TUIPLAN, measure, report
from tuiplan.daemon.service.ticker import Ticker
from tuiplan.demo.campaign import add_tasks, simulated_machine, throw_away_home
from tuiplan.home.paths import Home
from tuiplan.inputs.machine.machine_file import parse_machine_file
from tuiplan.model.task import Needs, Setup, Task
from tuiplan.protocol.jobdir import Entry
from tuiplan.schedulers.simulated.backend import Simulated
from tuiplan.schedulers.simulated.runners import SimOutcome

START = 1_767_225_600
MACHINE = """
name = "bench"
scheduler = "simulated"
node = { count = 16, cores = 64, memory = "256G" }
queues.q = { max_time = "4h", max_nodes = 8, submit_limit = 20 }
cost = { per_core_hour = 0.01, currency = "EUR" }
carbon.region = "FI"
"""
# For each group: its part of the tasks, seconds, what it asks for, and busy cores and MB.
GROUPS = {
    "download": (0.1, 60, Needs(group="download"), 0.03, 40),
    "align": (0.2, 900, Needs(group="align", threads=4, mem=16_384), 1.6, 2_500),
    "fit": (0.7, 300, Needs(group="fit", mem=6_144), 0.98, 700),
}


def run(home: Home, count: int) -> None:
    rng = random.Random(1)

    def behave(entry: Entry, _host: str) -> SimOutcome:
        _, seconds, _, busy, peak = GROUPS[entry["command"].split()[0]]
        took = seconds * math.exp(rng.gauss(0, 0.4))
        return SimOutcome(took, busy_cores=busy, peak_mem=peak * rng.uniform(0.7, 1))

    home.machine_file.write_text(MACHINE)
    machine = simulated_machine(parse_machine_file(MACHINE, ""))
    given = [
        Task(f"{name} {at}", None, seconds, needs, Setup())
        for name, (part, seconds, needs, _, _) in GROUPS.items()
        for at in range(round(count * part))
    ]
    with Ticker(home, scheduler=Simulated(machine, start=START, behaviour=behave)) as ticker:
        add_tasks(home, given, "bench", START)
        for _ in ticker.run_ahead():
            pass


def main() -> None:
    with throw_away_home() as home, tempfile.TemporaryDirectory() as scratch:
        run(home, 100_000)
        page, at_home = Path(scratch, "page.html"), ("--home", home.path)
        listing = measure(TUIPLAN, "tasks", *at_home).cpu
        for words in (
            ("report", "--html", page),
            ("report", "--efficiency"),
            ("report", "--by", "task", "--csv"),
            ("tasks", "--csv"),
        ):
            used = measure(TUIPLAN, *words, *at_home)
            name = " ".join(word for word in words if word is not page)
            detail = f"{used.cpu:.1f} s"
            report(f"{name}, over a plain `tasks`", used.cpu / listing, at_most=3, detail=detail)
        report("the page, kB", page.stat().st_size / 1000, at_most=2000)
