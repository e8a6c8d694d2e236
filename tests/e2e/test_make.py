"""The manual's pipeline on the Slurm lab, through each kind of edit."""

from tests.labs.sites import SLURM, Site
from tests.support import ROOT

pytestmark = SLURM

EXAMPLE = ROOT / "demo/examples/samples"
SAMPLES = [f"s{number:02}" for number in range(1, 41)]


def stages(samples, names=("draw", "filter", "count")):
    return {f"{name}-{sample}" for name in names for sample in samples} | {"merge"}


def test_each_make_runs_just_what_an_edit_calls_for_as_its_dry_run_said(labuser):
    user = labuser
    Site(user, "slurm").init()
    for name in ("samples.csv", "limit.txt"):
        user.write(name, (EXAMPLE / name).read_text())
    right = (EXAMPLE / "pipeline.toml").read_text()
    user.write("pipeline.toml", right.replace("grep 7", "gerp 7"))
    user.tuiplan("make", "pipeline.toml", status=1)

    def attempts():
        return {task["name"]: task["attempts"] for task in user.json("tasks")}

    def made():
        said = {each["name"] for each in user.json("make", "pipeline.toml", "--dry-run")["run"]}
        before = attempts()
        user.tuiplan("make", "pipeline.toml")
        assert {name for name, count in attempts().items() if count > before.get(name, 0)} == said
        return said

    def edit_table(old, new):
        user.write("samples.csv", (user.directory / "samples.csv").read_text().replace(old, new))

    user.write("pipeline.toml", right)
    assert made() >= stages(SAMPLES, ("filter", "count"))
    edit_table("s40,40\n", "s40,40\ns41,41\n")
    assert made() == stages(["s41"])
    edit_table("s02,2\n", "")
    assert made() == {"merge"}
    edit_table("s03,3\n", "s03,700\n")
    assert made() == stages(["s03"])
    (user.directory / "out/s05.drawn").touch()
    assert made() == stages(["s05"], ("filter", "count"))
    (user.directory / "out/s07.count").unlink()
    assert made() == stages(["s07"], ("count",))
    assert made() == set()
    assert user.lines("out/counts.txt")[:2] == ["s01 3439", "s03 3"]  # 700, 7000 and 7700
