"""What a real runner measures of its running tasks."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.runner.running import Run, in_a_job
from tests.support import until, until_exists
from tuiplan.protocol.samples import Sample
from tuiplan.runner.use import rapl
from tuiplan.runner.use.probes import Probes, Report

WAITS = until_exists("end")
OFTEN = {"alive_every": 1}


def samples_of(run, task):
    all_of_them = (
        Sample(*values) for line in run.records("alive") for values in line.get("use", ())
    )
    return [sample for sample in all_of_them if sample.task == task]


def later_samples(run, tasks, counts=lambda sample: True):
    """Let the tasks end once each has two samples, and return the latest of each.

    The first task must have two that `counts` accepts, as a probe may be slow to start.
    """
    try:
        until(lambda: sum(map(counts, samples_of(run, 1))) >= 2)
        until(lambda: all(len(samples_of(run, task)) >= 2 for task in range(1, tasks + 1)))
        return [samples_of(run, task)[-1] for task in range(1, tasks + 1)]
    finally:
        (run.cwd / "end").touch()
        run.ends()


def python(code):
    waits = "import os, time\nwhile not os.path.exists('end'): "
    return f'{sys.executable} -Sc "{code.replace("WHILE ", waits)}"'


@pytest.mark.sweep
def test_a_runner_tells_what_each_task_does(tmp_path):
    tasks = [
        {"command": python("WHILE pass")},
        {
            "command": python("held = b'x' * (200 << 20)\nWHILE time.sleep(0.5)"),
            "booking": {"mem": 300},
        },
        {"command": python("WHILE print(flush=True); time.sleep(0.5)")},
        {"command": python("WHILE print(flush=True); time.sleep(0.5)") + " > file"},
    ]
    run = Run(tmp_path, tasks, cores=4, header=OFTEN | {"memory_limit": 4000})
    busy, large, talks, writes = later_samples(run, 4)
    assert 0.02 < busy.cores < 1.1
    assert busy.idle == 0
    assert busy.silent == busy.ran
    assert busy.gpu is None
    assert large.mem == pytest.approx(210, rel=0.1)
    assert large.mem_limit == 300
    assert talks.silent < talks.ran
    assert writes.silent == 0


def test_a_task_that_only_waits_grows_idle(tmp_path):
    run = Run(tmp_path, [{"command": python("WHILE time.sleep(0.5)")}], header=OFTEN)
    try:
        until(lambda: any(sample.idle for sample in samples_of(run, 1)))
    finally:
        (tmp_path / "end").touch()
    assert run.ends()[0]["outcome"] == "done"


def test_what_a_sites_prolog_prints_is_not_taken_for_a_report(tmp_path):
    report = dict.fromkeys(Report.__required_keys__)
    printed = tmp_path / "printed"
    printed.write_text(f'Welcome\n[1]\n{{"host": "n2"}}\n{json.dumps(report)}\n')
    traits = {"probe_step": ("sh", "-c", 'cat "$0"', str(printed))}
    probes = Probes(str(tmp_path), {"traits": traits}, os.environ)
    probes.start_on(["n2"])
    assert until(probes.reports) == [(False, report)]


@pytest.mark.sweep
def test_the_cpu_time_of_orphans_counts(tmp_path):
    burns = f"{sys.executable} -Sc 'import time\nwhile time.process_time() < 0.5: pass'"
    orphan = f"({{ {WAITS}; exec {burns}; }} & echo $! > pid)"
    waits = "while [ -e /proc/$(< pid) ]; do sleep 0.2; done"
    run = Run(tmp_path, [{"command": f"{orphan}; {waits}"}], header=OFTEN)
    later_samples(run, 1)
    assert run.ends()[0]["cpu"] >= 0.5


@pytest.fixture
def nvml(tmp_path):
    if not shutil.which("gcc"):
        pytest.skip("it needs gcc, to build a stand-in for NVML")
    source = Path(__file__).with_name("nvml_stand_in.c")
    subprocess.run(["gcc", "-shared", "-o", tmp_path / "libnvidia-ml.so.1", source], check=True)
    return {"LD_LIBRARY_PATH": str(tmp_path)}


def on_gpus(directory, variables, shares, gpus):
    tasks = [{"command": WAITS, "booking": {"gpus": share}} for share in shares]
    return in_a_job(directory, "sge", tasks, variables, OFTEN, gpus=gpus)


def test_a_gpu_that_is_one_tasks_is_measured_unless_mig_has_divided_it(tmp_path, nvml):
    run = on_gpus(tmp_path, nvml, [1, 1, 1], gpus=3)
    busy, idle, divided = later_samples(run, 3, lambda sample: sample.gpu is not None)
    assert (busy.gpu, busy.gpu_mem, busy.gpu_idle) == (0.8, 1024, 0)
    assert (idle.gpu, idle.gpu_mem) == (0, 2048)
    assert idle.gpu_idle > 0
    assert divided.gpu is None
    assert divided.idle == 0
    assert not any("gpu_joules" in line for line in run.records("alive"))


def test_a_shared_gpu_is_no_one_tasks_but_its_energy_is_the_jobs(tmp_path, nvml):
    run = on_gpus(tmp_path, nvml, [0.5, 0.5], gpus=2)
    until(lambda: any("gpu_joules" in line for line in run.records("alive")))
    assert [sample.gpu for sample in later_samples(run, 2)] == [None, None]
    last = run.records("alive")[-1]
    assert last["gpu_joules"] / last["metered"] == pytest.approx(200, rel=0.2)


def test_with_no_driver_a_gpus_figures_are_unknown(tmp_path):
    (sample,) = later_samples(on_gpus(tmp_path, {"CUDA_VISIBLE_DEVICES": "99"}, [1], gpus=1), 1)
    assert sample.gpu is None
    assert sample.gpu_idle == 0


@pytest.fixture
def zones(tmp_path, monkeypatch):
    monkeypatch.setattr(rapl, "_ZONES", str(tmp_path))
    names = {"0": "package-0", "0:0": "core", "0:1": "dram", "1": "psys"}
    for number, name in names.items():
        (zone := tmp_path / f"intel-rapl:{number}").mkdir()
        (zone / "name").write_text(f"{name}\n")
        (zone / "max_energy_range_uj").write_text("100000000\n")
        (zone / "energy_uj").write_text("90000000\n")
    return list(tmp_path.glob("*/energy_uj"))


def test_rapl_sums_packages_and_memory_across_a_wrap(zones):
    counters = rapl.Counters()
    assert counters.joules() is None
    for joules in (95, 5):
        for counter in zones:
            counter.write_text(f"{joules * 10**6}\n")
        total = counters.joules()
    assert total == 2 * 15


def test_rapl_counts_nothing_unless_all_of_it_can_be_read(zones, tmp_path):
    (tmp_path / "intel-rapl:0:1/energy_uj").unlink()
    assert rapl.readable_zones() == []
