"""`sstat` for a task's own id: what its processes on this host use now."""

import os

from tuiplan.runner.commands import fields, tables
from tuiplan.runner.commands.context import Context
from tuiplan.runner.commands.options import Grammar, letters, names, scan
from tuiplan.runner.node import marks, memory

_GRAMMAR = Grammar(
    valued=names("fields format jobs"),
    flags=names("allsteps noconvert noheader parsable parsable2"),
    short=tables.SHORT_OPTIONS | letters("a=allsteps"),
)
_TITLES = ("JobID", "MaxRSS", "MaxRSSNode", "AveRSS", "AveCPU", "MinCPU", "NTasks", "Nodelist")


def main(context: Context, words: list[str]) -> None:
    options, _ = scan(words, _GRAMMAR)
    given = {option.name: option.value for option in options}
    ids = given.get("jobs", "").split(",")
    if not (context.own and any(map(context.is_own, ids))):
        context.become_real(words)
    if not all(map(context.is_own, ids)):
        context.fail("ask about a task of tuiplan's and about other jobs in separate calls")
    members = marks.kin_of(os.getpid())
    members.pop(os.getpid(), None)
    row = fields.of(context.own, padded=True)
    cpu = fields.duration(sum(process.cpu for process in members.values()), padded=True)
    used = f"{memory.used_mb(members) * 1024:.0f}K"
    row |= {"jobid": f"{row['jobid']}.batch", "ntasks": "1", "maxrssnode": row["batchhost"]}
    row |= {"maxrss": used, "averss": used, "avecpu": cpu, "mincpu": cpu}
    tables.print_table(given, ",".join(_TITLES), _TITLES, [row])
