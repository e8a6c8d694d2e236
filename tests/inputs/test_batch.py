import json
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from tuiplan.cli.main import main
from tuiplan.getopt.sbatch import GRAMMAR
from tuiplan.getopt.scanner import scan
from tuiplan.home.paths import Home
from tuiplan.home.scripts import ScriptCopies
from tuiplan.inputs.batch import options, reading, scripts
from tuiplan.inputs.batch.meaning.groups import group_of
from tuiplan.inputs.batch.site import ScriptSite
from tuiplan.model.errors import InputError
from tuiplan.model.site.machine import Machine, Node, Queue

NODES = (Node(cores=8, memory=16384, gpus=2, count=4),)
QUEUES = {name: Queue(name=name, nodes=NODES, max_time=3600) for name in ("short", "long")}


@pytest.fixture
def add(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def adder(text, *words, scheduler="slurm", ignored=(), **flags):
        machine = Machine(name="m", scheduler=scheduler, queues=QUEUES, use_queues=("short",))
        given = options.placed(scan(words, GRAMMAR)[0], "the command line")
        script = reading.Script(text + "\n", "j.sh", "j.sh", (), given, ignored)
        copies = ScriptCopies(Home(tmp_path / "home"), keeps=True)
        site = ScriptSite(copies, lambda: machine, lambda _: [])
        return scripts.tasks_of(script, site, flags, 0, is_new=True)

    return adder


def start(task, **variables):
    """As a runner would."""
    sizes = {
        "TUIPLAN_RANKS": str(task.needs.ranks),
        "TUIPLAN_THREADS": str(task.needs.threads or 1),
    }
    environment = {**os.environ, "TUIPLAN_ATTEMPT": "1", **sizes, **variables}
    return subprocess.run(
        task.command, shell=True, cwd=task.setup.cwd, env=environment, capture_output=True
    )


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("#SBATCH -c4 --mem 2G", {"threads": 4, "mem": 2048, "ranks": 1}),
        ("#SBATCH -N2 -n6 --mem=1G", {"ranks": 6, "ranks_per_node": 3, "mem": 2048, "mpi": False}),
        ("#SBATCH -n16 --mem=1G --ntasks-per-core=1", {"mem": 2048, "ranks_per_node": None}),
        ("#SBATCH --nodes=2", {"ranks": 2, "ranks_per_node": 1}),
        ("#SBATCH --mem=1G\n#SBATCH --mem-per-c=100", {"mem": None, "mem_per_core": 100}),
        ("#SBATCH --gres=gpu:a100:2,ssd:1", {"gpu_model": "a100", "directives": ("--gres=ssd:1",)}),
        ("#SBATCH -n2 --gpus-per-task=1 --mem-per-gpu=1G", {"gpus": 2, "mem": 2048}),
        ("#SBATCH --exclusive", {"threads": 8}),
        ("#SBATCH -N1 -n2 --mem=0", {"threads": 4, "mem": None}),
        ("#SBATCH -p short,long", {"queue": "short,long"}),
        ("#SBATCH -p nosuch,long -A bio", {"queue": "long", "account": "bio"}),
        (
            "#SBATCH -C 'a|b' --comment=\"it is\" # -q no",
            {"directives": ("--constraint=a|b", "--comment='it is'")},
        ),
        ("#SBATCH --mail-user=a@b --mail-type=NONE", {"directives": ()}),
        ("#SBATCH --tres-per-task=cpu=3,gres/gpu:a100=1", {"threads": 3, "gpu_model": "a100"}),
        ("#SBATCH -n2 --tres-per-task=gres/gpu:1", {"gpus": 2, "alone": False}),
        ("#SBATCH -G2 --ntasks-per-gpu=3", {"ranks": 6, "gpus": 2}),
        ("#SBATCH -n4 --ntasks-per-gpu=2", {"ranks": 4, "gpus": 2}),
        ("#SBATCH -m cyclic --ntasks-per-socket=1 --segment=2", {"directives": (), "alone": False}),
        ("#SBATCH -n2 -m block --gpu-bind=closest --cluster=m", {"directives": (), "alone": False}),
        ("#SBATCH --time-min=1 --kill-on-invalid-dep=no --begin=now", {"directives": ()}),
        ("#SBATCH -b 2099-01-02T03:04", {"directives": ("--begin=2099-01-02T03:04:00",)}),
        (
            "#SBATCH -d afterok:4242:7_1,after:9+5",
            {"directives": ("--dependency=afterok:4242,afterok:7_1,after:9+5",), "after": ()},
        ),
        ("#PBS -l select=1:ncpus=3:\\\n  mem=1gb\n#PBS -q long", {"mem": 1024, "queue": "long"}),
        ("#PBS -l nodes=1:ppn=4,mem=2gb -q long", {"threads": 4, "mem": 2048, "queue": "long"}),
        ("#PBS -l nodes=2:ppn=4\nmpirun a", {"ranks": 8, "ranks_per_node": 4}),
        ("#PBS -l select=2:ncpus=4:mpiprocs=2:ngpus=1", {"ranks": 4, "threads": 2, "gpus": 2}),
        ("#PBS -l select=16:ncpus=1:mem=1gb", {"ranks_per_node": None, "mem_per_core": 1024}),
        ("#$ -pe smp 4 -l h_vmem=2G", {"threads": 4, "mem_per_core": 2048}),
        ("#$ -pe mpi 16", {"ranks": 16}),
    ],
)
def test_directives_become_what_the_task_needs(add, lines, expected):
    (task,) = add(lines).tasks
    assert {name: getattr(task.needs, name) for name in expected} == expected


