"""`tuiplan simulate`."""

import contextlib
import csv
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click

from tuiplan.cli.common import (
    DURATION,
    FILE,
    home_option,
    json_option,
    print_json,
    say,
    warn,
)
from tuiplan.cli.options import names
from tuiplan.cli.printing.tables import print_table
from tuiplan.cli.usage.commands import command
from tuiplan.inputs.past import traces
from tuiplan.inputs.past.traces import Trace
from tuiplan.model.errors import InputError
from tuiplan.model.text import bars, plural, spreadsheet_cell
from tuiplan.model.units import format_duration, format_number
from tuiplan.simulation import replay, schedules
from tuiplan.simulation.cluster import Cluster
from tuiplan.simulation.failures import Failures, weibull_times
from tuiplan.simulation.job import SimJob
from tuiplan.simulation.machines import FlatMachine, Partitions
from tuiplan.simulation.policies import NAMES

_POSITIVE = click.FloatRange(1e-6, 1e12)
_CHANCE = click.FloatRange(0, 1)
_OUT = click.Path(dir_okay=False, path_type=Path)
_PLOT_WIDTH = 64
_PLOT_TITLE = "nodes in use, from the first submission to the last end"
_WORTH_A_BAR = 10_000  # jobs


@command()
@click.argument("trace_file", metavar="TRACE", type=FILE)
@click.option(
    "--policy",
    "policies",
    multiple=True,
    metavar="NAME",
    shell_complete=names.any_of(NAMES),
    help=f"The scheduling policy: {', '.join(NAMES)}, or FILE.py. Repeat the option to compare "
    "several. Default: easy.",
)
@click.option(
    "--nodes",
    type=click.IntRange(1, traces.MAX_NODES),
    metavar="N",
    help="The number of nodes. By default it is taken from the trace.",
)
@click.option(
    "--partitions",
    metavar="FILE",
    shell_complete=names.files,
    help="A file that describes nested partitions, or `example` for the one that tuiplan has.",
)
@click.option(
    "--arrivals",
    type=_POSITIVE,
    default=1.0,
    metavar="FACTOR",
    help="Multiply the time between submissions by FACTOR.",
)
@click.option(
    "--ideal-walltime",
    is_flag=True,
    help="Move each job's time limit halfway to its real run time.",
)
@click.option(
    "--queue-priority",
    "priorities",
    multiple=True,
    type=(str, float),
    metavar="QUEUE N",
    help="Give a queue the priority N, for the policies that score jobs.",
)
@click.option(
    "--failures",
    "failure_file",
    type=FILE,
    help="Read failures from a file with lines of NODE_OR_PARTITION;TIME;TIME...",
)
@click.option(
    "--weibull",
    nargs=2,
    type=(_POSITIVE, click.FloatRange(0.05, 100)),
    metavar="SCALE SHAPE",
    help="Make nodes fail at random, by a Weibull distribution. Qsim uses 2000000 0.9.",
)
@click.option(
    "--repair",
    type=DURATION,
    default="20m",
    show_default=True,
    help="How long a failed node or partition stays down.",
)
@click.option(
    "--checkpoint",
    type=DURATION,
    help="Jobs save their work at this interval. With 0, none is lost.",
)
@click.option("--fault-aware", is_flag=True, help="Place jobs away from predicted failures.")
@click.option(
    "--sensitivity",
    type=_CHANCE,
    metavar="FRACTION",
    default=0.7,
    show_default=True,
    help="The chance that a failure is predicted.",
)
@click.option(
    "--specificity",
    type=_CHANCE,
    metavar="FRACTION",
    default=0.9,
    show_default=True,
    help="The chance that a healthy node is predicted to stay healthy.",
)
@click.option("--seed", type=int, default=0, help="The seed for all random choices.")
@click.option("--schedule", type=_OUT, help="Write the schedule as CSV.")
@click.option("--log", type=_OUT, help="Write the schedule as a PBS-style log.")
@click.option(
    "--explain",
    is_flag=True,
    help="Say on standard error why each job started, drained or was backfilled.",
)
@click.option("--tasks", type=FILE, help="Have tuiplan run these tasks among the trace's jobs.")
@click.option(
    "--at",
    type=click.FloatRange(0, 1e11),
    metavar="SECONDS",
    help="When the tasks are added, in the trace's seconds.",
)
@click.option(
    "--machine",
    metavar="NAME|FILE",
    shell_complete=names.machines,
    help="The machine file, for --tasks.",
)
@home_option
@json_option
def simulate(trace_file: Path, policies: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Replay a site's log, in SWF or PBS accounting format, under other policies.

    \b
    Examples:
      tuiplan simulate site.swf --policy fcfs --policy easy --policy wfp
      tuiplan simulate site.swf --tasks tasks.csv --at 864000 --machine site.toml
    """
    named = [name for word in policies for name in word.split(",")] or ["easy"]
    chosen = [(name, traces.read_policy(name)) for name in named]
    if len(named) > 1 and (options["schedule"] or options["log"]):
        raise InputError("--schedule and --log record only one policy's run: give one policy")
    if bool(options["tasks"]) != bool(options["machine"]) or (
        options["tasks"] and options["partitions"]
    ):
        raise InputError("--tasks and --machine go together, and cannot take --partitions")
    trace = traces.read_trace(trace_file)
    campaign = None
    if options["tasks"]:
        from tuiplan.demo.campaign import among_trace

        campaign, options["nodes"] = among_trace(
            trace, options["tasks"], options["machine"], options["at"], options["nodes"]
        )
    _fit_jobs(trace, _machine(trace, options), dict(options["priorities"]))
    results, plots = [], []
    for name, policy in chosen:
        machine = _machine(trace, options)
        jobs = replay.unrun_copies(
            trace.jobs, arrivals=options["arrivals"], ideal_walltime=options["ideal_walltime"]
        )
        failures = _failures(trace, jobs, machine, options)
        result: dict[str, Any] = {"policy": name, "nodes": machine.nodes}
        if campaign:
            cluster, result["campaign"] = campaign(jobs, policy, failures)
        else:
            cluster = Cluster(machine, policy, jobs, failures)
        cluster.explain = warn if options["explain"] else None
        with _bar(name, len(jobs), shown=not options["explain"]) as progress:
            results.append(result | replay.run_through(cluster, jobs, progress)._asdict())
        if not as_json:
            use = replay.use_over_time(jobs, machine.nodes, _PLOT_WIDTH)
            plots.append(bars(use, _PLOT_WIDTH, top=1))
        _write_schedule(trace, jobs, options)
    if as_json:
        counts = {
            "skipped": sum(trace.skipped.values()),
            "skipped_because": trace.skipped,
            "mended": trace.mended,
        }
        print_json(results[0] | counts | {"policies": results})
    else:
        _show(trace, results, plots)


def _machine(trace: Trace, options: dict[str, Any]) -> FlatMachine | Partitions:
    if name := options["partitions"]:
        example = Path(__file__).parent.parent / "machines" / "partitions" / "example.toml"
        return traces.read_partitions(example if name == "example" else Path(name))
    nodes = options["nodes"] or trace.nodes
    if not nodes:
        nodes = max(job.nodes for job in trace.jobs)
        warn(
            "Note: the trace does not give the machine's size, so that of its largest job is "
            f"used: {nodes}. Use --nodes to set another."
        )
        options["nodes"] = nodes
    if nodes > traces.MAX_NODES:
        raise InputError(f"a machine of {nodes:,} nodes is above the limit of {traces.MAX_NODES:,}")
    return FlatMachine(nodes)


def _fit_jobs(
    trace: Trace, machine: FlatMachine | Partitions, priorities: dict[str, float]
) -> None:
    for job in trace.jobs:
        job.priority = priorities.get(job.queue, 0)
        if job.nodes > machine.largest:
            job.nodes = machine.largest
            trace.mended["larger than the machine, so it takes all of it"] += 1


def _failures(
    trace: Trace, jobs: list[SimJob], machine: FlatMachine | Partitions, options: dict[str, Any]
) -> Failures | None:
    if options["failure_file"]:
        units = {name: [unit] for unit, name in enumerate(machine.unit_names)}
        if isinstance(machine, Partitions):
            units |= {name: sorted(members) for name, members in machine.units.items()}
        times = traces.read_failures(options["failure_file"], units, trace.epoch)
    elif options["weibull"]:
        scale, shape = options["weibull"]
        first, last = jobs[0].submit, jobs[-1].submit
        times = weibull_times(len(machine.unit_names), first, last, scale, shape, options["seed"])
    elif options["fault_aware"] or options["checkpoint"] is not None:
        raise InputError("--fault-aware and --checkpoint need --failures or --weibull")
    else:
        return None
    prediction = (
        (options["sensitivity"], options["specificity"]) if options["fault_aware"] else None
    )
    return Failures(times, options["repair"], options["checkpoint"], prediction, options["seed"])


@contextlib.contextmanager
def _bar(label: str, total: int, *, shown: bool) -> Iterator[Callable[[int], None] | None]:
    if not (shown and total > _WORTH_A_BAR and sys.stderr.isatty()):
        yield None
        return
    with click.progressbar(length=total, label=label, file=sys.stderr) as bar:
        yield lambda done: bar.update(done - bar.pos)
        bar.update(total - bar.pos)


def _write_schedule(trace: Trace, jobs: list[SimJob], options: dict[str, Any]) -> None:
    if path := options["schedule"]:
        with path.open("w", newline="") as file:
            rows = ([*map(spreadsheet_cell, row)] for row in schedules.rows(jobs))
            csv.writer(file, lineterminator="\n").writerows([schedules.COLUMNS, *rows])
    if path := options["log"]:
        path.write_text("".join(schedules.log_lines(jobs, trace.epoch, options["repair"])))


def _show(trace: Trace, results: list[dict[str, Any]], plots: list[str]) -> None:
    say(
        f"{plural(results[0]['jobs'], 'job')} on {plural(results[0]['nodes'], 'node')}; "
        f"{plural(sum(trace.skipped.values()), 'record')} skipped."
    )
    for verb, reasons in (("Skipped", trace.skipped), ("Corrected", trace.mended)):
        for reason, count in reasons.most_common():
            say(f"  {verb} {plural(count, 'record')} with this fault: {reason}")
    say()
    print_table(
        ["policy", "mean wait", "bounded slowdown", "utilisation", "failures", "node-hours lost"],
        (
            [
                result["policy"],
                format_duration(result["mean_wait_s"]),
                format_number(result["mean_bounded_slowdown"]),
                f"{result['utilisation']:.1%}",
                result["failures"],
                format_number(result["lost_node_hours"]),
            ]
            for result in results
        ),
    )
    say()
    print_table(
        ["policy", _PLOT_TITLE],
        ([result["policy"], plot] for result, plot in zip(results, plots, strict=True)),
        shorten=[_PLOT_TITLE],
    )
    for result in results:
        if campaign := result.get("campaign"):
            minutes = campaign["minutes"]
            took = "did not end" if minutes is None else f"took {format_duration(minutes * 60)}"
            say(
                f"\nUnder {result['policy']}, {campaign['done']:,} of "
                f"{plural(campaign['tasks'], 'task')} were done. They {took}, "
                f"{plural(campaign['jobs'], 'job')} and "
                f"{format_number(campaign['node_hours'])} node-hours."
            )
