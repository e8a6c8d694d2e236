import csv
import io
import json
import threading
import time
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.support import ROOT, shared, until
from tuiplan.accounting.rates import rates
from tuiplan.inputs.history import parse_history
from tuiplan.inputs.intensity_file import read_intensity
from tuiplan.model.errors import InputError
from tuiplan.model.machine import Carbon, Node

CAPTURES = ROOT / "tests/captures"
MACHINE = (
    "scheduler = 'local'\n[node]\nhs06_per_core = 10\n"
    "watts_per_core = 100\nwatts_per_gpu = 500\n[carbon]\npue = 2\nwatts_per_gb = 0\n"
)
SACCT = """JobID|JobName|Partition|State|Start|End|AllocTRES|TotalCPU
1|=SUM(A1)|local|COMPLETED|2026-03-01T23:00:00|2026-03-02T01:00:00|cpu=4,gres/gpu=1,mem=8G,node=1|04:00:00
1.batch|batch||COMPLETED|2026-03-01T23:00:00|2026-03-02T01:00:00|cpu=4,mem=8G,node=1|04:00:00
2|a|b|oldgpu|REQUEUED|2026-03-03T00:00:00|2026-03-03T01:00:00|cpu=1,node=1|9-00:00:00
2|a|b|oldgpu|CANCELLED by 1234|2026-03-03T02:00:00|2026-03-03T03:00:00|cpu=1,node=1|00:00:00
3|x||FAILED|2026-03-03T00:00:00|Unknown|cpu=2,node=1|
"""


@pytest.fixture
def imported(user):
    user.environment["TZ"] = "UTC"
    user.init(MACHINE + "intensity = 100")
    user.tuiplan("import", user.write("past.txt", SACCT))
    return user


def test_totals_count_each_run_once_and_list_what_is_unknown(imported):
    assert imported.json("import", "past.txt") == {
        "jobs": 0,
        "tasks": 0,
        "known": 4,
        "waiting": False,
    }
    report = imported.json("report", "--by", "job")
    total = report["total"]
    assert (total["core_hours"], total["hs06_seconds"]) == (10, 360_000)
    assert (total["kwh"], total["co2_g"], total["co2_global_g"]) == pytest.approx((4, 400, 1900))
    assert [row["used_core_hours"] for row in report["rows"]] == [4, None, None, None]
    assert ([job["scheduler_id"] for job in report["unknown"]], report["rows"][3]["co2_g"]) == (
        ["3"],
        None,
    )
    assert any("oldgpu" in note for note in report["notes"])
    assert "Unknown, and not in the totals: 1 job" in imported.tuiplan("report").stdout


def test_days_and_ranges_take_the_part_of_a_job_within_them(imported):
    days = imported.json("report", "--by", "day", "--until", "2026-03-02")["rows"]
    assert [(row["day"], row["core_hours"], row["hs06_seconds"]) for row in days] == [
        ("2026-03-01", 4, 144_000),
        ("2026-03-02", 4, 144_000),
    ]
    assert imported.json("report", "--since", "2 March 2026")["total"]["core_hours"] == 6


def test_csv_is_safe_in_a_spreadsheet(imported):
    rows = list(
        csv.DictReader(io.StringIO(imported.tuiplan("report", "--by", "job", "--csv").stdout))
    )
    assert [row["name"] for row in rows[:2]] == ["'=SUM(A1)", "a|b"]


def test_figures_follow_better_data(imported):
    assert imported.json("report", "--region", "fr")["total"]["co2_g"] == pytest.approx(4 * 51.28)
    imported.write(
        "grid.csv",
        "timestamp,region,gco2_per_kwh\n2026-03-01T00:00Z,A,100\n2026-03-02T00:00Z,A,300\n",
    )
    imported.init(MACHINE + "file = 'grid.csv'")
    assert imported.json("status")["co2_g"] == pytest.approx(1.8 * 100 + 2.2 * 300)
    imported.init("scheduler = 'local'")
    assert "regions differ tenfold" in imported.tuiplan("report").stdout
    imported.init(MACHINE + "region = 'XX'")
    assert imported.json("report")["total"]["co2_g"] is None


