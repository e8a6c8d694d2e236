"""No output is dropped unless the user set a limit, and a reader says so if any was."""

import json

import pytest

from tests.support import BIN
from tuiplan.api import Campaign, TuiplanError

LOUD = "seq 900000"


@pytest.fixture
def limited(user):
    user.home.mkdir(mode=0o700)
    (user.home / "machine.toml").write_text('scheduler = "local"\nmax_output = "1M"')
    return user


def run(user, command):
    campaign = Campaign(user.home)
    campaign.add([command])
    assert campaign.wait()


def test_a_job_is_given_no_limit_by_default(user):
    run(user, "true")
    (manifest,) = user.home.glob("jobs/*/manifest.jsonl")
    assert json.loads(manifest.read_text())["max_output"] is None


@pytest.mark.sweep
def test_parallel_counts_a_command_whose_output_was_cut_as_failed(limited):
    said = limited.tuiplan("parallel", ":::", LOUD, "echo short", status=1)
    assert "The output of task 1 is incomplete: it was cut at `max_output`" in said.stderr


@pytest.mark.sweep
def test_a_job_log_on_standard_output_loses_no_line_when_that_is_a_file(user):
    user.sh("sh", "-c", f"{BIN}/tuiplan parallel -k --joblog - echo ::: first second > out")
    assert {line.split()[0] for line in user.lines("out")} == {"Seq", "first", "second", "1", "2"}


def test_logs_prints_what_was_kept_and_fails(limited):
    run(limited, LOUD)
    said = limited.tuiplan("logs", 1, status=1)
    assert said.stdout.startswith("1\n2\n")
    assert "it was cut at `max_output`" in said.stderr
    with pytest.raises(TuiplanError, match="max_output"):
        Campaign(limited.home).output(1)


def test_logs_fails_if_the_log_has_lost_its_end(user):
    run(user, "seq 1000")
    (log,) = user.home.glob("jobs/*/log-0")
    log.write_bytes(log.read_bytes()[:100])
    assert "was cut short" in user.tuiplan("logs", 1, status=1).stderr
