"""Array scripts of the kinds that computing centres teach, each with the line that submits it.

`submit` stands for sbatch or `tuiplan sbatch`. Ids follow "job" or "slurm-", and hosts "host-".
"""

FILES = {
    "samples.txt": "alpha\nleft lobe\ngamma\n",
    "config.tsv": "id\tname\trate\n1\ta\t0.1\n2\tb\t0.2\n",
    "data/a.dat": "1\n2\n",
    "data/b c.dat": "3\n",
    "logs/.keep": "",
    "scratch/old.txt": "old\n",
    "keep.txt": "keep\n",
    "in_1.txt": "one\n",
    "in_2.txt": "two\n",
}
USUAL = "submit job.sh"

SCRIPTS = {
    "hello": (
        USUAL,
        """#!/bin/bash
#SBATCH --array=1-3
echo "task $SLURM_ARRAY_TASK_ID of job$SLURM_ARRAY_JOB_ID, $SLURM_JOB_NAME"
echo warning >&2
echo $SLURM_ARRAY_TASK_COUNT $SLURM_ARRAY_TASK_MIN $SLURM_ARRAY_TASK_MAX $SLURM_ARRAY_TASK_STEP
echo "${SLURM_CPUS_PER_TASK:-unset} ${SLURM_NTASKS:-unset} ${SLURM_MEM_PER_NODE:-unset}"
""",
    ),
    "line-of-a-list": (
        USUAL,
        """#!/bin/bash -l
#SBATCH -J align  # the name
#SBATCH -a 1-3 -t 5
#SBATCH -o logs/%x_job%A_%a.out
#SBATCH -e logs/%x_job%A_%a.err
sample=$(sed -n "${SLURM_ARRAY_TASK_ID}p" samples.txt)
echo "aligning $sample" | tee "$sample.bam"
echo warning >&2
srun echo stepped
""",
    ),
    "table": (
        USUAL,
        """#!/bin/bash
#SBATCH --array=1-2
#SBATCH --mem=200M --time=0-00:02
rate=$(awk -v i=$SLURM_ARRAY_TASK_ID '$1 == i {print $3}' config.tsv)
cat > run_$SLURM_ARRAY_TASK_ID.in <<INPUT
rate = $rate
memory = $SLURM_MEM_PER_NODE
INPUT
""",
    ),
    "glob": (
        USUAL,
        """#!/bin/bash
#SBATCH --array=0-1
#SBATCH --output=/dev/null
files=(data/*.dat)
file=${files[$SLURM_ARRAY_TASK_ID]}
wc -l < "$file" > "${file%.dat}.count"
""",
    ),
    "cd-and-remove": (
        USUAL,
        """#!/bin/bash
#SBATCH --array=1-2
cd scratch
rm -f *.txt
echo "${PWD#$SLURM_SUBMIT_DIR}"
""",
    ),
    "steps-and-chunks": (
        USUAL,
        """#!/bin/bash
#SBATCH --array=0-25:10
#SBATCH --output=chunk_%3a.log
for ((i = SLURM_ARRAY_TASK_ID; i < SLURM_ARRAY_TASK_ID + SLURM_ARRAY_TASK_STEP; i++)); do
    echo $((i * i))
done
echo "last $SLURM_ARRAY_TASK_MAX"
""",
    ),
    "list": (
        USUAL,
        """#!/bin/sh
#SBATCH --array=7,1,3-4
#SBATCH --job-name="two words"
#SBATCH --output="%x.%u.%a.100%%.txt"
case $SLURM_ARRAY_TASK_ID in
  1) echo first ;;
  *) echo "other of $SLURM_ARRAY_TASK_COUNT, $SLURM_ARRAY_TASK_MIN to $SLURM_ARRAY_TASK_MAX" ;;
esac
""",
    ),
    "throttle": (
        USUAL,
        """#!/bin/bash
#SBATCH --array=1-3%1
mkdir lock || echo "not alone"
sleep 1
rmdir lock
""",
    ),
    "python": (
        "submit job.sh --seed 'a b'",
        """#!/usr/bin/env python3
#SBATCH --array=1-2
#SBATCH --cpus-per-task=2
import os, sys
for name in ("SLURM_ARRAY_TASK_ID", "SLURM_CPUS_PER_TASK"):
    print(os.environ[name], sys.argv[1:])
""",
    ),
    "arguments": (
        "submit --array 2-3 -Jfit job.sh \"it's\" '$(touch x)' '' -n",
        """#!/bin/bash
#SBATCH --array=1-100
#SBATCH --job-name=other
printf '<%s>' "$SLURM_JOB_NAME" "$@"
""",
    ),
    "variables-win": (
        "SBATCH_ARRAY_INX=5-6 SBATCH_JOB_NAME=lost submit --job-name=won job.sh",
        """#!/bin/bash
#SBATCH --array=1-2 --job-name=script
echo $SLURM_JOB_NAME
#SBATCH --output=too-late
""",
    ),
    "wrap": ("submit -a 1-2 -o w%a.out --wrap 'echo $SLURM_JOB_NAME $SLURM_ARRAY_TASK_ID'", ""),
    "chdir-and-input": (
        USUAL,
        """#!/bin/bash
#SBATCH --array=1-2
#SBATCH --chdir=scratch
#SBATCH --input=../in_%a.txt
#SBATCH --error=errors_%a
tr a-z A-Z
ls old.txt
cat "$SLURM_SUBMIT_DIR/keep.txt" >&2
""",
    ),
    "export": (
        "export KEPT=1 LOST=2; submit --export=KEPT,NEW=3 job.sh; "
        "submit --export=ALL,NEW=4 -a 2 job.sh; submit --export=NONE -a 3 job.sh",
        """#!/bin/bash
#SBATCH --array=1
echo "${KEPT-none} ${LOST-none} ${NEW-none}"
""",
    ),
    "own-scratch": (
        USUAL,
        """#!/bin/bash
#SBATCH --array=1-3
#SBATCH --output=job%j_host-%N.out
set -euo pipefail
work=scratch/$SLURM_JOB_ID
mkdir $work
trap 'rm -r $work' EXIT
echo $SLURM_ARRAY_TASK_ID > $work/n
scontrol show job $SLURM_JOB_ID > /dev/null
sleep 1
cat $work/n
""",
    ),
    "srun": (
        USUAL,
        """#!/bin/bash
#SBATCH --array=1-2
#SBATCH --nodes=1 --ntasks=3 --mem-per-cpu=100
#SBATCH --partition=regular --account=physics
srun bash -c 'echo rank $SLURM_PROCID of $SLURM_NTASKS' | sort
echo $SLURM_NTASKS $SLURM_JOB_NUM_NODES $SLURM_MEM_PER_CPU
""",
    ),
    "two-nodes": (
        USUAL,
        """#!/bin/bash
#SBATCH --array=1-2
#SBATCH -N 2 --ntasks-per-node=2 --mem=1G --time=3
srun printenv SLURMD_NODENAME | sort | uniq -c | awk '{print $1}'
""",
    ),
    "gpu": (
        USUAL,
        """#!/bin/bash
#SBATCH --array=1-2
#SBATCH --gres=gpu:1 -c 2 --mem=1G
export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK
echo "$OMP_NUM_THREADS threads, $(tr , '\\n' <<< $CUDA_VISIBLE_DEVICES | grep -c .) GPU"
""",
    ),
    "failure-and-append": (
        "echo before | tee old_1 old_2 > gone_1; submit job.sh; "
        "submit -a 1 -o gone_%a --open-mode=truncate job.sh",
        """#!/bin/bash -e
#SBATCH --array=1-2
#SBATCH --open-mode=append --output=old_%a
echo during
test $SLURM_ARRAY_TASK_ID = 1
echo after
""",
    ),
    "pipeline": (
        "a=$(submit --parsable job.sh 1); cp job.sh copy.sh; "
        "b=$(submit --dependency=aftercorr:$a copy.sh 2 | awk '{print $4}'); echo : > copy.sh; "
        "submit -d afterok:$a,afterany:$b --wrap 'cat stage2_*'",
        """#!/bin/bash
#SBATCH --array=1-2
sleep 1
{ [ $1 = 1 ] || cat stage1_$SLURM_ARRAY_TASK_ID; echo $1; } > stage$1_$SLURM_ARRAY_TASK_ID
""",
    ),
}
