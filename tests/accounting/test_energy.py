"""Where a job's energy comes from, how its tasks share it, and how a report tells of it."""

import csv
import io

import pytest

from tests.accounting.study import Study
from tuiplan.accounting.intensity import Series
from tuiplan.accounting.ledger import Reservation, ledger
from tuiplan.model.site.machine import Carbon, Machine, Node, Queue
from tuiplan.schedulers.simulated import runners
from tuiplan.schedulers.slurm.energy import counter_of

SITE = "scheduler = 'simulated'"
PLAIN = "[carbon]\npue = 1\nwatts_per_gb = 0\nintensity = 100"
WITH_A_GPU = "exclusive = true\n[[queues.q.node]]\ncores = 4\ngpus = 1"
IDLE = 0.21
HEADER = "JobID|Partition|State|Start|End|AllocTRES|NodeList|TotalCPU|ConsumedEnergyRaw\n"


def row(name, watts=None, *, minutes=(0, 60), hosts="n1", cores=8, queue="q", cpu="", more=""):
    """Return a row of sacct's, whose nodes each drew so many watts."""
    start, end = (f"2026-03-01T{at // 60:02}:{at % 60:02}:00" for at in minutes)
    nodes = len(hosts.split(","))
    joules = "" if watts is None else watts * nodes * 60 * (minutes[1] - minutes[0])
    resources = f"cpu={cores * nodes},node={nodes}{more}"
    partition = "" if "." in name else queue
    return f"{name}|{partition}|COMPLETED|{start}|{end}|{resources}|{hosts}|{cpu}|{joules}\n"


@pytest.fixture
def site(desk):
    """Its nodes have 8 cores, each rated at 100 W. Its PUE is 2."""
    queues = "cores = 8\ncount = 4\n[queues.q]\n[queues.whole]\nexclusive = true"
    desk.init("intensity = 100\nwatts_per_gb = 0", top=SITE, rest=queues)
    return desk


def total_of(site, *rows):
    site.record(HEADER + "".join(rows))
    return site.report()["total"]


