"""Three ways to run the scripts: as jobs of their own, and packed as lines or as arrays."""

import json
from dataclasses import dataclass, replace
from textwrap import dedent
from typing import NamedTuple

from tests.e2e.twins.scripts import MINUTES, NEIGHBOUR, NEIGHBOURS, PROGRAMS, SCRIPTS, Script
from tests.support import until

COPIES = 2
_SCRIPTS_BETWEEN_NEIGHBOURS = 6
_MOST_JOBS = 36  # the lab allows 50, and scripts submit some too
_LONGEST_WAIT = 400


class Entry(NamedTuple):
    name: str
    script: Script
    copies: int


@dataclass
class Outcome:
    verdict: str
    printed: str
    files: dict[str, str]


def _alone():
    return [Entry(name, script, COPIES) for name, script in SCRIPTS.items()]


def _among_neighbours():
    entries = []
    for at, entry in enumerate(_alone()):
        if at % _SCRIPTS_BETWEEN_NEIGHBOURS == 0:
            entries.append(Entry(f"neighbours-{at}", NEIGHBOUR, len(NEIGHBOURS)))
        entries.append(entry)
    return entries


class Way:
    """Runs the scripts in a directory of its own. A script and a copy's number make a key."""

    def __init__(self, user, entries):
        directory = user.directory / type(self).__name__.lower()
        self.user = replace(user, directory=directory)
        self.entries = entries
        folders = [f"results/{name}/{n}" for name, _, copies in entries for n in range(copies)]
        folders += ["bin", "scripts", "logs"]
        user.sh("mkdir", "-p", *(directory / folder for folder in folders))
        for name, text in PROGRAMS.items():
            self.user.write(f"bin/{name}", dedent(text).lstrip()).chmod(0o755)
        for name, script, _ in entries:
            self.user.write(f"scripts/{name}.sh", f"#!/bin/bash\n{script.text(name)}").chmod(0o755)

    def outcome(self, name, copy):
        results = self.user.directory / "results" / name / str(copy)
        log = self.user.directory / f"logs/{name}-{copy}.out"
        files = {
            str(path.relative_to(results)): path.read_text() if path.is_file() else "a directory"
            for path in results.rglob("*")
        }
        return Outcome(self.verdict(name, copy), log.read_text() if log.exists() else "", files)

    def errors(self, name, copy):
        """They are not compared, as Slurm writes ids and times there."""
        log = self.user.directory / f"logs/{name}-{copy}.err"
        return log.read_text() if log.exists() else ""

    def _live_jobs(self):
        reasons = self.user.sh("squeue", "--me", "--noheader", "-o", "%r").stdout.splitlines()
        return [reason for reason in reasons if reason != "DependencyNeverSatisfied"]

    def _wait_for_jobs(self):
        until(lambda: not self._live_jobs(), _LONGEST_WAIT)
        self.user.sh("scancel", "--me")


def _sbatch_words(name, script, copy):
    return [
        *(f"--job-name={name}", f"--time={MINUTES}", f"--mem={script.mem}M", "--nodes=1"),
        *(f"--ntasks={script.ntasks}", f"--cpus-per-task={script.cpus}"),
        *(f"--output=logs/{name}-{copy}.out", f"--error=logs/{name}-{copy}.err"),
        *([] if script.restartable else ["--no-requeue"]),
        f"scripts/{name}.sh",
    ]


class Jobs(Way):
    """Each copy is a job of the real sbatch, which no part of tuiplan touches."""

    def __init__(self, user):
        super().__init__(user, _alone())
        self._ids, self._ends = {}, {}

    def submit(self):
        for name, script, copies in self.entries:
            until(lambda: len(self._live_jobs()) < _MOST_JOBS, _LONGEST_WAIT)
            for copy in range(copies):
                words = _sbatch_words(name, script, copy)
                done = self.user.sh("sbatch", "--parsable", *words, env={"SAMPLE": str(copy)})
                self._ids[name, copy] = done.stdout.strip()

    def finish(self):
        self._wait_for_jobs()
        until(self._read_ends)

    def _read_ends(self):
        jobs = ",".join(self._ids.values())
        listing = self.user.sh("sacct", "-nXP", "-j", jobs, "-o", "JobID,State,ExitCode").stdout
        for job, state, status in (line.split("|") for line in listing.splitlines()):
            if state not in ("PENDING", "RUNNING", "REQUEUED"):
                self._ends[job] = state.split()[0], *status.split(":")
        return len(self._ends) == len(self._ids)

    def verdict(self, name, copy):
        state, code, signal = self._ends[self._ids[name, copy]]
        if state == "FAILED":
            return f"exit {code}" if signal == "0" else f"signal {signal}"
        return {"COMPLETED": "done", "OUT_OF_MEMORY": "memory"}.get(state, state.lower())


class Packed(Way):
    """The copies are tasks, among bad neighbours. Only the pace of the machine is set."""

    def __init__(self, user):
        super().__init__(user, _among_neighbours())
        self.user.init('poll = "1s"\ngrace = "3s"\n')
        self._names, self.tasks = {}, {}

    def finish(self):
        self.user.tuiplan("wait", status=None, timeout=_LONGEST_WAIT)
        self._wait_for_jobs()
        by_name = {task["name"]: task for task in self.user.json("tasks")}
        self.tasks = {key: by_name[name] for key, name in self._names.items()}

    def verdict(self, name, copy):
        task = self.tasks[name, copy]
        if task["state"] != "failed":
            return task["state"]
        if "memory" in task["reason"]:
            return "memory"
        code = task["exit_code"]
        return f"signal {code - 128}" if "signal" in task["reason"] else f"exit {code}"

    def errors(self, name, copy):
        return f"{self.tasks[name, copy]['reason']}\n{super().errors(name, copy)}"


class Lines(Packed):
    def submit(self):
        records = []
        for name, script, copies in self.entries:
            for copy in range(copies):
                self._names[name, copy] = f"{name}-{copy}"
                records.append(_record(name, script, copy))
        self.user.tuiplan("add", self.user.write("tasks.json", json.dumps(records)).name)


def _record(name, script, copy):
    return {
        "name": f"{name}-{copy}",
        "command": script.text(name) if script.inline else f"scripts/{name}.sh",
        "environment": {"SAMPLE": str(copy)},
        "time": f"{MINUTES}m",
        "timeout": f"{MINUTES}m",
        "mem": f"{script.mem}M",
        "threads": script.cpus,
        "restartable": script.restartable,
        "stdout": f"logs/{name}-{copy}.out",
        "stderr": f"logs/{name}-{copy}.err",
        **({"ranks": script.ntasks, "ranks_per_node": script.ntasks} if script.ntasks > 1 else {}),
    }


class Arrays(Packed):
    def submit(self):
        for name, script, copies in self.entries:
            words = f"--array=0-{copies - 1}", *_sbatch_words(name, script, "%a")
            array = self.user.tuiplan("sbatch", "--parsable", *words).stdout.strip()
            self._names |= {(name, copy): f"{array}_{copy}" for copy in range(copies)}
