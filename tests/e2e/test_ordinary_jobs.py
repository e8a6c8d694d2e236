"""The user's ordinary jobs on a real Slurm: their files, and submitting them again."""

import pytest

from tests.support import BIN, until

pytestmark = [pytest.mark.lab, pytest.mark.every_slurm]


@pytest.fixture
def user(labuser):
    labuser.init('scheduler = "slurm"\npoll = "2s"')
    labuser.daemon("start")
    return labuser


def sbatch(user, *words, **options):
    return user.sh("sbatch", "--parsable", "--mem=100M", *words, **options).stdout.strip()


def ended(user, *numbers):
    """Their ids in `tuiplan jobs`, once all have ended."""

    def found():
        over = user.json("jobs", "--state", "completed,failed")
        ids = {job["scheduler_id"]: job["id"] for job in over}
        return ids.keys() >= set(numbers) and [ids[number] for number in numbers]

    return until(found)


def test_a_job_is_submitted_again_with_all_else_kept_and_this_shells_environment(user):
    user.write("job.sh", "#!/bin/sh\necho $1 $SLURM_JOB_NAME $SLURM_MEM_PER_NODE $FOO >> ran\n")
    first, second = ended(
        user,
        sbatch(user, "-J", "mine", "job.sh", "arg", env={"FOO": "then"}),
        sbatch(user, "--wrap", "echo 'a  b' >> wrapped", "-J", "wrapped"),
    )
    user.tuiplan("resubmit", "--job", first, "--mem", "200M", env={"FOO": "now"})
    user.tuiplan("resubmit", "--job", second)
    until(lambda: user.lines("ran") == ["arg mine 100 then", "arg mine 200 now"])
    until(lambda: user.lines("wrapped") == ["a  b"] * 2)
    (user.directory / "job.sh").unlink()
    said = user.tuiplan("resubmit", "--job", first, status=1).stderr
    assert "there is no script job.sh" in said
    assert "--command 'sbatch --parsable --mem=100M -J mine job.sh arg'" in said


def test_an_arrays_files_are_found_and_its_failures_are_repeated_from_the_dashboard(user):
    user.write(
        "a.sh",
        "#!/bin/sh\n#SBATCH --array=1-4%3\nn=$SLURM_ARRAY_TASK_ID; echo out $n; echo err $n >&2\n"
        '[ -z "$FOO" ] || echo "$n $FOO $1" >> again\n[ $((n % 2)) = 1 ]\n',
    )
    plain = sbatch(user, "--array=5", "-J", "plain", "a.sh")
    array = sbatch(user, "-o", "log-%u-%N-%3a.out", "-e", "%j.err", "a.sh", "x y")
    usual, _, second, *_ = ended(user, f"{plain}_5", *(f"{array}_{n}" for n in range(1, 5)))
    assert user.tuiplan("logs", "--job", usual).stdout == "out 5\nerr 5\n"
    assert user.tuiplan("logs", "--job", second).stdout == "out 2\n"
    assert user.tuiplan("logs", "--job", second, "--stderr").stdout == "err 2\n"
    assert user.json("why", "--job", second)["log"] == ["err 2"]

    def tmux(*words, **options):
        return user.sh("tmux", "-S", user.directory / "tmux.sock", *words, **options).stdout

    def keys(*words, shown):
        tmux("send-keys", *words)
        until(lambda: shown in tmux("capture-pane", "-p"))

    own = {"SHELL": "/bin/bash", "FOO": "mine"}
    tmux("new-session", "-d", "-x", 120, "-y", 30, BIN / "tuiplan", env=own)
    try:
        until(lambda: "daemon on" in tmux("capture-pane", "-p"))
        keys("3", shown="1× plain")
        keys("/", "a.sh", "Enter", shown=f"{array}_*")
        until(lambda: "plain" not in tmux("capture-pane", "-p"))
        keys("R", shown="Submit 2 of the 4 elements of a.sh again?")
        assert "--array=2,4%3" in tmux("capture-pane", "-p")
        assert "this dashboard's environment" in tmux("capture-pane", "-p")
        keys("End", *["BSpace"] * 3, shown="%3 a.sh   ")
        keys("'x y'", shown="a.sh 'x y'")
        keys("Enter", shown="2× a.sh")
        until(lambda: sorted(user.lines("again")) == ["2 mine x y", "4 mine x y"])
    finally:
        print(tmux("capture-pane", "-p"))  # pytest shows it if the test has failed
        tmux("kill-server")
