"""qsub, qstat, qselect, qdel, qrun, pbsnodes and pbsdsh, in the formats of PBS and Torque.

Jobs really run, as local processes. `$STAND_IN` is the directory of the state. While it has a file
`busy`, a new job waits until `qrun` starts it.
"""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

STATE = Path(os.environ["STAND_IN"])
TORQUE = (STATE / "torque").exists()
SERVER = "head.example.org"
QUEUES = {"workq": ("01:00:00", 20), "short": ("00:10:00", 3)}


def fail(status, text):
    print(text, file=sys.stderr)
    sys.exit(status)


def show(heading, fields):
    print(heading)
    for key, value in fields.items():
        line = f"    {key} = {value}"
        print("\n\t".join([line[:79], *re.findall(".{1,70}", line[79:])]))
    print()


def jobs():
    for path in sorted(STATE.glob("*.job")):
        job = json.loads(path.read_text())
        ending = path.with_suffix(".status")
        job["status"] = int(ending.read_text()) if ending.exists() else None
        job["ended"] = ending.stat().st_mtime if ending.exists() else None
        job["deleted"] = path.with_suffix(".deleted").exists()
        yield job


def qsub(arguments):
    if ("-f" in arguments) == TORQUE:
        fail(2, "qsub: invalid option, or a qsub process would be left behind")
    script = Path(arguments[-1])
    pairs = re.findall(r"^#PBS (-\w) ?(.*)", script.read_text(), re.M)
    options, resources = dict(pairs), dict(v.split("=", 1) for k, v in pairs if k == "-l")
    queue = options.get("-q", "workq")
    if queue not in QUEUES:
        fail(170, "qsub: Unknown queue")
    if sum(job["queue"] == queue and job["status"] is None for job in jobs()) >= QUEUES[queue][1]:
        full = (
            "Maximum number of jobs already in queue"
            if TORQUE
            else "would exceed queue generic's per-user limit"
        )
        fail(38, f"qsub: {full}")
    if resources["walltime"] > QUEUES[queue][0]:
        fail(188, "qsub: Job violates queue and/or server resource limits")
    nodes, cores = map(
        int,
        re.match(r"(\d+):(?:ppn|ncpus)=(\d+)", resources["nodes" if TORQUE else "select"]).groups(),
    )
    number = 1001 + len(list(STATE.glob("*.job")))
    lines = cores if TORQUE or "mpiprocs" in resources["select"] else 1
    (STATE / f"{number}.nodes").write_text("".join(f"node{n + 1}\n" * lines for n in range(nodes)))
    job = {
        "number": number,
        "name": options["-N"],
        "queue": queue,
        "nodes": nodes,
        "cores": cores,
        "walltime": resources["walltime"],
        "script": str(script.absolute()),
        "output": str(Path(options.get("-o", os.devnull).removeprefix("localhost:")).absolute()),
        "submitted": time.time(),
    }
    save(job if (STATE / "busy").exists() else started(job))
    print(f"{number}.{SERVER}")


def save(job):
    (STATE / "new").write_text(json.dumps(job))
    (STATE / "new").rename(STATE / f"{job['number']}.job")


