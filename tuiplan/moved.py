"""Modules of earlier releases that have moved, and the import hook that keeps their names working.

Our own code imports from the new places: mypy does not see this table.
"""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType


class Moved:
    """Where the names of an old module are now. All paths are relative to `tuiplan`.

    A name is looked for in each of `homes` in turn, unless `renamed` gives its whole new path:
    `Moved("store.states", "rules.tasks", settle="rules.jobs.conclude")`.
    """

    def __init__(self, *homes: str, **renamed: str) -> None:
        self.homes = homes
        self.renamed = renamed


# A module that is still there, and has only lost some of its names, is listed in the same way.
MOVED = {
    "actions.machines": Moved("rules.refusals", hosts_to_avoid="store.hosts.to_avoid"),
    "tui.overview": Moved("tui.progress"),
    "daemon.driving": Moved("daemon.service.driving"),
    "daemon.installing": Moved("daemon.service.installing"),
    "daemon.ticker": Moved("daemon.service.ticker"),
    "daemon.following": Moved(
        "daemon.steps.read", "daemon.steps.settle", "daemon.steps.withdraw", "rules.timing"
    ),
    "daemon.green": Moved("daemon.steps.hold"),
    "daemon.learning": Moved("daemon.steps.learn"),
    "daemon.outbox": Moved("daemon.steps.send", "daemon.steps.withdraw"),
    "daemon.polling": Moved("daemon.steps.poll"),
    "daemon.replanning": Moved("daemon.steps.provision"),
    "daemon.restraint": Moved("daemon.steps.brake"),
    "daemon.room": Moved("rules.admission"),
    "daemon.submitting": Moved("daemon.steps.submit"),
    "runner.bundle": Moved("runner.zipapp"),
    "runner.environment": Moved("resources.gpus"),
    "runner.shell": Moved("runner.activation"),
    "runner.jobdir": Moved("protocol.jobdir", "protocol.files"),
    "schedulers.pbs.limits": Moved("schedulers.pbs.site"),
    "schedulers.sge.jobs": Moved("schedulers.sge.accounting"),
    "schedulers.sge.limits": Moved("schedulers.sge.listings", "schedulers.sge.hosts"),
    "schedulers.slurm.limits": Moved("schedulers.slurm.listings", "schedulers.slurm.site"),
    "model.machine": Moved("model.limits"),
    "cli.control": Moved("cli.listings"),
    "store.access": Moved("home.access"),
    "store.adding": Moved("store.placing"),
    "store.changes": Moved(post_for_scheduler="store.outbox.post"),
    "store.dependencies": Moved(
        update_gates="store.gates.judge_all", reopen_gates="store.gates.reopen"
    ),
    "store.exports": Moved(VERSION="model.versions.LATEST"),
    "store.home": Moved("home.paths"),
    "store.inbox": Moved("home.inbox", VERSION="model.versions.LATEST"),
    "store.journals": Moved("home.journals", "store.attempts"),
    "store.outcomes": Moved("rules.attempts", "store.evidence", Verdict="rules.brakes.Verdict"),
    "store.ownership": Moved("home.ownership"),
    "store.recovery": Moved("home.recovery"),
    "store.tasks": Moved("store.selecting", Filter="model.selection.Selection"),
    "store.work": Moved(
        "store.holds",
        block="store.plans.block",
        drop_plan="store.plans.drop",
        has_live_tasks="store.custody.holds_live_tasks",
        release="store.custody.let_go_of_job",
        shape_fields="store.jobs.shape_fields",
    ),
    "views.plans": Moved(situation="store.work.situation"),
}


def _forward(module: ModuleType, moved: Moved) -> None:
    """Have a module look in the new places for each name that it lacks."""

    def homes() -> list[ModuleType]:
        return [import_module(f"tuiplan.{home}") for home in moved.homes]

    def find(name: str) -> object:
        if name == "__all__":  # for `import *`
            names = [each for place in (module, *homes()) for each in vars(place)]
            return [each for each in (*names, *moved.renamed) if not each.startswith("_")]
        if name in moved.renamed:
            home, _, new_name = moved.renamed[name].rpartition(".")
            return getattr(import_module(f"tuiplan.{home}"), new_name)
        if not name.startswith("__"):  # the import system asks every module for `__path__`
            for place in homes():
                if name in vars(place):
                    return getattr(place, name)
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

    vars(module)["__getattr__"] = find


class _Loader(SourceFileLoader):
    """Runs the module's own file, if it still has one, and then forwards the other names."""

    def exec_module(self, module: ModuleType) -> None:
        if self.path:
            super().exec_module(module)
        _forward(module, MOVED[self.name.removeprefix("tuiplan.")])


class Finder:
    """For `sys.meta_path`. Any other import costs it one look in the table."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package, _, old = name.partition(".")
        if package != "tuiplan" or old not in MOVED:
            return None
        spec = PathFinder.find_spec(name, path) or ModuleSpec(name, None)
        spec.loader = _Loader(name, spec.origin or "")
        return spec


def install() -> None:
    sys.meta_path.insert(0, Finder())
