"""The task that is over its memory booking pays for it, and no other."""

import os
import sys
from pathlib import Path

import pytest

from tests.runner.running import Run
from tests.support import until, until_exists

POOLS = """
import multiprocessing, sys, time
shared = b"x" * (100 << 20)
until = time.monotonic() + float(sys.argv[1])
while time.monotonic() < until:
    with multiprocessing.get_context("fork").Pool(8) as pool:
        pool.map(time.sleep, [0.05] * 8)
"""


def taking(mb, then="pass"):
    return f"{sys.executable} -S -c 'import os, time; a = b\"x\" * ({mb} << 20); {then}'"


def holding(mb):
    """It says that it is up, and keeps its memory until the file `go` is there."""
    wait = 'list(iter(lambda: time.sleep(0.05) or os.path.exists("go"), True))'
    return taking(mb, f'open("up", "w"); {wait}')


def booked(mb, command):
    return {"command": command, "booking": {"mem": mb}}


@pytest.mark.parametrize("seconds", [2.5, pytest.param(6, marks=pytest.mark.sweep)])
def test_shared_pages_count_once_though_the_helpers_come_and_go(tmp_path, seconds):
    (tmp_path / "pools.py").write_text(POOLS)
    task = booked(200, f"{sys.executable} pools.py {seconds}")
    (end,) = Run(tmp_path, [task], header={"memory_limit": 200}).ends()
    assert end["outcome"] == "done"
    assert 100 < end["rss"] < 200


def test_memory_is_seen_in_a_process_that_has_left_its_group(tmp_path):
    task = booked(50, f"timeout 60 {taking(150, 'time.sleep(60)')}; true")
    (end,) = Run(tmp_path, [task], header={"memory_limit": 100}).ends()
    assert end["outcome"] == "memory"


@pytest.fixture
def limited():
    """Returns the words that start a program in a memory cgroup of so many MB."""
    lines = Path("/proc/self/cgroup").read_text().splitlines() if sys.platform == "linux" else []
    own = [line.split(":")[2] for line in lines if line.split(":")[1] == "memory"]
    group = Path(f"/sys/fs/cgroup/memory{''.join(own)}/tuiplan-test-{os.getpid()}")
    if not (own and os.access(group.parent, os.W_OK)):
        pytest.skip("it needs root and cgroup v1, to limit memory")
    group.mkdir()

    def prefix(mb):
        (group / "memory.limit_in_bytes").write_text(str(mb << 20))
        (group / "memory.swappiness").write_text("0")
        return ["sh", "-c", f'echo $$ > {group}/cgroup.procs && exec "$@"', "sh"]

    yield prefix
    until(lambda: not (group / "cgroup.procs").read_text())
    group.rmdir()


@pytest.mark.parametrize("rest", ["", "; sleep 60"])
def test_a_kill_by_the_kernel_counts_though_a_pipe_hides_it(tmp_path, limited, rest):
    """The runner is not told of the limit, so the kernel comes first."""
    task = booked(100, f"{taking(400)} | cat > out{rest}")
    (end,) = Run(tmp_path, [task], prefix=limited(150)).ends()
    assert end["outcome"] == "memory"


@pytest.mark.sweep
def test_the_kernel_takes_the_task_that_is_over_its_booking_and_not_the_largest(tmp_path, limited):
    """The runner is told of more room than there is, so the kernel comes first."""
    tasks = [
        booked(400, holding(330)),
        booked(50, f"{until_exists('up')}; {taking(300)}"),
        {**booked(1, "touch go"), "seconds": 0},
    ]
    run = Run(tmp_path, tasks, header={"memory_limit": 700}, prefix=limited(500), cores=2)
    assert [end["outcome"] for end in run.ends()] == ["done", "memory", "done"]


@pytest.mark.sweep
def test_a_neighbour_that_the_kernel_takes_all_the_same_is_not_blamed(tmp_path, limited):
    tasks = [
        booked(400, holding(330)),
        booked(50, f"{until_exists('up')}; {taking(250, 'time.sleep(2)')}"),
    ]
    ends = Run(tmp_path, tasks, prefix=limited(500), cores=2).ends()
    assert ends[0]["outcome"] == "interrupted"
    assert "because of task 2" in ends[0]["reason"]


@pytest.mark.parametrize("setup", [{}, {"stderr": "errors"}])
def test_a_task_that_says_it_was_refused_memory_is_not_retried_with_as_little(tmp_path, setup):
    commands = ["echo MemoryError >&2; false", "echo CUDA error: out of memory >&2; false"]
    tasks = [{"command": command, "booking": {"mem": 100}, "retries": 1} for command in commands]
    tasks[0]["setup"] = setup
    run = Run(tmp_path, tasks)
    run.ends()
    ends = sorted((end["task"], end.get("mem", 0)) for end in run.records("end"))
    assert ends == [(1, 100), (2, 0), (2, 0)]
