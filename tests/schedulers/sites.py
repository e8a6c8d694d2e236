"""What the tests of each backend's limits and directives share."""

import json
from pathlib import Path

from tests.support import ROOT
from tuiplan.actions.machines import undetected
from tuiplan.inputs.machine.machine_file import parse_machine_file
from tuiplan.model.job import Shape
from tuiplan.model.plan import Work
from tuiplan.planning.planner import plan
from tuiplan.rules.limits import in_force
from tuiplan.schedulers.choose import open_scheduler
from tuiplan.schedulers.commands import Reply
from tuiplan.schedulers.protocol import JobRequest

PBS, SGE = ROOT / "tests/captures/openpbs-23.06.06", ROOT / "tests/captures/sge-8.1.9"


def replies(directory):
    cases = map(json.loads, (directory / "rejections.jsonl").read_text().splitlines())
    return {case["case"]: Reply(case["rc"], case["stdout"], case["stderr"]) for case in cases}


def under(text, detect):
    """The machine that a machine file makes of what `detect` finds with its hints."""
    file = parse_machine_file(text, "test")
    return file.resolve(detect(undetected(file)))


def limits_of(machine, queue):
    return {name: each.value for name, each in in_force(machine, machine.queues[queue]).items()}


def planned(machine, needs, count=1):
    return plan(Work(range(1, count + 1), [300.0] * count, [0] * count, {0: needs}), machine)


def directives(machine, queue, directory="/jobs/1", **shape):
    """Those of the script for a job of one node, two cores and ten minutes, unless told."""
    shape = Shape(**{"queue": queue, "nodes": 1, "cores": 2, "walltime": 600, **shape})
    request = JobRequest(name="tp1", shape=shape, directory=Path(directory), runner=("run",))
    head = open_scheduler(machine, Path()).script(request).partition("\n\n")[0]
    return [line.partition(" ")[2] for line in head.splitlines()[1:]]