def started(job):
    number, cores = job["number"], job["cores"]
    environment = {
        **{name: os.environ[name] for name in ("PATH", "STAND_IN")},
        "PBS_JOBID": f"{number}.{SERVER}",
        "PBS_NODEFILE": str(STATE / f"{number}.nodes"),
        "PBS_NUM_PPN" if TORQUE else "NCPUS": str(cores),
        "OMP_NUM_THREADS": str(cores),
    }
    with Path(job["output"]).open("w") as output:
        process = subprocess.Popen(
            [
                "bash",
                "-c",
                'trap : TERM; bash "$0"; echo $? > "$1.new"; mv "$1.new" "$1"',
                job["script"],
                STATE / f"{number}.status",
            ],
            cwd="/",
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    return job | {"pid": process.pid, "started": time.time()}


def qrun(arguments):
    for job in jobs():
        if arguments[0] == str(job["number"]) and job["status"] is None and "pid" not in job:
            save(started(job))


def details(job):
    def stamp(at):
        return time.strftime("%a %b %d %H:%M:%S %Y", time.localtime(at))

    slots = f"0-{job['cores'] - 1}" if TORQUE else f"0*{job['cores']}"
    fields = {
        "Job_Name": job["name"],
        "job_state": "R" if job["status"] is None else "C" if TORQUE else "F",
        "queue": job["queue"],
        "ctime": stamp(job["submitted"]),
        "Resource_List.nodect": job["nodes"],
        "Resource_List.walltime": job["walltime"],
        "Variable_List": (
            "PBS_O_HOME=/home/somebody," * 5 + "A=x\n    job_state = Q\nJob Id: 1.fake"
        ),
    }
    if "started" in job:
        fields["exec_host"] = "+".join(f"node{n + 1}/{slots}" for n in range(job["nodes"]))
        fields["start_time" if TORQUE else "stime"] = stamp(job["started"])
    elif job["status"] is None:
        fields["job_state"] = "Q"
    if job["status"] is not None:
        fields["exit_status" if TORQUE else "Exit_status"] = (
            271 if job["deleted"] else job["status"]
        )
        fields["comp_time" if TORQUE else "obittime"] = stamp(job["ended"])
    show(f"Job Id: {job['number']}.head", fields)  # shorter than what qsub gave


def qstat(arguments):
    if "--version" in arguments:
        if TORQUE:
            print("Version: 7.0.1\nCommit: b405f8c", file=sys.stderr)
        else:
            print("pbs_version = 23.06.06")
    elif "-Bf" in arguments or "-B" in arguments:
        show("Server: head", {"server_state": "Active", "default_queue": "workq"})
    elif "-Qf" in arguments:
        for name, (walltime, most) in QUEUES.items():
            limit = (
                {"max_user_queuable": most} if TORQUE else {"max_queued": f"[u:PBS_GENERIC={most}]"}
            )
            show(
                f"Queue: {name}",
                {
                    "queue_type": "Execution",
                    **limit,
                    "resources_max.walltime": walltime,
                    "enabled": True,
                },
            )
    else:
        known, status = {str(job["number"]): job for job in jobs()}, 0
        for wanted in (word for word in arguments if word[0] != "-"):
            job = known.get(wanted.partition(".")[0])
            if job and (job["status"] is None or TORQUE or "-x" in arguments):
                details(job)
            else:
                finished = (
                    f"{wanted} Job has finished, use -x or -H to obtain historical job information"
                )
                print(f"qstat: {finished if job else f'Unknown Job Id {wanted}'}", file=sys.stderr)
                status = 35 if job else 153
        sys.exit(status)


def qselect(arguments):
    name = arguments[arguments.index("-N") + 1] if "-N" in arguments else None
    for job in jobs():
        if name in (None, job["name"]) and (job["status"] is None or TORQUE or "-x" in arguments):
            print(f"{job['number']}.{SERVER}")


def qdel(arguments):
    for job in jobs():
        if arguments[0].startswith(f"{job['number']}."):
            if job["status"] is not None:
                fail(
                    35,
                    (
                        "qdel: Request invalid for state of job"
                        if TORQUE
                        else "qdel: Job has finished"
                    ),
                )
            (STATE / f"{job['number']}.deleted").touch()
            if "pid" not in job:
                (STATE / f"{job['number']}.status").write_text("271")
                continue
            with contextlib.suppress(ProcessLookupError):
                os.killpg(job["pid"], signal.SIGTERM)


def pbsnodes(_):
    for name in ("node1", "node2"):
        size = (
            "np = 4\n     status = ncpus=4,physmem=8388608kb"
            if TORQUE
            else "resources_available.mem = 8gb\n     resources_available.ncpus = 4"
        )
        print(f"{name}\n     state = free\n     {size}\n")


def pbsdsh(arguments):
    """With no environment to speak of, and a status of 0 whatever happens."""
    node = Path(os.environ["PBS_NODEFILE"]).read_text().split()[int(arguments[1])]
    (STATE / f"started-on-{node}").touch()
    subprocess.run(
        arguments[2 if TORQUE else 3 :], cwd="/", env={"PATH": "/usr/bin:/bin"}, check=False
    )


if __name__ == "__main__":
    if (STATE / "down").exists() and "--version" not in sys.argv:
        fail(255, "Connection refused\nqstat: cannot connect to server head (errno=15010)")
    globals()[sys.argv[1]](sys.argv[2:])
