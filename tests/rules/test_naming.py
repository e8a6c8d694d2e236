"""The names of our jobs."""

import contextlib
import re

import pytest

from tests.daemon.simulated import Cluster
from tuiplan.rules.naming import label_of, planned_name


@pytest.mark.parametrize(
    ("campaign", "group", "name"),
    [
        ("rnaseq", "align", "align_rnaseq-tp7"),
        ("rnaseq", "default", "rnaseq-tp7"),
        ("fit", "fit", "fit-tp7"),
        ("Übung 2.1", "3d, $(x)\n", "t3d-x_Ubung-2-1-tp7"),
        ("计算", "计算", "tp7"),
        ("c" * 99, "g" * 99, f"{'g' * 14}_{'c' * 14}-tp7"),
    ],
)
def test_a_name_starts_with_its_group_in_letters_that_every_scheduler_takes(campaign, group, name):
    assert planned_name(7, campaign, group) == name


def test_the_scheduler_lists_jobs_under_the_work_that_they_were_submitted_for():
    with contextlib.ExitStack() as held:
        site = Cluster(held)
        site.add(2, group="align", campaign="rna", account="a")
        site.add(2, group="fold", campaign="protein", account="b")
        site.tick()
        names = [report.name for report in site.backend.poll()]
    assert set(map(label_of, names)) == {"align_rna", "fold_protein"}
    assert all(re.fullmatch(r"\w+-tp\d+-[0-9a-f]{6}", name) for name in names)
