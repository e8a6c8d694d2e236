"""A million tasks: adding them, looking at them, idling with them, and running them to the end."""

import contextlib
import os
import sqlite3
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.harness import TUIPLAN, measure, report
from tuiplan.daemon.service.ticker import Ticker
from tuiplan.home.paths import Home

MILLION = 1_000_000
SIMULATED = """
scheduler = "simulated"
node = { count = 64, cores = 64 }
queues.q = { max_time = "4h", max_nodes = 16, submit_limit = 20 }
"""


def _home(scratch: str, name: str, count: int, machine: str) -> tuple[Path, Path]:
    home, lines = Path(scratch, name), Path(scratch, f"{count}.sh")
    lines.write_text("".join(f"analyse --seed {number} input.dat\n" for number in range(count)))
    Path(scratch, "machine.toml").write_text(machine)
    measure(TUIPLAN, "init", "--machine", Path(scratch, "machine.toml"), "--home", home)
    return home, lines


def _bare_insert(lines: Path) -> float:
    began = time.perf_counter()
    with (
        contextlib.closing(sqlite3.connect(lines.with_suffix(".sqlite"))) as connection,
        connection,
        lines.open() as file,
    ):
        connection.execute("CREATE TABLE tasks (id INTEGER PRIMARY KEY, command TEXT)")
        connection.executemany("INSERT INTO tasks (command) VALUES (?)", zip(file))
    return time.perf_counter() - began


def _idle_tick(home: Path) -> float:
    with Ticker(Home(home)) as ticker:
        ticker.step()
        times = []
        for _ in range(200):
            began = time.perf_counter()
            ticker.step()
            times.append(time.perf_counter() - began)
    return statistics.median(times)


def _idle_daemon(home: Path, seconds: int = 30) -> None:
    def ticks() -> int:
        return sum(
            map(int, Path(f"/proc/{daemon.pid}/stat").read_text().rpartition(")")[2].split()[11:13])
        )

    with subprocess.Popen([f"{TUIPLAN}-daemon", "run", "--quiet", "--home", home]) as daemon:
        time.sleep(5)
        before = ticks()
        time.sleep(seconds)
        used, pages = (
            ticks() - before,
            int(Path(f"/proc/{daemon.pid}/statm").read_text().split()[1]),
        )
        daemon.terminate()
    report(
        "the idle daemon: % of a core", 100 * used / os.sysconf("SC_CLK_TCK") / seconds, at_most=1
    )
    report("the idle daemon: MB", pages * os.sysconf("SC_PAGE_SIZE") / 2**20, at_most=100)


def _looking(scratch: str) -> None:
    looks, ticks = [], []
    for count in (1000, MILLION):
        home, lines = _home(scratch, f"paused-{count}", count, 'scheduler = "local"')
        measure(TUIPLAN, "pause", "--home", home)
        added, bare = (measure(TUIPLAN, "add", lines, "--home", home), _bare_insert(lines))
        ticks.append(_idle_tick(home))
        looks.append(min(measure(TUIPLAN, "status", "--home", home).wall for _ in range(5)))
    report(
        "add of 1,000,000 over a bare executemany",
        added.wall / bare,
        at_most=5,
        detail=f"{added.wall:.1f} s, {bare:.1f} s",
    )
    report("its memory, MB", added.memory, at_most=500)
    report(
        "status with 1,000,000 over 1,000",
        looks[1] / looks[0],
        at_most=2,
        detail=f"{looks[1]:.2f} s",
    )
    report(
        "an idle tick with 1,000,000 over 1,000",
        ticks[1] / ticks[0],
        at_most=2,
        detail=f"{1000 * ticks[1]:.1f} ms",
    )
    _idle_daemon(home)


def _to_the_end(scratch: str) -> None:
    times = []
    for count in (100_000, MILLION):
        home, lines = _home(scratch, f"run-{count}", count, SIMULATED)
        times.append(measure(TUIPLAN, "run", lines, "--time", "5m", "--home", home).wall)
        jobs, files = (
            len(list(home.glob("jobs/*"))),
            sum(path.is_file() for path in home.rglob("*")),
        )
        report(
            f"files after {count:,} tasks",
            files,
            detail=f"{jobs} jobs, {len(list(home.glob('jobs/*/journal-*')))} nodes",
        )
    report(
        "1,000,000 to the end over 100,000",
        times[1] / times[0],
        at_most=12,
        detail=f"{times[1]:.0f} s",
    )


def main() -> None:
    for part in (_looking, _to_the_end):
        with tempfile.TemporaryDirectory() as scratch:
            part(scratch)
