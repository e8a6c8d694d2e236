"""`make` with nothing to do, against `snakemake --dry-run` on the same graph.

Snakemake is not a dependency. Install it anywhere, and name its program in $SNAKEMAKE.
"""

import os
import shutil
import tempfile
from pathlib import Path

from benchmarks.harness import TUIPLAN, measure, report

_STAGE = """
[[task]]
group = "{stage}"
name = "{stage}-{{sample}}"
table = "samples.csv"
command = "cp {before}/{{sample}} {stage}/{{sample}}"
inputs = "{before}/{{sample}}"
outputs = "{stage}/{{sample}}"
"""
_MERGE = """
[[task]]
name = "merge"
command = "cat count/* > merged"
after = "count"
outputs = "merged"
"""
_RULE = """
rule {stage}_:
    input: "{before}/{{sample}}"
    output: "{stage}/{{sample}}"
    shell: "cp {{input}} {{output}}"
"""
_MERGE_RULE = """
rule merge:
    input: expand("count/{sample}", sample=open("samples.csv").read().split()[1:])
    output: "merged"
    shell: "cat count/* > merged"
"""
_STAGES = {"trim": "raw", "call": "trim", "count": "call"}


def _lay_out(directory: Path, tasks: int) -> None:
    """Three stages and a merge, with every file up to date."""
    samples = [f"s{number}" for number in range(tasks // 3)]
    (directory / "samples.csv").write_text("\n".join(["sample", *samples]) + "\n")
    for name, each, merge in (("work.toml", _STAGE, _MERGE), ("Snakefile", _RULE, _MERGE_RULE)):
        stages = [each.format(stage=stage, before=before) for stage, before in _STAGES.items()]
        (directory / name).write_text("".join([merge, *stages]))
    for stage in ("raw", *_STAGES):
        (directory / stage).mkdir()
        for sample in samples:
            (directory / stage / sample).touch()
    (directory / "merged").touch()


def _seconds(directory: Path) -> float:
    """CPU time, the least of a few, since others may be using the machine."""
    make = (TUIPLAN, "make", "work.toml", "--home", directory / "home")
    measure(TUIPLAN, "init", "--machine", "laptop", "--home", directory / "home")
    measure(*make, cwd=directory)  # it finds the outputs, and stores the tasks as done
    return min(measure(*make, cwd=directory).cpu for _ in range(2))


def main() -> None:
    seconds = {}
    for tasks in (10_000, 100_000):
        with tempfile.TemporaryDirectory() as scratch:
            _lay_out(directory := Path(scratch), tasks)
            seconds[tasks] = _seconds(directory)
            report(f"make with nothing to do, {tasks:,} tasks, CPU seconds", seconds[tasks])
            if tasks == 10_000:
                _against_snakemake(directory, seconds[tasks])
    report("ten times the tasks, times as long", seconds[100_000] / seconds[10_000], at_most=11)


def _against_snakemake(directory: Path, ours: float) -> None:
    if not (program := os.environ.get("SNAKEMAKE") or shutil.which("snakemake")):
        print("skipped the comparison, as there is no snakemake in $SNAKEMAKE or in PATH")
        return
    argv = (program, "--dry-run", "--cores", 1)
    env = {"XDG_CACHE_HOME": str(directory / "cache")}
    theirs = min(measure(*argv, cwd=directory, env=env).cpu for _ in range(2))
    report("over snakemake --dry-run", ours / theirs, at_most=0.1, detail=f"{theirs:.1f} s")
