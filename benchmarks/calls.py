"""Python calls on two local cores, beside Parsl's HighThroughputExecutor."""

import importlib.util
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import TUIPLAN, measure, report

CALLS = 10_000
# Each script writes the seconds from its first call to its last result. Parsl's workers are
# running by then, and ours are not.
_TIMED = f"""
    began = time.perf_counter()
    futures = [{{submit}} for n in range({CALLS})]
    assert [future.result() for future in futures] == list(range(1, {CALLS} + 1))
    open("seconds", "w").write(str(time.perf_counter() - began))
"""
_FUNCTION = "import time\ndef successor(n):\n    return n + 1\n"
OURS = f"""{_FUNCTION}
from tuiplan.api import Executor
with Executor(home="home") as pool:{_TIMED.format(submit="pool.submit(successor, n)")}
"""
PARSL = f"""{_FUNCTION}
import parsl
executor = parsl.HighThroughputExecutor(address="127.0.0.1", max_workers_per_node=2)
with parsl.load(parsl.Config(executors=[executor], initialize_logging=False)):
    app = parsl.python_app(successor)
    app(0).result(){_TIMED.format(submit="app(n)")}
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


def _rate(script: str, directory: Path, *wrapper: str) -> float:
    path = f"{Path(sys.executable).parent}:/usr/sbin:/usr/bin:/bin"
    (directory / "script.py").write_text(script)
    environment = {"HOME": str(directory), "PATH": path}
    measure(*wrapper, sys.executable, "script.py", cwd=directory, env=environment)
    return CALLS / float((directory / "seconds").read_text())


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        ours, theirs, files = [], [], []
        for _ in range(3):
            ours.append(_rate(OURS, directory := _directory(scratch)))
            files.append(sum(path.is_file() for path in (directory / "home").rglob("*")))
            if importlib.util.find_spec("parsl"):
                theirs.append(_rate(PARSL, _directory(scratch), *_ISOLATED))
        report("calls a second", max(ours), detail=", ".join(f"{each:.0f}" for each in ours))
        report(f"files in the home after {CALLS:,} calls", max(files), at_most=199)
        if theirs:
            detail = ", ".join(f"{each:.0f}" for each in theirs) + " a second"
            report("rate over Parsl's", max(ours) / max(theirs), at_least=2, detail=detail)
        else:
            print("skipped Parsl, which is not installed")
        large = measure(sys.executable, "-c", LARGE, cwd=_directory(scratch))
        report("seconds for a result of 500 MB", large.wall, detail=f"{large.memory:.0f} MB here")
        shared = measure(sys.executable, "-c", SHARED, cwd=(directory := _directory(scratch)))
        report(
            "MB stored for 1,000 calls with one array of 100 MB",
            int((directory / "size").read_text()) / 2**20,
            at_most=101,
            detail=f"{shared.wall:.1f} s",
        )
