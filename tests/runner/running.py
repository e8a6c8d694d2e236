"""A job of one real runner: the zipapp, under `python -I -S`."""

import json
import os
import subprocess
import time
from pathlib import Path

from tests.shelving import entry, offer
from tuiplan.daemon import manifests
from tuiplan.home.paths import Home
from tuiplan.model.job import Job, JobState, Shape
from tuiplan.model.machine import Machine
from tuiplan.protocol import files, jobdir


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
        **shape,
    ):
        """The tasks are one bundle of its pool. `header` changes the manifest's."""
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
            self.bundle = f"{self.offer([entry(*each) for each in enumerate(tasks, 1)])}/0"
        self.directory = manifests.write(
            home, manifests.header_of(job, home, machine, 1) | (header or {})
        )
        self.argv = [*manifests.runner_command(home, machine), "job", self.directory]
        self.process = subprocess.Popen(self.argv, env={**os.environ, **(job_environment or {})})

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

    def output(self, task, stream=1):
        self.process.wait(60)
        log = Path(jobdir.log_path(self.directory, 0)).read_bytes()
        return b"".join(
            log[c["offset"] : c["offset"] + c["size"]]
            for c in self.records("output")
            if (c["task"], c["stream"]) == (task, stream)
        )


def is_alive(pid_file):
    try:
        return ") Z" not in Path("/proc", pid_file.read_text().strip(), "stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False
