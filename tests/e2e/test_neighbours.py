"""Scratch and descendants are a task's own on every scheduler, and with none."""

from pathlib import Path

from tests.labs.sites import on

TASK = """\
echo $1 > $TMPDIR/part
(setsid sh -c "echo \\$\\$ > daemon-$1; exec sleep 300" &> /dev/null &)
touch up-$1
until [ $(ls up-* | wc -l) = 2 -a -s daemon-$1 ]; do sleep 0.2; done
echo $(cat $TMPDIR/part) $TMPDIR > out-$1
"""


@on("slurm", "sge", "local")
def test_tasks_side_by_side_have_their_own_scratch_and_leave_nothing(site):
    user = site.user
    site.init("submit_limit = 1" if site.scheduler != "local" else "node.cores = 2")
    user.write("task.sh", TASK)
    user.write("tasks.sh", "bash task.sh 1\nbash task.sh 2\n")
    user.tuiplan("run", "tasks.sh", "--time", "2m", "--timeout", "2m")
    assert len(user.our_jobs()) == 1
    for number in "12":
        read_back, scratch = user.lines(f"out-{number}")[0].split()
        assert read_back == number
        assert not Path(scratch).exists()
        assert not Path("/proc", user.lines(f"daemon-{number}")[0]).exists()
