"""Occupancy and CPU efficiency, the advice that follows from them, and results to take away."""

import csv
import io
import sys

import pytest

from tests.accounting.conftest import MACHINE
from tuiplan.views.accounts.reports import BY

OTHER_JOBS = (
    "JobID|Partition|Start|Elapsed|NCPUS|TotalCPU\n"
    "901|q|999990000|01:00:00|4|01:00:00\n902|q|999990000|01:00:00|100|\n"
)
BUSY_LOOP = "import time\nwhile time.process_time() < 0.5: held = b'x' * 50_000_000"


def test_sleep_and_a_busy_loop_are_equal_in_occupancy_and_far_apart_in_cpu_efficiency(study):
    study.add(8, "use 600 0.001 20", group="sleep", mem="6G", time="10m")
    study.add(8, "use 600 1 700", group="busy", mem="6G", time="10m")
    study.finish()
    rows = study.rows("--efficiency")
    sleep, busy = rows["sleep"], rows["busy"]
    assert sleep["occupancy"] == pytest.approx(busy["occupancy"], abs=0.02)
    assert sleep["cpu_efficiency"] < 0.01
    assert busy["cpu_efficiency"] == pytest.approx(busy["occupancy"])
    assert sleep["advice"] == "--mem 100M"
    assert busy["advice"] == "--mem 1G"
    assert busy["saved_gb_hours"] == pytest.approx(8 * 5 / 6)
    said = study.tuiplan("report", "--efficiency").stdout
    assert "700M of 6G" in said
    assert "A node would hold 4 tasks, not 1." in said


@pytest.mark.sweep
def test_real_processes_are_measured(user):
    user.init(MACHINE.replace("[node]", "[node]\ncores = 2\nmemory = '16G'"))
    user.tuiplan("add", "--group", "sleep", "--mem", "6G", "--", "sleep", "1")
    user.tuiplan("add", "--group", "busy", "--mem", "6G", "--", sys.executable, "-c", BUSY_LOOP)
    user.tuiplan("wait")
    sleep, busy = user.json("tasks")
    assert sleep["cpu_seconds"] < 0.1 < 0.5 <= busy["cpu_seconds"] <= busy["seconds"]
    assert sleep["peak_mem"] < 47 < busy["peak_mem"] < 200
    assert sleep["asked_mem"] == 6144


def test_unknown_is_left_out_of_a_fraction_and_never_counted_as_zero(study):
    study.add(4, "use 900 0.5 100", group="measured", time="15m")
    study.finish()
    ours = study.json("report")["total"]
    study.add(4, "use 900", group="unmeasured", time="15m")
    study.finish()
    study.tuiplan("import", "-", stdin=OTHER_JOBS)
    report = study.json("report", "--by", "job")
    *_, timed, untimed = report["rows"]
    assert timed["occupancy"] is None
    assert timed["cpu_efficiency"] == 0.25
    assert untimed["occupancy"] is None
    assert untimed["cpu_efficiency"] is None
    assert study.rows()["unmeasured"]["cpu_efficiency"] is None
    assert report["total"]["occupancy"] == pytest.approx(ours["occupancy"], abs=0.02)
    assert report["total"]["cpu_efficiency"] == pytest.approx(
        (ours["cpu_hours"] + 1) / (ours["core_hours"] + 4)
    )
    assert any(note.startswith("CPU efficiency is based on") for note in report["notes"])


@pytest.mark.parametrize(
    ("command", "asked", "advice"),
    [
        ("use 600 1 900", {"mem": "1G"}, None),
        ("use 600 1 900", {}, None),
        ("use 600 1 1500", {"mem": "1G"}, "--mem 2G"),
        ("use 600 1 3000", {}, "--mem 4G"),
        ("use 600 1.05 900", {"threads": 4}, "--threads 1"),
        ("use 600 3 900", {"threads": 4}, None),
        ("use 600 2 900", {}, "--threads 2"),
        ("use 100 1 900", {"time": "50m"}, "--time 2m"),
        ("use 600", {"mem": "6G", "threads": 4}, None),
    ],
)
def test_advice(study, command, asked, advice):
    study.add(2, command, **{"group": "g", "time": "10m"} | asked)
    study.finish()
    assert study.rows("--efficiency")["g"]["advice"] == advice


@pytest.mark.sweep
def test_following_the_advice_saves_what_was_said(studies):
    study = studies(top="[cost]\nper_core_hour = 0.5", queue="exclusive = true")
    study.add(32, "use 900 1 500", group="before", mem="6G", time="15m")
    study.finish()
    before = study.rows("--efficiency")["before"]
    study.add(32, "use 900 1 500", group="after", mem=before["advised_mem"], time="15m")
    study.finish()
    after = study.rows()["after"]
    for name in ("core_hours", "cost", "co2_g"):
        assert before[f"saved_{name}"] == pytest.approx(before[name] - after[name], rel=0.1)


