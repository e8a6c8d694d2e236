"""A job of one real runner: the zipapp, under `python -I -S`."""

import json
import os
import subprocess
import time
from collections import defaultdict
from pathlib import Path

import msgspec

from tests.shelving import entry, offer
from tuiplan.daemon import manifests
from tuiplan.home.paths import Home
from tuiplan.model.job import Job, JobState, Shape
from tuiplan.model.site.machine import Machine
from tuiplan.model.site.traits import traits_of
from tuiplan.protocol import files, jobdir

REAL_ID = "424242"
ID_VARIABLES = {"slurm": "SLURM_JOB_ID", "pbs": "PBS_JOBID", "sge": "JOB_ID"}


class Run:
    def __init__(
        self,
        directory,
        tasks,
        *,
        environment=None,
        job_environment=None,
        max_output=1024,
        header=None,
        prefix=(),
        **shape,
    ):
        """The tasks are one bundle of its pool. `header` changes the manifest's.

        `prefix` is a wrapper for the runner.
        """
        self.cwd, home = directory, Home(directory / "home")
        home.create()
        shape = Shape(**{"queue": "q", "nodes": 1, "cores": 1, "walltime": 600, **shape})
        job = Job(
            id=1,
            name=manifests.new_name(1),
            state=JobState.UNKNOWN,
            managed=True,
            live=True,
            shape=shape,
            pool="pool",
            submitted=time.time(),
        )
        machine = Machine(name="m", scheduler="local", max_output=max_output)
        self.home = home
        self.origin = {
            "cwd": str(directory),
            "environment": {"PATH": os.environ["PATH"], **(environment or {})},
        }
        if tasks:
            self.bundle = f"{self.offer([entry(*task) for task in enumerate(tasks, 1)])}/0"
        self.directory = manifests.write(
            home, manifests.header_of(job, home, machine, 1) | (header or {})
        )
        self.argv = [*manifests.runner_command(home, machine), "job", self.directory]
        self.process = subprocess.Popen(
            [*prefix, *self.argv], env={**os.environ, **(job_environment or {})}
        )

    def offer(self, *bundles, **options):
        return offer(self.home, "pool", self.origin, *bundles, **options)

    def control(self, do, task):
        return {"do": do, "task": task, "attempt": 1, "bundle": self.bundle}

    def records(self, kind):
        lines = (
            json.loads(line)
            for line, _ in files.read_lines(jobdir.journal_path(self.directory, 0), 0)
        )
        return [record for record in lines if record["e"] == kind]

    def ends(self):
        assert self.process.wait(60) == 0
        assert self.records("bye")
        return sorted(self.records("end"), key=lambda end: end["task"])

    def outputs(self, stream=1):
        """Return what each task has written, by task."""
        self.process.wait(60)
        log = Path(jobdir.log_path(self.directory, 0)).read_bytes()
        written = defaultdict(bytes)
        for chunk in self.records("output"):
            if chunk["stream"] == stream:
                written[chunk["task"]] += log[chunk["offset"] : chunk["offset"] + chunk["size"]]
        return written

    def output(self, task, stream=1):
        return self.outputs(stream)[task]


def in_a_job(directory, scheduler, tasks, variables=None, header=None, **options):
    """Run the tasks side by side, with the variables of that scheduler's job."""
    of_the_job = {"SGE_JOB_SPOOL_DIR": "/spool"} if scheduler == "sge" else {}
    if scheduler != "local":
        of_the_job[ID_VARIABLES[scheduler]] = REAL_ID
    traits = msgspec.to_builtins(traits_of(scheduler)) | {"notice_step": ()}
    return Run(
        directory,
        tasks,
        job_environment=of_the_job | (variables or {}),
        header={"traits": traits, "submitted_with": dict(os.environ), **(header or {})},
        **{"cores": len(tasks), **options},
    )


def is_alive(pid_file):
    try:
        return ") Z" not in Path("/proc", pid_file.read_text().strip(), "stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False
