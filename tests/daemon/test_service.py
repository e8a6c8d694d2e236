"""The daemon as a process, on one login node and on several."""

import json
import os
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tests.support import BIN, each_ran_once, marking, until, until_exists
from tuiplan.daemon import service
from tuiplan.home.owning import ownership
from tuiplan.home.paths import Home


@pytest.mark.sweep
def test_one_daemon_to_a_home_which_reloads_the_machine_file(user):
    user.init("budget = 0")
    user.daemon("start")
    pid = user.json("status")["daemon"]["pid"]
    assert "already running" in user.daemon("start").stdout
    assert str(pid) in user.daemon("run", status=1).stderr
    assert "budget" in user.tuiplan("run", "--", "true", status=1).stderr
    (user.home / "machine.toml").write_text("budgt = 1")
    until(lambda: "ignored until it is fixed" in (user.home / "daemon.log").read_text())
    (user.home / "machine.toml").write_text("")
    until(lambda: user.counts() == {"done": 1})
    user.daemon("stop")
    assert user.json("status")["daemon"]["running"] is False
    (user.home / "machine.toml").write_text("budgt = 1")
    assert "did you mean 'budget'" in user.daemon("start", status=2).stderr
    assert f'"pid":{pid},' in (user.home / "owners/1.heartbeat").read_text()


@pytest.mark.sweep
def test_a_daemon_that_fails_while_starting_is_never_reported_as_started(user):
    user.tuiplan("pause")
    letter = user.home / "inbox/1.json"
    os.mkfifo(letter)  # which holds the daemon at the point where it is about to fail
    with user.spawn(BIN / "tuiplan-daemon", "start", stderr=subprocess.PIPE, text=True) as start:
        with letter.open("w") as file:
            meanwhile = user.json("status")["daemon"]
            file.write('{"type": "OfALaterRelease", "version": 99}')
        assert "newer tuiplan" in start.stderr.read()
    assert meanwhile["running"] is False


def test_a_daemon_that_is_closing_does_not_run_though_it_holds_its_lock(user):
    home = Home(user.home)
    home.create()
    claim = ownership.take_claim(home, None)
    with ownership.lock(home, "daemon"):
        ownership.beat(home, claim, "daemon", running=False)
        assert service.running(home) is None


@pytest.mark.sweep
def test_a_tick_that_keeps_failing_shows_until_one_works(user):
    user.daemon("start")
    blocking = user.home / "inbox/1.json"
    blocking.mkdir()
    assert "1.json" in until(lambda: user.json("status")["daemon"].get("trouble"), timeout=20)
    assert "unable to manage jobs since" in user.tuiplan("status").stdout
    blocking.rmdir()
    until(lambda: not user.json("status")["daemon"]["trouble"])


@pytest.mark.sweep
def test_ticks_from_cron_do_the_work_and_leave_other_entries_alone(user):
    table = user.write("table", "0 0 * * * mine\n")
    user.write(
        "crontab", f'#!/bin/sh\nif [ "$1" = -l ]; then cat {table}; else cat > {table}; fi\n'
    ).chmod(0o755)
    user.environment["PATH"] = f"{user.directory}:{user.environment['PATH']}"
    user.tuiplan("add", "--", "true")
    for _ in range(2):
        user.daemon("install", "--cron", "--every", 10)
    mine, _, entry, _ = user.lines("table")
    assert mine == "0 0 * * * mine"
    assert entry[:5] == "*/10 "
    until(
        lambda: (
            subprocess.run(
                entry.split(maxsplit=5)[5], shell=True, env={}, check=True, executable="/bin/bash"
            )
            and user.counts() == {"done": 1}
        )
    )
    user.daemon("install", "--cron", "--remove")
    assert user.lines("table") == [mine]
    said = user.daemon("install", "--scrontab", "--every", 1, "--print").stdout
    assert "#SCRON --job-name" in said
    assert "\n* * * * * " in said  # scrontab refuses */1


def test_the_systemd_unit_quotes_its_home_and_explains_lingering(user):
    said = user.daemon("install", "--home", "a 100% $home").stdout
    (unit,) = Path.home().glob(".config/systemd/user/tuiplan-*.service")
    assert 'a 100%% $$home"' in unit.read_text()
    assert "enable-linger" in said


@pytest.mark.parametrize(
    "kills", [1, pytest.param(int(os.environ.get("TUIPLAN_KILLS", 6)), marks=pytest.mark.sweep)]
)
def test_the_daemon_is_killed_at_random_moments(user, kills):
    """`TUIPLAN_KILLS=100` is the full measure, which takes some minutes."""
    rng = random.Random(1)
    user.init("[node]\ncores = 2")
    for turn in range(kills):
        lines = "".join(f"sleep 0.05; echo {n} >> ran\n" for n in range(5 * turn, 5 * turn + 5))
        user.tuiplan("add", "-", stdin=lines)
        with user.spawn(BIN / "tuiplan-daemon", "run", "--quiet") as daemon:
            until(
                lambda: (
                    str(daemon.pid)
                    in "".join(path.read_text() for path in user.home.glob("owners/*.heartbeat"))
                )
            )
            time.sleep(rng.expovariate(8))  # its first tick takes about this long
            daemon.kill()
    user.tuiplan("wait")
    assert each_ran_once(user, 5 * kills)


