"""A scheduler is known by its traits, so that a new one needs no change to the rest."""

import ast
import re
from functools import cache

import pytest
from msgspec import to_builtins
from msgspec.structs import replace

from tests.support import ROOT
from tuiplan.actions import machines
from tuiplan.home.paths import Home
from tuiplan.inputs.machine.machine_file import parse_machine_file
from tuiplan.model.errors import InputError
from tuiplan.model.plan import Work
from tuiplan.model.site.machine import Machine, Node, Queue
from tuiplan.model.site.traits import DECLARED, Traits, traits_of
from tuiplan.model.task import Needs
from tuiplan.planning.planner import plan
from tuiplan.runner.cluster.grant import granted_walltime
from tuiplan.runner.cluster.spread import spread_commands
from tuiplan.schedulers import enclosing
from tuiplan.schedulers.choose import find_scheduler

# The stand-ins for Slurm's commands belong with them.
BACKENDS = re.compile(r"tuiplan/(schedulers/(\w+/|local\.py)|runner/commands/)")
MAY_NAME_A_SCHEDULER = {
    "tuiplan/inputs/batch/dialects.py",  # that a user's script was written for
    "tuiplan/model/site/traits.py",
    "tuiplan/resources/allocation.py",
    "tuiplan/runner/env/identity.py",
    "tuiplan/runner/env/scheduler_variables.py",
}
MAY_NAME_ITS_VARIABLES = {
    # A batch script gets its own scheduler's, on any backend.
    *(f"tuiplan/inputs/batch/{name}.py" for name in ("qsub", "starter", "variables")),
    "tuiplan/resources/allocation.py",
    "tuiplan/runner/env/environment.py",
    "tuiplan/resources/gpus.py",
    "tuiplan/runner/env/scheduler_variables.py",
    "tuiplan/runner/env/identity.py",
    # How srun is spoken to, for a backend that has it.
    *(f"tuiplan/runner/cluster/{name}.py" for name in ("launcher", "ranks", "steps")),
    "tuiplan/schedulers/commands.py",  # settings that would change what a query prints
}


@cache
def constants_by_file():
    """Read the source outside the backends. The demo chooses the simulated one."""
    constants = {}
    for path in [*ROOT.glob("tuiplan/**/*.py"), *ROOT.glob("daemon/**/*.py")]:
        name = str(path.resolve().relative_to(ROOT.resolve()))
        if not BACKENDS.match(name) and "demo" not in name:
            nodes = ast.walk(ast.parse(path.read_text()))
            constants[name] = {str(node.value) for node in nodes if isinstance(node, ast.Constant)}
    return constants


def files_with_a_string(pattern):
    search = re.compile(pattern).search
    return {name for name, texts in constants_by_file().items() if any(map(search, texts))}


def test_nothing_outside_the_backends_names_a_scheduler():
    assert files_with_a_string(f"^({'|'.join(DECLARED)})$") == MAY_NAME_A_SCHEDULER


@pytest.mark.sweep
def test_few_files_outside_the_backends_name_a_schedulers_variables():
    assert files_with_a_string(r"\b(SLURMD?|PBS|SGE)_[A-Z(]") == MAY_NAME_ITS_VARIABLES


class Quill:
    """A made-up scheduler's backend, as far as detection."""

    def __init__(self, machine, jobs):
        self.name = machine.scheduler

    def detect(self):
        queue = Queue(name="ink", nodes=(Node(cores=4),), max_time=3600)
        return Machine(name="desk", scheduler=self.name, queues={"ink": queue})


QUILL = Traits(
    backend=f"{__name__}:Quill",
    has_default_queue=False,
    programs=("quill-submit",),
    id_variable="QUILL_JOB",
    queue_variable="QUILL_QUEUE",
    start_one=("quill-shell", "{host}"),
    node_file_variable="QUILL_NODES",
)


@pytest.fixture
def quill(monkeypatch, tmp_path):
    monkeypatch.setitem(DECLARED, "quill", f"{__name__}:QUILL")
    (tmp_path / "quill-submit").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in DECLARED:
        monkeypatch.delenv(traits_of(name).id_variable or "", raising=False)


def test_a_new_scheduler_is_found_by_its_programs(quill):
    assert find_scheduler() == "quill"


def test_a_new_scheduler_is_named_in_a_machine_file_detected_and_planned_for(quill, tmp_path):
    machine = machines.detect(Home(tmp_path / "home"), parse_machine_file("scheduler='quill'", "f"))
    (job,) = plan(Work([1], [60.0], [0], {0: Needs()}), machine).jobs
    assert job.shape.queue == "ink"


def test_a_new_schedulers_job_is_recognised_from_inside(quill, monkeypatch):
    monkeypatch.setenv("QUILL_JOB", "7")
    assert enclosing.job() == ("quill", "7")


def test_a_new_scheduler_starts_a_runner_on_each_node(monkeypatch, tmp_path):
    (tmp_path / "nodes").write_text("a\nb\n")
    monkeypatch.setenv("QUILL_NODES", str(tmp_path / "nodes"))
    header = {"traits": to_builtins(QUILL), "shares": 2, "stay": False}
    assert spread_commands(header, ["run"]) == [["run", "0"], ["quill-shell", "b", "run", "1"]]


@pytest.mark.parametrize(
    ("least", "ask_end", "variable", "granted"),
    [
        (None, ("echo", "2200"), "1300", 3600),
        (300, ("echo", "{id}"), "1300", 1200),
        (300, ("echo", "Unknown"), "1600", 600),
        (300, ("no-such-program",), "1600", 600),
        (300, ("false",), "", 300),
        (300, ("echo", "99999"), "", 3600),
    ],
)
def test_a_job_that_named_a_minimum_runs_for_what_it_was_granted(
    monkeypatch, least, ask_end, variable, granted
):
    monkeypatch.setenv("QUILL_JOB", "2200")
    monkeypatch.setenv("QUILL_END", variable)
    traits = replace(QUILL, ask_end=ask_end, end_variable="QUILL_END")
    header = {"traits": to_builtins(traits), "shape": {"walltime": 3600, "min_walltime": least}}
    assert granted_walltime(header, started=1000) == granted


@pytest.mark.parametrize(
    ("qstat", "sinfo", "found"), [(0, 0, "pbs"), (255, 0, "slurm"), (255, 1, None)]
)
def test_of_two_that_are_installed_the_one_that_answers_is_taken_or_the_user_is_asked(
    monkeypatch, tmp_path, qstat, sinfo, found
):
    version = '[ "$1" = --version ] && echo pbs_version = 23.06.06'
    scripts = {"qstat": f"{version} || exit {qstat}", "sinfo": f"exit {sinfo}"}
    for name in ("qstat", "sinfo", "sbatch", "squeue"):
        (tmp_path / name).write_text(f"#!/bin/sh\n{scripts.get(name, 'exit 1')}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    if found:
        assert find_scheduler() == found
    else:
        with pytest.raises(InputError, match='scheduler = "pbs"'):
            find_scheduler()
