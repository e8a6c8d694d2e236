"""Jobs that a release has recorded keep their energy and CO2, in its home and in its export."""

import json

import pytest

from tests.releases.test_every_kind import HOMES, shown, unpacked

FIGURES = ("kwh", "co2_g", "co2_global_g")
NEW_JOB = "JobID|Start|End|NCPUS\n9|2031-01-01T00:00:00|2031-01-01T01:00:00|1\n"
# What the release gave for a kWh. It knew neither Alabama nor Kenya by itself.
FORMER_GRAMS = {"FR": 51.28, "US-AL": 423.94, "KE": None}

pytestmark = pytest.mark.sweep


@pytest.fixture(
    scope="module",
    params=[(archive, home) for archive in HOMES for home in ("home", "restored")],
    ids=lambda param: f"{param[0].name}-{param[1]}",
)
def upgraded(request):
    """The user, with a function that reports on the old jobs and on one new one."""
    archive, home = request.param
    with unpacked(archive) as user:
        if home == "restored":
            user.tuiplan("init", "--machine", "machine.toml", "--home", home)
            user.tuiplan("import", "export.json", "--home", home)
        user.write("new.txt", NEW_JOB)
        user.tuiplan("import", "new.txt", "--home", home)
        yield user, lambda *flags: user.json("report", "--home", home, *flags)


def test_each_job_has_the_figures_that_the_release_gave(upgraded):
    user, report = upgraded
    released = {job["id"]: job for job in shown(user, "jobs") if job["ended"]}
    made = report("--by", "job")
    *old, new = made["rows"]
    assert {row["job"] for row in old} == released.keys()
    for row in old:
        for name in FIGURES:
            assert row[name] == pytest.approx(released[row["job"]][name], rel=1e-9)
    assert new["co2_g"] / new["kwh"] == pytest.approx(458)
    assert f"For {len(old)} earlier jobs it was 475 g/kWh" in made["methods"]
    assert "475 g/kWh, the world's" in report("--until", "2030-01-01")["methods"]
    note = "that an earlier release recorded, energy is still counted as the rated power"
    assert note in json.dumps(made["notes"])


@pytest.mark.parametrize("region", FORMER_GRAMS)
def test_they_keep_the_yearly_average_of_any_region(upgraded, region):
    _, report = upgraded
    first, *_, new = report("--by", "job", "--region", region)["rows"]
    expected = FORMER_GRAMS[region] or new["co2_g"] / new["kwh"]
    assert first["co2_g"] / first["kwh"] == pytest.approx(expected)


def test_their_tasks_still_share_the_energy_by_core_time(upgraded):
    _, report = upgraded
    rows = [row for row in report("--by", "task")["rows"] if row["task"]]
    (watts, *others) = [row["kwh"] / row["core_hours"] for row in rows if row["core_hours"]]
    assert others == pytest.approx([watts] * len(others))
    assert others