def test_a_jobs_total_is_shared_among_its_groups_and_an_export_restores_it_all(user):
    user.init(MACHINE)
    user.write(
        "t.csv",
        "command,group,label\nsleep 1.5,long,user\nsleep 0.5,short,managed\nexit 3,short,\n",
    )
    user.tuiplan("run", "t.csv", env={"SECRET": "hunter2"}, status=1)
    report = user.json("report")
    long, short = report["rows"]
    assert long["kwh"] + short["kwh"] == pytest.approx(report["total"]["kwh"])
    assert long["kwh"] > short["kwh"]
    exported = user.tuiplan("export").stdout
    assert "hunter2" not in exported
    other = ("--home", user.directory / "other")
    user.tuiplan("init", "--machine", "machine.toml", *other)
    for _ in range(2):
        user.tuiplan("import", "-", *other, stdin=exported)
    assert (
        json.loads(user.tuiplan("export", *other).stdout)["attempts"]
        == json.loads(exported)["attempts"]
    )
    assert user.json("tasks", *other) == user.json("tasks")
    restored = user.json("report", "--by", "label", *other)["total"]
    assert restored.pop("cost") is report["total"].pop("cost") is None
    assert restored == pytest.approx(report["total"], rel=1e-3)
    assert (
        "newer tuiplan"
        in user.tuiplan(
            "import", "-", stdin=exported.replace('"version": 1', '"version": 99'), status=2
        ).stderr
    )
    assert (
        "not a whole export" in user.tuiplan("import", "-", stdin=exported[:-40], status=2).stderr
    )


def test_a_hardware_thread_is_not_charged_as_a_core():
    core, thread = (
        rates(Node(cpu_model="AMD EPYC 7763 64-Core Processor", threads_per_core=each), Carbon())
        for each in (1, 2)
    )
    assert (core.watts_per_core.value, thread.watts_per_core.value) == (4.375, 2.1875)
    assert (
        core.hs06_per_core.value,
        thread.hs06_per_core.value,
        thread.hs06_per_core.estimated,
    ) == (24.8, 14.2, True)


@pytest.mark.parametrize(
    "text",
    [
        "JobID|Start|Elapsed|NCPUS\n7|2026-03-14T10:00:00|1-00:00:00|2\n",
        (
            "\ufeffMy jobs\r\n\r\njobid;end;ElapsedRaw;Alloc CPUS\r\n"
            "7;15.03.2026 10:00;86400;2\r\n;;;\r\n"
        ),
        "JobIDRaw,Start,End,ReqCPUS\n7,3/14/2026 10:00 AM,3/15/2026 10:00 AM,2\n",
        "JobID|Start|End|AllocCPUS|JobName|\n7|1773482400|1773568800|2|two\nlines|\n",
    ],
)
def test_saved_sacct_output_with_whatever_columns_suffice(text, monkeypatch):
    monkeypatch.setenv("TZ", "UTC")
    time.tzset()
    (job,) = parse_history(text.lstrip("\ufeff").replace("\r", ""), "f").jobs
    assert (job.scheduler_id, job.started, job.ended, job.cores) == ("7", 1773482400, 1773568800, 2)