def claims(user):
    return sorted(path.name for path in user.home.glob("owners/[0-9]"))


@pytest.mark.sweep
def test_another_login_node_adds_and_reads_through_the_daemon(logins):
    first, second = logins
    first.daemon("start")
    assert second.json("add", "--", "true")["first"] == 1
    assert second.json("status")["daemon"]["host"] == "login1"
    assert claims(first) == ["1"]


@pytest.mark.sweep
def test_commands_work_from_another_login_node_without_taking_over(logins):
    first, second = logins
    first.daemon("start")
    second.write("t.sh", f"echo hello\n{until_exists('never')}\n")
    assert second.json("add", "t.sh")["first"] == 1
    until(lambda: second.counts() == {"done": 1, "running": 1})
    assert second.json("status")["daemon"]["host"] == "login1"
    assert second.tuiplan("logs", 1).stdout == "hello\n"
    assert "named 'x'" in second.tuiplan("add", "--after", "x", "--", "true", status=2).stderr
    second.tuiplan("cancel", 2)
    second.tuiplan("wait", status=1)
    assert "--take-over" in second.daemon("run", status=1).stderr
    second.daemon("stop")
    assert second.states() == ["done", "cancelled"]
    assert claims(first) == ["1"]
    second.tuiplan("run", "--", "true")  # with no daemon, the home moves by itself
    assert first.states() == ["done", "cancelled", "done"]
    assert claims(first) == ["1", "2"]


@pytest.mark.sweep
def test_an_owner_that_is_stopped_replaced_and_resumed_does_no_harm(logins):
    first, second = logins
    first.write("t.sh", marking(6, until_exists("go")))
    first.daemon("start")
    first.tuiplan("add", "t.sh")
    until(lambda: first.counts().get("running"))
    pid = first.json("status")["daemon"]["pid"]
    os.kill(pid, signal.SIGSTOP)
    try:
        assert second.json("add", "--", "echo 6 >> ran")["waiting"]
        second.daemon("start", "--take-over")
        first.write("go", "")
    finally:
        os.kill(pid, signal.SIGCONT)
    until(lambda: "taken over the management" in (first.home / "logs/login1.log").read_text())
    first.tuiplan("wait")
    assert each_ran_once(first, 7)
    assert first.json("status")["daemon"]["host"] == "login2"


@pytest.mark.sweep
def test_a_silent_owner_is_replaced_after_ten_minutes(logins):
    first, second = logins
    first.daemon("start")
    first.kill_daemon()
    second.daemon("tick")
    assert claims(first) == ["1"]
    heartbeat = first.home / "owners/1.heartbeat"
    heartbeat.write_text(json.dumps(json.loads(heartbeat.read_text()) | {"at": time.time() - 601}))
    assert second.json("status")["daemon"]["running"] is False
    assert claims(first) == ["1"]
    second.daemon("tick")
    assert claims(first) == ["1", "2"]


def driving(user):
    """A `run` that has started its task."""
    task = f"touch up; {until_exists('go')}"
    run = user.spawn(BIN / "tuiplan", "run", "--", task, stderr=subprocess.DEVNULL)
    until((user.directory / "up").exists)
    return run


@pytest.mark.sweep
def test_a_hang_up_releases_the_home(logins):
    first, second = logins
    with driving(first) as run:
        run.send_signal(signal.SIGHUP)
    second.daemon("tick")
    assert claims(first) == ["1", "2"]


@pytest.mark.sweep
def test_a_wait_for_a_dead_owner_names_it_the_time_left_and_the_way_out(logins):
    first, second = logins
    with driving(first) as run:
        run.kill()
    with (
        (first.directory / "said").open("w") as said,
        second.spawn(BIN / "tuiplan", "wait", stderr=said) as wait,
    ):
        try:
            (note,) = until(lambda: first.lines("said"), timeout=20)
        finally:
            wait.kill()
    assert f"a command on login1 (pid {run.pid})" in note
    assert "in 10m, or at once with `tuiplan daemon tick --take-over`" in note
    heartbeat = first.home / "owners/1.heartbeat"
    heartbeat.write_text(json.dumps(json.loads(heartbeat.read_text()) | {"at": time.time() - 200}))
    assert "no sign of life for 3m" in second.json("status")["waiting_because"]


@pytest.mark.sweep
def test_a_command_that_ends_leaves_the_home_to_another_that_still_drives(logins):
    first, second = logins
    with driving(first):
        first.daemon("tick")
        second.daemon("tick")
        first.write("go", "")
    assert claims(first) == ["1"]
