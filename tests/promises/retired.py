"""Internals of earlier releases that are gone on purpose, and why.

Each key is a reason. Its value lists whole modules (`tuiplan.daemon.feeding`) and single names
(`tuiplan.store.work.reshape`), as the failing test prints them. A name that has only moved belongs
in `tuiplan/moved.py` instead, and nothing of a module that the manual documents may be here.
"""

RETIRED: dict[str, list[str]] = {
    "A timeline is read in parts, with each attempt's cores, by store.timelines": [
        "tuiplan.store.tasks.core_seconds",
        "tuiplan.store.tasks.timeline",
    ],
    "A line in doubt is shown to be confirmed, so it is data and no longer an error": [
        "tuiplan.schedulers.slurm.resubmit.Unrecoverable",
        "tuiplan.schedulers.slurm.resubmit.command_line",
    ],
    "PBS's rules and Grid Engine's quotas become limits with a scope, and no longer one number": [
        "tuiplan.schedulers.pbs.limits.user_limit",
        "tuiplan.schedulers.sge.limits.slot_quotas",
    ],
    "With no estimates, work goes wide at once and no lone job scouts": [
        "tuiplan.planning.expectations.SCOUT_TASKS_PER_WORKER",
        "tuiplan.planning.expectations.SCOUT_WALLTIME",
    ],
    "Tasks reach jobs through pools, so no job is fed, reshaped or handed its tasks": [
        "tuiplan.daemon.feeding",
        "tuiplan.daemon.replanning.replan_if_due",
        "tuiplan.daemon.replanning.reshape",
        "tuiplan.store.jobs.planned_tasks",
        "tuiplan.store.jobs.waits_for_own_reason",
        "tuiplan.store.work.entries",
        "tuiplan.store.work.hand_over",
        "tuiplan.store.work.loads_by_node",
        "tuiplan.store.work.note_pilot",
        "tuiplan.store.work.note_returned",
        "tuiplan.store.work.one_by_one",
        "tuiplan.store.work.save_plan",
        "tuiplan.store.work.states_in",
        "tuiplan.store.work.unpin",
        "tuiplan.store.journals.close",
        "tuiplan.store.journals.end_attempts",
        "tuiplan.store.journals.shares",
        "tuiplan.store.changes.outbox",
        "tuiplan.store.changes.sent",
        "tuiplan.store.dependencies.any_blocked_gate",
        "tuiplan.store.outcomes.Setback",
        "tuiplan.schedulers.simulated.runners.Append",
    ],
    "The tick decides by typed settings and pure rules, with other arguments": [
        "tuiplan.daemon.polling.is_due",
        "tuiplan.daemon.polling.is_fresh",
        "tuiplan.daemon.polling.state",
        "tuiplan.daemon.restraint.judge_failures",
        "tuiplan.store.outcomes.failing_since",
        "tuiplan.store.outcomes.forgive_host",
    ],
}
