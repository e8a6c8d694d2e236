"""Python calls on two local cores, beside Parsl's HighThroughputExecutor."""

import importlib.util
import sys
import tempfile
from collections.abc import Iterable
from operator import truediv
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.harness import TUIPLAN, measure, report

CALLS = 10_000
ROUNDS = 5
# Each script makes one call, so that its workers are up, and then times the rest.
_TIMED = f"""
    submit(0).result()
    began = time.perf_counter()
    futures = [submit(n) for n in range({CALLS})]
    assert [future.result() for future in futures] == list(range(1, {CALLS} + 1))
    open("seconds", "w").write(str(time.perf_counter() - began))
"""
_FUNCTION = "import functools, time\ndef successor(n):\n    return n + 1\n"
OURS = f"""{_FUNCTION}
from tuiplan.api import Executor
with Executor(home="home") as pool:
    submit = functools.partial(pool.submit, successor){_TIMED}
"""
PARSL = f"""{_FUNCTION}
import parsl
executor = parsl.HighThroughputExecutor(address="127.0.0.1", max_workers_per_node=2)
with parsl.load(parsl.Config(executors=[executor], initialize_logging=False)):
    submit = parsl.python_app(successor){_TIMED}
"""
LARGE = """
from tuiplan.api import Executor
with Executor(home="home") as pool:
    result = pool.submit(lambda: bytes(range(250)) * (2 << 20)).result()
assert len(result) == 500 << 20 and result[-250:] == bytes(range(250))
"""
SHARED = """
import numpy, pathlib
from tuiplan.api import Executor
table = numpy.arange(100 << 17)
with Executor(home="home") as pool:
    results = pool.map(lambda rows, at: int(rows[at]), [table] * 1000, range(1000))
    size = sum(path.stat().st_size for path in pathlib.Path("home/calls").iterdir())
    assert list(results) == list(range(1000))
open("size", "w").write(str(size))
"""
# Parsl listens on the network, so it gets one of its own that has only loopback.
_ISOLATED = (
    "unshare",
    "--map-root-user",
    "--net",
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
    "-",
)


def _directory(scratch: str) -> Path:
    directory = Path(tempfile.mkdtemp(dir=scratch))
    (directory / "machine.toml").write_text('scheduler = "local"\nnode.cores = 2')
    measure(TUIPLAN, "init", "--machine", "machine.toml", "--home", "home", cwd=directory)
    return directory


class _Run(NamedTuple):
    rate: float
    seconds: float  # of the whole script


def _run(script: str, directory: Path, *wrapper: str) -> _Run:
    path = f"{Path(sys.executable).parent}:/usr/sbin:/usr/bin:/bin"
    (directory / "script.py").write_text(script)
    environment = {"HOME": str(directory), "PATH": path}
    usage = measure(*wrapper, sys.executable, "script.py", cwd=directory, env=environment)
    return _Run(CALLS / float((directory / "seconds").read_text()), usage.wall)


def _listed(figures: Iterable[float]) -> str:
    return ", ".join(f"{each:.0f}" for each in figures)


def _race(scratch: str) -> None:
    """They take turns, and each ratio is the median of those of the pairs."""
    ours, theirs, files = [], [], []
    for _ in range(ROUNDS):
        ours.append(_run(OURS, directory := _directory(scratch)))
        files.append(sum(path.is_file() for path in (directory / "home").rglob("*")))
        if importlib.util.find_spec("parsl"):
            theirs.append(_run(PARSL, _directory(scratch), *_ISOLATED))
    rates, seconds = zip(*ours, strict=True)
    report("calls a second", median(rates), detail=_listed(rates))
    report(f"files in the home after {CALLS:,} calls", max(files), at_most=199)
    if not theirs:
        print("skipped Parsl, which is not installed")
        return
    its_rates, its_seconds = zip(*theirs, strict=True)
    ratio = median(map(truediv, rates, its_rates))
    report("rate over Parsl's", ratio, at_least=2, detail=f"{_listed(its_rates)} a second")
    detail = f"{_listed(its_seconds)} s against {_listed(seconds)}"
    report(
        "the same, for the whole script", median(map(truediv, its_seconds, seconds)), detail=detail
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        _race(scratch)
        large = measure(sys.executable, "-c", LARGE, cwd=_directory(scratch))
        report("seconds for a result of 500 MB", large.wall, detail=f"{large.memory:.0f} MB here")
        shared = measure(sys.executable, "-c", SHARED, cwd=(directory := _directory(scratch)))
        report(
            "MB stored for 1,000 calls with one array of 100 MB",
            int((directory / "size").read_text()) / 2**20,
            at_most=101,
            detail=f"{shared.wall:.1f} s",
        )
