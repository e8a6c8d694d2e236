import json
import shutil
import signal
import stat
import subprocess
import sys

import pytest
from click.testing import CliRunner

from tests.support import BIN, ROOT, each_ran_once, marking, until, until_exists
from tuiplan.api import Campaign, InputError, task
from tuiplan.cli import daemon
from tuiplan.cli.main import main


@pytest.mark.parametrize(
    ("group", "name"),
    [(group, name) for group in (main, daemon.main) for name in group.list_commands(None)],
    ids=lambda each: getattr(each, "name", each),
)
def test_every_command_takes_a_home_and_gives_an_example(group, name):
    said = CliRunner().invoke(group, [name, "--help"]).output
    assert "--home" in said
    assert "Example" in said


@pytest.mark.parametrize(
    "command", ["status", "why", "tasks", "jobs", "queues", "plan", "report", "export", "wait"]
)
def test_looking_at_an_empty_home_makes_nothing(tmp_path, command):
    for more in ([], ["--json"]):
        result = CliRunner().invoke(main, [command, "--home", str(tmp_path / "home"), *more])
        assert result.exit_code == 0, result.output
    assert json.loads(result.stdout) is not None
    assert not (tmp_path / "home").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("add missing.sh", "cannot read missing.sh"),
        ("add t.sh --time soon", "--time: 'soon' is not a duration"),
        ("add t.sh --timeout 5", "needs a unit"),
        ("add t.sh --queue nosuch", "there is no queue nosuch"),
        ("add t.sh --set pilot=7", "not a waiting or running job"),
        ("add bad.jsonl", "bad.jsonl, line 2"),
        ("add", "give a FILE"),
        ("run --here t.sh", "inside a batch"),
        ("plan t.sh --machine cori-haswel", "did you mean 'cori-haswell'"),
        ("plan t.sh --machine cori-haswell --max-time 13h", "above the limit"),
        ("logs 7", "there is no task 7"),
        ("cancel --job 7", "there is no job 7"),
        ("cancel", "say what to cancel"),
        ("tasks --state fialed", "did you mean 'failed'"),
        ("report --since whenever", "is not a date"),
        ("report --since 1d2h --until 1d2h30m", "--since must come before --until"),
        ("simulate t.sh", "has no jobs"),
    ],
)
def test_bad_input_is_a_short_message_and_changes_nothing(
    tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.sh").write_text("true\n")
    (tmp_path / "bad.jsonl").write_text('{"command": "true"}\n{"command": 1, "mem": "lots"}\n')
    result = CliRunner().invoke(main, arguments.split())
    assert result.exit_code == 2, result.output
    assert message in result.stderr
    assert CliRunner().invoke(main, ["tasks", "--json"]).stdout == "[]\n"


@pytest.mark.sweep
def test_the_documents_have_their_keys(user):
    assert (
        "No daemon is running"
        in user.tuiplan("add", "--time", "1s", "--", "printf", "%s", "a  b").stderr
    )
    plan = user.json("plan", "--lanes")
    assert {
        "node_hours",
        "lower_bound_node_hours",
        "minutes",
        "blocked",
        "hs06_seconds",
        "co2_g",
    } <= plan.keys()
    assert {
        "queue",
        "nodes",
        "cores",
        "procs_per_node",
        "workers",
        "minutes",
        "walltime_minutes",
        "imbalance",
        "tasks",
    } <= plan["jobs"][0].keys()
    assert plan["jobs"][0]["lanes"] == [[1]]
    status = user.json("wait")
    assert {
        "daemon",
        "paused",
        "waiting_because",
        "tasks",
        "jobs",
        "hs06_seconds",
        "co2_g",
    } <= status.keys()
    (done,) = user.json("tasks", "--state", "done", "--group", "default")
    assert list(done) == [
        "id",
        "name",
        "group",
        "command",
        "state",
        "reason",
        "exit_code",
        "attempts",
        "job",
        "host",
        "started",
        "ended",
        "campaign",
        *("parameters", "seconds", "cpu_seconds", "asked_mem", "peak_mem", "live"),
    ]
    assert done["ended"].endswith("Z")
    assert {
        "id",
        "scheduler_id",
        "name",
        "queue",
        "state",
        "managed",
        "nodes",
        "cores",
        "tasks",
        "imbalance",
    } <= user.json("jobs", "--group", "default")[0].keys()
    assert user.tuiplan("logs", 1).stdout == "a  b"
    assert stat.S_IMODE(user.home.stat().st_mode) == 0o700


@pytest.mark.sweep
def test_plan_for_a_machine_elsewhere_shows_its_jobs_and_script(user):
    arguments = (
        "plan",
        "--machine",
        "cori-knl",
        "--each",
        "n=1..500",
        "--template",
        "fit {n}",
        "--time",
        "5m",
        "--queue",
        "debug",
    )
    assert "No plan could cost less" in user.tuiplan(*arguments).stdout
    assert {"#SBATCH --qos=debug", "#SBATCH --core-spec=4", "#SBATCH --exclusive"} <= set(
        user.tuiplan(*arguments, "--script").stdout.splitlines()
    )


@pytest.mark.sweep
def test_an_interrupted_run_carries_on_and_doubles_nothing(user):
    user.write("t.sh", marking(3, until_exists("go")) + "echo 3 >> same\n" * 2)
    with user.spawn(BIN / "tuiplan", "run", "t.sh") as running:
        until(lambda: user.counts().get("running"))
        running.send_signal(signal.SIGINT)
    assert running.returncode == 130
    user.write("go", "")
    assert "Skipped 5 tasks" in user.tuiplan("run", "t.sh").stderr
    assert each_ran_once(user, 3)
    assert user.lines("same") == ["3", "3"]
    assert user.json("add", "t.sh", "--again")["added"] == 5


@pytest.mark.sweep
def test_pause_holds_work_until_resume_and_resubmit_does_not_lift_it(user):
    user.tuiplan("pause")
    assert "paused" in user.tuiplan("run", "--", "true", status=1).stderr
    user.tuiplan("resubmit", "--failed")
    assert user.json("status")["paused"] is True
    assert [job["state"] for job in user.json("jobs")] == ["planned"]
    user.tuiplan("resume")
    user.tuiplan("wait")


@pytest.mark.sweep
def test_logs_follow_and_cancel_work_with_no_daemon(user):
    Campaign(user.home).add([f"echo one; {until_exists(user.directory / 'never')}"])
    user.daemon("tick")
    with user.spawn(BIN / "tuiplan", "logs", 1, "--follow", stdout=subprocess.PIPE) as following:
        assert following.stdout.readline() == b"one\n"
        user.tuiplan("cancel", "--all")
        assert following.stdout.read() == b""
    assert user.states() == ["cancelled"]


def test_a_default_home_is_remembered_and_text_reaches_no_terminal(user):
    user.tuiplan("init", "--home", "chosen", "--default")
    user.tuiplan("add", "--", "echo '\x1b[2J'", env={"TUIPLAN_HOME": ""})
    assert r"\x1b[2J" in user.tuiplan("tasks", "--home", "chosen").stdout


def test_a_default_home_that_cannot_be_read_is_named(user):
    (user.directory / "tuiplan/home").mkdir(parents=True)
    variables = {"TUIPLAN_HOME": "", "XDG_CONFIG_HOME": str(user.directory)}
    said = user.tuiplan("status", env=variables, status=1).stderr
    assert said.startswith("Error: ")
    assert "tuiplan/home'. Name a home with $TUIPLAN_HOME" in said


def test_doctor_names_a_home_that_cannot_be_written(user):
    user.write("file", "")
    (finding,) = user.json("doctor", "--home", "file/home", status=1)
    assert finding["verdict"] == "problem"
    assert "--home" in finding["remedy"]


def test_the_python_api(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    campaign = Campaign(tmp_path / "home")
    given = [
        task(["echo", "a  b", 1], metadata={"k": [1]}),
        task("test -e mended", name="check"),
        "echo e >&2",
    ]
    assert campaign.add(given, time="1s") == campaign.add(given) == [1, 2, 3]
    assert campaign.wait() is False
    assert campaign.output(1) == b"a  b 1\n"
    assert campaign.output(3, stderr=True) == b"e\n"
    assert campaign.metadata(1) == {"k": [1]}
    assert [(each.name, each.exit_code) for each in campaign.tasks(state="failed")] == [
        ("check", 1)
    ]
    (tmp_path / "mended").touch()
    assert campaign.resubmit(mem="100M") == 1
    assert campaign.wait() is True
    assert len(campaign.attempts("check")) == 2
    campaign.add([until_exists("never")])
    with pytest.raises(TimeoutError):
        campaign.wait(timeout=0)
    assert campaign.cancel() == 1
    with pytest.raises(InputError, match="did you mean 'threads'"):
        task("true", thread=2)


@pytest.mark.sweep
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_runs_tasks_when_installed_outside_the_checkout(user, source):
    """Its dependencies are those of the tests, so that nothing is downloaded."""
    copy, target = user.directory / "source", user.directory / "installed"
    shutil.copytree(
        ROOT,
        copy,
        symlinks=True,
        ignore=shutil.ignore_patterns(".*", "tests", "build", "*.egg-info", "__pycache__"),
    )
    pip = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")
    options = ("--no-deps", "--no-index", "--no-build-isolation")
    if source == "git":
        user.sh(
            "sh",
            "-c",
            "git init -q && git add . "
            "&& git -c user.name=t -c user.email=t@example.org commit -qm all",
            cwd=copy,
        )
        what = f"git+file://{copy}"
    else:
        user.sh(*pip, "wheel", *options, copy)
        (what,) = user.directory.glob("*.whl")
    user.sh(*pip, "install", *options, "--target", target, what)
    shutil.rmtree(copy)
    assert sorted(path.name.partition("-")[0] for path in target.iterdir()) == [
        "bin",
        "snakemake_executor_plugin_tuiplan",
        "tuiplan",
        "tuiplan",
    ]
    usage = user.sh(sys.executable, "-m", "snakemake", "--help", env={"PYTHONPATH": str(target)})
    assert "--tuiplan-campaign" in usage.stdout
    script = (
        "import tuiplan.daemon.tick as t, tuiplan.tui.app as a, tuiplan.cli.main as m, os; "
        "assert 'installed' in t.__file__; "
        "assert os.path.exists(os.path.dirname(a.__file__) + '/dashboard.tcss'); m.main()"
    )
    for arguments in (
        ["init", "--machine", "laptop"],
        ["run", "--", "echo ran"],
        ["completion", "zsh"],
        ["simulate", "-", "--partitions", "example"],
    ):
        user.sh(
            sys.executable,
            "-c",
            script,
            *arguments,
            env={"PYTHONPATH": str(target)},
            stdin="1 0 0 5 1 0 0 1 9\n",
        )
    assert user.tuiplan("logs", 1).stdout == "ran\n"


def test_a_locale_that_lacks_a_character_shows_it_escaped(user):
    Campaign(user.home).add(["echo café"])
    assert "caf\\xe9" in user.tuiplan("tasks", env={"PYTHONIOENCODING": "ascii"}).stdout
