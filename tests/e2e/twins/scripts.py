"""Small batch scripts of the kinds that sites' guides teach, and bad neighbours for them.

Each starts with `$sample`, the number of its copy, and `$out`, an empty directory for its results.
What it leaves there or prints must not depend on its job's id, its host or the time. A `sleep 1`
keeps a script at work while its copies and neighbours are.
"""

from dataclasses import dataclass
from textwrap import dedent

MINUTES = 3  # the time limit of each


@dataclass(frozen=True)
class Script:
    body: str
    verdict: str = "done"  # under the real sbatch
    mem: int = 100
    cpus: int = 1
    ntasks: int = 1
    restartable: bool = True
    inline: bool = True  # its line is its text, and not the path of its file

    def text(self, name):
        return (
            "sample=${SLURM_ARRAY_TASK_ID:-$SAMPLE}\n"
            f"out=$PWD/results/{name}/$sample\n"
            'echo started >> "$out/starts"\n'
            "[[ $TMPDIR == /*/?* ]] || exit 99\n"  # some empty it, so it must not be / or /tmp
            f"{dedent(self.body).strip()}\n"
        )


# Programs that the scripts call, in `bin/`.
PROGRAMS = {
    # take MB SECONDS: prints half of its output, holds so much memory, and prints the rest.
    "take": """
        #!/usr/bin/python3 -S
        import sys, time
        print("first half", flush=True)
        held = [b"x" * (10 << 20) for _ in range(int(sys.argv[1]) // 10)]
        time.sleep(float(sys.argv[2]))
        print("second half")
    """,
    "solver": """
        #!/bin/bash
        set -e
        cd "/mnt/lscratch/$SLURM_JOB_ID"
        echo "$1" > fort.7
        sleep 1
        cat fort.7
    """,
    # linger PID FILE: writes the file if it outlives that process by seconds.
    "linger": """
        #!/bin/bash
        while kill -0 "$1" 2> /dev/null; do sleep 0.2; done
        sleep 4
        echo late > "$2"
    """,
    "pool": """
        #!/usr/bin/python3 -S
        import multiprocessing, time
        table = b"x" * (100 << 20)
        def look(at):
            time.sleep(0.2)
            return table[at]
        for _ in range(5):
            with multiprocessing.get_context("fork").Pool(4) as pool:
                print(sum(pool.map(look, range(4))))
    """,
}

SCRATCH = {
    "tmpdir": Script("""
        echo $sample > $TMPDIR/part
        sleep 1
        cp $TMPDIR/part $out/
    """),
    "tmpdir-copied-back-whole": Script("""
        cd $TMPDIR
        echo $sample > result.$sample
        sleep 1
        cp -r . $out/
    """),
    "tmpdir-starts-empty": Script("""
        ls -A $TMPDIR | wc -l
        touch $TMPDIR/left-over $TMPDIR/.hidden
        mkdir -p $TMPDIR/locked/in && chmod 500 $TMPDIR/locked
    """),
    "tmpdir-saved-by-a-trap": Script(
        """
        trap 'cp $TMPDIR/* $out/; rm -rf $TMPDIR/*' EXIT
        echo $sample > $TMPDIR/partial
        sleep 1
        exit 5
        """,
        "exit 5",
    ),
    "tmpdir-removed": Script("""
        echo $sample > $TMPDIR/part
        mv $TMPDIR/part $out/
        rm -rf $TMPDIR 2> /dev/null || true
    """),
    "mktemp": Script("""
        work=$(mktemp -d)
        seq 1000 | sort -rn -S 1k > $work/sorted
        sleep 1
        head -n $((sample + 2)) $work/sorted
    """),
    "lscratch": Script("""
        cd /mnt/lscratch/$SLURM_JOB_ID || exit 9
        echo $sample > part
        sleep 1
        cp part $out/
    """),
    "lscratch-in-a-variable": Script("""
        set -eu
        base=/mnt/lscratch
        work="${base}/${SLURM_JOBID}/work"
        mkdir "$work"
        echo $sample > "$work/part"
        sleep 1
        cp "$work/part" $out/
    """),
    "lscratch-in-a-program": Script("bin/solver $sample > $out/answer"),
    "lscratch-is-tmpdir": Script("""
        echo $sample > /mnt/lscratch/$SLURM_JOB_ID/part
        sleep 1
        cp $TMPDIR/part $out/
    """),
    "scratch-by-id": Script("""
        mkdir -p scratch/$SLURM_JOB_ID && cd scratch/$SLURM_JOB_ID
        echo $sample > part
        sleep 1
        cp part $out/
        cd $SLURM_SUBMIT_DIR && rm -r scratch/$SLURM_JOB_ID
    """),
    "scratch-by-id-is-new": Script("""
        set -e
        mkdir -p scratch
        mkdir scratch/$USER.$SLURM_JOB_ID
        echo made
    """),
    "sbcast": Script("""
        echo $sample > $out/input
        sbcast $out/input $TMPDIR/input || exit 9
        sleep 1
        cp $TMPDIR/input $out/output
    """),
}

