"""What must hold, judged from what the programs really did and what the user was told."""

import collections
import json
import math

from tests.faults.dice import log
from tests.faults.programs import Run
from tuiplan.accounting.intensity import Series
from tuiplan.model.requests.selection import Selection
from tuiplan.runner.task import slices
from tuiplan.store.jobs import jobs
from tuiplan.store.queries import tasks
from tuiplan.views.accounts import reports
from tuiplan.views.jobs.output import STDOUT, last_run, output_of

SOLVERS = 3  # the places in the count that all campaigns share


class Violation(AssertionError):
    pass


def require(condition, message):
    if not condition:
        raise Violation(message)


class Oracle:
    def __init__(self):
        self.programs = {}  # by command
        self.limits = {}  # a task file -> how many of its tasks may run at once
        self.live = {}  # a run -> its task's id
        self._starts = collections.Counter()  # by task id
        self._journalled = {}  # a task's id and an attempt's number -> its program
        # What the user has asked for, whether or not the command lived to answer.
        self.reruns_asked = collections.Counter()
        self.may_be_cancelled, self.may_be_forgotten = set(), set()
        # What the user has been told.
        self.acknowledged, self.forgotten, self.cancelled = set(), set(), set()
        self.resubmitted_at = {}
        self._adopted = set()
        self.logs_are_kept = self.journals_are_kept = True  # until one is deleted

    def add(self, program):
        self.programs[program.command] = program

    def ask_again(self, program):
        self.reruns_asked[program] += 1
        self.cancelled.discard(program)
        self.forgotten.discard(program)

    def adopt(self, program):
        """Let a task be done with no attempt, as its output is there. `Pipeline` judges that."""
        self._adopted.add(program)
        self.cancelled.discard(program)
        self.forgotten.discard(program)

    # As the programs run.

    def start(self, entry, now):
        program = self.programs[entry["command"]]
        log.info("%s starts, as task %d, attempt %d", program, entry["task"], entry["attempt"])
        self._check_reason_to_run(program, entry)
        self._check_company(program, entry)
        if "checkpoint" in entry and not self.reruns_asked[program]:
            self._check_slice(program, entry)
        run = Run(program, entry, now)
        self.live[run] = entry["task"]
        self._starts[entry["task"]] += 1
        self._journalled[entry["task"], entry["attempt"]] = program
        return run

    def end(self, run, outcome, now):
        log.info("%s ends: %s", run.program, outcome)
        del self.live[run]
        return run.end(outcome, now)

    def note_shown(self, data):
        """Count the records that can now be read."""
        for line in data.splitlines(keepends=True):
            record = json.loads(line) if line.endswith(b"\n") else {}
            if record.get("e") in ("start", "end"):
                program = self._journalled[record["task"], record["attempt"]]
                program.shown[record.get("outcome", "start")] += 1

    def _check_reason_to_run(self, program, entry):
        name, asked = program.command, self.reruns_asked[program]
        require(program.shown["done"] <= asked, f"{name} ran again after it had finished")
        if not entry.get("setup", {}).get("restartable", True):
            tries = program.shown["start"] - program.shown["sliced"]
            require(tries <= asked, f"{name} is not restartable, and ran again")
        for parent in program.parents:
            require(
                parent.happened["done"] or parent in self.may_be_forgotten,
                f"{name} started before its parent {parent.command} was done",
            )

    def _check_company(self, program, entry):
        name, others = program.command, [run.program for run in self.live]
        require(entry["task"] not in self.live.values(), f"{name} has two live attempts")
        require(
            not any(other.writes and other.writes == program.writes for other in others),
            f"{name} started while another attempt was writing its output",
        )
        running = sum(other.source == program.source for other in others)
        require(
            running < self.limits.get(program.source, math.inf),
            f"{name} started although its file's limit of {running} were running",
        )
        solvers = sum(other.solvers for other in (*others, program))
        require(solvers <= SOLVERS, f"{name} started although that took {solvers} solvers")

    def _check_slice(self, program, entry):
        name, so_far = program.command, program.shown["sliced"]
        require(entry.get("slices", 0) == so_far, f"{name} has had {so_far} slices: {entry}")
        if so_far and not program.happened["failed"]:
            require(slices.is_resumed(entry), f"{name} repeats the steps that it had saved")

    # When all has ended.

    def check_tasks(self, store):
        listed = list(tasks.listed(store, Selection()))
        times = collections.Counter(self.programs[task.command] for task in listed)
        lost = self.acknowledged - self.may_be_forgotten - times.keys()
        require(not lost, f"acknowledged tasks are lost: {lost}")
        require(max(times.values(), default=1) == 1, "a task was added twice")
        back = self.forgotten & times.keys()
        require(not back, f"forgotten tasks are listed: {back}")
        states = collections.Counter(task.state for task in listed)
        require(states == +collections.Counter(tasks.counts(store)), "the counts are wrong")
        done = {self.programs[task.command] for task in listed if task.state == "done"}
        for task in listed:
            attempts = tasks.attempts(store, task.id)
            require(
                task.attempts == len(attempts) <= self._starts[task.id],
                f"{task} has wrong attempts",
            )
            require(all(attempt.outcome for attempt in attempts), f"{task} has an open attempt")
            self._check_state(task, program := self.programs[task.command])
            if task.state == "blocked" and "comes after" in task.reason:
                require(not done.issuperset(program.parents), f"{task} but its parents are done")
            if task.state == "done" and attempts and self.logs_are_kept:
                self._check_log(store, task, attempts)

    def _check_state(self, task, program):
        if task.state == "done" and program in self._adopted:
            return
        if task.state == "done":
            require(program.shown["done"], f"{task} but no journal says so")
            if program in self.resubmitted_at:
                has_run = program.last_success_began >= self.resubmitted_at[program]
                require(has_run, f"{task} but it has not run since it was resubmitted")
            return
        if self.journals_are_kept:
            asked = self.reruns_asked[program]
            require(program.shown["done"] <= asked, f"{task} but it has succeeded")
            require("record of attempts is missing" not in task.reason, f"{task} but it is there")
        if program in self.cancelled:
            require(task.state == "cancelled", f"{task} but it was cancelled")
        if task.state == "cancelled":
            require(program in self.may_be_cancelled, f"nobody cancelled {task}")
        if task.state == "failed" and "not restartable" not in task.reason:
            require(program.shown["failed"] > 1, f"{task} spent a retry that it should not have")

    def _check_log(self, store, task, attempts):
        """Require each step once and in order, if the task ran once and no record was lost."""
        program = self.programs[task.command]
        if self.reruns_asked[program] or program.happened != program.shown:
            return
        parts = [output_of(store.home, store, attempt, STDOUT) for attempt in last_run(attempts)]
        require(not any(part.is_deleted for part in parts), f"the log of {program} was deleted")
        printed = b"".join(part.read(0, part.size) for part in parts).decode()
        require(printed == program.lines(), f"{program} has lost or repeated steps: {printed!r}")


def check_accounts(store, machine, past_jobs):
    by = reports.several(store, machine, Series([(0, 100)]), ("job", "group"), -math.inf)
    for report in by.values():
        parts = sum(row["hs06_seconds"] or 0 for row in report.rows)
        require(abs(parts - (report.total["hs06_seconds"] or 0)) < 1e-3, "the parts do not add up")
    charged = {row["name"]: row["core_hours"] for row in by["job"].rows}
    for job in past_jobs:
        if job.started is not None and job.ended > job.started:
            stored = jobs.named(store, job.name)
            require(stored is not None, f"{job} is not on record")
            if stored.exit_code is not None:  # the scheduler's own record was got
                true = job.cores * (job.ended - job.started) / 3600
                require(
                    abs(charged[job.name] - true) < 1e-6,
                    f"{job} is charged {charged[job.name]}",
                )
