"""A Snakemake workflow of 61 jobs in four levels on the Slurm lab, beside the Slurm plug-in.

It needs root and the `race` extra: `python -m benchmarks workflow`.
"""

import importlib.util
import sys
import time
from pathlib import Path

from benchmarks.harness import report
from benchmarks.racing.lab import Lab, started

_PLUG_IN = Path(__file__).parents[1] / "snakemake_executor_plugin_tuiplan"
_STAGE = """
rule {name}:
    input: {before}
    output: "{name}/{{sample}}"
    resources: runtime=5, mem_mb=500, slurm_partition="regular", slurm_account="physics"
    shell: "sleep 2; cat {{input}} > {{output}}"
"""
SNAKEFILE = f"""
rule merge:
    input: expand("call/{{sample}}", sample=range(20))
    output: "merged"
    resources: runtime=5, mem_mb=500, slurm_partition="regular", slurm_account="physics"
    shell: "cat {{input}} > {{output}}"
{_STAGE.format(name="trim", before='"reads"')}
{_STAGE.format(name="align", before='"trim/{sample}"')}
{_STAGE.format(name="call", before='"align/{sample}"')}
"""


def _run(lab: Lab, executor: str, *options: str) -> tuple[float, int, int]:
    """Seconds, Slurm jobs submitted, and core-seconds held."""
    with lab.heat(executor + "".join(options)):
        lab.write("Snakefile", SNAKEFILE)
        lab.write("reads", "ACGT\n")
        # Snakemake does not see the plug-in of an editable install.
        (found_in := lab.work / "plug-ins").mkdir()
        (found_in / _PLUG_IN.name).symlink_to(_PLUG_IN)
        # The Slurm plug-in hides SLURM_CONF from its srun, which then cannot find the lab.
        conf = lab.directory / "lab/etc/slurm.conf"
        srun = f'#!/bin/sh\nSLURM_CONF={conf} exec /usr/bin/srun "$@"\n'
        lab.write("plug-ins/srun", srun).chmod(0o755)
        path = f"PATH={found_in}:/usr/bin:/bin"
        environment = ("env", "USER=labuser", f"PYTHONPATH={found_in}", path)
        snakemake = (sys.executable, "-m", "snakemake", "--jobs", "40", "--executor", executor)
        began = time.perf_counter()
        lab.run(*environment, *snakemake, *options)
        seconds = time.perf_counter() - began
        if (lab.work / "merged").read_text() != "ACGT\n" * 20:
            raise SystemExit(f"{executor} made a wrong result")
        _, held = lab.held()
        rows = lab.run("sacct", "-nPX", "--starttime=now-1days", "--format=workdir").splitlines()
        return seconds, sum(Path(row).is_relative_to(lab.work) for row in rows), held


def main() -> None:
    with started(keep=False) as lab:
        ours, jobs, held = _run(lab, "tuiplan")
        report("Slurm jobs", jobs, at_most=8, detail=f"{ours:.0f} s, {held} core-seconds")
        if not importlib.util.find_spec("snakemake_executor_plugin_slurm"):
            print("skipped the Slurm plug-in, which is not installed")
            return
        eager = ("--slurm-init-seconds-before-status-checks=2", "--seconds-between-status-checks=2")
        for name, options in (("as it comes", ()), ("looking every 2 s", eager)):
            theirs, jobs, held = _run(lab, "slurm", *options)
            report(
                f"time over the Slurm plug-in's, {name}",
                ours / theirs,
                at_most=1,
                detail=f"{theirs:.0f} s, {jobs} jobs, {held} core-seconds",
            )
