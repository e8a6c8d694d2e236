"""Grid Engine's limits, quotas and directives, on what it really printed."""

import pytest
from msgspec.structs import replace

from tests.schedulers.sites import SGE, directives, limits_of, planned, under
from tuiplan.model.errors import InputError
from tuiplan.model.task import Needs
from tuiplan.schedulers.sge import limits
from tuiplan.schedulers.sge.listings import settings


def machine(text="", user="labuser", lists=(), quotas=None):
    def said(name):
        return (SGE / name).read_text()

    short = settings(said("qconf-sq-override.txt"))
    site = limits.GridEngineSite(
        config=settings(said("qconf-sconf.txt")),
        scheduling={},
        queues={"short.q": short, "all.q": short | {"h_rt": "01:00:00"}},
        environments={"mpi": settings(said("qconf-sp-mpi.txt"))},
        complexes=said("qconf-sc.txt"),
        quotas=said("qconf-srqs-several.txt") if quotas is None else quotas,
        hosts=said("qhost-F-busy.xml"),
        user=user,
        lists=set(lists),
        projects=["big"],
        capacity=lambda _host: {"slots": "8", "h_vmem": "16G", "gpu": "2"},
    )
    return under(f"scheduler = 'sge'\n{text}", lambda known: limits.machine_of(site, "lab", known))


def quota(*rules):
    lines = "".join(f"   limit {rule}\n" for rule in rules)
    return f"{{\n   name own\n   enabled TRUE\n{lines}}}\n"


def test_limits_come_from_the_cluster_the_queue_and_every_enabled_quota():
    expected = {"submit_limit": 20, "max_time": 60, "user_cores": 6}
    expected |= {"user_gpus": 1, "user_memory": 12288}
    found = limits_of(machine(), "short.q")
    assert {name: found[name] for name in expected} == expected


def test_a_busy_host_counts_with_all_that_it_has():
    (node,) = machine().queues["all.q"].nodes
    assert node.cores == 8
    assert node.memory == 16384
    assert node.gpus == 2


def test_of_a_set_only_the_first_rule_that_matches_holds():
    assert limits_of(machine(user="root"), "all.q")["user_cores"] == 1
    student = machine(lists=["students"])
    assert limits_of(student, "all.q")["max_cores_per_node"] == 4  # twice the host's two CPUs
    assert limits_of(student, "all.q")["user_cores"] > 6
    assert limits_of(student, "short.q")["user_cores"] == 6


@pytest.mark.parametrize(("account", "widest"), [(None, 2), ("big", 5)])
def test_a_projects_quota_holds_only_for_its_jobs(account, widest):
    rules = quota("projects big to slots=5", "users {*} to slots=2")
    jobs = planned(machine(quotas=rules), Needs(queue="all.q", account=account), 400).jobs
    assert max(job.shape.cores for job in jobs) == widest


def resources(text, **shape):
    return [line for line in directives(machine(text), "all.q", **shape) if "-l " in line]


def test_memory_is_for_each_slot_and_gpus_for_the_job_as_the_site_defines_them():
    assert resources("", memory=900, gpus=1) == ["-l h_vmem=450M", "-l gpu=1", "-l h_rt=00:10:00"]
    unasked = replace(machine(), memory_request="none", gpu_request="none")
    assert directives(unasked, "all.q", memory=900, gpus=1)[-2:] == [
        "-o /dev/null",
        "-l h_rt=00:10:00",
    ]


@pytest.mark.parametrize(("own", "asked"), [("2G", "2G"), ("1M", "450M")])
def test_of_the_users_memory_and_ours_the_more_is_asked_for(own, asked):
    lines = resources(f"directives = ['-l h_vmem={own},h_rt=9:00:00,arch=lx*']", memory=900)
    assert sorted(lines) == ["-l arch=lx*", "-l h_rt=00:10:00", f"-l h_vmem={asked}"]


def test_a_wish_lasts_to_the_end_of_its_line():
    lines = resources("directives = ['-soft -l ssd -l fast', '-l big']")
    assert lines == ["-l big", "-l h_rt=00:10:00", "-soft -l ssd", "-soft -l fast"]


def test_a_machine_file_can_give_the_sites_own_name_for_a_resource():
    lines = resources("[requests]\nmemory_per_job = 'ram'", memory=900, gpus=1)
    assert lines == ["-l ram=900M", "-l gpu=1", "-l h_rt=00:10:00"]
    with pytest.raises(InputError, match=r"line 3.*not the name of a resource"):
        machine("[requests]\nmemory_per_job = 'ram=1 -q other'")
