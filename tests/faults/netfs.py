"""Runners on four clients of a network file system draw from one pool, while some are killed.

`python -m tests.faults.netfs nfs3 moosefs` starts each kind of lab in turn, and needs root.
"""

import collections
import json
import random
import subprocess
import sys
import tempfile
import time

from tests.labs.netfs import CLIENTS, SCRIPT, clients_of
from tests.support import until

TASKS, KILLS = 600, 8
MACHINE = """
use_queues = ["everywhere"]
poll = "3s"
grace = "10s"
[queues.everywhere]
max_nodes = 2
[planning]
objective = "time"
"""
# Each run leaves a file that says when it began, since NFS loses lines that several hosts append.
TASK = "touch ran/{n}-$EPOCHREALTIME; sleep 1"


def runs(client):
    """When each task began, by its number."""
    began = collections.defaultdict(list)
    for name in client.shell("touch ran; ls ran").stdout.split():
        number, at = name.split("-")
        began[int(number)].append(float(at))
    return began


def journals(client):
    """The records of each runner, but for a line that its death cut short."""
    text = client.shell("touch home/jobs/*; grep -a '}$' -H home/jobs/*/journal-*").stdout
    found = collections.defaultdict(list)
    for line in text.splitlines():
        path, _, record = line.partition(":")
        found[path].append(json.loads(record))
    return list(found.values())


def kill_a_runner(client, rng):
    """Each task of the lab is a `sleep` under a shell under its runner, or replaces that shell."""
    listing = client.shell("ps -u labuser -o pid=,ppid=,comm=").stdout
    rows = (line.split(maxsplit=2) for line in listing.splitlines())
    processes = {pid: (parent, name) for pid, parent, name in rows}
    runners = set()
    for pid, (_, name) in processes.items():
        if name == "sleep":
            while pid in processes and not processes[pid][1].startswith("python"):
                pid = processes[pid][0]
            runners |= {pid} & processes.keys()
    if not runners:
        return False
    return not client.sh("kill", "-KILL", rng.choice(sorted(runners)), status=None).returncode


def run_campaign(first, second, rng):
    first.init(MACHINE)
    first.sh("mkdir", "ran")
    each = ("--each", f"n=1..{TASKS}", "--template", TASK)
    first.tuiplan("add", *each, "--group", "parts", "--time", "30s")
    second.tuiplan("add", "--after", "parts", "--", TASK.format(n=TASKS + 1))
    first.daemon("start")
    for kill in range(1, KILLS + 1):
        due = kill * TASKS // (KILLS + 2)
        until(lambda due=due: len(runs(second)) >= due and kill_a_runner(second, rng), timeout=300)
        if kill == KILLS // 2:
            second.daemon("start", "--take-over")
    first.tuiplan("wait", timeout=900)


def check(client):
    began, runners = runs(client), journals(client)
    finished = collections.defaultdict(list)
    drawn_by = collections.defaultdict(set)
    for hello, *records in runners:
        for record in records:
            if record.get("outcome") == "done":
                finished[record["task"]].append(record["t"])
            if record["e"] == "claim":
                drawn_by[record["bundle"].partition("/")[0]].add(hello["host"])
    for task in range(1, TASKS + 2):
        assert began[task], f"task {task} never ran"
        assert len(finished[task]) == 1, f"task {task} finished {len(finished[task])} times"
        assert max(began[task]) <= finished[task][0], f"task {task} ran again after it had finished"
    parts_done = max(finished[task][0] for task in range(1, TASKS + 1))
    assert min(began[TASKS + 1]) >= parts_done, "the last task began before the others were done"
    assert client.counts() == {"done": TASKS + 1}
    assert set(CLIENTS) in drawn_by.values(), "the four clients never competed for one shelf"
    killed = sum(records[-1]["e"] != "bye" for records in runners)
    assert killed >= KILLS, f"only {killed} runners died"
    again = sum(map(len, began.values())) - len(began)
    return f"{len(runners)} runners, {killed} killed, {again} runs cut off and repeated"


def sweep(kind):
    with tempfile.TemporaryDirectory(prefix="netfs-") as scratch:
        lab = f"{scratch}/lab"
        subprocess.run(["chmod", "755", scratch], check=True)
        subprocess.run([SCRIPT, "up", lab, kind], check=True)
        clients, began = clients_of(lab), time.monotonic()
        try:
            run_campaign(clients["login1"], clients["login2"], random.Random(kind))
            outcome = check(clients["login2"])
        except BaseException:
            print(clients["login2"].shell("cat home/logs/*; tuiplan status", status=None).stdout)
            raise
        finally:
            subprocess.run([SCRIPT, "down", lab], check=True)
    took = time.monotonic() - began
    print(f"{kind}: {TASKS + 1} tasks each finished once in {took:.0f} s; {outcome}", flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or ("nfs3", "nfs4", "moosefs"):
        sweep(name)
