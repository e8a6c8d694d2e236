"""The grid's intensity: from files, yearly averages, and stand-ins for the two services."""

import json
import threading
import time
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.accounting.conftest import MACHINE, Desk
from tests.support import until
from tuiplan.inputs.carbon.intensity_file import read_intensity
from tuiplan.inputs.machine.machine_file import (
    find_machine_file,
    read_machine_file,
    shipped_machines,
)

DAY = 86400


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
    """Both services. The key `free` gives only `history`, and no answer goes past `cut`."""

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
        if url.path.endswith("history"):
            last = time.time()
        if first < self.server.cut < last:
            last = self.server.cut
        if self.headers["auth-token"] == "free" and not url.path.endswith("history"):
            self.send_error(401)
            return
        slots = [
            (datetime.fromtimestamp(at, UTC).isoformat(), self.server.grams(at))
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
    server.cut, server.grams = 0, lambda at: 400 if at < time.time() + 3 * 3600 else 100
    server.setting = f"url = 'http://127.0.0.1:{server.server_port}'\n"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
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
def test_a_service_is_asked_within_its_range_limits_and_then_cached(desk, service, source):
    (desk.directory / "key").write_text("s3cret\n")
    desk.init(f"{service.setting}{source}\nwatts_per_gb = 0")
    desk.record(job_at(time.time() - 40 * DAY))
    assert desk.total("co2_g") == pytest.approx(400)
    asked = len(service.asked)
    assert not gaps(desk.report())
    assert len(service.asked) == asked < 10
    assert {key for _, key in service.asked} == {"s3cret" if "key" in source else None}
    assert "s3cret" not in desk.tuiplan("export").stdout


def test_an_outage_delays_no_submission(user, service):
    service.may_answer.clear()
    desk = on_the_service(user, service)
    desk.tuiplan("add", "--", "true")
    user.daemon("start")
    until(lambda: service.asked and desk.json("status")["tasks"]["done"] == 1)
    service.may_answer.set()


def on_the_service(user, service):
    desk, machine = Desk(user.directory), MACHINE + service.setting + "source = 'uk'"
    desk.tuiplan("init", "--machine", user.write("machine.toml", machine))
    return desk


@pytest.mark.sweep
def test_green_tasks_wait_for_the_cleanest_window_or_with_no_forecast_start_at_once(user, service):
    desk = on_the_service(user, service)
    desk.tuiplan("add", "--green", "24h", "--time", "1h", "--", "true")
    user.daemon("start")
    until(lambda: "should save 75%" in (desk.json("status")["waiting_because"] or ""))
    assert [task["state"] for task in desk.json("tasks")] == ["pending"]
    user.tuiplan("run", "--green", "24h", "--home", "plain", "--", "true")


def job_at(at, number=1):
    """It uses 1 kWh."""
    return f"JobID|Start|Elapsed|NCPUS\n{number}|{int(at)}|01:00:00|5\n"


def later(monkeypatch, seconds):
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + seconds)


def gaps(report):
    return [note for note in report["notes"] if "samples of" in note]


@pytest.mark.parametrize("cut", ["12-31T23:59", "12-27T00:00"])
def test_an_answer_that_is_cut_short_leaves_no_hole(desk, service, monkeypatch, cut):
    later(monkeypatch, datetime(2026, 1, 10, tzinfo=UTC).timestamp() - time.time())
    service.cut = datetime.fromisoformat(f"2025-{cut}Z").timestamp()
    service.grams = lambda at: 100 if at < service.cut else 300
    desk.init(f"{service.setting}source = 'uk'\nwatts_per_gb = 0")
    desk.record(job_at(time.time() - 30 * DAY) + job_at(service.cut + 2 * DAY, 2))
    report = desk.report("--by", "job")
    assert [row["co2_g"] for row in report["rows"]] == pytest.approx([100, 300])
    assert not gaps(report)


