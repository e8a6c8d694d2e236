"""Internals of earlier releases that are gone on purpose, and why.

Each key is a reason. Its value lists whole modules (`tuiplan.daemon.feeding`) and single names
(`tuiplan.store.work.reshape`), as the failing test prints them. A name that has only moved belongs
in `tuiplan/moved.py` instead, and nothing of a module that the manual documents may be here.
"""

RETIRED: dict[str, list[str]] = {
    "With no estimates, work goes wide at once and no lone job scouts": [
        "tuiplan.planning.expectations.SCOUT_TASKS_PER_WORKER",
        "tuiplan.planning.expectations.SCOUT_WALLTIME",
    ],
}