TWO = {"hosts": "n1,n2"}
MEASURED = {
    "the batch step": ([row("1"), row("1.batch", 300)], 300),
    "rows that repeat one figure": ([row(name, 300) for name in ("1", "1.batch", "1.extern")], 300),
    "steps side by side": ([row("1", 600), row("1.0", 300), row("1.1", 300)], 300),
    "a step over all nodes": ([row("1", **TWO), row("1.batch", 400), row("1.0", 300, **TWO)], 600),
    "a step on each node": (
        [row("1", **TWO), row("1.batch", 400), row("1.0", 400), row("1.1", 200, hosts="n2")],
        600,
    ),
    "steps in turn": (
        [
            *(row("1", **TWO), row("1.batch", 250)),
            *(row("1.0", 200, minutes=(0, 30), **TWO), row("1.1", 300, minutes=(30, 60), **TWO)),
        ],
        500,
    ),
    "a step that misses the start": ([row("1"), row("1.0", 300, minutes=(6, 60))], 300),
    "a queue of whole nodes": ([row("1", cores=1, queue="whole"), row("1.batch", 300)], 300),
    "GPUs": ([row("1", more=",gres/gpu=2"), row("1.batch", 900)], 900),
}
MODELLED = {
    "a shared node": [row("1", cores=4), row("1.batch", 300, cores=4)],
    "shared nodes with a node's cores in all": [
        row("1", cores=4, **TWO),
        row("1.extern", 300, cores=4, **TWO),
    ],
    "an unknown queue": [row("1", queue="gone"), row("1.batch", 300)],
    "only the first of two nodes": [row("1", **TWO), row("1.batch", 300)],
    "half of the time": [row("1"), row("1.0", 300, minutes=(0, 30))],
    "a job that gave a node back": [
        row("1", minutes=(0, 30), **TWO).replace("COMPLETED", "RESIZING"),
        *(row("1", minutes=(30, 60)), row("1.0", 150, **TWO)),
    ],
    "no counter": [row("1", 0), row("1.batch", 0)],
    "a counter that wrapped round": [row("1"), row("1.batch", 2**64 // 3600)],
}


@pytest.mark.parametrize("case", MEASURED)
def test_slurms_figure_counts_each_joule_of_whole_nodes_once(site, case):
    rows, watts = MEASURED[case]
    total = total_of(site, *rows)
    assert total["energy_source"] == "measured"
    assert total["measured_kwh"] == pytest.approx(watts / 1000)
    assert total["kwh"] == pytest.approx(2 * watts / 1000)


@pytest.mark.parametrize("case", MODELLED)
def test_slurms_figure_is_not_used_where_it_is_not_the_jobs(site, case):
    total = total_of(site, *MODELLED[case])
    assert total["energy_source"] == "model"
    assert total["measured_kwh"] == 0
    assert total["kwh"] == pytest.approx(total["core_hours"] * 0.2)


def test_a_job_that_may_have_run_on_a_larger_node_is_modelled(desk):
    kinds = "[queues.q]\n[[queues.q.node]]\ncores = 8\n[[queues.q.node]]\ncores = 16"
    desk.init(top=SITE, rest=kinds)
    total_of(desk, row("1"), row("1.batch", 300), row("2", cores=16), row("2.batch", 300))
    report = desk.report("--by", "job")
    assert [job["energy_source"] for job in report["rows"]] == ["model", "measured"]
    assert report["total"]["energy_source"] == "mixed"
    assert any("1 job that may have shared a node" in note for note in report["notes"])


def test_each_run_of_a_requeued_job_has_its_own_steps(site):
    later = {"minutes": (120, 180)}
    total_of(site, row("1"), row("1.batch", 300), row("1", **later), row("1.batch", 100, **later))
    rows = site.report("--by", "job")["rows"]
    assert [run["measured_kwh"] for run in rows] == pytest.approx([0.3, 0.1])


def test_a_file_with_few_columns_and_rounded_energy_is_read(site):
    site.record(
        "JobID|Partition|Start|Elapsed|NCPUS|NNodes|ConsumedEnergy\n"
        "1|q|2026-03-01T00:00:00|01:00:00|16|2|2.16M\n"
        "1.batch||2026-03-01T00:00:00|01:00:00|8|1|1.08M\n"
        "1.extern||2026-03-01T00:00:00|01:00:00|16|2|2.16M\n"
    )
    assert site.total("measured_kwh") == pytest.approx(0.6)


def test_a_file_without_steps_is_said_to_give_no_energy_and_a_fuller_one_adds_it(site):
    assert "steps' rows" in site.record(HEADER + row("1", 300))
    assert site.total("energy_source") == "model"
    assert total_of(site, row("1", 300), row("1.batch", 300))["energy_source"] == "measured"


def test_a_range_of_dates_has_its_part_of_what_was_measured(site):
    total_of(site, row("1"), row("1.batch", 300))
    part = site.report("--since", "2026-03-01 00:45")["total"]
    assert part["measured_kwh"] == pytest.approx(0.075)


@pytest.mark.parametrize(
    ("cpu", "load"),
    [("08:00:00", 1), ("02:00:00", 0.25), ("12:00:00", 1), ("", 1), ("00:00:00", 1)],
    ids=["busy", "a quarter", "two threads a core", "unknown", "zero is unknown"],
)
def test_the_model_follows_the_cpu_load(site, cpu, load):
    total = total_of(site, row("1", cpu=cpu))
    assert total["kwh"] == pytest.approx(1.6 * (IDLE + (1 - IDLE) * load))


@pytest.mark.parametrize(
    ("plugin", "watts"),
    [("ipmi", 300), ("gpu,acct_gather_energy/ipmi", 300), ("rapl", 300 + 200), ("gpu", 96 + 300)],
)
def test_what_slurms_plugin_does_not_count_is_modelled(plugin, watts):
    counter = counter_of({"AcctGatherEnergyType": f"acct_gather_energy/{plugin}"})
    queues = {"q": Queue(name="q", nodes=(Node(cores=8, gpus=1),))}
    machine = Machine(
        name="site", scheduler="slurm", queues=queues, carbon=Carbon(pue=1), energy_counter=counter
    )
    job = Reservation(0, 3600, 8, 1, 1, 0, "q", None, scheduler_watts=300)
    assert ledger([job], machine, Series([])).total("kwh") == pytest.approx(watts / 1000)


def width(total):
    assert total["co2_low_g"] < total["co2_g"] < total["co2_high_g"]
    return total["co2_high_g"] / total["co2_low_g"]


def test_the_range_narrows_as_more_is_known(site):
    total_of(site, row("1"), row("2", cpu="04:00:00"), row("3"), row("3.batch", 300))
    rated, by_load, measured = site.report("--by", "job")["rows"]
    yearly = site.report("--by", "job", "--region", "FR")["rows"][2]
    anywhere = site.report("--by", "job", "--region", "world")["rows"][2]
    assert width(rated) > width(by_load) > width(measured)
    assert width(anywhere) > 10 > width(yearly) > width(measured)
    assert width(measured) == pytest.approx(1.1 / 0.9)


def test_the_screen_says_where_each_figure_came_from_and_gives_two_digits(site):
    total_of(site, row("1"), row("2"), row("2.batch", 267))
    printed = site.tuiplan("report", "--by", "job").stdout
    modelled, measured, total = (line.split()[-3:] for line in printed.splitlines()[1:4])
    assert modelled == ["model", "160", "g"]
    assert measured == ["measured", "53", "g"]
    assert total == ["mixed", "210", "g"]
    assert "25% was measured by Slurm's counters for whole nodes and 75% was modelled" in printed


def test_new_columns_come_last_in_csv(site):
    empty = site.tuiplan("report", "--csv").stdout
    total_of(site, row("1"))
    header, _ = csv.reader(io.StringIO(site.tuiplan("report", "--csv").stdout))
    assert header[-4:] == ["energy_source", "measured_kwh", "co2_low_g", "co2_high_g"]
    assert empty.strip() == ",".join(header)


def test_the_paragraph_for_a_paper_has_the_figures_and_their_sources(site):
    assert "No job has run" in site.tuiplan("report", "--methods").stdout
    total_of(site, row("1", cpu="08:00:00"), row("2"), row("2.batch", 200))
    paragraph = site.tuiplan("report", "--methods", "--region", "FR").stdout.strip()
    for words in (
        "16 core-hours in 2 batch jobs on 2026-03-01",
        "about 2 kWh of electricity, with the data centre's power usage effectiveness of 2",
        "20% was measured by Slurm's counters",
        "100 W for each core",
        "41.4 g/kWh, the yearly average of FR in 2025",
        "about 83 g of CO2 equivalent, with a plausible range of 42 g to 170 g",
        "Ember",
    ):
        assert words in paragraph
    assert site.report("--region", "FR")["methods"] == paragraph
    assert "about 83 g" in site.tuiplan("report", "--html", "-", "--region", "FR").stdout


def test_a_paragraph_names_no_model_where_all_was_measured(site):
    total_of(site, row("1"), row("1.batch", 200))
    assert "model" not in site.report()["methods"]


def test_a_job_with_no_end_has_no_source_and_no_paragraph(site):
    site.record(HEADER + "1|q|FAILED|2026-03-01T00:00:00|Unknown|cpu=8,node=1|n1||\n")
    assert site.report()["rows"][0]["energy_source"] is None
    assert "nothing to describe" in site.tuiplan("report", "--methods").stdout


@pytest.fixture
def counters(monkeypatch):
    """Has each simulated runner say, as a task ends, that it has drawn these watts."""
    watts, record = {}, runners._Journal.record

    def with_energy(journal, **line):
        record(journal, **line)
        if line["e"] == "end":
            seconds = watts.get("seconds", 600)
            joules = {
                f"{name}_joules": watts[name] * seconds for name in watts.keys() - {"seconds"}
            }
            record(journal, e="alive", metered=seconds, **joules)

    monkeypatch.setattr(runners._Journal, "record", with_energy)
    return watts


def watts_of(figures):
    """Return the mean power of a node of four cores."""
    return 1000 * figures["kwh"] / (figures["core_hours"] / 4)


def busy_beside_idle(study: Study):
    study.add(2, "use 600 1 100", group="busy", time="10m")
    study.add(2, "use 600 0.001 100", group="idle", time="10m")
    study.finish()
    assert study.json("report")["total"]["jobs"] == 1
    return study.rows()


@pytest.mark.parametrize("metered", [{}, {"cpu": 150}], ids=["model", "measured"])
def test_tasks_share_a_jobs_energy_by_their_cpu_time(studies, counters, metered):
    counters.update(metered)
    study = studies(top=PLAIN)
    rows = busy_beside_idle(study)
    total = study.json("report")["total"]
    assert total["energy_source"] == ("measured" if metered else "model")
    assert watts_of(total) == pytest.approx(metered.get("cpu", 24 * (1 + IDLE)), rel=0.03)
    assert rows["idle"]["core_hours"] == pytest.approx(rows["busy"]["core_hours"])
    assert rows["idle"]["kwh"] / rows["busy"]["kwh"] == pytest.approx(IDLE, rel=0.03)
    by_task = study.rows("--by", "task", "--group", "busy", key="task").values()
    for name in ("kwh", "measured_kwh", "co2_g", "co2_low_g", "co2_high_g"):
        assert rows["idle"][name] + rows["busy"][name] == pytest.approx(total[name])
        assert sum(task[name] for task in by_task) == pytest.approx(rows["busy"][name])


def test_a_counter_that_saw_little_of_a_job_is_not_used(studies, counters):
    counters.update(cpu=150, seconds=60)
    assert busy_beside_idle(studies(top=PLAIN))["busy"]["energy_source"] == "model"


def test_the_gpus_counter_leaves_the_cores_to_the_model(studies, counters):
    counters.update(gpu=70)
    study = studies(top=PLAIN, queue=WITH_A_GPU)
    study.add(1, "use 600 4 100", gpus=1, threads=4, time="10m")
    study.finish()
    report = study.json("report")
    assert report["total"]["energy_source"] == "mixed"
    assert watts_of(report["total"]) == pytest.approx(70 + 48, rel=0.03)
    assert 1000 * report["energy"]["gpu_counters"] == pytest.approx(
        70 * report["total"]["gpu_hours"]
    )
    assert "% was measured by the GPUs' own counters" in report["methods"]


def test_the_gpus_energy_goes_to_the_tasks_that_had_them(studies, counters):
    counters.update(gpu=70, cpu=100)
    study = studies(top=PLAIN, queue=WITH_A_GPU)
    study.add(1, "use 600 2 100", group="gpu", gpus=1, threads=2, time="10m")
    study.add(1, "use 600 2 100", group="cpu", threads=2, time="10m")
    study.finish()
    # The planner keeps such tasks apart, but a user's own job may run both.
    with study.site.store.transaction():
        for table in ("usage", "cpu_usage", "attempts"):
            study.site.store.change(f"UPDATE {table} SET job = 1")
    rows = study.rows()
    assert rows["gpu"]["energy_source"] == "measured"
    assert rows["gpu"]["kwh"] / rows["cpu"]["kwh"] == pytest.approx((70 + 50) / 50)
    assert study.rows("--group", "cpu")["cpu"]["kwh"] == pytest.approx(rows["cpu"]["kwh"])


def test_an_export_keeps_what_was_measured(studies, counters):
    counters.update(cpu=150)
    study, other = studies(top=PLAIN), studies(top=PLAIN)
    rows = busy_beside_idle(study)
    other.tuiplan("import", "-", stdin=study.tuiplan("export").stdout)
    for name in ("kwh", "measured_kwh"):
        assert other.rows()["idle"][name] == pytest.approx(rows["idle"][name])


def test_a_running_job_counts_as_busy_until_its_tasks_have_ended(studies):
    study = studies(top=PLAIN)
    study.add(4, "use 3000 0.001 100", time="50m")
    while study.site.counts() != {"running": 4}:
        study.site.tick()
    study.site.tick(after=600)
    assert watts_of(study.json("report")["total"]) == pytest.approx(48, rel=0.05)
    study.finish()
    assert watts_of(study.json("report")["total"]) == pytest.approx(48 * IDLE, rel=0.05)
