"""Slurm sites in recorded output, changed as a test needs."""

from tests.support import ROOT
from tuiplan.actions.machines import undetected
from tuiplan.inputs.machine.machine_file import parse_machine_file
from tuiplan.model.plan import Work
from tuiplan.model.task import Needs
from tuiplan.planning.planner import plan
from tuiplan.schedulers.protocol import JobRequest
from tuiplan.schedulers.slurm.backend import Slurm
from tuiplan.schedulers.slurm.site import listings
from tuiplan.schedulers.slurm.site.queues import machine_of

CAPTURES = ROOT / "tests/captures/slurm-22.05"
PLAIN = "CPUTot=8 Sockets=1 CoresPerSocket=8 ThreadsPerCore=1 RealMemory=16384"
THREADED = "CPUTot=256 Sockets=2 CoresPerSocket=64 ThreadsPerCore=2 RealMemory=229376"


def row(**columns):
    return listings.manager_rows("|".join(columns.values()), tuple(columns))[0]


def site(*, nodes=(PLAIN,) * 4, partition=None, config=None, user=None, qos=None, **above):
    """The lab, where the user's account is physics, under science. `above` has their limits."""
    text = (CAPTURES / "scontrol-partition-oneline.out").read_text()
    debug, regular = listings.key_values(text)
    parents = {"physics": "science", "science": "root", "root": ""}
    return listings.SlurmSite(
        config=listings.config_values((CAPTURES / "scontrol-config.out").read_text())
        | (config or {}),
        partitions=[debug, regular | (partition or {})],
        nodes=listings.key_values("\n".join(f"{it} Partitions=debug,regular" for it in nodes)),
        qos=[
            row(name=name, **limits)
            for name, limits in ({"normal": {}, "debug": {}, "regular": {}} | (qos or {})).items()
        ],
        associations=[row(**{"account": "physics", "qos": "normal"} | (user or {}))],
        accounts={
            name: row(id=name, account=name, parentname=parent, **above.get(name, {}))
            for name, parent in parents.items()
        },
    )


def machine(found, file=""):
    stated = parse_machine_file(file, "machine.toml")
    return stated.resolve(machine_of(found, undetected(stated, "slurm")))


def planned(on, count=64, seconds=60, **needs):
    needs = Needs(objective="time", **needs)
    return plan(Work(list(range(1, count + 1)), [seconds] * count, [0] * count, {0: needs}), on)


def options(on, count=1, avoid=(), **needs):
    """Of the first job's script."""
    made = planned(on, count, **needs)
    assert not made.blocked
    request = JobRequest(name="j", shape=made.jobs[0].shape, directory=ROOT, runner=(), avoid=avoid)
    lines = Slurm(on).script(request).splitlines()
    return [line.removeprefix("#SBATCH ") for line in lines if line.startswith("#SBATCH")]
