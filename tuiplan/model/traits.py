"""What differs between schedulers. Code asks a trait, and never a scheduler's name."""

from msgspec import Struct


class Traits(Struct, frozen=True, omit_defaults=True, kw_only=True):
    starts_at_once: bool = False  # there is no queue: a job is a process on this host
    avoids_hosts: bool = False  # a job can be kept off named hosts
    suspension_stops_clock: bool = False  # time spent suspended is not taken off the walltime


TRAITS = {
    "slurm": Traits(avoids_hosts=True, suspension_stops_clock=True),
    "pbs": Traits(suspension_stops_clock=True),
    "torque": Traits(suspension_stops_clock=True),
    "sge": Traits(avoids_hosts=True),
    "local": Traits(starts_at_once=True),
    "simulated": Traits(avoids_hosts=True),
}