def test_every_way_of_sharing_out_adds_up_to_the_same_total(study):
    study.add(5, "use 300 1 100", group="fit", campaign="a", time="5m")
    study.add(3, "use 500 1 100", group="fit", campaign="b", threads=2, time="9m")
    study.add(1, "fail 200 1 100", group="odd", campaign="b", retries=1, name="odd", time="4m")
    study.finish()
    study.tuiplan("import", "-", stdin=OTHER_JOBS)
    study.tuiplan("forget", "1")
    total = study.json("report")["total"]
    assert total["cost"] == pytest.approx(total["core_hours"] / 2)
    for by in BY:
        rows = study.json("report", "--by", by)["rows"]
        for name in ("core_hours", "cost", "co2_g", "cpu_hours", "busy_core_hours"):
            assert sum(row[name] or 0 for row in rows) == pytest.approx(total[name]), (by, name)
    by_task = study.rows("--by", "task", key="name")
    assert by_task["odd"]["busy_core_hours"] == pytest.approx(400 / 3600)
    assert by_task["(forgotten)"]["busy_core_hours"] == pytest.approx(300 / 3600)
    assert study.json("report", "--campaign", "b")["total"]["cost"] == pytest.approx(
        study.rows("--by", "campaign", key="campaign")["b"]["cost"]
    )


def test_the_slices_of_a_long_task_add_up(study):
    study.add(1, "use 9000 0.5 100", group="long", time="150m", checkpoint="2m")
    assert study.finish() == {"done": 1}
    (task,) = study.json("tasks")
    row = study.rows("--efficiency")["long"]
    assert task["attempts"] > 2
    assert 9000 <= task["seconds"] <= 9000 + 120 * task["attempts"]
    assert task["cpu_seconds"] == pytest.approx(task["seconds"] / 2)
    assert row["busy_core_hours"] == pytest.approx(task["seconds"] / 3600)
    assert row["median_seconds"] == task["seconds"]
    assert row["advice"] is None


def test_prices_by_queue_and_what_has_none(desk):
    queues = "[cost.queues.gpu]\nper_gpu_hour = 2\n[cost.queues.cpu]\nper_core_hour = 0.1"
    desk.init(rest=f"[cost]\ncurrency = 'CHF'\n{queues}")
    desk.record(
        "JobID|Partition|Start|Elapsed|AllocTRES\n"
        + "".join(
            f"{at}|{queue}|2026-03-14|10:00:00|cpu=8,gres/gpu=1\n"
            for at, queue in enumerate(("gpu", "cpu", "other"), 1)
        )
    )
    assert [row["cost"] for row in desk.report("--by", "job")["rows"]] == [20, 8, None]
    said = desk.tuiplan("report").stdout
    assert "28.00 CHF" in said
    assert "queues with no price: other" in said


def test_a_plan_and_the_status_give_the_price(study):
    study.add(4, "use 1800", time="30m")
    assert f"{study.json('plan')['cost']:.2f} EUR" in study.tuiplan("plan").stdout
    study.finish()
    assert f"{study.json('report')['total']['cost']:.2f} EUR" in study.tuiplan("status").stdout


def test_results_as_csv_have_a_column_for_each_parameter(study, tmp_path):
    table = tmp_path / "runs.csv"
    table.write_text('sample,state,shift\nleft lobe,on,-3\n"=1+1",off,0.5\n')
    study.tuiplan(
        "add", table, "--template", "use 60 0.5 200 # {sample} {state} {shift}", "--mem", "1G"
    )
    study.add(1, "use 30")
    study.finish()
    first, second, plain = csv.DictReader(io.StringIO(study.tuiplan("tasks", "--csv").stdout))
    assert first["sample"] == "left lobe"
    assert first["shift"] == "-3"
    assert second["sample"] == "'=1+1"
    assert first["state"] == "done"
    assert first["parameters.state"] == "on"
    used = [first[name] for name in ("seconds", "cpu_seconds", "asked_mem", "peak_mem")]
    assert list(map(float, used)) == [60, 30, 1024, 200]
    assert plain["sample"] == ""
    assert plain["cpu_seconds"] == ""
    assert plain["asked_mem"] == ""
    assert study.json("tasks")[1]["parameters"] == {
        "sample": "=1+1",
        "state": "off",
        "shift": "0.5",
    }


def test_an_escape_code_in_a_name_never_reaches_the_terminal(study):
    study.tuiplan(
        "import",
        "-",
        stdin="JobID|JobName|Start|Elapsed|NCPUS\n9|a\x1b]0;b\x07\x9b|999990000|1:00|1\n",
    )
    study.add(1, "use 60 # \x1b]0;b\x07")
    study.finish()
    for words in (("report", "--by", "job"), ("tasks",)):
        printed = study.tuiplan(*words, "--csv").stdout
        assert "]0;b" in printed
        assert not set(printed) & set("\x1b\x07\x9b")


def test_advice_as_csv_has_its_header_even_with_no_rows(study):
    empty = study.tuiplan("report", "--efficiency", "--csv").stdout
    study.add(1, "use 60")
    study.finish()
    assert study.tuiplan("report", "--efficiency", "--csv").stdout.startswith(empty)