@pytest.mark.parametrize(
    ("line", "seconds"),
    [
        ("#SBATCH -t 5", 300),
        ("#SBATCH -t 0:05", 60),
        ("#PBS -l walltime=90", 90),
        ("#SBATCH -t0", None),
    ],
)
def test_a_time_limit_is_both_estimate_and_timeout(add, line, seconds):
    (task,) = add(line).tasks
    assert task.time == seconds
    assert task.setup.timeout == seconds


def test_a_script_may_ask_for_the_queues_whole_limit(add):
    (task,) = add("#SBATCH --time=1:00:00").tasks
    assert task.setup.timeout == 3600
    assert 2700 < task.time < 3240


def test_a_script_that_cannot_run_again_and_names_no_time_needs_a_whole_job(add):
    (task,) = add("#SBATCH --no-requeue").tasks
    assert task.setup.timeout is None
    assert 2700 < task.time < 3240
    assert add("#SBATCH --no-requeue", scheduler="local").tasks[0].time is None


def test_the_command_line_wins_over_variables_and_those_over_the_script(add, monkeypatch):
    monkeypatch.setenv("SBATCH_ACCOUNT", "variable")
    monkeypatch.setenv("SBATCH_MEM_PER_NODE", "2G")
    script = "#SBATCH -A script --mem-per-cpu=1 -c 2"
    needs = add(script, "--acco=line").tasks[0].needs
    assert needs.account == "line"
    assert needs.mem == 2048
    assert needs.mem_per_core is None
    assert needs.threads == 2


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("#SBATCH --begin=soon", "line 2: --begin: 'soon' is not a time"),
        ("#SBATCH -H", "line 2: -H cannot be honoured.*--ignore=H"),
        ("#SBATCH --signal=B:USR9@5", "line 2: --signal: 'B:USR9@5' is not like"),
        ("#SBATCH --arry=1-4", "line 2: --arry is not an option .* did you mean '--array'"),
        ("#SBATCH --me=1", "line 2: --me could be any of"),
        ("#SBATCH --array=4-1", "line 2: --array: '4-1' is not an index or a rising range"),
        ("#SBATCH --array=0-999999999", "more than the limit of 5,000,000"),
        ("#SBATCH --array=1-$N", "is not an index"),
        ("#SBATCH --time = 5", "line 2: '5' is neither"),
        ("#SBATCH -J 'a", "line 2: No closing quotation"),
        ("#SBATCH --cluster=far", "line 2: --cluster cannot be honoured.*--ignore=cluster"),
        ("#SBATCH -c", "line 2: -c needs a value"),
        ("#SBATCH -p lnog", "line 2: -p cannot be honoured: .* did you mean 'long'"),
        ("#SBATCH -n1\n#SBATCH hetjob", "line 3: hetjob cannot be honoured"),
        ("#SBATCH -d after:100000001", "'after' cannot be honoured"),
        (
            "#SBATCH -d afterok:424242424",
            "'424242424' is not a job id that `tuiplan sbatch` has given",
        ),
        ("#SBATCH --export=A-B", "'A-B' is not the name of a variable"),
        ("#PBS -l place=scatter", "line 2: -l place cannot be honoured: it is for PBS"),
        ("#PBS -l select=1:ncpus=2:arch=x", "line 2: -l select: arch cannot be honoured"),
        ("#PBS -I", "line 2: -I cannot be honoured"),
        ("#$ -l h_rt=soon", "line 2: -l h_rt: 'soon' is not a time"),
        ("#$ -notify", "line 2: -notify cannot be honoured"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name_and_line(add, lines, message):
    with pytest.raises(InputError, match=message):
        add(f"#!/bin/sh\n{lines}")


def test_an_option_for_the_job_needs_its_own_scheduler_or_to_be_left_out(add):
    assert add("#PBS -l place=free", scheduler="pbs").tasks[0].needs.directives == (
        "-l place=free",
    )
    with pytest.raises(InputError, match=r"--qos cannot be honoured.*--ignore=qos"):
        add("#SBATCH --qos=high", scheduler="pbs")
    assert add("#SBATCH --qos=high", scheduler="pbs", ignored=["qos"]).tasks
    with pytest.warns(UserWarning, match="mail is sent for each job"):
        (task,) = add("#PBS -m ae -M a@b").tasks
    assert task.needs.directives == ("--mail-type=FAIL,END", "--mail-user=a@b")


@pytest.mark.parametrize(
    ("line", "directive", "ranks"),
    [
        ("-w n[1-2]", "--nodelist=n[1-2]", 2),
        ("-n4 --ntasks-per-socket=2", "--ntasks-per-socket=2", 4),
        ("-N2 --segment=2", "--segment=2", 2),
        ("--tres-per-task=license/x:1", "--tres-per-task=license/x:1", 1),
    ],
)
def test_an_option_that_concerns_a_whole_job_goes_to_one_of_its_own(add, line, directive, ranks):
    with pytest.warns(UserWarning, match="so each task gets a job of its own"):
        (task,) = add(f"#SBATCH {line}").tasks
    assert (task.needs.directives, task.needs.ranks, task.needs.alone) == (
        (directive,),
        ranks,
        True,
    )


def test_a_plug_ins_option_is_one_that_the_sites_sbatch_lists(add, tmp_path, monkeypatch):
    usage = "Options provided by plugins:\n      --x11=WHAT   Forward\n      --auks[=yes]  Tickets"
    (tmp_path / "sbatch").write_text(f"#!/bin/sh\necho '{usage}'\n")
    (tmp_path / "sbatch").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    with pytest.warns(UserWarning, match="--x11 applies to a whole job"):
        assert add("#SBATCH --x11 all --auks").tasks[0].needs.directives == ("--x11=all", "--auks")
    with pytest.raises(InputError, match="--elsewhere is not an option"):
        add("#SBATCH --elsewhere=1")
    assert (
        not add("#SBATCH --x11 all --elsewhere=1", ignored=["x11", "elsewhere"])
        .tasks[0]
        .needs.alone
    )


@pytest.mark.parametrize(
    ("value", "notice"), [("B:USR1@20", ("script", 10, 20)), ("sigusr2", ("steps", 12, 60))]
)
def test_a_signal_is_a_notice_before_the_timeout(add, value, notice):
    assert add(f"#SBATCH -t 9 --signal={value}").tasks[0].setup.notice == notice


def test_an_array_whose_elements_share_a_file_is_warned_of(add):
    with pytest.warns(UserWarning, match="all write out-%A, and each empties it first"):
        add("#SBATCH -a 1-2 -o out-%A")


def test_grid_engines_default_options_come_before_the_scripts(add, tmp_path, monkeypatch):
    (tmp_path / "default/common").mkdir(parents=True)
    (tmp_path / "default/common/sge_request").write_text("# the site's\n-l h_rt=9,arch=x -notify\n")
    monkeypatch.setenv("SGE_ROOT", str(tmp_path))
    (Path.home() / ".sge_request").write_text("-pe smp 2 -l h_vmem=1G -cwd\n")
    (task,) = add("#$ -pe smp 3").tasks
    assert (task.time, task.needs.threads, task.needs.mem_per_core) == (9, 3, 1024)
    assert task.setup.cwd == "."
    assert add("#$ -clear -pe smp 3").tasks[0].needs.mem_per_core is None


def test_a_dependency_on_a_script_that_shares_its_group_names_only_its_tasks(add):
    first, second = add("#SBATCH -a 1-2", group="g"), add("true", group="g")
    (task,) = add("true", f"-dafterok:{first.id}:{second.id}", group="g").tasks
    assert task.needs.after == (f"{first.id}_1", f"{first.id}_2", str(second.id))


def test_a_directive_that_the_scheduler_would_pass_over_is_warned_of(add):
    with pytest.warns(UserWarning, match="line 3: this #SBATCH"):
        assert len(add("#SBATCH -a 1-2\ntrue\n#SBATCH -a 1-9").tasks) == 2


def test_dependencies_are_between_submissions_or_their_elements(add):
    first = add("#SBATCH -J a -a 1-2")
    other = add("true")
    wanted = f"aftercorr:{first.id},afterany:{other.id}:{first.id}_2,afterok:{first.id + 1}"
    tasks = add("#SBATCH -a 2-3", "-d", wanted).tasks
    assert [task.needs.after for task in tasks] == [
        (f"{first.id}_1", f"{first.id}_2"),
        (f"{first.id}_1", f"a-{first.id}"),
    ]
    assert tasks[0].needs.after_any == (other.tasks[0].needs.group, f"{first.id}_2")
    (task,) = add(f"#PBS -W depend=afterokarray:{first.id}[].server").tasks
    assert task.needs.after == (f"a-{first.id}",)


@pytest.mark.parametrize(
    ("lines", "file", "said"),
    [
        ("#PBS -N n -t 3%2 -o out -v A=1,B='x y'\necho $PBS_ARRAYID $B $PWD", "out-3", "3 x y ~"),
        ("#PBS -J 3-4 -e e.^array_index^ -j eo\necho $PBS_ARRAY_INDEX", "e.3", "3"),
        ("#PBS -l nodes=1:ppn=2 -o o\nwc -l < $PBS_NODEFILE; rm $PBS_NODEFILE", "o", "2"),
        ("#PBS -l select=3:ncpus=2 -o o\necho $NCPUS", "o", "2"),
        ("#SBATCH -a 17 -o o.%b.%r\necho hi", "o.7.0", "hi"),
        (
            "#SBATCH -o o --gpus-per-node=a:1 --cpus-per-gpu=2 --mem-per-gpu=1G\n"
            "echo $SLURM_GPUS_PER_NODE $SLURM_CPUS_PER_GPU $SLURM_MEM_PER_GPU",
            "o",
            "a:1 2 1024",
        ),
        ("#$ -cwd -t 3 -o $JOB_NAME.$TASK_ID\necho $SGE_TASK_ID", "j.sh.3", "3"),
        ("#!/bin/false\n#$ -S /bin/sh -wd . -o o\necho $SGE_TASK_ID", "o", "undefined"),
        ("#SBATCH -J '$(touch x) %a' -a 7 -o new/%x.%2a\necho hi", "new/$(touch x) %a.07", "hi"),
    ],
)
def test_each_scheduler_has_its_own_variables_and_files(add, lines, file, said):
    assert start(add(lines, scheduler="local").tasks[0]).returncode == 0
    assert Path(file).read_text() == said.replace("~", str(Path.home())) + "\n"


def test_a_later_attempt_keeps_the_output(add):
    (task,) = add("#SBATCH -o out\necho $TUIPLAN_ATTEMPT; exit 3").tasks
    Path("out").write_text("old\n")
    start(task)
    done = start(task, TUIPLAN_ATTEMPT="2")
    assert Path("out").read_text() == "1\n2\n"
    assert done.returncode == 3


def tuiplan(*words, status=0, **more):
    result = CliRunner().invoke(main, list(map(str, words)), **more)
    assert result.exit_code == status, result.output
    return result.stdout


SCRIPT = "#!/bin/bash\n#SBATCH --array=1-4%3\ncd scratch\nrm -f *.txt\necho $SLURM_ARRAY_TASK_ID"


@pytest.mark.sweep
def test_run_takes_a_script_as_the_array_that_it_is_however_it_was_saved(user, monkeypatch):
    monkeypatch.chdir(user.directory)
    monkeypatch.setenv("TUIPLAN_HOME", str(user.home))
    Path("scratch").mkdir()
    kept, gone = user.write("a.txt", ""), user.write("scratch/a.txt", "")
    user.write("job.sbatch", "\ufeff" + SCRIPT.replace("\n", "\r\n"))
    assert json.loads(tuiplan("plan", "job.sbatch", "--json"))["jobs"]
    assert not user.home.exists()
    user.tuiplan("run", "job.sbatch")
    assert kept.exists()
    assert not gone.exists()
    user.write("job.sbatch", SCRIPT)
    assert json.loads(tuiplan("add", "job.sbatch", "--json"))["known"] == 4
    (number,) = {re.findall(r"\d+", path.name)[0] for path in Path().glob("slurm-*")}
    assert tuiplan("logs", number) == "1\n2\n3\n4\n"
    assert tuiplan("logs", "--tag", f"{number}_2", 3) == f"{number}_2\t2\n{number}_3\t3\n"
    assert json.loads(tuiplan("add", "job.sbatch", "--json", "--again"))["added"] == 4


@pytest.mark.sweep
def test_why_quotes_what_a_failed_script_wrote_and_not_what_its_file_held(user):
    user.write("out", "an earlier run\n")
    script = "#!/bin/sh\n#SBATCH -o out --open-mode=append\necho $((6 * 7)) is wrong >&2; exit 3"
    user.tuiplan("sbatch", "--wait", stdin=script, status=3)
    said = user.tuiplan("why", 1).stdout
    assert "42 is wrong" in said
    assert "an earlier run" not in said


def test_sbatch_prints_an_id_that_selects_its_tasks():
    number = re.fullmatch(r"Submitted batch job (\d+)\n", tuiplan("sbatch", input=SCRIPT))[1]
    other = tuiplan("sbatch", "--parsable", f"-dafterok:{number}", "--wrap", "true").strip()
    assert len(json.loads(tuiplan("tasks", "--json", number))) == 4
    assert [task["id"] for task in json.loads(tuiplan("tasks", "--json", other))] == [5]
    tuiplan("sbatch", "--hold", "--wrap", "true", status=2)
    assert len(json.loads(tuiplan("tasks", "--json"))) == 5


@pytest.mark.parametrize(
    ("name", "group"),
    [
        ("nf-RNASEQ_BOWTIE2_ALIGN_(sample_1)", "nf-RNASEQ_BOWTIE2_ALIGN"),
        ("nf-BWAMEM2_(5)", "nf-BWAMEM2"),
        ("toil_job_17_FunctionWrappingJob", "toil_job_FunctionWrappingJob"),
        ("job5d41402abc4b2a76b9719d911017c592", "job"),
        ("cromwell_1a2b3c4d_haplotypes", "cromwell_haplotypes"),
        ("call-align-03", "call-align"),
        ("fit12", "fit"),
        ("123e4567-e89b-12d3-a456-426614174000", "jobs"),
    ],
)
def test_like_jobs_are_told_by_their_names(name, group):
    assert group_of(name) == group


def test_a_grid_engine_script_that_a_signal_kills_is_seen_to_die_of_it(add):
    (task,) = add("#$ -cwd\nkill -USR1 $$").tasks
    killed = subprocess.run(shlex.split(task.command), env=os.environ | {"TUIPLAN_ATTEMPT": "1"})
    assert killed.returncode == -signal.SIGUSR1


def test_a_malformed_list_of_nodes_is_refused_by_its_line(add):
    with pytest.raises(InputError, match="line 1: --nodelist: unmatched bracket"):
        add("#SBATCH --nodelist=n[1-2")


@pytest.mark.sweep
def test_options_of_our_own_do_not_ask_sbatch_for_its_plug_ins(user):
    asked = user.write("sbatch", f"#!/bin/sh\ntouch {user.directory}/asked\n")
    user.init('scheduler = "local"')
    asked.chmod(0o755)
    path = f"{user.directory}:{user.environment['PATH']}"
    user.tuiplan(
        "sbatch", "--campaign", "c", "--set", "retries=1", "--wrap=true", env={"PATH": path}
    )
    assert not (user.directory / "asked").exists()