SHELL = {
    "failing-exit": Script("echo before; exit 7", "exit 7"),
    "last-command-decides": Script("false; echo went on; grep -q absent /dev/null", "exit 1"),
    "not-found": Script("no-such-program --version", "exit 127"),
    "errexit": Script("set -e; echo before; false; echo reached", "exit 1"),
    "errexit-in-a-function": Script(
        """
        set -Eeuo pipefail
        trap 'echo "failed with $?"' ERR
        step() { (exit 4); echo reached; }
        step
        """,
        "exit 4",
    ),
    "pipefail": Script(
        "set -eo pipefail; (echo half; exit 3) | cat > $out/half; echo reached", "exit 3"
    ),
    "pipeline-to-head": Script('yes $sample | head -n 2; echo "${PIPESTATUS[@]}"'),
    "trap-sets-the-status": Script("trap 'echo cleaned; exit 6' EXIT; echo worked", "exit 6"),
    "trap-of-a-signal": Script("""
        trap 'echo caught' USR1 INT
        kill -USR1 $$
        kill -INT $$
        echo went on
    """),
    "killed-by-a-signal": Script("echo before; kill -KILL $$", "signal 9"),
    "exec": Script("exec > $out/log; exec sh -c 'echo replaced; exit 2'", "exit 2"),
    "standard-input": Script("cat; read -r line || echo nothing to read"),
    "exit-75": Script("echo try later; exit 75", "exit 75"),
}

CHILDREN = {
    "timeout": Script('timeout 1 sleep 60; echo "status $?"'),
    "background-and-wait": Script(
        """
        for part in a b; do (sleep 1; echo $sample > $out/$part) & done
        wait
        cat $out/a $out/b
        """,
        cpus=2,
    ),
    "wait-for-each": Script(
        """
        (sleep 1; exit 3) & first=$!
        true & second=$!
        wait $second && wait $first
        """,
        "exit 3",
    ),
    "forgets-to-wait": Script("bin/linger $$ $out/late & echo ended"),
    "leaves-a-timeout": Script("timeout 60 bin/linger $$ $out/late & sleep 1; echo ended"),
    "leaves-a-daemon": Script("(setsid nohup bin/linger $$ $out/late &> /dev/null &); sleep 1"),
    "server-and-client": Script("""
        mkfifo $TMPDIR/requests
        (setsid sh -c "cat $TMPDIR/requests > $TMPDIR/new; mv $TMPDIR/new $out/served" &)
        sleep 1
        timeout 20 sh -c "echo $sample > $TMPDIR/requests"
        timeout 20 sh -c "until [ -e $out/served ]; do sleep 0.1; done"
    """),
    "kills-its-monitor": Script("""
        while sleep 0.2; do :; done &
        trap 'kill $(jobs -p)' EXIT
        sleep 1
        echo worked
    """),
    "kills-its-group": Script("""
        sleep 60 &
        trap '' TERM
        sleep 1
        kill 0
        wait $!
        echo "status $?"
    """),
}

STEPS = {
    "srun": Script("srun sh -c 'echo $SLURM_PROCID of $SLURM_NTASKS' | sort", ntasks=2),
    "srun-side-by-side": Script(
        """
        for part in a b c; do
            srun --exact -n 1 --mem 40M sh -c "echo $sample > $out/$part" &
        done
        wait
        """,
        ntasks=2,
    ),
    "srun-fails": Script("set -e; srun sh -c 'exit 8'; echo reached", "exit 8"),
    "srun-in-tmpdir": Script("""
        echo $sample > $TMPDIR/input
        srun sh -c 'sleep 1; cp $TMPDIR/input $TMPDIR/output'
        cp $TMPDIR/output $out/
    """),
    "srun-knows-the-id": Script("""
        [ "$(srun printenv SLURM_JOB_ID)" = $SLURM_JOB_ID ] && echo the same
    """),
    "srun-by-its-path": Script("/usr/bin/srun -n 1 echo $sample"),
    "mpirun": Script("mpirun -n 2 printenv OMPI_COMM_WORLD_RANK | sort", mem=200, ntasks=2),
    "sizes": Script(
        """
        echo $SLURM_CPUS_PER_TASK $SLURM_MEM_PER_NODE $SLURM_JOB_NUM_NODES $SLURM_CPUS_ON_NODE
        scontrol show hostnames $SLURM_JOB_NODELIST | wc -l
        """,
        cpus=2,
    ),
}

