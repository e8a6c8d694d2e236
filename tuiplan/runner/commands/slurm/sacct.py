"""`sacct --jobs` for tuiplan's ids."""

import os
from collections.abc import Iterator

from tuiplan.getopt.scanner import Grammar, by_name, names, pairs, scan, words_of
from tuiplan.runner.commands import fields, tables
from tuiplan.runner.commands.context import CallingTask
from tuiplan.runner.commands.job_facts import JobFacts

_GRAMMAR = Grammar(
    valued=names(
        """accounts associations clusters constraints delimiter endtime file flags format gid jobs
        name ncpus nnodes nodelist partition qos reason starttime state timelimit-max timelimit-min
        units user wckeys"""
    ),
    flags=names(
        """allclusters allocations allusers array batch-script brief completion duplicates long
        noconvert noheader parsable parsable2 truncate verbose"""
    ),
    optional=names("json yaml"),
    short=pairs(
        """a=allusers A=accounts b=brief B=batch-script c=completion C=constraints D=duplicates
        E=endtime f=file F=flags g=gid i=nnodes I=ncpus j=jobs k=timelimit-min K=timelimit-max
        l=long L=allclusters M=clusters n=noheader N=nodelist o=format p=parsable P=parsable2 q=qos
        r=partition R=reason s=state S=starttime T=truncate u=user v=verbose W=wckeys
        x=associations X=allocations"""
    ),
    aliases=pairs("fields=format group=gid uid=user"),
)
_USUAL, _BRIEF = "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode", "JobID,State,ExitCode"
_TITLES = """Account AllocCPUS AllocNodes AllocTRES Cluster CPUTime DerivedExitCode Elapsed
ElapsedRaw End ExitCode JobID JobIDRaw JobName MaxRSS NCPUS NNodes NodeList NTasks Partition QOS
Reason ReqCPUS ReqMem ReqNodes ReqTRES Restarts Start State Submit Timelimit UID User WorkDir"""


def _rows(facts: JobFacts, *, with_steps: bool) -> Iterator[dict[str, str]]:
    row = fields.of(facts, padded=True)
    yield row
    if with_steps and "started" in facts:
        ids = {name: f"{row[name]}.batch" for name in ("jobid", "jobidraw")}
        yield row | ids | {"jobname": "batch", "partition": "", "timelimit": "", "user": ""}


def main(caller: CallingTask, words: list[str]) -> None:
    options, _ = scan(words, _GRAMMAR)
    given = by_name(options)
    ids = ",".join(option.value or "" for option in options if option.name == "jobs").split(",")
    tasks, others = caller.look_up(ids)
    if not tasks:
        caller.become_real(words)
    if refused := given.keys() & {"json", "yaml"}:
        caller.fail(f"--{refused.pop()} cannot be answered for a task of tuiplan's")
    if "state" in given:
        tasks = [facts for facts in tasks if fields.has_state(facts, given["state"])]
    rows = [row for facts in tasks for row in _rows(facts, with_steps="allocations" not in given)]
    if all(word.endswith(".batch") for word in ids):
        rows = [row for row in rows if row["jobid"].endswith(".batch")]
    usual = _BRIEF if "brief" in given else os.environ.get("SACCT_FORMAT", _USUAL)
    tables.print_table(given, usual, _TITLES.split(), rows)
    if others:
        caller.become_real([*words_of(options, {"jobs"}), "-n", f"--jobs={','.join(others)}"])
