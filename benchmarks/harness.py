"""What the benchmarks share: measuring a command, and printing a figure beside its target."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

TUIPLAN = Path(sys.executable).parent / "tuiplan"


@dataclass(frozen=True)
class Usage:
    wall: float
    cpu: float
    memory: float  # peak MB of the largest process


def measure(
    *argv: object, cwd: Path | None = None, env: Mapping[str, str] | None = None, status: int = 0
) -> Usage:
    """Run a command with its output thrown away."""
    began = time.perf_counter()
    with (
        tempfile.TemporaryFile("w+") as errors,
        subprocess.Popen(
            list(map(str, argv)),
            cwd=cwd,
            env={**os.environ, **(env or {})},
            stdout=subprocess.DEVNULL,
            stderr=errors,
        ) as process,
    ):
        _, wait_status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(wait_status)
        if process.returncode != status:
            errors.seek(0)
            raise SystemExit(f"{argv} exited with {process.returncode}:\n{errors.read()}")
    wall = time.perf_counter() - began
    return Usage(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def report(
    name: str,
    value: float,
    *,
    at_most: float | None = None,
    at_least: float | None = None,
    detail: str = "",
) -> None:
    """Print one figure. `detail` gives what a ratio was made from."""
    target = ""
    if at_most is not None:
        target = f"{'met' if value <= at_most else 'MISSED'}: at most {at_most:g}"
    elif at_least is not None:
        target = f"{'met' if value >= at_least else 'MISSED'}: at least {at_least:g}"
    print(f"{name:<58} {value:>10.5g}  {target:<22} {detail}".rstrip(), flush=True)


def shared(relative: str) -> Path | None:
    """Other people's data, which lies beside the checkout and is not distributed."""
    path = Path(__file__).parent.parent.parent / "shared" / relative
    if not path.exists():
        print(f"skipped, as ../shared/{relative} is missing")
    return path if path.exists() else None
