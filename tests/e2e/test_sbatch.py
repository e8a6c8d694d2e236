"""`tuiplan sbatch` beside the real one."""

import re
import subprocess

import pytest

from tests.e2e.array_scripts import FILES, SCRIPTS
from tests.labs.sites import on
from tests.support import until


def prepare(user, way):
    for case, (_, script) in SCRIPTS.items():
        for name, text in {**FILES, "job.sh": script}.items():
            (user.directory / way / case / name).parent.mkdir(parents=True, exist_ok=True)
            user.write(f"{way}/{case}/{name}", text)
    subprocess.run(["chown", "-R", user.name, user.directory / way], check=True)


def files_in(directory):
    def plain(text):
        return re.sub(r"(?<=job)\d+|(?<=slurm-)\d+|(?<=host-)\w+", "X", text)

    paths = (path for path in directory.rglob("*") if path.is_file())
    return sorted((plain(str(p.relative_to(directory))), plain(p.read_text())) for p in paths)


@pytest.mark.every_slurm
@on("slurm")
def test_twenty_scripts_leave_the_same_files_as_under_sbatch(site):
    user = site.user
    site.init()

    def queued():
        return len(user.sh("squeue", "--me", "--noheader", "--array").stdout.splitlines())

    for way, program in (("real", "sbatch"), ("ours", "tuiplan sbatch")):
        prepare(user, way)
        for case, (line, _) in SCRIPTS.items():
            until(lambda: queued() < 40)
            driver = f'set -e; submit() {{ {program} "$@"; }}; {line}'
            user.sh("bash", "-c", driver, cwd=user.directory / way / case)
    until(lambda: not queued(), 240)
    user.tuiplan("wait", status=1)
    found = {
        way: {case: files_in(user.directory / way / case) for case in SCRIPTS}
        for way in ("real", "ours")
    }
    assert found["ours"] == found["real"]
    assert ("slurm-X.out", "1\n2\n1\n2\n") in found["real"]["pipeline"]
    assert user.counts()["failed"] == 1


@on("slurm")
def test_an_array_far_over_the_sites_limits_finishes_with_no_refusal(site):
    user = site.user
    site.init()
    script = user.write("job.sh", "#!/bin/sh\n#SBATCH -a 1-2000 -t 12:00:00\necho $SLURM_JOB_ID\n")
    assert "failed" in user.sh("sbatch", script, status=1).stderr
    site.wrap("sbatch", '"$real" "$@" || { echo refused >> "$cd_/refusals"; exit 1; }')
    number = user.tuiplan("sbatch", "--wait", "--parsable", script).stdout.strip()
    ids = {user.lines(f"slurm-{number}_{index}.out")[0] for index in range(1, 2001)}
    assert len(ids) == 2000
    assert user.lines("refusals") == []


QSUB_SCRIPTS = {
    "pbs": """#!/bin/bash
#PBS -N fit
#PBS -J 1-5:2
#PBS -l select=1:ncpus=2:mem=200mb,walltime=00:02:00
#PBS -j oe
cd $PBS_O_WORKDIR
echo $PBS_JOBNAME $PBS_ARRAY_INDEX $NCPUS $(wc -l < $PBS_NODEFILE) >&2
""",
    "sge": """#$ -S /bin/bash
#$ -N fit -cwd -j y
#$ -t 1-5:2
#$ -l h_rt=120
echo $JOB_NAME $SGE_TASK_ID $SGE_TASK_STEPSIZE $NSLOTS >&2
""",
}


@on("local", "slurm", "sge", "openpbs")
@pytest.mark.sweep
def test_qsubs_scripts_run_on_any_backend(site):
    user = site.user
    site.init("[node]\ncores = 4" if site.scheduler == "local" else "")
    ids = [
        user.tuiplan("sbatch", "--parsable", user.write(name, text)).stdout.strip()
        for name, text in QSUB_SCRIPTS.items()
    ]
    user.tuiplan("wait", *ids)
    for number in ids:
        said = [user.lines(f"fit.o{number}.{index}") for index in (1, 3, 5)]
        assert said == [["fit 1 2 1"], ["fit 3 2 1"], ["fit 5 2 1"]]