ITS_ID = {
    "requeue": Script("""
        echo "restart ${SLURM_RESTART_COUNT:-0}" >> $out/history
        if [ "${SLURM_RESTART_COUNT:-0}" = 0 ]; then
            scontrol requeue $SLURM_JOB_ID
            exit 0
        fi
        echo finished > $out/result
    """),
    "requeue-keeps-the-id": Script("""
        mkdir -p scratch/state.$SLURM_JOB_ID
        if [ $(wc -l < $out/starts) = 1 ]; then
            echo $sample > scratch/state.$SLURM_JOB_ID/saved
            scontrol requeue $SLURM_JOB_ID
            sleep 30
            exit 1
        fi
        cp scratch/state.$SLURM_JOB_ID/saved $out/
    """),
    "follower": Script("""
        sbatch -Q --mem 100M -t 1 -o /dev/null --dependency=afterok:$SLURM_JOB_ID \\
            --wrap "cp $out/result $out/followed" > /dev/null
        sleep 4
        echo $sample > $out/result
    """),
    "followers-of-a-failure": Script(
        """
        for when in afterok afterany; do
            sbatch -Q --mem 100M -t 1 -o /dev/null -d $when:$SLURM_JOB_ID \\
                --wrap "cp $out/result $out/$when" > /dev/null
        done
        sleep 4
        echo $sample > $out/result
        exit 1
        """,
        "exit 1",
    ),
    "squeue": Script("""
        squeue -h -j $SLURM_JOB_ID -o '%T %C %D %m %l'
        [ "$(squeue -h -j $SLURM_JOB_ID -o %j)" = "$SLURM_JOB_NAME" ] && echo its name
    """),
    "time-left": Script(f"""
        IFS=: read -r minutes seconds < <(squeue -h -j $SLURM_JOB_ID -o %L)
        left=$((10#$minutes * 60 + 10#$seconds))
        ((left > 60 && left <= {MINUTES} * 60)) && echo in time
    """),
    "scontrol-show-job": Script(
        """
        scontrol show job $SLURM_JOB_ID | tr ' ' '\\n' > $TMPDIR/shown
        grep -E '^(JobState|NumCPUs|NumNodes|TimeLimit|Restarts)=' $TMPDIR/shown | sort
        grep -cx -e "JobId=$SLURM_JOB_ID" -e "WorkDir=$PWD" $TMPDIR/shown
        """,
        cpus=2,
    ),
    "finds-its-script": Script(
        """
        script=$(scontrol show job $SLURM_JOB_ID | awk -F= '/Command=/ { print $2 }')
        realpath --relative-to . "$script"
        """,
        inline=False,
    ),
    "sstat": Script("""
        set -o pipefail
        sstat -nP -j $SLURM_JOB_ID.batch -o MaxRSS | grep -c '^[0-9]'
    """),
    "sacct": Script("""
        for try in $(seq 20); do
            sacct -nXP -j $SLURM_JOB_ID -o State,AllocCPUS | grep RUNNING && break
            sleep 0.5
        done
    """),
    "cancels-itself": Script(
        "echo before; scancel $SLURM_JOB_ID; sleep 30 && echo reached", "cancelled"
    ),
    "cancelled-with-a-trap": Script(
        """
        trap 'echo $sample > $out/saved; exit' TERM
        scancel $SLURM_JOB_ID
        sleep 30 & wait
        """,
        "cancelled",
    ),
    "signals-itself": Script("""
        trap 'warned=yes' USR1
        scancel --batch --signal=USR1 $SLURM_JOB_ID
        for try in $(seq 100); do [ $warned ] || sleep 0.2; done
        echo "warned: $warned"
    """),
}

# One that may be restarted would be run again with more memory, as no job of sbatch's is.
MEMORY = {
    "within-its-memory": Script("bin/take 70 2", restartable=False),
    "shares-its-memory": Script("bin/pool", mem=200, restartable=False),
    "files-are-not-memory": Script(
        """
        dd if=/dev/zero of=$TMPDIR/large bs=1M count=150 conv=fsync status=none
        stat -c %s $TMPDIR/large
        rm $TMPDIR/large
        """,
        restartable=False,
    ),
    "over-any-memory": Script("exec bin/take 4000 5", "memory", restartable=False),
    "over-memory-in-a-pipeline": Script(
        "bin/take 4000 5 | cat > $out/half", "memory", restartable=False
    ),
}

SCRIPTS = SCRATCH | SHELL | CHILDREN | STEPS | ITS_ID | MEMORY

NEIGHBOURS = {
    "takes all memory": "sleep 0.5; bin/take 4000 1",
    "empties scratch": "for _ in $(seq 25); do rm -rf $TMPDIR/* $TMPDIR/.??*; sleep 0.1; done",
    "cancels its job": "sleep 0.5; scancel $SLURM_JOB_ID; sleep 5",
    "leaves daemons": (
        "(setsid sh -c 'while sleep 0.1; do rm -rf $TMPDIR/*; done' &> /dev/null &); sleep 1"
    ),
}
# Its copy number chooses which neighbour it is.
NEIGHBOUR = Script(
    "case $sample in\n"
    + "".join(f"{at}) {line} ;;\n" for at, line in enumerate(NEIGHBOURS.values()))
    + "esac",
    restartable=False,
)