def test_a_job_across_the_end_of_summer_time_keeps_its_elapsed_time(user):
    user.tuiplan(
        "import",
        "-",
        stdin=(
            "JobID|Start|End|Elapsed|NCPUS\n1|2023-10-29T01:30:00|2023-10-29T02:30:00|02:00:00|1\n"
        ),
        env={"TZ": "Europe/Berlin"},
    )
    assert user.json("report")["total"]["core_hours"] == 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("JobID|State\n1|FAILED\n", "two of Start, End and Elapsed"),
        ("JobID  Start\n------ ------\n", "sacct -P"),
        (
            "JobID|Start|End|NCPUS\n1|03/04/2026 10:00|03/05/2026 10:00|1\n",
            "line 2.*day or the month",
        ),
    ],
)
def test_history_that_does_not_suffice_says_why(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_history(text, "f")


def test_pbs_and_torque_accounting_logs():
    jobs = {
        job.scheduler_id: job
        for job in parse_history(
            (CAPTURES / "openpbs-23.06.06/accounting.log").read_text(), "f"
        ).jobs
    }
    assert (
        jobs["1009.pbshead"].state,
        jobs["1009.pbshead"].exit_code,
        jobs["1009.pbshead"].cores,
    ) == ("failed", 3, 1)
    assert "timeout" in {job.state for job in jobs.values()}
    torque = parse_history(
        shared("schedulers/captures/torque/accounting.log").read_text(), "f"
    ).jobs
    assert [
        (job.nodes, job.cores, job.ended - job.started)
        for job in torque
        if job.scheduler_id.startswith("45.")
    ] == [(2, 4, 106)]


@pytest.mark.parametrize(
    "text",
    [
        "timestamp,region,gco2_per_kwh\n2024-01-14T00:00:00Z,DE,10.5\n2024-01-14T00:00:00Z,FR,1\n2024-01-14T01:00:00Z,DE,\n",
        "Grid\n\nTimestamp;Region;gCO2 per kWh\n14.01.2024 01:00 +01:00;de;10,5\n",
        (
            "Datetime (UTC),Zone id,Carbon intensity gCO₂eq/kWh "
            "(direct),Carbon intensity gCO₂eq/kWh (Life cycle)\n2024-01-14 00:00:00,DE,3,10.5\n"
        ),
        (
            "Datetime (UTC),Zone Id,Carbon Intensity "
            "gCO₂eq/kWh (direct),Carbon Intensity gCO₂eq/kWh (LCA)\n14/01/2024 00:00,DE,3,10.5\n"
        ),
    ],
)
def test_intensity_files_as_they_are_saved(text, tmp_path):
    (tmp_path / "g.csv").write_text(text)
    assert read_intensity(tmp_path / "g.csv", "DE") == ("DE", [(1705190400, 10.5)])


class Service(BaseHTTPRequestHandler):
    """Both services. Electricity is dirty until three hours from now."""

    def do_GET(self):
        self.server.asked.append((self.path, self.headers["auth-token"]))
        self.server.may_answer.wait()
        url = urlsplit(self.path)
        stamps = [
            *(each for each in url.path.split("/") if each.endswith("Z")),
            *parse_qs(url.query).get("start", []),
            *parse_qs(url.query).get("end", []),
        ]
        times = [datetime.fromisoformat(each).timestamp() for each in stamps]
        first, last = times if len(times) == 2 else (time.time() - 86400, time.time() + 86400)
        slots = [
            (
                datetime.fromtimestamp(at, UTC).isoformat(),
                400 if at < time.time() + 3 * 3600 else 100,
            )
            for at in range(int(first) // 1800 * 1800, int(last), 1800)
        ]
        if "carbon-intensity" in url.path:
            points = [{"datetime": at, "carbonIntensity": grams} for at, grams in slots]
            reply = {"data": points, "history": points, "forecast": points}
        else:
            reply = {
                "data": [{"from": at, "intensity": {"forecast": grams}} for at, grams in slots]
            }
            reply = {"data": reply} if "regional" in url.path else reply
        self.send_response(400 if last - first > (10 if url.query else 14) * 86400 else 200)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def service():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Service)
    server.asked, server.may_answer = [], threading.Event()
    server.may_answer.set()
    server.setting = f"url = 'http://127.0.0.1:{server.server_port}'\n"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.may_answer.set()
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize(
    "source",
    [
        "source = 'uk'",
        "source = 'uk'\nregion = 'RG10'",
        "source = 'electricitymaps'\nregion = 'DE'\nkey_file = 'key'",
    ],
)
def test_a_service_is_asked_within_its_range_limits_and_then_cached(user, service, source):
    user.write("key", "s3cret\n")
    user.init(MACHINE + service.setting + source)
    then = int(time.time()) - 40 * 86400
    user.tuiplan("import", "-", stdin=f"JobID|Start|Elapsed|NCPUS\n1|{then}|01:00:00|5\n")
    assert user.json("report")["total"]["co2_g"] == pytest.approx(400)
    asked = len(service.asked)
    assert user.json("report")["notes"] == [
        "The machine has no queue (none), so jobs there are counted as on its usual nodes."
    ]
    assert len(service.asked) == asked < 10
    assert {key for _, key in service.asked} == {"s3cret" if "key" in source else None}
    assert "s3cret" not in user.tuiplan("export").stdout


def test_an_outage_delays_no_submission(user, service):
    service.may_answer.clear()
    user.init(MACHINE + service.setting + "source = 'uk'")
    user.tuiplan("add", "--", "true")
    user.daemon("start")
    until(lambda: service.asked and user.counts() == {"done": 1})
    service.may_answer.set()


def test_green_tasks_wait_for_the_cleanest_window_or_with_no_forecast_start_at_once(user, service):
    user.init(MACHINE + service.setting + "source = 'uk'")
    user.tuiplan("add", "--green", "24h", "--time", "1h", "--", "true")
    user.daemon("start")
    until(lambda: "should save 75%" in (user.json("status")["waiting_because"] or ""))
    assert user.counts() == {"pending": 1}
    user.tuiplan("run", "--green", "24h", "--home", "plain", "--", "true")


def test_a_step_is_part_of_its_job_and_one_with_no_job_is_counted_as_skipped():
    rows = "".join(f"{job}|2026-03-14|1:00:00|8.0\n" for job in ("1", "1.batch", "2.0"))
    history = parse_history("JobID|Start|Elapsed|NCPUS\n" + rows, "f")
    assert ([job.cores for job in history.jobs], history.skipped.total()) == ([8], 1)
