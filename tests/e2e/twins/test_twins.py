"""A script that is packed among others ends as it does in a job of its own, with the same files."""

import pytest

from tests.e2e.twins.scripts import NEIGHBOURS, SCRIPTS
from tests.e2e.twins.ways import COPIES, Arrays, Jobs, Lines
from tests.labs.strict import STRICT, user_of_a_strict_lab

pytestmark = [*STRICT, pytest.mark.xdist_group("twins")]
each_script = pytest.mark.parametrize("name", SCRIPTS)


@pytest.fixture(scope="module")
def user():
    with user_of_a_strict_lab() as user:
        yield user


def run(way):
    way.submit()
    way.finish()
    return way


@pytest.fixture(scope="module")
def jobs(user):
    return run(Jobs(user))


@pytest.fixture(scope="module", params=[Lines, Arrays], ids=["lines", "arrays"])
def packed(request, user):
    return run(request.param(user))


def outcomes(way, name):
    return [way.outcome(name, copy) for copy in range(COPIES)]


def errors(way, name):
    return "\n".join(way.errors(name, copy) for copy in range(COPIES))


@each_script
def test_in_a_job_of_its_own_it_ends_as_it_was_written_to(jobs, name):
    """Or else a script with a mistake in it would fail alike in every way, and prove nothing."""
    verdicts = [outcome.verdict for outcome in outcomes(jobs, name)]
    assert verdicts == [SCRIPTS[name].verdict] * COPIES, errors(jobs, name)


@each_script
def test_packed_it_has_the_same_verdict_output_and_files(jobs, packed, name):
    got, right = outcomes(packed, name), outcomes(jobs, name)
    assert got == right, f"packed: {got}\nas jobs: {right}\n{errors(packed, name)}"


def ran_side_by_side(one, other):
    return (
        one["job"] is not None
        and one["job"] == other["job"]
        and one["started"] < other["ended"]
        and other["started"] < one["ended"]
    )


@pytest.mark.parametrize("neighbour", NEIGHBOURS)
def test_scripts_did_share_a_job_with_each_bad_neighbour(packed, neighbour):
    number = list(NEIGHBOURS).index(neighbour)
    scripts = [task for (name, _), task in packed.tasks.items() if name in SCRIPTS]
    bad = [
        task
        for (name, copy), task in packed.tasks.items()
        if name not in SCRIPTS and copy == number
    ]
    assert any(ran_side_by_side(script, task) for script in scripts for task in bad)
