"""What Slurm does to the processes that it starts, by `scontrol show config`."""

from collections.abc import Mapping

from tuiplan.runner.env.inherited import LIMITS


def propagated(config: Mapping[str, str]) -> tuple[str, ...]:
    """Name the limits that a job takes from the submitting shell, where they may be tight."""

    def named(setting: str) -> set[str]:
        words = set(config.get(setting, "").lower().replace("rlimit_", "").split(","))
        return set(LIMITS) if "all" in words else words & {*LIMITS, "none"}

    if withheld := named("PropagateResourceLimitsExcept"):
        return tuple(name for name in LIMITS if name not in withheld)
    return tuple(name for name in LIMITS if name in named("PropagateResourceLimits"))


def are_bound(config: Mapping[str, str]) -> bool:
    return config.get("TaskPlugin") not in ("task/none", "(null)")