def test_what_a_service_lacks_is_stated_and_asked_for_again_next_day(desk, service, monkeypatch):
    then = time.time() - 20 * DAY
    service.grams = lambda at: None if abs(at - then) < 2 * DAY else 100
    desk.init(f"{service.setting}source = 'uk'\nwatts_per_gb = 0")
    desk.record(job_at(then - 10 * DAY) + job_at(then, 2))
    assert "There are no samples" in gaps(desk.report())[0]
    service.grams, asked = lambda at: 300, len(service.asked)
    later(monkeypatch, 3600)
    assert desk.total("co2_g") == pytest.approx(200)
    assert len(service.asked) - asked <= 3
    later(monkeypatch, DAY)
    report = desk.report()
    assert report["total"]["co2_g"] == pytest.approx(400)
    assert not gaps(report)


def test_a_free_key_goes_on_after_a_pause_and_the_gap_is_stated(desk, service, monkeypatch):
    monkeypatch.setenv("ELECTRICITYMAPS_KEY", "free")
    desk.init(f"{service.setting}source = 'electricitymaps'\nregion = 'DE'\nwatts_per_gb = 0")
    desk.record(job_at(time.time() - 7200))
    assert desk.tuiplan("report").stderr == ""
    later(monkeypatch, 3 * DAY)
    service.grams = lambda at: 50
    desk.record(job_at(time.time() - 1.5 * DAY, 2) + job_at(time.time() - 7200, 3))
    assert "gives only the last day" in desk.tuiplan("report").stderr
    report = desk.report("--by", "job")
    assert [row["co2_g"] for row in report["rows"]] == pytest.approx([400, 400, 50])
    assert "For 1 job in such a gap" in gaps(report)[0]
    later(monkeypatch, 3 * 3600)
    service.grams = lambda at: 70
    desk.record(job_at(time.time() - 3600, 4))
    assert desk.report("--by", "job")["rows"][-1]["co2_g"] == pytest.approx(70)


UK_DOWNLOAD = (
    "Datetime (UTC),Actual Carbon Intensity (gCO2/kWh),Forecast Carbon Intensity (gCO2/kWh),Index\n"
    "2024-01-14T00:00Z,100,900,low\n2024-01-14T00:30Z,,300,high\n"
)


@pytest.mark.parametrize(
    "text",
    [
        UK_DOWNLOAD,
        "datetime,forecast,actual,index\n2024-01-14T00:00Z,900,100,low\n2024-01-14T00:30Z,300,,low\n",
        (
            "from,intensity.index,intensity.forecast,intensity.actual\n"
            "2024-01-14T00:00Z,low,900,100\n2024-01-14T00:30Z,low,300,\n"
        ),
    ],
)
def test_a_uk_download_gives_what_was_measured_and_else_the_forecast(desk, text):
    (desk.directory / "g.csv").write_text(text)
    desk.init("file = 'g.csv'\nwatts_per_gb = 0")
    desk.record(job_at(1705190400))
    assert desk.total("co2_g") == pytest.approx(200)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "g.csv"),
        ("when,what\n1,2\n", "found no header"),
        ("timestamp,intensity\n2024-01-14,high\n", "line 2"),
        ("timestamp,intensity\n2024-01-14,\n", "no row"),
    ],
)
def test_init_tries_the_file_and_keeps_the_old_settings_if_it_is_no_good(desk, text, cause):
    if text:
        (desk.directory / "g.csv").write_text(text)
    assert cause in desk.init("file = 'g.csv'", status=2).stderr
    assert desk.report()["intensity"] == "machine file"


@pytest.mark.parametrize(
    ("region", "grams"),
    [
        *(("FI", 57.5), ("nl", 253.6), ("CA", 190.7), ("IT", 284.8), ("ES", 153.6), ("uk", 217.4)),
        *(("NO", 28.1), ("NO-NO4", 28.1), ("CA-QC", 2.6), ("US-CAL-CISO", 384.4), ("NA", 48.8)),
    ],
)
def test_yearly_averages(desk, region, grams):
    desk.record(job_at(1705190400))
    total = desk.report("--region", region)["total"]
    assert total["co2_g"] / total["kwh"] == pytest.approx(grams)


def test_every_cluster_that_comes_with_tuiplan_names_its_region():
    files = {name: read_machine_file(find_machine_file(name)) for name in shipped_machines()}
    unplaced = {
        name for name, file in files.items() if "region" not in file.settings.get("carbon", {})
    }
    assert unplaced <= {"laptop", "template"}
