"""Each task gets a device of its own, on hosts whose drivers' files are made up."""

import glob
import os

import pytest

from tuiplan.resources import gpus
from tuiplan.resources.gpus import CUDA, LEVEL_ZERO, ORDINAL, ROCR

HIERARCHY = "ZE_FLAT_DEVICE_HIERARCHY"
UUID = "GPU-8932f937-d72c-4106-c12f-20bd9faed9f6"


class Host:
    def __init__(self, root):
        self.root = root

    def write(self, path, text=""):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)

    def add_nvidia(self, count):
        for at in range(count):
            self.write(f"dev/nvidia{at}")

    def add_amd(self, count):
        self.write("dev/kfd")
        for node in range(count + 1):  # the first is the processor
            self.write(f"sys/class/kfd/kfd/topology/nodes/{node}/gpu_id", f"{node * 1000}\n")

    def add_intel(self, count, tiles=2, driver="i915"):
        for at in range(count):
            card = f"sys/bus/pci/drivers/{driver}/0000:{at + 16}:00.0"
            for tile in range(tiles):
                part = f"tile{tile}/gt0" if driver == "xe" else f"drm/card{at}/gt/gt{tile}"
                self.write(f"{card}/{part}/id")


@pytest.fixture
def host(tmp_path, monkeypatch):
    def moved(function):
        def call(path, **options):
            is_a_drivers = str(path).startswith(("/dev/", "/sys/"))
            return function(f"{tmp_path}{path}" if is_a_drivers else path, **options)

        return call

    monkeypatch.setattr(glob, "glob", moved(glob.glob))
    monkeypatch.setattr(os.path, "exists", moved(os.path.exists))
    return Host(tmp_path)


def seen_by_each(variable, of_the_job, count):
    """What the variable holds in each of the tasks that share a job's GPUs, one for each."""
    masks = gpus.Masks(of_the_job)
    return [masks.showing([name]).get(variable) for name in gpus.visible_gpus(of_the_job, count)]


@pytest.mark.parametrize("amd", [0, 1], ids=["its driver alone", "a processor's graphics"])
@pytest.mark.parametrize(
    "of_the_job",
    [{}, {CUDA: "0,1"}, dict.fromkeys((CUDA, ROCR, ORDINAL, LEVEL_ZERO), "0,1")],
    ids=["no variable", "CUDA's", "every vendor's"],
)
def test_amds_driver_beside_nvidias_gpus_changes_nothing(host, amd, of_the_job):
    host.add_nvidia(2)
    host.add_amd(amd)
    assert seen_by_each(CUDA, of_the_job, 2) == ["0", "1"]


@pytest.mark.parametrize("of_the_job", [{CUDA: "2,3"}, {ROCR: "2,3"}, {CUDA: "2,3", ROCR: "2,3"}])
def test_on_amds_gpus_cudas_variable_counts_within_rocrs(host, of_the_job):
    host.add_amd(4)
    assert seen_by_each(ROCR, of_the_job, 2) == ["2", "3"]
    assert seen_by_each(CUDA, of_the_job, 2) == ["0", "0"]


def test_on_a_host_with_both_the_jobs_variable_says_whose_it_has(host):
    host.add_amd(4)
    host.add_nvidia(2)
    assert seen_by_each(CUDA, {CUDA: "0,1"}, 2) == ["0", "1"]
    assert seen_by_each(ROCR, {ROCR: "2,3"}, 2) == ["2", "3"]


def test_an_amd_gpu_that_cannot_be_read_is_not_counted(host):
    host.add_amd(2)
    (host.root / "sys/class/kfd/kfd/topology/nodes/3/gpu_id").mkdir(parents=True)
    assert gpus.installed() == 2


@pytest.mark.parametrize(
    ("variable", "granted", "expected"),
    [
        ("SGE_HGR_gpu", "2 3", ["2", "3"]),
        ("SGE_HGR_gpu", "gpu0", ["0"]),
        ("SGE_HGR_gpu", "gpu1 gpu03", ["1", "3"]),
        ("SGE_HGR_gpu", UUID, [UUID]),
        ("SGE_HGR_gpu_card", "3", ["3"]),
        ("SGE_HGR_GPU", "/dev/nvidia2", ["2"]),
        ("SGE_HGR_gpu", "1.000000", ["0"]),
        ("SGE_HGR_gpu", "2.000000", ["0", "1"]),
        ("SGE_HGR_gpu", "left right", ["0", "1"]),
    ],
)
def test_grid_engines_names_become_cudas(host, variable, granted, expected):
    assert seen_by_each(CUDA, {variable: granted}, len(expected)) == expected


def test_an_amount_that_grid_engine_granted_lists_no_device():
    assert gpus.listed({"SGE_HGR_gpu": "2.000000"}) is None


@pytest.mark.parametrize("driver", ["i915", "xe"])
@pytest.mark.parametrize(
    ("of_the_job", "expected"),
    [
        ({}, ["0,1", "2,3", "4,5"]),
        ({HIERARCHY: "COMBINED"}, ["0,1", "2,3"]),
        ({LEVEL_ZERO: "0,2", "SLURM_JOB_GPUS": "0,2"}, ["0,1", "4,5"]),
        ({LEVEL_ZERO: "2,3,4,5"}, ["2,3", "4,5"]),
        ({HIERARCHY: "COMPOSITE"}, ["0", "1", "2"]),
        ({}, ["0", "1", "2", "3", "4", "5"]),
        ({LEVEL_ZERO: "1,2"}, ["1", "2"]),
    ],
    ids=["cards", "combined", "Slurm's", "whole cards", "composite", "tiles", "a list of tiles"],
)
def test_no_tile_of_intels_cards_is_shared_or_left_out(host, driver, of_the_job, expected):
    host.add_intel(3, driver=driver)
    assert seen_by_each(LEVEL_ZERO, of_the_job, len(expected)) == expected


@pytest.mark.parametrize("of_the_job", [{}, {HIERARCHY: "COMPOSITE"}])
def test_a_task_reads_its_mask_by_the_hierarchy_of_its_job(host, of_the_job):
    host.add_intel(1)
    assert seen_by_each(HIERARCHY, of_the_job, 1) == [of_the_job.get(HIERARCHY, "FLAT")]


def test_the_media_engine_of_a_processors_graphics_is_no_tile(host):
    host.add_intel(2, tiles=1)
    for part in ("gt0", "gt1"):
        host.write(f"sys/bus/pci/drivers/i915/0000:00:02.0/drm/card9/gt/{part}/id")
    assert seen_by_each(LEVEL_ZERO, {}, 2) == ["0", "1"]
